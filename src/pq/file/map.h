/* Mapping a queue file into a handle. None of this needs the lock. */
#pragma once

#include "pq/file/internal.h"

/* The bytes that this version's indexes need. */
uint64_t map_index_size(const pq_limits *limits);

/* A handle with no file yet. */
pq_status handle_new(const char *path, const pq_options *options, pq **made, pq_error *error);

/* Checks queue->fd, maps it, and sets every pointer. */
pq_status handle_map(pq *queue, pq_error *error);

/* Unmaps, closes and frees, and touches nothing in the file. */
void handle_free(pq *queue);

/* What marks->seal should be. */
uint64_t handle_seal(const pq *queue);
