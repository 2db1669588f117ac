#include "pq/write/repeats.h"

#include "base/bytes.h"
#include "pq/arrival.h"
#include "pq/reserved.h"

#define SLICE (512 * KIB)
#define PIECE (64 * KIB)

typedef struct history_name {
    uint8_t bytes[PQ_SIGNATURE_SIZE];
} history_name;

/* With `content` 0: some run of this version has ended. With a checksum: the usual one had that. */
static history_name name_run(const pq_info *file, uint64_t content)
{
    uint64_t numbers[] = {file->feed_mask, (uint64_t)file->version, file->size, content};
    uint64_t seed = checksum_seeded(file->feed, strlen(file->feed), 0);
    history_name name;
    store64(name.bytes, checksum_seeded(numbers, sizeof numbers, seed));
    store64(name.bytes + 8, checksum_seeded(file->id, strlen(file->id), load64(name.bytes)));
    return name;
}

static bool knows(pq *queue, const uint8_t *signature)
{
    bool known = false;
    pq_knows(queue, (const uint8_t(*)[PQ_SIGNATURE_SIZE])signature, 1, &known, NULL);
    return known;
}

uint64_t pq_salt_for(pq *queue, const pq_info *file)
{
    bool is_changed = knows(queue, name_run(file, 0).bytes) &&
                      !knows(queue, name_run(file, file->checksum).bytes);
    return is_changed ? file->checksum : 0;
}

static bool is_signed_otherwise(const pq_info *file)
{
    return file->signing == PQ_SIGN_CONTENT || file->signing == PQ_SIGN_ID;
}

void repeats_note_run(pq *queue, const cutter *cutting)
{
    const pq_info *file = &cutting->input;
    if (cutting->again)
        return;
    if (!cutting->salt)
        pq_remember(queue, name_run(file, file->checksum).bytes);
    pq_remember(queue, name_run(file, 0).bytes);
    /* No power cut may leave the signature without the file. */
    if (cutting->kind == CUT_NEW && is_signed_otherwise(file) && pq_sync(queue, NULL) == PQ_OK)
        pq_remember(queue, file->signature);
}

static bool must_survey(const pq_file *file)
{
    return !file->resume &&
           (is_signed_otherwise(&file->info) ||
            (!file->changes_version && knows(file->queue, name_run(&file->info, 0).bytes)));
}

static pq_status survey_slice(pq_file *file, pq_error *error)
{
    uint8_t bytes[PIECE];
    uint64_t end = MIN(file->surveyed + SLICE, file->info.size);
    for (size_t size; (size = MIN(sizeof bytes, end - file->surveyed)); file->surveyed += size) {
        pq_status status = file_read(file->fd, file->surveyed, bytes, size, error);
        if (status != PQ_OK)
            return status;
        hasher_add(file->survey, bytes, size);
    }
    return end < file->info.size ? PQ_AGAIN : file_check(file->fd, file->status, error);
}

pq_status repeats_compare(pq_file *file, pq_error *error)
{
    pq_status status;
    if (!file->survey && !must_survey(file))
        return PQ_OK;
    if (!file->survey && ((status = hasher_new(&file->survey, error)) != PQ_OK ||
                          (status = hasher_start(file->survey, &file->info, error)) != PQ_OK))
        return status;
    if ((status = survey_slice(file, error)) != PQ_OK ||
        (status = hasher_finish(file->survey, &file->info, error)) != PQ_OK)
        return status;
    if (is_signed_otherwise(&file->info) && knows(file->queue, file->info.signature))
        return error_set(error, PQ_DUPLICATE, "it is known already");
    if (!file->changes_version)
        file->cutting->salt = pq_salt_for(file->queue, &file->info);
    return PQ_OK;
}
