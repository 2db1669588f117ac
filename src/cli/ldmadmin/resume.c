/* Where each REQUEST goes on after the switch, as far as LDM's queue shows it. See admin.h. */
#include "base/bytes.h"
#include "cli/ldmadmin/admin.h"
#include "relay/link/ldm/place.h"

#include <strings.h>

static bool selects(const config_line *line, const pq_info *info)
{
    selector *selection = NULL;
    bool selected = selector_add(&selection, line->feeds, line->pattern, NULL, 0, NULL) == PQ_OK &&
                    selector_matches(selection, info);
    selector_free(selection);
    return selected;
}

/* An LDM ends an origin with the host that it had the product from. */
static bool was_brought_by(const config *settings, const config_line *line, const pq_info *info)
{
    const char *via = strstr(info->origin, "_v_"), *host = line->link.peer.host;
    if (!via || strcasecmp(via + strlen("_v_"), host) != 0)
        return false;
    for (const config_line *other = settings->lines; other < settings->lines + settings->line_count;
         other++)
        if (other != line && other->kind == CONFIG_REQUEST &&
            strcasecmp(other->link.peer.host, host) == 0 && selects(other, info))
            return false;
    return true;
}

/* The newest first. Returns how many there are. */
static size_t find_last_two(const ldm_queue_file *queue, const config_line *line,
                            ldm_queue_product last[2])
{
    selector *selection = NULL;
    size_t found = 0;
    if (selector_add(&selection, line->feeds, line->pattern, NULL, 0, NULL) == PQ_OK)
        for (size_t i = queue->count; i-- && found < 2;)
            found += ldm_queue_file_read(queue, i, &last[found]) &&
                     selector_matches(selection, &last[found].info);
    selector_free(selection);
    return found;
}

/* Products from elsewhere say nothing of this upstream's order. Then the link starts by time, but
 * not before the queue does: it could not tell older products from new ones. */
static ldm_place place_of(const config *settings, const config_line *line,
                          const ldm_queue_file *queue)
{
    ldm_queue_product last[2];
    size_t found = find_last_two(queue, line, last);
    ldm_place place = {0};
    if (found == 2 && was_brought_by(settings, line, &last[0].info) &&
        was_brought_by(settings, line, &last[1].info)) {
        ldm_place_advance(&place, &last[1].info);
        ldm_place_advance(&place, &last[0].info);
        return place;
    }
    int64_t known = MIN(queue->entries[0].inserted, found ? last[0].info.created : INT64_MAX);
    place.from = MAX(known, MIN(config_from_time(&line->from, clock_wall()), clock_wall()));
    return place;
}

pq_status admin_resume_request(const config *settings, const config_line *line,
                               const ldm_queue_file *from, pq *queue, pq_error *error)
{
    ldm_place place = place_of(settings, line, from);
    pq_position position = ldm_place_position(&place);
    pq_cursor *cursor = NULL;
    pq_status status =
        pq_cursor_declare(queue, PQ_CURSOR_INBOUND, line->cursor, &line->hold, 0, error);
    if (status == PQ_OK)
        status = pq_cursor_open(queue, PQ_CURSOR_INBOUND, line->cursor, &cursor, error);
    if (status == PQ_OK)
        status = pq_cursor_move(cursor, &position, error);
    pq_cursor_close(cursor);
    return status;
}
