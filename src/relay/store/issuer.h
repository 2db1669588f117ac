/* Gives a STORE's receipts. One thread at a time may use an issuer. */
#pragma once

#include "relay/filing/filer.h"
#include "relay/worker/worker.h"

typedef struct issuer issuer;

/* `queue` is NULL in a command. */
issuer *issuer_new(const config *settings, pq *queue);
void issuer_free(issuer *issuing);

/* For each watched file of a group that is neither rejected nor stale. The context is the issuer.
 */
filer_recorder issuer_record;
