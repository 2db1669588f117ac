/* The keys to a bucket. They come from a file in AWS's format, or else from the environment, and
 * from nowhere else. No message quotes them. */
#pragma once

#include "relay/config/config.h"

typedef struct credentials {
    char id[256], secret[256], token[8192];
} credentials;

/* `file` may be NULL. Of its profiles, AWS_PROFILE names the one that counts; else "default". */
pq_status credentials_read(const char *file, credentials *keys, pq_error *error);

/* If this config takes its keys from the environment, moves them out of it, to where only
 * credentials_read() finds them. So no child process inherits them. */
void credentials_hide(const config *settings);
