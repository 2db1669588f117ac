#include "relay/config/naming.h"

#include "base/alloc.h"

#include <stdlib.h>

/* "SUBJECT FEEDS PATTERN". It is stored in queues, so its form is fixed. */
static char *with_selection(const char *subject, const config_line *line)
{
    char *text = must_format("%s %s%s%s", subject, line->feeds, line->pattern ? " " : "",
                             line->pattern ? line->pattern : "");
    for (char *c = text + strlen(subject) + 1, *end = c + strlen(line->feeds); c < end; c++)
        if (*c >= 'a' && *c <= 'z')
            *c = (char)(*c - 'a' + 'A');
    return text;
}

const config_line *earlier_with_cursor(const config *settings, const config_line *line)
{
    for (const config_line *other = settings->lines; other < line; other++)
        if (other->cursor && config_cursor_kind(other) == config_cursor_kind(line) &&
            !strcmp(other->cursor, line->cursor))
            return other;
    return NULL;
}

/* A position in one part says nothing of another. Takes `name`. */
static char *with_part(char *name, feed_part share)
{
    if (!share.of)
        return name;
    char *text = must_format("%s part %u/%u", name, share.number, share.of);
    free(name);
    return text;
}

static void name_link_cursor(const config *settings, config_line *line)
{
    endpoint_text peer = endpoint_show(&line->link.peer);
    line->link.name = must_copy(line->given_name ? line->given_name : settings->name);
    if (line->kind == CONFIG_MIRROR)
        return;
    if (!line->given_name) {
        line->cursor = with_part(with_selection(peer.text, line), line->link.share);
        return;
    }
    /* One name may be given to several peers. An upstream notices a position that is not its own,
     * but SEND lines that swapped cursors would skip products, so theirs always name the peer. */
    line->cursor = with_part(must_copy(line->given_name), line->link.share);
    if (line->kind == CONFIG_SEND || earlier_with_cursor(settings, line)) {
        free(line->cursor);
        line->cursor =
            with_part(must_format("%s@%s", line->given_name, peer.text), line->link.share);
    }
}

static void name_cursor(const config *settings, config_line *line)
{
    if (config_is_link(line))
        name_link_cursor(settings, line);
    else if (line->given_name)
        line->cursor = must_copy(line->given_name);
    else if (line->kind == CONFIG_STORE)
        line->cursor = must_copy(line->store.directory);
    else if (line->kind == CONFIG_RULES)
        line->cursor = with_selection(line->rules.file, line);
}

static char *plain_label(const config_line *line)
{
    switch (line->kind) {
    case CONFIG_LISTEN:
        return must_format("listen %s", endpoint_show(&line->listen.address).text);
    case CONFIG_REQUEST:
        return must_format("request %s", endpoint_show(&line->link.peer).text);
    case CONFIG_SEND:
        return must_format("send %s", endpoint_show(&line->link.peer).text);
    case CONFIG_MIRROR:
        return must_format("mirror %s", endpoint_show(&line->link.peer).text);
    case CONFIG_WATCH:
        return must_format("watch %s", line->watch.directory);
    case CONFIG_STORE:
        return must_format("store %s", line->given_name ? line->given_name : line->store.directory);
    case CONFIG_RULES:
        return must_format("rules %s", line->given_name ? line->given_name : line->rules.file);
    case CONFIG_EXEC:
        return must_format("exec %s", basename(line->exec.words[0]));
    case CONFIG_HTTP:
        return must_format("http %s", endpoint_show(&line->http.address).text);
    case CONFIG_PROBE:
        return must_format("probe %s", endpoint_show(&line->probe.peer).text);
    default:
        return must_format("%s %s:%u", line->kind == CONFIG_ALLOW ? "allow" : "accept", line->file,
                           line->number);
    }
}

static void give_label(const config *settings, config_line *line)
{
    char *plain = plain_label(line);
    size_t length = strlen(plain);
    unsigned alike = 0;
    for (const config_line *other = settings->lines; other < line; other++)
        alike += strncmp(other->label, plain, length) == 0 &&
                 (!other->label[length] || strncmp(other->label + length, " #", 2) == 0);
    free(line->label);
    line->label = alike ? must_format("%s #%u", plain, alike + 1) : must_copy(plain);
    free(plain);
}

void config_name_line(const config *settings, config_line *line)
{
    name_cursor(settings, line);
    give_label(settings, line);
}
