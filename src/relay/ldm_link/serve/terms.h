/* What the ALLOW and ACCEPT lines grant an LDM of a class that it asks for or offers. */
#pragma once

#include "ldm/message.h"
#include "relay/link/access.h"

typedef struct ldm_terms {
    ldm_class class; /* to tell it; with no specs if it is granted nothing */
    bool as_asked;
    uint32_t feeds; /* of all the specs */
    /* Of a subscription. */
    selector *selection;
    const config_line *line; /* the first that decided */
    uint32_t ldm_feed;       /* what dotted feeds go as */
    /* Of a push, for grant_parse(). */
    char *accepted;
} ldm_terms;

/* Each spec is cut down to the first ALLOW line that has some of its feeds. `ldm_feed` is the
 * listener's. PQ_INVALID: a pattern cannot be used. Close *terms whatever the result. */
pq_status terms_of_subscription(const config *settings, const peer_identity *who, uint32_t ldm_feed,
                                const ldm_class *asked, ldm_terms *terms, pq_error *error);

/* Each ACCEPT line that has some of the offered feeds adds a spec. */
void terms_of_push(const config *settings, const peer_identity *who, const ldm_class *offered,
                   ldm_terms *terms);

void terms_close(ldm_terms *terms);
