#include "relay/link/link_counters.h"

#include "base/units.h"
#include "relay/common/log.h"

void report_start(link_report *report, board_row *row, const char *prefix, bool held)
{
    *report = (link_report){.row = row, .prefix = prefix};
    row->held = held;
    row->streams = 1;
    board_set_state(row, BOARD_UP);
}

static void tell_changes(const link_report *report, const usw_figures *now)
{
    const usw_figures *before = &report->told;
    if (now->gaps != before->gaps && now->lost != before->lost)
        board_set_error(report->row, "gap: up to %s products were lost; see pqrelay gaps",
                        show_count(now->lost - before->lost).text);
    else if (now->gaps != before->gaps)
        board_set_error(report->row, "gap: products may have been lost; see pqrelay gaps");

    if (*now->trouble && !*before->trouble) {
        log_warn("%sblocked: %s", report->prefix, now->trouble);
        board_set_error(report->row, "%s", now->trouble);
    } else if (*before->trouble && !*now->trouble) {
        log_info("%sno longer blocked", report->prefix);
        board_clear_error(report->row);
    }
    if (now->standby != before->standby)
        log_info("%s%s", report->prefix,
                 now->standby ? "standing by: its products come sooner by another way"
                              : "carrying products again");
}

void report_update(link_report *report, const usw_figures *figures)
{
    board_row *row = report->row;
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
    tell_changes(report, figures);
    board_set_state(row, *figures->trouble  ? BOARD_BLOCKED
                         : figures->standby ? BOARD_STANDBY
                                            : BOARD_UP);
    report->told = *figures;
}

void report_down(link_report *report)
{
    report->row->streams = 0;
    board_set_state(report->row, BOARD_DOWN);
}

pq_status report_ending(const usw_ending *ending, pq_error *error)
{
    if (ending->cause == USW_REFUSED)
        return error_set(error, PQ_INVALID, "refused: %s", ending->text);
    if (!ending->by_peer)
        return error_set(error, ending->cause == USW_FAILED ? PQ_SYSTEM : PQ_NOT_FOUND, "%s",
                         ending->text);
    return error_set(error, PQ_NOT_FOUND, "the other end closed the session: %s", ending->text);
}
