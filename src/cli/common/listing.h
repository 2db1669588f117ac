/* Lines that several commands print. */
#pragma once

#include <pqrelay/pq.h>

/* `before` as it is, and then `text` as text_escape() gives it. */
void print_escaped(const char *before, const char *text);

/* A line of `list` or `notify`, and the titles of its columns. */
void print_product(const pq_product *product);
void print_product_titles(void);
