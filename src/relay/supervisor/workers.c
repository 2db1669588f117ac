#include "relay/supervisor/workers.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/units.h"
#include "relay/common/log.h"
#include "relay/supervisor/kinds.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define PAUSE_LEAST (50 * MILLISECOND)
#define PAUSE_MOST (30 * SECOND)
#define PAUSE_AFTER_KILL SECOND /* at most: being killed says nothing about the next try */
#define HEALTHY_LIFE (10 * SECOND)
#define STOP_PATIENCE (10 * SECOND)

typedef struct member {
    const worker_kind *kind;
    const config_line *line;
    uint64_t identity;
    char *label; /* with the row, given at the first start */
    counter_row *row;
    pid_t pid;
    bool leaving, awaited, failed_to_start;
    int64_t started, pause;
    int64_t due; /* of its next start; or, if it is leaving, of SIGKILL */
} member;

struct worker_set {
    member *members;
    size_t count;
    const config *settings;
    counters *table;
    int claim;
    _Atomic uint64_t *accepted;
};

pq_status workers_new(counters *table, int claim, worker_set **made, pq_error *error)
{
    void *shared =
        mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_system(error, "cannot map shared memory");
    *made = must_alloc(1, sizeof **made);
    **made = (worker_set){.table = table, .claim = claim, .accepted = shared};
    return PQ_OK;
}

void workers_free(worker_set *workers)
{
    if (!workers)
        return;
    munmap((void *)workers->accepted, sizeof(uint64_t));
    free(workers->members);
    free(workers);
}

static uint64_t add_text(uint64_t sum, const char *text)
{
    return text ? checksum_seeded(text, strlen(text), sum) : sum;
}

static bool listens_alike(const config_line *a, const config_line *b)
{
    return a->kind == CONFIG_LISTEN && b->kind == CONFIG_LISTEN && a->protocol == b->protocol;
}

/* All that a worker cannot change while it runs. */
static uint64_t identity_of(const config *settings, const config_line *line)
{
    uint64_t sum = add_text(add_text(0, line->text), line->cursor);
    if (line->kind == CONFIG_WATCH || line->kind == CONFIG_STORE || line->kind == CONFIG_RULES ||
        line->kind == CONFIG_EXEC)
        return sum;
    for (size_t i = 0; i < settings->line_count; i++)
        if (listens_alike(line, &settings->lines[i]))
            sum = add_text(sum, settings->lines[i].text);
    return checksum_seeded(&settings->secret, sizeof settings->secret,
                           add_text(sum, settings->name));
}

/* Keeps the worker that this line has already, or adds one. */
static void enlist(worker_set *workers, const worker_kind *kind, const config_line *line)
{
    uint64_t identity = identity_of(workers->settings, line);
    for (size_t i = 0; i < workers->count; i++) {
        member *one = &workers->members[i];
        if (one->identity == identity && !one->line && !one->leaving) {
            one->line = line;
            one->due = 0;
            return;
        }
    }
    workers->members = must_resize(workers->members, workers->count + 1, sizeof(member));
    workers->members[workers->count++] =
        (member){.kind = kind, .line = line, .identity = identity, .awaited = kind->start};
}

void workers_assign(worker_set *workers, const config *settings)
{
    for (size_t i = 0; i < workers->count; i++)
        workers->members[i].line = NULL;
    workers->settings = settings;
    if (settings)
        *workers->accepted = config_fingerprint(settings);
    unsigned served = 0; /* a bit for each protocol */
    for (size_t i = 0; settings && i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        const worker_kind *kind = worker_kind_of(line);
        unsigned serves = line->kind == CONFIG_LISTEN ? 1U << line->protocol : 0;
        if (kind && !(served & serves))
            enlist(workers, kind, line);
        served |= serves;
    }
    for (size_t i = 0; i < workers->count; i++) {
        member *one = &workers->members[i];
        if (one->leaving)
            continue;
        one->leaving = !one->line;
        if (one->leaving)
            one->due = clock_steady() + STOP_PATIENCE;
        if (one->pid)
            kill(one->pid, one->leaving ? SIGTERM : SIGHUP);
        if (one->pid && one->leaving)
            kill(one->pid, SIGCONT);
    }
}

static bool label_is_taken(const worker_set *workers, const char *label)
{
    for (size_t i = 0; i < workers->count; i++) {
        const char *taken = workers->members[i].label;
        if (taken && strncmp(taken, label, ROW_NAME_SIZE - 1) == 0)
            return true;
    }
    return false;
}

/* A worker keeps its label across reloads, which may give that label to another line. */
static void give_row(worker_set *workers, member *one)
{
    const char *wanted = one->kind->directive == CONFIG_LISTEN ? one->kind->name : one->line->label;
    char *label = must_copy(wanted);
    for (unsigned number = 2; label_is_taken(workers, label); number++) {
        free(label);
        label = must_format("%.*s #%u", ROW_NAME_SIZE - 16, wanted, number);
    }
    one->label = label;
    one->row = counters_claim(workers->table, ROW_WORKER, label, NULL, true);
}

static void back_off(member *one, int64_t most)
{
    int64_t now = clock_steady();
    one->pause = now - one->started > HEALTHY_LIFE ? 0 : one->pause;
    one->pause = MIN(MAX(2 * one->pause, PAUSE_LEAST), most);
    one->due = now + one->pause;
    one->pid = 0;
}

static void start(worker_set *workers, member *one)
{
    if (one->row)
        one->row->restarts++;
    else
        give_row(workers, one);
    one->started = clock_steady();
    one->pid = process_start(&(process_plan){
        one->kind, workers->settings, one->kind->directive == CONFIG_LISTEN ? NULL : one->line,
        one->label, workers->table, one->row, workers->accepted, workers->claim});
    if (one->pid > 0) {
        one->row->pid = one->pid;
        return;
    }
    int cause = errno;
    log_error("cannot start %s: %s", one->label, strerror(cause));
    row_set_error(one->row, "cannot start a process: %s", strerror(cause));
    row_set_state(one->row, ROW_BLOCKED);
    back_off(one, PAUSE_MOST);
}

static void note_death(worker_set *workers, member *one, int status)
{
    if (one->kind->directive == CONFIG_EXEC)
        kill(-one->pid, SIGKILL);
    counters_worker_died(workers->table, one->pid);
    bool killed = status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    if (one->leaving) {
        one->pid = 0;
        return;
    }
    back_off(one, killed ? PAUSE_AFTER_KILL : PAUSE_MOST);
    one->failed_to_start |= one->awaited && !killed && one->kind->start == START_REQUIRED;
    one->awaited &= killed;
    if (WIFSIGNALED(status))
        row_set_error(one->row, "it %s", process_outcome(status).text);
    log_warn("%s %s; next try in %s", one->label, process_outcome(status).text,
             show_duration(one->pause).text);
}

static member *with_pid(const worker_set *workers, pid_t pid)
{
    for (size_t i = 0; i < workers->count; i++)
        if (workers->members[i].pid == pid)
            return &workers->members[i];
    return NULL;
}

/* Returns whether it is still there. */
static bool see_off(worker_set *workers, member *one, int64_t now)
{
    if (one->pid && one->due <= now) {
        log_warn("%s has not stopped in %s: killing it", one->label,
                 show_duration(STOP_PATIENCE).text);
        kill(one->pid, SIGKILL);
        one->due = INT64_MAX;
    }
    if (one->pid)
        return true;
    if (one->row)
        counters_worker_retired(workers->table, one->row);
    free(one->label);
    return false;
}

int64_t workers_step(worker_set *workers)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        member *dead = with_pid(workers, pid);
        if (dead)
            note_death(workers, dead, status);
    }

    int64_t now = clock_steady(), next = INT64_MAX;
    bool handing_over = false;
    size_t kept = 0;
    for (size_t i = 0; i < workers->count; i++) {
        member one = workers->members[i];
        if (!one.leaving || see_off(workers, &one, now)) {
            workers->members[kept++] = one;
            handing_over |= one.leaving;
        }
    }
    workers->count = kept;
    for (size_t i = 0; i < workers->count; i++) {
        member *one = &workers->members[i];
        if (handing_over && !one->row)
            continue;
        if (!one->pid && one->due <= now)
            start(workers, one);
        if (!one->pid || one->leaving)
            next = MIN(next, one->due);
    }
    return next;
}

void workers_note_ready(worker_set *workers, pid_t pid)
{
    member *one = with_pid(workers, pid);
    if (one)
        one->awaited = false;
}

workers_state workers_state_of(const worker_set *workers)
{
    if (!workers->settings && !workers->count)
        return WORKERS_GONE;
    workers_state state = WORKERS_READY;
    for (size_t i = 0; i < workers->count; i++) {
        const member *one = &workers->members[i];
        if (one->failed_to_start)
            return WORKERS_FAILED;
        if (one->awaited)
            state = WORKERS_STARTING;
    }
    return state;
}
