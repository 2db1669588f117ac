/* Reserved products, which release 1 must never see, and among them segments. The calls for reading
 * a run are in <pqrelay/segment.h>, and the cutter is in cutter.h. doc/queue-format.md has the
 * format.
 *
 * A reserved product has a digest of zeros, which no insert can give, and a first attribute whose
 * key begins with RESERVED_PREFIX. description_decode() refuses a segment that is malformed. */
#pragma once

#include <pqrelay/segment.h>

#include <stdbool.h>
#include <stddef.h>

#define RESERVED_PREFIX "pqrelay."

bool product_is_reserved(const pq_info *info);

/* Whether counters count it: it is a whole file, or the last segment of one. */
bool product_is_counted(const pq_info *info);

/* False if it claims to be a segment, and is none. */
bool segment_is_sound(const pq_info *info);

enum { SEGMENT_LINE_MAX = 288 };

/* Writes the reserved attribute, with its newline and a NUL, and returns its length. That depends
 * only on offset, total and last. *file matters only in the last. */
size_t segment_write_line(const pq_segment *segment, const pq_info *file,
                          char line[SEGMENT_LINE_MAX]);

/* The size of the segments for a queue with this max-product: a power of two, up to 8 MiB. `split`
 * (0: none) can lower it. */
uint64_t segment_cut_size(uint64_t max_product, uint64_t split);

/* Whether a file of this size is cut, for such a queue. */
bool segment_must_cut(uint64_t size, uint64_t max_product, uint64_t split);
