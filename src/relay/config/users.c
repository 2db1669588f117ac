#include "relay/config/users.h"

#include "base/alloc.h"
#include "base/lines.h"

#include <stdlib.h>
#include <string.h>

enum { BCRYPT_LENGTH = 60 };

static char *next_entry(line_reader *lines)
{
    char *line;
    while ((line = lines_next(lines)) && strchr("#", line[strspn(line, " \t")]))
        continue;
    return line;
}

pq_status users_hash_of(const char *path, const char *name, char **hash, pq_error *error)
{
    line_reader *lines;
    *hash = NULL;
    if (lines_open(path, &lines, error) != PQ_OK)
        return PQ_INVALID;
    pq_status status = PQ_OK;
    for (char *rest; status == PQ_OK && (rest = next_entry(lines));) {
        const char *user = strsep(&rest, ":"), *secret = rest ? strsep(&rest, ": \t") : "";
        if (strncmp(secret, "$2", 2) != 0 || strlen(secret) != BCRYPT_LENGTH)
            status = error_set(error, PQ_INVALID, "%s:%u is not NAME:HASH, as htpasswd -B writes",
                               path, lines_number(lines));
        else if (!*hash && (!name || !strcmp(user, name)))
            *hash = must_copy(secret);
    }
    lines_close(lines);
    if (status == PQ_OK)
        return *hash ? PQ_OK : error_set(error, PQ_NOT_FOUND, "%s has no user", path);
    free(*hash);
    *hash = NULL;
    return status;
}

pq_status users_credentials(const char *path, char **pair, pq_error *error)
{
    line_reader *lines;
    *pair = NULL;
    if (lines_open(path, &lines, error) != PQ_OK)
        return PQ_INVALID;
    const char *line = next_entry(lines);
    if (line && strchr(line, ':'))
        *pair = must_copy(line);
    lines_close(lines);
    return *pair ? PQ_OK : error_set(error, PQ_INVALID, "%s needs a line NAME:PASSWORD", path);
}
