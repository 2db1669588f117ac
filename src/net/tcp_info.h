/* What the sending host's kernel knows of a session's TCP connections. A probe reports it. */
#pragma once

#include <stdint.h>

enum { USW_STREAMS_MAX = 64 };

/* One connection, from TCP_INFO, since it was opened. Sent as these little-endian bytes. */
typedef struct tcp_figures {
    uint64_t rtt_us, min_rtt_us;
    uint64_t bytes_sent, bytes_retransmitted;
    uint64_t segments_sent, segments_retransmitted;
    uint64_t spurious_retransmissions; /* that the receiver already had (DSACK) */
    uint64_t reorderings;
    uint64_t busy_us;                /* time with data to send, of which... */
    uint64_t receive_window_us;      /* ...the receiver's window was the limit */
    uint64_t send_buffer_us;         /* ...the send buffer was */
    uint64_t mss, congestion_window; /* bytes */
    uint64_t send_buffer;            /* bytes, as the kernel has tuned it */
    char congestion[16];             /* "bbr", "cubic" */
} tcp_figures;

_Static_assert(sizeof(tcp_figures) == 128, "part of the protocol");
