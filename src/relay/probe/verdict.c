/* If more streams go faster, something limits each flow: its buffers, loss, or a cap. If they do
 * not, the limit is shared: rate=, a processor, or the link. See verdict.h. */
#include "relay/probe/verdict.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/units.h"
#include "relay/status/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#define SLOWEST_PACE 1e4    /* bytes a second */
#define WORTH_IT 1.3        /* more streams help if they go this much faster */
#define BUSY_CORE 0.8       /* of one core, by the process at either end */
#define LOSSY 1e-4          /* of segments; enough to hold back a long path */
#define REORDERING 1e-3     /* of segments */
#define WINDOW_LIMITED 0.25 /* of the time */
#define SAME_HOST_RTT_US 30 /* no cable and switch are this quick */

typedef struct figures {
    double rate, cpu;
    double rtt_us, min_rtt_us;
    double retransmitted, lost, reordered;      /* shares of the segments */
    double window_limited, send_buffer_limited; /* shares of the time */
    double segments, lost_segments, send_buffer;
} figures;

static figures figures_of(const link_probe_result *trial)
{
    figures sum = {.rate = trial->steady_rate, .cpu = MAX(trial->sender_cpu, trial->receiver_cpu)};
    double busy = 0, streams = MAX(trial->streams, 1);
    for (const tcp_figures *path = trial->paths; path < trial->paths + trial->streams; path++) {
        double again = (double)path->segments_retransmitted;
        sum.segments += (double)path->segments_sent;
        busy += (double)path->busy_us;
        sum.rtt_us += (double)path->rtt_us / streams;
        sum.min_rtt_us += (double)path->min_rtt_us / streams;
        sum.send_buffer += (double)path->send_buffer;
        sum.retransmitted += again;
        sum.lost_segments += MAX(again - (double)path->spurious_retransmissions, 0);
        sum.reordered += (double)path->reorderings;
        sum.window_limited += (double)path->receive_window_us;
        sum.send_buffer_limited += (double)path->send_buffer_us;
    }
    sum.retransmitted /= MAX(sum.segments, 1);
    sum.lost = sum.lost_segments / MAX(sum.segments, 1);
    sum.reordered /= MAX(sum.segments, 1);
    sum.window_limited /= MAX(busy, 1);
    sum.send_buffer_limited /= MAX(busy, 1);
    return sum;
}

typedef struct evidence {
    const link_probe_result *first, *fastest;
    figures one, best, paced;
    double rtt_us, loss; /* of the empty path */
    json_t *report, *remedy;
} evidence;

static double mbit(double bytes_per_second)
{
    return bytes_per_second * 8 / 1e6;
}

PRINTF_LIKE(3, 4)
static void conclude(evidence *seen, const char *limit, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_object_set_new(seen->report, "limit", json_string(limit));
    json_object_set_new(seen->report, "verdict", json_vsprintf(format, arguments));
    va_end(arguments);
}

/* The remedy's lines can be pasted into a shell: those that are advice start with "#". */
#define advise(seen, ...) json_array_append_new((seen)->remedy, json_sprintf(__VA_ARGS__))

static const char *host(const evidence *seen, bool sender)
{
    return seen->first->we_sent == sender ? "this host" : "the relay's host";
}

static double in_flight(const evidence *seen)
{
    return seen->one.rate * seen->rtt_us / SECOND;
}

/* The kernel keeps the send buffer at twice what is in flight or more, until it reaches its limit.
 * This shows even where TCP_INFO counts no time as limited by the buffer, as with cubic. */
static bool fills_send_buffer(const evidence *seen)
{
    return in_flight(seen) > 0.55 * seen->one.send_buffer;
}

/* Recovery from loss ties up part of the send buffer. A window that is closed with next to nothing
 * in flight is not too small: it is a slow proxy's. */
static bool buffers_are_full(const evidence *seen)
{
    const figures *one = &seen->one;
    return fills_send_buffer(seen) ||
           (one->send_buffer_limited > 0.1 && in_flight(seen) > 0.25 * one->send_buffer) ||
           (one->window_limited > WINDOW_LIMITED && in_flight(seen) > 8 * KIB);
}

/* The paced trial measures loss, unless it was too slow to meet any. Then loss is what held the
 * first one back so far, if that had no queue to overflow and more streams did better. */
static double loss_of(const evidence *seen)
{
    const figures *one = &seen->one, *paced = &seen->paced;
    if (paced->lost_segments >= 2)
        return paced->lost;
    bool unmeasured = one->lost * paced->segments < 5 && one->lost_segments >= 2;
    bool queueing = one->rtt_us > 1.5 * seen->rtt_us + 2 * MILLISECOND;
    return unmeasured && !queueing && seen->best.rate > WORTH_IT * one->rate ? one->lost : 0;
}

static void advise_buffers(evidence *seen)
{
    double wanted = MAX(4 * seen->best.rate * seen->rtt_us / SECOND, seen->one.send_buffer);
    uint64_t bytes = 64 * MIB;
    while ((double)bytes < wanted && bytes < GIB)
        bytes *= 2;
    advise(seen, "# on the sender (%s):", host(seen, true));
    advise(seen, "sysctl -w net.ipv4.tcp_wmem=\"4096 16384 %" PRIu64 "\"", bytes);
    advise(seen, "# on the receiver (%s), unless it is already larger:", host(seen, false));
    advise(seen, "sysctl -w net.ipv4.tcp_rmem=\"4096 131072 %" PRIu64 "\"", bytes);
}

static void advise_on_loss(evidence *seen)
{
    advise(seen, "# packet loss is %.2g%%: look for a faulty or congested hop (mtr)",
           100 * seen->loss);
    if (!strncmp(seen->first->paths[0].congestion, "bbr", 3))
        return;
    advise(seen, "# on the sender (%s), allow BBR, which bears loss, and restart the relay:",
           host(seen, true));
    advise(seen, "modprobe tcp_bbr");
    advise(seen, "sysctl -w net.ipv4.tcp_allowed_congestion_control=\"reno cubic bbr\"");
}

static void blame_cpu(evidence *seen, const link_probe_result *trial)
{
    bool sender = trial->sender_cpu > trial->receiver_cpu;
    conclude(seen, "cpu", "CPU limits the path: the %s used %.0f%% of a core at %.0f Mbit/s",
             sender ? "sender" : "receiver", 100 * figures_of(trial).cpu, mbit(trial->steady_rate));
    advise(seen, "# the network is not the limit; for more, free or add processors on %s,",
           host(seen, sender));
    advise(seen, "# use jumbo frames, or split the feeds over several REQUEST lines");
}

static void judge_each_flow(evidence *seen)
{
    const figures *one = &seen->one;
    bool full = buffers_are_full(seen);
    if (seen->loss > LOSSY && !fills_send_buffer(seen)) {
        conclude(seen, "loss", "packet loss limits each stream to %.0f Mbit/s: %.2g%% is lost",
                 mbit(one->rate), 100 * seen->loss);
    } else if (full) {
        conclude(seen, "buffers",
                 "socket buffers limit each stream to %.0f Mbit/s: the %s is too small for a "
                 "round trip of %s",
                 mbit(one->rate),
                 one->window_limited > WINDOW_LIMITED && !fills_send_buffer(seen) ? "receive window"
                                                                                  : "send buffer",
                 show_duration((int64_t)seen->rtt_us).text);
    } else {
        conclude(seen, "flow_cap", "a cap on each flow limits it to %.0f Mbit/s", mbit(one->rate));
        advise(seen, "# ask the network's operators about a shaper, a proxy or a bonded link");
    }
    if (full)
        advise_buffers(seen);
    advise(seen, "# meanwhile streams=auto, the default, makes up for it: %u reached %.0f Mbit/s",
           seen->fastest->streams, mbit(seen->best.rate));
}

static void judge(evidence *seen)
{
    const figures *one = &seen->one, *best = &seen->best;
    double allowed = (double)seen->first->rate_limit;
    bool streams_help = best->rate > WORTH_IT * one->rate;
    bool same_host = seen->rtt_us < SAME_HOST_RTT_US && mbit(one->rate) > 500;
    if (allowed > 0 && best->rate > 0.75 * allowed) {
        conclude(seen, "rate", "the relay's rate= limits this host to %.0f Mbit/s", mbit(allowed));
        advise(seen, "# raise rate= on the line that admits this host, and reload the relay");
    } else if (same_host) {
        conclude(seen, "cpu", "CPU limits the path to %.0f Mbit/s: both ends are on one host",
                 mbit(best->rate));
        advise(seen, "# nothing to tune: no network is in the way");
    } else if (one->cpu > BUSY_CORE) {
        blame_cpu(seen, seen->first);
    } else if (streams_help) {
        judge_each_flow(seen);
    } else {
        conclude(seen, "link",
                 "the link limits the path to %.0f Mbit/s: more streams add nothing%s",
                 mbit(best->rate), seen->loss > LOSSY ? ", though it also has packet loss" : "");
        advise(seen, "# for more, get a faster link, or try compress=zstd");
    }
    if (seen->loss > LOSSY)
        advise_on_loss(seen);
    if (one->reordered > REORDERING)
        advise(seen, "# the path also reorders packets: look for per-packet load balancing");
}

static double rounded(double value, double unit)
{
    return round(value / unit) * unit;
}

static json_t *json_of_trial(const link_probe_result *trial, bool paced)
{
    figures sum = figures_of(trial);
    return json_pack(
        "{si sb so sf sf sf sf sf sf sf sf}", "streams", (int)trial->streams, "paced", paced,
        "bytes_per_second", json_of_count((uint64_t)sum.rate), "rtt_ms",
        rounded(sum.rtt_us / MILLISECOND, 1e-3), "retransmitted", rounded(sum.retransmitted, 1e-6),
        "lost", rounded(sum.lost, 1e-6), "reordered", rounded(sum.reordered, 1e-6),
        "receive_window_limited", rounded(sum.window_limited, 1e-3), "send_buffer_limited",
        rounded(sum.send_buffer_limited, 1e-3), "sender_cpu", rounded(trial->sender_cpu, 1e-2),
        "receiver_cpu", rounded(trial->receiver_cpu, 1e-2));
}

static const link_probe_result *fastest_of(const link_probe_result *trials, size_t count)
{
    const link_probe_result *fastest = trials;
    for (size_t i = 1; i < count; i++)
        if (trials[i].steady_rate > fastest->steady_rate)
            fastest = &trials[i];
    return fastest;
}

/* Under any cap on one flow, and so far under the link that slow start cannot overflow it. */
uint64_t verdict_pace(const link_probe_result *trials, size_t count)
{
    double pace = MIN(trials->steady_rate / 2, fastest_of(trials, count)->steady_rate / 8);
    return (uint64_t)MAX(pace, SLOWEST_PACE);
}

json_t *verdict_of(const link_probe_result *trials, size_t count)
{
    evidence seen = {.first = trials, .fastest = fastest_of(trials, count), .remedy = json_array()};
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_of_trial(&trials[i], i == count - 1));
    seen.one = figures_of(seen.first);
    seen.best = figures_of(seen.fastest);
    seen.paced = figures_of(&trials[count - 1]);
    /* A packet that overtakes others makes the least round trip look shorter than it is. */
    bool overtaken = seen.one.reordered > REORDERING && seen.one.min_rtt_us >= SAME_HOST_RTT_US;
    seen.rtt_us = overtaken ? MIN(seen.one.rtt_us, seen.paced.rtt_us) : seen.one.min_rtt_us;

    seen.loss = loss_of(&seen);

    char congestion[sizeof trials->paths->congestion + 1] = "";
    memcpy(congestion, trials->paths->congestion, sizeof congestion - 1);
    seen.report = json_pack(
        "{ss so sf so so si sf sf sf}", "direction", trials->we_sent ? "out" : "in", "congestion",
        json_of_text(congestion), "rtt_ms", seen.rtt_us / MILLISECOND, "single_bytes_per_second",
        json_of_count((uint64_t)seen.one.rate), "bytes_per_second",
        json_of_count((uint64_t)seen.best.rate), "streams", (int)seen.fastest->streams,
        "retransmitted", rounded(seen.one.retransmitted, 1e-6), "lost", rounded(seen.loss, 1e-6),
        "reordered", rounded(seen.one.reordered, 1e-6));
    judge(&seen);
    json_object_set_new(seen.report, "remedy", seen.remedy);
    json_object_set_new(seen.report, "trials", list);
    return seen.report;
}
