/* The directives that become a config_line: their words, defaults and rules. */
#pragma once

#include "relay/config/config.h"
#include "relay/config/options.h"

/* In the order of config_kind; NULL past the last. */
const syntax *directive_syntax(size_t kind);

/* Fills *line. False, with nothing to free, if it has errors or is to be left out. */
bool directive_parse(config_kind kind, statement *said, config_line *line);

void config_line_free(config_line *line);
