/* What each product that an LDM offers means: whether it is wanted, how much of it has come, where
 * that leaves the link, and what has been lost. */
#pragma once

#include "relay/link/ldm/intake.h"
#include "relay/link/ldm/receiver.h"

/* Zero it, and set the first group. */
typedef struct ldm_offers {
    const ldm_receiver_setup *setup;
    ldm_intake *intake;
    ldm_place place;

    /* The last offer. It is open until its content has come, or it is declined. */
    pq_info info;
    bool open, wanted;
    uint64_t filled;
    /* The rest belongs to the functions below. */
    char id[LDM_ID_MAX + 1], origin[LDM_ORIGIN_MAX + 1];
    bool warned;
} ldm_offers;

void ldm_offer_open(ldm_offers *self, const pq_info *info);
void ldm_offer_close(ldm_offers *self);

/* Closes the offer with its last byte. PQ_INVALID: that is more than was offered. */
pq_status ldm_offer_fill(ldm_offers *self, const void *bytes, size_t size, pq_error *error);

/* Adds a gap for what may have been lost after that place, and was created up to `to`. */
void ldm_offers_doubt(ldm_offers *self, const ldm_place *since, int64_t to);

/* For a call that could not be decoded. *info is as far as it was. */
void ldm_offer_unreadable(ldm_offers *self, const pq_info *info);
