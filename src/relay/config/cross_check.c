#include "relay/config/cross_check.h"

#include "base/alloc.h"
#include "relay/common/path.h"
#include "relay/config/directives.h"
#include "relay/config/filter.h"
#include "relay/config/host.h"
#include "relay/config/naming.h"

#include <stdlib.h>
#include <strings.h>

#define ERROR(line, ...) found_error(found, (line)->file, (line)->number, __VA_ARGS__)
#define WARNING(line, ...) found_warning(found, (line)->file, (line)->number, __VA_ARGS__)

static bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

/* False if the line is to be left out. */
static bool check_cursor(const config *settings, const config_line *line, findings *found)
{
    const config_line *first = line->cursor ? earlier_with_cursor(settings, line) : NULL;
    if (first && line->kind == CONFIG_REQUEST && !line->given_name)
        WARNING(line, "this repeats the REQUEST at %s:%u, and is left out", first->file,
                first->number);
    else if (first)
        ERROR(line, "this line and %s:%u would share the position \"%s\": give each its own name=",
              first->file, first->number, line->cursor);
    return !first;
}

static const endpoint *bound_address(const config_line *line)
{
    return line->kind == CONFIG_LISTEN ? &line->listen.address
           : line->kind == CONFIG_HTTP ? &line->http.address
                                       : NULL;
}

static void check_ports(const config_line *line, const config_line *other, findings *found)
{
    const endpoint *a = bound_address(line), *b = bound_address(other);
    if (a && b && a->port == b->port &&
        (strcasecmp(a->host, b->host) == 0 || *a->host == '*' || *b->host == '*'))
        ERROR(line->number ? line : other, "port %u is also taken by \"%s\"", a->port,
              (line->number ? other : line)->label);
}

static void check_holds(const config_line *line, const config_line *other, findings *found)
{
    bool same_bounds =
        line->hold.max_age == other->hold.max_age && line->hold.max_bytes == other->hold.max_bytes;
    for (size_t i = 0; !same_bounds && i < line->access.hold_for_count; i++)
        if (config_line_has_cursor(other, PQ_CURSOR_SUBSCRIBER, line->access.hold_for[i]))
            ERROR(line, "the hold for %s has another hold-max= at %s:%u", line->access.hold_for[i],
                  other->file, other->number);
}

/* An upstream has one hold for a name, and it would pass what only the other line selects. */
static void check_requests(const config_line *line, const config_line *other, findings *found)
{
    const config_link *a = &line->link, *b = &other->link;
    bool held = (a->need_hold && b->need_hold) || a->share.of || b->share.of;
    if (held && same_text(a->name, b->name) && endpoints_equal(&a->peer, &b->peer))
        ERROR(line,
              "this line and %s:%u would share the upstream's hold for %s: join them, or give each "
              "its own name=, and list both in the upstream's hold-for=",
              other->file, other->number, a->name);
}

/* Whether `other` always fits before `line`. A line with a hold applies wherever it stands. */
static bool hides(const config_line *other, const config_line *line)
{
    const config_access *first = &other->access, *later = &line->access;
    return other->kind == CONFIG_ALLOW && !later->hold_for_count &&
           feed_set_covers(&other->feed_set, &line->feed_set) &&
           host_rule_covers(first->host, later->host) &&
           (!first->key.set || !memcmp(&first->key, &later->key, sizeof first->key));
}

static void check_allow_decides(const config *settings, const config_line *line, findings *found)
{
    const config_line *other = settings->lines;
    while (other < line && !hides(other, line))
        other++;
    if (other < line)
        WARNING(line,
                "this line can never decide, since %s:%u comes first and has its hosts and feeds: "
                "put it before that one, or join them",
                other->file, other->number);
}

static void check_watches(const config_line *line, const config_line *other, findings *found)
{
    if (same_text(line->watch.directory, other->watch.directory) &&
        strcasecmp(line->feeds, other->feeds) == 0)
        ERROR(line, "%s:%u watches this directory for the same feed: join the two lines",
              other->file, other->number);
}

static void check_pair(const config_line *line, const config_line *other, findings *found)
{
    check_ports(line, other, found);
    if (line->kind != other->kind)
        return;
    if (line->kind == CONFIG_ALLOW)
        check_holds(line, other, found);
    if (line->kind == CONFIG_REQUEST)
        check_requests(line, other, found);
    if (line->kind == CONFIG_MIRROR && same_text(line->text, other->text))
        WARNING(line, "this repeats the MIRROR at %s:%u", other->file, other->number);
    if (line->kind == CONFIG_WATCH)
        check_watches(line, other, found);
    if (line->kind == CONFIG_STORE && !strcmp(line->store.directory, other->store.directory) &&
        !same_text(line->store.bucket.endpoint, other->store.bucket.endpoint))
        ERROR(line,
              "%s:%u has this bucket and prefix at another endpoint, and they would share "
              "a catalogue: give one another prefix",
              other->file, other->number);
    if (line->kind == CONFIG_STORE && line->store.manifest &&
        same_text(line->store.manifest, other->store.manifest))
        ERROR(line, "%s:%u writes this manifest too: give each its own", other->file,
              other->number);
}

static void check_watch_is_held(const config *settings, const config_line *line, findings *found)
{
    bool fitting = false, proving = false, beyond_ldm = false;
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *other = &settings->lines[i];
        bool fits = other->hold.held && feed_sets_overlap(&other->feed_set, &line->feed_set);
        fitting |= fits;
        proving |= fits && other->kind != CONFIG_RULES; /* which may match no rule, or fail */
        beyond_ldm |= fits && other->kind != CONFIG_RULES && other->protocol != PROTOCOL_LDM;
    }
    if (line->watch.prune && line->watch.remove_after < 0)
        ERROR(line, "prune=yes removes the folders that remove= has emptied: add remove=");
    if (!proving && line->watch.remove_after >= 0)
        ERROR(line,
              "remove= needs a hold on %s, as proof of delivery: add hold-for=NAME to an ALLOW "
              "line, or a SEND or STORE line",
              line->feeds);
    else if (!beyond_ldm && line->watch.remove_after >= 0)
        WARNING(line, "an LDM is no proof of delivery, so remove= will take nothing: add a STORE "
                      "line, or a held link to a pqrelay");
    if (!fitting && !line->watch.unheld && line->watch.remove_after < 0)
        ERROR(line,
              "no hold covers the feed %s, so its files could leave the queue unread: add "
              "hold-for=NAME to an ALLOW line, or a SEND or STORE line, or say unheld=yes",
              line->feeds);
}

/* Whether a pattern that is tied to the start of the id keeps this one out. */
static bool anchored_apart(const char *text, const char *id)
{
    pattern *compiled = NULL;
    bool apart = text && *text == '^' && pattern_compile(text, 0, &compiled, NULL) == PQ_OK &&
                 !pattern_matches(compiled, id);
    pattern_free(compiled);
    return apart;
}

static bool leaves_out(const config_line *watch, const config_line *store, const char *folder)
{
    char *id = must_format("%s/x", folder);
    filter paths;
    bool left =
        (filter_compile(&watch->watch, &paths, NULL) == PQ_OK && filter_excuses(&paths, id)) ||
        anchored_apart(watch->watch.match, id) || anchored_apart(store->pattern, id);
    filter_free(&paths);
    free(id);
    return left;
}

/* In the directory itself, and under its own id, a file only meets itself. */
static void check_watch_for_loops(const config_line *line, const config_line *store,
                                  findings *found)
{
    char *below = path_inside(line->watch.directory, store->store.directory);
    if (!below)
        return;
    if (*below ? !leaves_out(line, store, below) : strcmp(store->store.layout, "%id") != 0)
        ERROR(line,
              "%s:%u stores this feed inside this directory, so files would go round for ever: "
              "store them elsewhere, or leave that folder out with ignore=",
              store->file, store->number);
    else if (!*below && line->watch.remove_after >= 0)
        WARNING(line, "%s:%u makes this directory an archive, from which remove= takes nothing",
                store->file, store->number);
    free(below);
}

static void check_mirror(const config *settings, const config_line *line, findings *found)
{
    bool fills = false;
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *other = &settings->lines[i];
        if (other->kind == CONFIG_LISTEN &&
            endpoints_equal(&other->listen.address, &line->link.peer))
            WARNING(line, "this is the relay's own address: name another relay");
        fills |= config_mirror_fills(line, other);
    }
    if (!fills)
        ERROR(line, "MIRROR fills archives, and no STORE line takes %s: add one", line->feeds);
}

static void check_part(const config *settings, const config_line *line, findings *found)
{
    for (const config_line *other = settings->lines; other < settings->lines + settings->line_count;
         other++)
        if (other->kind == CONFIG_STORE && other->store.on_set.text &&
            feed_sets_overlap(&other->feed_set, &line->feed_set))
            ERROR(line,
                  "part= divides a set's files among relays, so on-set= at %s:%u would never run: "
                  "request that feed whole",
                  other->file, other->number);
}

static void check_line(const config *settings, const config_line *line, findings *found)
{
    if (line->kind == CONFIG_WATCH) {
        check_watch_is_held(settings, line, found);
        for (const config_line *other = settings->lines;
             other < settings->lines + settings->line_count; other++)
            if (other->kind == CONFIG_STORE && !config_is_bucket(other->store.directory) &&
                feed_sets_overlap(&other->feed_set, &line->feed_set))
                check_watch_for_loops(line, other, found);
        if (line->watch.confirm.next_hop && line->watch.remove_after >= 0 &&
            line->watch.signing != PQ_SIGN_DEFAULT)
            ERROR(line, "with this signature= the next hop acknowledges files that it drops as "
                        "duplicates, so remove= would destroy them: leave out confirm=next-hop");
        if (path_below(line->watch.directory, settings->queue))
            ERROR(line, "the queue %s is inside the watched directory: move it", settings->queue);
    }
    if (line->kind == CONFIG_MIRROR)
        check_mirror(settings, line, found);
    if (line->kind == CONFIG_REQUEST && line->link.share.of > 1)
        check_part(settings, line, found);
    if (line->kind == CONFIG_ALLOW)
        check_allow_decides(settings, line, found);
    if ((line->kind == CONFIG_ALLOW || line->kind == CONFIG_ACCEPT) && line->access.key.set &&
        !settings->key_file)
        WARNING(line, "without a KEY line nothing is encrypted, so a line with key= never matches");
}

void config_cross_check(config *settings, bool complete, findings *found)
{
    size_t count = settings->line_count, cursors = 0;
    settings->line_count = 0;
    for (size_t i = 0; i < count; i++) {
        config_line *line = &settings->lines[settings->line_count];
        memmove(line, &settings->lines[i], sizeof *line);
        config_name_line(settings, line);
        if (!check_cursor(settings, line, found)) {
            config_line_free(line);
            continue;
        }
        settings->line_count++;
        for (unsigned j = 0, errors = found->errors;
             &settings->lines[j] < line && errors == found->errors; j++)
            check_pair(line, &settings->lines[j], found);
        cursors += line->kind == CONFIG_ALLOW ? line->access.hold_for_count : line->cursor != NULL;
    }
    if (cursors > PQ_CURSORS) {
        found_error(found, settings->path, 0, "%zu holds and positions; a queue has room for %d",
                    cursors, PQ_CURSORS);
        return; /* what follows asks the disk about each pair of a WATCH and a STORE */
    }
    for (size_t i = 0; complete && i < settings->line_count; i++)
        check_line(settings, &settings->lines[i], found);
}
