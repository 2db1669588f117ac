/* A relay's configuration, read and checked: defaults are filled in, paths are absolute, and feed
 * expressions and patterns are known to compile. Loading touches no network and no queue. */
#pragma once

#include "base/timetable.h"
#include "pq/cursor.h"
#include "product/feed.h"
#include "product/part.h"
#include "relay/common/findings.h"

enum { CONFIG_DEFAULT_PORT = 3880, CONFIG_KEY_SIZE = 32 };

typedef struct endpoint {
    char host[256]; /* a name, an address without brackets, or "*" */
    uint16_t port;
    bool port_given;
} endpoint;

/* "host", "host:port", "[v6]:port" or a bare IPv6 address. */
pq_status endpoint_parse(const char *text, uint16_t default_port, endpoint *where, pq_error *error);

bool endpoints_equal(const endpoint *a, const endpoint *b); /* as written, in any case */

typedef struct endpoint_text {
    char text[272];
} endpoint_text;

endpoint_text endpoint_show(const endpoint *where); /* host:port, [v6]:port */

typedef enum link_protocol {
    PROTOCOL_UNSAID,
    PROTOCOL_USW,
    PROTOCOL_LDM,
    PROTOCOL_NGAS,
} link_protocol;

pq_status protocol_parse(const char *text, link_protocol *protocol, pq_error *error);
const char *protocol_name(link_protocol protocol);

/* The protocol that was `given`, else LDM's for its port, else the `usual` one, else USW. Unless
 * `where` has a port given, it gets that protocol's. */
link_protocol protocol_settle(link_protocol given, link_protocol usual, endpoint *where);

typedef struct curve_key {
    bool set;
    uint8_t bytes[CONFIG_KEY_SIZE];
} curve_key;

/* 64 hex digits; and a file that holds them on one line, beside any # comments. */
pq_status key_parse(const char *hex, curve_key *key, pq_error *error);
pq_status key_read(const char *path, curve_key *key, pq_error *error);

/* The `host` of an ALLOW or ACCEPT line. */
typedef struct host_rule host_rule;

pq_status host_rule_parse(const char *text, host_rule **rule, pq_error *error);
void host_rule_free(host_rule *rule);

/* `address` is numeric; `name` is its forward-confirmed name, or NULL. Neither call uses DNS. */
bool host_rule_matches(const host_rule *rule, const char *address, const char *name);
bool host_rule_needs_name(const host_rule *rule);

/* Where a reader starts on first contact. */
typedef struct config_from {
    enum { FROM_OLDEST, FROM_NOW, FROM_AGO } kind;
    int64_t ago;
} config_from;

typedef struct config_listen {
    endpoint address;
    bool plain;
    bool unheld; /* NGAS: it takes uploads that no hold selects */
    char *users; /* NGAS: a file; NULL: none. The feed of its uploads is the line's */
} config_listen;

/* ALLOW and ACCEPT. */
typedef struct config_access {
    host_rule *host;
    char *not_pattern; /* NULL: none */
    curve_key key;
    char **hold_for; /* each is a PQ_CURSOR_SUBSCRIBER cursor of that name */
    size_t hold_for_count;
    timetable rate;
    bool archive; /* the peer may also fetch our files */
} config_access;

/* REQUEST, SEND and MIRROR. */
typedef struct config_link {
    endpoint peer;
    char *name;     /* what we call ourselves to the peer */
    bool need_hold; /* REQUEST hold=yes */
    curve_key key;
    unsigned streams; /* 0: auto */
    bool compress;
    timetable rate;
    feed_part share; /* REQUEST */
    int64_t timeout;
    char *credentials;  /* SEND to an NGAS: a file; NULL: none */
    int64_t every;      /* MIRROR */
    uint32_t ldm_feeds; /* of a REQUEST to an LDM: its feeds, less those of earlier lines like it */
} config_link;

enum { CONFIG_CONFIRM_MOST = 16 };

/* Who must have filed a file before it is safe. With nothing set, any one archive. */
typedef struct config_confirm {
    unsigned archives;
    char *names[CONFIG_CONFIRM_MOST];
    size_t name_count;
    bool next_hop;
} config_confirm;

typedef struct config_watch {
    char *directory;
    char *match, *ignore; /* NULL: the default */
    char *marker;         /* NULL: none */
    int64_t settle, quiet;
    int64_t rescan;       /* 0: as the file system needs */
    int64_t remove_after; /* -1: never */
    uint64_t split;       /* 0: only what cannot fit is cut */
    uint8_t digest_kind, signing;
    bool unheld, prune;
    config_confirm confirm;
} config_watch;

/* Whether the line says remove= or confirm=, so that a file which is never safe is a fault. */
static inline bool config_awaits_receipts(const config_watch *watch)
{
    return watch->remove_after >= 0 || watch->confirm.archives || watch->confirm.name_count;
}

typedef struct config_command {
    char *text;   /* NULL: none */
    char **words; /* ends with NULL */
} config_command;

/* For a STORE whose directory is s3://bucket/prefix. Each is NULL if it is not given. */
typedef struct config_bucket {
    char *endpoint, *region;
    char *credentials, *ca; /* files */
} config_bucket;

#define CONFIG_BUCKET_SCHEME "s3://"
bool config_is_bucket(const char *directory);

typedef struct config_store {
    char *directory, *layout;
    config_bucket bucket;
    uint64_t versions; /* replaced ones to keep; UINT64_MAX: all */
    char *manifest;    /* NULL: none */
    unsigned mode;     /* 0: the source's */
    int64_t audit;     /* 0: never */
    timetable audit_rate;
    config_command on_file, on_set;
    char *command_directory;
} config_store;

/* RULES, and EXEC "pqact ...". */
typedef struct config_rules {
    char *file, *directory;
    int64_t timeout;
    int64_t retry; /* how long a failed command is tried again; 0: its status is not awaited */
    unsigned children;
    bool ldm_words;
} config_rules;

typedef struct config_exec {
    char **words; /* ends with NULL */
    char *directory;
    bool ours; /* one of LDM's names, which this program runs itself */
} config_exec;

typedef struct config_http {
    endpoint address;
    endpoint opentsdb; /* port 0: none */
} config_http;

typedef struct config_probe {
    endpoint peer;
    int64_t every;
    curve_key key;
} config_probe;

typedef enum config_kind {
    CONFIG_LISTEN,
    CONFIG_ALLOW,
    CONFIG_ACCEPT,
    CONFIG_REQUEST,
    CONFIG_SEND,
    CONFIG_WATCH,
    CONFIG_STORE,
    CONFIG_RULES,
    CONFIG_EXEC,
    CONFIG_HTTP,
    CONFIG_PROBE,
    CONFIG_MIRROR,
} config_kind;

typedef struct config_line {
    config_kind kind;
    char *file;
    unsigned number;
    char *text;  /* in a canonical form: equal across a reload if the line means the same */
    char *label; /* for logs and status, unique: "request hub:3880", "store /archive" */
    char *feeds; /* as written; NULL where the directive has none */
    feed_set feed_set;
    char *pattern; /* NULL: all */
    /* REQUEST (inbound), SEND (subscriber), STORE and RULES (filing): the cursor, which the
     * supervisor has declared before the worker starts. Otherwise NULL. */
    char *cursor;
    char *given_name; /* name=, or NULL */
    pq_hold hold;
    config_from from;
    link_protocol protocol; /* of LISTEN, REQUEST and SEND; otherwise PROTOCOL_UNSAID */
    uint32_t ldm_feed;      /* what dotted feeds go to an LDM as; 0: they do not go */
    union {
        config_listen listen;
        config_access access;
        config_link link;
        config_watch watch;
        config_store store;
        config_rules rules;
        config_exec exec;
        config_http http;
        config_probe probe;
    };
} config_line;

typedef struct config {
    char *path;
    char *name;
    char *queue;
    pq_limits limits; /* as written: zero where not given */
    bool queue_given;
    struct ldm_home *home;  /* the LDM home that gives the defaults, or NULL */
    link_protocol protocol; /* the PROTOCOL line's */
    char *key_file;         /* NULL: no KEY line */
    char *key_named_in;
    unsigned key_named_at;
    curve_key secret;   /* not set if key_file cannot be read, which only matters to a relay */
    config_line *lines; /* in order, includes expanded, with the default LISTEN if it applies */
    size_t line_count;
} config;

/* `given` if it is not NULL, else $PQRELAY_CONFIG, else the system's. */
const char *config_path(const char *given);

/* NULL if there were errors. Rule files are not read. */
config *config_load(const char *path, findings *found);
void config_free(config *settings);

/* Like config_load(), but after errors it gives the lines that had none, to be checked further. */
config *config_read(const char *path, findings *found) __attribute__((returns_nonnull));

bool config_has(const config *settings, config_kind kind);

/* Whether it is the first STORE line with its directory, and so stands for that archive. */
bool config_is_archive(const config *settings, const config_line *line);

/* Whether an ALLOW line can grant the files that this STORE's archive has adopted. Those may be of
 * any feed that is filed there, and under a layout of any id. */
bool config_allows_adopted(const config *settings, const config_line *allow,
                           const config_line *store);

/* Whether the line calls a peer, and so has `link`. */
static inline bool config_is_link(const config_line *line)
{
    return line->kind == CONFIG_REQUEST || line->kind == CONFIG_SEND || line->kind == CONFIG_MIRROR;
}

/* Whether `store` is a STORE that this MIRROR may fill. */
static inline bool config_mirror_fills(const config_line *mirror, const config_line *store)
{
    return store->kind == CONFIG_STORE && feed_sets_overlap(&store->feed_set, &mirror->feed_set);
}

/* Equal for configurations that mean the same. */
uint64_t config_fingerprint(const config *settings);

/* The kind of line->cursor. */
pq_cursor_kind config_cursor_kind(const config_line *line);

/* Whether this line declares that cursor, as its own or in hold-for=. `stored` is a name as
 * pq_cursor_list() gives it. */
bool config_line_has_cursor(const config_line *line, pq_cursor_kind kind, const char *stored);

/* The line that declares a cursor, or NULL. */
const config_line *config_line_of_cursor(const config *settings, const pq_cursor_state *cursor);

/* Whether other relays answer for this file: its feed comes here only with part=, and none of those
 * parts has its id. An empty feed stands for all. */
bool config_leaves_to_others(const config *settings, const pq_info *file);

/* Whether an operator may mean this line by `name`: its cursor, label, name=, directory, rule
 * file or host. */
bool config_line_is_called(const config_line *line, const char *name);

/* The insertion time at which a new cursor starts, as pq_cursor_declare() takes it. */
int64_t config_from_time(const config_from *from, int64_t now);
