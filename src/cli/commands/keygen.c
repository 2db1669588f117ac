#include "base/io.h"
#include "base/text.h"
#include "cli/common/command.h"
#include "relay/config/config.h"
#include "usw/zmq/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

typedef struct key_text {
    char hex[2 * USW_KEY_SIZE + 1];
} key_text;

static pq_status write_key(const char *path, const curve_key *secret, pq_error *error)
{
    pq_status status = PQ_OK;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 && errno == EEXIST)
        return error_set(error, PQ_EXISTS,
                         "%s exists, and a key is never overwritten; --show prints its public key",
                         path);
    if (fd < 0)
        return error_system(error, "cannot create %s", path);
    key_text text;
    if (dprintf(fd, "%s\n", hex_encode(text.hex, secret->bytes, USW_KEY_SIZE)) < 0 || fsync(fd) ||
        !sync_parent(path)) {
        status = error_system(error, "cannot write %s", path);
        unlink(path);
    }
    close(fd);
    return status;
}

static int run(const cli_args *args)
{
    const char *path = cli_operand(args, 0);
    curve_key secret;
    pq_error error;
    uint8_t public[USW_KEY_SIZE];
    bool show = cli_flag(args, "show");
    if ((show ? key_read(path, &secret, &error) : usw_key_make(secret.bytes, &error)) != PQ_OK ||
        usw_key_public(secret.bytes, public, &error) != PQ_OK ||
        (!show && write_key(path, &secret, &error) != PQ_OK))
        return cli_fail(&error);
    key_text text;
    puts(hex_encode(text.hex, public, sizeof public));
    return EXIT_DONE;
}

static const cli_option options[] = {
    {"show", 0, NULL, "print the public key of an existing FILE"},
    {0},
};

const cli_command keygen_command = {
    .name = "keygen",
    .operands = "FILE",
    .summary = "make a key pair: write the secret key, and print the public one",
    .details = "Name FILE on a KEY line, and give peers the public key for their key= options.",
    .example = "pqrelay keygen /etc/pqrelay/hub.key",
    .options = {options},
    .least = 1,
    .most = 1,
    .run = run,
};
