/* Each call site has a bucket of lines that refills slowly. What it drops is counted, and the count
 * is logged. See log.h. */
#include "relay/common/log.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

enum { BURST = 30, SITES = 128 };
#define REFILL (5 * SECOND)

typedef struct site {
    const void *address;
    int64_t full_at; /* when its bucket will be full again */
    uint64_t dropped;
    bool warned; /* of this flood */
    log_level level;
    char last[200]; /* the start of the last line dropped */
} site;

static struct {
    bool daemon, journal;
    char who[256];
    const char *file;
    log_level most;
    void (*sink)(log_level level, const char *message);
    pthread_mutex_t lock;
    site sites[SITES];
} state = {.most = LOG_LEVEL_INFO, .lock = PTHREAD_MUTEX_INITIALIZER};

/* systemd names the stream, so that a process can tell whether stderr has been redirected since. */
static bool stderr_is_journal(void)
{
    const char *named = getenv("JOURNAL_STREAM");
    struct stat stream;
    char ours[48];
    if (!named || fstat(STDERR_FILENO, &stream) != 0)
        return false;
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    return !strcmp(ours, named);
}

void log_as_daemon(const char *who)
{
    state.daemon = true;
    state.journal = stderr_is_journal();
    snprintf(state.who, sizeof state.who, "%.250s%s", who ? who : "", who ? ": " : "");
    memset(state.sites, 0, sizeof state.sites);
}

void log_set_level(log_level most)
{
    state.most = most;
}

void log_divert(void (*sink)(log_level level, const char *message))
{
    state.sink = sink;
}

static bool open_file(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0)
        return false;
    dup2(fd, STDERR_FILENO);
    close(fd);
    return true;
}

bool log_to_file(const char *path)
{
    state.file = open_file(path) ? path : NULL;
    return state.file;
}

static void follow_rotation(void)
{
    struct stat named, written;
    if (stat(state.file, &named) != 0 || fstat(STDERR_FILENO, &written) != 0 ||
        named.st_ino != written.st_ino || named.st_dev != written.st_dev)
        open_file(state.file);
}

/* One write of at most PIPE_BUF, so that the workers' lines never mix. */
static void emit(log_level level, const char *message)
{
    static const char *const names[] = {"error", "warn", "info", "debug"};
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
    char head[sizeof state.who + 64], line[PIPE_BUF];
    if (state.sink) {
        state.sink(level, message);
        return;
    }
    if (!state.daemon)
        snprintf(head, sizeof head, "pqrelay: ");
    else if (state.journal)
        snprintf(head, sizeof head, "<%d>%s", priorities[level], state.who);
    else
        snprintf(head, sizeof head, "%s %s %s", show_time(clock_wall()).text, names[level],
                 state.who);
    size_t length = strlen(text_escape(line, sizeof line, head));
    length += strlen(text_escape(line + length, sizeof line - length, message));
    line[length] = '\n';
    if (state.file)
        follow_rotation();
    write_all(STDERR_FILENO, line, length + 1);
}

static bool take_line(site *from, int64_t now)
{
    if (from->full_at - now > (BURST - 1) * REFILL)
        return false;
    from->full_at = (from->full_at > now ? from->full_at : now) + REFILL;
    return true;
}

static void report_dropped(site *from)
{
    char message[sizeof from->last + 96];
    snprintf(message, sizeof message, "%s similar lines were suppressed, the last: %s",
             show_count(from->dropped).text, from->last);
    if (from->dropped)
        emit(from->level, message);
    from->dropped = 0;
}

/* Its own entry, or else the one that has been quiet longest. */
static site *site_at(const void *address)
{
    site *quietest = state.sites;
    for (site *each = state.sites; each < state.sites + SITES; each++) {
        if (each->address == address)
            return each;
        if (each->full_at < quietest->full_at)
            quietest = each;
    }
    report_dropped(quietest);
    *quietest = (site){.address = address};
    return quietest;
}

static void emit_limited(const void *address, log_level level, const char *message)
{
    int64_t now = clock_steady();
    pthread_mutex_lock(&state.lock);
    site *from = site_at(address);
    from->warned = from->warned && from->full_at > now;
    for (site *other = state.sites; other < state.sites + SITES; other++)
        if (other != from && other->dropped && take_line(other, now))
            report_dropped(other);
    if (take_line(from, now)) {
        report_dropped(from);
        emit(level, message);
    } else {
        if (!from->warned)
            emit(level, "too many lines of one kind: further ones are suppressed and counted");
        from->warned = true;
        from->dropped++;
        from->level = level;
        text_copy(from->last, sizeof from->last, message);
    }
    pthread_mutex_unlock(&state.lock);
}

void log_flush(void)
{
    pthread_mutex_lock(&state.lock);
    for (site *each = state.sites; each < state.sites + SITES; each++)
        report_dropped(each);
    pthread_mutex_unlock(&state.lock);
}

/* A NULL `address` has no limit. */
static void write_from(const void *address, log_level level, const char *format, va_list arguments)
{
    if (level > state.most)
        return;
    int saved = errno;
    char message[PIPE_BUF];
    vsnprintf(message, sizeof message, format, arguments);
    if (address && state.daemon && level != LOG_LEVEL_DEBUG)
        emit_limited(address, level, message);
    else
        emit(level, message);
    errno = saved;
}

__attribute__((noinline)) void log_write(log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_from(__builtin_return_address(0), level, format, arguments);
    va_end(arguments);
}

void log_always(log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_from(NULL, level, format, arguments);
    va_end(arguments);
}
