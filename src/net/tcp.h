/* What we ask of the kernel's TCP, beside what ZeroMQ does. */
#pragma once

#include "net/tcp_info.h"

#include <netinet/in.h>
#include <pqrelay/product.h>
#include <stdbool.h>

/* Numeric. An IPv4 address is never in its IPv6 form. */
typedef struct net_address {
    char text[INET6_ADDRSTRLEN + 16];
} net_address;

net_address net_address_of(const char *numeric);

/* `host` may be "*", for every address of both families. */
pq_status tcp_listen(const char *host, uint16_t port, int *fd, pq_error *error);

/* Starts to connect, and gives a socket that does not block; or -1, with errno set. */
int tcp_connect(const net_address *address, uint16_t port);

/* Where the kernel does not allow BBR, its default stays. */
void tcp_prefer_bbr(int fd);

bool tcp_peer(int fd, net_address *address);
tcp_figures tcp_figures_of(int fd);

/* How much has been read from the connection. */
uint64_t tcp_bytes_read(int fd);

/* Resets a connection whose descriptor is another's to close. */
void tcp_cut(int fd);
