#include "relay/status/fields.h"

#include "base/bytes.h"
#include "base/clock.h"

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double field_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

uint64_t field_count(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

int64_t field_duration(const json_t *object, const char *key)
{
    return (int64_t)MIN(field_number(object, key) * SECOND, 0x1p62);
}

bool field_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
