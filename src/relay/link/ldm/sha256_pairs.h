/* SHA-256 of a batch, two contents at a time. The digest takes longer than all the rest of
 * receiving from an LDM, and x86's SHA instructions do two interleaved in about the time of one,
 * which OpenSSL does not offer. */
#pragma once

#include "usw/session/source_sink.h"

/* Whether this processor can. It is slow to ask. */
bool sha256_pairs_available(void);

/* Sets each product's digest. */
void sha256_pairs(usw_product *products, size_t count);
