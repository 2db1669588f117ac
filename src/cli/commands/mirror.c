#include "cli/common/mirroring.h"
#include "cli/common/queue_options.h"
#include "cli/common/remote.h"

/* What the options leave open is as for the relay's own link to that peer. */
static void follow_config(const config *settings, client_target *peer)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        if (!config_is_link(line) || line->link.peer.port != peer->where.port ||
            strcmp(line->link.peer.host, peer->where.host) != 0)
            continue;
        if (!peer->key.set)
            peer->key = line->link.key;
        if (!peer->name && line->kind == CONFIG_MIRROR)
            peer->name = line->link.name;
    }
    if (!peer->name)
        peer->name = settings->name;
    if (!peer->secret.set)
        peer->secret = settings->secret;
}

static int mirror(const cli_args *args, const config *settings, mirroring *self)
{
    if (!config_has(settings, CONFIG_STORE))
        return cli_misuse(args, "%s has no STORE line", settings->path);
    follow_config(settings, &self->job.peer);
    cli_catch_stops(true);
    self->job.peer.stopped = cli_stopped;
    mirroring_start(self, args);
    pq_error error;
    pq_status status = mirror_run(settings, &self->job, &self->counts, &error);
    return mirroring_finish(self, status, &error);
}

static int run(const cli_args *args)
{
    int last = cli_operand_count(args) - 1;
    mirroring self = {.job.dry_run = cli_flag(args, "dry-run")};
    int status = cli_parse_transfer_at(args, last, &self.job.peer);
    if (status == EXIT_DONE)
        status = cli_parse_fetch(args, &self.job.wanted);
    if (status != EXIT_DONE)
        return status;
    const char *given = last ? cli_operand(args, 0) : NULL;
    config *settings = config_load(config_path(given), &(findings){0});
    if (!settings)
        return EXIT_USAGE;
    status = mirror(args, settings, &self);
    config_free(settings);
    return status;
}

static const cli_option options[] = {
    {"dry-run", 0, NULL, "list what would be fetched, and change nothing"},
    {"json", 0, NULL, "print the counts as JSON, and the files on stderr"},
    {0},
};

const cli_command mirror_command = {
    .name = "mirror",
    .operands = "[CONFIG] HOST[:PORT]",
    .summary = "fetch what a peer has and this relay's archives lack",
    .details = "It compares catalogues, and fetches what is new, missing or damaged from the\n"
               "peer's archives and watched folders, whether or not this relay runs. The peer\n"
               "needs an ALLOW line with archive=yes. Times are those of filing there. It exits\n"
               "with 0 once all is filed, and names each file that has no good copy.",
    .example = "pqrelay mirror centre.conf sister.example.org --rate 2Gbit",
    .options = {cli_select_options, options, cli_remote_options, cli_transfer_options},
    .least = 1,
    .most = 2,
    .run = run,
};
