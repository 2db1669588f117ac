/* Sending files with no queue here. Small files are read whole and go in batches; a large one is
 * read twice, to be hashed and to be sent, whole or in segments. */
#include "relay/client/client.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/random.h"
#include "base/units.h"
#include "product/cutter.h"
#include "product/defaults.h"
#include "product/feed.h"
#include "product/file_read.h"
#include "product/hasher.h"
#include "product/pattern.h"
#include "relay/client/dial.h"
#include "relay/client/ldm/push.h"
#include "relay/link/grant.h"
#include "usw/session/sender.h"

#include <stdlib.h>
#include <unistd.h>

#define SMALL_MAX MIB
#define BATCH_BYTES (512 * KIB)

/* A file that is waiting to be sent: its description, then its content if it is small. */
typedef struct item {
    struct item *next;
    size_t description_size;
    int fd; /* -1 if the content is here */
    uint8_t bytes[];
} item;

struct link_upload {
    usw_source source;
    link_dial dial;
    ldm_push *ldm; /* NULL unless that is the protocol */
    void (*sent)(void *context, uint64_t bytes);
    usw_budget budget;
    grant accepted;
    hasher *hashing;
    product_defaults defaults;
    uint8_t *buffer;
    uint64_t split;

    item *first, **end;
    item *passed; /* a parcel may still point to its description */
    uint64_t waiting_bytes, told_bytes;
    pq_position position, durable;
    bool finishing, up;
};

static usw_found peek(usw_source *source, pq_error *error)
{
    (void)error;
    link_upload *self = (link_upload *)source;
    const item *next = self->first;
    if (!next)
        return self->finishing ? USW_FOUND_END : USW_FOUND_NOTHING;
    usw_product *product = &source->product;
    product->seq = self->position.seq + 1;
    product->description = next->bytes;
    product->description_size = next->description_size;
    product->content = next->fd < 0 ? next->bytes + next->description_size : NULL;
    description_decode(next->bytes, next->description_size, &product->info);
    return USW_FOUND_PRODUCT;
}

static void pass(usw_source *source)
{
    link_upload *self = (link_upload *)source;
    free(self->passed);
    self->passed = self->first;
    if (!(self->first = self->first->next))
        self->end = &self->first;
    self->waiting_bytes -= source->product.description_size + source->product.info.size;
    self->position.seq++;
}

static pq_position position(usw_source *source)
{
    return ((link_upload *)source)->position;
}

static pq_status acknowledge(usw_source *source, const pq_position *durable, pq_error *error)
{
    (void)error;
    ((link_upload *)source)->durable = *durable;
    return PQ_OK;
}

static pq_status read_content(usw_source *source, uint64_t offset, void *to, size_t size,
                              pq_error *error)
{
    pq_status status = file_read(((link_upload *)source)->first->fd, offset, to, size, error);
    if (status != PQ_OK)
        error_prefix(error, "%.500s", source->product.info.id);
    return status;
}

static pq_status fail(link_upload *self, pq_status status, pq_error *error)
{
    self->up = false;
    if (self->dial.cause == USW_BAD_CHECKSUM)
        error_fill(error, status,
                   "a file failed its checksum there; did it change while it was "
                   "being sent?");
    return dial_finish(&self->dial, status, error);
}

static const usw_figures *figures_of(const link_upload *self)
{
    return self->ldm ? ldm_sender_figures(self->ldm->sender) : &self->dial.session->figures;
}

static pq_status await(link_upload *self, poll_set *also, pq_error *error)
{
    pq_status status =
        self->ldm ? ldm_push_wait(self->ldm, also, error) : dial_wait(&self->dial, also, error);
    return status == PQ_OK ? PQ_OK : fail(self, status, error);
}

static pq_status step(link_upload *self, pq_error *error)
{
    pq_status status = self->ldm ? ldm_push_step(self->ldm, error) : dial_step(&self->dial, error);
    if (status != PQ_OK)
        return fail(self, status, error);
    uint64_t bytes = figures_of(self)->bytes;
    if (self->sent && bytes != self->told_bytes)
        self->sent(self->dial.peer->context, bytes - self->told_bytes);
    self->told_bytes = bytes;
    return PQ_OK;
}

static bool is_all_sent(const link_upload *self)
{
    return !self->first;
}

static bool is_all_durable(const link_upload *self)
{
    if (self->ldm)
        return figures_of(self)->finished;
    return !self->first && !memcmp(&self->durable, &self->position, sizeof self->position);
}

static pq_status run_until(link_upload *self, bool (*done)(const link_upload *), pq_error *error)
{
    pq_status status;
    while ((status = step(self, error)) == PQ_OK && !done(self) &&
           (status = await(self, NULL, error)) == PQ_OK)
        ;
    return status;
}

static pq_status call_relay(link_upload *self, const char *feeds, pq_error *error)
{
    usw_message hello = dial_hello(&self->dial, USW_PUSH);
    hello.options |= USW_ONE_OFF | USW_HELD;
    hello.feeds = feeds;
    pq_status status = dial_call(&self->dial, &hello, error);
    if (status == PQ_OK)
        status = grant_parse(self->dial.welcome->grant, PATTERN_UNTRUSTED, &self->accepted, error);
    if (status != PQ_OK)
        return status;
    usw_sender_setup setup = {&hello, self->dial.welcome, &self->source, &self->budget, NULL};
    dial_attach(&self->dial, usw_sender_new(&setup, clock_steady()));
    return PQ_OK;
}

static pq_status call_ldm(link_upload *self, const char *feeds, pq_error *error)
{
    feed_set offered;
    pq_status status = feed_set_parse(feeds, &offered, error);
    if (status != PQ_OK)
        return status;
    if (!offered.mask)
        return error_set(error, PQ_INVALID,
                         "LDM has no feed such as %s: use EXP, or another of its feeds", feeds);
    self->ldm = must_alloc(1, sizeof *self->ldm);
    if ((status = ldm_push_open(self->ldm, &self->dial, offered.mask, error)) == PQ_OK)
        ldm_push_attach(self->ldm, &self->source, (ldm_drops){0}, 0, NULL);
    return status;
}

pq_status link_upload_open(const client_target *peer, const char *feeds,
                           void (*sent)(void *context, uint64_t bytes), link_upload **upload,
                           pq_error *error)
{
    link_upload *self = must_alloc(1, sizeof *self);
    self->source = (usw_source){.peek = peek,
                                .pass = pass,
                                .position = position,
                                .acknowledge = acknowledge,
                                .read = read_content};
    self->dial = dial_start(peer, -1);
    self->sent = sent;
    self->end = &self->first;
    self->buffer = must_resize(NULL, SMALL_MAX, 1);
    random_fill(self->position.queue_id, QUEUE_ID_SIZE);

    pq_status status = hasher_new(&self->hashing, error);
    if (status == PQ_OK)
        status = (peer->protocol == PROTOCOL_LDM ? call_ldm : call_relay)(self, feeds, error);
    if (status != PQ_OK) {
        fail(self, status, error);
        link_upload_close(self);
        return status;
    }
    self->up = true;
    *upload = self;
    return PQ_OK;
}

static uint64_t max_product(const link_upload *self)
{
    return self->dial.welcome->max_product ? self->dial.welcome->max_product : UINT64_MAX;
}

static pq_status vet_for_ldm(const link_upload *self, const pq_info *info, pq_error *error)
{
    const char *fault = ldm_product_fault(info);
    if (fault)
        return error_set(error, PQ_INVALID, "it cannot go to an LDM: %s", fault);
    if (!selector_matches(self->ldm->accepted, info))
        return error_set(error, PQ_INVALID, "no ACCEPT line of the LDM admits this id in %s",
                         feed_show(info).text);
    return PQ_OK;
}

static pq_status vet(const link_upload *self, const pq_info *info, pq_error *error)
{
    if (self->ldm)
        return vet_for_ldm(self, info, error);
    uint64_t most = max_product(self);
    if (info->size > most && !self->split)
        return error_set(
            error, PQ_TOO_BIG,
            "it is %s, and the relay takes at most %s; upgrade it, or enlarge its queue or its "
            "max-product=",
            show_size(info->size).text, show_size(most).text);
    if (!grant_admits(&self->accepted, info))
        return error_set(error, PQ_INVALID, "no ACCEPT line of the relay admits this id in %s",
                         feed_show(info).text);
    return PQ_OK;
}

/* Leaves a small file's content in the buffer. The session is kept alive meanwhile. */
static pq_status hash_file(link_upload *self, pq_info *info, int fd, const struct stat *before,
                           pq_error *error)
{
    pq_status status = hasher_start(self->hashing, info, error);
    for (uint64_t at = 0; at < info->size && status == PQ_OK; at += SMALL_MAX) {
        size_t size = MIN(info->size - at, SMALL_MAX);
        if ((status = file_read(fd, at, self->buffer, size, error)) != PQ_OK)
            break;
        hasher_add(self->hashing, self->buffer, size);
        poll_set glance;
        poll_set_start(&glance, 0);
        if (at && (status = await(self, &glance, error)) == PQ_OK)
            status = step(self, error);
    }
    if (status != PQ_OK || (status = file_check(fd, before, error)) != PQ_OK)
        return status;
    if (pread(fd, &(char){0}, 1, (off_t)info->size) > 0)
        return error_set(error, PQ_INVALID, "it has grown, or is larger than it claims to be");
    return hasher_finish(self->hashing, info, error);
}

/* The caller fills in its bytes. */
static item *item_new(const pq_info *info, int fd)
{
    size_t size = description_size(info);
    item *made = must_resize(NULL, sizeof *made + size + (fd < 0 ? info->size : 0), 1);
    *made = (item){.description_size = size, .fd = fd};
    return made;
}

static pq_status send_item(link_upload *self, item *next, const pq_info *info, pq_error *error)
{
    description_encode(info, next->bytes);
    *self->end = next;
    self->end = &next->next;
    self->waiting_bytes += next->description_size + info->size;
    /* Nor may a slow disk keep the session silent. */
    bool due = self->ldm || self->waiting_bytes >= BATCH_BYTES ||
               clock_steady() >= self->dial.session->due + SECOND / 10;
    return due ? run_until(self, is_all_sent, error) : PQ_OK;
}

static pq_status send_segment(link_upload *self, cutter *cutting, int fd, const struct stat *before,
                              pq_error *error)
{
    cutter_begin(cutting);
    item *next = item_new(&cutting->info, -1);
    uint8_t *content = next->bytes + next->description_size;
    pq_status status = file_read(fd, cutting->done, content, cutting->info.size, error);
    if (status == PQ_OK && (status = file_check(fd, before, error)) == PQ_OK) {
        cutter_add(cutting, content, cutting->info.size);
        if ((status = cutter_end(cutting, error)) == PQ_OK)
            return send_item(self, next, &cutting->info, error);
    }
    free(next);
    return status;
}

/* With no history here to tell a change from a repeat, the checksum goes into every signature.
 * Otherwise the relay would drop the unchanged head of a file that has kept its mtime. */
static pq_status send_run(link_upload *self, const pq_info *info, int fd, const struct stat *before,
                          pq_error *error)
{
    cutter *cutting = NULL;
    pq_status status = cutter_new(
        info, CUT_HASHED, segment_cut_size(max_product(self), self->split), &cutting, error);
    if (status == PQ_OK)
        cutting->salt = info->checksum;
    while (status == PQ_OK && !cutting->final)
        status = send_segment(self, cutting, fd, before, error);
    cutter_free(cutting);
    return status;
}

void link_upload_split(link_upload *upload, uint64_t split)
{
    bool can = !upload->ldm && upload->dial.welcome->capabilities & USW_CAN_SEGMENTS;
    upload->split = can ? split : 0;
}

pq_status link_upload_file(link_upload *upload, pq_info *info, int fd, const struct stat *file,
                           pq_error *error)
{
    if (!upload->up)
        return error_set(error, PQ_NOT_FOUND, "the session has ended");
    info->size = (uint64_t)file->st_size;
    pq_status status = defaults_apply(&upload->defaults, info, clock_wall(), error);
    if (status == PQ_OK)
        status = vet(upload, info, error);
    if (status == PQ_OK)
        status = hash_file(upload, info, fd, file, error);
    if (status != PQ_OK)
        return status;

    if (upload->split && segment_must_cut(info->size, max_product(upload), upload->split))
        return send_run(upload, info, fd, file, error);
    bool small = info->size <= SMALL_MAX;
    item *next = item_new(info, small ? -1 : fd);
    memcpy(next->bytes + next->description_size, upload->buffer, small * info->size);
    return send_item(upload, next, info, error);
}

bool link_upload_is_up(const link_upload *upload)
{
    return upload->up;
}

pq_status link_upload_finish(link_upload *upload, uint64_t *duplicates, pq_error *error)
{
    if (!upload->up)
        return error_set(error, PQ_NOT_FOUND, "the session has ended");
    upload->finishing = true;
    pq_status status = run_until(upload, is_all_durable, error);
    if (status == PQ_OK && duplicates)
        *duplicates = figures_of(upload)->duplicates;
    if (status == PQ_OK && upload->ldm && figures_of(upload)->lost)
        return error_set(error, PQ_SYSTEM, "the LDM refused %s; see its log",
                         show_amount(figures_of(upload)->lost, "file").text);
    return status;
}

void link_upload_close(link_upload *upload)
{
    if (!upload)
        return;
    if (upload->ldm)
        ldm_push_close(upload->ldm);
    free(upload->ldm);
    dial_hang_up(&upload->dial);
    for (item *next; (next = upload->first); free(next))
        upload->first = next->next;
    free(upload->passed);
    free(upload->buffer);
    grant_close(&upload->accepted);
    if (upload->hashing)
        hasher_free(upload->hashing);
    free(upload);
}
