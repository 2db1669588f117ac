/* Finds a cut file in a queue by the signature that it would have had whole, which no index has. */
#pragma once

#include <pqrelay/pq.h>

typedef struct cut_files cut_files;

/* The sequence number of the file's last segment, or 0. The first call, with *seen NULL, reads the
 * queue's descriptions, and later ones answer from that. */
uint64_t cut_files_seq(cut_files **seen, pq *queue, const uint8_t *signature);

void cut_files_free(cut_files *seen); /* accepts NULL */
