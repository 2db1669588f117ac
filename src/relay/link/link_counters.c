#include "relay/link/link_counters.h"

#include "base/checksum.h"
#include "base/units.h"
#include "relay/common/log.h"

void link_counters_start(link_counters *report, counter_row *row, const char *prefix, bool held)
{
    *report = (link_counters){.row = row, .prefix = prefix};
    row->held = held;
    row->streams = 1;
    counters_set_runs(row, (row_run[ROW_RUNS]){0});
    row_set_state(row, ROW_UP);
}

static void tell_changes(const link_counters *report, const usw_figures *now)
{
    const usw_figures *before = &report->told;
    if (now->gaps != before->gaps && now->lost != before->lost)
        row_set_error(report->row, "gap: up to %s %s lost; see pqrelay gaps",
                      show_amount(now->lost - before->lost, "product").text,
                      now->lost - before->lost == 1 ? "was" : "were");
    else if (now->gaps != before->gaps)
        row_set_error(report->row, "gap: products may have been lost; see pqrelay gaps");

    if (*now->trouble && !*before->trouble) {
        log_warn("%sblocked: %s", report->prefix, now->trouble);
        row_set_error(report->row, "%s", now->trouble);
    } else if (*before->trouble && !*now->trouble) {
        log_info("%sno longer blocked", report->prefix);
        row_clear_error(report->row);
    }
    if (now->standby != before->standby)
        log_info("%s%s", report->prefix,
                 now->standby ? "standing by: its products come sooner by another way"
                              : "carrying products again");
}

void link_counters_update(link_counters *report, const usw_figures *figures)
{
    counter_row *row = report->row;
#define ADD(count)                                                                                 \
    if (figures->count != report->told.count)                                                      \
    row->count += figures->count - report->told.count
#define SET(gauge, value)                                                                          \
    atomic_store_explicit(&row->gauge, (uint64_t)(value), memory_order_relaxed)
    ADD(products);
    ADD(bytes);
    ADD(wire_bytes);
    ADD(duplicates);
    ADD(gaps);
    ADD(lost);
    SET(lag_products, figures->lag.products);
    SET(lag_bytes, figures->lag.bytes);
    SET(lag_us, figures->lag.age);
    SET(rtt_us, figures->rtt);
    SET(streams, figures->streams);
#undef SET
#undef ADD
    run_meter_show(&report->meter, row, figures->large.id, figures->large.bytes,
                   figures->large.total);
    tell_changes(report, figures);
    row_set_state(row, *figures->trouble ? ROW_BLOCKED : figures->standby ? ROW_STANDBY : ROW_UP);
    report->told = *figures;
}

void link_counters_down(link_counters *report)
{
    report->row->streams = 0;
    row_set_state(report->row, ROW_DOWN);
}

void link_counters_fail(link_counters *report, const pq_error *failure)
{
    uint64_t sum = checksum_of(failure->message, strlen(failure->message));
    report->row->failures++;
    row_set_error(report->row, "%s", failure->message);
    if (sum != report->failure)
        log_warn("down: %s", failure->message);
    report->failure = sum;
}

pq_status link_ending_error(const usw_ending *ending, pq_error *error)
{
    if (ending->cause == USW_REFUSED)
        return error_set(error, PQ_INVALID, "refused: %s", ending->text);
    if (!ending->by_peer)
        return error_set(error, ending->cause == USW_FAILED ? PQ_SYSTEM : PQ_NOT_FOUND, "%s",
                         ending->text);
    return error_set(error, PQ_NOT_FOUND, "the other end closed the session: %s", ending->text);
}
