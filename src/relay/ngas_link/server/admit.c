/* Who may do what: ALLOW and ACCEPT by the caller's host, and a listener's users. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/log.h"
#include "relay/config/users.h"
#include "relay/ngas_link/server/exchange.h"

#include <crypt.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>

static const config_line *next_line(const exchange *asked, config_kind kind,
                                    const config_line *after)
{
    pthread_mutex_lock(&asked->server->lock);
    const config_line *line = access_find(asked->settings, kind, &asked->who, NULL, after);
    pthread_mutex_unlock(&asked->server->lock);
    return line;
}

static bool is_known_host(exchange *asked)
{
    ngas_server *server = asked->server;
    int fd =
        MHD_get_connection_info(asked->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (!tcp_peer(fd, &asked->who.address))
        return false;
    admission verdict;
    int64_t start = clock_steady();
    do {
        pthread_mutex_lock(&server->lock);
        verdict = access_judge(asked->settings, &server->names, &asked->who, clock_steady());
        pthread_mutex_unlock(&server->lock);
    } while (verdict == PEER_UNDECIDED && server_pause(server, start, MINUTE));
    return verdict == PEER_ADMITTED;
}

static bool gives_hash(const char *password, const char *hash)
{
    struct crypt_data *work = must_alloc(1, sizeof *work);
    const char *result = crypt_r(password, hash, work);
    bool same =
        result && strlen(result) == strlen(hash) && CRYPTO_memcmp(result, hash, strlen(hash)) == 0;
    free(work);
    return same;
}

/* bcrypt takes far longer than an upload, so right answers are remembered. */
static bool is_right(ngas_server *server, const char *password, const char *hash)
{
    uint8_t proof[PASSWORD_PROOF_SIZE];
    char *both = must_format("%s:%s", hash, password);
    SHA256((const uint8_t *)both, strlen(both), proof);
    free(both);
    uint8_t *place = server->passwords[*proof % SERVER_PASSWORDS];
    pthread_mutex_lock(&server->lock);
    bool known = CRYPTO_memcmp(place, proof, sizeof proof) == 0;
    pthread_mutex_unlock(&server->lock);
    if (known || !gives_hash(password, hash))
        return known;
    pthread_mutex_lock(&server->lock);
    memcpy(place, proof, sizeof proof);
    pthread_mutex_unlock(&server->lock);
    return true;
}

/* PQ_NOT_FOUND: they are wrong. An unknown name takes as long as a wrong password. */
static pq_status check_credentials(const exchange *asked, char *pair, pq_error *error)
{
    const char *users = asked->listener->listen.users, *name = strsep(&pair, ":");
    char *hash;
    pq_status status = users_hash_of(users, name, &hash, error);
    if (status == PQ_OK && !is_right(asked->server, pair, hash))
        status = PQ_NOT_FOUND;
    else if (status == PQ_NOT_FOUND && users_hash_of(users, NULL, &hash, error) == PQ_OK)
        gives_hash(pair, hash);
    free(hash);
    return status;
}

static bool admit_user(exchange *asked)
{
    pq_error error;
    const char *given = exchange_header(asked, MHD_HTTP_HEADER_AUTHORIZATION);
    given = given ? given : exchange_parameter(asked, "authorization");
    char *pair = given ? ngas_basic_credentials(given) : NULL;
    pq_status status = pair ? check_credentials(asked, pair, &error) : PQ_NOT_FOUND;
    free(pair);
    if (status != PQ_NOT_FOUND)
        return status == PQ_OK || exchange_fail(asked, &error);
    if (given)
        log_warn("refused a request of %s: wrong user or password", asked->who.address.text);
    exchange_report(asked, MHD_HTTP_UNAUTHORIZED,
                    (ngas_status){.code = "NGAMS_ER_UNAUTH_REQ:4100:ERROR: ",
                                  .message = "unauthorized: give a valid user and password"});
    MHD_add_response_header(asked->reply, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Basic realm=\"ngas\"");
    return false;
}

bool admit_caller(exchange *asked)
{
    if (!is_known_host(asked))
        return exchange_refuse(asked, NGAS_ILLEGAL, "no ALLOW or ACCEPT line admits %s",
                               asked->who.address.text);
    return !asked->listener->listen.users || admit_user(asked);
}

bool admit_upload(exchange *asked, const pq_info *info)
{
    selector *accepted = NULL;
    for (const config_line *line = NULL; (line = next_line(asked, CONFIG_ACCEPT, line));)
        selector_widen(&accepted, line->feeds, line->pattern, NULL, NULL);
    bool admitted = accepted && selector_matches(accepted, info);
    selector_free(accepted);
    return admitted ||
           exchange_refuse(asked, NGAS_ILLEGAL, "no ACCEPT line takes from %s, in the feed %s: %s",
                           asked->who.address.text, feed_show(info).text, info->id);
}

bool admit_reader(exchange *asked)
{
    const config *settings = asked->settings;
    asked->adopted = (selector **)must_alloc(settings->line_count, sizeof(selector *));
    for (const config_line *line = NULL; (line = next_line(asked, CONFIG_ALLOW, line));) {
        const char *unwanted = line->access.not_pattern;
        if (!line->access.archive)
            continue;
        selector_widen(&asked->granted, line->feeds, line->pattern, unwanted, NULL);
        for (size_t i = 0; i < settings->line_count; i++)
            if (settings->lines[i].kind == CONFIG_STORE &&
                config_allows_adopted(settings, line, &settings->lines[i]))
                selector_widen(&asked->adopted[i], "ANY", line->pattern, unwanted, NULL);
    }
    return asked->granted ||
           exchange_refuse(asked, NGAS_ILLEGAL, "no ALLOW line with archive=yes admits %s",
                           asked->who.address.text);
}

bool admit_file(const exchange *asked, const pq_info *info, const config_line *store)
{
    if (*info->feed || info->feed_mask)
        return selector_matches(asked->granted, info);
    const selector *granted = store ? asked->adopted[store - asked->settings->lines] : NULL;
    pq_info any = *info;
    any.feed_mask = FEED_EXP;
    return granted && selector_matches(granted, &any);
}

const timetable *admit_rate(const exchange *asked, const pq_info *info)
{
    static const timetable unlimited;
    bool is_adopted = !*info->feed && !info->feed_mask;
    for (const config_line *line = NULL; (line = next_line(asked, CONFIG_ALLOW, line));)
        if (line->access.archive && (is_adopted || feed_set_has(&line->feed_set, info)))
            return &line->access.rate;
    return &unlimited;
}

bool admit_subscriber(const exchange *asked, const config_line *send)
{
    for (const config_line *line = NULL; (line = next_line(asked, CONFIG_ALLOW, line));)
        if (feed_sets_overlap(&line->feed_set, &send->feed_set))
            return true;
    return false;
}
