#include "usw/session/flow/stream_count.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "net/tcp_info.h"

#define REST_MIN (15 * SECOND)
#define REST_MAX (5 * MINUTE)
#define WORTHWHILE 1.15
#define HARMLESS 0.95
#define HEAVY_LOSS 0.02
#define NO_LOSS 0.0002

enum { RETRIES_MAX = 8 };

usw_stream_count usw_stream_count_start(unsigned fixed)
{
    return (usw_stream_count){.streams = fixed ? fixed : 1, .fixed = fixed, .rest = REST_MIN};
}

static void enter(usw_stream_count *stream_count, unsigned phase,
                  const usw_stream_count_input *input, int64_t length)
{
    stream_count->phase = phase;
    stream_count->phase_start = input->now;
    stream_count->phase_end = input->now + length;
    stream_count->bound_for = 0;
    stream_count->delivered = input->delivered;
    stream_count->retransmitted = input->retransmitted;
}

static void ask_for(usw_stream_count *stream_count, unsigned streams,
                    const usw_stream_count_input *input)
{
    stream_count->streams = MIN(streams, USW_STREAMS_MAX);
    stream_count->lately = 0;
    enter(stream_count, COUNT_JOINING, input, SECOND + 10 * input->rtt);
}

static void measure(usw_stream_count *stream_count, const usw_stream_count_input *input)
{
    enter(stream_count, COUNT_MEASURING, input, MAX(6 * input->rtt, 400 * MILLISECOND));
}

/* Each trial takes many round trips. A long path starts from where an untuned host needs to be. */
static unsigned first_guess(int64_t rtt)
{
    return rtt >= 20 * MILLISECOND ? 8 : rtt >= 5 * MILLISECOND ? 2 : 1;
}

typedef struct finding {
    double rate;
    bool lossy, full;
    bool erratic; /* each chance loss shrinks a window, so one trial proves little */
} finding;

static finding finding_of(const usw_stream_count *stream_count, const usw_stream_count_input *input)
{
    double bytes = (double)(input->delivered - stream_count->delivered);
    double loss = (double)(input->retransmitted - stream_count->retransmitted) / bytes;
    /* Where packets are lost they are often reordered too, which spoils the least round trip. */
    bool queued = loss < NO_LOSS && input->queueing > input->rtt / 32 + MILLISECOND;
    return (finding){bytes / (double)(input->now - stream_count->phase_start), loss > HEAVY_LOSS,
                     loss > HEAVY_LOSS || queued, input->yields_to_loss && loss >= NO_LOSS};
}

static void try_out(usw_stream_count *stream_count, unsigned streams, double rate,
                    const usw_stream_count_input *input)
{
    stream_count->before = stream_count->streams;
    stream_count->rate_before = rate;
    stream_count->put_off_until = input->now + stream_count->rest;
    ask_for(stream_count, streams, input);
}

static void rest_at(usw_stream_count *stream_count, unsigned streams,
                    const usw_stream_count_input *input)
{
    stream_count->streams = streams;
    stream_count->lately = 0;
    stream_count->retries = 0;
    enter(stream_count, COUNT_SETTLING, input, stream_count->rest);
    stream_count->rest = MIN(2 * stream_count->rest, REST_MAX);
}

static void move_on(usw_stream_count *stream_count, finding found,
                    const usw_stream_count_input *input)
{
    stream_count->lately = MAX(found.rate, stream_count->lately * 0.95);
    if (found.lossy && stream_count->streams > first_guess(input->rtt))
        try_out(stream_count, stream_count->streams / 2, found.rate, input);
    else if (stream_count->streams < USW_STREAMS_MAX &&
             (!found.full || (input->now >= stream_count->put_off_until && !input->crowded)))
        try_out(stream_count, 2 * stream_count->streams, stream_count->lately, input);
    else
        measure(stream_count, input);
}

static void judge(usw_stream_count *stream_count, const usw_stream_count_input *input)
{
    unsigned before = stream_count->before;
    double doubted = stream_count->doubted_rate;
    stream_count->before = 0;
    stream_count->doubted_rate = 0;
    if (stream_count->bound_for <= (input->now - stream_count->phase_start) / 2 ||
        input->delivered == stream_count->delivered) {
        measure(stream_count, input);
        return;
    }
    finding found = finding_of(stream_count, input);
    bool more = before < stream_count->streams;
    bool failed = before && found.rate < stream_count->rate_before * (more ? WORTHWHILE : HARMLESS);
    if (failed && more && !found.full) {
        stream_count->doubted_rate = found.rate;
        ask_for(stream_count, before, input);
    } else if (failed) {
        rest_at(stream_count, before, input);
    } else if (!found.full && doubted > found.rate * WORTHWHILE) {
        /* The trial had gained after all, on a path that was getting worse. */
        stream_count->streams *= 2;
        move_on(stream_count, (finding){.rate = doubted}, input);
    } else if (doubted > 0 && (!found.erratic || stream_count->retries++ >= RETRIES_MAX)) {
        rest_at(stream_count, stream_count->streams, input);
    } else {
        move_on(stream_count, found, input);
    }
}

bool usw_stream_count_is_due(const usw_stream_count *stream_count, int64_t now)
{
    return stream_count->leapt && now >= stream_count->phase_end;
}

void usw_stream_count_update(usw_stream_count *stream_count, const usw_stream_count_input *input)
{
    if (stream_count->fixed || !input->rtt)
        return;
    if (stream_count->path_bound)
        stream_count->bound_for += input->now - stream_count->updated;
    stream_count->updated = input->now;
    stream_count->path_bound = input->path_bound;

    if (input->crowded && first_guess(input->distance) == 1) {
        *stream_count = usw_stream_count_start(0);
        stream_count->leapt = true;
        enter(stream_count, COUNT_SETTLING, input, SECOND);
    } else if (!stream_count->leapt) {
        stream_count->leapt = input->path_bound;
        stream_count->put_off_until = input->now + stream_count->rest;
        if (stream_count->leapt)
            ask_for(stream_count, first_guess(input->rtt), input);
    } else if (stream_count->phase == COUNT_JOINING) {
        if (input->joined >= stream_count->streams || input->now >= stream_count->phase_end)
            enter(stream_count, COUNT_SETTLING, input, MAX(10 * input->rtt, 100 * MILLISECOND));
    } else if (input->now >= stream_count->phase_end) {
        if (stream_count->phase == COUNT_SETTLING)
            measure(stream_count, input);
        else
            judge(stream_count, input);
    }
}
