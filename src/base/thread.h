/* Starting a thread that leaves all signals to the main one. */
#pragma once

#include <pqrelay/product.h>

#include <pthread.h>

pq_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument, pq_error *error);
