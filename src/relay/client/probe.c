/* A probe's session: generated parcels, in whichever direction the relay admits. */
#include "relay/client/client.h"

#include "relay/client/dial.h"
#include "usw/session/probe_data.h"
#include "usw/session/receiver.h"
#include "usw/session/sender.h"

typedef struct sample {
    int64_t time, cpu;
    uint64_t bytes;
} sample;

static sample sample_of(const usw_session *session)
{
    return (sample){clock_steady(), usw_process_time(), session->figures.delivered};
}

static pq_status call(link_dial *dial, int64_t duration, usw_message *hello, pq_error *error)
{
    *hello = dial_hello(dial, USW_PROBE_DOWN);
    hello->until = duration;
    hello->credit = USW_CREDIT_FIRST;
    pq_status status = dial_call(dial, hello, error);
    if (status != PQ_INVALID)
        return status;
    hello->purpose = USW_PROBE_UP;
    return dial_call(dial, hello, NULL) == PQ_OK ? PQ_OK : status;
}

static void read_farewell(const usw_message *bye, double own_cpu, link_probe_result *result)
{
    double its_cpu = (double)bye->millicores / 1000;
    result->sender_cpu = result->we_sent ? own_cpu : its_cpu;
    result->receiver_cpu = result->we_sent ? its_cpu : own_cpu;
    if (result->we_sent)
        return;
    result->streams = (unsigned)(bye->paths.size / sizeof(tcp_figures));
    for (unsigned i = 0; i < result->streams; i++) {
        tcp_figures *path = &result->paths[i];
        memcpy(path, (const uint8_t *)bye->paths.bytes + i * sizeof *path, sizeof *path);
        path->congestion[sizeof path->congestion - 1] = '\0';
    }
}

/* The relay ends the session once the last parcel has been consumed. */
static pq_status measure(link_dial *dial, int64_t duration, link_probe_result *result,
                         pq_error *error)
{
    const usw_session *session = dial->session;
    sample start = sample_of(session), half = start, end = start;
    pq_status status;
    while ((status = dial_step(dial, error)) == PQ_OK) {
        if (end.time < start.time + duration && session->figures.delivered != end.bytes)
            end = sample_of(session);
        if (end.time <= start.time + duration / 2)
            half = end;
        if (session->figures.rtt && (!result->rtt || session->figures.rtt < result->rtt))
            result->rtt = session->figures.rtt;
        if ((status = dial_wait(dial, NULL, error)) != PQ_OK)
            return status;
    }
    const usw_message *bye = usw_caller_farewell(dial->caller);
    if (!bye || bye->cause != USW_CLOSED || !bye->paths.size)
        return status;
    result->bytes = end.bytes;
    result->elapsed = MAX(end.time - start.time, 1);
    result->steady_rate =
        (double)(end.bytes - half.bytes) * SECOND / (double)MAX(end.time - half.time, 1);
    result->streams = usw_session_tcp_figures(session, result->paths);
    read_farewell(bye, (double)(end.cpu - start.cpu) / (double)result->elapsed, result);
    return PQ_OK;
}

pq_status link_probe(const client_target *peer, int64_t duration, link_probe_result *result,
                     pq_error *error)
{
    duration = MIN(duration, LINK_PROBE_SECONDS_MAX * SECOND);
    link_dial dial = dial_start(peer, -1);
    usw_message hello;
    usw_probe_source generated;
    usw_budget budget = {0};
    pq_status status = call(&dial, duration, &hello, error);
    if (status != PQ_OK)
        return dial_finish(&dial, status, error);

    *result =
        (link_probe_result){.we_sent = usw_caller_sends(&hello), .rate_limit = dial.welcome->rate};
    int64_t now = clock_steady();
    if (result->we_sent) {
        usw_probe_source_open(&generated, now + duration);
        usw_sender_setup setup = {&hello, dial.welcome, &generated.source, &budget, NULL};
        dial_attach(&dial, usw_sender_new(&setup, now));
    } else {
        usw_receiver_setup setup = {&hello, dial.welcome, usw_probe_sink()};
        dial_attach(&dial, usw_receiver_new(&setup, now));
    }
    return dial_finish(&dial, measure(&dial, duration, result, error), error);
}
