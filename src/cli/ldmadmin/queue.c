/* The verbs for the queue. They never touch LDM's own. */
#include "base/clock.h"
#include "cli/common/queue_options.h"
#include "cli/ldmadmin/admin.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "pq/upkeep.h"
#include "product/gap.h"
#include "product/segment.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

int admin_mkqueue(const admin *self)
{
    if (!admin_is_stopped(self) || !admin_make_folder_for(self->queue))
        return LDM_FAILED;
    pq_error error;
    pq_status status = self->args.flags['c'] ? pq_replace(self->queue, &self->limits, false, &error)
                                             : pq_create(self->queue, &self->limits, &error);
    return status == PQ_OK ? 0 : cli_fail(&error);
}

int admin_delqueue(const admin *self)
{
    if (!admin_is_stopped(self))
        return LDM_FAILED;
    pq *queue = NULL;
    pq_error error;
    pq_status status =
        pq_starts_as_queue(self->queue) ? PQ_OK : pq_open(self->queue, NULL, &queue, &error);
    pq_close(queue);
    if (status == PQ_INVALID)
        return cli_fail(&error);
    if (unlink(self->queue) != 0 && errno != ENOENT)
        return admin_fail("cannot delete %s: %s", self->queue, strerror(errno));
    return 0;
}

static void complain(void *context, const char *message)
{
    (void)context;
    log_error("%s", message);
}

int admin_queuecheck(const admin *self)
{
    if (!admin_is_stopped(self))
        return LDM_FAILED;
    pq *queue = NULL;
    pq_error error;
    pq_status status = cli_open_path(self->queue, false, &queue, &error);
    if (status == PQ_OK)
        status = pq_verify(queue, complain, NULL, &(uint64_t){0}, &error);
    pq_close(queue);
    return status == PQ_OK ? 0 : cli_fail(&error);
}

/* Ctrl-D, or the end of a pipe. /dev/null is no request to stop. */
static bool input_has_ended(void)
{
    struct stat input;
    char typed[256];
    return fstat(STDIN_FILENO, &input) == 0 && (S_ISFIFO(input.st_mode) || isatty(STDIN_FILENO)) &&
           poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0 &&
           read(STDIN_FILENO, typed, sizeof typed) <= 0;
}

static void show_product(const pq_info *info)
{
    pq_info file = pq_segment_file(info);
    if (product_is_counted(info))
        ldm_log_product(&file, false);
}

static pq_status follow(pq_reader *reader, pq_error *error)
{
    pq_status status = pq_reader_seek_time(reader, INT64_MAX, error);
    if (status == PQ_OK)
        puts("(Type ^D when finished)");
    for (int64_t looked = 0; status == PQ_OK && !cli_stopped(NULL);) {
        pq_product product;
        pq_gap gap;
        pq_status found = pq_read(reader, &product, &gap, error);
        if (found == PQ_OK)
            show_product(&product.info);
        else if (found == PQ_GAP)
            ldm_log(LDM_WARN, "gap: %s", gap_show(&gap).text);
        else if (found == PQ_END)
            pq_wait(reader, 200);
        else
            status = found;
        if (clock_steady() - looked < SECOND / 10)
            continue;
        if (input_has_ended())
            break;
        looked = clock_steady();
    }
    return status;
}

int admin_watch(const admin *self)
{
    selector *selection;
    if (!admin_find_server(self).pid)
        return admin_fail("the relay is not running");
    if (!ldm_log_open("ldmadmin", NULL, LDM_INFO) || !ldm_selection(&self->args, &selection))
        return LDM_FAILED;
    cli_catch_stops(false);
    pq *queue = NULL;
    pq_reader *reader = NULL;
    pq_error error;
    pq_status status = cli_open_path(self->queue, false, &queue, &error);
    if (status == PQ_OK)
        status =
            pq_reader_new(queue, selection, PQ_READ_UNVERIFIED | PQ_READ_SEGMENTS, &reader, &error);
    if (status == PQ_OK)
        status = follow(reader, &error);
    pq_reader_close(reader);
    pq_close(queue);
    selector_free(selection);
    return status == PQ_OK ? 0 : ldm_fail(&error, LDM_FAILED);
}
