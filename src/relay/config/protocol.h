/* Which protocol, and so which port, each LISTEN, REQUEST and SEND line has. */
#pragma once

#include "relay/config/config.h"

/* Call it once every line has been read, since PROTOCOL may stand anywhere. It refuses what a
 * line's protocol cannot honour. */
void config_settle_protocols(config *settings, findings *found);
