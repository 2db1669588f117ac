#include "cli/ldm/remote.h"

#include "relay/client/ldm/call.h"

bool ldm_address(const ldm_args *args, const char *host, uint16_t usual_port, client_target *peer)
{
    uint64_t port = usual_port;
    if (!ldm_number(args, 'P', &port))
        return false;
    if (port == 0 || port > UINT16_MAX) {
        ldm_log(LDM_ERROR, "-P: a port is from 1 to %d", UINT16_MAX);
        return false;
    }
    *peer = (client_target){.stopped = cli_stopped};
    pq_error error;
    if (endpoint_parse(host ? host : "localhost", (uint16_t)port, &peer->where, &error) != PQ_OK)
        return ldm_fail(&error, false);
    /* To a script from LDM, -P 388 means the usual port. */
    peer->where.port_given |= args->flags['P'] && port != LDM_PORT;
    cli_catch_stops(false);
    return true;
}

bool ldm_peer(const ldm_args *args, const char *host, client_target *peer)
{
    if (!ldm_address(args, host, CONFIG_DEFAULT_PORT, peer))
        return false;
    ldm_choose_protocol(peer);
    return true;
}
