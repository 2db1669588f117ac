#include "base/thread.h"

#include "base/error.h"

#include <errno.h>
#include <signal.h>

pq_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument, pq_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* a fault is always the faulting thread's own */
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return cause ? error_system(error, "cannot start a thread") : PQ_OK;
}
