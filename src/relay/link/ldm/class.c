#include "relay/link/ldm/class.h"

#include "product/pattern.h"

#include <stdio.h>
#include <string.h>

/* The last bit has no name. */
#define NAMED (FEED_ANY >> 1)

bool ldm_pattern_is_a_commands(const char *wanted)
{
    return strspn(wanted, "0123456789abcdef") == 8 && !strncmp(wanted + 8, "^|", 2);
}

feed_text ldm_feeds_text(uint32_t mask, bool dotted)
{
    if (!dotted)
        return feed_show_mask(mask & NAMED);
    feed_text out = {"ANY"};
    if (~mask & NAMED)
        snprintf(out.text, sizeof out.text, "~(%.300s)", feed_show_mask(~mask & NAMED).text);
    return out;
}

pq_status ldm_class_select(const ldm_class *class, uint32_t ldm_feed, selector **selection,
                           pq_error *error)
{
    pq_status status = class->count ? PQ_OK : selector_add(selection, "NONE", NULL, NULL, 0, error);
    for (unsigned i = 0; i < class->count && status == PQ_OK; i++) {
        const struct ldm_spec *spec = &class->specs[i];
        feed_text feeds = ldm_feeds_text(spec->feeds, spec->feeds & ldm_feed);
        status =
            i ? selector_widen_untrusted(selection, feeds.text, spec->pattern, error)
              : selector_add(selection, feeds.text, spec->pattern, NULL, PATTERN_UNTRUSTED, error);
    }
    return status;
}
