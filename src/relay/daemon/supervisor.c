#include "relay/daemon/supervisor.h"

#include "base/bytes.h"
#include "relay/daemon/crew.h"
#include "relay/daemon/prepare.h"
#include "relay/daemon/process.h"
#include "relay/daemon/systemd.h"
#include "relay/daemon/vet.h"
#include "relay/log.h"

#include <sys/resource.h>
#include <unistd.h>

typedef struct supervisor {
    config *settings;
    board *table;
    crew *workers;
    sigset_t signals;
    bool ready, stopping;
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
    config *fresh = vet_config(relay->settings->path, &(findings){0});
    pq_error error;
    if (accept_reload(relay, fresh, &error) != PQ_OK) {
        log_error("reload refused, and the old configuration stays: %s", error.message);
        config_free(fresh);
        return;
    }
    crew_assign(relay->workers, fresh);
    config_free(relay->settings);
    relay->settings = fresh;
    log_info("reloaded %s", fresh->path);
}

static void stop(supervisor *relay)
{
    relay->stopping = true;
    systemd_notify("STOPPING=1");
    crew_assign(relay->workers, NULL);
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
        crew_note_ready(relay->workers, sent.si_pid);
    else if (number == SIGHUP)
        reload(relay);
    else if (number == SIGTERM || number == SIGINT)
        stop(relay);
}

static pq_status keep_running(supervisor *relay, pq_error *error)
{
    pq_status status = PQ_OK;
    crew_assign(relay->workers, relay->settings);
    for (;;) {
        int64_t next = crew_tend(relay->workers);
        crew_state state = crew_state_of(relay->workers);
        if (state == CREW_GONE)
            return status;
        if (!relay->ready && !relay->stopping && state == CREW_FAILED) {
            status = error_set(error, PQ_SYSTEM, "cannot listen, so the relay does not start");
            stop(relay);
            continue;
        }
        if (!relay->ready && !relay->stopping && state == CREW_READY) {
            relay->ready = true;
            log_info("ready");
            systemd_notify("READY=1");
        }
        board_sample(relay->table);
        await_signal(relay, MIN(next, clock_steady() + BOARD_SAMPLE_EVERY));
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
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

pq_status supervise(config *settings, pq_error *error)
{
    supervisor relay = {.settings = settings};
    set_up_process(&relay);
    log_as_daemon(NULL);
    log_info("pqrelay " PACKAGE_VERSION " is starting as %s, pid %d", settings->name, getpid());
    pq_status status = board_create(settings->queue, &relay.table, error);
    if (status == PQ_OK)
        status = prepare(&relay, settings, error);
    if (status == PQ_OK)
        status = crew_new(relay.table, &relay.workers, error);
    if (status == PQ_OK)
        status = keep_running(&relay, error);
    if (status == PQ_OK)
        log_info("stopped");
    log_flush();
    crew_free(relay.workers);
    board_close(relay.table);
    config_free(relay.settings);
    return status;
}
