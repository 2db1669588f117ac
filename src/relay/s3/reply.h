/* What a store has answered. It is input: any of it may be missing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct s3_reply {
    long status;       /* 0: none came */
    char *head, *body; /* each ends with a NUL */
    size_t head_size, size;
    char code[64];     /* of the error in the body; empty if there is none */
    bool was_repeated; /* an earlier try may have taken effect */
} s3_reply;

void reply_free(s3_reply *reply);

/* These give false, and an empty `to`, if there is none or it does not fit. */
bool reply_header(const s3_reply *reply, const char *name, char *to, size_t capacity);

/* The text of the next XML element of this name from *at on, unescaped. *at moves past it. */
bool reply_next_element(const char **at, const char *name, char *to, size_t capacity);
bool reply_element(const s3_reply *reply, const char *name, char *to, size_t capacity);

/* Whether a value can go back to the store in a header or in XML as it is. */
bool reply_is_plain(const char *value);

/* Sets its code, and gives 0 for a success. Otherwise one of bucket.h's errnos; or EAGAIN, if
 * another try may do; or EBADMSG, if the body was refused by its checksum. `is_content`: the body
 * of a success is an object's own. */
int reply_judge(s3_reply *reply, bool is_content);

/* What a person can do about its error; or "". */
const char *reply_remedy(const s3_reply *reply);
