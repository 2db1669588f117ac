/* Puts each line of stdin into a queue as a product, then prints what the queue has of that feed.
 *
 *   cc ingest.c $(pkg-config --cflags --libs libpqrelay) -o ingest
 *   printf 'calm\ngale\n' | ./ingest queue
 */
#include <pqrelay/pq.h>

#include <stdio.h>
#include <string.h>

static pq_status ingest(pq *queue, pq_error *error)
{
    char line[1024], id[32];
    for (unsigned number = 1; fgets(line, sizeof line, stdin); number++) {
        snprintf(id, sizeof id, "wind/%u", number);
        pq_info info = {.id = id, .feed = "site.weather", .size = strlen(line), .number = number};
        pq_status status = pq_insert(queue, &info, line, error);
        if (status != PQ_OK && status != PQ_DUPLICATE)
            return status;
    }
    return pq_sync(queue, error); /* only now is it safe from a power cut */
}

static pq_status print(pq *queue, pq_error *error)
{
    pq_reader *reader = NULL;
    pq_product product;
    pq_gap gap;
    pq_status status = pq_reader_open(queue, "site.*", NULL, 0, &reader, error);
    while (status == PQ_OK || status == PQ_GAP) {
        status = pq_read(reader, &product, &gap, error);
        if (status == PQ_OK)
            printf("%s: %.*s", product.info.id, (int)product.info.size,
                   (const char *)product.content);
        if (status == PQ_GAP)
            puts("(some were lost here)");
    }
    pq_reader_close(reader); /* to follow the queue instead, call pq_wait() and read on */
    return status == PQ_END ? PQ_OK : status;
}

int main(int argc, char **argv)
{
    pq *queue = NULL;
    pq_error error;
    int failed = pq_open(argc > 1 ? argv[1] : "queue", NULL, &queue, &error) != PQ_OK ||
                 ingest(queue, &error) != PQ_OK || print(queue, &error) != PQ_OK;
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    pq_close(queue);
    return failed;
}
