/* Opening folders beneath a top one, without following links on the way. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* Asked before a missing folder is made, with the length of its path. It gives the mode to make it
 * with; 0 gives ENOTDIR. */
typedef mode_t folder_maker(void *context, const char *path, size_t length);

/* Opens for reading the folder that the first `length` bytes of `path` name: a relative path with
 * no "..", of any depth; 0 bytes name `top`, which may itself be a link. With `may_make`, missing
 * folders are made, but never `top`. -1, with errno set: ENOTDIR for a file or link in the way. */
int safe_path_open(const char *top, const char *path, size_t length, folder_maker *may_make,
                   void *context);

/* The length of a relative path's folder, and its last component. */
size_t path_folder_length(const char *path);
const char *path_name(const char *path);
