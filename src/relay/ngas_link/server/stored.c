#include "relay/ngas_link/server/stored.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "product/file_read.h"
#include "product/hasher.h"
#include "relay/filing/aside.h"

#include <errno.h>
#include <stdlib.h>

#define BLOCK (256 * KIB)

static pq_status explain(const stored_file *file, int cause, pq_error *error)
{
    if (cause == ENOENT)
        return error_set(error, PQ_NOT_FOUND, "it is missing from its archive");
    return error_set(error, cause == FILE_CHANGED || cause == EIO ? PQ_DAMAGED : PQ_SYSTEM,
                     "it cannot be read: %s", shelf_explain(file->place, cause).message);
}

pq_status stored_open(const ngas_version *version, stored_file *file, pq_error *error)
{
    const config_store *store = &version->store->store;
    *file = (stored_file){.place = {store->directory, bucket_open(store)},
                          .info.digest_kind = version->entry->info.digest_kind};
    hashes_copy(&file->info, &version->entry->info);
    int cause = shelf_open(file->place, version->row->path, &file->source);
    if (cause)
        return explain(file, cause, error);
    if ((uint64_t)file->source.status.st_size != file->info.size)
        return error_set(error, PQ_DAMAGED, "it has another size than when it was filed");
    file->is_as_filed = aside_is_as_filed(&file->source.status, version->row) &&
                        version->row->state < CATALOGUE_MISSING;
    return PQ_OK;
}

void stored_close(stored_file *file)
{
    shelf_close(&file->source);
    bucket_close(file->place.remote);
    file->place.remote = NULL;
}

pq_status stored_read(stored_file *file, uint64_t at, void *bytes, size_t size, pq_error *error)
{
    int cause = shelf_read(&file->source, at, bytes, size);
    return cause ? explain(file, cause, error) : PQ_OK;
}

typedef struct verifier {
    checksum *sum;
    hasher *hashing;
    crc_pair *sums;
} verifier;

static pq_status read_all(stored_file *file, const ngas_server *server, const verifier *with,
                          pq_error *error)
{
    char *bytes = must_resize(NULL, BLOCK, 1);
    pq_status status = PQ_OK;
    for (uint64_t at = 0; status == PQ_OK && at < file->info.size; at += BLOCK) {
        size_t size = MIN(BLOCK, file->info.size - at);
        status = server->stopping ? error_set(error, PQ_INTERRUPTED, "the relay is stopping")
                                  : stored_read(file, at, bytes, size, error);
        if (status == PQ_OK && with->sums) {
            hasher_add(with->hashing, bytes, size);
            crc_add(with->sums, bytes, size);
        } else if (status == PQ_OK) {
            checksum_add(with->sum, bytes, size);
        }
    }
    free(bytes);
    return status;
}

pq_status stored_verify(stored_file *file, const ngas_server *server, crc_pair *sums,
                        pq_error *error)
{
    verifier with = {.sum = checksum_new(), .sums = sums};
    pq_info read = file->info;
    read.signing = PQ_SIGN_GIVEN;
    pq_status status = with.sum ? PQ_OK : error_system(error, "cannot verify a file");
    if (status == PQ_OK && sums && (status = hasher_new(&with.hashing, error)) == PQ_OK)
        status = hasher_start(with.hashing, &read, error);
    if (status == PQ_OK)
        status = read_all(file, server, &with, error);
    if (status == PQ_OK && sums)
        status = hasher_finish(with.hashing, &read, error);
    else if (status == PQ_OK)
        read.checksum = checksum_value(with.sum);
    if (status == PQ_OK && (read.checksum != file->info.checksum ||
                            memcmp(read.digest, file->info.digest, sizeof read.digest) != 0))
        status = error_set(error, PQ_DAMAGED, "its bytes are not those that were filed");
    hasher_free(with.hashing);
    checksum_free(with.sum);
    return status;
}

pq_status stored_check(const ngas_version *version, const ngas_server *server, crc_pair *sums,
                       pq_error *error)
{
    stored_file file;
    pq_status status = stored_open(version, &file, error);
    if (status == PQ_OK)
        status = stored_verify(&file, server, sums, error);
    stored_close(&file);
    return status;
}
