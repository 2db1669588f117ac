/* The ZAP handler, which decides who may finish a handshake. A stranger never gets to send. */
#pragma once

#include "net/tcp.h"
#include "usw/zmq/socket.h"

/* Who is at the other end of a connection. The peer has no say in any of it. */
typedef struct usw_identity {
    usw_address address;
    char name[256]; /* forward-confirmed; empty if it has none, or none was needed */
    bool has_key;
    uint8_t key[USW_KEY_SIZE];
} usw_identity;

typedef enum usw_verdict { USW_ADMIT, USW_TURN_AWAY, USW_UNDECIDED } usw_verdict;

/* May set who->name. After USW_UNDECIDED it is asked again at each step. */
typedef usw_verdict usw_judge(void *context, usw_identity *who, int64_t now);

typedef struct usw_gate usw_gate;

pq_status usw_gate_open(void *zmq_context, usw_judge *judge, void *context, usw_gate **made,
                        pq_error *error);
void usw_gate_close(usw_gate *gate); /* accepts NULL */

void usw_gate_step(usw_gate *gate, int64_t now);
void usw_gate_watch(usw_gate *gate, usw_watch *watch);

/* Who sent a message. False if the gate never saw its connection. */
bool usw_gate_identify(const usw_received *received, usw_identity *who);

bool usw_same_key(const usw_identity *a, const usw_identity *b);
