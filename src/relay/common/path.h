/* Making the paths in a configuration absolute. The caller frees each result. */
#pragma once

/* `path`, starting at the absolute and link-free `folder` if it is relative, without "." and empty
 * components. */
char *path_resolve(const char *folder, const char *path);

/* The absolute, link-free folder that holds `file`; NULL, with errno set, if there is none. */
char *path_folder_of(const char *file);

/* The part of `path` below `folder`: "" for the folder itself, NULL if it is elsewhere. Borrowed.
 */
const char *path_below(const char *folder, const char *path);

/* Like path_below(), but however the two name the folder: by links, mounts or relative paths. The
 * ends of either need not exist, and a link at the end of `path` is followed only to a folder. */
char *path_inside(const char *folder, const char *path);
