/* The child writes what it finds as lines of [key, value], which the parent joins. */
#include "relay/http/search.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "relay/status/find.h"
#include "relay/status/json.h"
#include "relay/status/report.h"
#include "relay/status/where/where.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RESULTS = 200 };
#define TIME_LIMIT (250 * MILLISECOND)
#define WORTH_STARTING (10 * MILLISECOND)

typedef struct search {
    const config *settings;
    const char *text;
    FILE *out;
    const char *directory; /* of the archive that is being read */
    size_t results;
} search;

static void send_line(search *self, const char *key, json_t *value)
{
    char *line = json_to_text(json_pack("[so]", key, value));
    fprintf(self->out, "%s\n", line);
    fflush(self->out);
    free(line);
}

static bool send_result(search *self, const char *key, json_t *value)
{
    if (self->results++ == RESULTS) {
        send_line(self, "limit", json_string("results"));
        _exit(0);
    }
    send_line(self, key, value);
    return true;
}

static bool send_watched(void *context, json_t *line)
{
    return send_result(context, "watched", line);
}

static bool send_row(void *context, const catalogue_row *row)
{
    search *self = context;
    return send_result(self, "files", json_of_row(self->directory, row));
}

static bool send_unless_prefix(void *context, const catalogue_row *row)
{
    search *self = context;
    return !strncmp(row->info.id, self->text, strlen(self->text)) || send_row(context, row);
}

/* Ids that start with the text are in an index. The others come newest first. */
static void search_archive(search *self, const char *directory, bool by_index)
{
    char *path = catalogue_path(self->settings->queue, self->directory = directory);
    catalogue *files = NULL;
    pq_error error;
    pq_status status = catalogue_open(path, DATABASE_EXISTING, &files, &error);
    if (status == PQ_OK && by_index)
        catalogue_with_prefix(files, self->text, send_row, self);
    else if (status == PQ_OK)
        catalogue_search(files, self->text, send_unless_prefix, self);
    if (status == PQ_OK)
        status = catalogue_commit(files, &error);
    if (status != PQ_OK && !by_index)
        send_line(self, "errors", json_of_text(error.message));
    catalogue_close(files);
    free(path);
}

static void search_archives(search *self, bool by_index)
{
    for (size_t i = 0; i < self->settings->line_count; i++) {
        const config_line *line = &self->settings->lines[i];
        if (config_is_archive(self->settings, line))
            search_archive(self, line->store.directory, by_index);
    }
}

static _Noreturn void run_child(const config *settings, const char *text, int fd)
{
    search self = {.settings = settings, .text = text, .out = fdopen(fd, "w")};
    pq_error error;
    search_archives(&self, true);
    if (where_search(settings, text, SIZE_MAX, send_watched, &self, &error) != PQ_OK)
        send_line(&self, "errors", json_of_text(error.message));
    search_archives(&self, false);
    send_line(&self, "limit", json_null());
    _exit(0);
}

/* The caller frees it. */
static char *read_until(int fd, int64_t deadline)
{
    char *text, block[8192];
    size_t size;
    FILE *out = must_open_text(&text, &size);
    for (int64_t left; (left = deadline - clock_steady()) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(left / MILLISECOND) + 1) <
            1)
            continue;
        ssize_t got = read(fd, block, sizeof block);
        if (got <= 0)
            break;
        fwrite(block, 1, (size_t)got, out);
    }
    fclose(out);
    return text;
}

/* A last line that was cut short does not parse. */
static void add_lines(json_t *answer, char *lines)
{
    for (json_t *pair; lines && (pair = json_loads(strsep(&lines, "\n"), 0, NULL));) {
        const char *key = json_string_value(json_array_get(pair, 0));
        if (!strcmp(key, "limit"))
            json_object_set(answer, key, json_array_get(pair, 1));
        else
            json_array_append(json_object_get(answer, key), json_array_get(pair, 1));
        json_decref(pair);
    }
}

static void add_error(json_t *answer, const char *cause)
{
    json_array_append_new(json_object_get(answer, "errors"),
                          json_sprintf("cannot search: %s", cause));
}

static void ask_child(searcher *self, const config *settings, const char *text, json_t *answer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        add_error(answer, strerror(errno));
        return;
    }
    int64_t started = clock_steady();
    int child = fork();
    if (child == 0) {
        close(ends[0]);
        run_child(settings, text, ends[1]);
    }
    if (child < 0)
        add_error(answer, strerror(errno));
    close(ends[1]);
    char *lines = read_until(ends[0], started + TIME_LIMIT - self->spent);
    close(ends[0]);
    if (child > 0)
        kill(self->child = child, SIGKILL);
    add_lines(answer, lines);
    free(lines);
    self->spent += clock_steady() - started;
}

/* One that a disk keeps from dying keeps others from starting, so that they cannot pile up. */
static bool reap(searcher *self)
{
    if (self->child && waitpid(self->child, NULL, WNOHANG) != 0)
        self->child = 0;
    return !self->child;
}

json_t *search_files(searcher *self, const config *settings, const char *text)
{
    json_t *answer = json_pack("{si so ss s[] s[] s[]}", "format", REPORT_FORMAT, "query",
                               json_of_text(text), "limit", "time", "errors", "files", "watched");
    for (; !reap(self) && self->spent < TIME_LIMIT; self->spent += MILLISECOND)
        poll(NULL, 0, 1);
    if (TIME_LIMIT - self->spent >= WORTH_STARTING)
        ask_child(self, settings, text, answer);
    bool complete = json_is_null(json_object_get(answer, "limit")) &&
                    !json_array_size(json_object_get(answer, "errors"));
    json_object_set_new(answer, "complete", json_boolean(complete));
    return answer;
}

void search_next_turn(searcher *self)
{
    reap(self);
    self->spent = 0;
}
