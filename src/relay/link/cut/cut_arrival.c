/* Invariants:
 *
 * - Bytes that fail their checksum never become part of a run that ends. A whole file's last
 *   segment waits for the checksum, and after a failure the file is cut as another run. The pieces
 *   of a segment belong to a run that is not ours to replace, so it is verified in memory first.
 * - The note, which is the cursor's partial product, has the file's signature, so other links see
 *   that it is arriving. Its content is the cutter's state at the end of some committed segment.
 */
#include "relay/link/cut/cut_arrival.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/error.h"
#include "pq/arrival.h"
#include "pq/inspect.h"
#include "pq/reserved.h"

#include <stdlib.h>

enum { SPOILED_RUNS_MAX = 64 };

_Static_assert(sizeof(cutter_state) <= PQ_NOTE_MAX, "the state fits in a note");

struct cut_arrival {
    pq *queue;
    cutter *cutting;
    pq_draft *note, *segment;
    uint64_t received;
    size_t taken;    /* of the bytes that found no room */
    uint8_t *buffer; /* if the input is a segment */
    bool verified;
};

static bool knows(pq *queue, const uint8_t *signature)
{
    bool known = false;
    pq_knows(queue, (const uint8_t(*)[PQ_SIGNATURE_SIZE])signature, 1, &known, NULL);
    return known;
}

/* What the queue's history has if the run with this salt failed its checksum. */
static void name_spoiled_run(const pq_info *file, uint64_t salt, uint8_t name[PQ_SIGNATURE_SIZE])
{
    store64(name, checksum_seeded(file->signature, PQ_SIGNATURE_SIZE, salt));
    store64(name + 8, file->checksum);
}

/* The usual one unless a run was spoiled, so that relays with the same file cut it alike. */
static uint64_t choose_salt(pq *queue, const pq_info *file)
{
    uint64_t first = pq_salt_for(queue, file);
    for (uint64_t salt = first; salt - first < SPOILED_RUNS_MAX; salt++) {
        uint8_t name[PQ_SIGNATURE_SIZE];
        name_spoiled_run(file, salt, name);
        if (!knows(queue, name))
            return salt;
    }
    return (uint64_t)clock_wall();
}

static void write_note(const cut_arrival *self)
{
    cutter_state state;
    if (!self->note)
        return;
    cutter_save(self->cutting, &state);
    pq_note_write(self->note, &state);
}

static bool read_note(pq_cursor *cursor, pq_draft **note, cutter_state *state)
{
    return cursor && pq_draft_resume(cursor, note, NULL) == PQ_OK &&
           pq_note_read(*note, state, sizeof *state) &&
           cutter_state_is_of(state, pq_draft_info(*note));
}

uint64_t cut_arrival_peek(pq_cursor *cursor)
{
    pq_draft *note = NULL;
    cutter_state state;
    uint64_t done = read_note(cursor, &note, &state) ? state.done : 0;
    pq_draft_park(note);
    return done;
}

static pq_status resume_file(cut_arrival *self, pq_cursor *cursor, uint64_t offset, pq_error *error)
{
    cutter_state state;
    if (read_note(cursor, &self->note, &state) && state.done == offset &&
        cutter_restore(self->cutting, &state))
        return PQ_OK;
    return error_set(error, PQ_NOT_FOUND, "the part of a file that was to be resumed is gone");
}

static pq_status start_file(cut_arrival *self, pq_cursor *cursor, bool anew, pq_error *error)
{
    pq_info info = self->cutting->input;
    info.size = sizeof(cutter_state);
    uint8_t description[DESCRIPTION_MAX];
    size_t size = description_encode(&info, description);
    pq_status status = pq_arrive_start(self->queue, cursor, description, size, &self->note, error);
    if (status != PQ_OK)
        return status;
    self->cutting->salt =
        anew ? (uint64_t)clock_wall() : choose_salt(self->queue, &self->cutting->input);
    write_note(self);
    return PQ_OK;
}

static pq_status start_segment(cut_arrival *self, pq_error *error)
{
    const pq_info *info = &self->cutting->input;
    if (knows(self->queue, info->signature))
        return PQ_DUPLICATE;
    if (info->size > segment_cut_size(UINT64_MAX, 0))
        return error_set(error, PQ_TOO_BIG, "it is a larger segment than any relay makes");
    self->buffer = malloc(info->size);
    return self->buffer ? PQ_OK : error_system(error, "cannot take a segment");
}

pq_status cut_arrival_open(pq *queue, pq_cursor *cursor, const pq_info *info, uint64_t offset,
                           bool anew, cut_arrival **made, pq_error *error)
{
    cut_arrival *self = must_alloc(1, sizeof *self);
    self->queue = queue;
    self->received = offset;
    uint64_t cut = segment_cut_size(pq_limits_of(queue).max_product, 0);
    pq_status status = cutter_new(info, CUT_DESCRIBED, cut, &self->cutting, error);
    if (status == PQ_OK && offset)
        status = resume_file(self, cursor, offset, error);
    else if (status == PQ_OK)
        status = pq_segment_of(info, NULL) ? start_segment(self, error)
                                           : start_file(self, cursor, anew, error);
    if (status == PQ_OK)
        *made = self;
    else
        cut_arrival_close(self, false);
    return status;
}

static pq_status commit_segment(cut_arrival *self, pq_error *error)
{
    pq_draft *full = self->segment;
    self->segment = NULL;
    return pq_commit(full, NULL, error);
}

/* Leaves the final segment full, for the commit. */
static pq_status cut_bytes(cut_arrival *self, const uint8_t *bytes, size_t size, pq_error *error)
{
    cutter *cutting = self->cutting;
    while (self->taken < size) {
        pq_status status = PQ_OK;
        if (!self->segment) {
            cutter_begin(cutting);
            status = pq_reserve_segment(self->queue, cutting, &self->segment, error);
        }
        if (status != PQ_OK)
            return status;
        uint64_t room = cutting->segment.size - pq_draft_filled(self->segment);
        size_t step = MIN(size - self->taken, room);
        if ((status = pq_write(self->segment, bytes + self->taken, step, error)) != PQ_OK)
            return status;
        self->taken += step;
        if (step < room || cutting->final)
            break;
        if ((status = commit_segment(self, error)) != PQ_OK && status != PQ_DUPLICATE)
            return status;
        write_note(self);
    }
    self->taken = 0;
    return PQ_OK;
}

pq_status cut_arrival_write(cut_arrival *self, const void *bytes, size_t size, pq_error *error)
{
    if (self->note)
        pq_note_touch(self->note);
    pq_status status = self->buffer ? PQ_OK : cut_bytes(self, bytes, size, error);
    if (self->buffer)
        memcpy(self->buffer + self->received, bytes, size);
    self->received += status == PQ_OK ? size : 0;
    return status;
}

static pq_status cut_buffer(cut_arrival *self, pq_error *error)
{
    if (!self->verified &&
        checksum_of(self->buffer, self->received) != self->cutting->input.checksum)
        return error_set(error, PQ_DAMAGED, "the content fails its checksum");
    self->verified = true;
    pq_status status = cut_bytes(self, self->buffer, self->received, error);
    return status == PQ_OK ? commit_segment(self, error) : status;
}

pq_status cut_arrival_commit(cut_arrival *self, pq_error *error)
{
    if (self->buffer)
        return cut_buffer(self, error);
    pq_status status = commit_segment(self, error);
    if (status == PQ_DAMAGED) {
        uint8_t name[PQ_SIGNATURE_SIZE];
        name_spoiled_run(&self->cutting->input, self->cutting->salt, name);
        pq_remember(self->queue, name);
    }
    return status;
}

bool cut_arrival_is_full(const cut_arrival *self)
{
    return self->received == self->cutting->input.size;
}

void cut_arrival_close(cut_arrival *self, bool keep)
{
    if (!self)
        return;
    pq_abort(self->segment);
    (keep ? pq_draft_park : pq_abort)(self->note);
    cutter_free(self->cutting);
    free(self->buffer);
    free(self);
}
