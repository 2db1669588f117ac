#include "relay/ngas_link/server/exchange.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "ngas/text.h"
#include "relay/common/log.h"

#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>

enum { MESSAGE_SIZE = 1536 }; /* escaped, it fits the C client's 16 KB */

typedef struct command {
    const char *name;
    void (*finish)(exchange *asked);
    const char *unserved; /* parameters */
} command;

static const command commands[] = {
    {"ARCHIVE", ngas_upload_finish, "compression"},
    {"QARCHIVE", ngas_upload_finish, "compression"},
    {"RETRIEVE", retrieve_file, "processing cfg ng_log internal container_id container_name"},
    {"STATUS", check_status, "disk_id request_id file_list configuration_file dump_object_info"},
    {"CHECKFILE", check_file, ""},
    {"QUERY", query_answer, "cursor_id"},
    {"SUBSCRIBE", subscribe_url, "filter_plug_in"},
    {"UNSUBSCRIBE", unsubscribe_url, ""},
};

const char *exchange_header(const exchange *asked, const char *name)
{
    return MHD_lookup_connection_value(asked->connection, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const exchange *asked, const char *name)
{
    return ngas_parameter(&asked->parameters, name);
}

bool exchange_is_from_c_client(const exchange *asked)
{
    const char *agent = exchange_header(asked, MHD_HTTP_HEADER_USER_AGENT);
    return agent && strstr(agent, "NG/AMS C-API");
}

void exchange_reply(exchange *asked, unsigned http_code, struct MHD_Response *reply,
                    const char *type)
{
    if (!reply)
        abort(); /* as must_alloc() does */
    MHD_add_response_header(reply, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(reply, "X-Content-Type-Options", "nosniff");
    asked->reply = reply;
    asked->code = http_code;
}

/* The C client takes any code but 400 for success. */
void exchange_report(exchange *asked, unsigned http_code, ngas_status status)
{
    char *host = must_format("%.90s:%u", asked->server->name, asked->listener->listen.address.port);
    status.host = host;
    char *text = ngas_document(&status, clock_wall());
    free(host);
    if (http_code > MHD_HTTP_BAD_REQUEST && exchange_is_from_c_client(asked))
        http_code = MHD_HTTP_BAD_REQUEST;
    exchange_reply(asked, http_code,
                   MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE),
                   "text/xml");
}

#define FORMAT_MESSAGE(message, format)                                                            \
    char message[MESSAGE_SIZE];                                                                    \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(message, sizeof(message), format, arguments);                                        \
    va_end(arguments)

void exchange_succeed(exchange *asked, const ngas_file *file, const char *code, const char *format,
                      ...)
{
    FORMAT_MESSAGE(message, format);
    exchange_report(asked, MHD_HTTP_OK, (ngas_status){true, NULL, code, message, file});
}

bool exchange_refuse(exchange *asked, const char *code, const char *format, ...)
{
    FORMAT_MESSAGE(message, format);
    exchange_report(asked, MHD_HTTP_BAD_REQUEST, (ngas_status){.code = code, .message = message});
    if (strcmp(code, NGAS_UNAVAILABLE) != 0)
        log_warn("refused a request of %s: %s", asked->who.address.text, message);
    if (asked->row) {
        asked->row->failures++;
        pthread_mutex_lock(&asked->server->lock);
        row_set_error(asked->row, "%s", message);
        pthread_mutex_unlock(&asked->server->lock);
    }
    return false;
}

bool exchange_fail(exchange *asked, const pq_error *error)
{
    ngas_server *server = asked->server;
    server->row->failures++;
    pthread_mutex_lock(&server->lock);
    row_set_error(server->row, "%s", error->message);
    pthread_mutex_unlock(&server->lock);
    return exchange_refuse(asked, "", "%s", error->message);
}

static enum MHD_Result add_parameter(void *parameters, enum MHD_ValueKind kind, const char *name,
                                     size_t name_size, const char *value, size_t size)
{
    (void)kind, (void)name_size;
    ngas_parameters_add(parameters, name, value, size);
    return MHD_YES;
}

static bool choose_command(exchange *asked, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(name, commands[i].name))
            asked->command = &commands[i];
    if (!asked->command)
        return exchange_refuse(asked, NGAS_ILLEGAL,
                               "\"%.40s\" is %s: use ARCHIVE, QARCHIVE, RETRIEVE, STATUS, "
                               "CHECKFILE, QUERY, SUBSCRIBE or UNSUBSCRIBE",
                               name, ngas_command_is_unserved(name) ? "not served" : "no command");
    const ngas_parameters *all = &asked->parameters;
    for (size_t i = 0; i < all->count; i++)
        if (ngas_is_among(all->entries[i].name, asked->command->unserved))
            return exchange_refuse(asked, NGAS_ILLEGAL, "%s with %s is not served", name,
                                   all->entries[i].name);
    return !all->fault || exchange_refuse(asked, NGAS_ILLEGAL, "%s", all->fault);
}

static bool take_place(exchange *asked)
{
    if (clients_begin_request(&asked->server->clients, asked->connection))
        return true;
    pq_error error;
    error_fill(&error, PQ_BUSY, "%d requests are being served already; try again later",
               NGAS_CLIENTS);
    asked->server->row->turned_away++;
    asked->server->row->turned_away_at = (uint64_t)clock_wall();
    return exchange_fail(asked, &error);
}

static exchange *begin(const ngas_listener *door, struct MHD_Connection *connection,
                       const char *path, const char *method)
{
    exchange *asked = must_alloc(1, sizeof *asked);
    *asked = (exchange){.server = door->server,
                        .listener = door->line,
                        .connection = connection,
                        .terms = server_take_terms(door->server),
                        .is_post = ngas_is_among(method, "POST PUT")};
    asked->settings = asked->terms->settings;
    MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_parameter,
                                &asked->parameters);
    const char *disposition = exchange_header(asked, MHD_HTTP_HEADER_CONTENT_DISPOSITION);
    if (disposition)
        ngas_parameters_add_header(&asked->parameters, disposition);
    if (!admit_caller(asked) || !choose_command(asked, path + strspn(path, "/")))
        return asked;
    if (!asked->is_post && !ngas_is_among(method, "GET HEAD"))
        exchange_refuse(asked, NGAS_ILLEGAL, "use GET or POST");
    else if (take_place(asked) && asked->command->finish == ngas_upload_finish)
        ngas_upload_begin(asked);
    return asked;
}

/* A refused body is read all the same, or the C client would die of SIGPIPE. */
enum MHD_Result exchange_step(void *listener, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **request)
{
    (void)version;
    exchange *asked = *request;
    if (!asked) {
        asked = *request = begin(listener, connection, path, method);
        if (!asked->reply || !exchange_header(asked, MHD_HTTP_HEADER_EXPECT))
            return MHD_YES;
    } else if (*body_size) {
        if (asked->upload && !asked->reply)
            ngas_upload_add(asked, body, *body_size);
        *body_size = 0;
        return MHD_YES;
    }
    if (!asked->reply)
        asked->command->finish(asked);
    return MHD_queue_response(connection, asked->code, asked->reply);
}

void exchange_end(void *unused, struct MHD_Connection *connection, void **request,
                  enum MHD_RequestTerminationCode how)
{
    (void)unused, (void)how;
    exchange *asked = *request;
    if (!asked)
        return;
    if (asked->upload && !asked->reply)
        exchange_refuse(asked, "", "an upload was cut short, so nothing of it is stored");
    if (asked->reply)
        MHD_destroy_response(asked->reply);
    if (asked->row)
        asked->row->streams--;
    ngas_upload_free(asked->upload);
    selector_free(asked->granted);
    for (size_t i = 0; asked->adopted && i < asked->settings->line_count; i++)
        selector_free(asked->adopted[i]);
    free((void *)asked->adopted);
    ngas_parameters_free(&asked->parameters);
    clients_end_request(&asked->server->clients, connection);
    server_give_terms(asked->server, asked->terms);
    free(asked);
    *request = NULL;
}
