/* Filling in a pq_error. Each function returns the status, so that a caller can return it. */
#pragma once

#include <pqrelay/product.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

void error_fill(pq_error *error, pq_status status, const char *format, ...) PRINTF_LIKE(3, 4);
void error_fill_system(pq_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* These are macros so that static analysis sees which status comes back. */
#define error_set(error, status, ...) (error_fill(error, status, __VA_ARGS__), (pq_status)(status))

/* PQ_SYSTEM, with ": " and the text of errno appended. errno is preserved. */
#define error_system(error, ...) (error_fill_system(error, __VA_ARGS__), (pq_status)PQ_SYSTEM)

/* Puts context and ": " in front of the message. */
void error_prefix(pq_error *error, const char *format, ...) PRINTF_LIKE(2, 3);
