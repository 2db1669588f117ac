#include "usw/session/session.h"

#include "base/bytes.h"
#include "base/text.h"
#include "base/units.h"

#include <stdarg.h>
#include <stdio.h>

#define TIMEOUT_MIN (200 * MILLISECOND)
#define TIMEOUT_MAX HOUR

void usw_frame_release(usw_frame *frame)
{
    if (frame->release)
        frame->release(frame->owner);
    *frame = (usw_frame){0};
}

void usw_end(usw_ending *ending, usw_cause cause, const char *format, ...)
{
    if (ending->cause)
        return;
    ending->cause = cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(ending->text, sizeof ending->text, format, arguments);
    va_end(arguments);
}

void usw_end_by_peer(usw_ending *ending, const usw_message *bye)
{
    if (ending->cause)
        return;
    bool known = bye->cause >= USW_CLOSED && bye->cause <= USW_FAILED;
    ending->cause = known ? (usw_cause)bye->cause : USW_FAILED;
    ending->by_peer = true;
    text_escape(ending->text, sizeof ending->text, bye->text ? bye->text : "no reason given");
}

usw_message usw_bye(const usw_ending *ending, uint64_t session)
{
    /* A local failure's text names local paths, which are no business of the peer's. */
    const char *text =
        ending->cause == USW_FAILED ? "its own queue or disk failed; see its log" : ending->text;
    return (usw_message){.type = USW_BYE, .session = session, .cause = ending->cause, .text = text};
}

int64_t usw_timeout_of(const usw_message *hello)
{
    return hello->timeout ? MIN(MAX(hello->timeout, TIMEOUT_MIN), TIMEOUT_MAX)
                          : USW_TIMEOUT_DEFAULT;
}

usw_session usw_session_start(const usw_role *role, const usw_message *hello, int64_t now)
{
    return (usw_session){.role = role,
                         .id = hello->session,
                         .timeout = usw_timeout_of(hello),
                         .heard = now,
                         .due = now,
                         .rate = hello->rate,
                         .figures = {.streams = 1, .wanted = 1}};
}

void usw_session_wake_by(usw_session *session, int64_t time)
{
    session->due = MIN(session->due, time);
}

int64_t usw_session_heartbeat(const usw_session *session)
{
    return session->timeout / 4;
}

static void take_receipts(usw_session *session, const usw_message *message)
{
    const char *fault = usw_exchange_take(&session->exchange, message);
    if (fault)
        usw_end(&session->ending, USW_MALFORMED, "%s", fault);
}

void usw_session_take(usw_session *session, const usw_message *message, usw_frame body, int64_t now)
{
    if (message->session == session->id && !session->ending.cause) {
        session->heard = now;
        usw_session_wake_by(session, now);
        if (message->type == USW_BYE)
            usw_end_by_peer(&session->ending, message);
        else if (message->type == USW_RECEIPTS)
            take_receipts(session, message);
        else
            session->role->take(session, message, &body, now);
    }
    usw_frame_release(&body);
}

bool usw_session_next(usw_session *session, int64_t now, usw_output *output)
{
    session->due = session->heard + session->timeout;
    if (now >= session->due)
        usw_end(&session->ending, USW_SILENT,
                "nothing heard for %s; check the network, and that the other end is running",
                show_duration(session->timeout).text);
    if (session->ending.cause)
        return false;
    *output = (usw_output){.message.session = session->id};
    if (!usw_exchange_next(&session->exchange, &output->message) &&
        !session->role->next(session, now, output))
        return false;
    session->due = now;
    return true;
}

void usw_session_sent(usw_session *session, size_t size)
{
    session->figures.wire_bytes += size;
    if (!size)
        usw_end(&session->ending, USW_BROKEN, "the connection was lost");
}

unsigned usw_session_tcp_figures(const usw_session *session, tcp_figures paths[USW_STREAMS_MAX])
{
    return session->survey ? session->survey(session->transport, paths) : 0;
}

bool usw_session_drained(usw_session *session)
{
    return !session->role->drained || session->role->drained(session);
}

void usw_session_free(usw_session *session)
{
    if (session)
        session->role->free(session);
}
