/* The steps by which choose.h acts on an archive: one set for a folder, and one for a bucket. Each
 * can be repeated after a crash. False or NULL has errno set; EEXIST means that another has written
 * there meanwhile, so it is time to look again. */
#pragma once

#include "relay/filing/aside.h"
#include "relay/filing/choose.h"
#include "relay/s3/metadata.h"

/* A file that is in the archive already. */
typedef struct occupant {
    const char *path;
    struct stat status;
    catalogue_row *row; /* for free(); NULL if there is none */
    bool is_as_filed;   /* the row still describes it, as far as its status shows */
    object_status object;
} occupant;

typedef bool chooser_step(const chooser *with, group_file *file);

typedef struct medium {
    /* Runs a step for each of the group's files, in order where they want one path. Gives the file
     * for which it failed, or NULL. */
    group_file *(*each)(const chooser *with, chooser_step *step);

    /* The quick way to a path that is free. EEXIST: look. */
    bool (*claim)(const chooser *with, group_file *file);
    /* At its path; sets status and row. ENOENT: it is free after all. */
    bool (*look)(const chooser *with, occupant *old, const group_file *file);
    /* Gives the file its path, over what was seen there, if anything. */
    bool (*put)(const chooser *with, group_file *file, const occupant *old);

    bool (*compare)(const chooser *with, const group_file *file, const occupant *old, bool *same);
    /* An occupant with the file's bytes is to have this row. If it `follows`, it takes the file's
     * time and mode, where the source has changed them, and its status shows that. */
    bool (*restate)(const chooser *with, group_file *file, occupant *old, const catalogue_row *row,
                    bool follows);
    /* As aside_describe(). */
    bool (*describe)(const chooser *with, const group_file *file, const occupant *old,
                     catalogue_row *row);

    /* These overwrite nothing, and give the path that the copy has got, for free(). The first keeps
     * `old`, or else the file, among the versions of the file's path. */
    char *(*keep_version)(const chooser *with, group_file *file, const occupant *old,
                          const catalogue_row *row);
    char *(*set_aside)(const chooser *with, group_file *file, const char *wanted);
    /* Unless it has changed. */
    void (*remove)(const chooser *with, const catalogue_row *row);
} medium;

extern const medium folder_medium, bucket_medium;
