#include "base/text.h"
#include "base/units.h"
#include "cli/common/command.h"
#include "cli/common/remote.h"
#include "cli/common/table.h"
#include "relay/probe/trials.h"
#include "relay/status/fields.h"
#include "relay/status/json.h"

#include <unistd.h>

static void announce(const client_target *trial)
{
    fprintf(stderr, "measuring with %u stream%s%s...\n", trial->streams,
            trial->streams == 1 ? "" : "s", trial->rate.otherwise ? ", paced" : "");
}

static void print_trials(const json_t *trials)
{
    table *rows = table_new(
        ">STREAMS\t>RATE\t>ROUND TRIP\t>RETRANSMITTED\t>REORDERED\t>SENDER CPU\t>RECEIVER CPU");
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *trial = json_array_get(trials, i);
        table_add(rows, "%s%.0f\t%.1f Mbit/s\t%.2f ms\t%.3f%%\t%.3f%%\t%.0f%%\t%.0f%%",
                  field_flag(trial, "paced") ? "paced, " : "", field_number(trial, "streams"),
                  field_number(trial, "bytes_per_second") * 8 / 1e6, field_number(trial, "rtt_ms"),
                  100 * field_number(trial, "retransmitted"),
                  100 * field_number(trial, "reordered"), 100 * field_number(trial, "sender_cpu"),
                  100 * field_number(trial, "receiver_cpu"));
    }
    table_print(rows, stdout);
}

static void print_result(const json_t *result)
{
    char congestion[80];
    printf("Path %s %s: round trip %.2f ms, congestion control %s\n",
           strcmp(field_text(result, "direction"), "in") == 0 ? "from" : "to",
           field_text(result, "peer"), field_number(result, "rtt_ms"),
           text_escape(congestion, sizeof congestion, field_text(result, "congestion")));
    print_trials(json_object_get(result, "trials"));
    printf("\nVerdict: %s\n\nRemedy:\n", field_text(result, "verdict"));
    const json_t *remedy = json_object_get(result, "remedy");
    for (size_t i = 0; i < json_array_size(remedy); i++)
        printf("  %s\n", json_string_value(json_array_get(remedy, i)));
}

static int parse_plan(const cli_args *args, probe_plan *plan)
{
    const char *time = cli_value(args, "time"), *streams = cli_value(args, "streams");
    uint64_t count = 0;
    pq_error error;
    if ((time && parse_duration(time, &plan->time, &error) != PQ_OK) ||
        (streams && parse_count(streams, &count, &error) != PQ_OK))
        return cli_misuse(args, "%s", error.message);
    if (plan->time < PROBE_TIME_MIN || plan->time > PROBE_TIME_MAX)
        return cli_misuse(args, "--time must be from %s to %s", show_duration(PROBE_TIME_MIN).text,
                          show_duration(PROBE_TIME_MAX).text);
    if (streams && (count < 2 || count > USW_STREAMS_MAX))
        return cli_misuse(args, "--streams must be from 2 to %d", USW_STREAMS_MAX);
    int status = cli_parse_peer(args, &plan->peer);
    plan->peer.streams = (unsigned)count;
    return status;
}

static int run(const cli_args *args)
{
    probe_plan plan = {.time = PROBE_TIME, .starting = isatty(STDERR_FILENO) ? announce : NULL};
    int status = parse_plan(args, &plan);
    if (status != EXIT_DONE)
        return status;
    json_t *result;
    pq_error error;
    if (probe_path(&plan, &result, &error) != PQ_OK)
        status = cli_fail(&error);
    if (cli_flag(args, "json"))
        json_print_line(json_incref(result));
    else if (status == EXIT_DONE)
        print_result(result);
    json_decref(result);
    return status;
}

static const cli_option options[] = {
    {"json", 0, NULL, "print one JSON object on a line"},
    {"time", 't', "DURATION", "for all the trials together (default: 12s)"},
    {"streams", 0, "N", "compare one stream with N (default: with 4 and 16)"},
    {0},
};

const cli_command probe_command = {
    .name = "probe",
    .operands = "HOST[:PORT]",
    .summary = "measure the path to a relay, and say what limits it",
    .details = "Moves generated data, memory to memory, with one stream and with many. The relay\n"
               "must have an ALLOW or ACCEPT line for this host. No queue is touched.",
    .example = "pqrelay probe telescope.example.org",
    .options = {options, cli_remote_options},
    .least = 1,
    .most = 1,
    .run = run,
};
