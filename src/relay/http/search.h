/* The search by part of a name, over a relay's catalogues and ledgers. A child process searches,
 * and is killed at a deadline, so that neither a large archive nor a hung disk stalls the server.
 */
#pragma once

#include "relay/config/config.h"

#include <jansson.h>

/* Starts as zeros. */
typedef struct searcher {
    int64_t spent; /* in this turn of the server's loop, whose searches share one time limit */
    int child;     /* killed, but perhaps not gone; 0 if there is none */
} searcher;

/* A new reference: /find.json. `text` is no pattern, and matches in any ASCII case. */
json_t *search_files(searcher *self, const config *settings, const char *text);

/* Call once in each turn of the server's loop. */
void search_next_turn(searcher *self);
