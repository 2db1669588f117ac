/* A mirror's batches of requests and blocks of replies. The same bytes are tried as both. */
#include "fuzz.h"

#include "base/alloc.h"
#include "relay/mirror/wire.h"

#include <assert.h>
#include <stdlib.h>

static void read_requests(usw_blob rest)
{
    mirror_request request;
    for (const void *start = rest.bytes; mirror_request_decode(&rest, &request);
         start = rest.bytes) {
        size_t size = mirror_request_size(&request);
        uint8_t *again = must_alloc(size, 1);
        mirror_request_encode(&request, again);
        assert((const uint8_t *)start + size == rest.bytes && !memcmp(start, again, size));
        assert(strlen(request.id) <= PQ_ID_MAX && strlen(request.through) <= PQ_ID_MAX);
        free(again);
    }
}

static void read_replies(usw_blob rest)
{
    for (mirror_reply reply; mirror_reply_decode(&rest, &reply);) {
        assert((const uint8_t *)reply.body.bytes + reply.body.size == rest.bytes);
        if (reply.kind == MIRROR_ENTRY)
            assert(description_size(&reply.info) == reply.body.size);
        else if (reply.kind != MIRROR_DATA)
            assert(strlen(reply.body.bytes) + 1 == reply.body.size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_requests((usw_blob){data, size});
    read_replies((usw_blob){data, size});
    return 0;
}
