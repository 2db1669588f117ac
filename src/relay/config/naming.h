/* What a line is called: its cursor in the queue, and its label in logs and status. */
#pragma once

#include "relay/config/config.h"

/* The lines before it have been named. */
void config_name_line(const config *settings, config_line *line);

/* The line has a cursor. NULL if it is the first with that one. */
const config_line *earlier_with_cursor(const config *settings, const config_line *line);
