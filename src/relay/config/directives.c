#include "relay/config/directives.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "product/pattern.h"
#include "relay/config/bucket.h"
#include "relay/config/exec.h"
#include "relay/config/filter.h"

#include <stdlib.h>

#define AT(member) offsetof(config_line, member)
#define FIELDS(...) ((const field[]){__VA_ARGS__, {0}})

/* clang-format off */
#define FEEDS {"feeds", FIELD_FEEDS, 0}
#define PATTERN {"pattern", FIELD_PATTERN, AT(pattern)}
#define NAME {"name", FIELD_NAME, AT(given_name)}
#define FROM {"from", FIELD_FROM, AT(from)}
#define HOLD {"hold", FIELD_YES_NO, AT(hold.held)}
#define HOLD_MAX {"hold-max", FIELD_HOLD_MAX, AT(hold)}
#define PROTOCOL {"protocol", FIELD_PROTOCOL, AT(protocol)}
#define LDM_FEED {"ldm-feed", FIELD_LDM_FEED, AT(ldm_feed)}
#define ACCESS_HOST {"host", FIELD_HOST_RULE, AT(access.host)}
#define ACCESS_KEY {"key", FIELD_KEY, AT(access.key)}
#define LINK_HOST {"host", FIELD_PEER, AT(link.peer)}
#define LINK_OPTIONS NAME, \
    {"key", FIELD_KEY, AT(link.key)}, \
    {"streams", FIELD_STREAMS, AT(link.streams)}, \
    {"compress", FIELD_COMPRESS, AT(link.compress)}, \
    {"rate", FIELD_RATE, AT(link.rate)}, \
    {"timeout", FIELD_PERIOD, AT(link.timeout)}

static const syntax forms[] = {
    [CONFIG_LISTEN] = {"LISTEN", "address:port", 1,
        FIELDS({"address", FIELD_LISTENER, AT(listen.address)}),
        FIELDS(PROTOCOL, LDM_FEED, {"plain", FIELD_YES_NO, AT(listen.plain)},
               {"feed", FIELD_FEED, 0},
               {"unheld", FIELD_YES_NO, AT(listen.unheld)},
               {"users", FIELD_PATH, AT(listen.users)})},
    [CONFIG_ALLOW] = {"ALLOW", "feeds host [\"ok-pattern\" [\"not-pattern\"]]", 2,
        FIELDS(FEEDS, ACCESS_HOST, PATTERN, {"not", FIELD_PATTERN, AT(access.not_pattern)}),
        FIELDS(ACCESS_KEY, HOLD_MAX, LDM_FEED,
               {"hold-for", FIELD_HOLD_FOR, AT(access)},
               {"archive", FIELD_YES_NO, AT(access.archive)},
               {"rate", FIELD_RATE, AT(access.rate)})},
    [CONFIG_ACCEPT] = {"ACCEPT", "feeds \"pattern\" host", 3,
        FIELDS(FEEDS, PATTERN, ACCESS_HOST),
        FIELDS(ACCESS_KEY)},
    [CONFIG_REQUEST] = {"REQUEST", "feeds \"pattern\" host[:port]", 3,
        FIELDS(FEEDS, PATTERN, LINK_HOST, {"role", FIELD_IGNORED, 0}),
        FIELDS(LINK_OPTIONS, PROTOCOL, FROM, {"hold", FIELD_YES_NO, AT(link.need_hold)},
               {"part", FIELD_PART, AT(link.share)})},
    [CONFIG_SEND] = {"SEND", "feeds \"pattern\" host[:port]", 3,
        FIELDS(FEEDS, PATTERN, LINK_HOST),
        FIELDS(LINK_OPTIONS, PROTOCOL, LDM_FEED, FROM, HOLD, HOLD_MAX,
               {"credentials", FIELD_PATH, AT(link.credentials)})},
    [CONFIG_WATCH] = {"WATCH", "feed directory", 2,
        FIELDS({"feed", FIELD_FEED, 0}, {"directory", FIELD_PATH, AT(watch.directory)}),
        FIELDS(FROM,
               {"match", FIELD_PATTERN, AT(watch.match)},
               {"ignore", FIELD_PATTERN, AT(watch.ignore)},
               {"marker", FIELD_TEXT, AT(watch.marker)},
               {"settle", FIELD_DURATION, AT(watch.settle)},
               {"quiet", FIELD_DURATION, AT(watch.quiet)},
               {"rescan", FIELD_PERIOD, AT(watch.rescan)},
               {"remove", FIELD_DURATION, AT(watch.remove_after)},
               {"confirm", FIELD_CONFIRM, AT(watch.confirm)},
               {"prune", FIELD_YES_NO, AT(watch.prune)},
               {"split", FIELD_SIZE, AT(watch.split)},
               {"digest", FIELD_DIGEST, AT(watch.digest_kind)},
               {"signature", FIELD_SIGNING, AT(watch.signing)},
               {"unheld", FIELD_YES_NO, AT(watch.unheld)})},
    [CONFIG_STORE] = {"STORE", "feeds \"pattern\" directory", 3,
        FIELDS(FEEDS, PATTERN, {"directory", FIELD_ARCHIVE, AT(store.directory)}),
        FIELDS(NAME, FROM, HOLD, HOLD_MAX,
               {"layout", FIELD_LAYOUT, AT(store.layout)},
               {"mode", FIELD_MODE, AT(store.mode)},
               {"versions", FIELD_VERSIONS, AT(store.versions)},
               {"audit", FIELD_PERIOD, AT(store.audit)},
               {"audit-rate", FIELD_RATE, AT(store.audit_rate)},
               {"on-file", FIELD_TEXT, AT(store.on_file.text)},
               {"on-set", FIELD_TEXT, AT(store.on_set.text)},
               {"endpoint", FIELD_TEXT, AT(store.bucket.endpoint)},
               {"region", FIELD_NAME, AT(store.bucket.region)},
               {"credentials", FIELD_PATH, AT(store.bucket.credentials)},
               {"ca", FIELD_PATH, AT(store.bucket.ca)},
               {"manifest", FIELD_PATH, AT(store.manifest)})},
    [CONFIG_RULES] = {"RULES", "file", 1,
        FIELDS({"file", FIELD_PATH, AT(rules.file)}),
        FIELDS(NAME, FROM, HOLD, HOLD_MAX, PATTERN,
               {"feed", FIELD_FEEDS, 0},
               {"dir", FIELD_PATH, AT(rules.directory)},
               {"timeout", FIELD_PERIOD, AT(rules.timeout)},
               {"retry", FIELD_RETRY, AT(rules.retry)},
               {"children", FIELD_CHILDREN, AT(rules.children)},
               {"ldm-words", FIELD_YES_NO, AT(rules.ldm_words)})},
    [CONFIG_EXEC] = {"EXEC", "\"command\"", 1,
        FIELDS({"command", FIELD_TEXT, AT(label)}),
        NULL},
    [CONFIG_HTTP] = {"HTTP", "address:port", 1,
        FIELDS({"address", FIELD_ADDRESS, AT(http.address)}),
        FIELDS({"opentsdb", FIELD_ADDRESS, AT(http.opentsdb)})},
    [CONFIG_PROBE] = {"PROBE", "host[:port]", 1,
        FIELDS({"host", FIELD_PEER, AT(probe.peer)}),
        FIELDS({"every", FIELD_PERIOD, AT(probe.every)}, {"key", FIELD_KEY, AT(probe.key)})},
    [CONFIG_MIRROR] = {"MIRROR", "feeds \"pattern\" host[:port]", 3,
        FIELDS(FEEDS, PATTERN, LINK_HOST),
        FIELDS(LINK_OPTIONS, {"every", FIELD_PERIOD, AT(link.every)})},
};
/* clang-format on */

const syntax *directive_syntax(size_t kind)
{
    return kind < COUNT_OF(forms) ? &forms[kind] : NULL;
}

static void set_defaults(const statement *said, config_line *line)
{
    line->hold.held = line->kind == CONFIG_SEND || line->kind == CONFIG_STORE;
    if (config_is_link(line)) {
        line->link.timeout = 30 * SECOND;
        line->link.every = DAY;
    } else if (line->kind == CONFIG_WATCH) {
        line->watch.settle = 5 * SECOND;
        line->watch.remove_after = -1;
    } else if (line->kind == CONFIG_STORE) {
        line->store.command_directory = must_copy(said->folder);
        line->store.layout = must_copy("%id");
    } else if (line->kind == CONFIG_RULES) {
        line->feeds = must_copy("ANY");
        feed_set_parse(line->feeds, &line->feed_set, NULL);
        line->from.kind = FROM_NOW;
        line->rules.directory = must_copy(said->folder);
        line->rules.timeout = 60 * SECOND;
        line->rules.children = 32;
    } else if (line->kind == CONFIG_PROBE) {
        line->probe.every = 6 * HOUR;
    }
}

static void check_link(statement *said, const config_line *line)
{
    pattern *compiled = NULL;
    pq_error error;
    if (!*line->pattern)
        statement_error(said, NULL, "the pattern is empty: write \".*\" for every id");
    else if (line->kind != CONFIG_SEND &&
             pattern_compile(line->pattern, PATTERN_UNTRUSTED, &compiled, &error) != PQ_OK)
        statement_error(said, NULL, "an upstream would refuse this pattern: %s", error.message);
    pattern_free(compiled);
}

static void settle_allow(statement *said, config_line *line)
{
    line->hold.held = line->access.hold_for_count > 0;
    if (line->access.not_pattern && !*line->access.not_pattern) {
        statement_warning(said, NULL, "an empty not-pattern matches, and so blocks, every id");
        free(line->access.not_pattern);
        line->access.not_pattern = must_copy("^");
    }
}

static void settle_command(statement *said, config_command *command)
{
    if (command->text)
        command->words = command_parse(said, command->text);
}

/* What no single word shows. */
static void settle(statement *said, config_line *line)
{
    if (config_is_link(line))
        check_link(said, line);
    if (line->kind == CONFIG_ALLOW)
        settle_allow(said, line);
    if (line->kind == CONFIG_STORE) {
        bucket_settle(said, &line->store);
        settle_command(said, &line->store.on_file);
        settle_command(said, &line->store.on_set);
    }
    if (line->kind == CONFIG_WATCH && line->watch.marker && !filter_can_mark(line->watch.marker))
        statement_error(said, NULL, "marker= must be a file's name, such as DONE, with no folder");
    if (line->kind == CONFIG_WATCH && line->from.kind == FROM_AGO)
        statement_error(said, NULL, "from= must be oldest or now for WATCH");
    if (!line->hold.held && (line->hold.max_age || line->hold.max_bytes))
        statement_error(said, NULL, "hold-max= bounds a hold, and this line has none: add %s",
                        line->kind == CONFIG_ALLOW ? "hold-for=NAME" : "hold=yes");
    if (line->pattern && (!*line->pattern || strcmp(line->pattern, ".*") == 0)) {
        free(line->pattern);
        line->pattern = NULL;
    }
}

/* EXEC "pqact ..." is a RULES line, and takes the same options after its command. */
static void parse_pqact(statement *said, config_line *line)
{
    syntax form = forms[CONFIG_EXEC];
    form.options = forms[CONFIG_RULES].options;
    line->kind = CONFIG_RULES;
    set_defaults(said, line);
    pqact_apply(said, form.options, line);
    char *text = syntax_apply(&form, said, line);
    line->text = must_format("%s\n%s\n%s\n%d", text, line->rules.file, line->rules.directory,
                             line->rules.ldm_words);
    free(text);
}

bool directive_parse(config_kind kind, statement *said, config_line *line)
{
    *line = (config_line){.kind = kind, .file = must_copy(said->file), .number = said->words->line};
    if (kind == CONFIG_EXEC && exec_runs(said, "pqact")) {
        parse_pqact(said, line);
    } else {
        set_defaults(said, line);
        line->text = syntax_apply(&forms[kind], said, line);
    }
    if (!said->broken)
        settle(said, line);
    bool wanted = !said->broken && (line->kind != CONFIG_EXEC || exec_apply(said, line));
    if (!wanted)
        config_line_free(line);
    return wanted;
}

void config_line_free(config_line *line)
{
    if (line->kind == CONFIG_ALLOW || line->kind == CONFIG_ACCEPT) {
        host_rule_free(line->access.host);
        free(line->access.not_pattern);
        for (size_t i = 0; i < line->access.hold_for_count; i++)
            free(line->access.hold_for[i]);
        free((void *)line->access.hold_for);
    } else if (config_is_link(line)) {
        free(line->link.name);
        free(line->link.credentials);
    } else if (line->kind == CONFIG_LISTEN) {
        free(line->listen.users);
    } else if (line->kind == CONFIG_WATCH) {
        free(line->watch.directory);
        free(line->watch.match);
        free(line->watch.marker);
        free(line->watch.ignore);
        for (size_t i = 0; i < line->watch.confirm.name_count; i++)
            free(line->watch.confirm.names[i]);
    } else if (line->kind == CONFIG_STORE) {
        free(line->store.directory);
        free(line->store.layout);
        free(line->store.bucket.endpoint);
        free(line->store.bucket.region);
        free(line->store.bucket.credentials);
        free(line->store.bucket.ca);
        free(line->store.on_file.text);
        free(line->store.on_set.text);
        command_free(line->store.on_file.words);
        command_free(line->store.on_set.words);
        free(line->store.command_directory);
        free(line->store.manifest);
    } else if (line->kind == CONFIG_RULES) {
        free(line->rules.file);
        free(line->rules.directory);
    } else if (line->kind == CONFIG_EXEC) {
        command_free(line->exec.words);
        free(line->exec.directory);
    }
    free(line->file);
    free(line->text);
    free(line->label);
    free(line->feeds);
    free(line->pattern);
    free(line->cursor);
    free(line->given_name);
}
