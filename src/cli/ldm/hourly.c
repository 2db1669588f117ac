#include "cli/ldm/hourly.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "product/feed.h"

#include <inttypes.h>
#include <strings.h>
#include <time.h>

#define REPORTER "pqrelay-" PACKAGE_VERSION

enum { BINS_MOST = 4000 };

/* A report's fields end at blanks, and those of its id at slashes. */
static void copy_as_field(char to[LDM_ORIGIN_MAX + 1], const char *text)
{
    text_copy(to, LDM_ORIGIN_MAX + 1, *text ? text : "_");
    for (unsigned char *c = (unsigned char *)to; *c; c++)
        if (*c <= ' ' || *c > '~' || *c == '/')
            *c = '_';
}

static bool precedes(const hourly_bin *a, const hourly_bin *b)
{
    return a->hour != b->hour   ? a->hour < b->hour
           : a->feed != b->feed ? a->feed < b->feed
                                : strcasecmp(a->origin, b->origin) < 0;
}

static hourly_bin *bin_for(hourly *counts, const hourly_bin *fresh)
{
    if (!counts->bins)
        counts->bins = must_alloc(BINS_MOST, sizeof *counts->bins);
    hourly_bin *bins = counts->bins;
    size_t at = 0;
    for (size_t end = counts->count; at < end;) {
        size_t middle = (at + end) / 2;
        if (precedes(&bins[middle], fresh))
            at = middle + 1;
        else
            end = middle;
    }
    if (at < counts->count && !precedes(fresh, &bins[at]))
        return &bins[at];
    if (counts->count < BINS_MOST)
        memmove(bins + at + 1, bins + at, (counts->count++ - at) * sizeof *bins);
    else if (at)
        memmove(bins, bins + 1, --at * sizeof *bins);
    bins[at] = *fresh;
    return &bins[at];
}

void hourly_add(hourly *counts, const pq_info *info, int64_t inserted)
{
    hourly_bin fresh = {.hour = info->created / HOUR, .feed = info->feed_mask};
    copy_as_field(fresh.origin, info->origin);
    hourly_bin *bin = bin_for(counts, &fresh);
    int64_t latency = inserted - info->created;
    bin->products++;
    bin->bytes += info->size;
    bin->created = info->created;
    bin->inserted = inserted;
    bin->latency_sum += (double)latency / SECOND;
    bin->changed = true;
    if (latency > bin->slowest) {
        bin->slowest = latency;
        bin->slowest_created = info->created;
    }
}

typedef struct stamp {
    char text[16];
} stamp;

static stamp stamp_of(int64_t time)
{
    stamp out = {""};
    struct tm parts = {0};
    gmtime_r(&(time_t){time / SECOND}, &parts);
    strftime(out.text, sizeof out.text, "%Y%m%d%H%M%S", &parts);
    return out;
}

hourly_report hourly_report_of(const hourly_bin *bin, const char *host)
{
    hourly_report report;
    char name[LDM_ORIGIN_MAX + 1];
    copy_as_field(name, host);
    feed_text feed = feed_show_mask(bin->feed);
    snprintf(report.id, sizeof report.id, "rtstats-" REPORTER "/%s/%.10s/%s", name, feed.text,
             bin->origin);
    snprintf(report.text, sizeof report.text,
             "%s %s %32s %7.10s %32s %12" PRIu64 " %12" PRIu64 " %.8g %10.2f %4.0f@%.4s %20s\n",
             stamp_of(bin->created).text, stamp_of(bin->inserted).text, name, feed.text,
             bin->origin, bin->products, bin->bytes,
             (double)(bin->inserted - bin->created) / SECOND,
             bin->latency_sum / (double)bin->products, (double)bin->slowest / SECOND,
             stamp_of(bin->slowest_created).text + strlen("YYYYMMDDhh"), REPORTER);
    return report;
}
