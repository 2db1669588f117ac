/* The calls that a guest makes before products flow. */
#pragma once

#include "relay/ldm_link/serve/guest.h"

/* Answers one->call, which may start a sender or a receiver. */
pq_status calls_answer(ldm_host *host, guest *one, pq_error *error);
