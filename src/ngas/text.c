#include "ngas/text.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { NAME_MOST = 200 };

bool ngas_is_among(const char *word, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + !!words[length])
        if (strncmp(word, words, length) == 0 && !word[length])
            return true;
    return false;
}

bool ngas_parse_integer(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return end != text && !end[strspn(end, " \t")] && !errno;
}

shown ngas_date(int64_t time)
{
    shown out;
    struct tm parts;
    time = MIN(MAX(time, 0), DAY * 365 * 8000);
    gmtime_r(&(time_t){time / SECOND}, &parts);
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + length, sizeof out.text - length, ".%03d",
             (int)(time % SECOND / MILLISECOND));
    return out;
}

uint32_t ngas_next_character(const char **text)
{
    uint32_t character = (uint8_t) * *text;
    size_t size = character < 0xc0 ? 1 : character < 0xe0 ? 2 : character < 0xf0 ? 3 : 4;
    char sequence[5];
    if (size > 1)
        text_copy(sequence, size + 1, *text);
    if (size == 1 || !text_is_utf8(sequence)) {
        ++*text;
        return character;
    }
    character &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++)
        character = character << 6 | ((uint8_t)sequence[i] & 0x3fU);
    *text += size;
    return character;
}

char *ngas_to_utf8(const char *text)
{
    if (text_is_utf8(text))
        return must_copy(text);
    uint8_t *copy = must_alloc(strlen(text) + 1, 2), *to = copy;
    for (const uint8_t *from = (const uint8_t *)text; *from; from++) {
        if (*from >= 0x80)
            *to++ = 0xc0 | *from >> 6;
        *to++ = *from >= 0x80 ? *from & 0xbf : *from;
    }
    return (char *)copy;
}

bool ngas_is_printable_ascii(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

ngas_name ngas_download_name(const char *id)
{
    ngas_name name = {0};
    const char *slash = strrchr(id, '/'), *from = slash ? slash + 1 : id;
    for (size_t length = 0; *from && length < NAME_MOST; length++) {
        uint32_t character = ngas_next_character(&from);
        bool plain = character >= ' ' && character <= '~' && !strchr("\"%';=\\", (int)character);
        name.text[length] = (char)(plain ? character : '_');
    }
    if (!name.text[strspn(name.text, ". ")])
        text_copy(name.text, sizeof name.text, "file");
    return name;
}

/* NGAS adds ".bin" to a name that lacks it, so "a" would meet "a.bin", and "a.b.bin" "a.b". */
ngas_name ngas_upload_name(const char *id)
{
    ngas_name name = ngas_download_name(id), unique;
    const char *first = strchr(id, '.'), *bin = strstr(id, ".bin");
    if (!strcmp(name.text, id) && !strpbrk(id, " +?&#:") && first && (!bin || bin == first) &&
        (!bin || !bin[strlen(".bin")]))
        return name;
    for (char *at = name.text; (at = strpbrk(at, " +?&#:"));)
        *at = '_';
    snprintf(unique.text, sizeof unique.text, "%016" PRIx64 "-%.200s", checksum_of(id, strlen(id)),
             name.text);
    return unique;
}
