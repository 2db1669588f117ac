#include "relay/link/access.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "relay/link/grant.h"

#define NAME_WAIT (5 * SECOND)
#define NAME_KEPT MINUTE
#define NO_NAME_KEPT (2 * SECOND)

void access_names_close(access_names *names)
{
    for (unsigned i = 0; i < ACCESS_NAMES; i++)
        dns_free(names->entries[i].question);
}

static bool is_answered(const struct access_name *entry)
{
    return !entry->question || dns_result(entry->question);
}

static bool is_stale(const struct access_name *entry, int64_t now)
{
    const dns_answer *answer = dns_result(entry->question);
    return answer && now - entry->asked > (*answer->name ? NAME_KEPT : NO_NAME_KEPT);
}

/* NULL if every entry is waiting for the resolver. */
static const struct access_name *ask_name(access_names *names, const net_address *address,
                                          int64_t now)
{
    struct access_name *spare = NULL;
    for (struct access_name *entry = names->entries; entry < names->entries + ACCESS_NAMES;
         entry++) {
        if (!strcmp(entry->address.text, address->text) && entry->question) {
            if (!is_stale(entry, now))
                return entry;
            spare = entry;
            break;
        }
        if (is_answered(entry) && (!spare || entry->asked < spare->asked))
            spare = entry;
    }
    if (spare) {
        dns_free(spare->question);
        *spare = (struct access_name){*address, dns_name(address), now};
    }
    return spare;
}

static bool is_access(const config_line *line)
{
    return line->kind == CONFIG_ALLOW || line->kind == CONFIG_ACCEPT;
}

static bool key_fits(const config_line *line, const peer_identity *who)
{
    const curve_key *key = &line->access.key;
    return !key->set || (who->has_key && !memcmp(key->bytes, who->key, sizeof who->key));
}

static bool admits(const config_line *line, const peer_identity *who)
{
    return key_fits(line, who) &&
           host_rule_matches(line->access.host, who->address.text, *who->name ? who->name : NULL);
}

static bool name_matters(const config *settings, const peer_identity *who)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        if (is_access(line) && host_rule_needs_name(line->access.host) && key_fits(line, who) &&
            !admits(line, who))
            return true;
    }
    return false;
}

bool access_find_name(access_names *names, peer_identity *who, int64_t now)
{
    const struct access_name *entry = ask_name(names, &who->address, now);
    const dns_answer *answer = entry ? dns_result(entry->question) : NULL;
    if (answer)
        memcpy(who->name, answer->name, sizeof who->name);
    return answer || !entry || now - entry->asked >= NAME_WAIT;
}

admission access_judge(const config *settings, access_names *names, peer_identity *who, int64_t now)
{
    if (name_matters(settings, who) && !access_find_name(names, who, now))
        return PEER_UNDECIDED;
    bool admitted = access_find(settings, CONFIG_ALLOW, who, NULL, NULL) ||
                    access_find(settings, CONFIG_ACCEPT, who, NULL, NULL);
    return admitted ? PEER_ADMITTED : PEER_REFUSED;
}

const config_line *access_find(const config *settings, config_kind kind, const peer_identity *who,
                               const feed_set *feeds, const config_line *after)
{
    const config_line *end = settings->lines + settings->line_count;
    for (const config_line *line = after ? after + 1 : settings->lines; line < end; line++)
        if (line->kind == kind && admits(line, who) &&
            (!feeds || feed_sets_overlap(&line->feed_set, feeds)))
            return line;
    return NULL;
}

bool access_holds_for(const config_line *allow, const char *name)
{
    for (size_t i = 0; i < allow->access.hold_for_count; i++)
        if (!strcmp(allow->access.hold_for[i], name))
            return true;
    return false;
}

pq_status access_select_held(const config *settings, const char *name, const peer_identity *who,
                             selector **selection, pq_error *error)
{
    pq_status status = PQ_OK;
    for (size_t i = 0; i < settings->line_count && status == PQ_OK; i++) {
        const config_line *line = &settings->lines[i];
        if (line->kind == CONFIG_ALLOW && access_holds_for(line, name) &&
            (!who || admits(line, who)))
            status = selector_widen(selection, line->feeds, line->pattern, line->access.not_pattern,
                                    error);
    }
    return status;
}

char *access_accepted(const config *settings, const peer_identity *who, const feed_set *feeds)
{
    char *text = NULL;
    for (const config_line *line = NULL;
         (line = access_find(settings, CONFIG_ACCEPT, who, feeds, line));)
        grant_append(&text, line->feeds, line->pattern);
    return text;
}

bool access_overlaps(const config *settings, config_kind kind, const feed_set *feeds,
                     const config_line *own)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *other = &settings->lines[i];
        if (other != own && other->kind == kind && feed_sets_overlap(&other->feed_set, feeds))
            return true;
    }
    return false;
}
