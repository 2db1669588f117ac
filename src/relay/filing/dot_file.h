/* The file .pqrelay at an archive's top. It has a line "id HEX", and a line "catalogue PATH" for
 * each relay that files there. Those who replace or delete files take turns by locking it. */
#pragma once

#include "relay/records/catalogue.h"

enum { ARCHIVE_ID_SIZE = 16 };

typedef struct dot_file {
    char id[2 * ARCHIVE_ID_SIZE + 1]; /* empty if it has none */
    char **catalogues;
    size_t count;
} dot_file;

/* False, with errno set, if the folder has none that can be read. Free *dot in either case. */
bool dot_file_read(const char *directory, dot_file *dot);
void dot_file_parse(char *text, dot_file *dot); /* it cuts the text up */
void dot_file_free(dot_file *dot);
bool dot_file_lists(const dot_file *dot, const char *catalogue_file);

/* Where an archive's dot file is, for free(). A bucket's has a local twin, in a folder
 * beside the catalogue, with the journals of its uploads. */
char *dot_file_folder(const char *directory, const char *catalogue_file);

/* Whether the archive's dot file can be read, and lists this catalogue. */
bool dot_file_has_listed(const char *directory, const char *catalogue_file);

/* The nearest folder with a dot file, at or above this absolute path; or NULL. For free(). */
char *dot_file_find_top(const char *folder);

/* Locks the folder's dot file until the result is closed. -1 if there is none, and `create` is
 * false or it cannot be made. */
int dot_file_lock(const char *directory, bool create);

/* Adds what the locked file lacks, durably: this id, unless it has one, and this catalogue. */
bool dot_file_add(int fd, const dot_file *dot, const char *id, const char *catalogue_file);

/* Opens one that the folder's dot file lists. PQ_NOT_FOUND: it is not on this host, or it is
 * another folder's, of which this one is a copy. */
pq_status dot_file_open_catalogue(const char *directory, const char *catalogue_file,
                                  catalogue **opened, pq_error *error);
