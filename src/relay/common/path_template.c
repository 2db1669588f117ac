#include "relay/common/path_template.h"

#include "base/error.h"
#include "product/feed.h"

#include <limits.h>
#include <string.h>

static bool skip(const char **text, const char *word)
{
    size_t length = strlen(word);
    bool there = strncmp(*text, word, length) == 0;
    *text += there ? length : 0;
    return there;
}

/* Returns NULL, or what is wrong. */
static const char *expand(const char *layout, const pq_info *info, char *to)
{
    const char *end = to + FILED_PATH_MAX - 1;
    while (*layout) {
        feed_text feed;
        const char *piece = layout;
        size_t length = 1;
        bool one_component = false;
        if (skip(&layout, "%id")) {
            length = strlen(piece = info->id);
        } else if (skip(&layout, "%origin")) {
            length = strlen(piece = info->origin);
            one_component = true;
        } else if (skip(&layout, "%feed")) {
            feed = feed_show(info);
            length = strlen(piece = feed.text);
        } else if (!skip(&layout, "%%") && *layout++ == '%') {
            return "only %id, %origin, %feed and %% may follow a %";
        }
        /* Otherwise one origin could write among another's files. */
        if (one_component && (!length || strchr(piece, '/') || strcmp(piece, ".") == 0))
            return "its origin is no folder name";
        if (length > (size_t)(end - to))
            return "it is too long";
        to = mempcpy(to, piece, length);
    }
    *to = '\0';
    return NULL;
}

static bool is_name(const char *name, const char *component, size_t length)
{
    return length == strlen(name) && strncmp(component, name, length) == 0;
}

/* Drops empty and "." components, in place. Returns NULL, or what is wrong. */
static const char *tidy(char *path)
{
    char *to = path;
    for (const char *from = path;; from++) {
        size_t length = strcspn(from, "/");
        bool last = !strchr(from, '/');
        bool idle = length == 0 || (length == 1 && *from == '.');
        if (length == 2 && strncmp(from, "..", 2) == 0)
            return "it has a \"..\" component";
        if (length > NAME_MAX)
            return "a component is longer than 255 bytes";
        if (strncmp(from, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0 ||
            is_name(DOT_FILE, from, length) ||
            (to == path &&
             (is_name(REJECTED_FOLDER, from, length) || is_name(VERSIONS_FOLDER, from, length))))
            return "that name is reserved";
        if (last && idle)
            return "it names a folder";
        if (!idle) {
            memmove(to, from, length + 1);
            to += length + 1;
        }
        if (last)
            return NULL;
        from += length;
    }
}

const char *path_template_expand(const char *layout, const pq_info *info, char path[FILED_PATH_MAX])
{
    /* An adopted file has no origin, and its id is the path that it had. */
    const char *fault =
        expand(*info->origin || *info->feed || info->feed_mask ? layout : "%id", info, path);
    return fault ? fault : tidy(path);
}

pq_status path_template_check(const char *layout, pq_error *error)
{
    const pq_info sample = {.id = "id", .feed = "a.b", .origin = "origin"};
    char path[FILED_PATH_MAX] = "";
    const char *fault = path_template_expand(layout, &sample, path);
    if (!fault && !strstr(layout, "%id"))
        fault = "without %id, products would overwrite each other";
    return fault ? error_set(error, PQ_INVALID, "\"%s\" will not do: %s", layout, fault) : PQ_OK;
}
