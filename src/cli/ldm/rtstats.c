/* Follows the queue, and every 60 to 90 s pushes to an LDM a report on each count that changed. */
#include "base/bytes.h"
#include "base/io.h"
#include "cli/ldm/hourly.h"
#include "cli/ldm/ldm.h"
#include "cli/ldm/remote.h"
#include "ldm/message.h"
#include "pq/reader.h"
#include "product/segment.h"
#include "relay/client/client.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NUMBERS = 1000 };

typedef struct reporter {
    client_target peer;
    const char *host;
    hourly counts;
    bool has_news;
    unsigned sent;
} reporter;

static pq_status count_new(reporter *self, pq_reader *reader, pq_error *error)
{
    for (;;) {
        pq_product product;
        pq_status found = pq_read(reader, &product, &(pq_gap){0}, error);
        if (found != PQ_OK && found != PQ_GAP)
            return found == PQ_END ? PQ_OK : found;
        if (found == PQ_OK && product.info.feed_mask && product_is_counted(&product.info)) {
            pq_info file = pq_segment_file(&product.info);
            hourly_add(&self->counts, &file, product.inserted);
            self->has_news = true;
        }
    }
}

static pq_status send_report(reporter *self, link_upload *upload, const hourly_bin *bin,
                             pq_error *error)
{
    hourly_report report = hourly_report_of(bin, self->host);
    pq_info info = {.id = report.id,
                    .feed = "EXP",
                    .origin = self->host,
                    .number = self->sent++ % NUMBERS,
                    .digest_kind = PQ_MD5,
                    .signing = PQ_SIGN_CONTENT};
    struct stat file;
    int fd = memfd_create("report", MFD_CLOEXEC);
    pq_status status =
        fd >= 0 && pwrite_all(fd, report.text, strlen(report.text), 0) && fstat(fd, &file) == 0
            ? link_upload_file(upload, &info, fd, &file, error)
            : error_system(error, "cannot make a report");
    if (fd >= 0)
        close(fd);
    if (status == PQ_OK)
        ldm_log_product(&info, false);
    return status;
}

/* After a failure, all of it is told again the next time. */
static bool send_news(reporter *self)
{
    hourly_bin *bins = self->counts.bins;
    link_upload *upload = NULL;
    pq_error error;
    pq_status status = link_upload_open(&self->peer, "EXP", NULL, &upload, &error);
    for (size_t i = 0; i < self->counts.count && status == PQ_OK; i++)
        if (bins[i].changed)
            status = send_report(self, upload, &bins[i], &error);
    if (status == PQ_OK)
        status = link_upload_finish(upload, NULL, &error);
    link_upload_close(upload);
    if (status != PQ_OK)
        return ldm_fail(&error, false);
    for (size_t i = 0; i < self->counts.count; i++)
        bins[i].changed = false;
    return true;
}

static int report(reporter *self, pq_reader *reader, int64_t interval)
{
    int64_t due = 0;
    pq_error error;
    do {
        if (count_new(self, reader, &error) != PQ_OK)
            return ldm_fail(&error, LDM_FAILED);
        if (self->has_news && clock_steady() >= due) {
            self->has_news = !send_news(self);
            due = clock_steady() + MINUTE + clock_wall() % (30 * SECOND); /* sites take turns */
        }
    } while (ldm_repeat_after(MIN(interval, SECOND)));
    return !interval && self->has_news;
}

static int run(const ldm_args *args)
{
    ldm_name own = ldm_host_name();
    reporter self = {.host = args->flags['H'] ? args->flags['H'] : own.text};
    int64_t since = INT64_MAX, interval = SECOND;
    selector *selection = NULL;
    pq *queue;
    if (!ldm_address(args, args->flags['h'], LDM_PORT, &self.peer) || !ldm_offset(args, &since) ||
        !ldm_seconds(args, 'i', &interval) || !ldm_selection(args, &selection) ||
        !ldm_open_queue(args, &queue)) {
        selector_free(selection);
        return LDM_FAILED;
    }
    self.peer.protocol = PROTOCOL_LDM;
    pq_reader *reader = NULL;
    pq_error error;
    pq_status status =
        pq_reader_new(queue, selection, PQ_READ_UNVERIFIED | PQ_READ_SEGMENTS, &reader, &error);
    if (status == PQ_OK && (status = pq_reader_seek_time(reader, since, &error)) == PQ_OK)
        ldm_log(LDM_NOTE, "Reporting to %s", endpoint_show(&self.peer.where).text);
    int outcome = status == PQ_OK ? report(&self, reader, interval) : ldm_fail(&error, LDM_FAILED);
    free(self.counts.bins);
    pq_reader_close(reader);
    pq_close(queue);
    selector_free(selection);
    return outcome;
}

const ldm_command rtstats_ldm = {"rtstats", "h:H:P:f:p:o:i:q:",
                                 "[-h host] [-P port] [-H own-name] [-f feed] [-p pattern] "
                                 "[-o offset] [-i interval] [-q queue]",
                                 0, run};
