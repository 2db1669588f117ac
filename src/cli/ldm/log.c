#include "cli/ldm/log.h"

#include "base/io.h"
#include "base/text.h"
#include "relay/common/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE_MAX = 8192, TO_SYSLOG = -1 };

static struct {
    const char *program, *path;
    volatile sig_atomic_t fd, least;
    int failure; /* an errno */
} state;

static int open_file(void)
{
    return open(state.path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

static void on_signal(int number)
{
    int saved = errno, fresh = number == SIGUSR1 && state.path ? open_file() : -1;
    if (number == SIGUSR2)
        state.least = state.least == LDM_DEBUG ? LDM_NOTE : state.least - 1;
    if (fresh >= 0) {
        dup3(fresh, state.fd, O_CLOEXEC);
        close(fresh);
    }
    errno = saved;
}

static void divert(log_level level, const char *message)
{
    static const ldm_level levels[] = {LDM_ERROR, LDM_WARN, LDM_NOTE, LDM_DEBUG};
    ldm_log(levels[level], "%s", message);
}

bool ldm_log_open(const char *program, const char *destination, ldm_level least)
{
    state.program = program;
    state.least = least;
    state.path = destination && *destination && strcmp(destination, "-") != 0 ? destination : NULL;
    state.fd = state.path ? open_file() : destination && !*destination ? TO_SYSLOG : STDERR_FILENO;
    if (state.path && state.fd < 0) {
        log_error("cannot open the log %s: %s", state.path, strerror(errno));
        return false;
    }
    openlog(program, LOG_PID, LOG_LOCAL0);
    log_set_level(LOG_LEVEL_DEBUG);
    log_divert(divert);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    return true;
}

static void emit(ldm_level level, const char *place, const char *message)
{
    static const char *const names[] = {"DEBUG", "INFO", "NOTE", "WARN", "ERROR"};
    static const int priorities[] = {LOG_DEBUG, LOG_INFO, LOG_NOTICE, LOG_WARNING, LOG_ERR};
    char escaped[4 * MESSAGE_MAX], stamp[32], who[32], line[sizeof escaped + 256];
    text_escape(escaped, sizeof escaped, message);
    if (state.fd == TO_SYSLOG) {
        syslog(priorities[level], "%s %s %s", place, names[level], escaped);
        return;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%S", gmtime_r(&now.tv_sec, &(struct tm){0}));
    snprintf(who, sizeof who, "%s[%d]", state.program, getpid());
    int size = snprintf(line, sizeof line, "%s.%06ldZ %-16s %-24s %-5s %s\n", stamp,
                        now.tv_nsec / 1000, who, place, names[level], escaped);
    if (!write_all(state.fd, line, (size_t)size))
        state.failure = errno;
}

bool ldm_log_is_whole(void)
{
    if (state.failure && state.path)
        fprintf(stderr, "%s: cannot write the log %s: %s\n", state.program, state.path,
                strerror(state.failure));
    return !state.failure;
}

void ldm_log_at(ldm_level level, const char *file, const char *function, int line,
                const char *format, ...)
{
    if ((int)level < state.least)
        return;
    char place[96], message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(place, sizeof place, "%s:%s:%d", basename(file), function, line);
    emit(level, place, message);
}

ldm_signed_description ldm_describe_signed(const pq_info *info)
{
    ldm_signed_description out;
    char signature[2 * PQ_SIGNATURE_SIZE + 1];
    snprintf(out.text, sizeof out.text, "%s %s",
             hex_encode(signature, info->signature, PQ_SIGNATURE_SIZE), ldm_describe(info).text);
    return out;
}

void ldm_log_product(const pq_info *info, bool with_origin)
{
    if (state.least > LDM_INFO)
        return;
    ldm_log(LDM_INFO, "%s%s%s",
            state.least == LDM_DEBUG ? ldm_describe_signed(info).text : ldm_describe(info).text,
            with_origin ? " " : "", with_origin ? info->origin : "");
}
