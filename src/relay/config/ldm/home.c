#include "relay/config/ldm/home.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "relay/common/path.h"
#include "relay/config/options.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAGE = 4096 };

#define AT(member) offsetof(ldm_home, member)

typedef struct setting {
    const char *key, *usual;
    size_t offset;
} setting;

static const setting paths[] = {
    {"/server/config-path", "etc/ldmd.conf", AT(config)},
    {"/pqact/config-path", "etc/pqact.conf", AT(rules)},
    {"/pqact/datadir-path", "var/data", AT(data)},
    {"/scour/config-path", "etc/scour.conf", AT(scour)},
    {"/scour/exclude-path", "etc/scour_excludes.conf", AT(scour_excludes)},
    {"/log/file", "var/logs/ldmd.log", AT(log)},
    {"/metrics/file", "var/logs/metrics.txt", AT(metrics)},
    {"/queue/path", "var/queues/ldm.pq", AT(ldm_queue)},
};

static const setting numbers[] = {
    {"/server/time-offset", "3600", AT(time_offset)},
    {"/server/max-latency", "3600", AT(max_latency)},
    {"/insertion-check-interval", "300", AT(insertion_interval)},
    {"/pqact/ldm-words", "0", AT(ldm_words)},
    {"/log/count", "7", AT(log_count)},
    {"/log/rotate", "1", AT(log_rotate)},
    {"/metrics/count", "4", AT(metrics_count)},
    {"/check-time/enabled", "1", AT(check_time)},
    {"/check-time/limit", "10", AT(clock_limit)},
};

pq_status home_parse_size(const char *text, uint64_t *size, pq_error *error)
{
    static const char suffixes[] = "kmg";
    char *end;
    uint64_t bytes = strtoull(text, &end, 10);
    const char *suffix = strchr(suffixes, tolower((unsigned char)*end));
    for (const char *each = suffixes; suffix && *suffix && each <= suffix; each++)
        bytes = bytes > UINT64_MAX / 1000 ? 0 : bytes * 1000;
    if (!isdigit((unsigned char)*text) || !suffix || (*end && end[1]) || !bytes ||
        bytes > INT64_MAX)
        return error_set(error, PQ_INVALID,
                         "\"%s\" is no size, such as 500M (k, M and G are powers of 1000)", text);
    *size = round_up(bytes, PAGE);
    return PQ_OK;
}

char *home_queue_for(const char *path)
{
    return pq_starts_as_queue(path) ? must_copy(path) : must_format("%s.pqrelay", path);
}

/* Each of the readers below leaves in *key the one that it failed at. */
static const char *value_of(const ldm_home *home, const char *key, const char *usual,
                            const char **last)
{
    const char *text = registry_find(&home->values, *last = key);
    return text && *text ? text : usual;
}

static pq_status read_number(const char *text, uint64_t most, uint64_t *number, pq_error *error)
{
    pq_status status = parse_count(text, number, error);
    if (status == PQ_OK && *number > most)
        return error_set(error, PQ_INVALID, "%s is over %s", text, show_count(most).text);
    return status;
}

static pq_status read_queue(ldm_home *home, const char **key, pq_error *error)
{
    pq_limits *limits = &home->limits;
    const char *slots = value_of(home, "/queue/slots", "default", key);
    if (strcmp(slots, "default") != 0 && parse_count(slots, &limits->slots, error) != PQ_OK)
        return PQ_INVALID;
    if (home_parse_size(value_of(home, "/queue/size", "500M", key), &limits->size, error) != PQ_OK)
        return PQ_INVALID;
    limits->max_product = limits->size;
    pq_limits resolved = *limits;
    *key = "/queue";
    return pq_limits_resolve(&resolved, error);
}

static pq_status read_server(ldm_home *home, const char **key, pq_error *error)
{
    char own[HOST_NAME_MAX + 1] = "localhost";
    gethostname(own, sizeof own - 1);
    home->host_name = must_copy(value_of(home, "/hostname", own, key));
    uint64_t port = 0;
    if (name_check(home->host_name, error) != PQ_OK ||
        read_number(value_of(home, "/server/port", "388", key), UINT16_MAX, &port, error) != PQ_OK)
        return PQ_INVALID;
    if (!port)
        return error_set(error, PQ_INVALID, "0 is no port");
    return endpoint_parse(value_of(home, "/server/ip-addr", "0.0.0.0", key), (uint16_t)port,
                          &home->address, error);
}

static pq_status read_settings(ldm_home *home, const char **key, pq_error *error)
{
    for (const setting *each = paths; each < paths + COUNT_OF(paths); each++)
        *(char **)((char *)home + each->offset) =
            path_resolve(home->folder, value_of(home, each->key, each->usual, key));
    for (const setting *each = numbers; each < numbers + COUNT_OF(numbers); each++)
        if (read_number(value_of(home, each->key, each->usual, key), INT32_MAX,
                        (uint64_t *)((char *)home + each->offset), error) != PQ_OK)
            return PQ_INVALID;
    pq_status status = read_queue(home, key, error);
    return status == PQ_OK ? read_server(home, key, error) : status;
}

/* Takes over both strings. */
static pq_status open_at(char *folder, char *registry_file, ldm_home **opened, pq_error *error)
{
    ldm_home *home = must_alloc(1, sizeof *home);
    home->folder = folder;
    home->registry_file = registry_file;
    pq_status status = registry_read(registry_file, &home->values, error);
    home->has_registry = status == PQ_OK;
    const char *key;
    if ((status == PQ_OK || status == PQ_NOT_FOUND) &&
        (status = read_settings(home, &key, error)) != PQ_OK)
        error_prefix(error, "%s: %s", registry_file, key);
    *opened = status == PQ_OK ? home : NULL;
    if (status != PQ_OK)
        home_free(home);
    return status;
}

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* Without links, as a config's paths are: cursors are named after them. */
static char *real_path(const char *path)
{
    char *real = realpath(path, NULL);
    return real ? real : must_copy(path);
}

static char *own_folder(void)
{
    return real_path(variable("LDMHOME", variable("HOME", ".")));
}

char *home_registry_file(const char *folder)
{
    folder = folder ? folder : variable("LDM_REGISTRY_DIR", NULL);
    char *home = own_folder();
    char *file = must_format("%s/%sregistry.xml", folder ? folder : home, folder ? "" : "etc/");
    free(home);
    return file;
}

pq_status home_open(ldm_home **opened, pq_error *error)
{
    return open_at(own_folder(), home_registry_file(NULL), opened, error);
}

static pq_status open_named(ldm_home **opened, pq_error *error)
{
    const char *queue = variable(HOME_QUEUE_VARIABLE, NULL);
    const char *offset = variable(HOME_OFFSET_VARIABLE, NULL);
    pq_status status = home_open(opened, error);
    if (status == PQ_OK && queue) {
        free((*opened)->ldm_queue);
        (*opened)->ldm_queue = path_resolve((*opened)->folder, queue);
    }
    if (status == PQ_OK && offset)
        status = read_number(offset, INT32_MAX, &(*opened)->time_offset, error);
    return status;
}

static bool is_same_file(const char *a, const char *b)
{
    char *real_a = real_path(a), *real_b = real_path(b);
    bool same = strcmp(real_a, real_b) == 0;
    free(real_a);
    free(real_b);
    return same;
}

/* The home is the folder above the registry's, unless the user's own has a link to that. */
static pq_status open_beside(const char *etc, ldm_home **opened, pq_error *error)
{
    char *file = path_resolve(etc, "registry.xml");
    if (access(file, F_OK) != 0) {
        free(file);
        return PQ_OK;
    }
    char *folder = own_folder(), *own_etc = must_format("%s/etc", folder);
    if (!is_same_file(own_etc, etc)) {
        free(folder);
        folder = must_format("%.*s", (int)MAX(strrchr(etc, '/') - etc, 1), etc);
    }
    free(own_etc);
    return open_at(folder, file, opened, error);
}

pq_status home_of_config(const char *path, ldm_home **opened, bool *named, pq_error *error)
{
    *opened = NULL;
    *named = is_same_file(variable(HOME_CONFIG_VARIABLE, ""), path);
    if (*named)
        return open_named(opened, error);
    char *etc = path_folder_of(path);
    pq_status status = etc ? open_beside(etc, opened, error) : PQ_OK;
    free(etc);
    return status;
}

void home_free(ldm_home *home)
{
    if (!home)
        return;
    for (const setting *each = paths; each < paths + COUNT_OF(paths); each++)
        free(*(char **)((char *)home + each->offset));
    registry_clear(&home->values);
    free(home->host_name);
    free(home->registry_file);
    free(home->folder);
    free(home);
}
