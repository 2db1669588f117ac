/* A thread that runs fdatasync() on one file when asked, one at a time. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

typedef struct flusher flusher;

/* With `instant`, there is no thread: flusher_start() does the work itself. */
pq_status flusher_open(int file, bool instant, flusher **opened, pq_error *error);
void flusher_close(flusher *disk);

/* Readable from the end of a flush until flusher_collect(). */
int flusher_fd(const flusher *disk);

void flusher_start(flusher *disk);

/* Silences the descriptor. False while a flush is running. */
bool flusher_collect(flusher *disk);

/* Waits for the running flush, and leaves the descriptor readable. */
void flusher_await(flusher *disk);

/* 0, or the errno of the last flush. */
int flusher_result(const flusher *disk);
