#include "cli/common/progress.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/units.h"

#include <stdio.h>
#include <unistd.h>

enum { WIDTH = 20 };

progress progress_start(uint64_t total_bytes)
{
    return (progress){
        .total_bytes = total_bytes, .started = clock_steady(), .enabled = isatty(STDERR_FILENO)};
}

void progress_add(progress *bar, uint64_t bytes, uint64_t products)
{
    bar->bytes += bytes;
    bar->products += products;
    if (!bar->enabled)
        return;
    int64_t now = clock_steady();
    if (now - MAX(bar->drawn, bar->started) < 100 * MILLISECOND)
        return;
    bar->drawn = now;
    char share[WIDTH + 16] = "";
    if (bar->total_bytes) {
        double done = MIN(1, (double)bar->bytes / (double)bar->total_bytes);
        snprintf(share, sizeof share, "[%-*.*s] %3.0f%%  ", WIDTH, (int)(done * WIDTH),
                 "####################", done * 100);
    }
    double rate = (double)bar->bytes * SECOND / (double)(now - bar->started);
    fprintf(stderr, "\r%s%s  %s  %s", share, show_amount(bar->products, "product").text,
            show_size(bar->bytes).text, show_rate(rate).text);
    if (bar->bytes && bar->total_bytes > bar->bytes) {
        double seconds = MIN((double)(bar->total_bytes - bar->bytes) / rate, INT32_MAX);
        fprintf(stderr, "  %s left", show_duration(((int64_t)seconds + 1) * SECOND).text);
    }
    fputs("\033[K", stderr);
}

shown progress_rate(const progress *bar, uint64_t bytes)
{
    return show_rate((double)bytes * SECOND / (double)MAX(clock_steady() - bar->started, 1));
}

void progress_clear(progress *bar)
{
    if (bar->drawn)
        fputs("\r\033[K", stderr);
    bar->drawn = 0;
}
