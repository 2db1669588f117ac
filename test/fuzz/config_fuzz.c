/* A config file. One that loads must mean the same when it is saved with a BOM and CRLF. */
#include "fuzz.h"

#include "base/alloc.h"
#include "base/io.h"
#include "relay/config/config.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static config *load(const void *text, size_t size)
{
    int fd = memfd_create("config", 0);
    write_all(fd, text, size);
    char *path = must_format("/proc/self/fd/%d", fd);
    config *settings = config_load(path, &(findings){.quiet = true});
    free(path);
    close(fd);
    return settings;
}

/* Those lines would read this machine's files. */
static bool names_files(const uint8_t *data, size_t size)
{
    char *text = must_format("%.*s", (int)size, (const char *)data);
    bool does = strcasestr(text, "include");
    for (const char *key = text; !does && (key = strcasestr(key, "key")); key++)
        does = key[strlen("key")] != '=';
    free(text);
    return does;
}

static void question(const config *settings)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        assert(!line->cursor || config_line_is_called(line, line->label));
        if (line->kind == CONFIG_ALLOW || line->kind == CONFIG_ACCEPT)
            host_rule_matches(line->access.host, "192.0.2.7", "hub.example.org");
    }
}

static config *load_as_from_windows(const uint8_t *data, size_t size)
{
    char *text = NULL;
    size_t length = 0;
    FILE *saved = must_open_text(&text, &length);
    fputs("\xef\xbb\xbf", saved);
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            fputc('\r', saved);
        fputc(data[i], saved);
    }
    fclose(saved);
    config *settings = load(text, length);
    free(text);
    return settings;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    config *plain = size && !names_files(data, size) ? load(data, size) : NULL;
    if (plain)
        question(plain);
    if (plain && data[0] != 0xef && !memchr(data, '\r', size)) {
        config *other = load_as_from_windows(data, size);
        assert(other && config_fingerprint(other) == config_fingerprint(plain));
        config_free(other);
    }
    config_free(plain);
    return 0;
}
