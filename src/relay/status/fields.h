/* Reading a report back. A field that is absent or null gives "" or 0. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

const char *field_text(const json_t *object, const char *key);
double field_number(const json_t *object, const char *key);
uint64_t field_count(const json_t *object, const char *key);
int64_t field_duration(const json_t *object, const char *key); /* from seconds */
bool field_flag(const json_t *object, const char *key);
