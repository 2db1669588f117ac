/* Gives a STORE's receipts. One thread at a time may use an issuer. */
#pragma once

#include "relay/filing/filer.h"
#include "relay/worker/worker.h"

typedef struct issuer issuer;

issuer *issuer_new(const worker *self);
void issuer_free(issuer *issuing);

/* For each watched file of a group that is neither rejected nor stale. The context is the issuer.
 */
filer_recorder issuer_record;
