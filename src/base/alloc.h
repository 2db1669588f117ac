/* Allocation for the program: these end the process when memory runs out, and its supervisor
 * starts it again. libpqrelay does not use them. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdio.h>

void *must_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *must_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *must_copy(const char *text) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* As open_memstream(): after fclose(), the caller frees *text. */
FILE *must_open_text(char **text, size_t *size) __attribute__((returns_nonnull));
