#include "relay/ngas_link/server/lookup.h"

#include "ngas/text.h"

#include <inttypes.h>
#include <stdlib.h>

bool line_selects(const config_line *line, const pq_info *info)
{
    const char *unwanted = line->kind == CONFIG_ALLOW ? line->access.not_pattern : NULL;
    selector *selection = NULL;
    bool selects = feed_set_has(&line->feed_set, info) &&
                   ((!line->pattern && !unwanted) ||
                    (selector_add(&selection, NULL, line->pattern, unwanted, 0, NULL) == PQ_OK &&
                     selector_matches(selection, info)));
    selector_free(selection);
    return selects;
}

bool store_selects(const config_line *line, const pq_info *info)
{
    return line->kind == CONFIG_STORE && line_selects(line, info);
}

void lookup_narrow(const exchange *asked, version_list *list)
{
    size_t kept = 0;
    for (ngas_version *each = list->all; each < list->all + list->count; each++)
        if (admit_file(asked, &each->entry->info, each->store) ||
            (each->row && admit_file(asked, &each->row->info, each->store)))
            list->all[kept++] = *each;
        else
            free(each->entry);
    list->count = kept;
}

static pq_status look(const exchange *asked, lookup *wanted, pq_error *error)
{
    desk *at;
    versions_clear(&wanted->list);
    wanted->version = NULL;
    wanted->is_awaited = wanted->is_passing = false;
    pq_status status = desk_take(asked->server, asked->settings, &at, error);
    if (status != PQ_OK)
        return status;
    versions_find(at, asked->settings, wanted->id, &wanted->list);
    if ((status = desk_give(at, error)) != PQ_OK)
        return status;
    if (asked->granted)
        lookup_narrow(asked, &wanted->list);
    wanted->version = versions_choose(&wanted->list, wanted->number);
    return PQ_OK;
}

static void look_in_queue(const exchange *asked, lookup *wanted)
{
    const ngas_entry *entry = wanted->version->entry;
    wanted->is_passing = server_queue_has(asked->server, entry->queue, entry->seq);
    bool queued = wanted->is_passing;
    for (size_t i = 0; queued && i < asked->settings->line_count; i++) {
        const config_line *line = &asked->settings->lines[i];
        if (store_selects(line, &entry->info)) {
            wanted->is_passing = false;
            wanted->is_awaited |= server_store_is_before(asked->server, line, entry->seq);
        }
    }
}

/* An earlier copy of the same bytes may be the damaged one that this upload is to mend. */
static bool may_be_on_its_way(const ngas_version *version)
{
    return version && version->entry->seq &&
           (!version->row || version->row->state >= CATALOGUE_MISSING ||
            version->row->info.version < version->entry->info.version);
}

pq_status lookup_run(const exchange *asked, lookup *wanted, pq_error *error)
{
    for (int64_t start = clock_steady();;) {
        pq_status status = look(asked, wanted, error);
        if (status != PQ_OK || !may_be_on_its_way(wanted->version))
            return status;
        wanted->number = wanted->version->entry->number;
        look_in_queue(asked, wanted);
        if (!wanted->is_awaited) /* it may have been filed since the look */
            return wanted->is_passing ? PQ_OK : look(asked, wanted, error);
        if (!server_pause(asked->server, start, wanted->patience))
            return PQ_OK;
    }
}

/* A STORE may have moved it aside for a later version just after the lookup, so that is repeated.
 */
pq_status lookup_use(const exchange *asked, lookup *wanted, copy_user *use, void *context,
                     pq_error *error)
{
    pq_status status = error_set(error, PQ_NOT_FOUND, "it is not in an archive here");
    wanted->number = wanted->version->entry->number;
    for (int round = 0; round < 2 && wanted->version && wanted->version->row; round++) {
        do
            status = use(asked, wanted->version, context, error);
        while (status != PQ_OK && versions_next_copy(&wanted->list, wanted->version));
        int64_t mark = versions_mark(&wanted->list);
        if (status == PQ_OK || round || look(asked, wanted, &(pq_error){0}) != PQ_OK ||
            mark == versions_mark(&wanted->list))
            break;
    }
    return status;
}

bool lookup_refuse(exchange *asked, const lookup *wanted)
{
    if (!wanted->version)
        return exchange_refuse(asked, NGAS_UNAVAILABLE, "there is no such %s: %s",
                               wanted->number ? "file or version" : "file", wanted->id);
    return exchange_refuse(asked, NGAS_UNAVAILABLE, "version %" PRId64 " %s: %s",
                           wanted->version->entry->number,
                           wanted->is_awaited   ? "is in the queue, but has yet to be filed"
                           : wanted->is_passing ? "is passed on, as no STORE line here selects it"
                                                : "is not in an archive here",
                           wanted->id);
}

bool lookup_asked(exchange *asked, const char *key, lookup *wanted)
{
    if (!admit_reader(asked))
        return false;
    const char *text = exchange_parameter(asked, "file_version");
    int64_t number = 0;
    if (!(wanted->id = exchange_parameter(asked, key)))
        return exchange_refuse(asked, NGAS_ILLEGAL, "%s is missing", key);
    if (text && (!ngas_parse_integer(text, &number) || number < -1))
        return exchange_refuse(asked, NGAS_ILLEGAL, "file_version is no version: %s", text);
    if (number > 0)
        wanted->number = number;
    pq_error error;
    if (lookup_run(asked, wanted, &error) != PQ_OK)
        return exchange_fail(asked, &error);
    return wanted->version || lookup_refuse(asked, wanted);
}
