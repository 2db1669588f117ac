/* What is particular to a STORE whose directory is s3://bucket/prefix. */
#pragma once

#include "relay/config/config.h"
#include "relay/config/statement.h"

/* Whether a word is meant as a URL, of any scheme. */
bool bucket_is_meant(const char *text);

/* Gives its one spelling, for free(): no empty components, and no slash at the end. */
pq_status bucket_parse_url(const char *text, char **url, pq_error *error);

/* For any STORE: reports the options that do not go with its kind of directory. */
void bucket_settle(statement *said, config_store *store);

/* False, with the cause, if this is no http:// or https:// address of a server. */
bool bucket_check_endpoint(const char *text, pq_error *error);
