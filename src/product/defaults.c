#include "product/defaults.h"

#include "base/error.h"
#include "base/text.h"
#include "product/description.h"

#include <string.h>
#include <unistd.h>

static pq_status complete_feed(product_defaults *defaults, pq_info *info, pq_error *error)
{
    if (!info->feed || !*info->feed) {
        info->feed = "";
        if (!info->feed_mask)
            info->feed_mask = FEED_EXP;
        return PQ_OK;
    }
    if (strcmp(info->feed, defaults->feed_text) != 0) {
        feed_name parsed;
        pq_status status = feed_parse(info->feed, &parsed, error);
        if (status != PQ_OK)
            return status;
        bool fits = strlen(info->feed) < sizeof defaults->feed_text;
        text_copy(defaults->feed_text, sizeof defaults->feed_text, fits ? info->feed : "");
        defaults->feed = parsed;
    }
    info->feed_mask = defaults->feed.mask;
    if (defaults->feed.mask)
        info->feed = "";
    else if (strcmp(info->feed, defaults->feed.name) != 0)
        info->feed = defaults->feed.name;
    return PQ_OK;
}

pq_status defaults_apply(product_defaults *defaults, pq_info *info, int64_t now, pq_error *error)
{
    if (!info->origin || !*info->origin) {
        if (!*defaults->host)
            gethostname(defaults->host, sizeof defaults->host - 1);
        info->origin = defaults->host;
    }
    if (!info->id)
        info->id = "";
    if (!info->attributes)
        info->attributes = "";
    if (!info->created)
        info->created = now;
    if (!info->version)
        info->version = info->created;
    pq_status status = complete_feed(defaults, info, error);
    return status == PQ_OK ? description_check(info, error) : status;
}
