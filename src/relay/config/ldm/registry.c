#include "relay/config/ldm/registry.h"

#include "base/alloc.h"
#include "base/io.h"

#include <errno.h>
#include <expat.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLANKS " \t\r\n"

enum { FILE_MAX = 256 * 1024, PATH_SIZE = 256, TEXT_SIZE = 8192 };

typedef struct parse {
    XML_Parser parser;
    registry *into;
    const char *fault;
    char path[PATH_SIZE]; /* of the open element, from the root's own name */
    char text[TEXT_SIZE];
    size_t length;
    bool leaf;
} parse;

static void give_up(parse *state, const char *fault)
{
    state->fault = fault;
    XML_StopParser(state->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    parse *state = context;
    size_t used = strlen(state->path), room = sizeof state->path - used;
    if ((size_t)snprintf(state->path + used, room, "/%s", name) >= room)
        give_up(state, "a path is over 255 bytes");
    state->length = 0;
    state->leaf = true;
}

static void on_text(void *context, const char *text, int length)
{
    parse *state = context;
    if (!state->leaf)
        return;
    if ((size_t)length >= sizeof state->text - state->length) {
        give_up(state, "a value is over 8,191 bytes");
        return;
    }
    memcpy(state->text + state->length, text, (size_t)length);
    state->length += (size_t)length;
}

static void on_end(void *context, const char *name)
{
    (void)name;
    parse *state = context;
    if (state->fault)
        return;
    const char *path = strchr(state->path + 1, '/');
    while (state->length && strchr(BLANKS, state->text[state->length - 1]))
        state->length--;
    state->text[state->length] = '\0';
    if (state->leaf && path) {
        registry *into = state->into;
        if (!(into->count & (into->count + 1)))
            into->values = must_resize(into->values, 2 * into->count + 1, sizeof *into->values);
        into->values[into->count++] =
            (registry_value){must_copy(path), must_copy(state->text + strspn(state->text, BLANKS))};
    }
    state->leaf = false;
    *strrchr(state->path, '/') = '\0';
}

static pq_status parse_text(const char *file, const char *text, int size, registry *into,
                            pq_error *error)
{
    parse state = {.parser = XML_ParserCreate(NULL), .into = into};
    if (!state.parser)
        return error_system(error, "cannot read %s", file);
    XML_SetUserData(state.parser, &state);
    XML_SetElementHandler(state.parser, on_start, on_end);
    XML_SetCharacterDataHandler(state.parser, on_text);
    pq_status status = PQ_OK;
    if (XML_Parse(state.parser, text, size, XML_TRUE) != XML_STATUS_OK) {
        status =
            error_set(error, PQ_INVALID, "%s:%lu: %s", file, XML_GetCurrentLineNumber(state.parser),
                      state.fault ? state.fault : XML_ErrorString(XML_GetErrorCode(state.parser)));
        registry_clear(into);
    }
    XML_ParserFree(state.parser);
    return status;
}

pq_status registry_read(const char *file, registry *into, pq_error *error)
{
    *into = (registry){0};
    int fd = open(file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return error_set(error, PQ_NOT_FOUND, "there is no registry %s", file);
    if (fd < 0)
        return error_system(error, "cannot read %s", file);
    char *text = must_alloc(FILE_MAX + 1, 1);
    ssize_t size = read_full(fd, text, FILE_MAX + 1);
    pq_status status = size < 0          ? error_system(error, "cannot read %s", file)
                       : size > FILE_MAX ? error_set(error, PQ_INVALID, "%s is over 256 KiB", file)
                                         : parse_text(file, text, (int)size, into, error);
    free(text);
    close(fd);
    return status;
}

void registry_clear(registry *values)
{
    for (size_t i = 0; i < values->count; i++) {
        free(values->values[i].path);
        free(values->values[i].text);
    }
    free(values->values);
    *values = (registry){0};
}

const char *registry_find(const registry *values, const char *path)
{
    for (size_t i = 0; i < values->count; i++)
        if (strcmp(values->values[i].path, path) == 0)
            return values->values[i].text;
    return NULL;
}
