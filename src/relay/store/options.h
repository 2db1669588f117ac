/* How a STORE line files, for its worker and for a mirror. */
#pragma once

#include "relay/store/issuer.h"

/* All but the owner and the bucket; the arguments are borrowed. It sets the umask, if the line has
 * mode=. */
filer_options store_filer_options(const config *settings, const config_line *line,
                                  const char *catalogue_file, issuer *issuing);
