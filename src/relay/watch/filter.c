#include "relay/watch/filter.h"

#include "relay/beneath.h"
#include "relay/store/layout.h"

pq_status filter_compile(const config_watch *options, filter *made, pq_error *error)
{
    *made = (filter){.ignoring = !options->ignore   ? IGNORE_USUAL
                                 : *options->ignore ? IGNORE_MATCHING
                                                    : IGNORE_NONE};
    pq_status status = pattern_compile(options->match, 0, &made->match, error);
    return status == PQ_OK ? pattern_compile(options->ignore, 0, &made->ignore, error) : status;
}

void filter_free(filter *paths)
{
    pattern_free(paths->match);
    pattern_free(paths->ignore);
}

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), part = strlen(ending);
    return length >= part && strcmp(text + length - part, ending) == 0;
}

bool filter_enters(const filter *paths, const char *folder)
{
    return paths->ignoring != IGNORE_USUAL || (*folder != '.' && !strstr(folder, "/."));
}

bool filter_takes(const filter *paths, const char *file)
{
    if (strncmp(beneath_name(file), LAYOUT_TEMPORARY, strlen(LAYOUT_TEMPORARY)) == 0)
        return false;
    if (paths->ignoring == IGNORE_USUAL &&
        (!filter_enters(paths, file) || ends_with(file, ".tmp") || ends_with(file, ".part")))
        return false;
    if (paths->ignoring == IGNORE_MATCHING && pattern_matches(paths->ignore, file))
        return false;
    return pattern_matches(paths->match, file);
}
