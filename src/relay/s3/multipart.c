#include "relay/s3/multipart.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/s3/sign.h"

#include <errno.h>
#include <stdlib.h>

/* `before` is the rest of the query. */
static bool call_about(const multipart *one, s3_request request, const char *before,
                       s3_reply *reply)
{
    char *id = sign_escape(one->id, false), *query = must_format("%suploadId=%s", before, id);
    request.path = one->path;
    request.query = query;
    bool done = bucket_call(one->remote, &request, reply);
    free(query);
    free(id);
    return done;
}

static bool abort_by_id(const multipart *one)
{
    s3_reply reply;
    bool done = call_about(one, (s3_request){.method = "DELETE"}, "", &reply) || errno != ECOMM;
    reply_free(&reply);
    return done;
}

/* Another key may start with this one, but its ids are unknown here. */
static bool abort_if_empty(const multipart *one)
{
    s3_reply parts;
    bool done = call_about(one, (s3_request){"GET", .expects = "</ListPartsResult>"},
                           "max-parts=1&", &parts)
                    ? strstr(parts.body, "<Part>") || abort_by_id(one)
                    : errno != ECOMM;
    reply_free(&parts);
    return done;
}

static bool abort_empty_others(const multipart *ours)
{
    multipart other = *ours;
    char *key = must_format("%s%s", bucket_prefix(ours->remote), ours->path);
    char *escaped = sign_escape(key, false);
    char *query = must_format("encoding-type=url&prefix=%s&uploads=", escaped);
    s3_reply list;
    bool done = bucket_call(ours->remote, &(s3_request){"GET", .query = query}, &list);
    for (const char *at = list.body;
         done && reply_next_element(&at, "UploadId", other.id, sizeof other.id);)
        done = !strcmp(other.id, ours->id) || abort_if_empty(&other);
    reply_free(&list);
    free(query);
    free(escaped);
    free(key);
    return done || errno != ECOMM;
}

bool multipart_abort(const multipart *one)
{
    return *one->id ? abort_by_id(one) : abort_empty_others(one);
}

bool multipart_create(multipart *one, const char *headers)
{
    s3_reply reply;
    bool done = bucket_call(
        one->remote,
        &(s3_request){"POST", one->path, "uploads=", headers, .expects = "</UploadId>"}, &reply);
    if (done &&
        !(reply_element(&reply, "UploadId", one->id, sizeof one->id) && reply_is_plain(one->id)))
        done = bucket_fail(one->remote, "the store gives no id for an upload");
    if (done && reply.was_repeated)
        abort_empty_others(one);
    reply_free(&reply);
    return done;
}

static char *put_part(const multipart *one, size_t number, s3_request request)
{
    char before[32], etag[sizeof((object_status *)0)->etag] = "";
    snprintf(before, sizeof before, "partNumber=%zu&", number + 1);
    s3_reply reply;
    bool done = call_about(one, request, before, &reply);
    if (done && request.expects)
        reply_element(&reply, "ETag", etag, sizeof etag);
    else if (done)
        reply_header(&reply, "etag", etag, sizeof etag);
    if (done && !reply_is_plain(etag))
        done = bucket_fail(one->remote, "the store gives no ETag for a part");
    reply_free(&reply);
    return done ? must_copy(etag) : NULL;
}

char *multipart_send(const multipart *one, size_t number, object_content content)
{
    return put_part(one, number,
                    (s3_request){"PUT", .body = content.bytes, content.size, content.sha256});
}

char *multipart_copy(const multipart *one, size_t number, const char *headers)
{
    return put_part(one, number,
                    (s3_request){"PUT", .headers = headers, .expects = "</ETag>", .is_slow = true});
}

bool multipart_complete(const multipart *one, char *const *etags, size_t count, const char *over,
                        bool is_own)
{
    static const char type[] = "content-type:application/xml\n";
    char *list, *headers = is_own ? must_copy(type) : object_condition(type, over);
    size_t size;
    FILE *text = must_open_text(&list, &size);
    fputs("<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">", text);
    for (size_t i = 0; i < count; i++)
        fprintf(text, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1,
                etags[i] ? etags[i] : "");
    fputs("</CompleteMultipartUpload>", text);
    fclose(text);
    s3_reply reply;
    bool done =
        call_about(one,
                   (s3_request){"POST", .headers = headers, list, size,
                                .expects = "</CompleteMultipartUploadResult>", .is_slow = true},
                   "", &reply);
    reply_free(&reply);
    free(headers);
    free(list);
    return done;
}
