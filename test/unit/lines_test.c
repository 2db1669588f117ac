/* Text files as people save them. */
#include "base/bytes.h"
#include "base/io.h"
#include "base/lines.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static pq_status open_bytes(const char *bytes, size_t size, line_reader **reader, pq_error *error)
{
    char path[32];
    int fd = memfd_create("lines", 0);
    assert_true(write_all(fd, bytes, size));
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    pq_status status = lines_open(path, reader, error);
    close(fd);
    return status;
}

static void refuses(const char *bytes, size_t size, const char *cause)
{
    line_reader *reader;
    pq_error error;
    assert_int_equal(open_bytes(bytes, size, &reader, &error), PQ_INVALID);
    assert_non_null(strstr(error.message, cause));
}

static void line_ends_and_a_byte_order_mark_change_nothing(void **state)
{
    (void)state;
    const char *const files[] = {"one\n\né\n", "one\n\né", "\xef\xbb\xbfone\r\n\r\né\r\n"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        line_reader *reader;
        assert_int_equal(open_bytes(files[i], strlen(files[i]), &reader, NULL), PQ_OK);
        assert_string_equal(lines_next(reader), "one");
        assert_string_equal(lines_next(reader), "");
        assert_string_equal(lines_next(reader), "é");
        assert_int_equal(lines_number(reader), 3);
        assert_null(lines_next(reader));
        lines_close(reader);
    }
}

static void what_is_not_text_is_refused_with_the_cause(void **state)
{
    (void)state;
    refuses("\xff\xfeo\0n\0", 6, "UTF-16");
    refuses("one\ntwo\rthree", 13, ":2: a lone CR");
    line_reader *reader;
    pq_error error;
    assert_int_equal(lines_open("/", &reader, &error), PQ_SYSTEM);
    assert_string_equal(error.message, "/: Is a directory");
}

static void the_limits_are_exact(void **state)
{
    (void)state;
    static char bytes[16 * MIB + 1];
    memset(bytes, 'x', sizeof bytes);
    line_reader *reader;
    assert_int_equal(open_bytes(bytes, 64 * KIB, &reader, NULL), PQ_OK);
    lines_close(reader);
    refuses(bytes, 64 * KIB + 1, "64 KiB");
    refuses(bytes, sizeof bytes, "16 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_ends_and_a_byte_order_mark_change_nothing),
        cmocka_unit_test(what_is_not_text_is_refused_with_the_cause),
        cmocka_unit_test(the_limits_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
