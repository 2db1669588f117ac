#include "relay/link/grant.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

void grant_append(char **text, const char *feeds, const char *pattern)
{
    char *longer = must_format("%s%s\n%s\n", *text ? *text : "", feeds, pattern ? pattern : "");
    free(*text);
    *text = longer;
}

pq_status grant_parse(const char *text, unsigned flags, grant *granted, pq_error *error)
{
    *granted = (grant){0};
    char *copy = must_copy(text ? text : ""), *rest = copy;
    pq_status status = PQ_OK;
    while (rest && *rest && status == PQ_OK) {
        const char *feeds = strsep(&rest, "\n"), *wanted = strsep(&rest, "\n");
        if (granted->count == GRANT_CLAUSES)
            status = error_set(error, PQ_INVALID, "more than %d ACCEPT lines apply", GRANT_CLAUSES);
        else
            status = selector_add(&granted->clauses[granted->count++], feeds, wanted, NULL, flags,
                                  error);
    }
    free(copy);
    return status;
}

bool grant_admits(const grant *granted, const pq_info *info)
{
    for (unsigned i = 0; i < granted->count; i++)
        if (selector_matches(granted->clauses[i], info))
            return true;
    return false;
}

void grant_close(grant *granted)
{
    while (granted->count)
        selector_free(granted->clauses[--granted->count]);
}
