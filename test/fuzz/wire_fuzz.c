/* A peer's messages, through the parser and into both kinds of session. The input is a run of
 * messages, each as: head size (16 bits), body size (16 bits), head less its checksum, body. The
 * first two stand for the HELLO and the WELCOME. */
#include "fuzz.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "relay/link/receipts/receipt_channel.h"
#include "usw/session/probe_data.h"
#include "usw/session/receiver.h"
#include "usw/session/sender.h"

#include <stdlib.h>

enum { OUTPUTS_A_MESSAGE = 4 };

typedef struct input {
    const uint8_t *at, *end;
} input;

/* Head and body are blocks of their own, so that ASan sees a read past either. */
typedef struct parsed {
    usw_message message;
    void *head;
    const uint8_t *body;
    size_t body_size;
} parsed;

static void check_round_trip(const usw_message *message)
{
    static uint8_t first[USW_HEAD_MAX], second[USW_HEAD_MAX];
    usw_message again;
    size_t size = usw_encode(message, first);
    if (usw_decode(first, size, &again, NULL) != PQ_OK || usw_encode(&again, second) != size ||
        memcmp(first, second, size) != 0)
        abort();
}

static bool parse(input *from, parsed *next)
{
    if (from->end - from->at < 4)
        return false;
    const uint8_t *head = from->at + 4;
    size_t size = MIN(load16(from->at), (size_t)(from->end - head));
    next->body = head + size;
    next->body_size = MIN(load16(from->at + 2), (size_t)(from->end - next->body));
    from->at = next->body + next->body_size;

    next->head = memcpy(must_resize(next->head, size + 8, 1), head, size);
    store64((uint8_t *)next->head + size, checksum_of(head, size));
    if (usw_decode(next->head, size + 8, &next->message, NULL) != PQ_OK)
        return false;
    check_round_trip(&next->message);
    return true;
}

/* Stands in for the receipt store: what came is stored at once, and offered back. */
static void echo_receipts(receipt_channel *channel)
{
    for (receipt_batch *batch; (batch = batch_list_take(&channel->in)); channel->stored++) {
        receipt entry;
        uint8_t encoded[RECEIPT_SIZE_MAX];
        size_t at = 0;
        while (batch_next(batch, &at, &entry))
            if (!receipt_decode(encoded, receipt_encode(&entry, encoded), &entry))
                abort();
        if (at != batch->size)
            abort();
        batch_list_add(&channel->out, batch);
    }
}

static receipt_channel *give_channel(usw_session *session, bool sends_products)
{
    receipt_channel *channel = receipt_channel_new("", sends_products, (link_scope){0}, -1);
    channel->resumed = true;
    session->exchange.mailbox = &channel->mailbox;
    return channel;
}

static void feed(usw_session *session, const parsed *next, int64_t now)
{
    void *body = memcpy(must_resize(NULL, MAX(next->body_size, 1), 1), next->body, next->body_size);
    usw_session_take(session, &next->message, (usw_frame){body, next->body_size, free, body}, now);
    usw_output output;
    for (int i = 0; i < OUTPUTS_A_MESSAGE && usw_session_next(session, now, &output); i++) {
        check_round_trip(&output.message);
        if (output.body)
            usw_send_buffer_return(output.body);
    }
}

static pq_status take_notices(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                              pq_error *error)
{
    (void)sink, (void)error;
    while (*done < count && products[*done].seq % 16)
        ++*done;
    return PQ_OK;
}

static pq_status seek(usw_source *source, const pq_position *position, pq_error *error)
{
    (void)source, (void)position, (void)error;
    return PQ_OK;
}

static void run_sessions(input *from, const usw_message *hello, const usw_message *welcome)
{
    int64_t now = SECOND;
    usw_sink sink = *usw_probe_sink();
    sink.notice = take_notices;
    usw_probe_source generated;
    usw_probe_source_open(&generated, INT64_MAX);
    generated.source.seek = seek;
    usw_budget budget = {0};
    usw_session *sender =
        usw_sender_new(&(usw_sender_setup){hello, welcome, &generated.source, &budget, NULL}, now);
    usw_session *receiver = usw_receiver_new(&(usw_receiver_setup){hello, welcome, &sink}, now);
    receipt_channel *down = give_channel(sender, true), *up = give_channel(receiver, false);
    parsed next = {0};
    for (; parse(from, &next); now += 30 * MILLISECOND) {
        feed(sender, &next, now);
        feed(receiver, &next, now);
        echo_receipts(down);
        echo_receipts(up);
    }
    free(next.head);
    usw_session_free(sender);
    usw_session_free(receiver);
    receipt_channel_free(down);
    receipt_channel_free(up);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    usw_decode(data, size, &(usw_message){0}, NULL);
    input from = {data, data + size};
    parsed hello = {0}, welcome = {0};
    if (parse(&from, &hello) && parse(&from, &welcome))
        run_sessions(&from, &hello.message, &welcome.message);
    free(hello.head);
    free(welcome.head);
    return 0;
}
