#include "relay/records/confirmation.h"

#include "base/bytes.h"
#include "base/text.h"

enum { FILED_AT = RECEIPT_ARCHIVE_SIZE, OWN_AT = FILED_AT + 8, RELAY_AT };

static bool is_named(const config_confirm *rule, const char *relay)
{
    for (size_t i = 0; i < rule->name_count; i++)
        if (strcmp(rule->names[i], relay) == 0)
            return true;
    return false;
}

void confirmations_add(confirmations *kept, const config_confirm *rule, const receipt *entry,
                       bool own)
{
    confirmations_drop(kept, entry->archive);
    for (size_t i = 0; i < kept->count && kept->count == COUNT_OF(kept->of); i++)
        if (is_named(rule, entry->relay) && !is_named(rule, kept->of[i].relay))
            kept->of[i] = kept->of[--kept->count];
    if (kept->count == COUNT_OF(kept->of))
        return;
    confirmation *one = &kept->of[kept->count++];
    *one = (confirmation){.filed = entry->time, .own = own};
    memcpy(one->archive, entry->archive, sizeof one->archive);
    text_copy(one->relay, sizeof one->relay, entry->relay);
}

bool confirmations_drop(confirmations *kept, const uint8_t *archive)
{
    for (size_t i = 0; i < kept->count; i++) {
        if (memcmp(kept->of[i].archive, archive, RECEIPT_ARCHIVE_SIZE) == 0) {
            kept->of[i] = kept->of[--kept->count];
            return true;
        }
    }
    return false;
}

size_t confirmations_copies(const confirmations *kept)
{
    size_t copies = 0;
    for (size_t i = 0; i < kept->count; i++)
        copies += !kept->of[i].own;
    return copies;
}

const char *confirmations_lack(const confirmations *kept, const config_confirm *rule)
{
    for (size_t i = 0; i < rule->name_count; i++) {
        bool has = false;
        for (const confirmation *one = kept->of; one < kept->of + kept->count; one++)
            has |= !one->own && strcmp(one->relay, rule->names[i]) == 0;
        if (!has)
            return rule->names[i];
    }
    return NULL;
}

bool confirmations_suffice(const confirmations *kept, const config_confirm *rule, bool delivered)
{
    size_t copies = confirmations_copies(kept);
    if (rule->next_hop)
        return copies || (delivered && !kept->count);
    return copies >= MAX(rule->archives, 1) && !confirmations_lack(kept, rule);
}

size_t confirmations_encode(const confirmations *kept, uint8_t *to)
{
    uint8_t *at = to;
    for (const confirmation *one = kept->of; one < kept->of + kept->count; one++) {
        memcpy(at, one->archive, sizeof one->archive);
        store64(at + FILED_AT, (uint64_t)one->filed);
        at[OWN_AT] = one->own;
        at = mempcpy(at + RELAY_AT, one->relay, strlen(one->relay) + 1);
    }
    return (size_t)(at - to);
}

void confirmations_decode(const uint8_t *from, size_t size, confirmations *kept)
{
    for (kept->count = 0; size > RELAY_AT && kept->count < COUNT_OF(kept->of);) {
        const uint8_t *end = memchr(from + RELAY_AT, 0, size - RELAY_AT);
        if (!end)
            return;
        confirmation *one = &kept->of[kept->count++];
        memcpy(one->archive, from, sizeof one->archive);
        one->filed = (int64_t)load64(from + FILED_AT);
        one->own = from[OWN_AT];
        text_copy(one->relay, sizeof one->relay, (const char *)from + RELAY_AT);
        size -= (size_t)(end + 1 - from);
        from = end + 1;
    }
}
