#include "relay/link/receipts/routes.h"

#include "base/alloc.h"
#include "relay/link/access.h"
#include "relay/records/catalogue.h"

#include <stdlib.h>
#include <string.h>

static route *add(routes *table, config_kind kind, const char *cursor, const char *name)
{
    table->all = must_resize(table->all, table->count + 1, sizeof *table->all);
    route *way = &table->all[table->count++];
    *way = (route){.kind = kind, .cursor = must_copy(cursor), .name = must_copy(name)};
    return way;
}

static void add_subscriber(routes *table, const config *settings, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->all[i].kind == CONFIG_ALLOW && !strcmp(table->all[i].name, name))
            return;
    access_select_held(settings, name, NULL, &add(table, CONFIG_ALLOW, name, name)->selection,
                       NULL);
}

static void add_line(routes *table, const config *settings, const config_line *line)
{
    route *way = NULL;
    if (line->kind == CONFIG_STORE) {
        way = add(table, line->kind, line->cursor, line->store.directory);
        way->remote = bucket_open(&line->store);
        way->layout = must_copy(line->store.layout);
        way->catalogue = catalogue_path(settings->queue, line->store.directory);
    } else if (line->kind == CONFIG_SEND && line->hold.held && line->protocol == PROTOCOL_USW) {
        way = add(table, line->kind, line->cursor, endpoint_show(&line->link.peer).text);
    }
    table->sends_to_ldm |= line->hold.held && line->protocol == PROTOCOL_LDM;
    table->sends_to_ngas |= line->hold.held && line->protocol == PROTOCOL_NGAS;
    table->removes |= line->kind == CONFIG_WATCH && line->watch.remove_after >= 0;
    if (way)
        selector_add(&way->selection, line->feeds, line->pattern, NULL, 0, NULL);
    for (size_t i = 0; line->kind == CONFIG_ALLOW && i < line->access.hold_for_count; i++)
        add_subscriber(table, settings, line->access.hold_for[i]);
}

routes *routes_new(const config *settings)
{
    routes *table = must_alloc(1, sizeof *table);
    table->relay = must_copy(settings->name);
    table->queue = must_copy(settings->queue);
    for (size_t i = 0; i < settings->line_count; i++)
        add_line(table, settings, &settings->lines[i]);
    return table;
}

void routes_free(routes *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->count; i++) {
        route *way = &table->all[i];
        free(way->cursor);
        free(way->name);
        free(way->layout);
        free(way->catalogue);
        bucket_close(way->remote);
        selector_free(way->selection);
    }
    free(table->all);
    free(table->relay);
    free(table->queue);
    free(table);
}

const pq_cursor_state *route_cursor(const route *way, const pq_cursor_state *cursors, size_t count)
{
    char name[PQ_CURSOR_NAME_MAX + 1];
    pq_cursor_stored_name(way->cursor, name);
    pq_cursor_kind kind = way->kind == CONFIG_STORE ? PQ_CURSOR_FILING : PQ_CURSOR_SUBSCRIBER;
    for (size_t i = 0; i < count; i++)
        if (cursors[i].kind == kind && !strcmp(cursors[i].name, name))
            return &cursors[i];
    return NULL;
}
