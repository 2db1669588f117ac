/* Answers a mirror's requests from what is on offer. After a failure, which is the records' and no
 * one file's, the caller ends the answer. */
#pragma once

#include "relay/mirror/offer.h"
#include "relay/mirror/outbox.h"

/* COMPARE and LIST. */
pq_status answer_range(offer *files, const mirror_request *request, outbox *box, pq_error *error);

/* FETCH. It opens only a path that a row gives, follows no link, and sends no file that differs
 * from its row in size, or in both time and checksum. */
pq_status answer_fetch(offer *files, const mirror_request *request, outbox *box, pq_error *error);
