#include "relay/supervisor/systemd.h"

#include "base/io.h"
#include "relay/common/log.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void systemd_notify(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = name ? strlen(name) : 0;
    if (length == 0 || length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, name, length);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    bool sent = fd >= 0 && sendto(fd, state, strlen(state), MSG_DONTWAIT,
                                  (struct sockaddr *)&address, size) >= 0;
    /* ldmadmin listens only until the relay is ready. */
    if (!sent && errno != ECONNREFUSED)
        log_warn("cannot notify systemd at %s: %s", name, strerror(errno));
    close_quietly(fd);
}
