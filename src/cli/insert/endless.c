/* Reading a stdin that may never end, and cutting it into chunks. */
#include "base/alloc.h"
#include "base/clock.h"
#include "cli/common/command.h"
#include "cli/insert/inserter.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { IDLE_MS = 200 };

/* After a signal: how long is spent on what the source has written already. */
#define DRAIN (500 * MILLISECOND)

static bool is_out_of_time(inserter *in)
{
    if (cli_stopped(NULL) && !in->drained_by)
        in->drained_by = clock_steady() + DRAIN;
    return in->drained_by && clock_steady() > in->drained_by;
}

void inserter_begin_endless(void)
{
    cli_catch_stops(true);
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, (int)MIB); /* the source runs on while a chunk is hashed */
}

size_t inserter_read_some(inserter *in, void *to, size_t most)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    for (bool synced = false; !in->halted && !in->cut_short;) {
        int ready = poll(&input, 1, IDLE_MS);
        if (ready == 0 && cli_stopped(NULL))
            break;
        if (ready == 0) { /* a pause: what has come so far goes to disk */
            synced = synced || pq_sync(in->queue, NULL) == PQ_OK;
            continue;
        }
        ssize_t count = ready < 0 ? -1 : read(STDIN_FILENO, to, most);
        if (count > 0 && is_out_of_time(in)) {
            inserter_fail(in, "stopped before the end of stdin");
            in->cut_short = true;
        }
        if (count >= 0)
            return (size_t)count;
        if (errno != EINTR && errno != EAGAIN) {
            inserter_fail(in, "cannot read stdin: %s", strerror(errno));
            break;
        }
    }
    return 0;
}

static void add_chunk(inserter *in, const uint8_t *content, uint64_t size)
{
    char id[PQ_ID_MAX + 32];
    pq_info info = in->model;
    int length = snprintf(id, sizeof id, "%.*s.%010" PRIu64, PQ_ID_MAX, info.id ? info.id : "stdin",
                          in->model.number++);
    info.id = inserter_text(in, id, (size_t)length);
    info.size = size;
    inserter_add(in, &info, content);
}

void inserter_chunks(inserter *in, uint64_t size)
{
    inserter_begin_endless();
    size_t capacity = round_up(256 * KIB, size), held = 0;
    uint8_t *buffer = must_resize(NULL, capacity, 1);
    for (size_t count; (count = inserter_read_some(in, buffer + held, capacity - held));) {
        size_t taken = 0;
        for (held += count; held - taken >= size; taken += size)
            add_chunk(in, buffer + taken, size);
        if (taken) {
            inserter_flush(in);
            memmove(buffer, buffer + taken, held -= taken);
        }
    }
    if (held)
        add_chunk(in, buffer, held);
    inserter_flush(in);
    free(buffer);
}
