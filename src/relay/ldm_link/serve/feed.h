/* Where an LDM's subscription starts in the queue, and what it is owed from there. */
#pragma once

#include "relay/ldm_link/serve/guest.h"

/* Opens one->from_queue for a class that one->terms grants, and sets the source and the screen of
 * *setup. It logs a gap if the guest has been here before, and does not go on where it was. */
pq_status feed_open(const worker *self, guest *one, const ldm_class *class, ldm_sender_setup *setup,
                    pq_error *error);
