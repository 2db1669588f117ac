/* What -removewmo leaves of a bulletin. */
#include "relay/rules/actions/wmo.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define END "\r\r\n"
#define FRAME "\x01" END "417 " END
#define TEXT "the text of the report"

static void leaves(const char *bulletin, const char *wanted)
{
    const uint8_t *start = (const uint8_t *)bulletin;
    span body = wmo_body((span){start, start + strlen(bulletin)});
    assert_int_equal(span_size(body), strlen(wanted));
    assert_memory_equal(body.start, wanted, strlen(wanted));
}

static void frame_heading_and_awips_line_go(void **state)
{
    (void)state;
    leaves(FRAME "FTXX31 EGRR 071200" END TEXT END "\x03", TEXT);
    leaves(FRAME "FTXX31 EGRR 071200 CCA" END "TAFLHR" END TEXT "1234", TEXT);
    leaves("noise FTXX31EGRR 071200" END TEXT, TEXT);
    leaves(FRAME TEXT "1234", TEXT);
}

static void what_does_not_fit_stays(void **state)
{
    (void)state;
    leaves("FTXX31 EGRR 071200\n", "FTXX31 EGRR 071200\n");
    leaves("first" END "FTXX31 EGRR 071200" END, "first" END "FTXX31 EGRR 071200" END);
    leaves("FTXX31 1GRR 071200" END TEXT, "FTXX31 1GRR 071200" END TEXT);
    leaves("FTXX31 EGRR 071200" END "TAF" END TEXT, "TAF" END TEXT);
    leaves("noise FTXX31 EGRR 071200 /odd" END TEXT, "FTXX31 EGRR 071200 /odd" END TEXT);
}

static void a_short_line_end_keeps_its_last_byte(void **state)
{
    (void)state;
    leaves("FTXX31 EGRR 071200\n" TEXT, "\n" TEXT);
    leaves("FTXX31 EGRR 071200\r\n" TEXT, "\n" TEXT);
    leaves("FTXX31 EGRR 071200\n\n\n\n" TEXT, "\n" TEXT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frame_heading_and_awips_line_go),
        cmocka_unit_test(what_does_not_fit_stays),
        cmocka_unit_test(a_short_line_end_keeps_its_last_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
