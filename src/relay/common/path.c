#include "relay/common/path.h"

#include "base/alloc.h"

#include <libgen.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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

/* Absolute, with its longest start that is a folder made link-free. */
static char *real_start(const char *path)
{
    char *start = must_format("%s%s/", *path == '/' ? "" : "./", path), *real = NULL, *slash;
    size_t offset = *path == '/' ? 0 : 2, length = 0;
    while (!real && (slash = strrchr(start, '/'))) {
        slash[1] = '\0';
        length = strlen(start) - offset;
        real = realpath(start, NULL);
        *slash = '\0';
    }
    const char *rest = path + strnlen(path, length);
    char *whole = real ? path_resolve(real, rest + strspn(rest, "/")) : must_copy(path);
    free(real);
    free(start);
    return whole;
}

char *path_inside(const char *folder, const char *path)
{
    char *top = real_start(folder), *whole = real_start(path), *start = must_copy(whole);
    const char *below = path_below(top, whole);
    struct stat wanted, here;
    for (char *end = strchr(start, 0); !below && end && end != start && stat(top, &wanted) == 0;
         end = strrchr(start, '/')) {
        *end = '\0';
        if (stat(start, &here) == 0 && here.st_dev == wanted.st_dev && here.st_ino == wanted.st_ino)
            below = path_below(start, whole);
    }
    char *copy = below ? must_copy(below) : NULL;
    free(start);
    free(whole);
    free(top);
    return copy;
}
