/* Questions about a loaded configuration. */
#include "relay/config/config.h"

#include "base/checksum.h"
#include "relay/common/path.h"
#include "relay/config/directives.h"
#include "relay/config/ldm/home.h"

#include <stdlib.h>
#include <strings.h>

const char *config_path(const char *given)
{
    const char *named = given ? given : getenv("PQRELAY_CONFIG");
    return given || (named && *named) ? named : SYSCONFDIR "/pqrelay/pqrelay.conf";
}

void config_free(config *settings)
{
    if (!settings)
        return;
    for (size_t i = 0; i < settings->line_count; i++)
        config_line_free(&settings->lines[i]);
    free(settings->lines);
    home_free(settings->home);
    free(settings->path);
    free(settings->name);
    free(settings->queue);
    free(settings->key_file);
    free(settings->key_named_in);
    explicit_bzero(&settings->secret, sizeof settings->secret);
    free(settings);
}

bool config_has(const config *settings, config_kind kind)
{
    for (size_t i = 0; i < settings->line_count; i++)
        if (settings->lines[i].kind == kind)
            return true;
    return false;
}

uint64_t config_fingerprint(const config *settings)
{
    uint64_t sum = checksum_of(&settings->secret, sizeof settings->secret);
    sum = checksum_seeded(settings->name, strlen(settings->name), sum);
    sum = checksum_seeded(settings->queue, strlen(settings->queue), sum);
    for (size_t i = 0; i < settings->line_count; i++)
        sum = checksum_seeded(settings->lines[i].text, strlen(settings->lines[i].text), sum);
    return sum;
}

pq_cursor_kind config_cursor_kind(const config_line *line)
{
    if (line->kind == CONFIG_REQUEST)
        return PQ_CURSOR_INBOUND;
    return line->kind == CONFIG_SEND || line->kind == CONFIG_ALLOW ? PQ_CURSOR_SUBSCRIBER
                                                                   : PQ_CURSOR_FILING;
}

bool config_line_has_cursor(const config_line *line, pq_cursor_kind kind, const char *stored)
{
    if (kind != config_cursor_kind(line))
        return false;
    for (size_t i = 0; line->kind == CONFIG_ALLOW && i < line->access.hold_for_count; i++)
        if (strcmp(line->access.hold_for[i], stored) == 0)
            return true;
    if (!line->cursor)
        return false;
    char own[PQ_CURSOR_NAME_MAX + 1];
    pq_cursor_stored_name(line->cursor, own);
    return strcmp(own, stored) == 0;
}

const config_line *config_line_of_cursor(const config *settings, const pq_cursor_state *cursor)
{
    for (size_t i = 0; i < settings->line_count; i++)
        if (config_line_has_cursor(&settings->lines[i], cursor->kind, cursor->name))
            return &settings->lines[i];
    return NULL;
}

bool config_leaves_to_others(const config *settings, const pq_info *file)
{
    bool divided = false;
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        bool brings = line->kind == CONFIG_REQUEST || line->kind == CONFIG_WATCH ||
                      line->kind == CONFIG_ACCEPT;
        if (!brings || (*file->feed && !feed_set_has(&line->feed_set, file)))
            continue;
        if (line->kind != CONFIG_REQUEST || part_has(line->link.share, file->id))
            return false;
        divided = true;
    }
    return divided;
}

/* A relative name starts at the line's file, as its path did, or at the working directory. */
static bool names_path(const config_line *line, const char *name, const char *path)
{
    const char *anchors[] = {line->file, "."};
    bool same = false;
    for (size_t i = 0; i < 2 && !same; i++) {
        char *folder = path_folder_of(anchors[i]);
        char *resolved = folder ? path_resolve(folder, name) : NULL;
        same = resolved && strcmp(resolved, path) == 0;
        free(resolved);
        free(folder);
    }
    return same;
}

bool config_line_is_called(const config_line *line, const char *name)
{
    if (!line->cursor)
        return false;
    if (strcmp(name, line->cursor) == 0 || strcmp(name, line->label) == 0 ||
        (line->given_name && strcmp(name, line->given_name) == 0))
        return true;
    if (line->kind == CONFIG_STORE)
        return names_path(line, name, line->store.directory);
    if (line->kind == CONFIG_RULES)
        return names_path(line, name, line->rules.file);
    return strcasecmp(name, line->link.peer.host) == 0 ||
           strcasecmp(name, endpoint_show(&line->link.peer).text) == 0;
}

int64_t config_from_time(const config_from *from, int64_t now)
{
    if (from->kind == FROM_NOW)
        return INT64_MAX;
    return from->kind == FROM_AGO && from->ago < now ? now - from->ago : 0;
}

bool config_is_archive(const config *settings, const config_line *line)
{
    if (line->kind != CONFIG_STORE)
        return false;
    for (const config_line *other = settings->lines; other < line; other++)
        if (other->kind == CONFIG_STORE && !strcmp(other->store.directory, line->store.directory))
            return false;
    return true;
}

bool config_allows_adopted(const config *settings, const config_line *allow,
                           const config_line *store)
{
    bool goes_by_id = allow->pattern || allow->access.not_pattern;
    for (const config_line *other = settings->lines; other < settings->lines + settings->line_count;
         other++)
        if (other->kind == CONFIG_STORE &&
            !strcmp(other->store.directory, store->store.directory) &&
            (!feed_set_covers(&allow->feed_set, &other->feed_set) ||
             (goes_by_id && strcmp(other->store.layout, "%id") != 0)))
            return false;
    return true;
}
