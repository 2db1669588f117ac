#include "relay/rules/bracket.h"

#include <stdint.h>
#include <string.h>

static bool at_named_class(const char *at)
{
    return at[0] == '[' && at[1] && strchr(":.=", at[1]);
}

static const char *pass_named_class(const char *at, bracket *set)
{
    const char closer[] = {at[1], ']', '\0'};
    const char *end = strstr(at + 2, closer);
    set->named = true;
    set->members[' '] |=
        !strncmp(at, "[:space", 7) || !strncmp(at, "[:blank", 7) || !strncmp(at, "[:print", 7);
    return end ? end + 2 : strchr(at, '\0');
}

bracket bracket_read(const char **from)
{
    bracket set = {.negated = **from == '^'};
    const char *first = *from + set.negated, *at = first;
    while (*at && (*at != ']' || at == first)) {
        if (at_named_class(at)) {
            at = pass_named_class(at, &set);
            continue;
        }
        unsigned low = (uint8_t)*at++, high = low;
        if (at[0] == '-' && at[1] && at[1] != ']' && !at_named_class(at + 1)) {
            high = (uint8_t)at[1];
            at += 2;
        }
        for (unsigned byte = low; byte <= high; byte++)
            set.members[byte] = true;
    }
    *from = at + (*at == ']');
    return set;
}
