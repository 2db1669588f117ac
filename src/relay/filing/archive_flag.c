#include "relay/filing/archive_flag.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#define MARK "user.pqrelay.filed"

static bool has_mark(const char *directory)
{
    return getxattr(directory, MARK, NULL, 0) >= 0;
}

bool archive_flag_set(const char *directory)
{
    return archive_flag_is_set(directory) || setxattr(directory, MARK, "1", 1, 0) == 0;
}

bool archive_flag_is_set(const char *directory)
{
    return has_mark(directory) || errno != ENODATA;
}

bool archive_flag_is_set_above(const char *directory)
{
    char path[PATH_MAX];
    if (!realpath(directory, path))
        return true;
    for (char *folder = path; strcmp(folder, "/") != 0;)
        if (has_mark(folder = dirname(folder)))
            return true;
    return false;
}
