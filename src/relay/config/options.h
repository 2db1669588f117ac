/* The fields of a directive, operands and options alike: each is declared once, with its type and
 * its place in the structure that it fills. */
#pragma once

#include "relay/config/statement.h"

typedef enum field_type {
    FIELD_IGNORED,   /* LDM's word after a REQUEST's host */
    FIELD_TEXT,      /* char * */
    FIELD_NAME,      /* char * */
    FIELD_PATH,      /* char * */
    FIELD_ARCHIVE,   /* char *: a path, or a bucket's URL */
    FIELD_PATTERN,   /* char * */
    FIELD_LAYOUT,    /* char * */
    FIELD_FEEDS,     /* config_line */
    FIELD_FEED,      /* config_line */
    FIELD_HOST_RULE, /* host_rule * */
    FIELD_PEER,      /* endpoint */
    FIELD_LISTENER,  /* endpoint */
    FIELD_ADDRESS,   /* endpoint, whose port must be given */
    FIELD_YES_NO,    /* bool */
    FIELD_COMPRESS,  /* bool */
    FIELD_SIZE,      /* uint64_t */
    FIELD_COUNT,     /* uint64_t */
    FIELD_VERSIONS,  /* uint64_t, UINT64_MAX for "all" */
    FIELD_RATE,      /* timetable */
    FIELD_PART,      /* feed_part */
    FIELD_DURATION,  /* int64_t */
    FIELD_PERIOD,    /* int64_t, above zero */
    FIELD_RETRY,     /* int64_t, INT64_MAX for "forever" */
    FIELD_STREAMS,   /* unsigned */
    FIELD_CHILDREN,  /* unsigned */
    FIELD_MODE,      /* unsigned, above zero */
    FIELD_KEY,       /* curve_key */
    FIELD_FROM,      /* config_from */
    FIELD_HOLD_MAX,  /* pq_hold */
    FIELD_HOLD_FOR,  /* config_access */
    FIELD_CONFIRM,   /* config_confirm */
    FIELD_DIGEST,    /* uint8_t */
    FIELD_SIGNING,   /* uint8_t */
    FIELD_PROTOCOL,  /* link_protocol */
    FIELD_LDM_FEED,  /* uint32_t */
} field_type;

typedef struct field {
    const char *name; /* NULL ends a list */
    field_type type;
    size_t offset;
} field;

typedef struct syntax {
    const char *keyword;
    const char *usage; /* its operands */
    size_t required;   /* operands */
    const field *operands, *options;
} syntax;

/* Fills `target` from the statement's words, and reports each that is wrong. Returns the statement
 * in a canonical form, which the caller frees. */
char *syntax_apply(const syntax *form, statement *said, void *target);

/* Sets one field from text. */
pq_status field_set(const field *which, const char *text, const char *folder, void *target,
                    pq_error *error);

/* NULL if the list has none of that name. */
const field *field_find(const field *list, const char *name);

/* Names of relays, holds and cursors. */
pq_status name_check(const char *name, pq_error *error);
