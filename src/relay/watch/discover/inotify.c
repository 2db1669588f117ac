#include "relay/watch/discover/inotify.h"

#include "base/alloc.h"
#include "base/io.h"

#include <errno.h>
#include <search.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

enum { READS_AT_ONCE = 16, BUFFER_SIZE = 64 * 1024 };

typedef struct watch {
    int number; /* first: a pointer to it is a key */
    bool recent;
    char *path;
} watch;

struct tree_inotify {
    int fd, cause;
    void *watches;
};

tree_inotify *tree_inotify_new(void)
{
    tree_inotify *inotify = must_alloc(1, sizeof *inotify);
    inotify->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    inotify->cause = errno;
    return inotify;
}

static void free_watch(void *one)
{
    free(((watch *)one)->path);
    free(one);
}

void tree_inotify_free(tree_inotify *inotify)
{
    if (!inotify)
        return;
    close_quietly(inotify->fd);
    tdestroy(inotify->watches, free_watch);
    free(inotify);
}

int tree_inotify_fd(const tree_inotify *inotify)
{
    return inotify->fd;
}

static int by_number(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static watch *find(tree_inotify *inotify, int number)
{
    void *node = tfind(&number, &inotify->watches, by_number);
    return node ? *(watch **)node : NULL;
}

bool tree_inotify_watch(tree_inotify *inotify, int fd, const char *path)
{
    errno = inotify->cause;
    if (inotify->fd < 0)
        return false;
    char name[32]; /* the folder that is open, however long its path and whatever is there now */
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    int number = inotify_add_watch(inotify->fd, name,
                                   IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE |
                                       IN_DELETE | IN_MOVE_SELF | IN_EXCL_UNLINK);
    if (number < 0)
        return false;
    watch *one = find(inotify, number);
    if (!one) {
        one = must_alloc(1, sizeof *one);
        one->number = number;
        tsearch(one, &inotify->watches, by_number);
    }
    free(one->path);
    *one = (watch){number, true, must_copy(path)};
    return true;
}

static void prune_watch(const void *node, VISIT visit, void *context)
{
    watch *one = *(watch *const *)node;
    if (visit != postorder && visit != leaf)
        return;
    if (!one->recent)
        inotify_rm_watch(((tree_inotify *)context)->fd, one->number); /* IN_IGNORED then frees it */
    one->recent = false;
}

void tree_inotify_prune(tree_inotify *inotify)
{
    twalk_r(inotify->watches, prune_watch, inotify);
}

static event_kind kind_of(uint32_t mask)
{
    if (mask & IN_MOVED_FROM && mask & IN_ISDIR)
        return EVENT_LEFT;
    if (mask & (IN_DELETE | IN_MOVED_FROM))
        return EVENT_GONE;
    if (mask & IN_ATTRIB)
        return EVENT_TOUCHED;
    if (mask & IN_ISDIR)
        return mask & IN_MODIFY ? EVENT_TOUCHED : EVENT_FOLDER;
    return mask & IN_CREATE ? EVENT_CREATED : mask & IN_MODIFY ? EVENT_WRITTEN : EVENT_COMPLETE;
}

static void dispatch(tree_inotify *inotify, const struct inotify_event *event,
                     event_handler *handle, void *context)
{
    watch *one = find(inotify, event->wd);
    if (event->mask & IN_Q_OVERFLOW) {
        handle(context, EVENT_OVERFLOW, "");
    } else if (one && event->len) {
        char *path = must_format("%s%s%s", one->path, *one->path ? "/" : "", event->name);
        handle(context, kind_of(event->mask), path);
        free(path);
    } else if (one && !*one->path && event->mask & (IN_IGNORED | IN_MOVE_SELF)) {
        handle(context, EVENT_TOP_GONE, "");
    } else if (one && event->mask & IN_UNMOUNT) {
        handle(context, EVENT_UNMOUNT, one->path);
    }
    if (one && event->mask & IN_IGNORED) {
        tdelete(one, &inotify->watches, by_number);
        free_watch(one);
    }
}

void tree_inotify_read(tree_inotify *inotify, event_handler *handle, void *context)
{
    alignas(struct inotify_event) char buffer[BUFFER_SIZE];
    ssize_t size;
    for (int i = 0; i < READS_AT_ONCE && (size = read(inotify->fd, buffer, sizeof buffer)) > 0;
         i++) {
        for (const char *at = buffer; at < buffer + size;) {
            const struct inotify_event *event = (const void *)at;
            dispatch(inotify, event, handle, context);
            at += sizeof *event + event->len;
        }
    }
}
