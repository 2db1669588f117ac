#include "relay/mirror/source.h"

#include "base/alloc.h"
#include "base/thread.h"
#include "relay/common/log.h"
#include "relay/mirror/answer.h"

#include <linux/ioprio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NICENESS = 10, LOWEST_IO_LEVEL = 7 };

struct mirror_source {
    usw_source source;
    usw_mailbox mailbox;
    outbox *box;
    bool has_news;
    pq_position position;
    /* Oldest first: the blocks that may still be lent, and then any that is in hand. */
    outbox_block *first, **end, *in_hand;
    uint64_t kept;
    uint8_t description[DESCRIPTION_MIN + 8];
};

/* The thread outlives its session while a disk keeps it waiting, and frees these. */
typedef struct answering {
    offer *files;
    outbox *box;
} answering;

static void answer_batch(const answering *job, usw_blob rest)
{
    mirror_request request;
    while (!outbox_is_left(job->box) && mirror_request_decode(&rest, &request)) {
        pq_error error;
        if ((request.verb == MIRROR_FETCH ? answer_fetch : answer_range)(job->files, &request,
                                                                         job->box, &error) == PQ_OK)
            continue;
        log_warn("cannot answer a mirror: %s", error.message);
        outbox_text(job->box, MIRROR_UNABLE, "the peer cannot read its records; see its log");
    }
}

/* Live traffic goes first, on the processor and the disk. Both settings are this thread's alone. */
static void *answer_all(void *argument)
{
    answering *job = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
            IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, LOWEST_IO_LEVEL));
    for (usw_blob batch; outbox_next_batch(job->box, &batch);)
        answer_batch(job, batch);
    offer_close(job->files);
    outbox_leave(job->box);
    free(job);
    return NULL;
}

static void recycle(mirror_source *self, uint64_t below)
{
    for (outbox_block *block; (block = self->first) && block->seq < below;) {
        if (!(self->first = block->next))
            self->end = &self->first;
        outbox_recycle(self->box, block);
    }
}

static usw_found peek(usw_source *source, pq_error *error)
{
    (void)error;
    mirror_source *self = (mirror_source *)source;
    if (self->in_hand)
        return USW_FOUND_PRODUCT;
    recycle(self, self->kept ? self->kept : UINT64_MAX);
    outbox_block *block = self->in_hand = outbox_take_block(self->box);
    if (!block)
        return USW_FOUND_NOTHING;
    block->seq = self->position.seq + 1;
    block->next = NULL;
    *self->end = block;
    self->end = &block->next;
    pq_info info = {"replies", "", "", "", .size = block->size, .checksum = block->checksum};
    source->product =
        (usw_product){.info = info,
                      .description = self->description,
                      .description_size = description_encode(&info, self->description),
                      .content = block->bytes,
                      .seq = block->seq};
    return USW_FOUND_PRODUCT;
}

static void pass(usw_source *source)
{
    mirror_source *self = (mirror_source *)source;
    self->in_hand = NULL;
    self->position.seq++;
}

static pq_position position(usw_source *source)
{
    return ((mirror_source *)source)->position;
}

static bool may_lend(usw_source *source)
{
    (void)source;
    return true;
}

static void keep(usw_source *source, uint64_t seq)
{
    ((mirror_source *)source)->kept = seq;
}

static outbox *box_of(usw_mailbox *mailbox)
{
    return ((mirror_source *)((char *)mailbox - offsetof(mirror_source, mailbox)))->box;
}

static bool put_requests(usw_mailbox *mailbox, usw_blob entries, int64_t mark)
{
    (void)mark;
    usw_blob rest = entries;
    do {
        if (!mirror_request_decode(&rest, &(mirror_request){0}))
            return false;
    } while (rest.size);
    outbox_put_batch(box_of(mailbox), entries);
    return true;
}

static uint64_t batches_taken(usw_mailbox *mailbox)
{
    return outbox_batches_taken(box_of(mailbox));
}

static pq_status start_answering(offer *files, outbox **box, pq_error *error)
{
    pq_status status = outbox_new(box, error);
    if (status != PQ_OK)
        return status;
    answering *job = must_alloc(1, sizeof *job);
    *job = (answering){files, *box};
    pthread_t thread;
    if ((status = thread_start(&thread, answer_all, job, error)) == PQ_OK) {
        pthread_detach(thread);
        return PQ_OK;
    }
    outbox_leave(*box); /* for both sides */
    outbox_leave(*box);
    free(job);
    return status;
}

pq_status mirror_source_open(const config *settings, const peer_identity *who,
                             const usw_message *hello, mirror_source **made, pq_error *error)
{
    offer *files;
    outbox *box;
    pq_status status = offer_open(settings, who, hello, &files, error);
    if (status == PQ_OK)
        status = start_answering(files, &box, error);
    if (status != PQ_OK) {
        offer_close(files);
        return status;
    }
    mirror_source *self = *made = must_alloc(1, sizeof *self);
    self->source = (usw_source){
        .peek = peek, .pass = pass, .position = position, .may_lend = may_lend, .keep = keep};
    self->mailbox = (usw_mailbox){.put = put_requests, .stored = batches_taken};
    self->box = box;
    self->end = &self->first;
    memcpy(self->position.queue_id, usw_token_make().bytes, QUEUE_ID_SIZE);
    return PQ_OK;
}

void mirror_source_close(mirror_source *self)
{
    if (!self)
        return;
    recycle(self, UINT64_MAX);
    outbox_leave(self->box);
    free(self);
}

usw_source *mirror_source_interface(mirror_source *self)
{
    return &self->source;
}

usw_mailbox *mirror_source_mailbox(mirror_source *self)
{
    return &self->mailbox;
}

void mirror_source_poll_on(mirror_source *self, poll_set *polled)
{
    poll_set_add(polled, outbox_fd(self->box), &self->has_news);
}

bool mirror_source_has_news(mirror_source *self)
{
    bool readable = self->has_news;
    self->has_news = false;
    return readable && eventfd_read(outbox_fd(self->box), &(eventfd_t){0}) == 0;
}
