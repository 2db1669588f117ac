#include "relay/mirror/outbox.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { READ_AHEAD = 8 }; /* blocks */

typedef struct block_list {
    outbox_block *first, *last;
    size_t count;
} block_list;

struct outbox {
    pthread_mutex_t lock; /* for the lists */
    pthread_cond_t changed;
    block_list batches, ready, spare;
    atomic_bool left;
    _Atomic uint64_t taken;
    int fd;
    outbox_block *batch, *writing; /* the thread's own */
};

static void push(block_list *list, outbox_block *block)
{
    block->next = NULL;
    *(list->count++ ? &list->last->next : &list->first) = block;
    list->last = block;
}

static outbox_block *pop(block_list *list)
{
    outbox_block *block = list->first;
    if (block) {
        list->first = block->next;
        list->count--;
    }
    return block;
}

static void unlock_and_tell(outbox *box)
{
    pthread_cond_signal(&box->changed);
    pthread_mutex_unlock(&box->lock);
}

pq_status outbox_new(outbox **made, pq_error *error)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_system(error, "cannot serve a mirror");
    *made = must_alloc(1, sizeof **made);
    **made =
        (outbox){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .fd = fd};
    return PQ_OK;
}

void outbox_leave(outbox *box)
{
    pthread_mutex_lock(&box->lock);
    bool is_second = atomic_exchange(&box->left, true);
    unlock_and_tell(box);
    if (!is_second)
        return;
    while (box->batches.count + box->ready.count + box->spare.count) {
        free(pop(&box->batches));
        free(pop(&box->ready));
        free(pop(&box->spare));
    }
    free(box->batch);
    free(box->writing);
    close(box->fd);
    free(box);
}

int outbox_fd(const outbox *box)
{
    return box->fd;
}

void outbox_put_batch(outbox *box, usw_blob requests)
{
    outbox_block *batch = must_alloc(1, sizeof *batch + requests.size);
    batch->size = requests.size;
    memcpy(batch->bytes, requests.bytes, requests.size);
    pthread_mutex_lock(&box->lock);
    push(&box->batches, batch);
    unlock_and_tell(box);
}

uint64_t outbox_batches_taken(const outbox *box)
{
    return box->taken;
}

outbox_block *outbox_take_block(outbox *box)
{
    pthread_mutex_lock(&box->lock);
    outbox_block *block = pop(&box->ready);
    unlock_and_tell(box);
    return block;
}

void outbox_recycle(outbox *box, outbox_block *block)
{
    pthread_mutex_lock(&box->lock);
    if (box->spare.count < READ_AHEAD)
        push(&box->spare, block);
    else
        free(block);
    pthread_mutex_unlock(&box->lock);
}

static void send_block(outbox *box)
{
    outbox_block *block = box->writing;
    if (!block || !block->size)
        return;
    block->checksum = checksum_of(block->bytes, block->size);
    pthread_mutex_lock(&box->lock);
    while (box->ready.count >= READ_AHEAD && !box->left)
        pthread_cond_wait(&box->changed, &box->lock);
    push(&box->ready, block);
    box->writing = pop(&box->spare);
    pthread_mutex_unlock(&box->lock);
    eventfd_write(box->fd, 1);
    if (box->writing)
        box->writing->size = 0;
}

bool outbox_next_batch(outbox *box, usw_blob *requests)
{
    send_block(box);
    free(box->batch);
    pthread_mutex_lock(&box->lock);
    while (!(box->batch = pop(&box->batches)) && !box->left)
        pthread_cond_wait(&box->changed, &box->lock);
    pthread_mutex_unlock(&box->lock);
    if (box->left)
        return false;
    *requests = (usw_blob){box->batch->bytes, box->batch->size};
    box->taken++;
    eventfd_write(box->fd, 1);
    return true;
}

bool outbox_is_left(const outbox *box)
{
    return box->left;
}

uint8_t *outbox_begin(outbox *box, size_t least, size_t *most)
{
    if (box->writing && box->writing->size + MIRROR_REPLY_HEAD + least > MIRROR_BLOCK)
        send_block(box);
    if (!box->writing) {
        box->writing = must_resize(NULL, sizeof *box->writing + MIRROR_BLOCK, 1);
        box->writing->size = 0;
    }
    size_t used = box->writing->size + MIRROR_REPLY_HEAD;
    if (most)
        *most = MIRROR_BLOCK - used;
    return box->writing->bytes + used;
}

void outbox_end(outbox *box, mirror_reply_kind kind, size_t size)
{
    mirror_reply_head(kind, size, box->writing->bytes + box->writing->size);
    box->writing->size += MIRROR_REPLY_HEAD + size;
}

void outbox_text(outbox *box, mirror_reply_kind kind, const char *text)
{
    size_t size = strlen(text) + 1;
    memcpy(outbox_begin(box, size, NULL), text, size);
    outbox_end(box, kind, size);
}

void outbox_entry(outbox *box, const pq_info *info)
{
    uint8_t *to = outbox_begin(box, description_size(info), NULL);
    outbox_end(box, MIRROR_ENTRY, description_encode(info, to));
}
