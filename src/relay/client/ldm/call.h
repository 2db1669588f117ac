/* Calling an LDM. These block as those of dial.h do, and their errors are the same. */
#pragma once

#include "relay/client/dial.h"
#include "relay/link/ldm/connection.h"

/* How long this peer may be silent. */
int64_t ldm_timeout_of(const client_target *peer);

/* Connects. Close the connection whatever the result. */
pq_status ldm_dial(link_dial *dial, ldm_connection *connection, pq_error *error);

/* Makes a call that has no content, and waits: *message becomes its reply, which was successful.
 * Whatever came after the reply is still in the connection. */
pq_status ldm_ask(link_dial *dial, ldm_connection *connection, ldm_message *message,
                  pq_error *error);

/* What answers at `where` within `patience`. PROTOCOL_UNSAID: nothing that is known. *listens says
 * whether a connection could be made at all. */
link_protocol ldm_sense(const client_target *peer, int64_t patience, bool *listens);

/* Sets peer->protocol to whichever answers: at its port if that was given, or else at the usual
 * port of each protocol, beginning with the one that it has. */
void ldm_choose_protocol(client_target *peer);
