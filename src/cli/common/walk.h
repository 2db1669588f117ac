/* Going through the selected products of a queue, oldest first, for list, cat and delete. */
#pragma once

#include "cli/common/queue_options.h"

typedef struct product_walk {
    pq *queue;
    cli_selection selection;
    bool follow;
    bool contents; /* verify them: the visitor uses them */
    bool reserved; /* visit all reserved products, not only segments */
    /* May print to stdout. False ends the walk as failed. */
    bool (*visit)(void *context, pq_reader *reader, const pq_product *product);
    void *context;
    /* Set by the walk: something selected was evicted ahead of it, or is damaged. */
    bool incomplete;
} product_walk;

/* The most that a visitor can print without waiting on whoever reads stdout. */
enum { WALK_OUTPUT = 128 * 1024 };

/* Parses the selection and opens the queue. These return an exit status, as in queue_options.h. */
int walk_open(const cli_args *args, product_walk *walk);
int walk_run(product_walk *walk);
void walk_close(product_walk *walk);
