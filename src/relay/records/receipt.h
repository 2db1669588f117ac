/* What relays tell each other about a watched file: a receipt, its withdrawal, a question, or a
 * reason. The store and the wire share one encoding, which doc/protocol.md gives. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>
#include <stddef.h>

/* The numbers are stored and sent. Questions travel down held links, and the rest up. */
typedef enum receipt_kind {
    RECEIPT_FILED = 1,
    RECEIPT_WITHDRAWN = 2,
    RECEIPT_QUESTION = 3,
    RECEIPT_REASON = 4,
} receipt_kind;

/* Why a file goes no further than some relay. The numbers are stored and sent; a higher one is
 * graver, and from REASON_TOO_OLD on the file stays unconfirmed until a person acts. */
typedef enum receipt_reason {
    REASON_NONE = 0,        /* nothing stops it there, any more */
    REASON_NOT_ARRIVED = 1, /* the question came first */
    REASON_NOT_FILED = 2,   /* a STORE there has yet to file it */
    REASON_ABSENT = 3,      /* held for a subscriber that is away */
    REASON_TOO_OLD = 4,     /* the next hop's release has no receipts */
    REASON_UNSELECTED = 5,  /* no STORE and no held link there selects it */
    REASON_LOST = 6,        /* to a gap; sending it again may help */
    REASON_MISSING = 7,     /* a STORE has passed it, but the archive lacks those bytes */
    REASON_REJECTED = 8,    /* the archive could not give it its name */
} receipt_reason;

enum {
    RECEIPT_ARCHIVE_SIZE = 16,
    RECEIPT_TEXT_MAX = 511,
    RECEIPT_FIXED_SIZE = 108,
    RECEIPT_SIZE_MAX =
        RECEIPT_FIXED_SIZE + PQ_ID_MAX + PQ_FEED_MAX + PQ_ORIGIN_MAX + RECEIPT_TEXT_MAX + 4,
};

/* The strings are borrowed, and never NULL when read. They may be a peer's: escape them to show
 * them. */
typedef struct receipt {
    receipt_kind kind;
    /* The file. A source must compare the digest too: with signature=id, names alone are signed. */
    const char *id, *feed;
    uint32_t feed_mask;
    uint8_t signature[PQ_SIGNATURE_SIZE], digest[PQ_DIGEST_MAX];

    const char *relay; /* that says so, or asks */
    int64_t issued;    /* by its clock; of two words on one matter, the later stands */
    uint32_t repeats;  /* how often a hub has given it again, in answer to a question */
    int64_t time;      /* when it was filed; in a question, when it was queued */

    /* A receipt or withdrawal: the archive's id; and the inode and ctime (ns) of the archive's
     * file, which may be 0 if STORE has just made that file itself. */
    uint8_t archive[RECEIPT_ARCHIVE_SIZE];
    uint64_t inode;
    int64_t ctime;

    receipt_reason reason;
    const char *text; /* of a reason: cause and remedy, to follow "at RELAY: " */
} receipt;

/* An entry about this product, whose strings it borrows. The caller fills in the rest. */
receipt receipt_about(receipt_kind kind, const pq_info *info, const char *relay);

/* As much of a description as a selector needs. */
pq_info receipt_info(const receipt *entry);

/* Whether the archive's file may be the very file that has this inode and ctime (ns) now, and so no
 * second copy. Devices are not compared, since they differ between the hosts that mount one folder.
 * A source must also look for the archive's dot file in the folders above its own file. */
bool receipt_may_be_of_inode(const receipt *entry, uint64_t inode, int64_t ctime);

/* Returns the size. Text past its limit is cut. */
size_t receipt_encode(const receipt *entry, uint8_t to[RECEIPT_SIZE_MAX]);

/* Reads untrusted bytes. Returns the entry's size, or 0 if it is malformed. The strings point into
 * `from`. The kind and the reason may be those of a later release. */
size_t receipt_decode(const void *from, size_t available, receipt *entry);
