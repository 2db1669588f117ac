#include "relay/http/routes.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/http/monitor.h"
#include "relay/status/json.h"
#include "relay/status/metrics.h"
#include "relay/status/report.h"

#include <stdlib.h>

/* The files of page/, which the build turns into lists of bytes. */
static const unsigned char page_html[] = {
#include "relay/http/page/index.html.inc"
};
static const unsigned char page_css[] = {
#include "relay/http/page/page.css.inc"
};
static const unsigned char page_js[] = {
#include "relay/http/page/page.js.inc"
};
static const unsigned char chart_js[] = {
#include "relay/http/page/chart.js.inc"
};
static const unsigned char show_js[] = {
#include "relay/http/page/show.js.inc"
};
static const unsigned char search_js[] = {
#include "relay/http/page/search.js.inc"
};

#define TEXT "text/plain; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " \
    "base-uri 'none'; form-action 'none'"

typedef struct exchange {
    monitor *watching;
    struct MHD_Connection *connection;
    unsigned status;
} exchange;

static char *status_json(exchange *conversation)
{
    return json_to_text(monitor_report(conversation->watching));
}

static char *history_json(exchange *conversation)
{
    const char *after =
        MHD_lookup_connection_value(conversation->connection, MHD_GET_ARGUMENT_KIND, "after");
    return json_to_text(monitor_history(conversation->watching, after ? strtod(after, NULL) : 0));
}

static char *find_json(exchange *conversation)
{
    const char *text = NULL;
    size_t size = 0;
    MHD_lookup_connection_value_n(conversation->connection, MHD_GET_ARGUMENT_KIND, "q", 1, &text,
                                  &size);
    if (size && size <= PQ_ID_MAX && strlen(text) == size)
        return json_to_text(monitor_search(conversation->watching, text));
    conversation->status = MHD_HTTP_BAD_REQUEST;
    return json_to_text(json_pack(
        "{so}", "error",
        json_sprintf("q= takes part of a name: 1 to %d bytes, none of them zero", PQ_ID_MAX)));
}

static char *metrics(exchange *conversation)
{
    json_t *report = monitor_report(conversation->watching);
    char *text = metrics_of(report, METRICS_PROMETHEUS);
    json_decref(report);
    return text;
}

static char *healthz(exchange *conversation)
{
    json_t *report = monitor_report(conversation->watching), *problem;
    char *text;
    size_t size, i;
    FILE *out = must_open_text(&text, &size);
    if (field_flag(report, "healthy"))
        fputs("ok\n", out);
    else
        conversation->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    json_array_foreach(json_object_get(report, "problems"), i,
                       problem) if (!strcmp(field_text(problem, "level"), "fault"))
        fprintf(out, "%s; %s\n", field_text(problem, "message"), field_text(problem, "remedy"));
    fclose(out);
    json_decref(report);
    return text;
}

static char *not_found(exchange *conversation)
{
    conversation->status = MHD_HTTP_NOT_FOUND;
    return must_copy(
        "not found; try /, /status.json, /find.json, /history.json, /metrics or /healthz\n");
}

static char *not_allowed(exchange *conversation)
{
    conversation->status = MHD_HTTP_METHOD_NOT_ALLOWED;
    return must_copy("this server is read-only: use GET or HEAD\n");
}

typedef struct route {
    const char *path, *type;
    char *(*make)(exchange *conversation); /* or else: */
    const unsigned char *bytes;
    size_t size;
} route;

#define FIXED(array) .bytes = (array), .size = sizeof(array)

static const route routes[] = {
    {"/", "text/html; charset=utf-8", FIXED(page_html)},
    {"/page.css", "text/css; charset=utf-8", FIXED(page_css)},
    {"/page.js", SCRIPT, FIXED(page_js)},
    {"/chart.js", SCRIPT, FIXED(chart_js)},
    {"/show.js", SCRIPT, FIXED(show_js)},
    {"/search.js", SCRIPT, FIXED(search_js)},
    {"/find.json", "application/json", .make = find_json},
    {"/status.json", "application/json", .make = status_json},
    {"/history.json", "application/json", .make = history_json},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", .make = metrics},
    {"/healthz", TEXT, .make = healthz},
};

static route route_for(const char *method, const char *path)
{
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return (route){.type = TEXT, .make = not_allowed};
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (!strcmp(path, routes[i].path))
            return routes[i];
    return (route){.type = TEXT, .make = not_found};
}

static struct MHD_Response *response_from(const route *found, exchange *conversation)
{
    if (!found->make)
        return MHD_create_response_from_buffer(found->size, (void *)found->bytes,
                                               MHD_RESPMEM_PERSISTENT);
    char *text = found->make(conversation);
    return MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
}

static bool add_headers(struct MHD_Response *response, const char *type)
{
    return MHD_add_response_header(response, "Content-Type", type) &&
           MHD_add_response_header(response, "Cache-Control", "no-store") &&
           MHD_add_response_header(response, "X-Content-Type-Options", "nosniff") &&
           MHD_add_response_header(response, "Content-Security-Policy", POLICY) &&
           MHD_add_response_header(response, "Allow", "GET, HEAD");
}

enum MHD_Result routes_answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **request)
{
    (void)version, (void)upload;
    route found = route_for(method, path);
    /* An answer to the first call, which brings only the headers, closes the connection. */
    if (found.make != not_allowed && (!*request || *upload_size)) {
        *request = connection;
        return *upload_size ? MHD_NO : MHD_YES;
    }
    exchange conversation = {context, connection, MHD_HTTP_OK};
    struct MHD_Response *response = response_from(&found, &conversation);
    if (!response)
        return MHD_NO;
    enum MHD_Result result = add_headers(response, found.type)
                                 ? MHD_queue_response(connection, conversation.status, response)
                                 : MHD_NO;
    MHD_destroy_response(response);
    return result;
}
