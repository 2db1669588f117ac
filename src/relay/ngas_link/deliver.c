#include "relay/ngas_link/deliver.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "ngas/document.h"
#include "ngas/text.h"
#include "product/description.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ID_MOST = 220 }; /* in the widest of NGAS's tables */
#define BLOCK (64 * KIB)
#define SETTLE_TIME SECOND /* for an NGAS to record a file whose sender it has lost */

const char *deliver_fault(const char *id, uint64_t size)
{
    return !size                          ? "it is empty"
           : !ngas_is_printable_ascii(id) ? "its id is not plain ASCII"
           : strlen(id) > ID_MOST         ? "its id has over 220 characters"
                                          : NULL;
}

static bool says(const call_reply *reply, const char *element, const char *name, const char *text)
{
    char *value = ngas_document_value(reply->text, element, name);
    bool same = value && !strcmp(value, text);
    free(value);
    return same;
}

static bool is_success(const call_reply *reply)
{
    return reply->code == 200 && says(reply, "Status", "Status", "SUCCESS");
}

static pq_status note_refusal(const call_reply *reply, pq_error *error)
{
    char *message = ngas_document_value(reply->text, "Status", "Message");
    bool is_final = message && !strncmp(message, NGAS_BAD_FILE, strcspn(NGAS_BAD_FILE, ":"));
    for (char *at = message; at && (at = strchr(at, ';'));) /* which would begin the remedy */
        *at = ',';
    error_fill(error, is_final ? PQ_GAP : PQ_INVALID, "it answers %ld: %.300s; %s", reply->code,
               message ? message : "with no status document",
               reply->code == 401 ? "check credentials= on the SEND line" : "see its log");
    free(message);
    return error->status;
}

pq_status deliver_ping(deliverer *to, pq_error *error)
{
    call_reply reply;
    pq_status status = call_make(to->caller, "/STATUS", NULL, NULL, &reply, error);
    bool may_only_archive = reply.code == 403 || *to->target;
    return status != PQ_OK || is_success(&reply) || may_only_archive ? status
                                                                     : note_refusal(&reply, error);
}

static pq_status compute_sums(const call_body *body, crc_pair *sums, pq_error *error)
{
    char bytes[BLOCK];
    pq_status status = PQ_OK;
    for (uint64_t at = 0; status == PQ_OK && at < body->size; at += BLOCK) {
        size_t size = MIN(BLOCK, body->size - at);
        if ((status = call_body_read(body, at, bytes, size, error)) == PQ_OK)
            crc_add(sums, bytes, size);
    }
    return status;
}

static bool describes(const call_reply *reply, const char *id, uint64_t size, crc_pair sums)
{
    char *sum = ngas_document_value(reply->text, "FileStatus", "Checksum");
    char *size_text = must_format("%" PRIu64, size);
    uint32_t value;
    bool same = is_success(reply) && says(reply, "FileStatus", "FileId", id) &&
                says(reply, "FileStatus", "FileSize", size_text) &&
                !says(reply, "FileStatus", "FileStatus", "10000000") && sum &&
                crc_parse(sum, &value) && crc_matches(sums, CRC_NONE, value);
    free(size_text);
    free(sum);
    return same;
}

/* PQ_DUPLICATE if its latest version is this one. One that will not say gets the file again. */
static pq_status ask_about(deliverer *to, const char *id, uint64_t size, crc_pair sums,
                           pq_error *error)
{
    int64_t early = to->lost_at + SETTLE_TIME - clock_steady();
    if (to->lost_at && early > 0)
        usleep((useconds_t)early);
    char *escaped = call_escape(id), *target = must_format("/STATUS?file_id=%s", escaped);
    call_reply reply;
    pq_status status = call_make(to->caller, target, NULL, NULL, &reply, error);
    free(target);
    free(escaped);
    if (status != PQ_OK)
        return status;
    if (reply.code >= 502 && reply.code <= 504)
        return note_refusal(&reply, error);
    to->is_unsure = false;
    return describes(&reply, id, size, sums) ? PQ_DUPLICATE : PQ_OK;
}

/* An NGAS ignores the mode of a private file, and a pqrelay keeps it. */
static pq_status post(deliverer *to, const pq_info *info, const call_body *body, uint32_t crc,
                      call_reply *reply, pq_error *error)
{
    const char *id = info->id;
    char more[32] = "";
    int64_t mode;
    if (attribute_number(info, "mode", &mode) && ~mode & (S_IRGRP | S_IROTH))
        snprintf(more, sizeof more, "&file_mode=%o", (unsigned)mode & 0777);
    ngas_name name = ngas_upload_name(id);
    const char *start = *to->target ? to->target : "/QARCHIVE";
    char *escaped_id = call_escape(id), *escaped_name = call_escape(name.text);
    char *target = must_format("%s%cfile_id=%s&filename=%s&crc_variant=crc32z%s", start,
                               strchr(start, '?') ? '&' : '?', escaped_id, escaped_name, more);
    char *sum = must_format("NGAS-File-CRC: %" PRIu32, crc);
    char *disposition = must_format("Content-Disposition: attachment; filename=\"%s\"; file_id=%s",
                                    name.text, strpbrk(id, "\"%';= ") ? escaped_id : id);
    const char *const headers[] = {"Content-Type: " NGAS_BYTES_TYPE, sum, disposition, NULL};
    pq_status status = call_make(to->caller, target, body, headers, reply, error);
    free(disposition);
    free(sum);
    free(target);
    free(escaped_name);
    free(escaped_id);
    return status;
}

/* A subscriber need be no NGAS, and may answer with nothing. */
static pq_status judge(const deliverer *to, const char *id, const call_reply *reply,
                       pq_error *error)
{
    if (!is_success(reply))
        return *to->target && reply->code == 200 && !*reply->text ? PQ_OK
                                                                  : note_refusal(reply, error);
    char *stored = ngas_document_value(reply->text, "FileStatus", "FileId");
    pq_status status = PQ_OK;
    if (stored ? strcmp(stored, id) != 0 : !*to->target)
        status = error_set(error, stored ? PQ_GAP : PQ_INVALID, "it has stored %s%.220s",
                           stored ? "it under another id: " : "no file; see its log",
                           stored ? stored : "");
    free(stored);
    return status;
}

pq_status deliver_file(deliverer *to, const pq_info *info, const call_body *body, pq_error *error)
{
    const char *id = info->id;
    crc_pair sums = {0};
    pq_status status = compute_sums(body, &sums, error);
    if (status == PQ_OK && to->is_unsure)
        status = ask_about(to, id, body->size, sums, error);
    if (status != PQ_OK)
        return status;
    call_reply reply;
    if ((status = post(to, info, body, sums.zlib, &reply, error)) == PQ_OK)
        status = judge(to, id, &reply, error);
    to->is_unsure = status != PQ_OK && status != PQ_GAP && reply.was_sent;
    to->lost_at = to->is_unsure ? clock_steady() : 0;
    return status;
}
