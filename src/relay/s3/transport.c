#include "relay/s3/transport.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#define REPLY_MOST (16 * MIB)
#define BUFFER_SIZE (128L * 1024)
#define CONNECT_SECONDS 10L

struct transport {
    char *ca;
    sem_t turns;
    pthread_mutex_t lock;
    CURL *idle[TRANSPORT_WIDTH];
    size_t idle_count;
};

static void start_curl(void)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        abort();
}

transport *transport_new(const char *ca)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    transport *links = must_alloc(1, sizeof *links);
    links->ca = ca ? must_copy(ca) : NULL;
    sem_init(&links->turns, 0, TRANSPORT_WIDTH);
    pthread_mutex_init(&links->lock, NULL);
    return links;
}

void transport_free(transport *links)
{
    while (links->idle_count)
        curl_easy_cleanup(links->idle[--links->idle_count]);
    pthread_mutex_destroy(&links->lock);
    sem_destroy(&links->turns);
    free(links->ca);
    free(links);
}

static CURL *borrow(transport *links, bool *is_used)
{
    while (sem_wait(&links->turns) != 0)
        continue;
    pthread_mutex_lock(&links->lock);
    CURL *handle = links->idle_count ? links->idle[--links->idle_count] : NULL;
    pthread_mutex_unlock(&links->lock);
    *is_used = handle;
    if (!handle && !(handle = curl_easy_init()))
        abort();
    return handle;
}

static void give_back(transport *links, CURL *handle)
{
    curl_easy_reset(handle);
    pthread_mutex_lock(&links->lock);
    links->idle[links->idle_count++] = handle;
    pthread_mutex_unlock(&links->lock);
    sem_post(&links->turns);
}

static size_t collect(char *bytes, size_t one, size_t size, void *text)
{
    return (size_t)ftell(text) + size > REPLY_MOST ? 0 : fwrite(bytes, one, size, text);
}

/* An on-file command must not inherit a connection. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)context, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void set_connection(CURL *handle, const transport *links, const exchange *what)
{
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, (long)what->is_fresh);
    curl_easy_setopt(handle, CURLOPT_MAXCONNECTS, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, what->silence);
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, BUFFER_SIZE);
    if (links->ca) {
        curl_easy_setopt(handle, CURLOPT_CAINFO, links->ca);
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    }
}

static void set_request(CURL *handle, const exchange *what)
{
    curl_easy_setopt(handle, CURLOPT_URL, what->url);
    curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "pqrelay/" PACKAGE_VERSION);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, what->headers);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, what->method);
    if (!strcmp(what->method, "HEAD")) {
        curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
    } else if (!strcmp(what->method, "PUT") || !strcmp(what->method, "POST")) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)what->size);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, what->body ? what->body : "");
    }
}

CURLcode transport_exchange(transport *links, const exchange *what, s3_reply *reply,
                            char why[CURL_ERROR_SIZE])
{
    bool is_used;
    CURL *handle = borrow(links, &is_used);
    FILE *head = must_open_text(&reply->head, &reply->head_size);
    FILE *body = must_open_text(&reply->body, &reply->size);
    set_connection(handle, links, what);
    set_request(handle, what);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, why);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, collect);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, head);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, body);
    CURLcode result = curl_easy_perform(handle);
    if (result == CURLE_OK)
        curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &reply->status);
    else if (!*why)
        text_copy(why, CURL_ERROR_SIZE, curl_easy_strerror(result));
    long connections = 0; /* libcurl itself sends again if a kept one breaks */
    curl_easy_getinfo(handle, CURLINFO_NUM_CONNECTS, &connections);
    reply->was_repeated = is_used && connections;
    give_back(links, handle);
    fclose(head);
    fclose(body);
    return result;
}
