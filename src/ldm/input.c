#include "ldm/input.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <endian.h>
#include <stdlib.h>

#define ZMTP_START UINT32_C(0xff000000)

void ldm_input_open(ldm_input *input, size_t capacity)
{
    *input = (ldm_input){0};
    ldm_input_grow(input, MAX(capacity, LDM_INPUT_LEAST));
}

void ldm_input_close(ldm_input *input)
{
    free(input->bytes);
    input->bytes = NULL;
}

void ldm_input_grow(ldm_input *input, size_t capacity)
{
    input->capacity = MAX(capacity, input->capacity);
    input->bytes = must_resize(input->bytes, input->capacity, 1);
}

uint8_t *ldm_input_room(ldm_input *input, size_t *size)
{
    size_t joined = input->joined - input->start, raw = input->end - input->raw;
    if (input->start)
        memmove(input->bytes, input->bytes + input->start, joined);
    memmove(input->bytes + joined, input->bytes + input->raw, raw);
    input->start = 0;
    input->joined = input->raw = joined;
    input->end = joined + raw;
    *size = input->capacity - input->end;
    return input->bytes + input->end;
}

void ldm_input_add(ldm_input *input, size_t size)
{
    input->end += size;
}

/* Joins the fragments that are there. True if the record has ended. One in a single fragment is
 * not moved. */
static bool join(ldm_input *input)
{
    for (;;) {
        size_t size = MIN(input->fragment_left, input->end - input->raw);
        if (input->start == input->joined)
            input->start = input->joined = input->raw;
        else if (input->joined != input->raw)
            memmove(input->bytes + input->joined, input->bytes + input->raw, size);
        input->joined += size;
        input->raw += size;
        input->fragment_left -= size;
        if (input->fragment_left || input->last_fragment || input->end - input->raw < 4)
            return input->last_fragment && !input->fragment_left;
        uint32_t mark = be32toh(load32(input->bytes + input->raw));
        input->raw += 4;
        input->zmtp |= !input->begun && mark == ZMTP_START;
        input->begun = true;
        input->last_fragment = mark & LDM_LAST_FRAGMENT;
        input->fragment_left = mark & ~LDM_LAST_FRAGMENT;
    }
}

/* False if there is nothing in it for the caller. */
static bool take_more(ldm_input *input, size_t size, ldm_message *message)
{
    size = MIN(size, input->content_left);
    if (!size)
        return false;
    message->kind = LDM_MORE;
    message->data = input->bytes + input->start;
    message->size = size;
    message->rest = input->content_left - size;
    return true;
}

pq_status ldm_input_next(ldm_input *input, ldm_message *message, pq_error *error)
{
    for (;;) {
        bool ended = join(input), found = true;
        size_t size = input->joined - input->start;
        if (input->zmtp)
            return error_set(error, PQ_INVALID,
                             "it speaks pqrelay's own protocol, not LDM's; give both ends the "
                             "same protocol=");
        if (!ended && size <= (input->decoded ? 0 : input->capacity / 2))
            return PQ_AGAIN;
        if (input->decoded)
            found = take_more(input, size, message);
        else if (!ldm_decode(input->bytes + input->start, size, message, &input->storage))
            return error_set(error, PQ_INVALID, "what it sent is not LDM's protocol");
        if (found)
            input->content_left = message->rest;
        if (ended && input->content_left)
            return error_set(error, PQ_INVALID, "it sent less of a product than it announced");
        input->start = input->joined;
        input->decoded = !ended;
        input->last_fragment &= !ended;
        if (found)
            return PQ_OK;
    }
}

bool ldm_input_is_zmtp(const ldm_input *input)
{
    return input->zmtp;
}

bool ldm_input_is_partial(const ldm_input *input)
{
    return input->decoded || input->fragment_left || input->start < input->joined ||
           input->raw < input->end;
}
