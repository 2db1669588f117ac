#include "relay/findings.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

static void print(const char *file, unsigned line, const char *kind, const char *format,
                  va_list arguments)
{
    char place[1024] = "", message[2048], whole[4096], escaped[4096];
    if (file)
        snprintf(place, sizeof place, line ? "%s:%u: " : "%s: ", file, line);
    vsnprintf(message, sizeof message, format, arguments);
    snprintf(whole, sizeof whole, "%s%s%s", place, kind, message);
    fprintf(stderr, "%s\n", text_escape(escaped, sizeof escaped, whole));
}

void found_error(findings *found, const char *file, unsigned line, const char *format, ...)
{
    found->errors++;
    va_list arguments;
    va_start(arguments, format);
    if (!found->quiet)
        print(file, line, "", format, arguments);
    va_end(arguments);
}

void found_warning(findings *found, const char *file, unsigned line, const char *format, ...)
{
    found->warnings++;
    va_list arguments;
    va_start(arguments, format);
    if (!found->quiet)
        print(file, line, "warning: ", format, arguments);
    va_end(arguments);
}
