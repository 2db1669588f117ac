#include "relay/rules/spool.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/random.h"
#include "pq/inspect.h"
#include "relay/common/path.h"
#include "relay/worker/runs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void report_gap(void *context, const pq_gap *gap)
{
    runner_env *env = context;
    env->report_gap(env->context, gap);
}

static bool must_stop(void *context)
{
    runner_env *env = context;
    runner_listen(env);
    return env->stop_by;
}

/* Runs that have been begun are looked for in both places. */
static const char *choose_directory(const char *data, const char *beside_queue, const char *owner)
{
    if (!beside_queue || assembler_has_folder(data, owner))
        return data;
    return assembler_has_folder(beside_queue, owner) || access(data, W_OK) != 0 ? beside_queue
                                                                                : data;
}

assembler *spool_open(const rules_job *job, runner_env *env)
{
    char *owner = job->cursor ? runs_owner(job->queue, job->cursor)
                              : must_format("%08x%08x", random_number(), random_number());
    char *beside_queue = path_folder_of(pq_path(job->queue));
    assembler *runs = assembler_new(&(assembler_options){
        .directory = job->cursor ? choose_directory(job->settings.directory, beside_queue, owner)
                                 : temporary_folder(),
        .owner = owner,
        .transient = !job->cursor,
        .report_gap = report_gap,
        .must_stop = must_stop,
        .context = env});
    free(beside_queue);
    free(owner);
    return runs;
}

pq_status spool_take(assembler *runs, const pq_product *segment, pq_product *file, pq_error *error)
{
    assembled whole;
    pq_status status = assembler_take(runs, segment, &whole, error);
    if (status == PQ_AGAIN) /* after a kill, rules go on from the very next product */
        return assembler_sync(runs, error) == PQ_OK ? PQ_AGAIN : PQ_SYSTEM;
    if (status != PQ_OK)
        return status;
    int fd = open(whole.path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    void *content = fd < 0 ? MAP_FAILED : mmap(NULL, whole.info.size, PROT_READ, MAP_SHARED, fd, 0);
    if (content == MAP_FAILED)
        status = error_system(error, "cannot read %s", whole.path);
    close_quietly(fd);
    *file = (pq_product){
        .info = whole.info, .content = content, .seq = segment->seq, .inserted = segment->inserted};
    return status;
}

void spool_unmap(const pq_product *file)
{
    munmap((void *)file->content, file->info.size);
}
