#include "base/pattern.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/pattern_cost.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

/* regexec() keeps every state that it builds, and a pattern can be made to need new ones for ever.
 * Building them takes time, so a peer's pattern is compiled afresh after this much matching. */
#define RENEW_AFTER (50 * MILLISECOND)

struct pattern {
    regex_t regex;
    int regex_flags;
    bool untrusted;
    int64_t spent;
    char text[];
};

pq_status pattern_compile(const char *text, unsigned flags, pattern **compiled, pq_error *error)
{
    *compiled = NULL;
    if (!text || !*text || strcmp(text, ".*") == 0)
        return PQ_OK;
    const char *objection = pattern_objection(text, flags);
    if (objection)
        return error_set(error, PQ_INVALID, "pattern \"%.200s\" is too costly%s: %s", text,
                         flags & PATTERN_UNTRUSTED ? " for a link" : "", objection);
    size_t size = strlen(text) + 1;
    pattern *made = calloc(1, sizeof *made + size);
    if (!made)
        return error_system(error, "cannot compile a pattern");
    memcpy(made->text, text, size);
    made->untrusted = flags & PATTERN_UNTRUSTED;
    made->regex_flags = REG_EXTENDED | REG_NOSUB | (flags & PATTERN_ANY_CASE ? REG_ICASE : 0);
    int fault = regcomp(&made->regex, text, made->regex_flags);
    if (fault) {
        char cause[128];
        regerror(fault, &made->regex, cause, sizeof cause);
        free(made);
        return error_set(error, PQ_INVALID, "bad pattern \"%.200s\": %s", text, cause);
    }
    *compiled = made;
    return PQ_OK;
}

static void charge(pattern *compiled, int64_t spent)
{
    compiled->spent += spent;
    regex_t fresh;
    if (compiled->spent > RENEW_AFTER &&
        regcomp(&fresh, compiled->text, compiled->regex_flags) == 0) {
        regfree(&compiled->regex);
        compiled->regex = fresh;
        compiled->spent = 0;
    }
}

bool pattern_matches(const pattern *compiled, const char *subject)
{
    if (!compiled)
        return true;
    int64_t started = compiled->untrusted ? clock_steady() : 0;
    bool matches = regexec(&compiled->regex, subject, 0, NULL, 0) == 0;
    if (compiled->untrusted)
        charge((pattern *)compiled, clock_steady() - started);
    return matches;
}

void pattern_free(pattern *compiled)
{
    if (compiled)
        regfree(&compiled->regex);
    free(compiled);
}
