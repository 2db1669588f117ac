/* A stream from an LDM peer. The first byte says how much arrives at a time. Whatever is decoded
 * and can be encoded must decode again, to the same bytes. */
#include "fuzz.h"

#include "base/bytes.h"
#include "ldm/input.h"

#include <assert.h>

static void echo(const ldm_message *message)
{
    static uint8_t first[LDM_HEAD_MAX], second[LDM_HEAD_MAX];
    static ldm_storage storage;
    size_t size = ldm_encode(message, first);
    if (!size)
        return;
    assert(size <= (message->class ? LDM_HEAD_MAX : LDM_SHORT_HEAD_MAX));
    ldm_message again;
    bool sound = ldm_decode(first + 4, size - 4, &again, &storage);
    if (sound && again.kind == LDM_REPLY)
        sound = ldm_decode_result(&again, message->version, message->procedure, &storage);
    again.size += again.rest;
    assert(sound && ldm_encode(&again, second) == size && !memcmp(first, second, size));
}

static void examine(ldm_input *input, ldm_message message)
{
    assert(message.data >= input->bytes &&
           message.data + message.size <= input->bytes + input->capacity);
    if (message.kind == LDM_CALL && message.status == LDM_SUCCESS)
        echo(&message);
    for (uint32_t i = 0; message.kind == LDM_REPLY && i < 2 * (LDM_IS_ALIVE + 1); i++) {
        ldm_message reply = message;
        if (ldm_decode_result(&reply, 5 + i % 2, i / 2, &input->storage))
            echo(&reply);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ldm_input input;
    ldm_input_open(&input, LDM_INPUT_LEAST);
    ldm_message message;
    pq_status status = PQ_AGAIN;
    for (size_t at = 1, room; at < size && status == PQ_AGAIN; at += room) {
        uint8_t *to = ldm_input_room(&input, &room);
        assert(room);
        room = MIN(MIN(room, size - at), 1 + (size_t)data[0] * data[0]);
        memcpy(to, data + at, room);
        ldm_input_add(&input, room);
        while ((status = ldm_input_next(&input, &message, NULL)) == PQ_OK)
            examine(&input, message);
    }
    ldm_input_close(&input);
    return 0;
}
