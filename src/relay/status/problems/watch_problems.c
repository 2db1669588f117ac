#include "relay/status/problems/watch_problems.h"

#include "base/alloc.h"

/* A watcher's calls take milliseconds, unless a disk or a file server has stopped answering. */
#define HUNG MINUTE

void check_watched_files(problems *found, const counter_entry *worker)
{
    const char *name = worker->name;
    if (!worker->alive)
        return;
    int64_t busy = worker->busy_since ? clock_steady() - (int64_t)worker->busy_since : 0;
    if (busy > HUNG)
        report(found, FAULT, "worker_blocked", name,
               must_copy("check the disks and network mounts of its directory"),
               "%s has been waiting for the file system for %s", name,
               since(found, found->look->now - busy).text);
    if (worker->files_refused)
        report(found, FAULT, "file_waiting", name,
               remedy_of(worker->last_error, "mend that, and it goes by itself; or add ignore="),
               "%s has %s that cannot go: %s", name,
               show_amount(worker->files_refused, "file").text, cause_of(worker->last_error).text);
    if (worker->unsafe_stuck)
        report(found, FAULT, "unconfirmed", name,
               remedy_of(worker->stuck_reason, "see pqrelay where"),
               "%s keeps %s unconfirmed until a person acts, such as %s", name,
               show_amount(worker->unsafe_stuck, "file").text, cause_of(worker->stuck_reason).text);
    if (worker->files_overdue)
        report(found, WARNING, "file_waiting", name,
               must_copy("it goes once its writer has finished with it"),
               "%s waits for %s, the longest for %s", name,
               show_amount(worker->files_overdue, "unfinished file").text, worker->awaited);
}
