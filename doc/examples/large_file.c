/* Puts a file of any size into a queue, or waits for one and writes it out.
 *
 *   cc large_file.c $(pkg-config --cflags --libs libpqrelay) -o large_file
 *   ./large_file get queue '^scan7$' copy.vdif &
 *   ./large_file put queue scan7 < scan7.vdif
 */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <pqrelay/pq.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SPLIT = 1 << 20 }; /* with 0, only what cannot fit whole is cut */

static pq_status fail(pq_error *error, const char *message)
{
    snprintf(error->message, sizeof error->message, "%s", message);
    return PQ_SYSTEM;
}

/* The size is left at 0, for unknown. A file on disk takes one call, pq_insert_file(). */
static pq_status put(pq *queue, const char *id, pq_error *error)
{
    char bytes[65536];
    pq_info info = {.id = id, .feed = "site.scans"};
    pq_stream *stream = NULL;
    pq_status status = pq_stream_open(queue, &info, SPLIT, &stream, error);
    for (size_t size; status == PQ_OK && (size = fread(bytes, 1, sizeof bytes, stdin));)
        status = pq_stream_write(stream, bytes, size, error);
    if (status != PQ_OK || ferror(stdin)) {
        pq_stream_abort(stream);
        return status == PQ_OK ? fail(error, "cannot read stdin") : status;
    }
    status = pq_stream_commit(stream, NULL, error);
    return status == PQ_OK || status == PQ_DUPLICATE ? pq_sync(queue, error) : status;
}

/* PQ_OK once the file is whole; PQ_AGAIN until then. A new run replaces one that never ended. */
static pq_status take(const pq_product *product, pq_run *run, FILE *output, pq_error *error)
{
    pq_segment segment;
    int cut = pq_segment_of(&product->info, &segment);
    if (run->count && (!cut || memcmp(run->id, segment.run, sizeof run->id) != 0)) {
        *run = (pq_run){0};
        if (fflush(output) != 0 || ftruncate(fileno(output), 0) != 0)
            return fail(error, "cannot write the copy");
    }
    pq_status status = cut ? pq_run_add(run, &segment, error) : PQ_OK;
    if (status != PQ_OK)
        return status == PQ_DUPLICATE ? PQ_AGAIN : status;
    if (fseeko(output, cut ? (off_t)segment.offset : 0, SEEK_SET) != 0 ||
        fwrite(product->content, 1, product->info.size, output) != product->info.size)
        return fail(error, "cannot write the copy");
    if (cut && segment.last && !pq_run_is_whole(run))
        return fail(error, "some of its segments had left the queue");
    return !cut || pq_run_is_whole(run) ? PQ_OK : PQ_AGAIN;
}

static pq_status gather(pq_reader *reader, FILE *output, pq_error *error)
{
    pq_run run = {0};
    pq_product product;
    pq_reader_accept_segments(reader);
    for (;;) {
        pq_status status = pq_read(reader, &product, NULL, error);
        if (status == PQ_END)
            pq_wait(reader, -1);
        else if (status == PQ_OK && (status = take(&product, &run, output, error)) == PQ_AGAIN)
            continue;
        else if (status != PQ_GAP)
            return status;
    }
}

static pq_status get(pq *queue, const char *pattern, const char *path, pq_error *error)
{
    FILE *output = fopen(path, "wx");
    if (!output)
        return fail(error, "cannot make the copy; does it exist?");
    pq_reader *reader = NULL;
    pq_status status = pq_reader_open(queue, "site.scans", pattern, 0, &reader, error);
    if (status == PQ_OK)
        status = gather(reader, output, error);
    pq_reader_close(reader);
    if (fclose(output) != 0)
        status = fail(error, "cannot write the copy");
    if (status != PQ_OK)
        remove(path);
    return status;
}

int main(int argc, char **argv)
{
    int putting = argc == 4 && strcmp(argv[1], "put") == 0;
    if (!putting && (argc != 5 || strcmp(argv[1], "get") != 0)) {
        fputs("usage: large_file put QUEUE ID | get QUEUE PATTERN COPY\n", stderr);
        return 2;
    }
    pq *queue = NULL;
    pq_error error;
    pq_status status = pq_open(argv[2], NULL, &queue, &error);
    if (status == PQ_OK)
        status = putting ? put(queue, argv[3], &error) : get(queue, argv[3], argv[4], &error);
    if (status != PQ_OK)
        fprintf(stderr, "%s\n", error.message);
    pq_close(queue);
    return status != PQ_OK;
}
