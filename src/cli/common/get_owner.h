/* Whose temporary names a `get` uses in a folder, and the removal of those of killed ones.
 *
 * The first `get` locks the folder, and takes the names that a killed one had. Any other takes
 * names of its own. Each notes its names in an extended attribute of the folder until it ends, and
 * the next to be first removes the files of those that died. Without such attributes, a file
 * stays unless the same product is fetched again. */
#pragma once

/* Returns the owner, for filer_options; the caller frees it. `fd` is the open folder, which must
 * stay open until after get_owner_end(). */
char *get_owner_begin(const char *directory, int fd, const char *upstream);

/* Call it once no temporary file is left. */
void get_owner_end(int fd);
