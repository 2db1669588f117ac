/* The receipts that a source keeps for one file, and whether they make it safe. */
#pragma once

#include "relay/config/config.h"
#include "relay/records/receipt.h"

typedef struct confirmation {
    uint8_t archive[RECEIPT_ARCHIVE_SIZE];
    int64_t filed;
    bool own; /* that archive's file is the watched file itself, and no second copy */
    char relay[65];
} confirmation;

typedef struct confirmations {
    size_t count;
    confirmation of[CONFIG_CONFIRM_MOST]; /* one for each archive */
} confirmations;

/* When there is no room, only a receipt that the rule names is kept, in place of one that it does
 * not need. */
void confirmations_add(confirmations *kept, const config_confirm *rule, const receipt *entry,
                       bool own);

/* False if there was none from this archive. */
bool confirmations_drop(confirmations *kept, const uint8_t *archive);

size_t confirmations_copies(const confirmations *kept);

/* The first relay that the rule names, and that has no copy; or NULL. */
const char *confirmations_lack(const confirmations *kept, const config_confirm *rule);

/* `delivered`: the holds have acknowledged it. */
bool confirmations_suffice(const confirmations *kept, const config_confirm *rule, bool delivered);

/* As the ledger stores them; `to` takes sizeof(confirmations). Decoding stops at what is malformed.
 */
size_t confirmations_encode(const confirmations *kept, uint8_t *to);
void confirmations_decode(const uint8_t *from, size_t size, confirmations *kept);
