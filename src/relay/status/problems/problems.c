#include "relay/status/problems/problems.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "relay/status/json.h"

#include <stdarg.h>
#include <stdlib.h>

void report(problems *found, level how, const char *code, const char *subject, char *remedy,
            const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_array_append_new(how == FAULT ? found->faults : found->warnings,
                          json_pack("{ss ss so so so}", "level", how == FAULT ? "fault" : "warning",
                                    "code", code, "subject", json_of_text(subject), "message",
                                    json_of_text(message), "remedy", json_of_text(remedy)));
    free(remedy);
}

shown since(const problems *found, int64_t time)
{
    return show_duration(MAX(found->look->now - time, SECOND) / SECOND * SECOND);
}

/* The first "; " after the last ": ", both outside brackets and quotes; or NULL. It reads
 * backwards, since a file's name comes before a colon, and may have any of these. */
static const char *end_of_cause(const char *error)
{
    const char *end = NULL;
    int depth = 0;
    bool quoted = false;
    for (size_t left = strlen(error); left--;) {
        const char *at = error + left;
        if (*at == '"')
            quoted = !quoted;
        else if (!quoted && strchr(")]}", *at))
            depth++;
        else if (!quoted && depth && strchr("([{", *at))
            depth--;
        else if (!quoted && !depth && at[0] == ';' && at[1] == ' ')
            end = at;
        else if (!quoted && !depth && at[0] == ':' && at[1] == ' ')
            break;
    }
    return end;
}

cause cause_of(const char *error)
{
    cause out;
    text_copy(out.text, sizeof out.text, *error ? error : "no cause is known yet");
    const char *end = end_of_cause(out.text);
    if (end)
        out.text[end - out.text] = '\0';
    return out;
}

char *remedy_of(const char *error, const char *general)
{
    const char *end = end_of_cause(error);
    return must_copy(end ? end + 2 : general);
}
