/* CURVE keys, written in hex. */
#include "base/lines.h"
#include "base/text.h"
#include "relay/config/config.h"

#include <sys/stat.h>

pq_status key_parse(const char *hex, curve_key *key, pq_error *error)
{
    key->set = hex_decode(key->bytes, sizeof key->bytes, hex);
    if (!key->set)
        return error_set(error, PQ_INVALID, "a key is 64 hex digits, as `pqrelay keygen` prints");
    return PQ_OK;
}

/* Its group may read it, as it may the relay's other files. */
static pq_status check_private(const char *path, pq_error *error)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return error_system(error, "%s", path);
    if (S_ISREG(file.st_mode) && file.st_mode & (S_IROTH | S_IWOTH))
        return error_set(error, PQ_INVALID,
                         "the secret key %s is open to every user (mode %04o); close it with chmod "
                         "600, or replace it if others may have read it",
                         path, file.st_mode & 0777);
    return PQ_OK;
}

pq_status key_read(const char *path, curve_key *key, pq_error *error)
{
    line_reader *lines;
    pq_status status = lines_open(path, &lines, error);
    if (status != PQ_OK)
        return status;

    unsigned words = 0;
    for (char *line; (line = lines_next(lines));) {
        line[strcspn(line, "#")] = '\0';
        for (char *word; (word = strtok_r(line, " \t", &line)); words++)
            status = key_parse(word, key, NULL);
    }
    lines_close(lines);
    if (words == 1 && status == PQ_OK)
        status = check_private(path, error);
    else
        status = error_set(
            error, PQ_INVALID,
            "%s does not hold one key of 64 hex digits; `pqrelay keygen FILE` makes one", path);
    if (status != PQ_OK)
        *key = (curve_key){0};
    return status;
}
