/* One request to the NGAS server, and its reply. */
#pragma once

#include "ngas/document.h"
#include "ngas/request.h"
#include "ngas/table.h"
#include "relay/ngas_link/server/server.h"

typedef struct exchange {
    ngas_server *server;
    const config_line *listener;
    struct MHD_Connection *connection;
    ngas_terms *terms;
    const config *settings;
    peer_identity who;
    ngas_parameters parameters;
    const struct command *command;
    bool is_post;
    struct upload *upload;
    counter_row *row;  /* the caller's, once it uploads or retrieves */
    selector *granted; /* these two: see admit_reader() */
    selector **adopted;
    struct MHD_Response *reply; /* once it is decided */
    unsigned code;
} exchange;

/* libmicrohttpd's handler, with a listener as its context; and for MHD_OPTION_NOTIFY_COMPLETED. */
enum MHD_Result exchange_step(void *listener, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **request);
void exchange_end(void *unused, struct MHD_Connection *connection, void **request,
                  enum MHD_RequestTerminationCode how);

const char *exchange_header(const exchange *asked, const char *name); /* NULL if absent */
const char *exchange_parameter(const exchange *asked, const char *name);
bool exchange_is_from_c_client(const exchange *asked);

/* Each of these decides the reply. A `code` is one of document.h's, or "". */
void exchange_reply(exchange *asked, unsigned http_code, struct MHD_Response *reply,
                    const char *type);
void exchange_report(exchange *asked, unsigned http_code, ngas_status status);
void exchange_succeed(exchange *asked, const ngas_file *file, const char *code, const char *format,
                      ...) PRINTF_LIKE(4, 5);

/* These return false. The second is for a fault of the relay's, which `status` then shows. */
bool exchange_refuse(exchange *asked, const char *code, const char *format, ...) PRINTF_LIKE(3, 4);
bool exchange_fail(exchange *asked, const pq_error *error);

/* admit.c. Each gives false after a refusal. */
bool admit_caller(exchange *asked); /* its host, and its user */
bool admit_upload(exchange *asked, const pq_info *info);
bool admit_reader(exchange *asked);

/* After admit_reader(). `store` is that of the file's row, or NULL. */
bool admit_file(const exchange *asked, const pq_info *info, const config_line *store);

/* The rate= of the ALLOW line by which it may be read. */
const timetable *admit_rate(const exchange *asked, const pq_info *info);

/* Whether an ALLOW line grants the caller any feed of this SEND line. */
bool admit_subscriber(const exchange *asked, const config_line *send);

/* The commands, each in the file of its name, or in check.c. Each decides a reply. An upload is
 * begun by its headers, and given its body while no reply is decided. */
void ngas_upload_begin(exchange *asked);
void ngas_upload_add(exchange *asked, const char *bytes, size_t size);
void ngas_upload_finish(exchange *asked);
void ngas_upload_free(struct upload *file); /* accepts NULL */
void retrieve_file(exchange *asked);
void check_status(exchange *asked);
void check_file(exchange *asked);
void query_answer(exchange *asked);
void subscribe_url(exchange *asked);
void unsubscribe_url(exchange *asked);

pq_status subscribe_list(exchange *asked, ngas_table *table, pq_error *error);
