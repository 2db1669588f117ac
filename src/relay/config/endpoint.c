/* Hosts and ports, as users type them. */
#include "base/units.h"
#include "relay/config/config.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

static bool is_ipv6(const char *host)
{
    char address[sizeof((endpoint *)0)->host];
    struct in6_addr parsed;
    snprintf(address, sizeof address, "%.*s", (int)strcspn(host, "%"), host);
    return inet_pton(AF_INET6, address, &parsed) == 1;
}

static bool is_host(const char *host)
{
    struct in_addr parsed;
    if (strchr(host, ':'))
        return is_ipv6(host);
    if (!host[strspn(host, "0123456789.")])
        return inet_pton(AF_INET, host, &parsed) == 1;
    for (const char *c = host; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-._", *c))
            return strcmp(host, "*") == 0;
    return true;
}

pq_status endpoint_parse(const char *text, uint16_t default_port, endpoint *where, pq_error *error)
{
    const char *host = text, *end = text + strlen(text), *port = NULL;
    const char *colon = strchr(text, ':');
    if (text[0] == '[') {
        host++;
        end = strchr(text, ']');
        if (!end || (end[1] && end[1] != ':'))
            return error_set(error, PQ_INVALID, "\"%s\" is not [ADDRESS]:PORT", text);
        port = end[1] ? end + 2 : NULL;
    } else if (colon && !strchr(colon + 1, ':')) {
        end = colon;
        port = colon + 1;
    }

    *where = (endpoint){.port = default_port, .port_given = port != NULL};
    size_t length = (size_t)(end - host);
    if (length < sizeof where->host)
        memcpy(where->host, host, length);
    if (!is_host(where->host) || strstr(text, "://"))
        return error_set(error, PQ_INVALID, "\"%s\" is not HOST, HOST:PORT or [IPv6]:PORT", text);

    uint64_t number = default_port;
    if (port && (parse_count(port, &number, NULL) != PQ_OK || number < 1 || number > UINT16_MAX))
        return error_set(error, PQ_INVALID, "the port in \"%s\" must be from 1 to 65535", text);
    if (number == 0)
        return error_set(error, PQ_INVALID, "\"%s\" needs a port, as in HOST:PORT", text);
    where->port = (uint16_t)number;
    return PQ_OK;
}

bool endpoints_equal(const endpoint *a, const endpoint *b)
{
    return a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

endpoint_text endpoint_show(const endpoint *where)
{
    endpoint_text said;
    snprintf(said.text, sizeof said.text, strchr(where->host, ':') ? "[%s]:%u" : "%s:%u",
             where->host, where->port);
    return said;
}
