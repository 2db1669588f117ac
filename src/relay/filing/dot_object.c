#include "relay/filing/dot_object.h"

#include "base/alloc.h"
#include "base/random.h"
#include "base/text.h"
#include "relay/common/path_template.h"
#include "relay/s3/object.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { TRIES_MOST = 256 }; /* each that fails is another relay's success */

typedef struct dot_object {
    s3_reply reply;
    object_status status;
    dot_file said;
} dot_object;

static void close_object(dot_object *dot)
{
    reply_free(&dot->reply);
    dot_file_free(&dot->said);
    *dot = (dot_object){0};
}

static bool read_object(bucket *remote, dot_object *dot)
{
    close_object(dot);
    if (!object_get(remote, DOT_FILE, NULL, 0, &dot->reply, &dot->status))
        return false;
    char *text = must_format("%.*s", (int)dot->reply.size, dot->reply.body);
    dot_file_parse(text, &dot->said);
    free(text);
    return *dot->said.id || bucket_fail(remote, "its " DOT_FILE " has no id; delete that object");
}

static bool create_object(bucket *remote, const char *id)
{
    uint8_t fresh[ARCHIVE_ID_SIZE];
    char hex[2 * ARCHIVE_ID_SIZE + 1];
    random_fill(fresh, sizeof fresh);
    char *text = must_format("id %s\n", *id ? id : hex_encode(hex, fresh, sizeof fresh));
    bool done = object_put(remote, DOT_FILE, "", (object_content){text, strlen(text), NULL}, NULL);
    free(text);
    return done || errno == EEXIST;
}

bool dot_object_join(bucket *remote, const char *catalogue_file, char id[2 * ARCHIVE_ID_SIZE + 1],
                     bool *is_listed)
{
    dot_object dot = {0};
    bool done = read_object(remote, &dot) ||
                (errno == ENOENT && create_object(remote, id) && read_object(remote, &dot));
    if (done) {
        memcpy(id, dot.said.id, sizeof dot.said.id);
        *is_listed = dot_file_lists(&dot.said, catalogue_file);
        done = object_test_store(remote, DOT_FILE,
                                 (object_content){dot.reply.body, dot.reply.size, NULL});
    }
    close_object(&dot);
    return done;
}

bool dot_object_has_listed(bucket *remote, const char *catalogue_file)
{
    dot_object dot = {0};
    bool listed = read_object(remote, &dot) && dot_file_lists(&dot.said, catalogue_file);
    close_object(&dot);
    return listed;
}

static bool append(bucket *remote, const dot_object *dot, const char *catalogue_file)
{
    const char *old = dot->reply.body;
    char *text = must_format("%s%scatalogue %s\n", old,
                             old[dot->reply.size - 1] == '\n' ? "" : "\n", catalogue_file);
    bool done = object_put(remote, DOT_FILE, "", (object_content){text, strlen(text), NULL},
                           dot->status.etag);
    free(text);
    return done;
}

bool dot_object_add(bucket *remote, const char *catalogue_file)
{
    dot_object dot = {0};
    bool done = false;
    errno = EEXIST;
    for (int tries = 0; !done && errno == EEXIST && tries < TRIES_MOST; tries++)
        done = read_object(remote, &dot) &&
               (dot_file_lists(&dot.said, catalogue_file) || append(remote, &dot, catalogue_file));
    close_object(&dot);
    return done;
}
