/* Creating a queue, or one in place of another. */
#include "base/error.h"
#include "pq/attach.h"
#include "pq/blank.h"
#include "pq/map.h"
#include "pq/upkeep.h"

#include <stdlib.h>

static pq_status create(const char *path, const pq_limits *limits, const struct stat *replaced,
                        pq_error *error)
{
    pq *queue;
    pq_status status = blank_new(path, limits, NULL, &queue, error);
    if (status == PQ_OK) {
        status = blank_publish(queue, replaced, error);
        handle_free(queue);
    }
    return status;
}

pq_status pq_create(const char *path, const pq_limits *limits, pq_error *error)
{
    struct stat existing;
    if (lstat(path, &existing) == 0)
        return error_set(error, PQ_EXISTS, "%s exists already", path);
    return create(path, limits, NULL, error);
}

pq_status pq_replace(const char *path, const pq_limits *limits, pq_error *error)
{
    struct stat existing;
    if (stat(path, &existing) != 0)
        return pq_create(path, limits, error);
    if (!S_ISREG(existing.st_mode))
        return error_set(error, PQ_INVALID, "%s is not a regular file, so it is not replaced",
                         path);
    char *real = realpath(path, NULL);
    if (!real)
        return error_system(error, "cannot replace %s", path);
    pq *old;
    pq_status status = handle_new(real, NULL, &old, error);
    if (status == PQ_OK) {
        if ((status = attach_enter(old, true, error)) == PQ_OK)
            status = create(real, limits, &existing, error);
        handle_free(old);
    }
    free(real);
    return status;
}
