/* What a product is, and how calls report their outcome. Included by <pqrelay/pq.h>. */
#ifndef PQRELAY_PRODUCT_H
#define PQRELAY_PRODUCT_H

#include <stdint.h>

typedef enum pq_status {
    PQ_OK,
    PQ_END,         /* nothing more to read for now */
    PQ_GAP,         /* products were lost here; reading can go on */
    PQ_AGAIN,       /* no result yet: call again */
    PQ_DUPLICATE,   /* the signature is already known */
    PQ_BUSY,        /* a hold, a pin or another process is in the way */
    PQ_TOO_BIG,     /* it could never fit */
    PQ_INTERRUPTED, /* a signal handler ran during a wait */
    PQ_INVALID,     /* bad argument or input */
    PQ_NOT_FOUND,
    PQ_EXISTS,
    PQ_DAMAGED, /* bytes that fail their checksum, or a file that is no usable queue */
    PQ_SYSTEM,  /* the operating system refused; see pq_error.system_errno */
} pq_status;

/* Filled in by a call that fails. Every call accepts NULL in its place. */
typedef struct pq_error {
    pq_status status;
    int system_errno;
    char message[1024]; /* cause and remedy; may quote users' text unescaped */
} pq_error;

enum {
    PQ_ID_MAX = 4095,
    PQ_FEED_MAX = 127,
    PQ_ORIGIN_MAX = 255,
    PQ_ATTRIBUTES_MAX = 4096,
    PQ_SIGNATURE_SIZE = 16,
    PQ_DIGEST_MAX = 32,
    PQ_HOPS_MAX = 32,
};

typedef enum pq_digest_kind { PQ_SHA256, PQ_MD5 } pq_digest_kind;

typedef enum pq_signing {
    PQ_SIGN_DEFAULT, /* feed, id, version and digest */
    PQ_SIGN_CONTENT, /* MD5 of the content, as LDM does */
    PQ_SIGN_ID,      /* MD5 of the id, as LDM's pqinsert -i does */
    PQ_SIGN_GIVEN,   /* pq_info.signature is already set */
} pq_signing;

/* A product's description. To insert, zero it and set id and size; the rest has defaults.
 * Times are microseconds since 1970, UTC. The strings are borrowed, and never NULL when read. */
typedef struct pq_info {
    const char *id;
    const char *feed;   /* a dotted name; empty for an LDM feed. To insert, LDM names work too */
    const char *origin; /* default: the host name */
    const char *attributes; /* lines of key=value, each ending in a newline */
    uint64_t size;
    uint64_t number;     /* the source's own count */
    int64_t created;     /* default: now */
    int64_t version;     /* default: created */
    uint64_t checksum;   /* XXH3 of the content; computed */
    uint32_t feed_mask;  /* LDM's bits; 0 with a dotted name. With neither, the feed is EXP */
    uint8_t digest_kind; /* a pq_digest_kind */
    uint8_t signing;     /* a pq_signing; not stored */
    uint8_t hops;
    uint8_t signature[PQ_SIGNATURE_SIZE]; /* computed, unless PQ_SIGN_GIVEN */
    uint8_t digest[PQ_DIGEST_MAX];        /* computed; MD5 fills the first 16 bytes */
} pq_info;

/* The numbers are stored and sent. */
typedef enum pq_gap_reason {
    PQ_GAP_EVICTED = 1,    /* left a queue before they were read */
    PQ_GAP_DAMAGED = 2,    /* failed a checksum */
    PQ_GAP_DELETED = 3,    /* removed by an operator */
    PQ_GAP_TOO_BIG = 4,    /* larger than a queue on the way takes */
    PQ_GAP_RELEASED = 5,   /* an operator released a hold */
    PQ_GAP_REPLACED = 6,   /* an upstream's queue was replaced or restored; loss is possible */
    PQ_GAP_HOPS = 7,       /* passed through too many relays */
    PQ_GAP_REFUSED = 8,    /* a receiver would not take them */
    PQ_GAP_FAILED = 9,     /* a filing action failed; only in the gap log, never told to a reader */
    PQ_GAP_UNRESUMED = 10, /* an LDM did not go on where a link had stopped; loss is possible */
    PQ_GAP_UNFIT = 11,     /* a link's protocol could not carry them */
} pq_gap_reason;

/* A loss. It names no product, so it may be told to any reader of its feeds. */
typedef struct pq_gap {
    uint8_t id[PQ_SIGNATURE_SIZE]; /* the same at every relay that it reaches */
    uint64_t count;                /* at most this many products; 0 if unknown */
    int64_t from, to;              /* when they were inserted; 0 if unknown */
    uint8_t reason;                /* a pq_gap_reason; later versions may add more */
    uint8_t hops;
    char where[64];  /* the relay at which they were lost; empty for this queue */
    char feeds[128]; /* a feed expression that covers them; empty if unknown */
} pq_gap;

#endif
