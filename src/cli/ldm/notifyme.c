#include "base/clock.h"
#include "cli/ldm/remote.h"
#include "product/gap.h"

static pq_status notice(void *with_origin, const pq_product *product, pq_error *error)
{
    (void)error;
    ldm_log_product(&product->info, *(bool *)with_origin);
    return PQ_OK;
}

static void connected(void *context, const char *relay_name)
{
    (void)context;
    ldm_log(LDM_NOTE, "NOTIFYME(%s): OK", relay_name);
}

static void report_gap(void *context, const pq_gap *gap)
{
    (void)context;
    ldm_log(LDM_WARN, "gap: %s", gap_show(gap).text);
}

static int run(const ldm_args *args)
{
    fetch_selection wanted = {args->flags['f'], args->flags['p'], .since = INT64_MAX,
                              .follow = true};
    client_target peer;
    selector *checked;
    int64_t unused = 0;
    if (!ldm_peer(args, args->flags['h'], &peer) || !ldm_offset(args, &wanted.since) ||
        !ldm_seconds(args, 't', &unused) || !ldm_seconds(args, 'T', &unused) ||
        !ldm_selection(args, &checked))
        return LDM_FAILED;
    selector_free(checked);
    bool with_origin = args->flags['O'];
    fetch_hooks hooks = {
        .notice = notice, .connected = connected, .gap = report_gap, .context = &with_origin};
    pq_error error;
    pq_status status = link_fetch(&peer, &wanted, &hooks, &error);
    return status == PQ_OK || status == PQ_INTERRUPTED ? 0 : ldm_fail(&error, LDM_FAILED);
}

const ldm_command notifyme_ldm = {
    "notifyme", "h:f:p:o:Ot:T:P:",
    "[-h host] [-P port] [-f feed] [-p pattern] [-o offset] [-O] [-t seconds] [-T seconds]", 0,
    run};
