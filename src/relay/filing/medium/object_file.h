/* The content of a group's file, on its way to a bucket. Up to BUCKET_PART bytes wait in memory;
 * more are uploaded as they come. Failures are as in s3/bucket.h. */
#pragma once

#include "relay/filing/group.h"
#include "relay/s3/object.h"

/* The file has its path or fault, and its time. Unless it `may_aim`, a large one is staged. */
bool object_file_begin(const filer_options *options, group_file *file, mode_t mode, bool may_aim);
bool object_file_write(group_file *file, const void *bytes, size_t size);
bool object_file_end(group_file *file);

/* In place of those three, for the whole run at this path, which is left as it is. */
bool object_file_adopt(const filer_options *options, group_file *file, mode_t mode,
                       const char *run);

bool object_file_is_small(const group_file *file);
mode_t object_file_mode(const group_file *file);

/* As in medium.h. */
bool object_file_claim(group_file *file);
bool object_file_put(group_file *file, const char *path, const char *over);

/* Copies another object, on this file's behalf, to a free path or over itself. */
bool object_file_copy(const group_file *file, const char *source, const object_status *seen,
                      const char *path, const object_metadata *said);

/* Whether it failed since it was aimed at a path that it could not have. */
bool object_file_missed(const group_file *file);

/* Once it has been dealt with: takes from the store what is left of its upload. */
void object_file_finish(group_file *file);

/* An upload that was not finished stays, to be taken up when the same product comes again. */
void object_file_free(group_file *file);
