/* Showing bytes as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Copies as much as fits, and always ends with a NUL. */
void text_copy(char *to, size_t capacity, const char *from);

/* Like text_copy(), but writes control characters and bytes that are not UTF-8 as \n, \t or \xHH,
 * so the result is one line of valid UTF-8. Up to 4 bytes out for each one in. Returns `to`. */
char *text_escape(char *to, size_t capacity, const char *from);

bool text_is_utf8(const char *text);

/* `to` takes 2 * size + 1 bytes. Returns it. */
char *hex_encode(char *to, const void *bytes, size_t size);

/* True if `text` is exactly 2 * size hex digits. */
bool hex_decode(void *to, size_t size, const char *text);

/* Edits (insert, delete, change, swap) between two words, ignoring case, for "did you mean". */
unsigned text_distance(const char *a, const char *b);
