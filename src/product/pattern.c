/* PCRE2's JIT answers nearly always. It backtracks, so where it passes its limit PCRE2's one-pass
 * matcher is asked, within a limit too. The last resort is regexec(), which always answers, but may
 * take seconds: a peer's pattern never gets there. */
#include "product/pattern.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "product/pattern/cost.h"
#include "product/pattern/pcre.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <math.h>
#include <pcre2.h>
#include <stdlib.h>

enum {
    BYTES_MAX = 64 * KIB,
    /* In comparisons, of about a nanosecond. A step of the JIT's costs up to one for each atom,
     * and a byte in one pass costs the square of the states that are live. */
    BACKTRACKING_WORK = 16 * 1000 * 1000,
    STEP_WORK = 16,
    ONE_PASS_WORK = 16 * 1000 * 1000,
    STATES_MAX = 512,
    INTS_A_STATE = 6,
    NEEDED_MAX = 63,
};

struct pattern {
    pcre2_code *code; /* NULL where PCRE2 would not answer as POSIX does, or cannot hold it */
    bool has_regex;
    regex_t regex;
    char needed[NEEDED_MAX + 1]; /* text that every match has */
};

static const char *objection_to(const pattern_tree *tree, unsigned flags, size_t *atoms)
{
    const char *objection = pattern_objection(tree, atoms);
    if (objection || !(flags & PATTERN_UNTRUSTED))
        return objection;
    if (*atoms > PATTERN_UNTRUSTED_ATOMS)
        return "its repeat counts are too large";
    return tree->refers_back ? "it has a back-reference" : NULL;
}

static pcre2_code *compile_code(const pattern_tree *tree, bool captures, size_t atoms)
{
    if (tree->refers_back || (captures && !pattern_captures_alike(tree)))
        return NULL;
    char *text = pattern_to_pcre(tree, captures, BACKTRACKING_WORK / (atoms + STEP_WORK));
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                                     PCRE2_ANCHORED | PCRE2_DOTALL | PCRE2_NO_AUTO_POSSESS,
                                     &(int){0}, &(size_t){0}, NULL);
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    free(text);
    return code;
}

static pq_status compile(pattern *made, const char *text, const pattern_tree *tree, unsigned flags,
                         pq_error *error)
{
    size_t atoms = 0;
    const char *objection = objection_to(tree, flags, &atoms);
    if (objection)
        return error_set(error, PQ_INVALID, "pattern \"%.200s\" is too complex%s: %s", text,
                         flags & PATTERN_UNTRUSTED ? " for a link" : "", objection);
    made->code = compile_code(tree, flags & PATTERN_CAPTURES, atoms);
    if (flags & PATTERN_UNTRUSTED)
        return made->code ? PQ_OK
                          : error_set(error, PQ_INVALID, "pattern \"%.200s\" is too large", text);
    pattern_longest_text(tree, made->needed, sizeof made->needed);
    int fault = regcomp(&made->regex, text,
                        REG_EXTENDED | (flags & PATTERN_CAPTURES ? 0 : REG_NOSUB) |
                            (flags & PATTERN_ANY_CASE ? REG_ICASE : 0));
    if ((made->has_regex = !fault))
        return PQ_OK;
    char cause[128];
    regerror(fault, &made->regex, cause, sizeof cause);
    return error_set(error, PQ_INVALID, "bad pattern \"%.200s\": %s", text, cause);
}

pq_status pattern_compile(const char *text, unsigned flags, pattern **compiled, pq_error *error)
{
    *compiled = NULL;
    if (!text || (!(flags & PATTERN_CAPTURES) && (!*text || strcmp(text, ".*") == 0)))
        return PQ_OK;
    int most = flags & PATTERN_UNTRUSTED ? PATTERN_UNTRUSTED_BYTES : BYTES_MAX;
    if (strlen(text) > (size_t)most)
        return error_set(error, PQ_INVALID, "pattern \"%.200s\" is longer than %d bytes", text,
                         most);
    const char *fault;
    pattern_tree *tree = pattern_parse(text, flags & PATTERN_ANY_CASE, &fault);
    if (!tree)
        return error_set(error, PQ_INVALID, "bad pattern \"%.200s\": %s", text, fault);
    pattern *made = calloc(1, sizeof *made);
    pq_status status = made ? compile(made, text, tree, flags, error)
                            : error_system(error, "cannot compile a pattern");
    free(tree);
    if (status == PQ_OK)
        *compiled = made;
    else
        pattern_free(made);
    return status;
}

void pattern_free(pattern *compiled)
{
    if (!compiled)
        return;
    if (compiled->has_regex)
        regfree(&compiled->regex);
    pcre2_code_free(compiled->code);
    free(compiled);
}

static pattern_verdict verdict_of(int result)
{
    return result >= 0                     ? PATTERN_YES
           : result == PCRE2_ERROR_NOMATCH ? PATTERN_NO
                                           : PATTERN_UNDECIDED;
}

/* The JIT is called directly, for speed. Some systems forbid it. */
static pattern_verdict backtrack(const pcre2_code *code, const char *subject,
                                 pcre2_match_data *found)
{
    size_t length = strlen(subject);
    int result = pcre2_jit_match(code, (PCRE2_SPTR)subject, length, 0, 0, found, NULL);
    if (result == PCRE2_ERROR_JIT_BADOPTION)
        result = pcre2_match(code, (PCRE2_SPTR)subject, length, 0, 0, found, NULL);
    return verdict_of(result);
}

/* The size of the workspace is the limit. */
static pattern_verdict pass_once(const pcre2_code *code, const char *subject,
                                 pcre2_match_data *found)
{
    int workspace[STATES_MAX * INTS_A_STATE];
    size_t length = strlen(subject);
    size_t states = (size_t)sqrt(ONE_PASS_WORK / ((double)length + 1));
    return verdict_of(pcre2_dfa_match(code, (PCRE2_SPTR)subject, length, 0, PCRE2_DFA_SHORTEST,
                                      found, NULL, workspace,
                                      MIN(states, STATES_MAX) * INTS_A_STATE));
}

/* Sets the first `count` groups if it matches. */
static pattern_verdict run(const pattern *compiled, const char *subject, size_t count,
                           regmatch_t *groups)
{
    /* Made afresh, this stays in the processor's cache; one for each of 1,000 rules does not. */
    pcre2_match_data *found =
        compiled->code ? pcre2_match_data_create((uint32_t)count + 1, NULL) : NULL;
    pattern_verdict verdict = found ? backtrack(compiled->code, subject, found) : PATTERN_UNDECIDED;
    if (verdict == PATTERN_UNDECIDED && found && !count)
        verdict = pass_once(compiled->code, subject, found);
    for (size_t i = 0; verdict == PATTERN_YES && i < count; i++) {
        const size_t *ends = pcre2_get_ovector_pointer(found) + 2 * (i + 1);
        groups[i] = (regmatch_t){(regoff_t)ends[0], (regoff_t)ends[1]};
    }
    pcre2_match_data_free(found);
    if (verdict == PATTERN_UNDECIDED && compiled->has_regex)
        verdict = regexec(&compiled->regex, subject, count, groups, 0) ? PATTERN_NO : PATTERN_YES;
    return verdict;
}

pattern_verdict pattern_judge(const pattern *compiled, const char *subject)
{
    return compiled ? run(compiled, subject, 0, NULL) : PATTERN_YES;
}

const char *pattern_needs(const pattern *compiled)
{
    return compiled ? compiled->needed : "";
}

bool pattern_matches(const pattern *compiled, const char *subject)
{
    return pattern_judge(compiled, subject) != PATTERN_NO;
}

bool pattern_capture(const pattern *compiled, const char *subject, size_t count, regmatch_t *groups)
{
    return !compiled || run(compiled, subject, count, groups) == PATTERN_YES;
}

/* Whether it has a ".", or a set such as [^/], that is not repeated without limit. */
static bool counts_bytes(const pattern_node *node)
{
    if (node->kind == NODE_BYTE)
        return node->bytes.bits[3] == UINT64_MAX;
    if (node->most == PATTERN_UNLIMITED && node->child->kind == NODE_BYTE)
        return false;
    const pattern_node *child = node->child;
    while (child && !counts_bytes(child))
        child = child->next;
    return child;
}

const char *pattern_doubt(const char *text)
{
    const char *at = text, *fault;
    while (at && *at && (uint8_t)*at < 128)
        at++;
    pattern_tree *tree =
        at && *at && text_is_utf8(text) ? pattern_parse(text, false, &fault) : NULL;
    bool doubtful = tree && counts_bytes(tree->nodes);
    free(tree);
    return doubtful ? "in a pattern, . and [^x] take one byte, and a character beyond ASCII has up "
                      "to four: write .+ for such a character, or \\. for a dot"
                    : NULL;
}
