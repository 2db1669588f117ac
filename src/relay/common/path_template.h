/* Where a product goes under a STORE's directory. A layout is text with %id, %origin, %feed and
 * %%. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

#define LAYOUT_REJECTED ".rejected"
#define LAYOUT_TEMPORARY ".pqrelay-" /* how a temporary file's name starts */

enum { LAYOUT_PATH_MAX = 8192 };

pq_status layout_check(const char *layout, pq_error *error);

/* Gives a relative path without empty or "." components. Returns NULL, or why this product can
 * have no such path. */
const char *layout_path(const char *layout, const pq_info *info, char path[LAYOUT_PATH_MAX]);
