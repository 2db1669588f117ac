/* ARCHIVE and QARCHIVE. The body is kept aside, in memory or in a nameless file, until it is whole
 * and its CRC is right. So a slow, cut or damaged upload takes no room in the queue, and nothing of
 * it travels on. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "ngas/text.h"
#include "pq/from_file.h"
#include "pq/inspect.h"
#include "product/description.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"
#include "relay/ngas_link/server/ingest.h"
#include "relay/ngas_link/server/lookup.h"
#include "relay/ngas_link/server/spool.h"
#include "relay/ngas_link/server/stored.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define IN_MEMORY (256 * KIB)

typedef struct upload {
    ingest_item item;
    pq_info *info; /* the item's; its size counts what has come */
    char *buffer;  /* it has one of these two */
    upload_spool *spool;
    feed_name feed;
    crc_variant variant;
    crc_pair sums;
    long mode; /* -1: none was given */
    char type[NGAS_TYPE_SIZE], attributes[3 * NGAS_TYPE_SIZE];
} upload;

void ngas_upload_free(upload *file)
{
    if (!file)
        return;
    upload_spool_close(file->spool);
    free(file->buffer);
    free(file);
}

static uint64_t room_in(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && disk.f_blocks ? disk.f_bavail * disk.f_frsize
                                                        : UINT64_MAX;
}

static pq_status lack_room(const char *folder, uint64_t size, pq_error *error)
{
    return error_set(error, PQ_SYSTEM, "the disk of %s is full: no space left for %s", folder,
                     show_size(size).text);
}

/* An archive that it could not be filed in would stop for good, with the file acknowledged. */
static bool check_archives(exchange *asked, const pq_info *info, uint64_t size)
{
    char path[FILED_PATH_MAX];
    pq_error error;
    const char *fault = path_template_expand("%id", info, path);
    for (size_t i = 0; !fault && i < asked->settings->line_count; i++) {
        const config_line *line = &asked->settings->lines[i];
        if (!store_selects(line, info))
            continue;
        fault = path_template_expand(line->store.layout, info, path);
        bucket *remote = fault ? NULL : bucket_open(&line->store);
        fault = remote ? bucket_key_fault(remote, path) : fault;
        bucket_close(remote);
        if (room_in(line->store.directory) <= size) {
            lack_room(line->store.directory, size, &error);
            return exchange_fail(asked, &error);
        }
    }
    return !fault || exchange_refuse(asked, NGAS_BAD_FILE, "the id cannot be a path, as %s: %s",
                                     fault, info->id);
}

/* A client may delete its copy on our answer. And with no hold, a file that is larger than the
 * queue would evict its own start. */
static bool check_hold(exchange *asked, const pq_info *info, uint64_t size)
{
    bool unheld = asked->listener->listen.unheld;
    bool may = unheld && size < pq_limits_of(asked->server->queue).size;
    for (const config_line *line = asked->settings->lines;
         !may && line < asked->settings->lines + asked->settings->line_count; line++)
        may = line->hold.held && line_selects(line, info);
    return may || exchange_refuse(asked, "", "%s, since no hold selects it, in the feed %s: %s",
                                  unheld ? "it must be smaller than the queue"
                                         : "it could leave the queue unread",
                                  feed_show(info).text, info->id);
}

/* Beside the queue if that has room to spare; else where there is most. */
static pq_status open_spool(const exchange *asked, upload *file, uint64_t size, pq_error *error)
{
    const char *queue = asked->server->queue_path;
    char *beside = must_format("%.*s/", (int)path_folder_length(queue), queue);
    const char *folder = beside;
    for (size_t i = 0; i < asked->settings->line_count; i++) {
        const config_line *line = &asked->settings->lines[i];
        if (room_in(folder) / 2 < MAX(size, GIB) && store_selects(line, file->info) &&
            access(line->store.directory, W_OK) == 0 &&
            room_in(line->store.directory) > room_in(folder))
            folder = line->store.directory;
    }
    pq_status status = room_in(folder) > size ? upload_spool_open(folder, &file->spool, error)
                                              : lack_room(folder, size, error);
    free(beside);
    return status;
}

static bool has_control_character(const char *text)
{
    while ((unsigned char)*text >= ' ' && *text != '\x7f')
        text++;
    return *text;
}

static bool read_id(exchange *asked, pq_info *info)
{
    const char *name = exchange_parameter(asked, "filename");
    if (!(info->id = exchange_parameter(asked, "file_id")) && name)
        info->id = path_name(name);
    if (!info->id)
        return exchange_refuse(asked, NGAS_ILLEGAL, "filename is missing");
    if (strlen(info->id) > PQ_ID_MAX || has_control_character(info->id))
        return exchange_refuse(asked, NGAS_BAD_FILE,
                               "an id has at most %d bytes, and no control character", PQ_ID_MAX);
    return true;
}

static bool read_mode(exchange *asked, upload *file)
{
    const char *text = exchange_parameter(asked, "file_mode");
    file->mode = text ? strtol(text, NULL, 8) : -1;
    return !text || (!text[strspn(text, "01234567")] && file->mode <= 0777) ||
           exchange_refuse(asked, NGAS_ILLEGAL, "file_mode is not permission bits in octal: %s",
                           text);
}

static bool read_description(exchange *asked, upload *file)
{
    pq_error error;
    const char *feed = exchange_parameter(asked, "feed");
    const char *variant = exchange_parameter(asked, "crc_variant");
    const char *type = exchange_parameter(asked, "mime_type");
    type = type ? type : exchange_header(asked, MHD_HTTP_HEADER_CONTENT_TYPE);
    if (type && strlen(type) < NGAS_TYPE_SIZE && ngas_is_printable_ascii(type) &&
        !ngas_is_among(type, "ngas/archive-request application/x-www-form-urlencoded"))
        text_copy(file->type, sizeof file->type, type);
    if (variant && !crc_parse_variant(variant, &file->variant))
        return exchange_refuse(asked, NGAS_ILLEGAL, "unknown crc_variant: %s", variant);
    if (feed_parse(feed ? feed : asked->listener->feeds, &file->feed, &error) != PQ_OK)
        return exchange_refuse(asked, NGAS_ILLEGAL, "%s", error.message);
    *file->info = (pq_info){.feed = file->feed.name,
                            .feed_mask = file->feed.mask,
                            .origin = asked->server->name,
                            .attributes = file->attributes};
    return read_id(asked, file->info) && read_mode(asked, file) && admit_upload(asked, file->info);
}

static bool is_probe(const exchange *asked)
{
    const char *probe = exchange_parameter(asked, "probe");
    return probe && strcmp(probe, "0") != 0;
}

void ngas_upload_begin(exchange *asked)
{
    if (!asked->is_post && !is_probe(asked)) {
        exchange_refuse(asked, NGAS_ILLEGAL, "pull is not served: send the file itself, by POST");
        return;
    }
    upload *file = asked->upload = must_alloc(1, sizeof *file);
    file->info = &file->item.entry.info;
    const char *length = exchange_header(asked, MHD_HTTP_HEADER_CONTENT_LENGTH);
    uint64_t size = length ? strtoull(length, NULL, 10) : 0;
    if (!read_description(asked, file))
        return;
    asked->row = server_caller(asked->server, ROW_LINK_IN, &asked->who);
    pq_error error;
    if (!check_archives(asked, file->info, size) || !check_hold(asked, file->info, size))
        return;
    if (is_probe(asked))
        exchange_succeed(asked, NULL, NGAS_WOULD_ACCEPT, "it would be accepted");
    else if (size && size <= IN_MEMORY && !pq_may_cut(asked->server->queue, size, 0) &&
             !exchange_header(asked, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        file->item.content = file->buffer = must_resize(NULL, size, 1);
    else if (open_spool(asked, file, size, &error) != PQ_OK)
        exchange_fail(asked, &error);
}

void ngas_upload_add(exchange *asked, const char *bytes, size_t size)
{
    upload *file = asked->upload;
    pq_error error;
    asked->row->wire_bytes += size;
    crc_add(&file->sums, bytes, size);
    if (file->buffer) {
        memcpy(file->buffer + file->info->size, bytes, size);
    } else if (upload_spool_add(file->spool, bytes, size, &error) != PQ_OK) {
        exchange_fail(asked, &error);
        ngas_upload_free(file);
        asked->upload = NULL;
        return;
    }
    file->info->size += size;
}

static bool check_crc(exchange *asked, upload *file)
{
    const char *text = exchange_header(asked, "NGAS-File-CRC");
    const char *variant = exchange_parameter(asked, "crc_variant");
    uint32_t told;
    if (!text || !*text || (variant && !file->variant))
        return true;
    if (!crc_parse(text, &told) || !crc_matches(file->sums, file->variant, told))
        return exchange_refuse(asked, "",
                               "Checksum error: the CRC of what came is %" PRIu32 ", not %.20s, so "
                               "nothing is stored: %s",
                               crc_value(file->sums, file->variant), text, file->info->id);
    if (!file->variant && told != file->sums.zlib)
        file->variant = CRC_CASTAGNOLI;
    return true;
}

/* One in memory is otherwise hashed only as it is inserted. */
static bool has_digest(const upload *file, const pq_info *wanted)
{
    pq_info own = *file->info;
    hasher *hashing = NULL;
    bool known = file->spool || (hasher_new(&hashing, NULL) == PQ_OK &&
                                 hasher_run(hashing, &own, file->buffer, NULL) == PQ_OK);
    hasher_free(hashing);
    return known && !memcmp(own.digest, wanted->digest, sizeof own.digest);
}

/* Whether it repeats an upload that is still sound, as after a lost reply. A file that came another
 * way does not count, since its source may yet replace it. */
static bool is_repeat(const exchange *asked, const upload *file, const lookup *latest)
{
    const ngas_version *version = latest->version;
    const pq_info *old = &version->entry->info, *own = file->info;
    char type[NGAS_TYPE_SIZE];
    ngas_file known = version_describe(version, type);
    return product_is_upload(old) && old->size == own->size && !strcmp(old->feed, own->feed) &&
           old->feed_mask == own->feed_mask && crc_matches(file->sums, known.variant, known.crc) &&
           has_digest(file, old) &&
           (latest->is_awaited || latest->is_passing ||
            (version->row && stored_check(version, asked->server, NULL, NULL) == PQ_OK));
}

/* Its identity follows from its bytes, so that a second try replaces an unfinished run. */
static void complete_description(upload *file, const version_list *earlier)
{
    pq_info *info = file->info;
    file->item.entry.time = info->created = clock_wall();
    file->item.entry.crc = -1;
    const pq_info *last = earlier->count ? &earlier->all[earlier->count - 1].entry->info : info;
    info->version = MAX(info->created, MIN(last->version, INT64_MAX - 1) + 1);
    int length =
        snprintf(file->attributes, sizeof file->attributes,
                 "ngas=%s %" PRIu32 "\nfile=%016" PRIx64 "\nmtime=%" PRId64 "\n",
                 crc_variant_name(file->variant), crc_value(file->sums, file->variant),
                 checksum_seeded(&file->sums, sizeof file->sums, info->size), info->version);
    if (file->mode >= 0)
        length += snprintf(file->attributes + length, sizeof file->attributes - (size_t)length,
                           "mode=0%lo\n", file->mode);
    if (*file->type && strcmp(file->type, NGAS_BYTES_TYPE) != 0)
        snprintf(file->attributes + length, sizeof file->attributes - (size_t)length, "type=%s\n",
                 file->type);
}

static void acknowledge(exchange *asked, const ngas_version *version)
{
    char type[NGAS_TYPE_SIZE];
    ngas_file stored = version_describe(version, type);
    exchange_succeed(asked, &stored, "",
                     "Successfully handled Archive Push Request for data file with URI: %s",
                     stored.id);
}

static pq_status store(exchange *asked, upload *file, lookup *latest, pq_error *error)
{
    pq_status status = lookup_run(asked, latest, error);
    if (status != PQ_OK)
        return status;
    complete_description(file, &latest->list);
    file->item.fd = file->spool ? upload_spool_fd(file->spool) : -1;
    if (file->spool && (status = upload_spool_finish(file->spool, file->info, error)) != PQ_OK)
        return status;
    if (latest->version && is_repeat(asked, file, latest)) {
        asked->row->duplicates++;
        acknowledge(asked, latest->version);
        return PQ_OK;
    }
    if ((status = ingest_add(asked->server->ingest, asked->settings, &file->item, error)) != PQ_OK)
        return status;
    asked->row->products++;
    asked->row->bytes += file->info->size;
    acknowledge(asked, &(ngas_version){.entry = &file->item.entry});
    return PQ_OK;
}

void ngas_upload_finish(exchange *asked)
{
    upload *file = asked->upload;
    if (!file->info->size) {
        exchange_refuse(asked, NGAS_BAD_FILE, "the upload is empty: %s", file->info->id);
        return;
    }
    if (!check_crc(asked, file) || !check_hold(asked, file->info, file->info->size) ||
        (!file->buffer && !check_archives(asked, file->info, file->info->size)))
        return;
    pq_error error;
    lookup latest = {.id = file->info->id};
    ingest_claim(asked->server->ingest, &file->item);
    if (store(asked, file, &latest, &error) != PQ_OK)
        exchange_fail(asked, &error);
    ingest_release(asked->server->ingest, &file->item);
    versions_clear(&latest.list);
}
