#include "relay/supervisor/check_config.h"

#include "base/alloc.h"
#include "relay/common/path.h"
#include "relay/config/users.h"
#include "relay/rules/check.h"
#include "relay/s3/credentials.h"
#include "usw/zmq/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* It may be a disk that is not mounted yet, so this is no error. */
static void check_folder(const config_line *line, const char *path, findings *found)
{
    struct stat status;
    int cause = stat(path, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    if (cause)
        found_warning(found, line->file, line->number,
                      "%s: %s; the relay does not create this folder, and waits for it", path,
                      strerror(cause));
}

/* The store is not asked: it may be down, and `check` may run without the service's environment. */
static void check_bucket(const config_line *line, findings *found)
{
    const config_bucket *given = &line->store.bucket;
    credentials keys;
    pq_error error;
    if (credentials_read(given->credentials, &keys, &error) != PQ_OK)
        found_warning(found, line->file, line->number, "%s", error.message);
    if (given->ca && access(given->ca, R_OK) != 0)
        found_warning(found, line->file, line->number, "%s: %s", given->ca, strerror(errno));
}

static void check_rules(const config_line *line, findings *found)
{
    if (access(line->rules.file, R_OK) != 0)
        found_error(found, line->file, line->number, "cannot read the rule file %s: %s",
                    line->rules.file, strerror(errno));
    else
        rules_check(line->rules.file, line->rules.ldm_words, found);
}

static bool can_run(const char *folder, const char *program)
{
    char *path = path_resolve(folder, program);
    bool can = access(path, X_OK) == 0;
    free(path);
    return can;
}

static void check_command(const config_line *line, findings *found)
{
    const char *program = line->exec.words[0], *search = getenv("PATH");
    bool has_folder = strchr(program, '/'),
         can = has_folder && can_run(line->exec.directory, program);
    char *folders = must_copy(search ? search : "/bin:/usr/bin"), *rest = folders;
    for (const char *folder; !has_folder && !can && (folder = strsep(&rest, ":"));)
        can = *folder && can_run(folder, program);
    free(folders);
    if (!can)
        found_warning(found, line->file, line->number, "there is no program %s%s", program,
                      has_folder ? "" : " in PATH");
}

static void check_audits(const config *settings, const config_line *mirror, findings *found)
{
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *store = &settings->lines[i];
        if (config_mirror_fills(mirror, store) && !store->store.audit)
            found_warning(found, mirror->file, mirror->number,
                          "a file that is deleted or rots is mended only once an audit has found "
                          "it: add audit=30d to %s:%u",
                          store->file, store->number);
    }
}

static void check_key(const config *settings, findings *found)
{
    curve_key key;
    pq_error error;
    if (settings->key_file && !settings->secret.set) {
        bool readable_now = key_read(settings->key_file, &key, &error) == PQ_OK;
        found_error(found, settings->key_named_in, settings->key_named_at, "%s",
                    readable_now ? "the key file changed while it was read" : error.message);
    } else if (settings->key_file && usw_curve_check(&error) != PQ_OK) {
        found_error(found, settings->key_named_in, settings->key_named_at, "%s", error.message);
    }
}

static void vet_line_key(const config_line *line, findings *found)
{
    pq_error error;
    bool keyed = line->kind == CONFIG_PROBE ? line->probe.key.set
                                            : config_is_link(line) && line->link.key.set;
    if (keyed && usw_curve_check(&error) != PQ_OK)
        found_error(found, line->file, line->number, "%s", error.message);
}

static void check_users(const config_line *line, findings *found)
{
    pq_error error;
    char *secret = NULL;
    pq_status status = PQ_OK;
    if (line->kind == CONFIG_LISTEN && line->listen.users)
        status = users_hash_of(line->listen.users, NULL, &secret, &error);
    else if (line->kind == CONFIG_SEND && line->link.credentials)
        status = users_credentials(line->link.credentials, &secret, &error);
    if (status != PQ_OK)
        found_error(found, line->file, line->number, "%s", error.message);
    free(secret);
}

config *check_config(const char *path, findings *found)
{
    unsigned errors = found->errors;
    config *settings = config_read(path, found);
    if (found->errors == errors && !settings->line_count && !settings->queue_given)
        found_warning(found, path, 0, "there is no line here that gives a relay anything to do");
    check_key(settings, found);
    findings_begin(found);
    for (size_t i = 0; i < settings->line_count; i++) {
        const config_line *line = &settings->lines[i];
        vet_line_key(line, found);
        check_users(line, found);
        if (line->kind == CONFIG_WATCH)
            check_folder(line, line->watch.directory, found);
        else if (line->kind == CONFIG_STORE && config_is_bucket(line->store.directory))
            check_bucket(line, found);
        else if (line->kind == CONFIG_STORE)
            check_folder(line, line->store.directory, found);
        else if (line->kind == CONFIG_MIRROR)
            check_audits(settings, line, found);
        else if (line->kind == CONFIG_RULES)
            check_rules(line, found);
        else if (line->kind == CONFIG_EXEC && !line->exec.ours)
            check_command(line, found);
    }
    findings_end(found);
    if (found->errors == errors)
        return settings;
    config_free(settings);
    return NULL;
}
