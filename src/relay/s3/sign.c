#include "relay/s3/sign.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <time.h>

enum { HEADERS_MOST = 24, DATE_LENGTH = 8 };

typedef struct header_list {
    char *text, *lines[HEADERS_MOST];
    size_t count;
} header_list;

void sha256_of(const void *bytes, size_t size, uint8_t digest[SHA256_SIZE])
{
    if (!EVP_Digest(bytes, size, digest, NULL, EVP_sha256(), NULL))
        abort();
}

char *sign_escape(const char *text, bool is_path)
{
    char *escaped = must_alloc(strlen(text) + 1, 3), *to = escaped;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if ((*at < 128 && isalnum(*at)) || strchr(is_path ? "-._~/" : "-._~", *at))
            *to++ = (char)*at;
        else
            to += snprintf(to, 4, "%%%02X", *at);
    }
    return escaped;
}

static int by_name(const void *a, const void *b)
{
    const char *one = *(char *const *)a, *other = *(char *const *)b;
    size_t length = strcspn(one, ":"), other_length = strcspn(other, ":");
    int order = memcmp(one, other, MIN(length, other_length));
    return order ? order : (length > other_length) - (length < other_length);
}

static header_list list_headers(const signable *what, const credentials *keys, const char *time,
                                const char *body)
{
    header_list all = {.text =
                           must_format("%shost:%s\nx-amz-content-sha256:%s\nx-amz-date:%s\n%s%s",
                                       what->headers, what->host, body, time,
                                       *keys->token ? "x-amz-security-token:" : "", keys->token)};
    for (char *rest = all.text, *line; all.count < HEADERS_MOST && (line = strsep(&rest, "\n"));)
        if (*line)
            all.lines[all.count++] = line;
    qsort((void *)all.lines, all.count, sizeof *all.lines, by_name);
    return all;
}

static char *join_names(const header_list *all)
{
    char *names;
    FILE *text = must_open_text(&names, &(size_t){0});
    for (size_t i = 0; i < all->count; i++)
        fprintf(text, "%s%.*s", i ? ";" : "", (int)strcspn(all->lines[i], ":"), all->lines[i]);
    fclose(text);
    return names;
}

static void hash_request(const signable *what, const header_list *all, const char *names,
                         const char *body, uint8_t digest[SHA256_SIZE])
{
    char *canonical;
    size_t size;
    FILE *text = must_open_text(&canonical, &size);
    fprintf(text, "%s\n%s\n%s\n", what->method, what->path, what->query);
    for (size_t i = 0; i < all->count; i++)
        fprintf(text, "%s\n", all->lines[i]);
    fprintf(text, "\n%s\n%s", names, body);
    fclose(text);
    sha256_of(canonical, size, digest);
    free(canonical);
}

/* Each text is signed with the signature of the one before. */
static void sign_in_turn(const char *secret, const char *const *texts, uint8_t result[SHA256_SIZE])
{
    char key[sizeof "AWS4" + sizeof((credentials *)0)->secret];
    int size = snprintf(key, sizeof key, "AWS4%s", secret);
    for (; *texts; texts++, size = SHA256_SIZE) {
        if (!HMAC(EVP_sha256(), key, size, (const uint8_t *)*texts, strlen(*texts), result, NULL))
            abort();
        memcpy(key, result, SHA256_SIZE);
    }
}

static char *authorize(const signable *what, const credentials *keys, const header_list *all,
                       const char *time, const char *body)
{
    char date[DATE_LENGTH + 1], hex[2 * SHA256_SIZE + 1], *names = join_names(all);
    uint8_t digest[SHA256_SIZE];
    text_copy(date, sizeof date, time);
    hash_request(what, all, names, body, digest);
    char *claim = must_format("AWS4-HMAC-SHA256\n%s\n%s/%s/s3/aws4_request\n%s", time, date,
                              what->region, hex_encode(hex, digest, sizeof digest));
    sign_in_turn(keys->secret,
                 (const char *[]){date, what->region, "s3", "aws4_request", claim, NULL}, digest);
    char *header =
        must_format("Authorization: AWS4-HMAC-SHA256 Credential=%s/%s/%s/s3/aws4_request,"
                    " SignedHeaders=%s, Signature=%s",
                    keys->id, date, what->region, names, hex_encode(hex, digest, sizeof digest));
    free(claim);
    free(names);
    return header;
}

static struct curl_slist *append(struct curl_slist *list, const char *header)
{
    if (!(list = curl_slist_append(list, header)))
        abort();
    return list;
}

struct curl_slist *sign_request(const signable *what, const credentials *keys)
{
    char time[32], body[2 * SHA256_SIZE + 1];
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){what->time / SECOND}, &(struct tm){0}));
    hex_encode(body, what->sha256, SHA256_SIZE);
    header_list all = list_headers(what, keys, time, body);
    char *authorization = authorize(what, keys, &all, time, body);
    /* These take away what libcurl would add: a round trip, and a form's type. */
    struct curl_slist *list = append(append(NULL, "Expect:"), "Content-Type:");
    list = append(list, authorization);
    for (size_t i = 0; i < all.count; i++) {
        const char *value = strchr(all.lines[i], ':');
        char *header =
            must_format("%.*s: %s", (int)(value - all.lines[i]), all.lines[i], value + 1);
        list = append(list, header);
        free(header);
    }
    free(authorization);
    free(all.text);
    return list;
}
