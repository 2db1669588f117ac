#include "usw/session/send_buffer.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <assert.h>
#include <stdlib.h>

#define BUDGET (192 * MIB)

void usw_send_buffer_return(usw_send_buffer *lent)
{
    atomic_store_explicit(&lent->returned, true, memory_order_release);
}

void usw_send_buffers_open(usw_send_buffers *buffers, usw_budget *budget)
{
    *buffers = (usw_send_buffers){.end = &buffers->first, .budget = budget};
    budget->senders++;
}

void usw_send_buffers_close(usw_send_buffers *buffers)
{
    usw_send_buffers_collect(buffers);
    assert(!buffers->first);
    buffers->budget->senders--;
}

static usw_send_buffer *add(usw_send_buffers *buffers, const void *bytes, size_t size)
{
    usw_send_buffer *lent = must_alloc(1, sizeof *lent);
    lent->bytes = bytes;
    lent->size = size;
    *buffers->end = lent;
    buffers->end = &lent->next;
    buffers->bytes += size;
    return lent;
}

usw_send_buffer *usw_send_buffer_own(usw_send_buffers *buffers, void *buffer, size_t size)
{
    usw_send_buffer *lent = add(buffers, buffer, size);
    lent->buffer = buffer;
    buffers->buffered += size;
    buffers->budget->used += size;
    return lent;
}

usw_send_buffer *usw_send_buffer_lend(usw_send_buffers *buffers, const void *bytes, size_t size,
                                      uint64_t seq)
{
    usw_send_buffer *lent = add(buffers, bytes, size);
    lent->seq = seq;
    if (!buffers->oldest_seq)
        buffers->oldest_seq = seq;
    return lent;
}

static void forget(usw_send_buffers *buffers, usw_send_buffer *lent)
{
    buffers->bytes -= lent->size;
    if (lent->buffer) {
        buffers->buffered -= lent->size;
        buffers->budget->used -= lent->size;
    }
    free(lent->buffer);
    free(lent);
}

void usw_send_buffers_collect(usw_send_buffers *buffers)
{
    buffers->oldest_seq = 0;
    usw_send_buffer **link = &buffers->first;
    for (usw_send_buffer *lent; (lent = *link);) {
        if (atomic_load_explicit(&lent->returned, memory_order_acquire)) {
            *link = lent->next;
            forget(buffers, lent);
            continue;
        }
        if (!buffers->oldest_seq)
            buffers->oldest_seq = lent->seq;
        link = &lent->next;
    }
    buffers->end = link;
}

bool usw_send_buffers_over_budget(const usw_send_buffers *buffers)
{
    return buffers->budget->used > BUDGET && buffers->buffered > BUDGET / buffers->budget->senders;
}
