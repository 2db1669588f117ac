/* A relay's report, for a terminal. The first line says how it is, or what is wrong. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void status_print(const json_t *report, FILE *out);
