/* What users and peers type: sizes, times, feed expressions, patterns, and text to be shown.
 * What follows the first line is the id that the line is tried on, as a pattern. */
#include "fuzz.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "product/feed.h"
#include "product/pattern.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static void escape(const char *text)
{
    size_t capacity = 4 * strlen(text) + 1;
    char *escaped = text_escape(must_alloc(capacity, 1), capacity, text);
    assert(text_is_utf8(escaped) && !strpbrk(escaped, "\n\r\t\033"));
    assert(strlen(escaped) >= strlen(text));
    free(escaped);
}

static void parse_quantities(const char *text)
{
    uint64_t number;
    int64_t time;
    parse_size(text, &number, NULL);
    parse_rate(text, &number, NULL);
    if (parse_time(text, 0, &time, NULL) == PQ_OK)
        assert(*show_exact_time(time).text);
}

/* An id that matches still does with more before it, unless the pattern has anchors. */
static void match(char *text)
{
    char *id = text;
    strsep(&id, "\n");
    pattern *compiled;
    if (pattern_compile(text, PATTERN_UNTRUSTED, &compiled, NULL) != PQ_OK)
        return;
    id = id ? id : text;
    if (pattern_judge(compiled, id) == PATTERN_YES && !strpbrk(text, "^\\")) {
        char *longer = must_format("%*s", PQ_ID_MAX, id);
        assert(pattern_judge(compiled, longer) != PATTERN_NO);
        free(longer);
    }
    pattern_free(compiled);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(must_alloc(size + 1, 1), data, size);
    escape(text);
    parse_quantities(text);
    feed_set feeds;
    if (feed_set_parse(text, &feeds, NULL) == PQ_OK)
        assert(feed_set_covers(&feeds, &feeds));
    match(text);
    free(text);
    return 0;
}
