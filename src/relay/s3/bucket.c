#include "relay/s3/bucket.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "relay/config/bucket.h"
#include "relay/s3/sign.h"
#include "relay/s3/transport.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define PAUSE_LEAST (50 * MILLISECOND)
#define PAUSE_MOST SECOND
#define KEYS_KEPT SECOND /* so that a new credentials file takes effect */
enum { BLOCKS = 8, TRIES_ALONE = 5, TRIES_MOST = 12, SILENCE = 20, SLOW_SILENCE = 600 };

struct bucket {
    _Atomic unsigned users;
    char *url, *name, *prefix, *region, *keys_file;
    char *server, *root; /* scheme and host; and the path of the bucket there */
    transport *links;
    _Atomic uint64_t successes;
    sem_t free_blocks;

    pthread_mutex_t lock;
    credentials keys;
    int64_t keys_until;
    pq_error failure;
    void *blocks[BLOCKS];
    size_t block_count;
};

static const char *setting(const char *given, const char *variable, const char *other)
{
    const char *values[] = {given, getenv(variable), getenv(other)};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (values[i] && *values[i])
            return values[i];
    return NULL;
}

/* No certificate of AWS's covers a host name with a dotted bucket in it. */
static void find_server(bucket *remote, const char *given)
{
    bool is_in_host = !given && !strchr(remote->name, '.');
    remote->root = is_in_host ? must_copy("") : must_format("/%s", remote->name);
    remote->server =
        given ? must_copy(given)
              : must_format("https://%s%ss3.%s.amazonaws.com", is_in_host ? remote->name : "",
                            is_in_host ? "." : "", remote->region);
    char *last = strchr(remote->server, '\0') - 1;
    if (*last == '/')
        *last = '\0';
}

bucket *bucket_open(const config_store *store)
{
    if (!config_is_bucket(store->directory))
        return NULL;
    const config_bucket *given = &store->bucket;
    const char *name = store->directory + strlen(CONFIG_BUCKET_SCHEME), *end = strchrnul(name, '/');
    const char *region = setting(given->region, "AWS_REGION", "AWS_DEFAULT_REGION");
    bucket *remote = must_alloc(1, sizeof *remote);
    remote->users = 1;
    remote->url = must_copy(store->directory);
    remote->name = must_format("%.*s", (int)(end - name), name);
    remote->prefix = *end ? must_format("%s/", end + 1) : must_copy("");
    remote->region = sign_escape(region ? region : "us-east-1", false);
    remote->keys_file = given->credentials ? must_copy(given->credentials) : NULL;
    find_server(remote, setting(given->endpoint, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"));
    remote->links = transport_new(setting(given->ca, "AWS_CA_BUNDLE", "SSL_CERT_FILE"));
    sem_init(&remote->free_blocks, 0, BLOCKS);
    pthread_mutex_init(&remote->lock, NULL);
    return remote;
}

bucket *bucket_share(bucket *remote)
{
    if (remote)
        remote->users++;
    return remote;
}

void bucket_close(bucket *remote)
{
    if (!remote || --remote->users)
        return;
    while (remote->block_count)
        free(remote->blocks[--remote->block_count]);
    transport_free(remote->links);
    pthread_mutex_destroy(&remote->lock);
    sem_destroy(&remote->free_blocks);
    char *texts[] = {remote->url,       remote->name,   remote->prefix, remote->region,
                     remote->keys_file, remote->server, remote->root};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    free(remote);
}

const char *bucket_key_fault(const bucket *remote, const char *path)
{
    if (strlen(remote->prefix) + strlen(path) > BUCKET_KEY_MAX)
        return "a key has at most 1,024 bytes";
    return text_is_utf8(path) ? NULL : "a key must be UTF-8";
}

const char *bucket_prefix(const bucket *remote)
{
    return remote->prefix;
}

static char *escape_below(const bucket *remote, const char *start, const char *path)
{
    char *plain = must_format("%s/%s%s", start, path ? remote->prefix : "", path ? path : "");
    char *escaped = sign_escape(plain, true);
    free(plain);
    return escaped;
}

char *bucket_source(const bucket *remote, const char *path)
{
    return escape_below(remote, remote->name, path);
}

void *bucket_take_block(bucket *remote)
{
    while (sem_wait(&remote->free_blocks) != 0)
        continue;
    pthread_mutex_lock(&remote->lock);
    void *block = remote->block_count ? remote->blocks[--remote->block_count] : NULL;
    pthread_mutex_unlock(&remote->lock);
    return block ? block : must_resize(NULL, 1, BUCKET_PART);
}

void bucket_return_block(bucket *remote, void *block)
{
    pthread_mutex_lock(&remote->lock);
    remote->blocks[remote->block_count++] = block;
    pthread_mutex_unlock(&remote->lock);
    sem_post(&remote->free_blocks);
}

bool bucket_fail(bucket *remote, const char *format, ...)
{
    char cause[sizeof remote->failure.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&remote->lock);
    error_fill(&remote->failure, PQ_SYSTEM, "cannot use %s: %s", remote->url, cause);
    pthread_mutex_unlock(&remote->lock);
    errno = ECOMM;
    return false;
}

void bucket_explain(bucket *remote, pq_error *error)
{
    if (!remote || !error || error->system_errno != ECOMM)
        return;
    pthread_mutex_lock(&remote->lock);
    memcpy(error->message, remote->failure.message, sizeof error->message);
    pthread_mutex_unlock(&remote->lock);
}

static bool get_keys(bucket *remote, credentials *keys)
{
    pq_error error;
    if (!bucket_check_endpoint(remote->server, &error))
        return bucket_fail(remote, "AWS_ENDPOINT_URL: %s", error.message);
    pthread_mutex_lock(&remote->lock);
    bool is_old = clock_steady() >= remote->keys_until;
    bool has = !is_old || credentials_read(remote->keys_file, &remote->keys, &error) == PQ_OK;
    if (has && is_old)
        remote->keys_until = clock_steady() + KEYS_KEPT;
    *keys = remote->keys;
    pthread_mutex_unlock(&remote->lock);
    return has || bucket_fail(remote, "%s", error.message);
}

/* One request, through all its tries. */
typedef struct call {
    bucket *remote;
    const s3_request *request;
    s3_reply *reply;
    credentials keys;
    uint8_t sha256[SHA256_SIZE];
    CURLcode result;
    char why[CURL_ERROR_SIZE];
} call;

static void send_once(call *one, bool is_fresh)
{
    const bucket *remote = one->remote;
    const s3_request *request = one->request;
    const char *query = request->query ? request->query : "";
    char *path = escape_below(remote, remote->root, request->path);
    char *url = must_format("%s%s%s%s", remote->server, path, *query ? "?" : "", query);
    signable what = {
        request->method, strrchr(remote->server, '/') + 1,         remote->region, path,
        query,           request->headers ? request->headers : "", one->sha256,    clock_wall()};
    exchange sent = {request->method, url,           sign_request(&what, &one->keys),
                     request->body,   request->size, request->is_slow ? SLOW_SILENCE : SILENCE,
                     is_fresh};
    reply_free(one->reply);
    one->result = transport_exchange(remote->links, &sent, one->reply, one->why);
    curl_slist_free_all(sent.headers);
    free(url);
    free(path);
}

static void describe(const call *one)
{
    const s3_reply *reply = one->reply;
    if (!reply->status) {
        bucket_fail(one->remote, "%s: %s", one->remote->server, one->why);
        return;
    }
    char message[256];
    reply_element(reply, "Message", message, sizeof message);
    bool quotes_secret = strstr(message, one->keys.secret) ||
                         (*one->keys.token && strstr(message, "x-amz-security-token")) ||
                         (*one->keys.token && strstr(message, one->keys.token));
    const char *remedy = reply_remedy(reply);
    bucket_fail(one->remote, "the store answers %ld %s%s%s%s%s%s", reply->status,
                *reply->code || reply->status >= 300 ? reply->code : "with no confirmation",
                *message ? " (" : "", quotes_secret ? "..." : message, *message ? ")" : "",
                *remedy ? "; " : "", remedy);
}

/* An object's own bytes may look like anything; but any other success may have an error in it. */
static int outcome_of(call *one)
{
    const s3_request *request = one->request;
    if (!one->reply->status)
        return one->result == CURLE_OPERATION_TIMEDOUT ||
                       one->result == CURLE_PEER_FAILED_VERIFICATION
                   ? ECOMM
                   : EAGAIN;
    bool is_content = request->path && !strcmp(request->method, "GET") && !request->query;
    int cause = reply_judge(one->reply, is_content);
    bool needs_etag = !request->expects && !strcmp(request->method, "PUT");
    if (!cause && ((request->expects && !strstr(one->reply->body, request->expects)) ||
                   (needs_etag && !strcasestr(one->reply->head, "\netag:"))))
        return EAGAIN;
    if (cause != EBADMSG || request->is_trial)
        return cause;
    sha256_of(request->body, request->size, one->sha256); /* its origin's may be wrong */
    return EAGAIN;
}

/* While other requests succeed, the store is only busy, and is given longer. */
bool bucket_call(bucket *remote, const s3_request *request, s3_reply *reply)
{
    call one = {.remote = remote, .request = request, .reply = reply};
    *reply = (s3_reply){0};
    errno = EINVAL;
    if ((request->path && bucket_key_fault(remote, request->path)) || !get_keys(remote, &one.keys))
        return false;
    if (request->sha256)
        memcpy(one.sha256, request->sha256, SHA256_SIZE);
    else
        sha256_of(request->body, request->size, one.sha256);
    uint64_t successes = remote->successes;
    int cause = EAGAIN;
    for (int tries = 0; cause == EAGAIN && tries < TRIES_MOST; tries++) {
        int64_t pause = MIN(PAUSE_LEAST << tries, PAUSE_MOST) / 2;
        if (tries == TRIES_ALONE && successes == remote->successes)
            break;
        if (tries)
            usleep((useconds_t)(pause + clock_steady() % pause));
        send_once(&one, tries);
        reply->was_repeated |= tries > 0;
        cause = outcome_of(&one);
    }
    remote->successes += !cause;
    if (cause == EAGAIN || cause == ECOMM)
        describe(&one);
    else
        errno = cause;
    return !cause;
}
