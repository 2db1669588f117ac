/* How LDM's command names find the site's queue and name. See ldm.h. */
#include "base/alloc.h"
#include "base/text.h"
#include "cli/common/queue_options.h"
#include "cli/ldm/ldm.h"
#include "pq/inspect.h"
#include "relay/config/ldm/home.h"

#include <stdlib.h>
#include <unistd.h>

ldm_home *ldm_open_home(void)
{
    ldm_home *home;
    pq_error error;
    if (home_open(&home, &error) != PQ_OK)
        ldm_fail(&error, 0);
    return home;
}

static char *ours_if_there(const char *path)
{
    char *ours = home_queue_for(path);
    if (access(ours, F_OK) == 0)
        return ours;
    free(ours);
    return must_copy(path);
}

static char *queue_of_config(const char *path)
{
    config *settings = config_load(path, &(findings){.quiet = true});
    char *queue = settings ? must_copy(settings->queue) : NULL;
    config_free(settings);
    return queue;
}

/* A config with a mistake in it still says where the queue is. */
static char *queue_of_home(const ldm_home *home)
{
    config *settings = config_read(home->config, &(findings){.quiet = true});
    char *queue = settings->queue_given ? must_copy(settings->queue)
                  : home->has_registry  ? home_queue_for(home->ldm_queue)
                                        : ours_if_there(home->ldm_queue);
    config_free(settings);
    return queue;
}

/* The system's config gives way to a home that has a queue of ours. */
static char *default_queue(void)
{
    char *configured = queue_of_config(config_path(NULL));
    if (configured && getenv("PQRELAY_CONFIG"))
        return configured;
    ldm_home *home = ldm_open_home();
    char *queue = home ? queue_of_home(home) : NULL;
    bool at_home = !configured || !queue || (home->has_registry && pq_starts_as_queue(queue));
    home_free(home);
    free(at_home ? configured : queue);
    return at_home ? queue : configured;
}

char *ldm_queue_path(const ldm_args *args)
{
    const char *given = args->flags['q'] ? args->flags['q'] : getenv("PQRELAY_QUEUE");
    return given ? ours_if_there(given) : default_queue();
}

bool ldm_open_queue(const ldm_args *args, pq **queue)
{
    char *path = ldm_queue_path(args);
    if (!path)
        return false;
    pq_error error;
    bool opened = cli_open_path(path, false, queue, &error) == PQ_OK;
    free(path);
    return opened || ldm_fail(&error, false);
}

ldm_name ldm_host_name(void)
{
    ldm_name name = {""};
    ldm_home *home;
    if (home_open(&home, NULL) == PQ_OK)
        text_copy(name.text, sizeof name.text, home->host_name);
    else
        gethostname(name.text, sizeof name.text - 1);
    home_free(home);
    return name;
}
