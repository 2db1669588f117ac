/* The verbs for logs and settings, and those that only run another program. */
#include "base/alloc.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/ldmadmin/admin.h"
#include "pq/inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool admin_make_folder_for(const char *file)
{
    bool made = make_folders(AT_FDCWD, file);
    if (!made)
        log_error("cannot make the folder for %s: %s", file, strerror(errno));
    return made;
}

static char *numbered(const char *file, uint64_t number)
{
    return number ? must_format("%s.%" PRIu64, file, number) : must_copy(file);
}

static bool is_kept(const char *file, uint64_t number)
{
    char *path = numbered(file, number);
    bool kept = access(path, F_OK) == 0;
    free(path);
    return kept;
}

static bool shift(const char *file, uint64_t number)
{
    char *from = numbered(file, number), *to = numbered(file, number + 1);
    bool moved = rename(from, to) == 0;
    free(from);
    free(to);
    return moved;
}

bool admin_rotate(const char *file, uint64_t count)
{
    struct stat old;
    if (!count || stat(file, &old) != 0 || !S_ISREG(old.st_mode))
        return true;
    uint64_t last = 0;
    while (last + 1 < count && is_kept(file, last + 1))
        last++;
    bool moved = true;
    do
        moved = shift(file, last);
    while (moved && last--);
    int fd = moved ? open(file, O_WRONLY | O_CREAT | O_CLOEXEC, old.st_mode & ACCESSPERMS) : -1;
    if (fd < 0)
        log_error("cannot rotate %s: %s", file, strerror(errno));
    return fd >= 0 && close(fd) == 0;
}

int admin_newlog(const admin *self)
{
    const char *const *flags = self->args.flags;
    uint64_t count = self->home->log_count;
    pq_error error;
    if (flags['n'] && parse_count(flags['n'], &count, &error) != PQ_OK)
        return admin_fail("-n: %s", error.message);
    return !admin_rotate(flags['l'] ? flags['l'] : self->home->log, count);
}

int admin_newmetrics(const admin *self)
{
    return !admin_rotate(self->home->metrics, self->home->metrics_count);
}

static int failed_to_run(const char *program)
{
    return admin_fail("cannot run %s: %s", program, strerror(errno));
}

int admin_log(const admin *self)
{
    execl("/bin/sh", "sh", "-c", "exec ${PAGER:-more} \"$1\"", "sh", self->home->log, NULL);
    return failed_to_run("the pager");
}

int admin_tail(const admin *self)
{
    execlp("tail", "tail", "-F", self->home->log, NULL);
    return failed_to_run("tail");
}

int admin_updategempaktables(const admin *self)
{
    (void)self;
    execlp("updateGempakTables", "updateGempakTables", NULL);
    return failed_to_run("updateGempakTables");
}

int admin_plotmetrics(const admin *self)
{
    const char *const *flags = self->args.flags;
    execl("/bin/sh", "sh", "-c", "exec plotMetrics -b \"$1\" -e \"$2\" ${3:+-o \"$3\"} \"$4\"*",
          "sh", flags['b'] ? flags['b'] : "19700101", flags['e'] ? flags['e'] : "30000101",
          flags['o'] ? flags['o'] : "", self->home->metrics, NULL);
    return failed_to_run("plotMetrics");
}

int admin_scour(const admin *self)
{
    optind = 0; /* getopt() starts afresh */
    return ldm_run(&scour_ldm, self->args.flags['d'] ? 2 : 1,
                   (char *[]){"scour", self->args.flags['d'] ? "-d" : NULL, NULL});
}

int admin_config(const admin *self)
{
    const ldm_home *home = self->home;
    pq_limits limits = self->limits;
    pq_limits_resolve(&limits, NULL);
#define SHOW(name, format, value) printf("%-22s " format "\n", name ":", value)
    SHOW("hostname", "%s", home->host_name);
    SHOW("ldmhome", "%s", home->folder);
    SHOW("version", "%s", "pqrelay " PACKAGE_VERSION);
    SHOW("registry", "%s", home->has_registry ? home->registry_file : "none");
    SHOW("LDM conf file", "%s", self->config);
    SHOW("pqact(1) conf file", "%s", home->rules);
    SHOW("scour(1) conf file", "%s", home->scour);
    SHOW("data directory", "%s", home->data);
    SHOW("product queue", "%s", self->queue);
    SHOW("queue size", "%" PRIu64 " bytes", limits.size);
    SHOW("queue slots", "%" PRIu64, limits.slots);
    SHOW("IP address", "%s", home->address.host);
    SHOW("port", "%u", home->address.port);
    SHOW("time offset", "%" PRIu64, home->time_offset);
    SHOW("log file", "%s", home->log);
    SHOW("numlogs", "%" PRIu64, home->log_count);
    SHOW("metrics file", "%s", home->metrics);
#undef SHOW
    return 0;
}
