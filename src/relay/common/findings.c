#include "relay/common/findings.h"

#include "base/alloc.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Warnings of one format that differ in their details are folded after a few. */
enum { VARIANTS_SHOWN = 3, LINES_SHOWN = 50 };

typedef struct remark {
    struct remark *next, *earlier_warning;
    char *file, *message;
    const char *format;
    bool error, varies;
    unsigned line, last_line, repeats, lines[LINES_SHOWN];
} remark;

static void print(const remark *said)
{
    char place[1024] = "", whole[4096], escaped[4096];
    if (*said->file)
        snprintf(place, sizeof place, said->line ? "%s:%u: " : "%s: ", said->file, said->line);
    snprintf(whole, sizeof whole, "%s%s%s", place, said->error ? "" : "warning: ", said->message);
    char *text;
    size_t size;
    FILE *to = must_open_text(&text, &size);
    fputs(text_escape(escaped, sizeof escaped, whole), to);
    if (said->repeats)
        fprintf(to, " (%s on %u more line%s", said->varies ? "the like" : "also", said->repeats,
                said->repeats > 1 ? "s" : "");
    for (unsigned i = 0; i < said->repeats && i < LINES_SHOWN; i++)
        fprintf(to, "%s %u", i ? "," : ":", said->lines[i]);
    fputs(said->repeats > LINES_SHOWN ? ", ...)\n" : said->repeats ? ")\n" : "\n", to);
    fclose(to);
    fputs(text, stderr);
    free(text);
}

/* The earlier warning that this one repeats; or NULL. */
static remark *find_original(const findings *found, const char *file, const char *format,
                             const char *message)
{
    remark *latest = NULL;
    unsigned variants = 0;
    for (remark *said = found->last_warning; said; said = said->earlier_warning) {
        if (said->format != format || strcmp(said->file, file) != 0)
            continue;
        if (strcmp(said->message, message) == 0)
            return said;
        if (variants++ == 0)
            latest = said;
    }
    if (variants < VARIANTS_SHOWN || strcmp(format, "%s") == 0)
        return NULL;
    latest->varies = true;
    return latest;
}

static void add_line(remark *original, unsigned line)
{
    if (line == original->last_line)
        return;
    if (original->repeats < LINES_SHOWN)
        original->lines[original->repeats] = line;
    original->repeats++;
    original->last_line = line;
}

void found_either(findings *found, bool error, const char *file, unsigned line, const char *format,
                  va_list arguments)
{
    ++*(error ? &found->errors : &found->warnings);
    if (found->quiet)
        return;
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    remark *said = !error && file && line ? find_original(found, file, format, message) : NULL;
    if (said) {
        add_line(said, line);
        return;
    }
    said = must_alloc(1, sizeof *said);
    *said = (remark){.earlier_warning = found->last_warning,
                     .file = must_copy(file ? file : ""),
                     .message = must_copy(message),
                     .format = format,
                     .error = error,
                     .line = line,
                     .last_line = line};
    findings_begin(found);
    *(found->last ? &found->last->next : &found->first) = said;
    found->last = said;
    if (!error)
        found->last_warning = said;
    findings_end(found);
}

void found_error(findings *found, const char *file, unsigned line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    found_either(found, true, file, line, format, arguments);
    va_end(arguments);
}

void found_warning(findings *found, const char *file, unsigned line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    found_either(found, false, file, line, format, arguments);
    va_end(arguments);
}

void findings_begin(findings *found)
{
    found->folding++;
}

void findings_end(findings *found)
{
    if (--found->folding)
        return;
    for (remark *said; (said = found->first); free(said)) {
        found->first = said->next;
        print(said);
        free(said->file);
        free(said->message);
    }
    found->last = found->last_warning = NULL;
}
