#include "ngas/request.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "ngas/text.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <strings.h>

#define BLANKS " \t"

const char *ngas_parameter(const ngas_parameters *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++)
        if (!strcmp(all->entries[i].name, name))
            return all->entries[i].value;
    return NULL;
}

void ngas_parameters_add(ngas_parameters *all, const char *name, const char *value, size_t size)
{
    if (!size || ngas_parameter(all, name))
        return;
    if (strlen(value) != size) {
        all->fault = "a parameter has a NUL in it";
    } else if (all->count == NGAS_PARAMETERS) {
        all->fault = "there are over 64 parameters";
    } else {
        all->entries[all->count].name = must_copy(name);
        all->entries[all->count++].value = ngas_to_utf8(value);
    }
}

void ngas_parameters_free(ngas_parameters *all)
{
    for (size_t i = 0; i < all->count; i++) {
        free(all->entries[i].name);
        free(all->entries[i].value);
    }
}

/* Undoes %XX, in place. Returns the size. */
static size_t decode(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        bool coded = *from == '%' && from[1] && hex_decode(to, 1, (char[]){from[1], from[2], 0});
        if (!coded)
            *to = *from;
        from += coded ? 3 : 1;
    }
    *to = '\0';
    return (size_t)(to - text);
}

static char *trimmed(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* Cuts off the value at the start of *rest, which becomes NULL after the last. */
static char *take_value(char **rest)
{
    char *start = *rest + strspn(*rest, BLANKS);
    char *end = *start == '"' || *start == '\'' ? strchr(start + 1, *start) : NULL;
    if (!end)
        return trimmed(strsep(rest, ";"));
    *end = '\0';
    *rest = end + 1;
    return start + 1;
}

/* An NGAS that delivers puts the id last, after the filename, and neither quotes nor encodes it. */
void ngas_parameters_add_header(ngas_parameters *all, const char *header)
{
    char *copy = must_copy(header), *rest = copy;
    for (bool named = false; rest;) {
        bool has_value = rest[strcspn(rest, ";=")] == '=';
        const char *name = trimmed(strsep(&rest, ";="));
        if (!has_value)
            continue;
        if (named && !strcmp(name, "file_id") && *rest != '"') {
            ngas_parameters_add(all, name, rest, strlen(rest));
            break;
        }
        named |= !strcmp(name, "filename");
        char *value = take_value(&rest);
        ngas_parameters_add(all, name, value, decode(value));
    }
    free(copy);
}

bool ngas_command_is_unserved(const char *command)
{
    return ngas_is_among(command, "ONLINE OFFLINE INIT EXIT CONFIG LABEL REGISTER CLONE REARCHIVE "
                                  "LARCHIVE BBCPARC REMFILE REMDISK DISCARD CACHEDEL CARCHIVE "
                                  "CRETRIEVE CCREATE CAPPEND CLIST CREMOVE CDESTROY");
}

/* The C client writes %20 for the blank. */
char *ngas_basic_credentials(const char *header)
{
    char *copy = must_copy(header), *pair = must_alloc(strlen(header) + 1, 1);
    decode(copy);
    const char *coded = strncasecmp(copy, "Basic ", 6) == 0 ? trimmed(copy + 6) : "";
    bool sound = EVP_DecodeBlock((uint8_t *)pair, (const uint8_t *)coded, (int)strlen(coded)) > 0 &&
                 strchr(pair, ':');
    free(copy);
    if (sound)
        return pair;
    free(pair);
    return NULL;
}

/* UINT64_MAX if there are no digits. */
static uint64_t take_number(const char **text)
{
    return isdigit((unsigned char)**text) ? (uint64_t)strtoll(*text, (char **)text, 10)
                                          : UINT64_MAX;
}

pq_status ngas_parse_range(const char *header, uint64_t size, uint64_t *start, uint64_t *end)
{
    if (strncasecmp(header, "bytes=", 6) != 0)
        return PQ_INVALID;
    const char *at = header + 6;
    uint64_t first = take_number(&at);
    if (*at++ != '-')
        return PQ_INVALID;
    uint64_t last = take_number(&at);
    bool from_end = first == UINT64_MAX;
    if (*at || (from_end ? last == UINT64_MAX : last < first))
        return PQ_INVALID;
    *start = from_end ? size - MIN(last, size) : first;
    *end = from_end || last >= size ? size : last + 1;
    return *start < *end ? PQ_OK : PQ_END;
}
