#include "relay/ngas_link/call.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "product/file_read.h"
#include "relay/config/users.h"
#include "relay/ngas_link/pace.h"

#include <curl/curl.h>
#include <stdlib.h>

#define REPLY_MOST (64 * KIB)
#define BLOCK (512 * KIB)

struct ngas_caller {
    worker *self;
    counter_row *link;
    CURL *curl;
    const call_body *body;
    uint64_t sent;
    int64_t due, heard; /* of the pace; and when a byte last moved */
    curl_off_t moved;
    pq_error failure;
    char reason[CURL_ERROR_SIZE];
    size_t size;
    char text[REPLY_MOST + 1];
};

pq_status call_body_read(const call_body *body, uint64_t at, void *bytes, size_t size,
                         pq_error *error)
{
    if (!body->content)
        return size ? file_read(body->fd, at, bytes, size, error) : PQ_OK;
    memcpy(bytes, (const char *)body->content + at, size);
    return PQ_OK;
}

static size_t give_body(char *bytes, size_t one, size_t size, void *context)
{
    ngas_caller *caller = context;
    size = ngas_pace(&caller->self->line->link.rate, &caller->due,
                     MIN(size * one, caller->body->size - caller->sent));
    if (call_body_read(caller->body, caller->sent, bytes, size, &caller->failure) != PQ_OK)
        return CURL_READFUNC_ABORT;
    caller->sent += size;
    caller->link->wire_bytes += size;
    return size;
}

static size_t take_reply(char *bytes, size_t one, size_t size, void *context)
{
    ngas_caller *caller = context;
    size_t kept = MIN(size * one, REPLY_MOST - caller->size);
    memcpy(caller->text + caller->size, bytes, kept);
    caller->size += kept;
    return kept;
}

static int must_give_up(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_put,
                        curl_off_t put)
{
    ngas_caller *caller = context;
    (void)to_get, (void)to_put;
    int64_t now = clock_steady();
    if (got + put != caller->moved)
        caller->heard = now;
    caller->moved = got + put;
    if (worker_check(caller->self) == WORKER_STOP)
        error_fill(&caller->failure, PQ_INTERRUPTED, "the relay is stopping");
    else if (now - caller->heard > caller->self->line->link.timeout)
        error_fill(&caller->failure, PQ_NOT_FOUND, "it has been silent for %s",
                   show_duration(caller->self->line->link.timeout).text);
    return caller->failure.status != PQ_OK;
}

/* libcurl sends a request again, unasked, if a connection that it has reused dies. That would make
 * a double of a file whose reply was lost, so none is reused. */
pq_status call_open(worker *self, counter_row *link, ngas_caller **opened, pq_error *error)
{
    CURL *curl = curl_easy_init();
    if (!curl)
        return error_set(error, PQ_SYSTEM, "cannot start libcurl");
    ngas_caller *caller = *opened = must_alloc(1, sizeof *caller);
    caller->self = self;
    caller->link = link;
    caller->curl = curl;
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "pqrelay");
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)BLOCK);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, caller->reason);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, caller);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_reply);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, caller);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, must_give_up);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, caller);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    return PQ_OK;
}

void call_close(ngas_caller *caller)
{
    if (caller)
        curl_easy_cleanup(caller->curl);
    free(caller);
}

char *call_escape(const char *text)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    if (!escaped)
        abort(); /* as must_alloc() does */
    char *copy = must_copy(escaped);
    curl_free(escaped);
    return copy;
}

static pq_status address_call(ngas_caller *caller, const char *target, pq_error *error)
{
    const config_link *line = &caller->self->line->link;
    char *pair = NULL;
    if (line->credentials && users_credentials(line->credentials, &pair, error) != PQ_OK)
        return PQ_INVALID;
    char *url = must_format("http://%s%s", endpoint_show(&line->peer).text, target);
    curl_easy_setopt(caller->curl, CURLOPT_URL, url);
    curl_easy_setopt(caller->curl, CURLOPT_USERPWD, pair);
    free(url);
    free(pair);
    return PQ_OK;
}

static CURLcode perform(ngas_caller *caller, const char *const *headers)
{
    struct curl_slist *list = curl_slist_append(NULL, "Expect:"); /* NGAS ignores it */
    while (list && headers && *headers)
        list = curl_slist_append(list, *headers++);
    curl_easy_setopt(caller->curl, CURLOPT_HTTPHEADER, list);
    curl_easy_setopt(caller->curl, caller->body ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);
    if (caller->body)
        curl_easy_setopt(caller->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)caller->body->size);
    CURLcode result = list ? curl_easy_perform(caller->curl) : CURLE_OUT_OF_MEMORY;
    curl_slist_free_all(list);
    return result;
}

pq_status call_make(ngas_caller *caller, const char *target, const call_body *body,
                    const char *const *headers, call_reply *reply, pq_error *error)
{
    *reply = (call_reply){.text = caller->text};
    pq_status status = address_call(caller, target, error);
    if (status != PQ_OK)
        return status;
    caller->body = body;
    caller->sent = caller->size = 0;
    caller->heard = clock_steady();
    caller->failure.status = PQ_OK;
    CURLcode result = perform(caller, headers);
    caller->text[caller->size] = '\0';
    reply->was_sent = body && caller->sent == body->size;
    curl_easy_getinfo(caller->curl, CURLINFO_RESPONSE_CODE, &reply->code);
    if (result == CURLE_OK || caller->size == REPLY_MOST)
        return PQ_OK;
    if (caller->failure.status != PQ_OK)
        return (*error = caller->failure).status;
    return error_set(error, PQ_NOT_FOUND, "%s; check that the NGAS there is running",
                     *caller->reason ? caller->reason : curl_easy_strerror(result));
}
