#include "product/part.h"

#include "base/alloc.h"
#include "base/checksum.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { PARTS_NAMED = 8 };

pq_status part_make(uint64_t number, uint64_t of, feed_part *made, pq_error *error)
{
    if (!number || number > of || of > PARTS_MOST)
        return error_set(error, PQ_INVALID,
                         "a part is K/N, such as 2/4, with K from 1 to N, and N up to %d",
                         PARTS_MOST);
    *made = (feed_part){(unsigned)number, (unsigned)of};
    return PQ_OK;
}

pq_status part_parse(const char *text, feed_part *made, pq_error *error)
{
    char *end = NULL;
    uint64_t number = isdigit((unsigned char)*text) ? strtoull(text, &end, 10) : 0;
    uint64_t of =
        end && *end == '/' && isdigit((unsigned char)end[1]) ? strtoull(end + 1, &end, 10) : 0;
    return part_make(number, of && !*end ? of : 0, made, error);
}

/* Lamping and Veach's jump hash, in integers: one more part takes its ids evenly from the others,
 * and no other id moves. */
bool part_has(feed_part share, const char *id)
{
    if (!share.of)
        return true;
    uint64_t key = checksum_of(id, strlen(id)), number = 0;
    for (uint64_t next = 0; next < share.of; next = (number << 31) / ((key >> 33) + 1)) {
        number = next + 1;
        key = key * 2862933555777941757U + 1;
    }
    return number == share.number;
}

char *parts_untaken(const part_taker *takers, size_t count, size_t which)
{
    bool taken[PARTS_MOST + 1] = {0};
    unsigned of = takers[which].share.of, missing = of;
    for (size_t i = 0; i < count; i++) {
        if (takers[i].share.of != of || takers[i].request != takers[which].request)
            continue;
        if (i < which || !of)
            return NULL;
        missing -= !taken[takers[i].share.number];
        taken[takers[i].share.number] = true;
    }
    if (!missing)
        return NULL;
    char *text;
    size_t size;
    FILE *out = must_open_text(&text, &size);
    fputs(missing > 1 ? "parts" : "part", out);
    for (unsigned number = 1, named = 0; number <= of && named < PARTS_NAMED; number++)
        if (!taken[number])
            fprintf(out, "%s %u/%u", named++ ? "," : "", number, of);
    if (missing > PARTS_NAMED)
        fprintf(out, " and %u more", missing - PARTS_NAMED);
    fclose(out);
    return text;
}
