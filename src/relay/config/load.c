/* Reads a config file and those that it includes, statement by statement. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "base/lines.h"
#include "base/text.h"
#include "pq/inspect.h"
#include "product/pattern.h"
#include "relay/common/path.h"
#include "relay/config/cross_check.h"
#include "relay/config/directives.h"
#include "relay/config/ldm/home.h"
#include "relay/config/protocol.h"

#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINES_MOST = 4096, FILES_MOST = 1024, DEPTH_MOST = 16, ERRORS_MOST = 200 };

typedef struct loader {
    config *settings;
    findings *found;
    size_t capacity;
    unsigned files, depth, errors_before;
    struct stat open_files[DEPTH_MOST];
    bool given_up;
} loader;

#define AT(member) offsetof(config, member)
#define FIELDS(...) ((const field[]){__VA_ARGS__, {0}})

/* The directives that are no config_line. */
enum {
    SETTING_NAME,
    SETTING_QUEUE,
    SETTING_KEY,
    SETTING_PROTOCOL,
    SETTING_INCLUDE,
    SETTING_MULTICAST
};
static const syntax setting_forms[] = {
    {"NAME", "name", 1, FIELDS({"name", FIELD_NAME, AT(name)}), NULL},
    {"QUEUE", "path", 1, FIELDS({"path", FIELD_PATH, AT(queue)}),
     FIELDS({"size", FIELD_SIZE, AT(limits.size)}, {"slots", FIELD_COUNT, AT(limits.slots)},
            {"max-product", FIELD_SIZE, AT(limits.max_product)},
            {"history", FIELD_COUNT, AT(limits.history)})},
    {"KEY", "secret-key-file", 1, FIELDS({"file", FIELD_PATH, AT(key_file)}), NULL},
    {"PROTOCOL", "usw|ldm", 1, FIELDS({"protocol", FIELD_PROTOCOL, AT(protocol)}), NULL},
    {"INCLUDE", "file", 1, FIELDS({"file", FIELD_PATH, 0}), NULL},
    {"MULTICAST", NULL, 0, NULL, NULL},
    {"RECEIVE", NULL, 0, NULL, NULL},
};

static const syntax *form_at(size_t index)
{
    return index < COUNT_OF(setting_forms) ? &setting_forms[index]
                                           : directive_syntax(index - COUNT_OF(setting_forms));
}

/* The index for form_at(), which gives NULL if the word is no keyword. */
static size_t find_keyword(const char *word, size_t length)
{
    if (length == 4 && strncasecmp(word, "POLL", length) == 0)
        return COUNT_OF(setting_forms) + CONFIG_REQUEST;
    size_t index = 0;
    for (const syntax *form; (form = form_at(index)); index++)
        if (strlen(form->keyword) == length && strncasecmp(form->keyword, word, length) == 0)
            break;
    return index;
}

static size_t keyword_of(const statement *said)
{
    return find_keyword(said->words->text, said->words->key ? 0 : strlen(said->words->text));
}

static void complain_of_keyword(statement *said)
{
    const statement_word *word = said->words;
    if (word->key) {
        statement_error(said, NULL, "%s= is no directive: indent a line to continue the one above",
                        word->key);
        return;
    }
    const syntax *form;
    for (size_t i = 0; (form = form_at(i)) && text_distance(form->keyword, word->text) > 2; i++)
        continue;
    if (form && strlen(word->text) > 2)
        statement_error(said, NULL, "unknown directive \"%s\" (did you mean %s?)", word->text,
                        form->keyword);
    else
        statement_error(said, NULL, "unknown directive \"%s\"", word->text);
}

static void read_file(loader *load, const char *path, statement *including);

static void include(loader *load, statement *said)
{
    char *path = NULL;
    free(syntax_apply(&setting_forms[SETTING_INCLUDE], said, (void *)&path));
    if (!said->broken)
        read_file(load, path, said);
    free(path);
}

static void take_setting(config *settings, statement *said, size_t which)
{
    const char *earlier[] = {settings->name, settings->queue, settings->key_file,
                             settings->protocol ? protocol_name(settings->protocol) : NULL};
    if (earlier[which]) {
        statement_error(said, NULL, "a second %s line (the first says %s)",
                        setting_forms[which].keyword, earlier[which]);
        return;
    }
    free(syntax_apply(&setting_forms[which], said, settings));
    pq_limits limits = settings->limits;
    pq_error error;
    if (which == SETTING_QUEUE && !said->broken && pq_limits_resolve(&limits, &error) != PQ_OK)
        statement_error(said, NULL, "%s", error.message);
    if (which == SETTING_PROTOCOL && settings->protocol == PROTOCOL_NGAS)
        statement_error(said, NULL, "ngas cannot be the default: say protocol=ngas on its lines");
    if (which == SETTING_KEY && settings->key_file) {
        settings->key_named_in = must_copy(said->file);
        settings->key_named_at = said->words->line;
        key_read(settings->key_file, &settings->secret, NULL);
    }
}

static void doubt_patterns(statement *said, const config_line *line)
{
    bool watch = line->kind == CONFIG_WATCH;
    const char *texts[] = {line->pattern,
                           line->kind == CONFIG_ALLOW ? line->access.not_pattern : NULL,
                           watch ? line->watch.match : NULL, watch ? line->watch.ignore : NULL};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *doubt = pattern_doubt(texts[i]);
        if (doubt)
            statement_warning(said, NULL, "%s", doubt);
    }
}

static void take_line(loader *load, statement *said, config_kind kind)
{
    config *settings = load->settings;
    /* The LISTEN that is implied has no line, and does not count. */
    if (settings->line_count == LINES_MOST && said->words->line) {
        statement_error(said, NULL, "more than %d directives", LINES_MOST);
        load->given_up = true;
        return;
    }
    if (settings->line_count == load->capacity) {
        load->capacity = 2 * load->capacity + 8;
        settings->lines = must_resize(settings->lines, load->capacity, sizeof *settings->lines);
    }
    if (directive_parse(kind, said, &settings->lines[settings->line_count]))
        doubt_patterns(said, &settings->lines[settings->line_count++]);
}

static void take_statement(loader *load, statement *said)
{
    if (said->count && !said->broken) {
        size_t index = keyword_of(said);
        if (!form_at(index))
            complain_of_keyword(said);
        else if (index >= COUNT_OF(setting_forms))
            take_line(load, said, (config_kind)(index - COUNT_OF(setting_forms)));
        else if (index >= SETTING_MULTICAST)
            statement_warning(said, NULL, "%s is LDM-7's, and is ignored", form_at(index)->keyword);
        else if (index == SETTING_INCLUDE)
            include(load, said);
        else
            take_setting(load->settings, said, index);
    }
    statement_clear(said);
    if (!load->given_up && load->found->errors - load->errors_before >= ERRORS_MOST) {
        found_error(load->found, said->file, 0, "too many errors: is this a config file?");
        load->given_up = true;
    }
}

/* An indented line continues a statement. So, as in LDM, does one at the margin that can only be
 * more operands. A keyword after a whole statement starts another, even if it is indented. */
static bool continues(const statement *said, const char *line)
{
    const syntax *form = said->count ? form_at(keyword_of(said)) : NULL;
    const char *word = line + strspn(line, " \t");
    bool keyword = form_at(find_keyword(word, strcspn(word, " \t"))) != NULL;
    bool lacking = form && said->count <= form->required;
    if (word > line)
        return said->count && (!keyword || lacking);
    return form && !keyword && (lacking || *word == '"');
}

static bool enter_file(loader *load, const char *path, line_reader **lines, pq_error *error)
{
    struct stat status = {0};
    if (load->depth == DEPTH_MOST || ++load->files > FILES_MOST) {
        error_fill(error, PQ_INVALID, "more than %d files, or %d levels", FILES_MOST, DEPTH_MOST);
        load->given_up = true;
        return false;
    }
    for (unsigned i = 0; i < load->depth && stat(path, &status) == 0; i++) {
        if (status.st_dev == load->open_files[i].st_dev &&
            status.st_ino == load->open_files[i].st_ino) {
            error_fill(error, PQ_INVALID, "%s includes itself", path);
            return false;
        }
    }
    if (lines_open(path, lines, error) != PQ_OK)
        return false;
    stat(path, &load->open_files[load->depth++]);
    return true;
}

static void read_file(loader *load, const char *path, statement *including)
{
    line_reader *lines;
    pq_error error;
    if (!enter_file(load, path, &lines, &error)) {
        if (including)
            statement_error(including, NULL, "cannot include: %s", error.message);
        else
            found_error(load->found, NULL, 0, "%s", error.message);
        return;
    }
    char *folder = path_folder_of(path);
    statement said = {.file = path,
                      .folder = folder ? folder : "/",
                      .home = load->settings->home,
                      .found = load->found};
    for (char *line; !load->given_up && (line = lines_next(lines));) {
        const char *first = line + strspn(line, " \t");
        if (!*first || *first == '#')
            continue;
        if (!continues(&said, line))
            take_statement(load, &said);
        statement_add_line(&said, line, lines_number(lines));
    }
    if (load->given_up)
        statement_clear(&said);
    take_statement(load, &said);
    lines_close(lines);
    free(folder);
    load->depth--;
}

static void take_home_defaults(config *settings, const ldm_home *home)
{
    if (!settings->queue) {
        settings->queue = home_queue_for(home->ldm_queue);
        settings->limits = home->limits;
    }
    if (!settings->name)
        settings->name = must_copy(home->host_name);
    if (!settings->protocol)
        settings->protocol = PROTOCOL_LDM;
}

/* A home goes on serving LDMs when it gains a listener in another protocol. */
static bool lacks_listener(const config *settings)
{
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++)
        if (line->kind == CONFIG_LISTEN &&
            (!settings->home || !line->protocol || line->protocol == settings->protocol))
            return false;
    return config_has(settings, CONFIG_ALLOW) || config_has(settings, CONFIG_ACCEPT);
}

static void add_listener(loader *load, const char *path)
{
    const ldm_home *home = load->settings->home;
    char *line = must_format("LISTEN %s", home ? home->address.host : "*");
    statement said = {.file = path, .folder = "/", .found = load->found};
    statement_add_line(&said, line, 0);
    take_statement(load, &said);
    free(line);
}

static void add_defaults(loader *load, const char *path)
{
    config *settings = load->settings;
    char *folder = path_folder_of(path);
    settings->path = folder ? path_resolve(folder, basename(path)) : must_copy(path);
    settings->queue_given = settings->queue != NULL;
    if (settings->home)
        take_home_defaults(settings, settings->home);
    if (!settings->queue)
        settings->queue = path_resolve(folder ? folder : "/", "pqrelay.queue");
    free(folder);
    if (!settings->name) {
        char host[HOST_NAME_MAX + 1] = "localhost";
        gethostname(host, sizeof host - 1);
        settings->name = must_copy(host);
    }
    if (lacks_listener(settings))
        add_listener(load, path);
}

static bool has_queue_line(const char *path)
{
    loader load = {.settings = must_alloc(1, sizeof(config)), .found = &(findings){.quiet = true}};
    read_file(&load, path, NULL);
    bool has = load.settings->queue != NULL;
    config_free(load.settings);
    return has;
}

/* LDM has no QUEUE line, so a config with one is our own, wherever it stands. */
static void find_home(loader *load, const char *path)
{
    ldm_home *home;
    bool named;
    pq_error error;
    pq_status status = home_of_config(path, &home, &named, &error);
    if (!named && (home || status != PQ_OK) && has_queue_line(path)) {
        home_free(home);
        return;
    }
    load->settings->home = home;
    if (status != PQ_OK)
        found_error(load->found, NULL, 0, "%s", error.message);
}

config *config_read(const char *path, findings *found)
{
    loader load = {
        .settings = must_alloc(1, sizeof(config)), .found = found, .errors_before = found->errors};
    load.settings->lines = must_alloc(1, sizeof(config_line)); /* loops add to it, so not NULL */
    findings_begin(found);
    find_home(&load, path);
    read_file(&load, path, NULL);
    add_defaults(&load, path);
    config_settle_protocols(load.settings, found);
    config_cross_check(load.settings, found->errors == load.errors_before, found);
    findings_end(found);
    return load.settings;
}

config *config_load(const char *path, findings *found)
{
    unsigned errors = found->errors;
    config *settings = config_read(path, found);
    if (found->errors == errors)
        return settings;
    config_free(settings);
    return NULL;
}
