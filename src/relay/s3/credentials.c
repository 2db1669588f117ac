#include "relay/s3/credentials.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/lines.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

/* A file has these names in lower case. */
static const struct {
    const char *name;
    size_t offset, size;
} fields[] = {
#define FIELD(name, member)                                                                        \
    {                                                                                              \
        name, offsetof(credentials, member), sizeof((credentials *)0)->member                      \
    }
    FIELD("AWS_ACCESS_KEY_ID", id),
    FIELD("AWS_SECRET_ACCESS_KEY", secret),
    FIELD("AWS_SESSION_TOKEN", token),
};

/* The process's own, as the environment is. */
static const char *hidden[COUNT_OF(fields)];

void credentials_hide(const config *settings)
{
    bool are_used = false;
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++)
        are_used |= line->kind == CONFIG_STORE && config_is_bucket(line->store.directory) &&
                    !line->store.bucket.credentials;
    for (size_t i = 0; are_used && i < COUNT_OF(fields); i++) {
        const char *value = getenv(fields[i].name);
        if (value)
            hidden[i] = must_copy(value);
        unsetenv(fields[i].name);
    }
}

static char *trim(char *text)
{
    char *end = strchr(text, '\0');
    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

/* It goes in a header, so it must be one printable word. */
static pq_status set_field(credentials *keys, size_t which, const char *text, pq_error *error)
{
    char *copy = must_copy(text), *value = trim(copy);
    size_t length = 0;
    while (isgraph((unsigned char)value[length]))
        length++;
    bool fits = !value[length] && length < fields[which].size;
    if (fits)
        memcpy((char *)keys + fields[which].offset, value, length + 1);
    free(copy);
    return fits ? PQ_OK
                : error_set(error, PQ_INVALID, "%s is too long, or has blanks or odd characters",
                            fields[which].name);
}

static bool opens_profile(char *line, const char *profile)
{
    line[strcspn(line, "]")] = '\0';
    char *name = trim(line + 1);
    return !strcmp(!strncmp(name, "profile ", 8) ? trim(name + 8) : name, profile);
}

static pq_status read_lines(line_reader *lines, const char *profile, credentials *keys,
                            pq_error *error)
{
    pq_status status = PQ_OK;
    bool counts = true; /* a file may have no profiles */
    for (char *line; status == PQ_OK && (line = lines_next(lines));) {
        char *value = line = trim(line);
        if (*line == '[') {
            counts = opens_profile(line, profile);
            continue;
        }
        const char *name = trim(strsep(&value, "="));
        for (size_t i = 0; counts && value && i < COUNT_OF(fields); i++)
            if (!strcasecmp(name, fields[i].name))
                status = set_field(keys, i, value, error);
    }
    return status;
}

static pq_status read_file(const char *file, credentials *keys, pq_error *error)
{
    const char *profile = getenv("AWS_PROFILE");
    profile = profile && *profile ? profile : "default";
    line_reader *lines;
    pq_status status = lines_open(file, &lines, error);
    if (status != PQ_OK)
        return status;
    status = read_lines(lines, profile, keys, error);
    lines_close(lines);
    if (status == PQ_OK && (!*keys->id || !*keys->secret))
        status = error_set(error, PQ_INVALID,
                           "[%s] lacks aws_access_key_id or aws_secret_access_key", profile);
    if (status != PQ_OK)
        error_prefix(error, "%s", file);
    return status;
}

pq_status credentials_read(const char *file, credentials *keys, pq_error *error)
{
    *keys->id = *keys->secret = *keys->token = '\0';
    if (file)
        return read_file(file, keys, error);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *value = hidden[i] ? hidden[i] : getenv(fields[i].name);
        if (value && set_field(keys, i, value, error) != PQ_OK)
            return PQ_INVALID;
    }
    if (*keys->id && *keys->secret)
        return PQ_OK;
    return error_set(error, PQ_INVALID,
                     "there are no credentials; add credentials=FILE, or set AWS_ACCESS_KEY_ID and "
                     "AWS_SECRET_ACCESS_KEY");
}
