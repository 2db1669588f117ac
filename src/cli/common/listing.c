#include "cli/common/listing.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "product/feed.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void print_escaped(const char *before, const char *text)
{
    size_t size = 4 * strlen(text) + 1;
    char *escaped = must_alloc(size, 1);
    printf("%s%s", before, text_escape(escaped, size, text));
    free(escaped);
}

void print_product(const pq_product *product)
{
    char id[4 * PQ_ID_MAX + 1];
    printf("%9" PRIu64 "  %-20s  %13" PRIu64 "  %-12s  %s\n", product->seq,
           show_time(product->inserted).text, product->info.size, feed_show(&product->info).text,
           text_escape(id, sizeof id, product->info.id));
}

void print_product_titles(void)
{
    printf("%9s  %-20s  %13s  %-12s  %s\n", "SEQ", "INSERTED", "BYTES", "FEED", "ID");
}
