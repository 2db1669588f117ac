#include "relay/s3/metadata.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "product/description.h"
#include "product/hasher.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>

#define META "x-amz-meta-"
#define BILLION INT64_C(1000000000)
enum { BASE64_MAX = METADATA_DESCRIPTION_MAX / 3 * 4 };

/* Where all will not fit, the file's identity is the attribute that matters. */
static void write_description(FILE *text, const pq_info *info)
{
    pq_info fitted = *info;
    size_t length;
    const char *identity = attribute_text(info, "file", &length);
    char *least = identity ? must_format("file=%.*s\n", (int)length, identity) : must_copy("");
    if (description_size(&fitted) > METADATA_DESCRIPTION_MAX)
        fitted.attributes = least;
    uint8_t encoded[METADATA_DESCRIPTION_MAX], base64[BASE64_MAX + 1];
    if (description_size(&fitted) <= sizeof encoded) {
        EVP_EncodeBlock(base64, encoded, (int)description_encode(&fitted, encoded));
        fprintf(text, META "pqrelay:%s\n", base64);
    }
    free(least);
}

char *metadata_headers(const object_metadata *what)
{
    char *headers, hex[2 * PQ_DIGEST_MAX + 1];
    FILE *text = must_open_text(&headers, &(size_t){0});
    fprintf(text, META "mtime:%s%" PRId64 ".%09" PRId64 "\n", what->mtime < 0 ? "-" : "",
            imaxabs(what->mtime / BILLION), imaxabs(what->mtime % BILLION));
    if (what->mode)
        fprintf(text, META "mode:%o\n", what->mode);
    fprintf(text, META "%s:%s\n", digest_name(what->info),
            hex_encode(hex, what->info->digest, digest_size(what->info)));
    if (what->shared)
        fputs(META "shared:yes\n", text);
    write_description(text, what->info);
    fclose(text);
    return headers;
}

static bool parse_mtime(const char *text, struct timespec *time)
{
    char *rest;
    int64_t seconds = strtoll(text, &rest, 10), fraction = 0, unit = BILLION;
    if (rest == text || seconds > INT64_MAX / BILLION || seconds < INT64_MIN / BILLION)
        return false;
    for (rest += *rest == '.'; *rest >= '0' && *rest <= '9'; rest++)
        fraction += (*rest - '0') * (unit /= 10);
    bool borrows = *text == '-' && fraction;
    *time = (struct timespec){seconds - borrows, borrows ? BILLION - fraction : fraction};
    return !*rest && imaxabs(time->tv_sec) < INT64_MAX / BILLION;
}

static void read_description(const s3_reply *reply, object_status *status)
{
    char base64[BASE64_MAX + 1];
    reply_header(reply, META "pqrelay", base64, sizeof base64);
    int size = EVP_DecodeBlock(status->description, (uint8_t *)base64, (int)strlen(base64));
    status->is_described =
        size > 0 && description_decode(status->description, (size_t)size, &status->info);
}

bool metadata_read(const s3_reply *reply, object_status *status)
{
    char text[64];
    *status = (object_status){.file = {.st_ino = 1, .st_mode = S_IFREG | 0644}};
    if (reply_header(reply, META "mode", text, sizeof text))
        status->file.st_mode = status->mode = S_IFREG | (mode_t)(strtoul(text, NULL, 8) & 0777);
    reply_header(reply, META "mtime", text, sizeof text);
    if (!parse_mtime(text, &status->file.st_mtim)) {
        reply_header(reply, "last-modified", text, sizeof text);
        time_t written = curl_getdate(text, NULL);
        status->file.st_mtim = (struct timespec){MIN(MAX(written, 0), INT64_MAX / BILLION), 0};
    }
    status->shared = reply_header(reply, META "shared", text, sizeof text);
    read_description(reply, status);
    bool is_part = reply_header(reply, "content-range", text, sizeof text) && strchr(text, '/');
    if (!is_part && !reply_header(reply, "content-length", text, sizeof text))
        return false;
    status->file.st_size = strtoll(is_part ? strchr(text, '/') + 1 : text, NULL, 10);
    reply_header(reply, "etag", status->etag, sizeof status->etag);
    return status->file.st_size >= 0 && reply_is_plain(status->etag);
}

void metadata_copy(object_status *to, const object_status *from)
{
    *to = *from;
    if (to->is_described)
        description_decode(to->description, sizeof to->description, &to->info);
}

bool metadata_is_of(const object_status *status, const pq_info *info)
{
    const pq_info *own = &status->info;
    return status->is_described && hashes_agree(own, info) && own->version == info->version &&
           own->created == info->created && !strcmp(own->id, info->id) &&
           !strcmp(own->origin, info->origin);
}

struct timespec metadata_timespec(int64_t nanoseconds)
{
    int64_t rest = nanoseconds % BILLION;
    return (struct timespec){nanoseconds / BILLION - (rest < 0), (rest + BILLION) % BILLION};
}

int64_t metadata_fit_time(struct timespec time)
{
    const int64_t most = INT64_MAX / BILLION - 2;
    return MAX(MIN(time.tv_sec, most), -most) * BILLION + time.tv_nsec;
}
