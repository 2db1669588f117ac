#include "relay/ldm_link/serve/terms.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/link/grant.h"
#include "relay/link/ldm/class.h"

#include <stdlib.h>

static void begin(ldm_terms *terms, const ldm_class *asked)
{
    *terms = (ldm_terms){.class = {.from = asked->from, .to = asked->to}};
}

static void add_spec(ldm_terms *terms, uint32_t feeds, const char *wanted)
{
    struct ldm_spec *spec = &terms->class.specs[terms->class.count++];
    spec->feeds = feeds;
    text_copy(spec->pattern, sizeof spec->pattern, wanted);
    terms->feeds |= feeds;
}

static bool have_same_specs(const ldm_class *a, const ldm_class *b)
{
    bool same = a->count == b->count;
    for (unsigned i = 0; same && i < a->count; i++)
        same = a->specs[i].feeds == b->specs[i].feeds &&
               !strcmp(a->specs[i].pattern, b->specs[i].pattern);
    return same;
}

/* What the line's dotted feeds go as. One connection has them all under one name. */
static uint32_t alias_of(const config_line *line, uint32_t usual, const ldm_terms *terms)
{
    uint32_t alias = line->ldm_feed ? line->ldm_feed : usual;
    bool has_dotted = line->feed_set.count || line->feed_set.others;
    return has_dotted && (!terms->ldm_feed || terms->ldm_feed == alias) ? alias : 0;
}

static pq_status allow_spec(const config *settings, const peer_identity *who, uint32_t ldm_feed,
                            const struct ldm_spec *spec, ldm_terms *terms, pq_error *error)
{
    for (const config_line *line = NULL;
         (line = access_find(settings, CONFIG_ALLOW, who, NULL, line));) {
        uint32_t alias = alias_of(line, ldm_feed, terms);
        uint32_t feeds = spec->feeds & (line->feed_set.mask | alias);
        if (!feeds)
            continue;
        add_spec(terms, feeds, spec->pattern);
        terms->line = terms->line ? terms->line : line;
        terms->ldm_feed = feeds & alias ? alias : terms->ldm_feed;
        feed_text asked = ldm_feeds_text(feeds, feeds & alias);
        char *shared = feeds & alias ? must_format("(%s)-~(%s)", line->feeds, asked.text)
                                     : must_copy(asked.text);
        pq_status status = selector_widen(&terms->selection, shared, line->pattern,
                                          line->access.not_pattern, error);
        free(shared);
        return status;
    }
    return PQ_OK;
}

pq_status terms_of_subscription(const config *settings, const peer_identity *who, uint32_t ldm_feed,
                                const ldm_class *asked, ldm_terms *terms, pq_error *error)
{
    begin(terms, asked);
    pq_status status = PQ_OK;
    for (unsigned i = 0; i < asked->count && status == PQ_OK; i++)
        status = allow_spec(settings, who, ldm_feed, &asked->specs[i], terms, error);
    terms->as_asked = have_same_specs(asked, &terms->class);
    if (status != PQ_OK)
        return status;
    return ldm_class_select(&terms->class, terms->ldm_feed, &terms->selection, error);
}

void terms_of_push(const config *settings, const peer_identity *who, const ldm_class *offered,
                   ldm_terms *terms)
{
    begin(terms, offered);
    feed_set feeds = {0};
    for (unsigned i = 0; i < offered->count; i++)
        feeds.mask |= offered->specs[i].feeds;
    terms->accepted = access_accepted(settings, who, &feeds);
    for (const config_line *line = NULL;
         (line = access_find(settings, CONFIG_ACCEPT, who, &feeds, line));) {
        uint32_t shared = feeds.mask & line->feed_set.mask;
        bool tellable =
            line->pattern && *line->pattern && ldm_pattern_check(line->pattern, NULL) == PQ_OK;
        if (terms->class.count == LDM_SPECS_MAX) { /* the last spec stands for all the rest */
            shared |= terms->class.specs[--terms->class.count].feeds;
            tellable = false;
        }
        add_spec(terms, shared, tellable ? line->pattern : ".*");
    }
    terms->as_asked = have_same_specs(offered, &terms->class);
}

void terms_close(ldm_terms *terms)
{
    selector_free(terms->selection);
    free(terms->accepted);
    terms->selection = NULL;
    terms->accepted = NULL;
}
