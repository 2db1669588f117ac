#include "net/tcp.h"

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

net_address net_address_of(const char *numeric)
{
    static const char mapped[] = "::ffff:";
    if (!strncmp(numeric, mapped, strlen(mapped)) && strchr(numeric, '.'))
        numeric += strlen(mapped);
    net_address address;
    text_copy(address.text, sizeof address.text, numeric);
    return address;
}

static int listen_at(const struct addrinfo *at, bool both_families)
{
    int fd = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    tcp_prefer_bbr(fd);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        (at->ai_family != AF_INET6 ||
         setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){!both_families}, sizeof(int)) == 0) &&
        bind(fd, at->ai_addr, at->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    close_quietly(fd);
    return -1;
}

static pq_status listen_on(const char *host, uint16_t port, bool both_families, int *fd,
                           pq_error *error)
{
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo *found;
    int result = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (result)
        return error_set(error, PQ_NOT_FOUND, "%s", gai_strerror(result));
    *fd = listen_at(found, both_families);
    int cause = errno;
    freeaddrinfo(found);
    errno = cause;
    if (*fd < 0 && cause == EACCES)
        return error_system(error, "cannot bind a port below 1024 without CAP_NET_BIND_SERVICE");
    return *fd < 0 ? error_system(error, "cannot bind") : PQ_OK;
}

pq_status tcp_listen(const char *host, uint16_t port, int *fd, pq_error *error)
{
    if (strcmp(host, "*") != 0)
        return listen_on(host, port, false, fd, error);
    pq_status status = listen_on("::", port, true, fd, error);
    if (status == PQ_SYSTEM && errno == EAFNOSUPPORT)
        status = listen_on("0.0.0.0", port, false, fd, error);
    return status;
}

int tcp_connect(const net_address *address, uint16_t port)
{
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo *at, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST};
    errno = EINVAL;
    if (getaddrinfo(address->text, service, &hints, &at))
        return -1;
    int fd = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        tcp_prefer_bbr(fd);
    bool started = fd >= 0 && (!connect(fd, at->ai_addr, at->ai_addrlen) || errno == EINPROGRESS);
    int cause = errno;
    freeaddrinfo(at);
    if (fd >= 0 && !started)
        close(fd);
    errno = cause;
    return started ? fd : -1;
}

void tcp_prefer_bbr(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "bbr", strlen("bbr"));
}

bool tcp_peer(int fd, net_address *address)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    net_address raw;
    if (getpeername(fd, (struct sockaddr *)&peer, &size) ||
        getnameinfo((struct sockaddr *)&peer, size, raw.text, sizeof raw.text, NULL, 0,
                    NI_NUMERICHOST))
        return false;
    *address = net_address_of(raw.text);
    return true;
}

/* These figures only inform: one that the kernel does not give stays 0. */
static struct tcp_info info_of(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

tcp_figures tcp_figures_of(int fd)
{
    struct tcp_info info = info_of(fd);
    int buffer = 0;
    getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer, &(socklen_t){sizeof buffer});
    tcp_figures path = {.rtt_us = info.tcpi_rtt,
                        .min_rtt_us = info.tcpi_min_rtt,
                        .bytes_sent = info.tcpi_bytes_sent,
                        .bytes_retransmitted = info.tcpi_bytes_retrans,
                        .segments_sent = info.tcpi_data_segs_out,
                        .segments_retransmitted = info.tcpi_total_retrans,
                        .spurious_retransmissions = info.tcpi_dsack_dups,
                        .reorderings = info.tcpi_reord_seen,
                        .busy_us = info.tcpi_busy_time,
                        .receive_window_us = info.tcpi_rwnd_limited,
                        .send_buffer_us = info.tcpi_sndbuf_limited,
                        .mss = info.tcpi_snd_mss,
                        .congestion_window = (uint64_t)info.tcpi_snd_cwnd * info.tcpi_snd_mss,
                        .send_buffer = (uint64_t)buffer};
    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, path.congestion,
               &(socklen_t){sizeof path.congestion - 1});
    return path;
}

uint64_t tcp_bytes_read(int fd)
{
    uint64_t received = info_of(fd).tcpi_bytes_received;
    int waiting = 0;
    if (ioctl(fd, FIONREAD, &waiting) != 0)
        return 0;
    return received > (uint64_t)waiting ? received - (uint64_t)waiting : 0;
}

void tcp_cut(int fd)
{
    /* Unlike shutdown(), this is noticed even while the peer goes on sending, or reads nothing. */
    if (connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)))
        shutdown(fd, SHUT_RDWR);
}
