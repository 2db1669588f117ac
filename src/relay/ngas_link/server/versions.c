#include "relay/ngas_link/server/versions.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "ngas/text.h"
#include "product/description.h"
#include "relay/common/safe_path.h"

#include <stdlib.h>

typedef struct filed_copy {
    catalogue_row *row;
    const config_line *store;
    bool is_numbered; /* set in the best copy of its bytes: some version has them */
} filed_copy;

typedef struct gathering {
    version_list *found;
    const config_line *store;
} gathering;

static bool add_copy(void *context, const catalogue_row *row)
{
    const gathering *into = context;
    version_list *found = into->found;
    found->copies = must_resize(found->copies, found->copy_count + 1, sizeof *found->copies);
    found->copies[found->copy_count++] = (filed_copy){catalogue_row_copy(row), into->store, false};
    return true;
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_bytes(const pq_info *a, const pq_info *b)
{
    int order = compare_numbers(a->checksum, b->checksum);
    return order ? order : memcmp(a->digest, b->digest, sizeof a->digest);
}

static bool is_remote(const filed_copy *copy)
{
    return config_is_bucket(copy->store->store.directory);
}

/* Of equal bytes, the best first: the states are in that order. */
static int compare_copies(const void *first, const void *second)
{
    const catalogue_row *a = ((const filed_copy *)first)->row;
    const catalogue_row *b = ((const filed_copy *)second)->row;
    int order = compare_bytes(&a->info, &b->info);
    order = order ? order : compare_numbers(a->state, b->state);
    return order ? order : is_remote(first) - is_remote(second);
}

static filed_copy *best_copy(const version_list *found, const pq_info *info)
{
    size_t low = 0;
    for (size_t high = found->copy_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_bytes(&found->copies[middle].row->info, info) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool has = low < found->copy_count && !compare_bytes(&found->copies[low].row->info, info);
    return has ? &found->copies[low] : NULL;
}

static void add_version(void *context, const ngas_entry *entry)
{
    version_list *found = context;
    filed_copy *best = best_copy(found, &entry->info);
    found->all = must_resize(found->all, found->count + 1, sizeof *found->all);
    found->all[found->count++] =
        (ngas_version){ngas_entry_copy(entry), best ? best->row : NULL, best ? best->store : NULL};
    if (best)
        best->is_numbered = true;
}

static bool is_aside(const catalogue_row *row)
{
    return row->state == CATALOGUE_REPLACED || row->state == CATALOGUE_CONFLICT;
}

/* Bytes that come back are a new version, but not those of a file that was only touched. */
static bool has_number(const version_list *found, const catalogue_row *row)
{
    bool known = best_copy(found, &row->info)->is_numbered;
    if (!known || is_aside(row))
        return known;
    const ngas_entry *current = found->all->entry; /* when it was filed */
    for (const ngas_version *each = found->all; each < found->all + found->count; each++) {
        if (!memcmp(each->entry->info.signature, row->info.signature, PQ_SIGNATURE_SIZE))
            return true;
        if (each->entry->time <= row->filed)
            current = each->entry;
    }
    return !compare_bytes(&current->info, &row->info);
}

static int compare_ages(const void *first, const void *second)
{
    const catalogue_row *a = ((const filed_copy *)first)->row;
    const catalogue_row *b = ((const filed_copy *)second)->row;
    return is_aside(a) != is_aside(b)
               ? is_aside(b) - is_aside(a)
               : compare_numbers((uint64_t)a->info.created, (uint64_t)b->info.created);
}

static void clear_entries(version_list *found)
{
    while (found->count)
        free(found->all[--found->count].entry);
}

/* The entries are read again, since another thread may have been quicker. */
static void number_copies(desk *at, const char *id, version_list *found)
{
    database *index = desk_write(at);
    clear_entries(found);
    ngas_index_entries(index, id, add_version, found);
    filed_copy *by_age = must_alloc(found->copy_count, sizeof *by_age);
    memcpy(by_age, found->copies, found->copy_count * sizeof *by_age);
    qsort(by_age, found->copy_count, sizeof *by_age, compare_ages);
    for (size_t i = 0; i < found->copy_count && database_status(index, NULL) == PQ_OK; i++) {
        const catalogue_row *row = by_age[i].row;
        if (has_number(found, row))
            continue;
        ngas_entry entry = {
            .time = is_aside(row) ? row->info.created : row->filed, .crc = -1, .info = row->info};
        ngas_index_add(index, &entry);
        add_version(found, &entry);
    }
    free(by_age);
}

void versions_find(desk *at, const config *settings, const char *id, version_list *found)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        catalogue *rows = config_is_archive(settings, line) ? desk_catalogue(at, line) : NULL;
        if (rows)
            catalogue_with_id(rows, id, add_copy, &(gathering){found, line});
    }
    if (found->copy_count)
        qsort(found->copies, found->copy_count, sizeof *found->copies, compare_copies);
    ngas_index_entries(at->index, id, add_version, found);
    size_t known = 0;
    while (known < found->copy_count && has_number(found, found->copies[known].row))
        known++;
    if (known < found->copy_count && database_status(at->index, NULL) == PQ_OK)
        number_copies(at, id, found);
}

void versions_clear(version_list *found)
{
    clear_entries(found);
    for (size_t i = 0; i < found->copy_count; i++)
        free(found->copies[i].row);
    free(found->all);
    free(found->copies);
    *found = (version_list){0};
}

/* A file that came late and lost its path has a higher number, but is not the latest. */
ngas_version *versions_choose(const version_list *found, int64_t number)
{
    for (size_t i = found->count; i-- > 0;) {
        ngas_version *each = &found->all[i];
        if (number ? each->entry->number == number
                   : each->entry->seq || !each->row || !is_aside(each->row))
            return each;
    }
    return number || !found->count ? NULL : &found->all[found->count - 1];
}

bool versions_next_copy(const version_list *found, ngas_version *version)
{
    const filed_copy *copy = best_copy(found, &version->entry->info);
    if (!copy)
        return false;
    while (copy++->row != version->row)
        continue;
    if (copy == found->copies + found->copy_count ||
        compare_bytes(&copy->row->info, &version->entry->info) != 0)
        return false;
    *version = (ngas_version){version->entry, copy->row, copy->store};
    return true;
}

int64_t versions_mark(const version_list *found)
{
    int64_t mark = 0;
    for (size_t i = 0; i < found->copy_count; i++)
        mark += found->copies[i].row->key;
    return mark;
}

bool version_is_filed(const ngas_version *version)
{
    return version->row && version->row->state != CATALOGUE_MISSING;
}

/* Any relay upstream may have written these attributes. */
static const char *read_attribute(const pq_info *info, const char *key, char text[NGAS_TYPE_SIZE])
{
    size_t length;
    const char *value = attribute_text(info, key, &length);
    snprintf(text, NGAS_TYPE_SIZE, "%.*s", (int)length, value ? value : "");
    return *text && ngas_is_printable_ascii(text) ? text : NULL;
}

ngas_file version_describe(const ngas_version *version, char type[NGAS_TYPE_SIZE])
{
    const ngas_entry *entry = version->entry;
    const catalogue_row *row = version->row;
    ngas_file file = {.id = entry->info.id,
                      .type = read_attribute(&entry->info, "type", type) ? type : NGAS_BYTES_TYPE,
                      .disk = row ? path_name(version->store->store.directory) : "queue",
                      .directory = row ? version->store->store.directory : "",
                      .path = row ? row->path : entry->info.id,
                      .version = entry->number,
                      .ingested = entry->time,
                      .created = entry->info.version,
                      .size = entry->info.size,
                      .is_damaged = row && row->state == CATALOGUE_DAMAGED};
    char sum[NGAS_TYPE_SIZE], *value = sum;
    if (!read_attribute(&entry->info, "ngas", sum) ||
        !crc_parse_variant(strsep(&value, " "), &file.variant) || !value ||
        !crc_parse(value, &file.crc)) {
        file.variant = entry->crc < 0 ? CRC_NONE : CRC_ZLIB;
        file.crc = (uint32_t)entry->crc;
    }
    return file;
}
