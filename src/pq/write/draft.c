/* Products that are written piece by piece, by a local source or by a link. */
#include "pq/write/draft.h"

#include "base/clock.h"
#include "base/units.h"
#include "pq/arrival.h"
#include "pq/cursor/hold.h"
#include "pq/cursor/internal.h"
#include "pq/file/upgrade.h"
#include "pq/lock/futex.h"
#include "pq/reader.h"
#include "pq/reserved.h"
#include "pq/sync/internal.h"
#include "pq/write/commit.h"
#include "pq/write/eviction.h"
#include "pq/write/pace.h"
#include "pq/write/partial.h"
#include "pq/write/repeats.h"
#include "product/description.h"

#include <stdlib.h>

static void draft_free(pq_draft *draft)
{
    hasher_free(draft->hashing);
    checksum_free(draft->sum);
    free(draft);
}

/* The caller writes the description. */
static pq_status draft_new(pq *queue, size_t description_size, bool arrival, pq_draft **made,
                           pq_error *error)
{
    pq_draft *draft = calloc(1, sizeof *draft + description_size);
    if (!draft || (arrival && !(draft->sum = checksum_new()))) {
        free(draft);
        return error_system(error, "cannot start a product");
    }
    draft->queue = queue;
    draft->arrival = arrival;
    draft->reserved = (slot){.seq = queue->self, .description_size = (uint16_t)description_size};
    *made = draft;
    return PQ_OK;
}

static bool decode(pq_draft *draft)
{
    size_t size = draft->reserved.description_size;
    return size && description_decode(draft->description, size, &draft->info) == size;
}

static void note_progress(const pq_draft *draft)
{
    if (draft->owner) {
        draft->owner->partial_filled = draft->filled;
        cursor_shared(draft->queue, draft->owner)->filled_at = clock_steady();
    }
}

static void hand_to_owner(const pq_draft *draft)
{
    note_progress(draft);
    draft->owner->partial_boot = draft->queue->shared->boot;
    draft->owner->partial_slot = draft->number;
    cursor_shared(draft->queue, draft->owner)->writer = draft->queue->self;
}

static pq_status reserve(pq_draft *draft, pq_error *error)
{
    pq *queue = draft->queue;
    eviction_request request = {.arrival = draft->arrival,
                                .paced = pace_applies(queue, &draft->info)};
    draft->reserved.size = draft->info.size;
    memcpy(draft->reserved.signature, draft->info.signature, PQ_SIGNATURE_SIZE);
    pq_status status =
        eviction_check_size(queue, draft->reserved.description_size, draft->info.size, error);
    if (status == PQ_OK && !draft->hashing)
        status = upgrade_for(queue, &draft->info, draft->arrival, &draft->reserved.reason, error);
    while (status == PQ_OK && (status = queue_lock(queue, error)) == PQ_OK) {
        uint64_t seq;
        if (draft->owner && sync_allows(queue, 1))
            partial_drop(queue, draft->owner);
        if (draft->sum && commit_knows(queue, draft->info.signature, true, &seq)) {
            queue->counters->duplicates += slot_is_counted(&draft->reserved);
            queue_unlock(queue);
            return error_set(error, PQ_DUPLICATE, "it is known already");
        }
        const slot *stored = eviction_reserve(queue, &request, draft->reserved);
        if (stored) {
            draft->reserved = *stored;
            draft->number = slot_number(queue, stored);
            if (draft->owner)
                hand_to_owner(draft);
            queue_unlock(queue);
            return PQ_OK;
        }
        status = eviction_unlock_and_wait(queue, &request, error);
    }
    return status;
}

static pq_status deliver(pq_draft *draft, pq_status status, pq_draft **to)
{
    if (status == PQ_OK)
        *to = draft;
    else
        draft_free(draft);
    return status;
}

pq_status pq_reserve(pq *queue, const pq_info *info, pq_draft **made, pq_error *error)
{
    pq_info full = *info;
    pq_draft *draft;
    pq_status status = defaults_apply(&queue->defaults, &full, clock_wall(), error);
    if (status != PQ_OK ||
        (status = eviction_check_size(queue, description_size(&full), full.size, error)) != PQ_OK ||
        (status = draft_new(queue, description_size(&full), false, &draft, error)) != PQ_OK)
        return status;
    memset(full.digest, 0xff, sizeof full.digest); /* whatever its attributes, it is not reserved */
    description_encode(&full, draft->description);
    decode(draft);
    draft->info.signing = full.signing;
    if ((status = hasher_new(&draft->hashing, error)) == PQ_OK &&
        (status = hasher_start(draft->hashing, &draft->info, error)) == PQ_OK)
        status = reserve(draft, error);
    return deliver(draft, status, made);
}

pq_status draft_reserve_hashed(pq *queue, const pq_info *info, pq_draft **made, pq_error *error)
{
    pq_draft *draft;
    pq_status status = draft_new(queue, description_size(info), true, &draft, error);
    if (status != PQ_OK)
        return status;
    draft->arrival = false;
    description_encode(info, draft->description);
    decode(draft);
    return deliver(draft, reserve(draft, error), made);
}

pq_status pq_reserve_segment(pq *queue, cutter *cutting, pq_draft **made, pq_error *error)
{
    pq_draft *draft;
    pq_status status = draft_new(queue, description_size(&cutting->info), false, &draft, error);
    if (status != PQ_OK)
        return status;
    draft->arrival = cutting->kind == CUT_DESCRIBED;
    draft->cutting = cutting;
    draft->info = cutting->info;
    return deliver(draft, reserve(draft, error), made);
}

pq_status pq_arrive_start(pq *queue, pq_cursor *owner, const void *description, size_t size,
                          pq_draft **made, pq_error *error)
{
    pq_draft *draft;
    pq_status status = draft_new(queue, size, true, &draft, error);
    if (status != PQ_OK)
        return status;
    memcpy(draft->description, description, size);
    if (owner) {
        draft->owner = owner->stored;
        draft->reserved.seq = partial_owner(queue, owner->stored);
    }
    status = size <= DESCRIPTION_MAX && decode(draft)
                 ? reserve(draft, error)
                 : error_set(error, PQ_INVALID, "a product's description is malformed");
    if (status == PQ_OK)
        record_describe(queue, &draft->reserved, description, false);
    return deliver(draft, status, made);
}

/* Claims the cursor's partial product, and copies its slot. Returns its number, or 0. */
static uint32_t claim_partial(const pq_cursor *owner, slot *copy)
{
    pq *queue = owner->queue;
    const slot *stored = partial_of(queue, owner->stored);
    if (!stored)
        return 0;
    cursor_shared(queue, owner->stored)->writer = queue->self;
    *copy = *stored;
    return slot_number(queue, stored);
}

uint64_t pq_draft_peek(pq_cursor *owner, uint8_t *signature, uint64_t *content_checksum)
{
    pq *queue = owner->queue;
    if (queue_lock(queue, NULL) != PQ_OK)
        return 0;
    const slot *stored = partial_of(queue, owner->stored);
    pq_info info;
    uint64_t filled = 0;
    if (stored &&
        description_decode(record_description(queue, stored), stored->description_size, &info)) {
        memcpy(signature, stored->signature, PQ_SIGNATURE_SIZE);
        *content_checksum = info.checksum;
        filled = owner->stored->partial_filled;
    }
    queue_unlock(queue);
    return filled;
}

pq_status pq_draft_resume(pq_cursor *owner, pq_draft **resumed, pq_error *error)
{
    pq *queue = owner->queue;
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    slot reserved;
    uint32_t number = claim_partial(owner, &reserved);
    queue_unlock(queue);
    if (!number)
        return error_set(error, PQ_NOT_FOUND, "there is no partial product");
    pq_draft *draft;
    if ((status = draft_new(queue, reserved.description_size, true, &draft, error)) != PQ_OK)
        return status;
    draft->owner = owner->stored;
    draft->number = number;
    draft->reserved = reserved;
    draft->filled = draft->owner->partial_filled;
    memcpy(draft->description, record_description(queue, &reserved), reserved.description_size);
    if (!decode(draft) || draft->info.size != reserved.size || draft->filled > reserved.size ||
        memcmp(draft->info.signature, reserved.signature, PQ_SIGNATURE_SIZE) != 0) {
        pq_abort(draft);
        return error_set(error, PQ_NOT_FOUND, "the partial product was never described");
    }
    pq_prefetch(record_content(queue, &reserved), draft->filled);
    checksum_add(draft->sum, record_content(queue, &reserved), draft->filled);
    *resumed = draft;
    return PQ_OK;
}

void draft_hash(pq_draft *draft, const void *bytes, size_t size)
{
    if (draft->hashing)
        hasher_add(draft->hashing, bytes, size);
    else if (draft->cutting)
        cutter_add(draft->cutting, bytes, size);
    else
        checksum_add(draft->sum, bytes, size);
}

pq_status pq_write(pq_draft *draft, const void *bytes, size_t size, pq_error *error)
{
    if (size > draft->info.size - draft->filled)
        return error_set(error, PQ_INVALID, "more than the %s bytes that were reserved",
                         show_count(draft->info.size).text);
    for (size_t done = 0, step; done < size; done += step) {
        const uint8_t *piece = (const uint8_t *)bytes + done;
        step = MIN(size - done, 256 * KIB); /* the copy finds it in the cache */
        draft_hash(draft, piece, step);
        pq_status status =
            record_fill(draft->queue, &draft->reserved, draft->filled + done, piece, step, error);
        if (status != PQ_OK)
            return status;
    }
    draft->filled += size;
    note_progress(draft);
    return PQ_OK;
}

static pq_status finish(pq_draft *draft, pq_error *error)
{
    if (draft->filled != draft->info.size)
        return error_set(error, PQ_INVALID, "only %s of the product's %s bytes were written",
                         show_count(draft->filled).text, show_count(draft->info.size).text);
    if (draft->sum) {
        if (checksum_value(draft->sum) != draft->info.checksum)
            return error_set(error, PQ_DAMAGED, "the content fails its checksum");
        record_describe(draft->queue, &draft->reserved, draft->description, draft->arrival);
        return PQ_OK;
    }
    uint8_t description[DESCRIPTION_MAX];
    pq_info *info = draft->cutting ? &draft->cutting->info : &draft->info;
    pq_status status = draft->cutting ? cutter_end(draft->cutting, error)
                                      : hasher_finish(draft->hashing, info, error);
    if (status != PQ_OK)
        return status;
    memcpy(draft->reserved.signature, info->signature, PQ_SIGNATURE_SIZE);
    if (draft->hashed)
        hashes_copy(draft->hashed, info);
    description_encode(info, description);
    record_describe(draft->queue, &draft->reserved, description, draft->arrival);
    return PQ_OK;
}

static pq_status try_commit(pq_draft *draft, uint64_t *seq, pq_error *error)
{
    pq *queue = draft->queue;
    pq_status status = sync_lock_for(queue, 1, error);
    if (status != PQ_OK)
        return status;
    status = commit_draft(queue, draft->number, &draft->reserved, SLOT_PRODUCT, draft->arrival, seq,
                          error);
    if (draft->owner && status != PQ_AGAIN)
        partial_drop(queue, draft->owner);
    commit_unlock(queue);
    return status;
}

pq_status pq_commit(pq_draft *draft, uint64_t *seq, pq_error *error)
{
    uint64_t issued = 0;
    pq_status status = finish(draft, error);
    if (status == PQ_OK)
        while ((status = try_commit(draft, &issued, error)) == PQ_AGAIN) {
        }
    if (seq)
        *seq = issued;
    if (status != PQ_OK && status != PQ_DUPLICATE) {
        pq_abort(draft);
        return status;
    }
    event_signal(draft->queue, PQ_EVENT_ROOM);
    if (draft->cutting && draft->cutting->final)
        repeats_note_run(draft->queue, draft->cutting);
    draft_free(draft);
    return status == PQ_OK ? PQ_OK : error_set(error, PQ_DUPLICATE, "it is in the queue already");
}

void pq_abort(pq_draft *draft)
{
    if (!draft)
        return;
    pq *queue = draft->queue;
    if (sync_lock_for_change(queue, NULL) == PQ_OK) {
        if (draft->owner)
            partial_drop(queue, draft->owner);
        else
            commit_abandon(queue, draft->number, &draft->reserved);
        queue_unlock(queue);
        event_signal(queue, PQ_EVENT_ROOM);
    }
    draft_free(draft);
}

void pq_draft_park(pq_draft *draft)
{
    if (!draft || !draft->owner) {
        pq_abort(draft);
        return;
    }
    cursor_shared(draft->queue, draft->owner)->writer = 0;
    draft_free(draft);
}

const pq_info *pq_draft_info(const pq_draft *draft)
{
    return &draft->info;
}

uint64_t pq_draft_filled(const pq_draft *draft)
{
    return draft->filled;
}

void pq_note_write(pq_draft *note, const void *content)
{
    memcpy(record_content(note->queue, &note->reserved), content, note->info.size);
}

bool pq_note_read(const pq_draft *note, void *content, size_t size)
{
    if (note->filled || note->info.size != size)
        return false;
    memcpy(content, record_content(note->queue, &note->reserved), size);
    return true;
}

void pq_note_touch(pq_draft *note)
{
    note_progress(note);
}
