#include "usw/session/standby.h"

#include "base/bytes.h"
#include "base/clock.h"

#define PATIENCE_MIN (500 * MILLISECOND)
/* A link that is woken sooner than this brings products that nobody else does. */
#define WORTHWHILE (10 * SECOND)

/* A duplicate scores 4 to 16, by size, and a new product takes back three quarters of that, so
 * that one of two evenly matched links gives way. */
enum { THRESHOLD_MIN = 32, THRESHOLD_MAX = 1 << 20 };

usw_standby usw_standby_start(uint64_t seed)
{
    uint64_t threshold = THRESHOLD_MIN + seed % THRESHOLD_MIN;
    int64_t patience = PATIENCE_MIN + (int64_t)(seed / THRESHOLD_MIN % PATIENCE_MIN);
    return (usw_standby){.threshold = threshold, .base_threshold = threshold, .patience = patience};
}

void usw_standby_count(usw_standby *standby, uint64_t size, bool duplicate)
{
    uint64_t weight = MIN(1 + size / (16 * KIB), 4);
    if (duplicate) {
        standby->score += 4 * weight;
    } else {
        standby->score -= MIN(3 * weight, standby->score);
        standby->fresh += size + 256;
    }
}

bool usw_standby_is_due(const usw_standby *standby)
{
    return !standby->on && standby->score >= standby->threshold;
}

void usw_standby_switch(usw_standby *standby, bool on, int64_t now)
{
    if (!on && now - standby->since < WORTHWHILE)
        standby->threshold = MIN(2 * standby->threshold, THRESHOLD_MAX);
    else if (!on)
        standby->threshold = MAX(standby->threshold / 2, standby->base_threshold);
    standby->on = on;
    standby->since = now;
    standby->score = standby->fresh = 0;
    standby->absent_since = 0;
}

void usw_standby_progress(usw_standby *standby)
{
    standby->absent_since = 0;
}

bool usw_standby_absent(usw_standby *standby, int64_t now)
{
    if (!standby->absent_since)
        standby->absent_since = now;
    return !standby->rivals || now - standby->absent_since >= standby->patience;
}
