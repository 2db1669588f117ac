/* A pattern's bracket expression, such as [^a-z_], in the C locale. */
#pragma once

#include <stdbool.h>

typedef struct bracket {
    bool negated;
    bool named;        /* it has a [:class:], [.x.] or [=x=], so `members` is incomplete */
    bool members[256]; /* as listed, before negation; the blank is right for named classes too */
} bracket;

/* Reads from just after the "[", and moves *from past the "]". Accepts any text. */
bracket bracket_read(const char **from);
