#include "relay/supervisor/supervisor.h"

#include "base/bytes.h"
#include "base/io.h"
#include "relay/common/log.h"
#include "relay/supervisor/check_config.h"
#include "relay/supervisor/prepare_queue.h"
#include "relay/supervisor/systemd.h"
#include "relay/supervisor/workers.h"
#include "relay/worker/counters_file.h"
#include "relay/worker/process.h"
#include "relay/worker/queue_claim.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define COPY_BOARD_EVERY (500 * MILLISECOND)

typedef struct supervisor {
    config *settings;
    int claim; /* on the queue */
    counters *table;
    pq_status restored;
    worker_set *workers;
    sigset_t signals;
    bool ready, stopping;
    bool renewing; /* the workers are being stopped, to start again on a sound board */
} supervisor;

static bool stop_is_pending(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

/* A running relay has workers to tend, so it does not wait long for the queue. */
static int report_wait(void *context, const char *message)
{
    const supervisor *relay = context;
    log_warn("%s", message);
    return relay->workers || stop_is_pending();
}

static pq_status prepare(supervisor *relay, const config *settings, pq_error *error)
{
    return prepare_queue(settings, &(pq_options){.notice = report_wait, .context = relay}, error);
}

static pq_status accept_reload(supervisor *relay, const config *fresh, pq_error *error)
{
    if (!fresh)
        return error_set(error, PQ_INVALID, "%s has errors", relay->settings->path);
    if (strcmp(fresh->queue, relay->settings->queue) != 0)
        return error_set(error, PQ_INVALID, "another QUEUE path takes a restart");
    return prepare(relay, fresh, error);
}

static void reload(supervisor *relay)
{
    config *fresh = check_config(relay->settings->path, &(findings){0});
    pq_error error;
    if (accept_reload(relay, fresh, &error) != PQ_OK) {
        log_error("reload refused, and the old configuration stays: %s", error.message);
        counters_set_refusal(relay->table, error.message);
        config_free(fresh);
        return;
    }
    counters_set_refusal(relay->table, "");
    workers_assign(relay->workers, relay->renewing ? NULL : fresh);
    config_free(relay->settings);
    relay->settings = fresh;
    log_info("reloaded %s", fresh->path);
}

static void stop(supervisor *relay)
{
    relay->stopping = true;
    systemd_notify("STOPPING=1");
    workers_assign(relay->workers, NULL);
}

static void await_signal(supervisor *relay, int64_t until)
{
    int64_t wait = MAX(until - clock_steady(), 0);
    siginfo_t sent;
    int number = sigtimedwait(&relay->signals, &sent,
                              &(struct timespec){wait / SECOND, wait % SECOND * 1000});
    if (relay->stopping)
        return;
    if (number == PROCESS_READY_SIGNAL)
        workers_note_ready(relay->workers, sent.si_pid);
    else if (number == SIGHUP)
        reload(relay);
    else if (number == SIGTERM || number == SIGINT)
        stop(relay);
}

/* Returns how soon it is due again. */
static int64_t tend_board(supervisor *relay)
{
    if (!relay->renewing && !relay->stopping && counters_are_damaged(relay->table)) {
        log_warn(
            "the board beside the queue was cut short or overwritten, so the workers start again");
        relay->renewing = true;
        workers_assign(relay->workers, NULL);
        return 0;
    }
    counters_sample(relay->table);
    pq_error error;
    pq_status status = counters_restore(relay->table, &error);
    if (status != relay->restored && status != PQ_END)
        log_warn("%s",
                 status == PQ_OK
                     ? "the board beside the queue was deleted or replaced, and has been made again"
                     : error.message);
    relay->restored = status;
    return status == PQ_OK ? COPY_BOARD_EVERY : COUNTERS_SAMPLE_EVERY;
}

static pq_status renew(supervisor *relay, pq_error *error)
{
    relay->renewing = false;
    pq_status status = counters_renew(relay->table, error);
    if (status == PQ_OK)
        workers_assign(relay->workers, relay->settings);
    return status;
}

static pq_status keep_running(supervisor *relay, pq_error *error)
{
    pq_status status = PQ_OK;
    workers_assign(relay->workers, relay->settings);
    for (;;) {
        int64_t next = workers_step(relay->workers);
        workers_state state = workers_state_of(relay->workers);
        if (state == WORKERS_GONE && !relay->stopping && (status = renew(relay, error)) == PQ_OK)
            continue;
        if (state == WORKERS_GONE)
            return status;
        if (!relay->ready && !relay->stopping && state == WORKERS_FAILED) {
            status = error_set(error, PQ_SYSTEM, "cannot listen, so the relay does not start");
            stop(relay);
            continue;
        }
        if (!relay->ready && !relay->stopping && state == WORKERS_READY) {
            relay->ready = true;
            log_info("ready");
            systemd_notify("READY=1");
        }
        int64_t due = clock_steady() + tend_board(relay);
        await_signal(relay, MIN(next, due));
    }
}

static void set_up_process(supervisor *relay)
{
    const int awaited[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD, PROCESS_READY_SIGNAL};
    sigemptyset(&relay->signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&relay->signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &relay->signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) != 0)
        log_warn("cannot raise the limit on open files: %s", strerror(errno));
}

/* A second relay must change nothing. While there is no queue yet, the counters' lock keeps it out.
 */
static pq_status take_queue(supervisor *relay, pq_error *error)
{
    const char *path = relay->settings->queue;
    pq_status status = queue_claim(path, &relay->claim, error);
    if (status == PQ_OK || status == PQ_NOT_FOUND)
        status = counters_create(path, &relay->table, error);
    if (status == PQ_OK)
        status = prepare(relay, relay->settings, error);
    if (status == PQ_OK && relay->claim < 0)
        status = queue_claim(path, &relay->claim, error);
    return status;
}

pq_status supervise(config *settings, pq_error *error)
{
    supervisor relay = {.settings = settings, .restored = PQ_END};
    set_up_process(&relay);
    log_as_daemon(NULL);
    log_info("pqrelay " PACKAGE_VERSION " is starting as %s, pid %d", settings->name, getpid());
    pq_status status = take_queue(&relay, error);
    if (status == PQ_OK)
        status = workers_new(relay.table, relay.claim, &relay.workers, error);
    if (status == PQ_OK)
        status = keep_running(&relay, error);
    if (status == PQ_OK)
        log_info("stopped");
    log_flush();
    workers_free(relay.workers);
    counters_close(relay.table);
    close_quietly(relay.claim);
    config_free(relay.settings);
    return status;
}
