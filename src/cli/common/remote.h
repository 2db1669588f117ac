/* What the commands that call a relay share. */
#pragma once

#include "cli/common/command.h"
#include "relay/client/client.h"

/* --key PUBLIC, --secret FILE, --name NAME, --timeout DURATION */
extern const cli_option cli_remote_options[];

/* --protocol usw|ldm */
extern const cli_option cli_protocol_options[];

/* --streams N, --compress, --rate RATE */
extern const cli_option cli_transfer_options[];

/* These return EXIT_DONE, or print a message and give the exit status. They read HOST[:PORT], the
 * first operand, with cli_remote_options; those and cli_transfer_options; the same, from
 * another operand; cli_select_options. */
int cli_parse_peer(const cli_args *args, client_target *peer);
int cli_parse_transfer(const cli_args *args, client_target *peer);
int cli_parse_transfer_at(const cli_args *args, int operand, client_target *peer);
int cli_parse_fetch(const cli_args *args, fetch_selection *wanted);

/* Whether a fetch has come to its end. For one that has no other, a signal is that. */
bool cli_fetch_is_done(const fetch_selection *wanted, pq_status status);
