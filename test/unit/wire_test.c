/* The wire is a promise: a session recorded in version 1 must read, and be written, the same. */
#include "base/alloc.h"
#include "base/lines.h"
#include "base/text.h"
#include "usw/session/probe_data.h"
#include "usw/session/receiver.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    HELLO,
    WELCOME,
    JOIN,
    EMPTY,
    BEAT,
    FIRST_PIECE,
    RECORDS,
    GAP,
    LAST_PIECE,
    SQUEEZED,
    ACK,
    BYE,
    ALL
};

typedef struct frame {
    size_t size;
    uint8_t bytes[1024];
} frame;

static struct recorded {
    frame head, body;
    usw_message message;
} recorded[ALL];

static int read_recording(void **state)
{
    (void)state;
    const char *source = getenv("PQRELAY_SOURCE");
    char *path = must_format("%s/test/formats/wire-1.txt", source ? source : ".");
    line_reader *lines;
    assert_int_equal(lines_open(path, &lines, NULL), PQ_OK);
    int at = -1;
    for (const char *line; (line = lines_next(lines));) {
        at += !*line;
        if (!*line || *line == '#')
            continue;
        assert_in_range(at, 0, ALL - 1);
        frame *part = *line == 'h' ? &recorded[at].head : &recorded[at].body;
        const char *hex = line + strlen("head ");
        assert_true(hex_decode(part->bytes + part->size, strlen(hex) / 2, hex));
        part->size += strlen(hex) / 2;
    }
    for (struct recorded *one = recorded; one < recorded + ALL; one++)
        assert_int_equal(usw_decode(one->head.bytes, one->head.size, &one->message, NULL), PQ_OK);
    lines_close(lines);
    free(path);
    return 0;
}

static void fields_mean_what_they_meant(void **state)
{
    (void)state;
    const usw_message *hello = &recorded[HELLO].message, *ack = &recorded[ACK].message;
    assert_true(hello->type == USW_HELLO && hello->session == 7 && hello->version == 1);
    assert_true(hello->purpose == USW_SUBSCRIBE && hello->options == USW_NEED_HOLD);
    assert_true(hello->position.seq == 4 && hello->max_product == 8 * MIB);
    assert_true(hello->streams == 2 && hello->timeout == 30 * SECOND);
    assert_string_equal(hello->name, "centre");
    assert_string_equal(hello->feeds, "test.*");
    assert_string_equal(hello->pattern, "^[a-z]");
    assert_int_equal(recorded[WELCOME].message.options, USW_HELD);
    assert_int_equal(recorded[JOIN].message.type, USW_JOIN);
    assert_int_equal(recorded[JOIN].message.token.bytes[15], 15);
    assert_true(ack->type == USW_ACK && ack->consumed == 1 && ack->credit == 4 * MIB);
    assert_true(ack->durable.seq == 4 && load64(ack->arrived.bytes) == 3);
}

static void messages_are_written_as_they_were(void **state)
{
    (void)state;
    static uint8_t head[USW_HEAD_MAX];
    for (const struct recorded *one = recorded; one < recorded + ALL; one++) {
        assert_int_equal(usw_encode(&one->message, head), one->head.size);
        assert_memory_equal(head, one->head.bytes, one->head.size);
    }
}

static void a_head_with_any_bit_changed_is_refused(void **state)
{
    (void)state;
    for (size_t bit = 0; bit < 8 * recorded[HELLO].head.size; bit++) {
        frame head = recorded[HELLO].head;
        head.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_int_equal(usw_decode(head.bytes, head.size, &(usw_message){0}, NULL), PQ_INVALID);
    }
}

/* A sink that writes down what it is given. */
typedef struct scribe {
    usw_sink sink;
    FILE *story;
} scribe;

#define TELL(...) (fprintf(((scribe *)sink)->story, __VA_ARGS__), (void)error, PQ_OK)

static pq_status take(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                      pq_error *error)
{
    for (const usw_product *one = products; *done < count; ++*done, one++)
        (void)TELL("%s %s %lu:%.*s|", one->info.feed, one->info.id, one->info.size,
                   (int)MIN(one->info.size, 8), (const char *)one->content);
    return PQ_OK;
}

static pq_status begin(usw_sink *sink, const usw_product *product, uint64_t offset, pq_error *error)
{
    return TELL("%s from %lu:", product->info.id, offset);
}

static pq_status write_piece(usw_sink *sink, const void *bytes, size_t size, pq_error *error)
{
    return TELL("%.*s", (int)size, (const char *)bytes);
}

static pq_status commit(usw_sink *sink, pq_error *error)
{
    return TELL("|");
}

static pq_status take_gap(usw_sink *sink, const pq_gap *gap, pq_error *error)
{
    return TELL("gap %d of %lu at %s in %s|", gap->reason, gap->count, gap->where, gap->feeds);
}

static void the_recorded_session_delivers_its_products_in_order(void **state)
{
    (void)state;
    char *story;
    size_t size;
    scribe sink = {
        {.take = take, .begin = begin, .write = write_piece, .commit = commit, .gap = take_gap},
        must_open_text(&story, &size)};
    usw_receiver_setup setup = {&recorded[HELLO].message, &recorded[WELCOME].message, &sink.sink};
    usw_session *session = usw_receiver_new(&setup, SECOND);
    for (const struct recorded *one = recorded + EMPTY; one < recorded + ALL; one++) {
        usw_frame body = {.bytes = one->body.bytes, .size = one->body.size};
        usw_session_take(session, &one->message, body, SECOND);
        usw_session_next(session, SECOND, &(usw_output){0});
    }
    fclose(sink.story);
    assert_string_equal(
        story, "test.data small 8:contents|test.data empty 0:|"
               "gap 1 of 1204 at telescope in test.*|pieces from 0:first half, second half|"
               "test.data squeezed 400:lalalala|");
    assert_true(session->figures.rtt == 100 * MILLISECOND && session->figures.lag.bytes == 431);
    assert_int_equal(session->ending.cause, USW_CLOSED);
    assert_string_equal(session->ending.text, "the relay is stopping");
    usw_session_free(session);
    free(story);
}

static void a_sender_cannot_sit_on_reserved_room(void **state)
{
    (void)state;
    usw_receiver_setup setup = {&recorded[HELLO].message, &recorded[WELCOME].message,
                                usw_probe_sink()};
    usw_session *session = usw_receiver_new(&setup, 0);
    int64_t now = 0;
    for (int next = EMPTY; !session->ending.cause && now < HOUR; next++, now += SECOND) {
        const struct recorded *one = &recorded[next < LAST_PIECE ? next : BEAT];
        usw_frame body = {.bytes = one->body.bytes, .size = one->body.size};
        usw_session_take(session, &one->message, body, now);
        usw_session_next(session, now, &(usw_output){0});
    }
    assert_in_range(now, MINUTE, 2 * MINUTE);
    usw_session_free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_mean_what_they_meant),
        cmocka_unit_test(messages_are_written_as_they_were),
        cmocka_unit_test(a_head_with_any_bit_changed_is_refused),
        cmocka_unit_test(the_recorded_session_delivers_its_products_in_order),
        cmocka_unit_test(a_sender_cannot_sit_on_reserved_room),
    };
    return cmocka_run_group_tests(tests, read_recording, NULL);
}
