/* inotify for a tree: it says what happened to which path. */
#pragma once

#include <stdbool.h>

typedef enum event_kind {
    EVENT_CREATED,
    EVENT_WRITTEN,
    EVENT_COMPLETE, /* closed after writing, or moved in */
    EVENT_TOUCHED,  /* its mode, owner or times */
    EVENT_GONE,
    EVENT_LEFT,     /* a folder was moved away */
    EVENT_FOLDER,   /* created or moved in; it is not watched yet */
    EVENT_OVERFLOW, /* events were lost */
    EVENT_UNMOUNT,  /* a disk below the top has gone */
    EVENT_TOP_GONE, /* the top folder was deleted, moved or unmounted */
} event_kind;

typedef struct tree_inotify tree_inotify;

/* Without inotify, every tree_inotify_watch() fails. */
tree_inotify *tree_inotify_new(void);
void tree_inotify_free(tree_inotify *inotify);

int tree_inotify_fd(const tree_inotify *inotify);

/* Watches an open folder, or notes its new path. False, with errno set, at a kernel limit. */
bool tree_inotify_watch(tree_inotify *inotify, int fd, const char *path);

/* Drops the watches that were not set since the last call: their folders have left the tree. */
void tree_inotify_prune(tree_inotify *inotify);

typedef void event_handler(void *context, event_kind kind, const char *path);

/* Handles what has happened, up to some thousands of events. */
void tree_inotify_read(tree_inotify *inotify, event_handler *handle, void *context);
