/* The daemon's log: its form, and its limit on repeats. */
#include "relay/common/log.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct logged {
    char text[16384];
    int lines;
} logged;

static logged capture(void (*events)(void))
{
    logged out = {0};
    int saved = dup(STDERR_FILENO), file = memfd_create("log", 0);
    dup2(file, STDERR_FILENO);
    events();
    dup2(saved, STDERR_FILENO);
    assert_true(pread(file, out.text, sizeof out.text - 1, 0) > 0);
    close(file);
    close(saved);
    for (const char *at = out.text; *at; at++)
        out.lines += *at == '\n';
    return out;
}

static void flood(void)
{
    log_as_daemon("serve");
    for (int i = 1; i <= 1000; i++)
        log_warn("refused %d", i);
    log_error("another matter");
    log_flush();
}

static void a_flood_is_counted_and_hides_nothing_else(void **state)
{
    (void)state;
    logged out = capture(flood);
    assert_in_range(out.lines, 33, 50);
    assert_non_null(strstr(out.text, "Z warn serve: refused 30\n"));
    assert_non_null(strstr(out.text, "Z error serve: another matter\n"));
    assert_non_null(strstr(out.text, "similar lines were suppressed, the last: refused 1000\n"));
}

static void forge(void)
{
    log_as_daemon("serve");
    log_warn("id %s", "x\n<0>forged");
    log_debug("not shown");
}

static void forge_in_journal(void)
{
    struct stat stream;
    char name[48];
    fstat(STDERR_FILENO, &stream);
    snprintf(name, sizeof name, "%ju:%ju", (uintmax_t)stream.st_dev, (uintmax_t)stream.st_ino);
    setenv("JOURNAL_STREAM", name, 1);
    forge();
    setenv("JOURNAL_STREAM", "0:0", 1);
}

static void only_the_journal_gets_priorities(void **state)
{
    (void)state;
    logged out = capture(forge_in_journal);
    assert_string_equal(out.text, "<4>serve: id x\\n<0>forged\n");
    out = capture(forge);
    assert_string_equal(strchr(out.text, 'Z'), "Z warn serve: id x\\n<0>forged\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_is_counted_and_hides_nothing_else),
        cmocka_unit_test(only_the_journal_gets_priorities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
