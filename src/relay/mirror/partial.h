/* A large file while it is fetched. It stays at the archive's top until it is whole, so that any
 * later pass can go on with it. It is never synced: its digest shows what a crash has spoilt. */
#pragma once

#include "relay/mirror/wire.h"

#define PARTIAL_FROM (8 * MIB)

/* How the paths start for this folder and owner; and the path for one file. For free(). */
char *partial_prefix(const char *directory, const char *owner);
char *partial_path(const char *prefix, uint64_t fingerprint);

/* How much of it is there. */
uint64_t partial_size(const char *prefix, uint64_t fingerprint);

/* Removes those, of any owner, that no pass has added to for a week. */
void partials_expire(const char *prefix);
