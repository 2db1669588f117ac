#include "product/selector.h"

#include "base/error.h"
#include "product/feed.h"
#include "product/pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The newest clause, which points to the earlier ones. */
struct selector {
    selector *earlier;
    pattern *wanted, *unwanted;
    bool excludes;
    bool untrusted;       /* it or an earlier clause has a peer's pattern */
    bool widens, widened; /* it is an alternative to the clause before; the next is one to it */
    /* Of this clause and the earlier ones: three fields each, as "LENGTH:BYTES" or "-", after a
     * "|" if it widens. Then "%K/N", if it is divided. */
    char *text;
    feed_part share;
    feed_set feeds;
};

static pq_status write_text(selector *clause, const char *earlier, const char *const fields[3],
                            pq_error *error)
{
    size_t size;
    FILE *text = open_memstream(&clause->text, &size);
    if (!text)
        return error_system(error, "cannot make a selection");
    fprintf(text, "%s%s", earlier, clause->widens ? "|" : "");
    for (int i = 0; i < 3; i++) {
        if (fields[i])
            fprintf(text, "%zu:%s", strlen(fields[i]), fields[i]);
        else
            fputc('-', text);
    }
    return fclose(text) ? error_system(error, "cannot make a selection") : PQ_OK;
}

static pq_status add(selector **selection, bool widens, const char *feeds, const char *wanted,
                     const char *unwanted, unsigned flags, pq_error *error)
{
    selector *clause = calloc(1, sizeof *clause);
    if (!clause)
        return error_system(error, "cannot make a selection");
    clause->excludes = unwanted != NULL;
    clause->widens = widens && *selection;
    pq_status status = feed_set_parse(feeds ? feeds : "ANY", &clause->feeds, error);
    if (status == PQ_OK)
        status = pattern_compile(wanted, flags, &clause->wanted, error);
    if (status == PQ_OK)
        status = pattern_compile(unwanted, 0, &clause->unwanted, error);
    if (status == PQ_OK)
        status = write_text(clause, selector_text(*selection),
                            (const char *[]){feeds, wanted, unwanted}, error);
    if (status != PQ_OK) {
        selector_free(clause);
        return status;
    }
    clause->untrusted =
        selector_is_untrusted(*selection) || (flags & PATTERN_UNTRUSTED && clause->wanted);
    if (widens && *selection)
        (*selection)->widened = true;
    clause->earlier = *selection;
    *selection = clause;
    return PQ_OK;
}

pq_status selector_add(selector **selection, const char *feeds, const char *wanted,
                       const char *unwanted, unsigned flags, pq_error *error)
{
    return add(selection, false, feeds, wanted, unwanted, flags, error);
}

pq_status selector_widen_untrusted(selector **selection, const char *feeds, const char *wanted,
                                   pq_error *error)
{
    return add(selection, true, feeds, wanted, NULL, PATTERN_UNTRUSTED, error);
}

pq_status selector_widen(selector **selection, const char *feeds, const char *wanted,
                         const char *unwanted, pq_error *error)
{
    return add(selection, true, feeds, wanted, unwanted, 0, error);
}

pq_status selector_divide(selector *selection, feed_part share, pq_error *error)
{
    char *text;
    if (!share.of)
        return PQ_OK;
    if (asprintf(&text, "%s%%%u/%u", selection->text, share.number, share.of) < 0)
        return error_system(error, "cannot make a selection");
    free(selection->text);
    selection->text = text;
    selection->share = share;
    return PQ_OK;
}

feed_part selector_part(const selector *selection)
{
    return selection ? selection->share : (feed_part){0};
}

/* Whether each clause, or an alternative to it, passes the test. */
static inline bool all_pass(const selector *selection,
                            bool test(const selector *clause, const void *subject),
                            const void *subject)
{
    bool passed = false;
    for (const selector *clause = selection; clause; clause = clause->earlier) {
        passed = passed || test(clause, subject);
        if (!passed && !clause->widens)
            return false;
        passed &= clause->widens;
    }
    return true;
}

static bool has_feed(const selector *clause, const void *info)
{
    return feed_set_has(&clause->feeds, info);
}

typedef struct trial {
    const pq_info *info;
    bool *undecided;
} trial;

/* Among alternatives, the feed and the id must fit the same one. */
static bool has_id(const selector *clause, const void *subject)
{
    const trial *tried = subject;
    if ((clause->widens || clause->widened) && !has_feed(clause, tried->info))
        return false;
    pattern_verdict wanted = pattern_judge(clause->wanted, tried->info->id);
    *tried->undecided |= wanted == PATTERN_UNDECIDED;
    return wanted != PATTERN_NO &&
           !(clause->excludes && pattern_matches(clause->unwanted, tried->info->id));
}

static bool overlaps(const selector *clause, const void *feeds)
{
    return feed_sets_overlap(&clause->feeds, feeds);
}

pq_status selector_judge_undivided(const selector *selection, const pq_info *info)
{
    bool undecided = false;
    if (!all_pass(selection, has_feed, info) ||
        !all_pass(selection, has_id, &(trial){info, &undecided}))
        return PQ_AGAIN;
    return undecided ? PQ_INVALID : PQ_OK;
}

pq_status selector_judge(const selector *selection, const pq_info *info)
{
    if (selection && selection->share.of && !part_has(selection->share, info->id))
        return PQ_AGAIN;
    return selector_judge_undivided(selection, info);
}

bool selector_matches(const selector *selection, const pq_info *info)
{
    return selector_judge(selection, info) != PQ_AGAIN;
}

const char *selector_needs(const selector *selection)
{
    for (const selector *clause = selection; clause; clause = clause->earlier)
        if (!clause->widens && !clause->widened && *pattern_needs(clause->wanted))
            return pattern_needs(clause->wanted);
    return "";
}

bool selector_is_untrusted(const selector *selection)
{
    return selection && selection->untrusted;
}

bool selector_touches(const selector *selection, const pq_gap *gap)
{
    feed_set lost;
    return !selection || feed_set_parse(gap->feeds, &lost, NULL) != PQ_OK ||
           all_pass(selection, overlaps, &lost);
}

const char *selector_text(const selector *selection)
{
    return selection ? selection->text : "";
}

const char *selector_text_after_first(const selector *selection)
{
    size_t length = strlen(selector_text(selection));
    for (const selector *clause = selection; clause && clause->earlier; clause = clause->earlier)
        if (!clause->widens)
            length = strlen(clause->earlier->text);
    return selector_text(selection) + length;
}

const char *selector_text_of_part(const selector *selection)
{
    return selector_part(selection).of ? strrchr(selection->text, '%') : "";
}

static bool read_field(const char **text, char **field)
{
    if (**text == '-') {
        ++*text;
        return true;
    }
    char *end;
    size_t length = strtoul(*text, &end, 10);
    if (*end != ':' || strnlen(end + 1, length) < length)
        return false;
    *field = strndup(end + 1, length);
    *text = end + 1 + length;
    return *field != NULL;
}

/* Clauses after the first and its alternatives are a subscriber's request, so they are limited. */
pq_status selector_parse(const char *text, selector **selection, pq_error *error)
{
    *selection = NULL;
    pq_status status = PQ_OK;
    while (*text && status == PQ_OK) {
        feed_part share;
        if (*selection && *text == '%' && part_parse(text + 1, &share, NULL) == PQ_OK) {
            status = selector_divide(*selection, share, error);
            break;
        }
        char *feeds = NULL, *wanted = NULL, *unwanted = NULL;
        bool widens = *text == '|';
        text += widens;
        unsigned flags = *selection && !widens ? PATTERN_UNTRUSTED : 0;
        if (read_field(&text, &feeds) && read_field(&text, &wanted) && read_field(&text, &unwanted))
            status = add(selection, widens, feeds, wanted, unwanted, flags, error);
        else
            status = error_set(error, PQ_DAMAGED, "a stored selection is damaged");
        free(feeds);
        free(wanted);
        free(unwanted);
    }
    if (status != PQ_OK) {
        selector_free(*selection);
        *selection = NULL;
    }
    return status;
}

void selector_free(selector *selection)
{
    while (selection) {
        selector *earlier = selection->earlier;
        pattern_free(selection->wanted);
        pattern_free(selection->unwanted);
        free(selection->text);
        free(selection);
        selection = earlier;
    }
}
