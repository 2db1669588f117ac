/* RETRIEVE. A small file is verified before the reply. A large one is verified as it goes, and its
 * end is withheld if it is damaged. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "ngas/text.h"
#include "relay/common/log.h"
#include "relay/ngas_link/pace.h"
#include "relay/ngas_link/server/lookup.h"
#include "relay/ngas_link/server/stored.h"

#include <inttypes.h>
#include <stdlib.h>

#define FILING_PATIENCE (30 * SECOND)
#define VERIFIED_FIRST (8 * MIB)
#define BLOCK (256 * KIB)

typedef struct download {
    stored_file file;
    uint64_t start, end;
    checksum *sum; /* NULL: it is verified already, or only a part is sent */
    counter_row *row;
    char *id;
    const timetable *rate;
    int64_t due;
} download;

static void end_download(void *context)
{
    download *sending = context;
    stored_close(&sending->file);
    checksum_free(sending->sum);
    free(sending->id);
    free(sending);
}

static ssize_t give_block(void *context, uint64_t done, char *bytes, size_t size)
{
    download *sending = context;
    pq_error error;
    uint64_t at = sending->start + done;
    size = ngas_pace(sending->rate, &sending->due, MIN(size, sending->end - at));
    pq_status status = stored_read(&sending->file, at, bytes, size, &error);
    bool is_last = at + size == sending->end;
    if (status == PQ_OK && sending->sum) {
        checksum_add(sending->sum, bytes, size);
        if (is_last && checksum_value(sending->sum) != sending->file.info.checksum)
            status = error_set(&error, PQ_DAMAGED, "it is damaged; run pqrelay audit");
    }
    if (status != PQ_OK) {
        log_error("cut the download of %s: %s", sending->id, error.message);
        sending->row->failures++;
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    sending->row->bytes += size;
    sending->row->wire_bytes += size;
    sending->row->products += is_last;
    return (ssize_t)size;
}

static void add_header(const exchange *asked, const char *name, char *value)
{
    MHD_add_response_header(asked->reply, name, value);
    free(value);
}

/* Python's client takes a 206 for a failure, and is the one that names no agent. */
static void reply_with(exchange *asked, const ngas_version *version, download *sending,
                       bool is_range)
{
    char type[NGAS_TYPE_SIZE];
    ngas_file file = version_describe(version, type);
    uint64_t size = sending->end - sending->start;
    bool partial = is_range && exchange_header(asked, MHD_HTTP_HEADER_USER_AGENT);
    sending->rate = admit_rate(asked, &version->entry->info);
    sending->id = must_copy(file.id);
    sending->row = asked->row = server_caller(asked->server, ROW_LINK_OUT, &asked->who);
    exchange_reply(asked, partial ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_OK,
                   MHD_create_response_from_callback(size, MIN(size + 1, BLOCK), give_block,
                                                     sending, end_download),
                   file.type);
    add_header(asked, MHD_HTTP_HEADER_CONTENT_DISPOSITION,
               must_format("attachment; filename=\"%s\"", ngas_download_name(file.id).text));
    MHD_add_response_header(asked->reply, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes");
    if (is_range)
        add_header(asked, MHD_HTTP_HEADER_CONTENT_RANGE,
                   must_format("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, sending->start,
                               sending->end - 1, file.size));
}

/* Only the whole has a checksum. Whoever resumes a download, or joins ranges, asks for the end, so
 * all is verified before that is sent. */
static pq_status open_download(const exchange *asked, const ngas_version *version, void *context,
                               pq_error *error)
{
    download *sending = context;
    stored_file *file = &sending->file;
    stored_close(file);
    pq_status status = stored_open(version, file, error);
    if (status != PQ_OK)
        return status;
    bool resumes = sending->start && sending->end == file->info.size;
    if (!file->is_as_filed || file->info.size <= VERIFIED_FIRST || resumes)
        return stored_verify(file, asked->server, NULL, error);
    if (sending->end - sending->start == file->info.size && !(sending->sum = checksum_new()))
        return error_system(error, "cannot verify a file");
    return PQ_OK;
}

static bool open_wanted(exchange *asked, lookup *wanted, download *sending)
{
    pq_error error;
    pq_status status = lookup_use(asked, wanted, open_download, sending, &error);
    if (status == PQ_NOT_FOUND)
        return lookup_refuse(asked, wanted);
    if (status == PQ_DAMAGED)
        return exchange_refuse(asked, NGAS_DAMAGED, "%s: %s", error.message, wanted->id);
    return status == PQ_OK || exchange_fail(asked, &error);
}

static bool choose_range(exchange *asked, const char *range, uint64_t size, download *sending)
{
    sending->end = size;
    pq_status status =
        range ? ngas_parse_range(range, size, &sending->start, &sending->end) : PQ_OK;
    if (status == PQ_END && exchange_header(asked, MHD_HTTP_HEADER_USER_AGENT)) {
        exchange_report(asked, MHD_HTTP_RANGE_NOT_SATISFIABLE,
                        (ngas_status){.code = NGAS_ILLEGAL, .message = "Range is past the end"});
        add_header(asked, MHD_HTTP_HEADER_CONTENT_RANGE, must_format("bytes */%" PRIu64, size));
        return false;
    }
    return status == PQ_OK || exchange_refuse(asked, NGAS_ILLEGAL,
                                              "Range is not one range within the file: %s", range);
}

void retrieve_file(exchange *asked)
{
    const char *range = exchange_header(asked, MHD_HTTP_HEADER_RANGE);
    lookup wanted = {.patience = FILING_PATIENCE};
    download *sending = must_alloc(1, sizeof *sending);
    sending->file.source.fd = -1;
    if (lookup_asked(asked, "file_id", &wanted) &&
        choose_range(asked, range, wanted.version->entry->info.size, sending) &&
        open_wanted(asked, &wanted, sending))
        reply_with(asked, wanted.version, sending, range);
    else
        end_download(sending);
    versions_clear(&wanted.list);
}
