/* What the queue's tests share. Product number n always has the same id and, for a size, content.
 */
#pragma once

#include "pq/arrival.h"
#include "pq/file/internal.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "pq/upkeep.h"
#include "product/description.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#define assert_ok(call) assert_int_equal(call, PQ_OK)

enum { SAMPLE_MAX = 40000 };

typedef struct sample {
    pq_info info;
    char id[16];
    uint8_t content[SAMPLE_MAX];
} sample;

/* Valid until the next call. */
sample *sample_of(uint64_t n, uint64_t size);
bool sample_matches(const pq_product *product);

pq_status kit_insert(pq *queue, uint64_t n, uint64_t size);
pq_status kit_arrive(pq *queue, uint64_t n, uint64_t size);
size_t kit_describe(uint64_t n, uint64_t size, uint8_t description[DESCRIPTION_MAX]);

/* A path in a folder that is removed at exit. The last four stay valid. */
const char *kit_path(const char *name);

/* Replaces any file of that name. Inserts into it do not wait. */
pq *kit_create(const char *name, pq_limits limits);
pq *kit_open(const char *name);

pq_stats kit_stats(pq *queue);

/* All that a reader meets until the end, such as "3 4 deleted:2 7". Valid until the next call. */
const char *kit_story(pq_reader *reader);
const char *kit_contents(pq *queue);

/* The parts of a small queue's file that its first two cursors and few handles can change. */
typedef struct image {
    uint8_t bytes[64 * 1024];
} image;

size_t image_size(const pq *queue);
void image_take(const pq *queue, image *copy);
bool image_is_current(const pq *queue, const image *copy);

/* Makes the file `name` a copy of `queue` as it stood in the image. */
void image_write(const pq *queue, const image *copy, const char *name);
