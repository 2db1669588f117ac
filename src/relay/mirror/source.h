/* The serving end of a mirror's session. A thread of its own waits on the disks, so no call here
 * does. Its products are blocks of replies, and its mailbox takes the requests. */
#pragma once

#include "base/poll_set.h"
#include "relay/mirror/offer.h"
#include "usw/session/session.h"

typedef struct mirror_source mirror_source;

/* As offer_open(), but there is nothing to close after a failure. */
pq_status mirror_source_open(const config *settings, const peer_identity *who,
                             const usw_message *hello, mirror_source **made, pq_error *error);

/* Nothing is lent. Accepts NULL. */
void mirror_source_close(mirror_source *self);

usw_source *mirror_source_interface(mirror_source *self);
usw_mailbox *mirror_source_mailbox(mirror_source *self);

void mirror_source_poll_on(mirror_source *self, poll_set *polled);

/* After the wait: whether the session should be woken. */
bool mirror_source_has_news(mirror_source *self);
