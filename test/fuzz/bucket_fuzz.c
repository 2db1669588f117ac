/* An object store's reply: the same text is tried as its head and as its body. */
#include "fuzz.h"

#include "base/alloc.h"
#include "relay/s3/metadata.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static void read_listing(const char *at)
{
    char key[24];
    for (const char *before = at; reply_next_element(&at, "Key", key, sizeof key); before = at)
        assert(at > before && strlen(key) < sizeof key);
    assert(!*key);
}

static void read_metadata(const s3_reply *reply)
{
    object_status status;
    if (!metadata_read(reply, &status))
        return;
    assert(status.file.st_size >= 0 && !strpbrk(status.etag, "\r\n<"));
    assert(S_ISREG(status.file.st_mode) && !(status.file.st_mode & (S_ISUID | S_ISGID)));
    struct timespec time = metadata_timespec(metadata_fit_time(status.file.st_mtim));
    assert(time.tv_nsec == status.file.st_mtim.tv_nsec);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(must_alloc(size + 1, 1), data, size);
    s3_reply reply = {.status = 200, .head = text, .body = text, .head_size = size, .size = size};
    assert(!reply_judge(&reply, false) == !strstr(text, "<Error"));
    read_listing(text);
    read_metadata(&reply);
    free(text);
    return 0;
}
