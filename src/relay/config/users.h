/* Files of NAME:SECRET lines: a listener's users=, where the secret is a hash as `htpasswd -B`
 * writes it, and a SEND's credentials=, where it is a password. */
#pragma once

#include <pqrelay/product.h>

/* Checks every line, and gives that user's hash (NULL `name`: the first's), for free().
 * PQ_NOT_FOUND: the file is sound, but lacks the name. */
pq_status users_hash_of(const char *path, const char *name, char **hash, pq_error *error);

/* The first line, for free(). */
pq_status users_credentials(const char *path, char **pair, pq_error *error);
