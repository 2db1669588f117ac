/* The files that a relay offers to one mirror: those in its catalogues and ledgers that the ALLOW
 * lines grant and the HELLO asks for. It keeps no pointer into the config. One thread at a time may
 * use it, and all calls but the first two wait for disks. */
#pragma once

#include "net/identity.h"
#include "relay/config/config.h"
#include "relay/filing/medium/shelf.h"
#include "relay/records/catalogue.h"
#include "usw/session/message.h"

typedef struct offer offer;

/* The next ALLOW line with archive=yes, as access_find(). */
const config_line *offer_line(const config *settings, const peer_identity *who,
                              const feed_set *feeds, const config_line *after);

/* A text that changes when what the peer is offered does, for free(). NULL: no line grants it. */
char *offer_terms(const config *settings, const peer_identity *who, const feed_set *feeds);

/* The peer has terms. Close *made whatever the result. */
pq_status offer_open(const config *settings, const peer_identity *who, const usw_message *hello,
                     offer **made, pq_error *error);
void offer_close(offer *files);

/* Each archive or watched folder is a place. */
size_t offer_places(const offer *files);
shelf offer_shelf(const offer *files, size_t index);
bool offer_is_watched(const offer *files, size_t index);

/* Visits a place's files by id, from `from` on, up to `through` (empty: all). A watched file is
 * shown as the row that an archive would have for it, less the attributes that its status gives. */
pq_status offer_visit(offer *files, size_t index, const char *from, const char *through,
                      catalogue_visitor *visit, void *context, pq_error *error);
