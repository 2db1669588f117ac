/* LDM's protocol, against records that are written out by hand. */
#include "base/bytes.h"
#include "base/text.h"
#include "ldm/input.h"
#include "product/feed.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CALL(version, procedure)                                                                   \
    "00000009 00000000 00000002 000493fd 0000000" version " 0000000" procedure                     \
    " 00000000 00000000 00000000 00000000 "
#define REPLY "00000009 00000001 00000000 00000000 00000000 "
#define SIGNATURE "30313233 34353637 38396162 63646566 "
#define INFO                                                                                       \
    "6553f100 00000005 " SIGNATURE "00000002 77780000 40000000 00000007 00000003 61626300 "        \
    "00000005 "
#define TIMES "00000000 00000000 7fffffff 000f423f "
#define SPEC "40000000 00000002 2e2a0000 "
#define CLASS TIMES "00000001 " SPEC
#define RESUMING                                                                                   \
    TIMES "00000002 " SPEC "00000000 00000024 5349473d 33303331 33323333 33343335 33363337 "       \
          "33383339 36313632 36333634 36353636 "

static const pq_info product = {.id = "abc",
                                .origin = "wx",
                                .created = 1700000000 * SECOND + 5,
                                .feed_mask = FEED_EXP,
                                .number = 7,
                                .size = 5,
                                .signature = "0123456789abcdef"};
static const ldm_class all = {.to = LDM_TIME_END, .count = 1, .specs = {{FEED_EXP, ".*"}}};
static const ldm_class resuming = {0, INT64_MAX, true, "0123456789abcdef", 1, {{FEED_EXP, ".*"}}};

static size_t unhex(const char *text, uint8_t *to)
{
    size_t size = 0;
    for (; *text; text += strspn(text + 8, " ") + 8, size += 4)
        assert_true(hex_decode(to + size, 4, memcpy((char[9]){0}, text, 8)));
    return size;
}

/* It is encoded as these words, and they decode to what is encoded alike. */
static void expect(ldm_message message, const char *words)
{
    uint8_t wanted[LDM_HEAD_MAX], got[LDM_HEAD_MAX];
    size_t size = unhex(words, wanted);
    message.xid = 9;
    assert_int_equal(ldm_encode(&message, got), size);
    assert_memory_equal(got, wanted, size);

    ldm_storage storage;
    ldm_message read;
    assert_true(ldm_decode(wanted + 4, size - 4, &read, &storage));
    assert_int_equal(read.status, message.status);
    if (read.kind == LDM_REPLY)
        assert_true(ldm_decode_result(&read, message.version, message.procedure, &storage));
    read.size += read.rest;
    assert_int_equal(ldm_encode(&read, got), size);
    assert_memory_equal(got, wanted, size);
}

#define CALLING(v, p, ...) ((ldm_message){.version = v, .procedure = p, __VA_ARGS__})
#define REPLYING(v, p, ...) CALLING(v, p, .kind = LDM_REPLY, __VA_ARGS__)

static void calls_are_as_ldm_writes_them(void **state)
{
    (void)state;
    expect(CALLING(5, LDM_NULLPROC, ), "80000028 " CALL("5", "0"));
    expect(CALLING(6, LDM_FEEDME, .class = &resuming, .number = LDM_PRIMARY),
           "80000078 " CALL("6", "4") RESUMING "ffffffff");
    expect(CALLING(5, LDM_FEEDME, .class = &all), "80000048 " CALL("5", "4") CLASS);
    expect(CALLING(6, LDM_HIYA, .class = &all), "80000048 " CALL("6", "5") CLASS);
    expect(CALLING(6, LDM_NOTIFYME, .class = &all), "80000048 " CALL("6", "9") CLASS);
    expect(CALLING(6, LDM_HEREIS, .info = product), "80000064 " CALL("6", "1") INFO);
    expect(CALLING(6, LDM_NOTIFICATION, .info = product), "8000005c " CALL("6", "8") INFO);
    expect(CALLING(6, LDM_COMINGSOON, .info = product, .number = 5),
           "80000060 " CALL("6", "c") INFO "00000005");
    expect(CALLING(6, LDM_BLKDATA, .info = product, .size = 5),
           "80000048 " CALL("6", "d") SIGNATURE "00000000 00000005");
    expect(CALLING(6, LDM_IS_ALIVE, .number = 3), "8000002c " CALL("6", "e") "00000003");
}

static void replies_are_as_ldm_writes_them(void **state)
{
    (void)state;
    expect(REPLYING(6, LDM_NULLPROC, ), "80000018 " REPLY "00000000");
    expect(REPLYING(6, LDM_FEEDME, .number = 3), "80000020 " REPLY "00000000 00000000 00000003");
    expect(REPLYING(5, LDM_FEEDME, ), "8000001c " REPLY "00000000 00000000");
    expect(REPLYING(6, LDM_FEEDME, .code = LDM_RECLASS, .class = &all),
           "8000003c " REPLY "00000000 00000007 " CLASS);
    expect(REPLYING(6, LDM_HIYA, .code = LDM_RECLASS, .class = &all, .number = LDM_PRIMARY),
           "80000040 " REPLY "00000000 00000007 " CLASS "ffffffff");
    expect(REPLYING(6, LDM_COMINGSOON, .code = LDM_DONT_SEND),
           "8000001c " REPLY "00000000 00000003");
    expect(REPLYING(6, LDM_HIYA, .status = LDM_NO_VERSION),
           "80000020 " REPLY "00000002 00000005 00000006");
    expect(REPLYING(6, LDM_HIYA, .status = LDM_REFUSED),
           "80000014 00000009 00000001 00000001 00000001 00000005");
}

static void what_would_harm_an_ldm_is_not_encoded(void **state)
{
    (void)state;
    uint8_t bytes[LDM_HEAD_MAX];
    ldm_class class = all;
    const char *patterns[] = {"(", "a{2,1}", "[z-a]", "a\\"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        text_copy(class.specs[0].pattern, LDM_PATTERN_MAX, patterns[i]);
        assert_false(ldm_encode(&CALLING(6, LDM_FEEDME, .class = &class), bytes));
        assert_false(
            ldm_encode(&REPLYING(6, LDM_HIYA, .code = LDM_RECLASS, .class = &class), bytes));
    }
    char long_id[LDM_ID_MAX + 2] = "";
    pq_info unfit[] = {{.id = "", .origin = ""}, product, product, product, product};
    unfit[1].id = memset(long_id, 'x', LDM_ID_MAX + 1);
    unfit[2].size = 4 * GIB + 5;
    unfit[3].created = LDM_TIME_END + 1;
    unfit[4].created = -SECOND - 1;
    for (size_t i = 0; i < COUNT_OF(unfit); i++)
        assert_false(ldm_encode(&CALLING(6, LDM_HEREIS, .info = unfit[i]), bytes));
}

/* Gives a record to the input in fragments, and an empty last one. Returns the content's size. */
static size_t pass(ldm_input *input, const uint8_t *record, size_t size, size_t fragment,
                   uint8_t *content)
{
    ldm_message message;
    size_t filled = 0, room, step = 1;
    for (size_t at = 0; step; at += step) {
        step = MIN(fragment, size - at);
        uint8_t *to = ldm_input_room(input, &room);
        assert_true(room >= step + 4);
        memcpy(xdr_put_word(to, step ? (uint32_t)step : LDM_LAST_FRAGMENT), record + at, step);
        ldm_input_add(input, step + 4);
        for (; ldm_input_next(input, &message, NULL) == PQ_OK; filled += message.size)
            memcpy(content + filled, message.data, message.size);
    }
    assert_false(ldm_input_is_partial(input));
    return filled;
}

static void content_is_joined_wherever_it_was_cut(void **state)
{
    (void)state;
    static uint8_t record[200000], content[sizeof record];
    const size_t sizes[] = {0, 5, LDM_INPUT_LEAST / 2, 150001}, fragments[] = {1, 7, 3996};
    ldm_input input;
    ldm_input_open(&input, LDM_INPUT_LEAST);
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(fragments); i++) {
        ldm_message call = CALLING(6, LDM_HEREIS, .info = product);
        size_t size = call.info.size = sizes[i % COUNT_OF(sizes)];
        size_t head = ldm_encode(&call, record);
        for (size_t j = 0; j < size; j++)
            record[head + j] = (uint8_t)(i + j % 251);
        assert_int_equal(pass(&input, record + 4, head - 4 + size + xdr_padding(size),
                              fragments[i / COUNT_OF(sizes)], content),
                         size);
        assert_memory_equal(content, record + head, size);
    }
    ldm_input_close(&input);
}

static void lengths_past_their_limits_are_refused(void **state)
{
    (void)state;
    const char *calls[] = {CALL("6", "5") TIMES "00000021",
                           CALL("6", "5") TIMES "00000001 00000001 00000100",
                           CALL("6", "1") "00000000 00000000 " SIGNATURE "00000041",
                           CALL("6", "1") "00000000 00000000 " SIGNATURE "ffffffff"};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        uint8_t record[LDM_HEAD_MAX] = {0};
        ldm_storage storage;
        ldm_message call;
        unhex(calls[i], record);
        assert_true(ldm_decode(record, sizeof record, &call, &storage));
        assert_int_equal(call.status, LDM_BAD_ARGUMENTS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_are_as_ldm_writes_them),
        cmocka_unit_test(replies_are_as_ldm_writes_them),
        cmocka_unit_test(what_would_harm_an_ldm_is_not_encoded),
        cmocka_unit_test(content_is_joined_wherever_it_was_cut),
        cmocka_unit_test(lengths_past_their_limits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
