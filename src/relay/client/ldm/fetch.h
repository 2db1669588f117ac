/* The halves of link_fetch() and link_ping() that speak LDM's protocol. */
#pragma once

#include "relay/client/dial.h"

/* One connection, from where the sink was last advanced to. The sink takes descriptions if it has
 * notice(). Of the hooks, only `connected` is called. */
pq_status ldm_fetch(link_dial *dial, const fetch_selection *wanted, const fetch_hooks *hooks,
                    usw_sink *sink, pq_position position, pq_error *error);

pq_status ldm_ping(link_dial *dial, char name[PQ_ORIGIN_MAX + 1], pq_error *error);
