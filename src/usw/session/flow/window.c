#include "usw/session/flow/window.h"

#include "base/bytes.h"
#include "base/clock.h"

#define LIMIT_MIN (32 * KIB)
#define LIMIT_START (128 * KIB)
#define LIMIT_MAX (128 * MIB)
#define LONG_PATH (5 * MILLISECOND)
#define DELAY_SLACK (70 * MILLISECOND)
/* Waiting for other senders' turns is no sign of a slow path, and small parcels would slow them
 * all. So that much more delay is allowed for each, up to a limit whose parcels are cheap. */
#define TURN (8 * MILLISECOND)
#define LIMIT_AMPLE (2 * MIB)

enum { PARCELS_A_LIMIT = 4, GROWTH_MAX = 5 };

void usw_window_open(usw_window *window, uint64_t credit, int64_t timeout)
{
    window->credit = credit;
    window->patience = timeout / 2;
    for (unsigned i = 0; i < USW_STREAMS_MAX; i++)
        window->lanes[i].limit = LIMIT_START;
}

bool usw_window_has_credit(const usw_window *window)
{
    return window->sent_bytes < window->credit &&
           window->sent - window->consumed < USW_WINDOW_PARCELS;
}

bool usw_window_awaits_path(const usw_window *window)
{
    return window->sent > window->consumed &&
           !window->flights[(window->consumed + 1) % USW_WINDOW_PARCELS].arrived &&
           window->rtt >= LONG_PATH;
}

int usw_window_choose(const usw_window *window, unsigned streams)
{
    int best = -1;
    double least = 1;
    for (unsigned i = 0; i < streams; i++) {
        double fill = (double)window->lanes[i].outstanding / (double)window->lanes[i].limit;
        if (fill < least) {
            least = fill;
            best = (int)i;
        }
    }
    return best;
}

size_t usw_window_parcel_size(const usw_window *window, unsigned stream)
{
    uint64_t room = MIN(window->lanes[stream].limit, window->credit - window->consumed_bytes);
    /* In a crowd, the others fill any pause. */
    unsigned parcels = usw_window_is_crowded(window) ? PARCELS_A_LIMIT / 2 : PARCELS_A_LIMIT;
    return MIN(MAX(room, LIMIT_MIN) / parcels, USW_BODY_MAX);
}

uint64_t usw_window_send(usw_window *window, unsigned stream, size_t size, int64_t now)
{
    struct usw_lane *lane = &window->lanes[stream];
    if (!lane->parcels++)
        lane->progressed = now;
    lane->outstanding += size;
    window->sent_bytes += size;
    window->flights[++window->sent % USW_WINDOW_PARCELS] =
        (struct usw_flight){.sent = now,
                            .total = window->sent_bytes,
                            .size = (uint32_t)size,
                            .stream = (uint8_t)stream,
                            .ahead = (uint32_t)lane->outstanding};
    return window->sent;
}

/* Any delay may lower the estimate, but our own queue must not raise it. */
static void time_round_trip(usw_window *window, const struct usw_flight *flight, int64_t delay)
{
    if (!window->rtt || delay < window->rtt)
        window->rtt = delay;
    else if (flight->ahead <= LIMIT_MIN)
        window->rtt += (delay - window->rtt) / 16;
}

/* The stream took `delay` to deliver what was ahead, which says how much it can in the time aimed
 * at. */
static void adjust_limit(const usw_window *window, struct usw_lane *lane, uint64_t ahead,
                         int64_t delay)
{
    int64_t aim = window->rtt + MIN(window->rtt + DELAY_SLACK, window->patience);
    int64_t with_turns = MIN(aim + window->company * TURN, window->rtt + window->patience);
    uint64_t fitting = MAX(ahead * (uint64_t)aim / (uint64_t)delay,
                           MIN(ahead * (uint64_t)with_turns / (uint64_t)delay, LIMIT_AMPLE));
    fitting = MIN(fitting, GROWTH_MAX * ahead);
    bool late = delay > (lane->limit > LIMIT_AMPLE ? aim : with_turns);
    uint64_t limit =
        late ? (lane->limit + MIN(lane->limit, fitting)) / 2 : MAX(lane->limit, fitting);
    lane->limit = MIN(MAX(limit, LIMIT_MIN), LIMIT_MAX);
}

static void note_arrival(usw_window *window, uint64_t number, int64_t now)
{
    struct usw_flight *flight = &window->flights[number % USW_WINDOW_PARCELS];
    if (number <= window->consumed || flight->arrived)
        return;
    struct usw_lane *lane = &window->lanes[flight->stream];
    int64_t delay = MAX(now - flight->sent, 1);
    time_round_trip(window, flight, delay);
    adjust_limit(window, lane, flight->ahead, delay);
    flight->arrived = true;
    lane->outstanding -= flight->size;
    lane->parcels--;
    lane->progressed = now;
    window->delivered += flight->size;
}

bool usw_window_acknowledge(usw_window *window, const usw_message *ack, int64_t now)
{
    if (ack->consumed > window->sent || ack->arrived.size % 8)
        return false;
    for (; window->consumed < ack->consumed; window->consumed++) {
        note_arrival(window, window->consumed + 1, now);
        window->consumed_bytes = window->flights[(window->consumed + 1) % USW_WINDOW_PARCELS].total;
    }
    for (size_t at = 0; at < ack->arrived.size; at += 8) {
        uint64_t number = load64((const uint8_t *)ack->arrived.bytes + at);
        if (number > window->sent)
            return false;
        note_arrival(window, number, now);
    }
    window->credit = MAX(window->credit, ack->credit);
    return true;
}

int64_t usw_window_stalled_since(const usw_window *window)
{
    int64_t since = INT64_MAX;
    for (unsigned i = 0; i < USW_STREAMS_MAX; i++)
        if (window->lanes[i].parcels)
            since = MIN(since, window->lanes[i].progressed);
    return since;
}
