#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Formats into a copy first, so that an argument may be the old message. */
static void compose(pq_error *error, const char *format, va_list arguments, const char *tail)
{
    char text[sizeof error->message];
    vsnprintf(text, sizeof text, format, arguments);
    size_t used = strlen(text);
    if (tail)
        snprintf(text + used, sizeof text - used, ": %.1000s", tail);
    memcpy(error->message, text, strlen(text) + 1);
}

void error_fill(pq_error *error, pq_status status, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    compose(error, format, arguments, NULL);
    va_end(arguments);
    error->status = status;
    error->system_errno = 0;
}

void error_fill_system(pq_error *error, const char *format, ...)
{
    if (!error)
        return;
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    compose(error, format, arguments, strerror(cause));
    va_end(arguments);
    error->status = PQ_SYSTEM;
    errno = error->system_errno = cause;
}

void error_prefix(pq_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    compose(error, format, arguments, error->message);
    va_end(arguments);
}
