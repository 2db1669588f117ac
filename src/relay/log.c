#include "relay/log.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct {
    bool daemon;
    char who[256];
    log_level most;
} settings = {.most = LOG_LEVEL_INFO};

void log_as_daemon(const char *who)
{
    settings.daemon = true;
    snprintf(settings.who, sizeof settings.who, "%.250s%s", who ? who : "", who ? ": " : "");
}

void log_set_level(log_level most)
{
    settings.most = most;
}

void log_write(log_level level, const char *format, ...)
{
    static const char *const names[] = {"error", "warn", "info", "debug"};
    if (level > settings.most)
        return;
    char raw[4096], line[4096];
    int used = settings.daemon ? snprintf(raw, sizeof raw, "%s %s %s", show_time(clock_wall()).text,
                                          names[level], settings.who)
                               : snprintf(raw, sizeof raw, "pqrelay: ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw + used, sizeof raw - (size_t)used, format, arguments);
    va_end(arguments);
    size_t length = strlen(text_escape(line, sizeof line, raw));
    line[length] = '\n';
    write_all(STDERR_FILENO, line, length + 1);
}
