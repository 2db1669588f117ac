#include "relay/common/path.h"

#include "base/alloc.h"

#include <libgen.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

char *path_resolve(const char *folder, const char *path)
{
    char *resolved = must_alloc(strlen(folder) + strlen(path) + 3, 1);
    char *end = path[0] == '/' || !folder[1] ? resolved : stpcpy(resolved, folder);
    /* ".." can be worked out only while no component may be a link. */
    bool link_free = true;
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length == 2 && strncmp(path, "..", 2) == 0 && link_free) {
            while (end > resolved && *--end != '/')
                continue;
        } else if (length > 1 || (length == 1 && *path != '.')) {
            *end++ = '/';
            end = mempcpy(end, path, length);
            link_free = false;
        }
        path += length + (path[length] == '/');
    }
    if (end == resolved)
        *end++ = '/';
    *end = '\0';
    return resolved;
}

char *path_folder_of(const char *file)
{
    char *copy = must_copy(file);
    char *folder = realpath(dirname(copy), NULL);
    free(copy);
    return folder;
}

const char *path_below(const char *folder, const char *path)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(folder, path, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}
