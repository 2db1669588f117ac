/* The notices that systemd expects of a Type=notify service. */
#pragma once

/* Sends "READY=1" or the like to $NOTIFY_SOCKET, if that is set. */
void systemd_notify(const char *state);
