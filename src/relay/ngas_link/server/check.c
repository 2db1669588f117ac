/* STATUS and CHECKFILE. */
#include "relay/ngas_link/server/lookup.h"
#include "relay/ngas_link/server/stored.h"
#include "relay/records/receipts.h"

#include <inttypes.h>
#include <stdlib.h>

#define FILING_PATIENCE (10 * SECOND)

/* A file that was no upload has its CRC computed when it is first asked for. */
static pq_status learn_crc(const exchange *asked, const ngas_version *version, pq_error *error)
{
    crc_pair sums = {0};
    desk *at;
    pq_status status = stored_check(version, asked->server, &sums, error);
    if (status != PQ_OK ||
        (status = desk_take(asked->server, asked->settings, &at, error)) != PQ_OK)
        return status;
    version->entry->crc = sums.zlib;
    ngas_index_set_crc(desk_write(at), version->entry);
    return desk_give(at, error);
}

static pq_status look_at(const exchange *asked, const ngas_version *version, void *in_full,
                         pq_error *error)
{
    char type[NGAS_TYPE_SIZE];
    if (*(bool *)in_full && !version_describe(version, type).variant)
        return learn_crc(asked, version, error);
    stored_file file;
    pq_status status = stored_open(version, &file, error);
    stored_close(&file);
    return status;
}

static void report_file(exchange *asked, lookup *wanted, bool in_full)
{
    char type[NGAS_TYPE_SIZE];
    pq_error error;
    bool is_queued = wanted->is_awaited || wanted->is_passing;
    pq_status status = is_queued ? PQ_OK : lookup_use(asked, wanted, look_at, &in_full, &error);
    if (status == PQ_NOT_FOUND || !wanted->version) {
        lookup_refuse(asked, wanted);
        return;
    }
    ngas_file file = version_describe(wanted->version, type);
    file.is_damaged = !is_queued && (file.is_damaged || status == PQ_DAMAGED);
    if (status != PQ_OK && status != PQ_DAMAGED)
        exchange_fail(asked, &error);
    else if (in_full)
        exchange_succeed(asked, &file, "", "Successfully handled command STATUS");
    else if (file.is_damaged)
        exchange_refuse(asked, NGAS_DAMAGED, "it is damaged: %s", file.id);
    else
        exchange_succeed(asked, NULL, NGAS_AVAILABLE, "version %" PRId64 " is available: %s",
                         file.version, file.id);
}

void check_status(exchange *asked)
{
    bool in_full = !exchange_parameter(asked, "file_access");
    lookup wanted = {0};
    if (in_full && !exchange_parameter(asked, "file_id"))
        exchange_succeed(asked, NULL, "", "Successfully handled command STATUS");
    else if (lookup_asked(asked, in_full ? "file_id" : "file_access", &wanted))
        report_file(asked, &wanted, in_full);
    versions_clear(&wanted.list);
}

typedef struct receipt_search {
    const pq_info *info;
    const char *own;
    char relay[PQ_ORIGIN_MAX + 1];
} receipt_search;

static bool note_receipt(void *context, const receipt *entry)
{
    receipt_search *search = context;
    if (entry->kind == RECEIPT_FILED && strcmp(entry->relay, search->own) != 0 &&
        !memcmp(entry->signature, search->info->signature, PQ_SIGNATURE_SIZE) &&
        !memcmp(entry->digest, search->info->digest, PQ_DIGEST_MAX))
        snprintf(search->relay, sizeof search->relay, "%s", entry->relay);
    return !*search->relay;
}

/* For a relay that only passes uploads on. */
static void check_receipts(exchange *asked, lookup *wanted)
{
    receipt_search search = {.info = &wanted->version->entry->info, .own = asked->server->name};
    receipts *store = receipts_open(asked->server->queue_path, NULL);
    receipts_find(store, wanted->id, note_receipt, &search);
    receipts_close(store);
    if (*search.relay)
        exchange_succeed(asked, NULL, NGAS_SOUND, "version %" PRId64 " has been filed by %s: %s",
                         wanted->number, search.relay, wanted->id);
    else
        lookup_refuse(asked, wanted);
}

static pq_status verify_copy(const exchange *asked, const ngas_version *version, void *unused,
                             pq_error *error)
{
    (void)unused;
    if (version->row->state == CATALOGUE_REJECTED || version->row->state == CATALOGUE_WAITING)
        return error_set(error, PQ_DAMAGED, "its archive cannot give it its name");
    return stored_check(version, asked->server, &(crc_pair){0}, error);
}

static void check_bytes(exchange *asked, lookup *wanted)
{
    pq_error error;
    pq_status status = lookup_use(asked, wanted, verify_copy, NULL, &error);
    if (status == PQ_OK)
        exchange_succeed(asked, NULL, NGAS_SOUND, "version %" PRId64 " is filed and sound: %s",
                         wanted->number, wanted->id);
    else if (status == PQ_DAMAGED || status == PQ_NOT_FOUND)
        exchange_refuse(asked, NGAS_DAMAGED, "version %" PRId64 ": %s: %s", wanted->number,
                        error.message, wanted->id);
    else
        exchange_fail(asked, &error);
}

/* Folder clients delete their copy on this word, so an upload in the queue does not count. */
void check_file(exchange *asked)
{
    lookup wanted = {.number = 1, .patience = FILING_PATIENCE};
    if (lookup_asked(asked, "file_id", &wanted))
        (wanted.version->row ? check_bytes : check_receipts)(asked, &wanted);
    versions_clear(&wanted.list);
}
