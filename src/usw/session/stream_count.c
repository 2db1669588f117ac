#include "usw/session/stream_count.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "net/tcp_info.h"

#define REST_MIN (15 * SECOND)
#define REST_MAX (5 * MINUTE)
#define WORTHWHILE 1.15
#define HARMLESS 0.95
#define HEAVY_LOSS 0.02
#define NO_LOSS 0.0002

usw_growth usw_growth_start(unsigned fixed)
{
    return (usw_growth){.streams = fixed ? fixed : 1, .fixed = fixed, .rest = REST_MIN};
}

static void enter(usw_growth *growth, unsigned phase, const usw_growth_input *input, int64_t length)
{
    growth->phase = phase;
    growth->phase_start = input->now;
    growth->phase_end = input->now + length;
    growth->bound_for = 0;
    growth->delivered = input->delivered;
    growth->retransmitted = input->retransmitted;
}

static void ask_for(usw_growth *growth, unsigned streams, const usw_growth_input *input)
{
    growth->streams = MIN(streams, USW_STREAMS_MAX);
    growth->lately = 0;
    enter(growth, GROWTH_JOINING, input, SECOND + 10 * input->rtt);
}

static void measure(usw_growth *growth, const usw_growth_input *input)
{
    enter(growth, GROWTH_MEASURING, input, MAX(6 * input->rtt, 400 * MILLISECOND));
}

/* Each trial takes many round trips. A long path starts from where an untuned host needs to be. */
static unsigned first_guess(int64_t rtt)
{
    return rtt >= 20 * MILLISECOND ? 8 : rtt >= 5 * MILLISECOND ? 2 : 1;
}

typedef struct finding {
    double rate;
    bool lossy, full;
} finding;

static finding finding_of(const usw_growth *growth, const usw_growth_input *input)
{
    double bytes = (double)(input->delivered - growth->delivered);
    double loss = (double)(input->retransmitted - growth->retransmitted) / bytes;
    /* Where packets are lost they are often reordered too, which spoils the least round trip. */
    bool queued = loss < NO_LOSS && input->queueing > input->rtt / 32 + MILLISECOND;
    return (finding){bytes / (double)(input->now - growth->phase_start), loss > HEAVY_LOSS,
                     loss > HEAVY_LOSS || queued};
}

static void try_out(usw_growth *growth, unsigned streams, double rate,
                    const usw_growth_input *input)
{
    growth->before = growth->streams;
    growth->rate_before = rate;
    growth->put_off_until = input->now + growth->rest;
    ask_for(growth, streams, input);
}

static void rest_at(usw_growth *growth, unsigned streams, const usw_growth_input *input)
{
    growth->streams = streams;
    growth->lately = 0;
    enter(growth, GROWTH_SETTLING, input, growth->rest);
    growth->rest = MIN(2 * growth->rest, REST_MAX);
}

static void move_on(usw_growth *growth, finding found, const usw_growth_input *input)
{
    growth->lately = MAX(found.rate, growth->lately * 0.95);
    if (found.lossy && growth->streams > first_guess(input->rtt))
        try_out(growth, growth->streams / 2, found.rate, input);
    else if (growth->streams < USW_STREAMS_MAX &&
             (!found.full || input->now >= growth->put_off_until))
        try_out(growth, 2 * growth->streams, growth->lately, input);
    else
        measure(growth, input);
}

static void judge(usw_growth *growth, const usw_growth_input *input)
{
    unsigned before = growth->before;
    double doubted = growth->doubted_rate;
    growth->before = 0;
    growth->doubted_rate = 0;
    if (growth->bound_for <= (input->now - growth->phase_start) / 2 ||
        input->delivered == growth->delivered) {
        measure(growth, input);
        return;
    }
    finding found = finding_of(growth, input);
    bool more = before < growth->streams;
    bool failed = before && found.rate < growth->rate_before * (more ? WORTHWHILE : HARMLESS);
    if (failed && more && !found.full) {
        growth->doubted_rate = found.rate;
        ask_for(growth, before, input);
    } else if (failed) {
        rest_at(growth, before, input);
    } else if (!found.full && doubted > found.rate * WORTHWHILE) {
        /* The trial had gained after all, on a path that was getting worse. */
        growth->streams *= 2;
        move_on(growth, (finding){.rate = doubted}, input);
    } else if (doubted > 0) {
        rest_at(growth, growth->streams, input);
    } else {
        move_on(growth, found, input);
    }
}

bool usw_growth_is_due(const usw_growth *growth, int64_t now)
{
    return growth->leapt && now >= growth->phase_end;
}

void usw_growth_update(usw_growth *growth, const usw_growth_input *input)
{
    if (growth->fixed || !input->rtt)
        return;
    if (growth->path_bound)
        growth->bound_for += input->now - growth->updated;
    growth->updated = input->now;
    growth->path_bound = input->path_bound;

    if (!growth->leapt) {
        growth->leapt = input->path_bound;
        growth->put_off_until = input->now + growth->rest;
        if (growth->leapt)
            ask_for(growth, first_guess(input->rtt), input);
    } else if (growth->phase == GROWTH_JOINING) {
        if (input->joined >= growth->streams || input->now >= growth->phase_end)
            enter(growth, GROWTH_SETTLING, input, MAX(10 * input->rtt, 100 * MILLISECOND));
    } else if (input->now >= growth->phase_end) {
        if (growth->phase == GROWTH_SETTLING)
            measure(growth, input);
        else
            judge(growth, input);
    }
}
