/* The log in LDM's form: time, program[pid], place in the source, level and message. */
#pragma once

#include "base/error.h"
#include "relay/rules/actions/framing.h"

#include <stdbool.h>

typedef enum ldm_level { LDM_DEBUG, LDM_INFO, LDM_NOTE, LDM_WARN, LDM_ERROR } ldm_level;

/* `destination` is that of -l: NULL or "-" for stderr, "" for syslog, or a file. The program's own
 * log goes there too. SIGUSR1 opens the file again, and SIGUSR2 cycles the level. */
bool ldm_log_open(const char *program, const char *destination, ldm_level least);

void ldm_log_at(ldm_level level, const char *file, const char *function, int line,
                const char *format, ...) PRINTF_LIKE(5, 6);

#define ldm_log(level, ...) ldm_log_at(level, __FILE__, __func__, __LINE__, __VA_ARGS__)

typedef struct ldm_signed_description {
    char text[2 * PQ_SIGNATURE_SIZE + 1 + sizeof(ldm_description)];
} ldm_signed_description;

/* ldm_describe(), after the signature. */
ldm_signed_description ldm_describe_signed(const pq_info *info);

/* A product's description, with -v; with -x, after its signature. */
void ldm_log_product(const pq_info *info, bool with_origin);

/* False, after saying so, if a line could not be written. */
bool ldm_log_is_whole(void);
