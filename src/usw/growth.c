#include "usw/growth.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "usw/path.h"

#define REST_MIN (15 * SECOND)
#define REST_MAX (5 * MINUTE)
#define WORTHWHILE 1.15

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
}

static void ask_for(usw_growth *growth, unsigned streams, const usw_growth_input *input)
{
    growth->streams = MIN(streams, USW_STREAMS_MAX);
    enter(growth, GROWTH_JOINING, input, SECOND + 10 * input->rtt);
}

static void measure(usw_growth *growth, const usw_growth_input *input)
{
    enter(growth, GROWTH_MEASURING, input, MAX(6 * input->rtt, 400 * MILLISECOND));
}

static void judge(usw_growth *growth, const usw_growth_input *input)
{
    int64_t length = input->now - growth->phase_start;
    double rate = (double)(input->delivered - growth->delivered) / (double)length;
    bool telling = growth->bound_for > length / 2 && rate > 0;
    unsigned before = growth->before;
    growth->before = 0;
    if (telling && before && rate < growth->rate_before * WORTHWHILE) {
        growth->streams = before;
        enter(growth, GROWTH_SETTLING, input, growth->rest);
        growth->rest = MIN(2 * growth->rest, REST_MAX);
    } else if (telling && growth->streams < USW_STREAMS_MAX) {
        growth->before = growth->streams;
        growth->rate_before = rate;
        ask_for(growth, 2 * growth->streams, input);
    } else {
        measure(growth, input);
    }
}

/* Each trial takes many round trips. A long path starts from where an untuned host needs to be. */
static unsigned first_guess(int64_t rtt)
{
    return rtt >= 60 * MILLISECOND ? 8 : rtt >= 15 * MILLISECOND ? 4 : 1;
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
