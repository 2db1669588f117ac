/* The line of figures that LDM's plotMetrics reads: time; three loads; connections from downstreams
 * and to upstreams; the queue's age, products and bytes; per cent of user, system, idle and waiting
 * time; memory and swap, used and free; and context switches a second. */
#include "base/bytes.h"
#include "base/clock.h"
#include "cli/ldmadmin/admin.h"
#include "pq/inspect.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

enum { USER, NICE, SYSTEM, IDLE, WAITING, INTERRUPTS, SOFT_INTERRUPTS, STOLEN, KINDS };

typedef struct processor_use {
    double ticks[KINDS], all, switches;
} processor_use;

static processor_use processor_use_now(void)
{
    processor_use use = {0};
    FILE *file = fopen("/proc/stat", "re");
    char *line = NULL;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        char *at = line + strlen("cpu ");
        for (int kind = 0; kind < KINDS && strncmp(line, "cpu ", 4) == 0; kind++)
            use.all += use.ticks[kind] = strtod(at, &at);
        if (strncmp(line, "ctxt ", 5) == 0)
            use.switches = strtod(at, NULL);
    }
    free(line);
    if (file)
        fclose(file);
    return use;
}

/* A row starts "N: ADDRESS:PORT ADDRESS:PORT STATE", in hex. */
static void count_connections(const char *table, uint16_t port, unsigned counts[2])
{
    FILE *file = fopen(table, "re");
    for (char line[512]; file && fgets(line, sizeof line, file);) {
        char *at = strchr(line, ':');
        unsigned long ports[2] = {0};
        for (int i = 0; i < 2 && at && (at = strchr(at + 1, ':')); i++)
            ports[i] = strtoul(at + 1, &at, 16);
        if (at && strtoul(at, NULL, 16) == TCP_ESTABLISHED &&
            (ports[0] == port || ports[1] == port))
            counts[ports[0] != port]++;
    }
    if (file)
        fclose(file);
}

static void print_host(FILE *to)
{
    processor_use before = processor_use_now();
    sleep(1);
    processor_use after = processor_use_now();
    double share[KINDS];
    for (int kind = 0; kind < KINDS; kind++)
        share[kind] =
            100 * (after.ticks[kind] - before.ticks[kind]) / MAX(after.all - before.all, 1);
    struct sysinfo host = {0};
    sysinfo(&host);
    unsigned long unit = host.mem_unit;
    fprintf(to, " %.0f %.0f %.0f %.0f %lu %lu %lu %lu %.0f\n", share[USER] + share[NICE],
            share[SYSTEM] + share[INTERRUPTS] + share[SOFT_INTERRUPTS], share[IDLE], share[WAITING],
            (host.totalram - host.freeram) * unit, host.freeram * unit,
            (host.totalswap - host.freeswap) * unit, host.freeswap * unit,
            after.switches - before.switches);
}

static int print_line(const admin *self, FILE *to)
{
    pq_stats stats;
    if (!admin_queue_stats(self, &stats))
        return LDM_FAILED;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%d.%H%M%S",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    double loads[3] = {-1, -1, -1};
    getloadavg(loads, 3);
    unsigned connections[2] = {0};
    count_connections("/proc/net/tcp", self->home->address.port, connections);
    count_connections("/proc/net/tcp6", self->home->address.port, connections);
    fprintf(to, "%s %.2f %.2f %.2f %u %u %" PRId64 " %" PRIu64 " %" PRIu64, stamp, loads[0],
            loads[1], loads[2], connections[0], connections[1],
            stats.products ? (clock_wall() - stats.oldest_time) / SECOND : 0, stats.products,
            stats.used_bytes);
    print_host(to);
    return 0;
}

int admin_printmetrics(const admin *self)
{
    return print_line(self, stdout);
}

int admin_addmetrics(const admin *self)
{
    const char *path = self->home->metrics;
    if (!admin_make_folder_for(path))
        return LDM_FAILED;
    FILE *file = fopen(path, "ae");
    int status = file ? print_line(self, file) : LDM_FAILED;
    if (!file || fclose(file) != 0)
        return admin_fail("cannot write %s: %s", path, strerror(errno));
    return status;
}
