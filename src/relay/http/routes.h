/* The HTTP routes, all read-only. */
#pragma once

#include <microhttpd.h>

/* An MHD_AccessHandlerCallback. `context` is a monitor. */
enum MHD_Result routes_answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request);
