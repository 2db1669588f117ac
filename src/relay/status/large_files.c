#include "relay/status/large_files.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "relay/status/fields.h"
#include "relay/status/json.h"

#include <math.h>
#include <string.h>

typedef enum stage { QUEUEING, RECEIVING, SENDING, ASSEMBLING, STAGES } stage;

static const char *const stage_names[] = {"queueing", "receiving", "sending", "assembling"};

static stage stage_of(const counter_entry *entry)
{
    if (entry->kind != ROW_WORKER)
        return entry->kind == ROW_LINK_IN ? RECEIVING : SENDING;
    return entry->runs ? ASSEMBLING : QUEUEING;
}

static const char *name_of(const counter_entry *entry)
{
    if (*entry->peer_name)
        return entry->peer_name;
    return entry->kind != ROW_WORKER && entry->configured ? entry->peer : entry->name;
}

static json_t *json_of_run(const counter_entry *entry, const row_run *run)
{
    double rate = round(run->bytes_per_second);
    bool foreseen = run->total >= run->bytes && rate > 0;
    return json_pack(
        "{so ss so so so sf so sb sb}", "id", json_of_text(run->id), "stage",
        stage_names[stage_of(entry)], "by", json_of_text(name_of(entry)), "bytes",
        json_of_count(run->bytes), "total", run->total ? json_of_count(run->total) : json_null(),
        "bytes_per_second", rate, "seconds_left",
        foreseen ? json_real(ceil((double)(run->total - run->bytes) / rate)) : json_null(), "idle",
        run->is_idle, "has_hole", run->has_hole);
}

/* A link cannot tell a run that has paused from one that its source has given up. */
static bool is_shown(const counter_entry *entry, const row_run *run)
{
    return run->bytes && entry->state != ROW_DOWN && entry->state != ROW_STANDBY &&
           (entry->kind == ROW_WORKER || !run->is_idle || entry->lag_products);
}

json_t *large_files_of(const counter_entry *entries, size_t count)
{
    json_t *files = json_array();
    for (stage at = 0; at < STAGES; at++)
        for (const counter_entry *entry = entries; entry < entries + count; entry++)
            for (size_t i = 0; i < ROW_RUNS && stage_of(entry) == at; i++)
                if (is_shown(entry, &entry->shown_runs[i]))
                    json_array_append_new(files, json_of_run(entry, &entry->shown_runs[i]));
    return files;
}

char *large_file_words(const json_t *file)
{
    uint64_t bytes = field_count(file, "bytes"), total = field_count(file, "total");
    double rate = field_number(file, "bytes_per_second");
    int64_t left = field_duration(file, "seconds_left");
    char share[64] = "", pace[96] = "";
    if (total)
        snprintf(share, sizeof share, " of %s (%.0f%%)", show_size(total).text,
                 floor(100 * (double)bytes / (double)total));
    if (rate > 0)
        snprintf(pace, sizeof pace, " at %s%s%s%s", show_rate(rate).text, left ? ", " : "",
                 left ? show_duration(left).text : "", left ? " left" : "");
    return must_format("%s%s%s%s%s", show_size(bytes).text, share, pace,
                       field_flag(file, "idle") ? ", idle" : "",
                       field_flag(file, "has_hole") ? ", with a hole" : "");
}
