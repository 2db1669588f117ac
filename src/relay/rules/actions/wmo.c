#include "relay/rules/actions/wmo.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define LINE_END "\r\r\n"

enum { SHORTEST_BULLETIN = 21, TRAILER_SIZE = 4 };

/* In a shape, A is a letter, 9 a digit, X either, _ white space, and $ a CR or LF. */
static bool fits(uint8_t byte, char shape)
{
    switch (shape) {
    case 'A':
        return isalpha(byte);
    case '9':
        return isdigit(byte);
    case 'X':
        return isalnum(byte);
    case '_':
        return isspace(byte);
    case '$':
        return byte == '\r' || byte == '\n';
    default:
        return byte == (uint8_t)shape;
    }
}

static bool starts_with(span text, const char *shape)
{
    for (; *shape; shape++)
        if (text.start == text.end || !fits(*text.start++, *shape))
            return false;
    return true;
}

static bool skip(span *text, const char *shape)
{
    bool there = starts_with(*text, shape);
    text->start += there ? strlen(shape) : 0;
    return there;
}

static void skip_all(span *text, const char *shape)
{
    while (skip(text, shape))
        continue;
}

/* Moves to the "TTAAii" on the first line. */
static bool find_heading(span *text)
{
    for (; text->start < text->end && !starts_with(*text, LINE_END); text->start++)
        if (starts_with(*text, "AAAA99_") || starts_with(*text, "AAAA99A"))
            return true;
    return false;
}

/* Passes the time, and an indicator such as RRA. */
static void skip_time(span *text)
{
    skip_all(text, "_");
    skip(text, "999999");
    skip_all(text, " ");
    if (starts_with(*text, "A_") || starts_with(*text, "AA_") || starts_with(*text, "AAA_"))
        skip_all(text, "A");
    skip_all(text, " ");
}

span wmo_body(span bulletin)
{
    if (span_size(bulletin) < SHORTEST_BULLETIN)
        return bulletin;
    if (skip(&bulletin, "\x01" LINE_END "999 " LINE_END))
        bulletin.end -= TRAILER_SIZE;
    span heading = bulletin;
    if (!find_heading(&heading))
        return bulletin;
    span rest = heading;
    skip(&rest, "AAAA99");
    skip_all(&rest, "_");
    if (!skip(&rest, "AXAX"))
        return bulletin;
    skip_time(&rest);
    if (!starts_with(rest, "$"))
        return heading;
    if (!skip(&rest, "$$$"))
        rest.start += starts_with(rest, "$$"); /* LDM keeps the last byte of a short line end */
    skip(&rest, "XXXXXX" LINE_END);
    return rest;
}
