#include "base/text.h"

#include "base/bytes.h"

#include <ctype.h>
#include <locale.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <stdio.h>
#include <wchar.h>

void text_copy(char *to, size_t capacity, const char *from)
{
    size_t length = strnlen(from, capacity - 1);
    memmove(to, from, length);
    to[length] = '\0';
}

static locale_t utf8; /* set once; the process itself stays in the C locale */

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* The length of the character at `text`, or 0 if it is not UTF-8. */
static size_t next_character(const char *text, wchar_t *character)
{
    *character = (unsigned char)*text;
    if (*character < 0x80)
        return 1;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t before = uselocale(utf8);
    size_t length = mbrtowc(character, text, strnlen(text, 4), &(mbstate_t){0});
    uselocale(before);
    return length > 4 || *character > 0x10ffff ? 0 : length;
}

char *text_escape(char *to, size_t capacity, const char *from)
{
    size_t used = 0;
    while (*from) {
        wchar_t character;
        size_t length = next_character(from, &character);
        char escaped[5];
        const char *piece = from;
        size_t piece_length = length;
        if (length == 0 || character < 0x20 || (character >= 0x7f && character < 0xa0)) {
            snprintf(escaped, sizeof escaped, "\\x%02x", (unsigned char)*from);
            piece = *from == '\n' ? "\\n" : *from == '\t' ? "\\t" : escaped;
            piece_length = strlen(piece);
            length = 1;
        }
        if (used + piece_length >= capacity)
            break;
        memcpy(to + used, piece, piece_length);
        used += piece_length;
        from += length;
    }
    to[used] = '\0';
    return to;
}

bool text_is_utf8(const char *text)
{
    wchar_t character;
    for (size_t length; *text; text += length) {
        length = next_character(text, &character);
        if (length == 0)
            return false;
    }
    return true;
}

char *hex_encode(char *to, const void *bytes, size_t size)
{
    OPENSSL_buf2hexstr_ex(to, 2 * size + 1, NULL, bytes, size, '\0');
    to[2 * size] = '\0';
    for (size_t i = 0; i < 2 * size; i++)
        to[i] = (char)tolower(to[i]);
    return to;
}

bool hex_decode(void *to, size_t size, const char *text)
{
    return strlen(text) == 2 * size && OPENSSL_hexstr2buf_ex(to, size, NULL, text, '\0') == 1;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

unsigned text_distance(const char *a, const char *b)
{
    enum { LONGEST = 32 };
    size_t rows = strnlen(a, LONGEST), columns = strnlen(b, LONGEST);
    unsigned edits[LONGEST + 1][LONGEST + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = (unsigned)(i + j);
                continue;
            }
            unsigned best = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            best = MIN(best, MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    }
    return edits[rows][columns];
}
