#include "usw/session/message.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/random.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

enum { TYPE_AT = 3, SESSION_AT = 4, FIELDS_AT = 12, FIELD_HEADER = 4, TRAILER = 8 };
enum { TAG_REQUIRED = 0x8000 };

static const char magic[TYPE_AT] = {'U', 'S', 'W'};

typedef struct field {
    size_t at, most;
    enum { UNKNOWN, FIXED, TIME, TEXT, BLOB } form;
} field;

static const field fields[] = {
#define X(tag, name, type, form, most) [tag] = {offsetof(usw_message, name), most, form},
    USW_FIELDS(X)
#undef X
};

usw_token usw_token_make(void)
{
    usw_token token;
    random_fill(token.bytes, sizeof token.bytes);
    return token;
}

static bool all_zero(const uint8_t *bytes, size_t size)
{
    uint64_t any = 0;
    for (size_t at = 0; at < size; at += 8)
        any |= load64(bytes + at);
    return !any;
}

/* A field's bytes on the wire; none if it is absent. A text's last byte has yet to be made NUL. */
static usw_blob value_of(const usw_message *message, const field *which)
{
    const void *member = (const uint8_t *)message + which->at;
    switch (which->form) {
    case FIXED:
    case TIME:
        return (usw_blob){member, all_zero(member, which->most) ? 0 : which->most};
    case TEXT: {
        const char *text = *(const usw_text *)member;
        return (usw_blob){text, text ? strnlen(text, which->most - 1) + 1 : 0};
    }
    case BLOB:
        return *(const usw_blob *)member;
    default:
        return (usw_blob){0};
    }
}

size_t usw_encode(const usw_message *message, uint8_t head[USW_HEAD_MAX])
{
    memcpy(head, magic, sizeof magic);
    head[TYPE_AT] = message->type;
    store64(head + SESSION_AT, message->session);
    size_t at = FIELDS_AT;
    for (size_t tag = 0; tag < COUNT_OF(fields); tag++) {
        usw_blob value = value_of(message, &fields[tag]);
        if (!value.size)
            continue;
        assert(at + FIELD_HEADER + value.size + TRAILER <= USW_HEAD_MAX);
        store16(head + at, (uint16_t)tag);
        store16(head + at + 2, (uint16_t)value.size);
        memcpy(head + at + FIELD_HEADER, value.bytes, value.size);
        at += FIELD_HEADER + value.size;
        if (fields[tag].form == TEXT)
            head[at - 1] = '\0';
    }
    store64(head + at, checksum_of(head, at));
    return at + TRAILER;
}

static bool set_field(usw_message *message, const field *which, const uint8_t *value, size_t size)
{
    void *member = (uint8_t *)message + which->at;
    if (size > which->most)
        return false;
    switch (which->form) {
    case TEXT:
        *(usw_text *)member = (const char *)value;
        return size && memchr(value, '\0', size) == value + size - 1;
    case BLOB:
        *(usw_blob *)member = (usw_blob){value, size};
        return true;
    default:
        memcpy(member, value, size);
        return size == which->most && (which->form != TIME || *(usw_time *)member >= 0);
    }
}

pq_status usw_decode(const void *head, size_t size, usw_message *message, pq_error *error)
{
    const uint8_t *bytes = head;
    if (size < FIELDS_AT + TRAILER || size > USW_HEAD_MAX || memcmp(bytes, magic, TYPE_AT) != 0)
        return error_set(error, PQ_INVALID, "a message is not in pqrelay's protocol");
    size_t end = size - TRAILER;
    if (load64(bytes + end) != checksum_of(bytes, end))
        return error_set(error, PQ_INVALID, "a message failed its checksum");

    *message = (usw_message){.type = bytes[TYPE_AT], .session = load64(bytes + SESSION_AT)};
    for (size_t at = FIELDS_AT; at < end;) {
        if (end - at < FIELD_HEADER || end - at - FIELD_HEADER < load16(bytes + at + 2))
            return error_set(error, PQ_INVALID, "a message is cut short");
        unsigned marked = load16(bytes + at), tag = marked & ~(unsigned)TAG_REQUIRED;
        size_t length = load16(bytes + at + 2);
        bool known = tag < COUNT_OF(fields) && fields[tag].form != UNKNOWN;
        if (!known && (marked & TAG_REQUIRED))
            return error_set(error, PQ_INVALID,
                             "a message needs field %u, which is from a later version; upgrade "
                             "the older end",
                             tag);
        if (known && !set_field(message, &fields[tag], bytes + at + FIELD_HEADER, length))
            return error_set(error, PQ_INVALID, "field %u of a message is malformed or too long",
                             tag);
        at += FIELD_HEADER + length;
    }
    return PQ_OK;
}
