/* The worker for LISTEN lines with LDM's protocol: one loop for all who connect. */
#include "relay/ldm_link/workers.h"

#include "base/alloc.h"
#include "relay/common/log.h"
#include "relay/ldm_link/serve/guest.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ACCEPT_PAUSE (100 * MILLISECOND)

enum { LISTENERS_MAX = 32, GUESTS_MAX = 768, GUESTS_A_HOST = 256, ACCEPTS_A_STEP = 16 };

_Static_assert(LISTENERS_MAX + GUESTS_MAX + 8 <= POLL_SET_MAX, "one wait covers them all");

typedef struct listener {
    int fd;
    bool ready;
    uint32_t ldm_feed;
} listener;

typedef struct serving {
    ldm_host host;
    queue_events events;
    listener listeners[LISTENERS_MAX];
    unsigned listener_count;
    int64_t accepts_resume, rates_due;
    poll_set polled;
} serving;

static void dismiss(guest **link, pq_status status, const pq_error *error)
{
    guest *one = *link;
    *link = one->next;
    guest_leave(one, status, error);
    guest_free(one);
}

static void turn_away(const ldm_host *host, const char *who, const char *limit)
{
    counter_row *row = host->self->row;
    char *message = must_format("refused %s: %s; see who has them open, with ss -tn", who, limit);
    log_warn("%s", message);
    row_set_error(row, "%s", message);
    row->turned_away++;
    row->turned_away_at = (uint64_t)clock_wall();
    free(message);
}

/* When all places are taken, the oldest guest that carries nothing gives up its own. */
static bool make_room(ldm_host *host, const net_address *address)
{
    unsigned all = 0, neighbours = 0;
    guest **idle = NULL;
    for (guest **link = &host->guests; *link; link = &(*link)->next, all++) {
        neighbours += !strcmp((*link)->who.address.text, address->text);
        idle = (*link)->sender || (*link)->receiver ? idle : link;
    }
    if (neighbours >= GUESTS_A_HOST || (all >= GUESTS_MAX && !idle)) {
        turn_away(host, address->text,
                  neighbours >= GUESTS_A_HOST ? "it has 256 connections, the most for one address"
                                              : "there are 768 connections, the most in all");
        return false;
    }
    if (all >= GUESTS_MAX)
        dismiss(idle, PQ_END, &(pq_error){0});
    return true;
}

static void accept_guests(serving *self, listener *door, int64_t now)
{
    door->ready = false;
    for (int i = 0; i < ACCEPTS_A_STEP; i++) {
        int fd = accept4(door->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            turn_away(&self->host, "a connection", strerror(errno));
            self->accepts_resume = now + ACCEPT_PAUSE;
        }
        if (fd < 0)
            return;
        net_address address;
        if (!tcp_peer(fd, &address) || !make_room(&self->host, &address)) {
            close(fd);
            continue;
        }
        guest *one = guest_new(fd, &address, door->ldm_feed);
        one->next = self->host.guests;
        self->host.guests = one;
    }
}

static bool has_news(const serving *self, const guest *one, int64_t now)
{
    const queue_events *events = &self->events;
    for (nfds_t i = one->first_fd; i < one->end_fd; i++)
        if (self->polled.fds[i].revents)
            return true;
    if (one->receiver &&
        (events->synced || (events->room && ldm_receiver_is_waiting(one->receiver))))
        return true;
    return now >= one->due ||
           (one->sender && events->products && ldm_sender_is_waiting(one->sender));
}

static void step_guests(serving *self, int64_t now)
{
    pq_error error;
    for (guest **link = &self->host.guests; *link;) {
        guest *one = *link;
        pq_status status = one->sender ? queue_source_let_go(one->from_queue, now, &error) : PQ_OK;
        if (status == PQ_OK && has_news(self, one, now))
            status = guest_step(&self->host, one, now, &error);
        if (status == PQ_OK)
            link = &one->next;
        else
            dismiss(link, status, &error);
    }
    self->events.products = self->events.room = self->events.synced = false;
}

static void wait_for_news(serving *self, int64_t now)
{
    poll_set *polled = &self->polled;
    bool sending = false, lacking_room = false, paused = now < self->accepts_resume;
    poll_set_start(polled, paused ? self->accepts_resume : USW_NEVER);
    for (guest *one = self->host.guests; one; one = one->next) {
        guest_poll_on(one, polled);
        if (one->sender)
            queue_source_poll_on(one->from_queue, polled);
        sending |= one->sender != NULL;
        lacking_room |= one->receiver && ldm_receiver_is_waiting(one->receiver);
    }
    for (unsigned i = 0; i < self->listener_count && !paused; i++)
        poll_set_add(polled, self->listeners[i].fd, &self->listeners[i].ready);
    poll_set_add(polled, self->host.self->signal_fd, NULL);
    queue_events_poll_on(&self->events, sending, lacking_room, polled);
    poll_set_wait(polled);
}

static void follow_timetables(serving *self, int64_t now)
{
    const config *settings = self->host.self->config;
    for (size_t i = 0; i < settings->line_count; i++)
        if (settings->lines[i].kind == CONFIG_ALLOW)
            self->host.rates[i].rate = timetable_rate(&settings->lines[i].access.rate);
    self->rates_due = now + SECOND;
}

static void follow_config(serving *self)
{
    ldm_host *host = &self->host;
    free(host->rates);
    host->rates = must_alloc(host->self->config->line_count, sizeof *host->rates);
    self->rates_due = 0;
    pq_error error;
    for (guest **link = &host->guests; *link;) {
        if (guest_review(host, *link, &error) == PQ_OK)
            link = &(*link)->next;
        else
            dismiss(link, PQ_END, &error);
    }
}

static pq_status serve(serving *self, pq_error *error)
{
    follow_config(self);
    for (worker_request news; (news = worker_check(self->host.self)) != WORKER_STOP;) {
        if (news == WORKER_RELOAD)
            follow_config(self);
        pq_status status = queue_events_gather(&self->events, error);
        if (status != PQ_OK)
            return status;
        int64_t now = clock_steady();
        if (now >= self->rates_due)
            follow_timetables(self, now);
        for (unsigned i = 0; i < self->listener_count; i++)
            if (self->listeners[i].ready)
                accept_guests(self, &self->listeners[i], now);
        step_guests(self, now);
        wait_for_news(self, now);
    }
    return PQ_OK;
}

static pq_status listen_on(serving *self, const config_line *line, pq_error *error)
{
    const endpoint *where = &line->listen.address;
    int fd;
    pq_status status = self->listener_count < LISTENERS_MAX
                           ? tcp_listen(where->host, where->port, &fd, error)
                           : error_set(error, PQ_INVALID, "%d is the most", LISTENERS_MAX);
    if (status != PQ_OK) {
        error_prefix(error, "cannot listen on %s", endpoint_show(where).text);
        return status;
    }
    self->listeners[self->listener_count++] = (listener){.fd = fd, .ldm_feed = line->ldm_feed};
    log_info("listening on %s, for LDMs", endpoint_show(where).text);
    return PQ_OK;
}

pq_status ldm_serve_run(worker *self, pq_error *error)
{
    /* A feed's id from before a restart should not stand for another. */
    serving state = {.host = {.self = self, .last_feed_id = (uint32_t)getpid() % 32768 << 16}};
    const config *settings = self->config;
    pq_status status = queue_events_open(&state.events, self->queue, error);
    for (size_t i = 0; i < settings->line_count && status == PQ_OK; i++)
        if (settings->lines[i].kind == CONFIG_LISTEN && settings->lines[i].protocol == PROTOCOL_LDM)
            status = listen_on(&state, &settings->lines[i], error);
    if (status == PQ_OK) {
        worker_ready(self);
        status = serve(&state, error);
    }
    while (state.host.guests)
        dismiss(&state.host.guests, PQ_END, &(pq_error){.message = "this relay is stopping"});
    while (state.listener_count)
        close(state.listeners[--state.listener_count].fd);
    queue_events_close(&state.events);
    access_names_close(&state.host.names);
    free(state.host.rates);
    return status;
}
