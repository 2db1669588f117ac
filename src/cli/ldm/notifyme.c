/* notifyme and feedme. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "cli/ldm/remote.h"
#include "product/gap.h"

#include <stdlib.h>
#include <unistd.h>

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

static int follow(const ldm_args *args, const fetch_hooks *hooks)
{
    fetch_selection wanted = {args->flags['f'], args->flags['p'], .since = INT64_MAX,
                              .follow = true};
    client_target peer;
    selector *checked;
    int64_t unused = 0;
    if (!ldm_offset(args, &wanted.since) || !ldm_seconds(args, 't', &unused) ||
        !ldm_seconds(args, 'T', &unused) || !ldm_selection(args, &checked))
        return LDM_FAILED;
    selector_free(checked);
    if (!ldm_peer(args, args->flags['h'], &peer))
        return LDM_FAILED;
    pq_error error;
    pq_status status = link_fetch(&peer, &wanted, hooks, &error);
    return status == PQ_OK || status == PQ_INTERRUPTED ? 0 : ldm_fail(&error, LDM_FAILED);
}

static int run_notifyme(const ldm_args *args)
{
    bool with_origin = args->flags['O'];
    return follow(args, &(fetch_hooks){.notice = notice,
                                       .connected = connected,
                                       .gap = report_gap,
                                       .context = &with_origin});
}

const ldm_command notifyme_ldm = {
    "notifyme", "h:f:p:o:Ot:T:P:",
    "[-h host] [-P port] [-f feed] [-p pattern] [-o offset] [-O] [-t seconds] [-T seconds]", 0,
    run_notifyme};

/* Output cannot be taken back, so a product is kept until it is whole and verified. */
typedef struct payload {
    char *bytes;
    size_t size;
} payload;

static pq_status begin(void *context, const pq_info *info, pq_error *error)
{
    (void)context, (void)error;
    ldm_log_product(info, false);
    return PQ_OK;
}

static pq_status keep(void *context, const void *bytes, size_t size, pq_error *error)
{
    (void)error;
    payload *kept = context;
    kept->bytes = must_resize(kept->bytes, kept->size + size + 1, 1);
    memcpy(kept->bytes + kept->size, bytes, size);
    kept->size += size;
    return PQ_OK;
}

static void drop(void *context)
{
    free(((payload *)context)->bytes);
    *(payload *)context = (payload){0};
}

static pq_status print(void *context, pq_error *error)
{
    const payload *kept = context;
    pq_status status = write_all(STDOUT_FILENO, kept->bytes, kept->size)
                           ? PQ_OK
                           : error_system(error, "cannot write the output");
    drop(context);
    return status;
}

static void fed(void *context, const char *relay_name)
{
    (void)context;
    ldm_log(LDM_NOTE, "FEEDME(%s): OK", relay_name);
}

static int run_feedme(const ldm_args *args)
{
    return follow(args, &(fetch_hooks){.begin = begin,
                                       .write = keep,
                                       .commit = print,
                                       .abort = drop,
                                       .connected = fed,
                                       .gap = report_gap,
                                       .context = &(payload){0}});
}

const ldm_command feedme_ldm = {
    "feedme", "h:f:p:o:t:T:P:",
    "[-h host] [-P port] [-f feed] [-p pattern] [-o offset] [-t seconds] [-T seconds]", 0,
    run_feedme};
