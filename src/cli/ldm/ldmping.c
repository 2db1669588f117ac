#include "base/clock.h"
#include "cli/ldm/remote.h"

#include <unistd.h>

#define PROMPT SECOND

static void log_heading(ldm_level level)
{
    ldm_log(level, "%10s %10s %4s   %-21s %s", "State", "Elapsed", "Port", "Remote_Host",
            "rpc_stat");
}

/* `level` is that of a prompt success. */
static bool ping(const ldm_args *args, const char *host, int64_t timeout, ldm_level level)
{
    client_target peer;
    if (!ldm_peer(args, host, &peer))
        return false;
    peer.timeout = timeout;
    pq_error error;
    int64_t began = clock_steady();
    pq_status status = link_ping(&peer, NULL, &error);
    int64_t elapsed = clock_steady() - began;
    const char *state = status == PQ_OK        ? "RESPONDING"
                        : status == PQ_INVALID ? "ADDRESSED"
                                               : "SVC_UNAVAIL";
    if (status != PQ_INTERRUPTED)
        ldm_log(status != PQ_OK    ? LDM_ERROR
                : elapsed > PROMPT ? LDM_NOTE
                                   : level,
                "%10s %10.6f %4u   %-21s %s", state, (double)elapsed / SECOND, peer.where.port,
                peer.where.host, status == PQ_OK ? "" : error.message);
    return status == PQ_OK;
}

static int run(const ldm_args *args)
{
    bool watched = isatty(STDERR_FILENO);
    int64_t interval = watched ? 25 * SECOND : 0, timeout = 10 * SECOND;
    if (!ldm_seconds(args, 'i', &interval) || !ldm_seconds(args, 't', &timeout))
        return LDM_FAILED;
    ldm_level level = watched && !args->flags['q'] ? LDM_NOTE : LDM_INFO;
    log_heading(level);
    do {
        /* -h comes first; with no host at all, it is this one. */
        for (int i = args->flags['h'] || !args->count ? -1 : 0; i < args->count; i++)
            if (!ping(args, i < 0 ? args->flags['h'] : args->operands[i], timeout, level) &&
                !interval)
                return LDM_FAILED;
    } while (ldm_repeat_after(interval));
    return 0;
}

const ldm_command ldmping_ldm = {
    "ldmping", "i:t:qh:P:", "[-i interval] [-t timeout] [-q] [-P port] [-h host] [host...]", -1,
    run};
