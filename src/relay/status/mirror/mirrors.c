#include "relay/status/mirror/mirrors.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/status/fields.h"
#include "relay/status/json.h"
#include "relay/status/problems/problems.h"

#include <stdlib.h>

#define put json_object_set_new

static const char *state_of(const mirror_view *view)
{
    if (view->fetching_since)
        return "fetching";
    if (*view->error)
        return view->is_away ? "away" : "failing";
    return view->is_running || !view->ended ? "comparing" : "idle";
}

/* At the pass's mean rate so far; -1 until that says something. */
static int64_t time_left(const mirror_view *view)
{
    int64_t spent = clock_steady() - view->fetching_since;
    if (!view->fetching_since || !view->bytes_done || spent < SECOND)
        return -1;
    double left = (double)spent * (double)view->bytes_left / (double)view->bytes_done;
    return (int64_t)MIN(left, (double)(10000 * DAY)) / SECOND * SECOND + SECOND;
}

void mirror_view_publish(counters *table, counter_row *row, const mirror_view *view)
{
    json_t *object =
        json_pack("{so ss}", "peer", json_of_text(view->peer.text), "state", state_of(view));
#define PUT_COUNT(field) put(object, #field, json_of_count(view->field))
    PUT_COUNT(files_done);
    PUT_COUNT(files_left);
    PUT_COUNT(bytes_done);
    PUT_COUNT(bytes_left);
    PUT_COUNT(failed);
#undef PUT_COUNT
    put(object, "seconds_left", json_of_seconds(time_left(view)));
    put(object, "failed_names", json_of_text_or_null(view->failed_names));
    put(object, "error", json_of_text_or_null(view->error));
    put(object, "last_began", json_of_time(view->began));
    put(object, "last_ended", json_of_time(view->ended));
    put(object, "next", json_of_time(view->is_running ? 0 : view->next));
    put(object, "last_mended", json_of_text_or_null(view->last_mended));
    put(object, "last_mended_time", json_of_time(view->last_mended_time));
    char *text = json_dumps(object, JSON_COMPACT);
    if (text && strlen(text) >= COUNTERS_NOTE_SIZE) { /* escapes have swollen the names */
        put(object, "failed_names", json_string("see the log"));
        put(object, "last_mended", json_null());
    }
    free(text);
    text = json_to_text(object);
    if (!counters_set_note(table, row, text))
        row_set_error(row, "only %d PROBE and MIRROR lines can show their results", COUNTERS_NOTES);
    free(text);
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

bool gap_touches_archives(const pq_gap_entry *entry)
{
    return entry->gap.reason != PQ_GAP_FAILED &&
           (strstr(entry->who, ", ") || /* several met it */
            !(starts_with(entry->who, "subscriber ") || starts_with(entry->who, "send ") ||
              starts_with(entry->who, "rules ")));
}

bool is_mirror(const counter_entry *worker)
{
    return worker->kind == ROW_WORKER && starts_with(worker->name, "mirror ");
}

static json_t *read_view(const snapshot *look, const counter_entry *worker)
{
    char note[COUNTERS_NOTE_SIZE];
    json_t *view =
        counters_read_note(look->counters, worker, note) ? json_loads(note, 0, NULL) : NULL;
    return view ? view : json_pack("{ss ss}", "peer", "", "state", "comparing");
}

static int64_t time_of(const json_t *view, const char *key)
{
    int64_t time;
    return parse_time(field_text(view, key), 0, &time, NULL) == PQ_OK ? time : 0;
}

static shown between(int64_t from, int64_t to)
{
    return show_duration(MAX(to - from, SECOND) / SECOND * SECOND);
}

static char *describe_fetch(const json_t *view, const counter_entry *worker)
{
    uint64_t files = field_count(view, "files_done"), bytes = field_count(view, "bytes_done");
    int64_t left = field_duration(view, "seconds_left");
    return must_format("%s of %s, %s of %s, at %s%s%s%s", show_count(files).text,
                       show_amount(files + field_count(view, "files_left"), "file").text,
                       show_size(bytes).text,
                       show_size(bytes + field_count(view, "bytes_left")).text,
                       show_rate(worker->bytes_per_second).text, left ? "; " : "",
                       left ? show_duration(left).text : "", left ? " left" : "");
}

static char *describe(const snapshot *look, const json_t *view, const counter_entry *worker)
{
    const char *state = field_text(view, "state");
    if (!strcmp(state, "fetching"))
        return describe_fetch(view, worker);
    if (!strcmp(state, "comparing"))
        return must_format("%s found lacking so far",
                           show_amount(field_count(view, "files_left"), "file").text);
    if (strcmp(state, "idle") != 0)
        return must_copy(cause_of(field_text(view, "error")).text);
    uint64_t failed = field_count(view, "failed");
    return must_format("%s lacking %s ago; the next pass is in %s",
                       failed ? show_amount(failed, "file").text : "nothing",
                       between(time_of(view, "last_ended"), look->now).text,
                       between(look->now, time_of(view, "next")).text);
}

json_t *json_of_mirror(const snapshot *look, const counter_entry *worker)
{
    json_t *view = read_view(look, worker);
    int64_t ended = time_of(view, "last_ended");
    char *message = describe(look, view, worker);
    put(view, "worker", json_of_text(worker->name));
    put(view, "fetched", json_of_count(worker->products));
    put(view, "mended", json_of_count(worker->mended));
    put(view, "age_seconds", json_of_seconds(ended ? MAX(look->now - ended, 0) : -1));
    put(view, "message", json_of_text(message));
    free(message);
    return view;
}

void check_mirror(problems *found, const counter_entry *worker)
{
    if (!is_mirror(worker))
        return;
    json_t *view = read_view(found->look, worker);
    const char *state = field_text(view, "state"), *error = field_text(view, "error");
    if (field_count(view, "failed"))
        report(found, FAULT, "no_good_copy", worker->name,
               must_copy("put good copies in either archive, and run audit there; or delete the "
                         "bad ones, and give them up with audit --forget"),
               "%s finds no good copy of %s: %s", worker->name,
               show_amount(field_count(view, "failed"), "file").text,
               field_text(view, "failed_names"));
    if (!strcmp(state, "away"))
        report(found, WARNING, "mirror_away", worker->name,
               remedy_of(error, "check that the relay there is running; it is called again"),
               "%s cannot reach its peer: %s", worker->name, cause_of(error).text);
    else if (!strcmp(state, "failing"))
        report(found, FAULT, "mirror_failing", worker->name,
               remedy_of(error, "mend that; it tries again by itself, or at once on a reload"),
               "%s fails: %s", worker->name, cause_of(error).text);
    json_decref(view);
}

char *mirror_remedy(const snapshot *look, const pq_gap_entry *gap, const char *remedy)
{
    for (size_t i = 0; i < look->entry_count && gap_touches_archives(gap); i++) {
        const counter_entry *worker = &look->entries[i];
        json_t *view = is_mirror(worker) ? read_view(look, worker) : NULL;
        bool mended = time_of(view, "last_began") > gap->logged && !field_count(view, "failed");
        json_decref(view);
        if (mended)
            return must_format("%s has since mended the archives, as far as its peer has the "
                               "files. To prevent it, %s",
                               worker->name, remedy);
    }
    return must_copy(remedy);
}
