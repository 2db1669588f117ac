/* A probe's two ends: a source of generated products, and a sink that drops them. */
#pragma once

#include "product/description.h"
#include "usw/session/source_sink.h"

typedef struct usw_filler {
    usw_source source;
    pq_position position;
    int64_t until;
    uint8_t description[DESCRIPTION_MIN + 8];
} usw_filler;

/* It runs dry at `until`, by clock_steady(). It needs no closing. */
void usw_filler_open(usw_filler *filler, int64_t until);

/* It has no state, so any number of sessions may share it. */
usw_sink *usw_drain(void);

/* The processor time that this process has used. */
int64_t usw_process_time(void);
