#include "base/bytes.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/common/paths.h"
#include "cli/common/progress.h"
#include "cli/common/remote.h"
#include "product/description.h"
#include "product/feed.h"
#include "product/hasher.h"
#include "relay/common/log.h"
#include "relay/status/json.h"

#include <stdio.h>

typedef struct sending {
    link_upload *upload;
    pq_info model;
    progress bar;
    uint64_t sent, bytes, failed;
    pq_error error;
} sending;

static void note_sent(void *context, uint64_t bytes)
{
    progress_add(&((sending *)context)->bar, bytes, 0);
}

static void note_fault(void *context, const char *message)
{
    sending *self = context;
    progress_clear(&self->bar);
    log_error("%s", message);
    self->failed++;
}

static bool send_file(void *context, int fd, const struct stat *status,
                      const file_attributes *attributes, const char *path, const char *id)
{
    sending *self = context;
    pq_info info = self->model;
    info.id = info.id ? info.id : id;
    info.version = paths_version(attributes);
    info.attributes = attributes->text;
    if (link_upload_file(self->upload, &info, fd, status, &self->error) == PQ_OK) {
        self->sent++;
        self->bytes += info.size;
        progress_add(&self->bar, 0, 1);
    } else if (link_upload_is_up(self->upload)) {
        error_prefix(&self->error, "%.400s", path);
        note_fault(self, self->error.message);
    }
    return link_upload_is_up(self->upload);
}

static void summarise(const cli_args *args, const sending *self, uint64_t duplicates)
{
    if (cli_flag(args, "json")) {
        json_print_line(json_pack("{s:o, s:o, s:o, s:o}", "sent",
                                  json_of_count(self->sent - duplicates), "duplicates",
                                  json_of_count(duplicates), "failed", json_of_count(self->failed),
                                  "bytes", json_of_count(self->bytes)));
        return;
    }
    printf("%s sent, %s already there, %s failed; %s at %s\n",
           show_count(self->sent - duplicates).text, show_count(duplicates).text,
           show_count(self->failed).text, show_size(self->bytes).text,
           progress_rate(&self->bar, self->bytes).text);
}

static int send_paths(const cli_args *args, sending *self)
{
    self->bar = progress_start(0);
    for (int i = 1; self->bar.enabled && cli_operand(args, i); i++)
        self->bar.total_bytes += paths_total(cli_operand(args, i));
    path_visitor visitor = {send_file, note_fault, self};
    bool up = true;
    for (int i = 1; up && cli_operand(args, i); i++)
        up = paths_walk(cli_operand(args, i), &visitor);
    uint64_t duplicates;
    up = up && link_upload_finish(self->upload, &duplicates, &self->error) == PQ_OK;
    progress_clear(&self->bar);
    if (!up)
        return cli_fail(&self->error);
    summarise(args, self, MIN(duplicates, self->sent));
    return self->failed ? EXIT_FAILED : EXIT_DONE;
}

static int describe(const cli_args *args, pq_info *model)
{
    const char *feed = cli_value(args, "feed"), *digest = cli_value(args, "digest");
    const char *signing = cli_value(args, "signature");
    *model = (pq_info){.feed = feed ? feed : "EXP", .id = cli_value(args, "id")};
    struct stat status;
    if (model->id && (cli_operand_count(args) > 2 ||
                      (!stat(cli_operand(args, 1), &status) && S_ISDIR(status.st_mode))))
        return cli_misuse(args, "-p names one file");
    pq_error error;
    if (feed_parse(model->feed, &(feed_name){0}, &error) != PQ_OK ||
        (digest && parse_digest_kind(digest, &model->digest_kind, &error) != PQ_OK) ||
        (signing && parse_signing(signing, &model->signing, &error) != PQ_OK))
        return cli_misuse(args, "%s", error.message);
    return EXIT_DONE;
}

static int run(const cli_args *args)
{
    client_target peer;
    sending self = {0};
    int status = cli_parse_transfer(args, &peer);
    if (status == EXIT_DONE)
        status = describe(args, &self.model);
    if (status != EXIT_DONE)
        return status;
    uint64_t split;
    if (paths_parse_split(args, &split, &self.error) != PQ_OK)
        return cli_misuse(args, "%s", self.error.message);
    peer.context = &self;
    if (link_upload_open(&peer, self.model.feed, note_sent, &self.upload, &self.error) != PQ_OK)
        return cli_fail(&self.error);
    link_upload_split(self.upload, split);
    status = send_paths(args, &self);
    link_upload_close(self.upload);
    return status;
}

static const cli_option options[] = {
    {"feed", 'f', "FEED", "the products' feed (default: EXP)"},
    {"id", 'p', "ID", "the id, for one file"},
    {"digest", 0, "KIND", "sha256 (default) or md5"},
    {"signature", 0, "KIND", "what makes a duplicate: default, content or id"},
    PATHS_SPLIT_OPTION,
    {"json", 0, NULL, "print the counts as JSON"},
    {0},
};

const cli_command send_command = {
    .name = "send",
    .operands = "HOST[:PORT] PATH...",
    .summary = "push files to a relay, with no queue here",
    .details = "A file's id is its path as given; below a folder, it is the path within it. The\n"
               "relay needs an ACCEPT line. The exit status is 0 once every file is on its disk.\n"
               "A file that it has had before is taken again only if its archive has lost it.",
    .example = "pqrelay send hub.example.org -f muser.raw /data/out",
    .options = {options, cli_protocol_options, cli_remote_options, cli_transfer_options},
    .least = 2,
    .most = CLI_MANY,
    .run = run,
};
