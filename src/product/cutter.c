#include "product/cutter.h"

#include "base/bytes.h"
#include "base/error.h"

#include <openssl/sha.h>
#include <stdlib.h>

/* Small enough that the second hash finds the bytes in the cache. */
#define STRIDE (128 * KIB)

static pq_status start_hashing(cutter *cutting, pq_error *error)
{
    if (!(cutting->sum = checksum_new()) || !(cutting->whole = checksum_new()))
        return error_system(error, "cannot set up hashing");
    if (cutting->kind != CUT_NEW)
        return PQ_OK;
    pq_status status = hasher_new(&cutting->hashing, error);
    return status == PQ_OK ? hasher_start(cutting->hashing, &cutting->input, error) : status;
}

pq_status cutter_new(const pq_info *input, cutter_input kind, uint64_t cut, cutter **made,
                     pq_error *error)
{
    pq_info file = kind == CUT_DESCRIBED ? pq_segment_file(input) : *input;
    if (strlen(file.attributes) > PQ_ATTRIBUTES_MAX - SEGMENT_LINE_MAX)
        return error_set(error, PQ_TOO_BIG,
                         "too big to go whole, and only a product with at most %d bytes of "
                         "attributes can be cut",
                         PQ_ATTRIBUTES_MAX - SEGMENT_LINE_MAX);
    if (kind == CUT_DESCRIBED && product_is_reserved(input) && !pq_segment_of(input, NULL))
        return error_set(error, PQ_TOO_BIG, "too big to go whole, and it is no file to be cut");
    cutter *cutting = calloc(1, sizeof *cutting);
    if (!cutting)
        return error_system(error, "cannot cut a file");
    pq_info copied = *input;
    if (kind == CUT_NEW) /* whatever its attributes, it is not reserved */
        memset(copied.digest, 0xff, sizeof copied.digest);
    size_t size = description_encode(&copied, cutting->description);
    pq_status status = description_decode(cutting->description, size, &cutting->input)
                           ? PQ_OK
                           : error_set(error, PQ_INVALID, "its description is malformed");
    cutting->input.signing = input->signing;
    cutting->kind = kind;
    cutting->cut = cut;
    cutting->parent = (pq_segment){.total = input->size, .last = true};
    cutting->again = pq_segment_of(&cutting->input, NULL) && pq_segment_of(input, &cutting->parent);
    cutting->segment = cutting->parent;
    if (status == PQ_OK && (status = start_hashing(cutting, error)) == PQ_OK)
        *made = cutting;
    else
        cutter_free(cutting);
    return status;
}

void cutter_free(cutter *cutting)
{
    if (!cutting)
        return;
    hasher_free(cutting->hashing);
    checksum_free(cutting->whole);
    checksum_free(cutting->sum);
    free(cutting);
}

static void describe(cutter *cutting)
{
    pq_info file = pq_segment_file(&cutting->input), *info = &cutting->info;
    size_t length = segment_write_line(&cutting->segment, &file, cutting->attributes);
    memcpy(cutting->attributes + length, file.attributes, strlen(file.attributes) + 1);
    *info = file;
    info->attributes = cutting->attributes;
    info->size = cutting->segment.size;
    info->checksum = checksum_value(cutting->sum);
    info->signing = PQ_SIGN_GIVEN;
    memset(info->signature, 0, sizeof info->signature);
    memset(info->digest, 0, sizeof info->digest);
}

void cutter_begin_sized(cutter *cutting, uint64_t size, bool final)
{
    pq_segment *segment = &cutting->segment;
    if (cutting->done)
        memcpy(segment->previous, segment->link, PQ_SIGNATURE_SIZE);
    segment->offset = cutting->parent.offset + cutting->done;
    segment->size = size;
    segment->last = final && cutting->parent.last;
    cutting->final = final;
    checksum_reset(cutting->sum);
    describe(cutting);
}

void cutter_begin(cutter *cutting)
{
    uint64_t left = cutting->input.size - cutting->done;
    cutter_begin_sized(cutting, MIN(left, cutting->cut), left <= cutting->cut);
}

void cutter_add(cutter *cutting, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += STRIDE) {
        const char *piece = (const char *)bytes + done;
        size_t step = MIN(STRIDE, size - done);
        if (cutting->hashing)
            hasher_add(cutting->hashing, piece, step);
        else
            checksum_add(cutting->whole, piece, step);
        checksum_add(cutting->sum, piece, step);
    }
}

/* doc/queue-format.md gives this input. */
static bool sign(const cutter *cutting, uint8_t *signature)
{
    const pq_info *file = &cutting->input;
    const pq_segment *segment = &cutting->segment;
    uint64_t numbers[] = {file->feed_mask,
                          (uint64_t)file->version,
                          segment->total,
                          segment->offset,
                          segment->size,
                          (uint64_t)segment->last + 2 * cutting->salt,
                          checksum_value(cutting->sum)};
    char input[sizeof numbers + PQ_SIGNATURE_SIZE + PQ_FEED_MAX + 1 + PQ_ID_MAX + 1];
    char *end = mempcpy(input, numbers, sizeof numbers);
    end = mempcpy(end, cutting->again ? segment->link : segment->previous, PQ_SIGNATURE_SIZE);
    end = stpcpy(stpcpy(end, file->feed) + 1, file->id);
    uint8_t digest[SHA256_DIGEST_LENGTH] = {0};
    bool done = SHA256((const uint8_t *)input, (size_t)(end - input), digest) != NULL;
    memcpy(signature, digest, PQ_SIGNATURE_SIZE);
    return done;
}

static pq_status end_input(cutter *cutting, pq_error *error)
{
    cutting->input.size = cutting->done;
    if (cutting->hashing)
        return hasher_finish(cutting->hashing, &cutting->input, error);
    return checksum_value(cutting->whole) == cutting->input.checksum
               ? PQ_OK
               : error_set(error, PQ_DAMAGED, "the content fails its checksum");
}

pq_status cutter_end(cutter *cutting, pq_error *error)
{
    pq_segment *segment = &cutting->segment;
    uint8_t signature[PQ_SIGNATURE_SIZE];
    cutting->done += segment->size;
    pq_status status = cutting->final ? end_input(cutting, error) : PQ_OK;
    if (status != PQ_OK)
        return status;
    if (cutting->again && cutting->final) /* so the queue knows the segment that it has cut */
        memcpy(signature, cutting->input.signature, PQ_SIGNATURE_SIZE);
    else if (!sign(cutting, signature))
        return error_set(error, PQ_SYSTEM, "OpenSSL cannot compute a digest");
    if (!cutting->again)
        memcpy(segment->link, signature, PQ_SIGNATURE_SIZE);
    if (!segment->offset)
        memcpy(segment->run, segment->link, PQ_SIGNATURE_SIZE);
    describe(cutting);
    memcpy(cutting->info.signature, signature, PQ_SIGNATURE_SIZE);
    return PQ_OK;
}

static uint64_t seal_state(const cutter_state *state, const pq_info *file)
{
    return checksum_seeded(state, offsetof(cutter_state, seal),
                           checksum_seeded(file->signature, PQ_SIGNATURE_SIZE, file->checksum));
}

void cutter_save(const cutter *cutting, cutter_state *state)
{
    *state = (cutter_state){.cut = cutting->cut, .salt = cutting->salt, .done = cutting->done};
    memcpy(state->run, cutting->segment.run, PQ_SIGNATURE_SIZE);
    memcpy(state->link, cutting->segment.link, PQ_SIGNATURE_SIZE);
    checksum_save(cutting->whole, &state->whole);
    state->seal = seal_state(state, &cutting->input);
}

bool cutter_state_is_of(const cutter_state *state, const pq_info *file)
{
    return state->seal == seal_state(state, file);
}

bool cutter_restore(cutter *cutting, const cutter_state *state)
{
    if (cutting->again || !cutter_state_is_of(state, &cutting->input) ||
        state->cut != cutting->cut || state->done >= cutting->input.size ||
        !checksum_restore(cutting->whole, &state->whole))
        return false;
    cutting->salt = state->salt;
    cutting->done = state->done;
    memcpy(cutting->segment.run, state->run, PQ_SIGNATURE_SIZE);
    memcpy(cutting->segment.link, state->link, PQ_SIGNATURE_SIZE);
    return true;
}
