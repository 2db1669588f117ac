/* Where a product goes under a STORE's directory. A layout is text with %id, %origin, %feed and
 * %%. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

#define DOT_FILE ".pqrelay"
#define VERSIONS_FOLDER ".versions"
#define REJECTED_FOLDER ".rejected"
#define TEMPORARY_PREFIX ".pqrelay-" /* how a temporary file's name starts */

enum { FILED_PATH_MAX = 8192 };

pq_status path_template_check(const char *layout, pq_error *error);

/* Gives a relative path without empty or "." components. Returns NULL, or why this product can
 * have no such path. */
const char *path_template_expand(const char *layout, const pq_info *info,
                                 char path[FILED_PATH_MAX]);
