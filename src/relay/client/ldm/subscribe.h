/* Asking an LDM for a feed. */
#pragma once

#include "relay/client/ldm/call.h"

/* Connects, and makes a FEEDME or NOTIFYME call, whose class has one spec, until it is agreed.
 * *granted gets the feeds that are left. Close the connection whatever the result. */
pq_status ldm_subscribe(link_dial *dial, ldm_connection *connection, const ldm_message *call,
                        uint32_t *granted, pq_error *error);
