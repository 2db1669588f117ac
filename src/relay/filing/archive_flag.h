/* When a file arrived. STORE and `get` give each file its source's time of modification, which may
 * be long past. So they mark their directory, and below a mark a file is aged from its last change
 * of status. Where the file system keeps no marks, every file is. */
#pragma once

#include <stdbool.h>

/* False, with errno set, if the directory could have a mark and has none. */
bool archive_flag_set(const char *directory);

/* Whether the files in and below a directory may have been filed, by its own mark. */
bool archive_flag_is_set(const char *directory);

/* The same, by that of a directory above it. */
bool archive_flag_is_set_above(const char *directory);
