#include "relay/scour/entries.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lines.h"
#include "base/text.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLANKS " \t"

enum { DIGITS_MAX = 6 };

static bool add_number(const char **text, int64_t unit, int64_t *age)
{
    size_t digits = strspn(*text, "0123456789");
    if (digits == 0 || digits > DIGITS_MAX)
        return false;
    *age += strtol(*text, NULL, 10) * unit;
    *text += digits;
    return true;
}

/* D, D-hh, D-hh:mm, -hh or -hh:mm. */
static bool parse_age(const char *text, int64_t *age)
{
    *age = 0;
    if (*text != '-' && !add_number(&text, DAY, age))
        return false;
    if (!*text)
        return true;
    if (*text++ != '-' || !add_number(&text, HOUR, age))
        return false;
    return !*text || (*text++ == ':' && add_number(&text, MINUTE, age) && !*text);
}

static const char *home_of(const char *name)
{
    const char *own = getenv("HOME");
    if (!*name && own && *own)
        return own;
    const struct passwd *user = *name ? getpwnam(name) : getpwuid(getuid());
    return user ? user->pw_dir : NULL;
}

char *scour_resolve(const char *directory, const char *base)
{
    if (*directory != '~')
        return *directory == '/' ? must_copy(directory) : must_format("%s/%s", base, directory);
    const char *rest = strchrnul(directory, '/');
    char *name = must_format("%.*s", (int)(rest - directory - 1), directory + 1);
    const char *home = home_of(name);
    free(name);
    return home ? must_format("%s%s", home, rest) : NULL;
}

static bool splits_a_character(const char *glob)
{
    for (const char *at = glob; (at = strchr(at, '['));)
        for (at += 1 + strspn(at + 1, "!^]"); *at && *at != ']'; at++)
            if ((unsigned char)*at >= 128 && strchr(at, ']'))
                return text_is_utf8(glob);
    return false;
}

/* False if the line gives no entry. */
static bool read_entry(char *line, const char *path, const char *base, scour_entry *entry,
                       findings *found)
{
    char *rest;
    const char *directory = strtok_r(line, BLANKS, &rest);
    if (!directory || *directory == '#')
        return false;
    const char *age = strtok_r(NULL, BLANKS, &rest), *glob = strtok_r(NULL, BLANKS, &rest);
    const char *extra = strtok_r(NULL, BLANKS, &rest);
    if (!age || !parse_age(age, &entry->age)) {
        found_error(found, path, entry->line,
                    "bad age \"%s\": a line is DIRECTORY AGE [GLOB], with no blank in a field, and "
                    "AGE is D, D-hh, D-hh:mm, -hh or -hh:mm",
                    age ? age : "");
        return false;
    }
    if (glob && splits_a_character(glob)) {
        found_error(found, path, entry->line,
                    "brackets hold single bytes, and a character beyond ASCII has several: give "
                    "each such character a line");
        return false;
    }
    if (glob && *glob == '#')
        found_warning(found, path, entry->line,
                      "%s is taken as the glob: a comment needs a line of its own", glob);
    else if (extra)
        found_warning(found, path, entry->line, "\"%s\" is ignored: a line has one glob", extra);
    entry->directory = scour_resolve(directory, base);
    if (!entry->directory) {
        found_warning(found, path, entry->line, "%s is skipped: there is no such user", directory);
        return false;
    }
    const char *below = strchrnul(directory, '/');
    entry->home = *directory == '~' && !below[strspn(below, "/.")];
    entry->glob = must_copy(glob ? glob : "*");
    return true;
}

scour_entry *scour_entries_read(const char *path, const char *base, size_t *count, findings *found)
{
    line_reader *lines;
    pq_error error;
    *count = 0;
    if (lines_open(path, &lines, &error) != PQ_OK) {
        found_error(found, NULL, 0, "%s", error.message);
        return NULL;
    }
    scour_entry *entries = NULL;
    findings_begin(found);
    for (char *line; (line = lines_next(lines));) {
        entries = must_resize(entries, *count + 1, sizeof *entries);
        entries[*count].line = lines_number(lines);
        *count += read_entry(line, path, base, &entries[*count], found);
    }
    findings_end(found);
    lines_close(lines);
    return entries;
}

void scour_entries_free(scour_entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(entries[i].directory);
        free(entries[i].glob);
    }
    free(entries);
}
