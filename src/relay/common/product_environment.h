/* The environment of a command that is run for a product. */
#pragma once

#include <pqrelay/product.h>

/* The product's PQ_* variables, then ours without those of the same names. */
char **product_environment(const pq_info *info);
void product_environment_free(char **list);
