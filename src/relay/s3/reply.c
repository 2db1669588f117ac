#include "relay/s3/reply.h"

#include "base/bytes.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

void reply_free(s3_reply *reply)
{
    free(reply->head);
    free(reply->body);
    *reply = (s3_reply){0};
}

bool reply_header(const s3_reply *reply, const char *name, char *to, size_t capacity)
{
    size_t length = strlen(name);
    *to = '\0';
    for (const char *at = reply->head; at && (at = strchr(at, '\n'));) {
        if (strncasecmp(++at, name, length) != 0 || at[length] != ':')
            continue;
        at += length + 1 + strspn(at + length + 1, " \t");
        length = strcspn(at, "\r\n");
        if (length < capacity)
            *(char *)mempcpy(to, at, length) = '\0';
        return length < capacity;
    }
    return false;
}

/* Keys are listed percent-encoded, so only ASCII is ever escaped. */
static char next_character(const char **at)
{
    static const char *const entities[] = {"&amp;&", "&lt;<", "&gt;>", "&quot;\"", "&apos;'"};
    for (size_t i = 0; **at == '&' && i < COUNT_OF(entities); i++) {
        size_t length = strlen(entities[i]) - 1;
        if (!strncmp(*at, entities[i], length)) {
            *at += length;
            return entities[i][length];
        }
    }
    if (!strncmp(*at, "&#", 2)) {
        bool is_hex = (*at)[2] == 'x';
        char *end;
        long number = strtol(*at + 2 + is_hex, &end, is_hex ? 16 : 10);
        if (*end == ';' && number > 0 && number < 128) {
            *at = end + 1;
            return (char)number;
        }
    }
    return *(*at)++;
}

bool reply_next_element(const char **at, const char *name, char *to, size_t capacity)
{
    char tag[64];
    int length = snprintf(tag, sizeof tag, "<%s>", name);
    const char *from = *at ? strstr(*at, tag) : NULL;
    size_t size = 0;
    for (from = from ? from + length : ""; *from && *from != '<' && size + 1 < capacity;)
        to[size++] = next_character(&from);
    bool is_whole = *from == '<';
    to[is_whole ? size : 0] = '\0';
    if (is_whole)
        *at = from;
    return is_whole;
}

bool reply_element(const s3_reply *reply, const char *name, char *to, size_t capacity)
{
    return reply_next_element(&(const char *){reply->body}, name, to, capacity);
}

bool reply_is_plain(const char *value)
{
    size_t length = 0;
    while (isgraph((unsigned char)value[length]) && !strchr("<>&", value[length]))
        length++;
    return length && !value[length];
}

typedef struct known_error {
    const char *code;
    int cause;
    const char *remedy;
} known_error;

static const known_error *find_error(const char *code)
{
    static const known_error errors[] = {
        {"NoSuchKey", ENOENT, ""},
        {"NoSuchUpload", ENOENT, ""},
        {"InvalidPart", ENOENT, ""},
        {"PreconditionFailed", EEXIST, ""},
        {"ConditionalRequestConflict", EEXIST, ""},
        {"KeyTooLongError", EINVAL, ""},
        {"InvalidURI", EINVAL, ""},
        {"InvalidObjectName", EINVAL, ""},
        {"XMinioInvalidObjectName", EINVAL, ""},
        {"XMinioInvalidResourceName", EINVAL, ""},
        {"XMinioObjectExistsAsDirectory", EINVAL, ""},
        {"XMinioParentIsObject", EINVAL, ""},
        {"XAmzContentSHA256Mismatch", EBADMSG, "something on the way changes the bytes"},
        {"BadDigest", EBADMSG, "something on the way changes the bytes"},
        {"RequestTimeout", EAGAIN, ""},
        {"IncompleteBody", EAGAIN, ""},
        {"OperationAborted", EAGAIN, ""},
        {"NoSuchBucket", ECOMM, "create the bucket"},
        {"InvalidAccessKeyId", ECOMM, "correct the access key in the credentials"},
        {"SignatureDoesNotMatch", ECOMM, "correct the secret key in the credentials"},
        {"ExpiredToken", ECOMM, "renew the credentials"},
        {"AccessDenied", ECOMM, "let these credentials list, read, write and delete there"},
        {"RequestTimeTooSkewed", ECOMM, "set this machine's clock, or the store's"},
        {"PermanentRedirect", ECOMM, "give the bucket's own region="},
        {"AuthorizationHeaderMalformed", ECOMM, "give the bucket's own region="},
    };
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (!strcmp(errors[i].code, code))
            return &errors[i];
    return NULL;
}

int reply_judge(s3_reply *reply, bool is_content)
{
    bool is_success = reply->status / 100 == 2;
    if (is_success && (is_content || !strstr(reply->body, "<Error")))
        return 0;
    reply_element(reply, "Code", reply->code, sizeof reply->code);
    const known_error *known = find_error(reply->code);
    if (known)
        return known->cause;
    if (reply->status == 412)
        return EEXIST;
    if (reply->status == 404 && !reply->size) /* to a HEAD */
        return ENOENT;
    return is_success || reply->status >= 500 || reply->status == 429 ? EAGAIN : ECOMM;
}

const char *reply_remedy(const s3_reply *reply)
{
    const known_error *known = find_error(reply->code);
    return known ? known->remedy : "";
}
