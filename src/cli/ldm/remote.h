/* What the commands that talk to a relay share. */
#pragma once

#include "cli/ldm/ldm.h"
#include "relay/client/client.h"

/* From `host` (NULL: localhost), which may have a port, and -P; its protocol is whichever
 * answers. SIGTERM and SIGINT end its sessions. False once the cause has been logged. */
bool ldm_peer(const ldm_args *args, const char *host, client_target *peer);

/* The same, with no protocol chosen. */
bool ldm_address(const ldm_args *args, const char *host, uint16_t usual_port, client_target *peer);
