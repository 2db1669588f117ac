/* The calls and replies of LDM's protocol, versions 5 and 6: ONC RPC records on a TCP stream.
 * What would crash an LDM cannot be encoded. input.h cuts a stream into records. */
#pragma once

#include "ldm/xdr.h"

enum { LDM_PORT = 388, LDM_SPECS_MAX = 32, LDM_PATTERN_MAX = 255 };

/* The most that ldm_encode() writes: for any message, and for one with no class. */
enum { LDM_HEAD_MAX = 9 * 1024, LDM_SHORT_HEAD_MAX = 512 };

/* The largest BLKDATA of version 5. */
enum { LDM_VERSION_5_BLOCK = 16384 };

/* The largest product that is sent: it must fit in one fragment. */
#define LDM_SIZE_MAX (INT32_MAX - LDM_SHORT_HEAD_MAX)

/* An idle LDM calls this often. By default a link gives up after two such silences, and more. */
#define LDM_KEEP_ALIVE (30 * SECOND)
#define LDM_TIMEOUT (75 * SECOND)

/* In a fragment's first word, beside its length. */
#define LDM_LAST_FRAGMENT UINT32_C(0x80000000)

/* Values of max_hereis. */
#define LDM_PRIMARY UINT32_MAX
#define LDM_ALTERNATE UINT32_C(0)

typedef enum ldm_procedure {
    LDM_NULLPROC = 0,
    LDM_HEREIS = 1,
    LDM_FEEDME = 4,
    LDM_HIYA = 5,
    LDM_NOTIFICATION = 8,
    LDM_NOTIFYME = 9,
    LDM_COMINGSOON = 12,
    LDM_BLKDATA = 13,
    LDM_IS_ALIVE = 14,
} ldm_procedure;

/* RPC's own verdict on a call. */
typedef enum ldm_status {
    LDM_SUCCESS,
    LDM_NO_PROGRAM,
    LDM_NO_VERSION,
    LDM_NO_PROCEDURE,
    LDM_BAD_ARGUMENTS,
    LDM_SYSTEM_ERROR,
    LDM_REFUSED, /* an authentication error */
} ldm_status;

typedef enum ldm_code { LDM_OK, LDM_BADPATTERN = 2, LDM_DONT_SEND = 3, LDM_RECLASS = 7 } ldm_code;

/* Products created in from..to that fit some spec. */
typedef struct ldm_class {
    int64_t from, to;
    bool resumes; /* after this signature, which travels as a last spec and is not in `specs` */
    uint8_t signature[PQ_SIGNATURE_SIZE];
    unsigned count;
    struct ldm_spec {
        uint32_t feeds;
        char pattern[LDM_PATTERN_MAX + 1];
    } specs[LDM_SPECS_MAX];
} ldm_class;

typedef enum ldm_kind {
    LDM_CALL,
    LDM_REPLY,
    LDM_MORE, /* further content of the last HEREIS or BLKDATA; only data, size and rest change */
} ldm_kind;

typedef struct ldm_message {
    ldm_kind kind;
    uint32_t xid;
    uint32_t version, procedure; /* of a reply: those of its call, which are not on the wire */
    /* Of a call that was decoded: unless LDM_SUCCESS, the reply that it deserves. */
    ldm_status status;
    uint32_t code; /* an ldm_code, in a reply; for IS_ALIVE, 1 or 0 */
    /* max_hereis (FEEDME; HIYA's reply), a feed's id (IS_ALIVE; the reply to FEEDME and NOTIFYME),
     * the block size (COMINGSOON) or the block's number (BLKDATA). */
    uint32_t number;
    const ldm_class *class; /* FEEDME, NOTIFYME, HIYA; a reply with LDM_RECLASS */
    pq_info info;           /* HEREIS, COMINGSOON, NOTIFICATION; for BLKDATA, only the signature */
    /* The content of HEREIS or BLKDATA that is at hand, and how much more is to come. */
    const uint8_t *data;
    size_t size, rest;
} ldm_message;

/* Why LDM's protocol cannot carry this product, as "its id is ..."; NULL if it can. */
const char *ldm_product_fault(const pq_info *info);

/* Whether an LDM can be sent this pattern. */
pq_status ldm_pattern_check(const char *text, pq_error *error);

/* Writes a record, up to its content: the caller sends that, and xdr_padding() zeros. It is
 * info.size bytes for HEREIS, and `size` for BLKDATA. A long origin is cut, and a class's times are
 * brought into range. Returns 0 for a product with a fault, a bad pattern or too many specs. */
size_t ldm_encode(const ldm_message *message, uint8_t *to);

/* What a decoded message points to. */
typedef struct ldm_storage {
    char id[LDM_ID_MAX + 1], origin[LDM_ORIGIN_MAX + 1];
    ldm_class class;
} ldm_storage;

/* Reads the start of a record, without its fragment marks. False if it is not RPC. A reply's
 * result is left in `data`, for ldm_decode_result(). Patterns are not compiled. */
bool ldm_decode(const uint8_t *record, size_t size, ldm_message *message, ldm_storage *storage);

/* Completes a successful reply, given its call's version and procedure. False if malformed. */
bool ldm_decode_result(ldm_message *reply, uint32_t version, uint32_t procedure,
                       ldm_storage *storage);

/* A successful reply to a call, with LDM_OK. */
ldm_message ldm_reply_to(const ldm_message *call);

const char *ldm_status_text(ldm_status status);
