#include "base/bytes.h"
#include "base/clock.h"
#include "cli/ldm/ldm.h"
#include "pq/cursor.h"
#include "pq/reader.h"
#include "pq/upkeep.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BATCH = 4096, HOURS_MAX = 1000000 };

/* What is held stays, whatever its age. */
static pq_status find_last_unheld(pq *queue, uint64_t *last, pq_error *error)
{
    pq_cursor_state *cursors = NULL;
    size_t count = 0;
    pq_status status = pq_cursor_list(queue, &cursors, &count, error);
    *last = UINT64_MAX;
    for (size_t i = 0; i < count; i++)
        if (cursors[i].hold.held && cursors[i].kind != PQ_CURSOR_INBOUND)
            *last = MIN(*last, cursors[i].position.seq);
    free(cursors);
    return status;
}

static pq_status delete_older(pq *queue, pq_reader *reader, int64_t limit, pq_error *error)
{
    uint64_t seqs[BATCH], last, total = 0;
    size_t count = 0;
    pq_status status = find_last_unheld(queue, &last, error);
    for (bool more = true; more && status == PQ_OK;) {
        pq_product product;
        pq_status found = pq_read(reader, &product, &(pq_gap){0}, error);
        if (found != PQ_OK && found != PQ_GAP && found != PQ_END)
            return found;
        more = found == PQ_GAP || (found == PQ_OK && product.seq <= last);
        if (found == PQ_OK && more && product.info.created < limit) {
            ldm_log(LDM_INFO, "del %s", ldm_describe_signed(&product.info).text);
            seqs[count++] = product.seq;
        }
        if (count == BATCH || (count && !more)) {
            uint64_t deleted = 0;
            pq_reader_rest(reader);
            status = pq_delete(queue, seqs, count, false, &deleted, error);
            total += deleted;
            count = 0;
        }
    }
    ldm_log(LDM_INFO, "Deleted %" PRIu64 " products", total);
    return status;
}

static pq_status expire(pq *queue, const selector *selection, int64_t age, pq_error *error)
{
    pq_reader *reader = NULL;
    pq_status status = pq_reader_new(
        queue, selection, PQ_READ_UNVERIFIED | PQ_READ_SEGMENTS | PQ_READ_RESERVED, &reader, error);
    if (status == PQ_OK)
        status = delete_older(queue, reader, clock_wall() - age, error);
    pq_reader_close(reader);
    return status;
}

static bool read_age(const char *text, int64_t *age)
{
    char *end;
    double hours = strtod(text, &end);
    if (end == text || *end || !(hours >= 0 && hours <= HOURS_MAX)) {
        ldm_log(LDM_ERROR, "-a: \"%s\" is not a number of hours", text);
        return false;
    }
    *age = (int64_t)(hours * HOUR);
    return true;
}

static int run(const ldm_args *args)
{
    int64_t age, interval = 5 * MINUTE;
    selector *selection = NULL;
    pq *queue;
    if (!read_age(args->flags['a'] ? args->flags['a'] : "1.083", &age) ||
        !ldm_seconds(args, 'i', &interval) || !ldm_selection(args, &selection) ||
        !ldm_open_queue(args, &queue)) {
        selector_free(selection);
        return LDM_FAILED;
    }
    cli_catch_stops(false);
    pq_error error;
    pq_status status;
    do
        status = expire(queue, selection, age, &error);
    while (status == PQ_OK && ldm_repeat_after(interval));
    pq_close(queue);
    selector_free(selection);
    return status == PQ_OK ? 0 : ldm_fail(&error, LDM_FAILED);
}

const ldm_command pqexpire_ldm = {
    "pqexpire", "a:i:f:p:wq:", "[-a hours] [-i interval] [-f feed] [-p pattern] [-w] [-q queue]", 0,
    run};
