/* A probe's two ends: a source of generated products, and a sink that drops them. */
#pragma once

#include "product/description.h"
#include "usw/session/source_sink.h"

typedef struct usw_probe_source {
    usw_source source;
    pq_position position;
    int64_t until;
    uint8_t description[DESCRIPTION_MIN + 8];
} usw_probe_source;

/* It runs dry at `until`, by clock_steady(). It needs no closing. */
void usw_probe_source_open(usw_probe_source *generated, int64_t until);

/* It has no state, so any number of sessions may share it. */
usw_sink *usw_probe_sink(void);

/* The processor time that this process has used. */
int64_t usw_process_time(void);
