#include "cli/common/remote.h"

#include "base/bytes.h"
#include "base/units.h"
#include "cli/common/queue_options.h"

const cli_option cli_remote_options[] = {
    {"key", 0, "PUBLIC", "the relay's public key, in hex: encrypt the session"},
    {"secret", 0, "FILE", "our secret key, for a line there that has key="},
    {"name", 0, "NAME", "what the relay's log calls us (default: the host name)"},
    {"timeout", 0, "DURATION", "give up after this much silence (default: 30s; 75s for an LDM)"},
    {0},
};

const cli_option cli_protocol_options[] = {
    {"protocol", 0, "usw|ldm", "ldm: speak LDM's protocol (default: only at port 388)"},
    {0},
};

const cli_option cli_transfer_options[] = {
    {"streams", 0, "N", "TCP connections, 1 to 64 (default: as many as help)"},
    {"compress", 0, NULL, "compress with zstd where that gains"},
    {"rate", 0, "RATE", "go no faster than this, such as 500Mbit or 60MB"},
    {0},
};

static pq_status parse_streams(const char *text, unsigned *streams, pq_error *error)
{
    uint64_t count = 0;
    if (strcmp(text, "auto") != 0 &&
        (parse_count(text, &count, NULL) != PQ_OK || count < 1 || count > USW_STREAMS_MAX))
        return error_set(error, PQ_INVALID, "--streams takes auto, or 1 to %d", USW_STREAMS_MAX);
    *streams = (unsigned)count;
    return PQ_OK;
}

static int parse_protocol(const cli_args *args, client_target *peer)
{
    static const char *const unmet[] = {"key", "streams", "compress", "split", "archive"};
    const char *text = cli_value(args, "protocol");
    pq_error error;
    if (text &&
        (protocol_parse(text, &peer->protocol, &error) != PQ_OK || peer->protocol == PROTOCOL_NGAS))
        return cli_misuse(args, "--protocol takes usw or ldm");
    peer->protocol = protocol_settle(peer->protocol, PROTOCOL_USW, &peer->where);
    for (size_t i = 0; peer->protocol == PROTOCOL_LDM && i < COUNT_OF(unmet); i++)
        if (cli_declares(args, unmet[i]) && cli_flag(args, unmet[i]))
            return cli_misuse(args, "--%s cannot be used with LDM's protocol", unmet[i]);
    return EXIT_DONE;
}

static int parse_peer(const cli_args *args, int operand, client_target *peer)
{
    const char *key = cli_value(args, "key"), *secret = cli_value(args, "secret");
    const char *timeout = cli_value(args, "timeout");
    *peer = (client_target){.name = cli_value(args, "name")};
    if (secret && !key)
        return cli_misuse(args, "--secret needs --key, the relay's public key");
    pq_error error;
    if (endpoint_parse(cli_operand(args, operand), CONFIG_DEFAULT_PORT, &peer->where, &error) !=
            PQ_OK ||
        (key && key_parse(key, &peer->key, &error) != PQ_OK) ||
        (secret && key_read(secret, &peer->secret, &error) != PQ_OK) ||
        (timeout && parse_duration(timeout, &peer->timeout, &error) != PQ_OK))
        return cli_misuse(args, "%s", error.message);
    return cli_declares(args, "protocol") ? parse_protocol(args, peer) : EXIT_DONE;
}

int cli_parse_peer(const cli_args *args, client_target *peer)
{
    return parse_peer(args, 0, peer);
}

int cli_parse_transfer(const cli_args *args, client_target *peer)
{
    return cli_parse_transfer_at(args, 0, peer);
}

int cli_parse_transfer_at(const cli_args *args, int operand, client_target *peer)
{
    int status = parse_peer(args, operand, peer);
    if (status != EXIT_DONE)
        return status;
    const char *rate = cli_value(args, "rate"), *streams = cli_value(args, "streams");
    peer->compress = cli_flag(args, "compress");
    pq_error error;
    if ((rate && timetable_parse(rate, &peer->rate, &error) != PQ_OK) ||
        (streams && parse_streams(streams, &peer->streams, &error) != PQ_OK))
        return cli_misuse(args, "%s", error.message);
    return EXIT_DONE;
}

int cli_parse_fetch(const cli_args *args, fetch_selection *wanted)
{
    cli_selection selection;
    int status = cli_parse_selection(args, &selection);
    selector_free(selection.selector);
    *wanted = (fetch_selection){.feeds = cli_value(args, "feeds"),
                                .pattern = cli_value(args, "pattern"),
                                .since = selection.since,
                                .until = selection.until};
    return status;
}

bool cli_fetch_is_done(const fetch_selection *wanted, pq_status status)
{
    return status == PQ_OK ||
           (status == PQ_INTERRUPTED && wanted->follow && wanted->until == INT64_MAX);
}
