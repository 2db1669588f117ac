#include "relay/watch/discover/inotify.h"

#include "base/alloc.h"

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

struct events {
    int fd, cause;
    void *watches;
};

events *events_new(void)
{
    events *tree = must_alloc(1, sizeof *tree);
    tree->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    tree->cause = errno;
    return tree;
}

static void free_watch(void *one)
{
    free(((watch *)one)->path);
    free(one);
}

void events_free(events *tree)
{
    if (!tree)
        return;
    if (tree->fd >= 0)
        close(tree->fd);
    tdestroy(tree->watches, free_watch);
    free(tree);
}

int events_fd(const events *tree)
{
    return tree->fd;
}

static int by_number(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static watch *find(events *tree, int number)
{
    void *node = tfind(&number, &tree->watches, by_number);
    return node ? *(watch **)node : NULL;
}

bool events_watch(events *tree, int fd, const char *path)
{
    errno = tree->cause;
    if (tree->fd < 0)
        return false;
    char name[32]; /* the folder that is open, however long its path and whatever is there now */
    snprintf(name, sizeof name, "/proc/self/fd/%d", fd);
    int number = inotify_add_watch(tree->fd, name,
                                   IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE |
                                       IN_DELETE | IN_MOVE_SELF | IN_EXCL_UNLINK);
    if (number < 0)
        return false;
    watch *one = find(tree, number);
    if (!one) {
        one = must_alloc(1, sizeof *one);
        one->number = number;
        tsearch(one, &tree->watches, by_number);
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
        inotify_rm_watch(((events *)context)->fd, one->number); /* IN_IGNORED then frees it */
    one->recent = false;
}

void events_prune(events *tree)
{
    twalk_r(tree->watches, prune_watch, tree);
}

static event_kind kind_of(uint32_t mask)
{
    if (mask & (IN_DELETE | IN_MOVED_FROM))
        return EVENT_GONE;
    if (mask & IN_ATTRIB)
        return EVENT_TOUCHED;
    if (mask & IN_ISDIR)
        return mask & IN_MODIFY ? EVENT_TOUCHED : EVENT_FOLDER;
    return mask & IN_CREATE ? EVENT_CREATED : mask & IN_MODIFY ? EVENT_WRITTEN : EVENT_COMPLETE;
}

static void dispatch(events *tree, const struct inotify_event *event, event_handler *handle,
                     void *context)
{
    watch *one = find(tree, event->wd);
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
        tdelete(one, &tree->watches, by_number);
        free_watch(one);
    }
}

void events_read(events *tree, event_handler *handle, void *context)
{
    alignas(struct inotify_event) char buffer[BUFFER_SIZE];
    ssize_t size;
    for (int i = 0; i < READS_AT_ONCE && (size = read(tree->fd, buffer, sizeof buffer)) > 0; i++) {
        for (const char *at = buffer; at < buffer + size;) {
            const struct inotify_event *event = (const void *)at;
            dispatch(tree, event, handle, context);
            at += sizeof *event + event->len;
        }
    }
}
