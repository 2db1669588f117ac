#include "cli/ldm/remote.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SYSTEM_ERROR = 3, NO_CONNECTION = 5 };

static pq_status send_file(link_upload *upload, pq_info info, pq_error *error)
{
    int fd = open(info.id, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot read %s", info.id);
    struct stat file;
    const char *fault = fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) ? "not a regular file"
                        : !file.st_size                                 ? "it is empty"
                                                                        : NULL;
    pq_status status = fault ? error_set(error, PQ_INVALID, "%s", fault)
                             : link_upload_file(upload, &info, fd, &file, error);
    close(fd);
    if (status == PQ_OK)
        ldm_log_product(&info, false);
    else if (link_upload_is_up(upload))
        error_prefix(error, "%.400s", info.id);
    return status;
}

/* A file that is unreadable, empty or unwanted is logged, and fails the command after the rest have
 * gone. */
static pq_status send_all(link_upload *upload, char **paths, pq_info info, pq_error *error)
{
    unsigned unsent = 0;
    for (; *paths; paths++, info.number++) {
        info.id = *paths;
        pq_status status = send_file(upload, info, error);
        if (status != PQ_OK && !link_upload_is_up(upload))
            return status;
        if (status != PQ_OK)
            ldm_log(LDM_ERROR, "%s", error->message);
        unsent += status != PQ_OK;
    }
    pq_status status = link_upload_finish(upload, NULL, error);
    return status == PQ_OK && unsent
               ? error_set(error, PQ_SYSTEM, "%u of the files did not go", unsent)
               : status;
}

static int run(const ldm_args *args)
{
    ldm_name host = ldm_host_name();
    pq_info info = {.origin = host.text, .digest_kind = PQ_MD5, .signing = PQ_SIGN_CONTENT};
    feed_name feed;
    client_target peer;
    if (!args->count) {
        ldm_log(LDM_ERROR, "no file to send");
        return LDM_FAILED;
    }
    if (!ldm_peer(args, args->flags['h'], &peer) || !ldm_feed(args, &feed, &info) ||
        !ldm_number(args, 's', &info.number))
        return LDM_FAILED;
    const char *feeds = args->flags['f'] ? args->flags['f'] : "EXP";
    link_upload *upload = NULL;
    pq_error error;
    pq_status status = link_upload_open(&peer, feeds, NULL, &upload, &error);
    if (status == PQ_OK)
        status = send_all(upload, args->operands, info, &error);
    link_upload_close(upload);
    if (status == PQ_OK)
        return 0;
    return ldm_fail(&error,
                    status == PQ_NOT_FOUND || status == PQ_INVALID ? NO_CONNECTION : SYSTEM_ERROR);
}

const ldm_command ldmsend_ldm = {
    "ldmsend", "h:f:s:P:", "[-h host] [-P port] [-f feed] [-s seq] file...", -1, run};
