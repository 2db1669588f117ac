/* The options that size a queue: -s SIZE, -S SLOTS, --max-product SIZE, --history COUNT. */
#pragma once

#include "cli/common/command.h"

#include <pqrelay/pq.h>

extern const cli_option cli_limit_options[];

/* Those not given are 0. Returns EXIT_DONE, or prints a message and returns the exit status. */
int cli_parse_limits(const cli_args *args, pq_limits *limits);
