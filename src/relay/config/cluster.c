#include "relay/config/cluster.h"

#include "base/alloc.h"
#include "base/checksum.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct member {
    const config_line *line;
    findings *found;
} member;

static uint64_t request_of(const config_line *line)
{
    char *text = must_format("%s\n%s", line->feeds, line->pattern ? line->pattern : "");
    for (char *c = text; *c != '\n'; c++)
        *c = (char)toupper((unsigned char)*c);
    uint64_t request = checksum_of(text, strlen(text));
    free(text);
    return request;
}

static void check_name(const member *members, const member *one)
{
    const config_link *own = &one->line->link;
    for (const member *other = members; other < one; other++) {
        const config_link *theirs = &other->line->link;
        if (strcmp(own->name, theirs->name) != 0 || !endpoints_equal(&own->peer, &theirs->peer))
            continue;
        found_error(one->found, one->line->file, one->line->number,
                    "this line and %s:%u would share the upstream's hold for %s: give each relay "
                    "its own NAME",
                    other->line->file, other->line->number, own->name);
        return;
    }
}

void check_cluster(config *const *relays, size_t count, findings *found)
{
    member *members = NULL;
    part_taker *takers = NULL;
    size_t taken = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; relays[i] && j < relays[i]->line_count; j++) {
            const config_line *line = &relays[i]->lines[j];
            if (line->kind != CONFIG_REQUEST || !line->link.share.of)
                continue;
            members = must_resize(members, taken + 1, sizeof *members);
            takers = must_resize(takers, taken + 1, sizeof *takers);
            members[taken] = (member){line, &found[i]};
            takers[taken++] = (part_taker){line->link.share, request_of(line)};
        }
    }
    for (size_t i = 0; i < taken && count > 1; i++) {
        check_name(members, &members[i]);
        char *untaken = parts_untaken(takers, taken, i);
        if (untaken)
            found_warning(members[i].found, members[i].line->file, members[i].line->number,
                          "none of these configs takes %s of %s, with this pattern", untaken,
                          members[i].line->feeds);
        free(untaken);
    }
    free(members);
    free(takers);
}
