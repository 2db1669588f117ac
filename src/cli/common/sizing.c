#include "cli/common/sizing.h"

#include "base/bytes.h"
#include "base/units.h"

const cli_option cli_limit_options[] = {
    {"size", 's', "SIZE", "room for products, such as 500M or 2T"},
    {"slots", 'S', "SLOTS", "the most products at once (default: from the size)"},
    {"max-product", 0, "SIZE", "the largest product (default: half the size)"},
    {"history", 0, "COUNT", "evicted signatures to remember (default: 4 x slots)"},
    {0},
};

int cli_parse_limits(const cli_args *args, pq_limits *limits)
{
    *limits = (pq_limits){0};
    const struct {
        uint64_t *value;
        pq_status (*parse)(const char *, uint64_t *, pq_error *);
    } fields[] = {{&limits->size, parse_size},
                  {&limits->slots, parse_count},
                  {&limits->max_product, parse_size},
                  {&limits->history, parse_count}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *name = cli_limit_options[i].name, *text = cli_value(args, name);
        pq_error error;
        if (text && fields[i].parse(text, fields[i].value, &error) != PQ_OK)
            return cli_misuse(args, "--%s: %s", name, error.message);
        if (text && !*fields[i].value)
            return cli_misuse(args, "--%s must be more than 0", name);
    }
    return EXIT_DONE;
}
