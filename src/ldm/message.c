#include "ldm/message.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "product/pattern.h"

enum { PROGRAM = 300029, RPC_VERSION = 2, VERSION_LEAST = 5, VERSION_MOST = 6 };
enum { DENIED = 1, AUTH_ERROR = 1, AUTH_TOO_WEAK = 5, AUTH_BYTES_MAX = 400 };

#define SIGNATURE_SPEC "SIG="

/* What a message may carry. On the wire they come in this order. */
enum { CODE = 1, CLASS = 2, INFO = 4, SIGNATURE = 8, NUMBER = 16, BLOCK = 32, UNKNOWN = 64 };

static unsigned arguments_of(const ldm_message *call)
{
    switch (call->procedure) {
    case LDM_NULLPROC:
        return 0;
    case LDM_HEREIS:
    case LDM_NOTIFICATION:
        return INFO;
    case LDM_FEEDME:
        return call->version == 6 ? CLASS | NUMBER : CLASS;
    case LDM_HIYA:
    case LDM_NOTIFYME:
        return CLASS;
    case LDM_COMINGSOON:
        return INFO | NUMBER;
    case LDM_BLKDATA:
        return SIGNATURE | NUMBER | BLOCK;
    case LDM_IS_ALIVE:
        return call->version == 6 ? NUMBER : UNKNOWN;
    default:
        return UNKNOWN;
    }
}

/* What follows a reply's code. */
static unsigned results_of(const ldm_message *reply)
{
    bool ok = reply->code == LDM_OK, reclass = reply->code == LDM_RECLASS;
    if (reply->version != 6)
        return reclass ? CLASS : 0;
    if (reply->procedure == LDM_HIYA)
        return reclass ? CLASS | NUMBER : ok ? NUMBER : 0;
    if (reply->procedure == LDM_FEEDME || reply->procedure == LDM_NOTIFYME)
        return reclass ? CLASS : ok ? NUMBER : 0;
    return 0;
}

const char *ldm_product_fault(const pq_info *info)
{
    if (!info->feed_mask)
        return "its feed is not one of LDM's";
    if (strlen(info->id) > LDM_ID_MAX)
        return "its id is longer than 255 bytes";
    if (info->size > LDM_SIZE_MAX)
        return "it has 2 GiB or more";
    if (info->created < 0 || info->created > LDM_TIME_END)
        return "its creation time is not between 1970 and January 2038";
    return NULL;
}

pq_status ldm_pattern_check(const char *text, pq_error *error)
{
    if (strlen(text) > LDM_PATTERN_MAX)
        return error_set(error, PQ_INVALID, "LDM's protocol takes a pattern of at most %d bytes",
                         LDM_PATTERN_MAX);
    pattern *compiled;
    pq_status status = pattern_compile(text, 0, &compiled, error); /* which asks regcomp() too */
    pattern_free(compiled);
    return status;
}

static bool class_is_sound(const ldm_class *class)
{
    bool sound = class->count <= (unsigned)LDM_SPECS_MAX - class->resumes;
    for (unsigned i = 0; sound && i < class->count; i++)
        sound = ldm_pattern_check(class->specs[i].pattern, NULL) == PQ_OK;
    return sound;
}

static uint8_t *put_class(uint8_t *to, const ldm_class *class)
{
    to = xdr_put_time(to, MIN(MAX(class->from, 0), LDM_TIME_END));
    to = xdr_put_time(to, MIN(MAX(class->to, 0), LDM_TIME_END));
    to = xdr_put_word(to, class->count + class->resumes);
    for (unsigned i = 0; i < class->count; i++)
        to = xdr_put_string(xdr_put_word(to, class->specs[i].feeds), class->specs[i].pattern);
    if (!class->resumes)
        return to;
    char spec[sizeof SIGNATURE_SPEC + 2 * sizeof class->signature] = SIGNATURE_SPEC;
    hex_encode(spec + strlen(SIGNATURE_SPEC), class->signature, PQ_SIGNATURE_SIZE);
    return xdr_put_string(xdr_put_word(to, 0), spec);
}

static uint8_t *put_info(uint8_t *to, pq_info info)
{
    char origin[LDM_ORIGIN_MAX + 1];
    text_copy(origin, sizeof origin, info.origin);
    info.origin = origin;
    return xdr_put_info(to, &info);
}

static uint8_t *put_words(uint8_t *to, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to = xdr_put_word(to, words[i]);
    return to;
}

#define PUT_WORDS(to, ...)                                                                         \
    put_words(to, (uint32_t[]){__VA_ARGS__}, sizeof(uint32_t[]){__VA_ARGS__} / sizeof(uint32_t))

static uint8_t *put_header(uint8_t *to, const ldm_message *message)
{
    to = PUT_WORDS(to, message->xid, message->kind);
    if (message->kind == LDM_CALL)
        return PUT_WORDS(to, RPC_VERSION, PROGRAM, message->version, message->procedure, 0, 0, 0,
                         0);
    if (message->status == LDM_REFUSED)
        return PUT_WORDS(to, DENIED, AUTH_ERROR, AUTH_TOO_WEAK);
    to = PUT_WORDS(to, 0, 0, 0, message->status);
    return message->status == LDM_NO_VERSION ? PUT_WORDS(to, VERSION_LEAST, VERSION_MOST) : to;
}

static unsigned parts_of(const ldm_message *message)
{
    if (message->kind == LDM_CALL)
        return arguments_of(message);
    bool empty = message->status != LDM_SUCCESS || message->procedure == LDM_NULLPROC;
    return empty ? 0 : CODE | results_of(message);
}

static size_t content_of(const ldm_message *call)
{
    return call->procedure == LDM_HEREIS    ? call->info.size
           : call->procedure == LDM_BLKDATA ? call->size
                                            : 0;
}

size_t ldm_encode(const ldm_message *message, uint8_t *to)
{
    unsigned parts = parts_of(message);
    size_t content = message->kind == LDM_CALL ? content_of(message) : 0;
    if (parts & UNKNOWN || content > LDM_SIZE_MAX ||
        (parts & CLASS && !class_is_sound(message->class)) ||
        (parts & INFO && ldm_product_fault(&message->info)))
        return 0;
    uint8_t *end = put_header(to + 4, message);
    if (parts & CODE)
        end = xdr_put_word(end, message->code);
    if (parts & CLASS)
        end = put_class(end, message->class);
    if (parts & INFO)
        end = put_info(end, message->info);
    if (parts & SIGNATURE)
        end = mempcpy(end, message->info.signature, PQ_SIGNATURE_SIZE);
    if (parts & NUMBER)
        end = xdr_put_word(end, message->number);
    if (parts & BLOCK)
        end = xdr_put_word(end, (uint32_t)content);
    size_t size = (size_t)(end - to);
    xdr_put_word(to, LDM_LAST_FRAGMENT | (uint32_t)(size - 4 + content + xdr_padding(content)));
    return size;
}

static void get_class(xdr_reader *from, ldm_class *class)
{
    class->from = xdr_get_time(from);
    class->to = xdr_get_time(from);
    uint32_t count = xdr_get_word(from);
    from->bad |= count > LDM_SPECS_MAX;
    for (class->count = 0; !from->bad && class->count < count; class->count++) {
        class->specs[class->count].feeds = xdr_get_word(from);
        xdr_get_string(from, class->specs[class->count].pattern, LDM_PATTERN_MAX);
    }
    const struct ldm_spec *last = class->count ? &class->specs[class->count - 1] : NULL;
    size_t prefix = strlen(SIGNATURE_SPEC);
    class->resumes = last && !last->feeds && !strncmp(last->pattern, SIGNATURE_SPEC, prefix) &&
                     hex_decode(class->signature, PQ_SIGNATURE_SIZE, last->pattern + prefix);
    class->count -= class->resumes;
}

static void get_parts(xdr_reader *from, unsigned parts, ldm_message *message, ldm_storage *storage)
{
    if (parts & CLASS) {
        get_class(from, &storage->class);
        message->class = &storage->class;
    }
    if (parts & INFO)
        xdr_get_info(from, &message->info, storage->id, storage->origin);
    if (parts & SIGNATURE)
        xdr_get_bytes(from, message->info.signature, PQ_SIGNATURE_SIZE);
    if (parts & NUMBER)
        message->number = xdr_get_word(from);
    if (parts & BLOCK)
        message->size = xdr_get_word(from);
}

static void skip_credential(xdr_reader *from)
{
    char body[AUTH_BYTES_MAX + 1];
    xdr_get_word(from);
    xdr_get_string(from, body, AUTH_BYTES_MAX);
}

static bool get_call(xdr_reader *from, ldm_message *call, ldm_storage *storage)
{
    uint32_t rpc_version = xdr_get_word(from), program = xdr_get_word(from);
    call->version = xdr_get_word(from);
    call->procedure = xdr_get_word(from);
    skip_credential(from);
    skip_credential(from);
    if (from->bad || rpc_version != RPC_VERSION)
        return false;
    unsigned parts = arguments_of(call);
    bool spoken = call->version >= VERSION_LEAST && call->version <= VERSION_MOST;
    call->status = program != PROGRAM ? LDM_NO_PROGRAM
                   : !spoken          ? LDM_NO_VERSION
                   : parts & UNKNOWN  ? LDM_NO_PROCEDURE
                                      : LDM_SUCCESS;
    if (call->status == LDM_SUCCESS)
        get_parts(from, parts, call, storage);
    if (from->bad)
        call->status = LDM_BAD_ARGUMENTS;
    size_t content = call->status == LDM_SUCCESS ? content_of(call) : 0;
    call->size = MIN(content, (size_t)(from->end - from->at));
    call->rest = content - call->size;
    return true;
}

static bool get_reply(xdr_reader *from, ldm_message *reply)
{
    reply->status = LDM_REFUSED;
    if (xdr_get_word(from) != DENIED) {
        skip_credential(from);
        uint32_t status = xdr_get_word(from);
        reply->status = MIN(status, LDM_SYSTEM_ERROR);
    }
    reply->size = (size_t)(from->end - from->at);
    return !from->bad;
}

bool ldm_decode(const uint8_t *record, size_t size, ldm_message *message, ldm_storage *storage)
{
    xdr_reader from = {record, record + size, false};
    uint32_t xid = xdr_get_word(&from), kind = xdr_get_word(&from);
    *message = (ldm_message){.xid = xid, .kind = kind == LDM_CALL ? LDM_CALL : LDM_REPLY};
    bool sound = kind == LDM_CALL ? get_call(&from, message, storage)
                                  : kind == LDM_REPLY && get_reply(&from, message);
    message->data = from.at;
    return sound;
}

bool ldm_decode_result(ldm_message *reply, uint32_t version, uint32_t procedure,
                       ldm_storage *storage)
{
    xdr_reader from = {reply->data, reply->data + reply->size, false};
    reply->version = version;
    reply->procedure = procedure;
    if (parts_of(reply)) {
        reply->code = xdr_get_word(&from);
        get_parts(&from, results_of(reply), reply, storage);
    }
    return !from.bad;
}

ldm_message ldm_reply_to(const ldm_message *call)
{
    return (ldm_message){.kind = LDM_REPLY,
                         .xid = call->xid,
                         .version = call->version,
                         .procedure = call->procedure};
}

const char *ldm_status_text(ldm_status status)
{
    static const char *const texts[] = {
        [LDM_SUCCESS] = "success",
        [LDM_NO_PROGRAM] = "it is an RPC server, but no LDM",
        [LDM_NO_VERSION] = "it does not speak this version of LDM's protocol",
        [LDM_NO_PROCEDURE] = "it has no such procedure",
        [LDM_BAD_ARGUMENTS] = "it could not decode the call",
        [LDM_SYSTEM_ERROR] = "it failed; see its log",
        [LDM_REFUSED] = "no ALLOW or ACCEPT line there admits this host and feed",
    };
    return texts[status];
}
