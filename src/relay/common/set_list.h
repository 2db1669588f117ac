/* What travels for a set: an attribute of its marker, and before the marker the list of its
 * members, as reserved products that have the marker's id and feed. doc/protocol.md has both. */
#pragma once

#include <pqrelay/pq.h>

#include <stdbool.h>
#include <stddef.h>

enum { SET_PART_MAX = 8192, SET_PARTS_MAX = 65536, SET_LINE_MAX = 64 };

typedef struct set_summary {
    uint64_t list; /* the number of its list; 0 if it has none */
    uint64_t parts, count;
    uint64_t sum; /* of set_member_hash() */
} set_summary;

typedef struct set_member {
    const char *name; /* below the marker's folder */
    int64_t version;
    uint64_t checksum;
} set_member;

/* False if the product is no marker. */
bool set_summary_of(const pq_info *info, set_summary *summary);
void set_summary_write(const set_summary *summary, char line[SET_LINE_MAX]);

/* The length of the marker's folder in its id, with the last slash. */
size_t set_prefix_length(const char *id);

uint64_t set_member_hash(const set_member *member);
size_t set_member_size(const set_member *member);
void set_member_write(const set_member *member, uint8_t *to);

/* Reads untrusted bytes, which *member borrows. Returns its size, or 0 if it is malformed. */
size_t set_member_read(const uint8_t *from, size_t available, set_member *member);

void set_part_write(uint64_t list, uint64_t part, char line[SET_LINE_MAX]);

/* False unless this is a well-formed part of a list. */
bool set_part_read(const pq_product *product, uint64_t *list, uint64_t *part);
