/* Doing many things that mostly wait, side by side. */
#pragma once

#include <stddef.h>

typedef struct parallel_job {
    size_t count, width;                       /* of steps; and of threads, at most */
    void (*step)(void *context, size_t index); /* they are begun in order */
    void (*tick)(void *context);               /* the caller's, ten times a second; may be NULL */
    void *context;
} parallel_job;

/* Returns once every step has. */
void parallel_run(const parallel_job *job);
