/* A rule file, and an id to try it on: the first line is the id, and the rest the rules. Nothing
 * is run or written. The whole input also serves as a product's content. */
#include "fuzz.h"

#include "base/alloc.h"
#include "base/io.h"
#include "relay/rules/actions/framing.h"
#include "relay/rules/check.h"
#include "relay/rules/match/table.h"
#include "relay/rules/plan.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void compare_with_regexec(const rule *entry, const char *id)
{
    size_t count = entry->group_count;
    regmatch_t *groups = must_alloc(count + 1, sizeof *groups);
    regex_t regex;
    assert(regcomp(&regex, entry->pattern, REG_EXTENDED) == 0);
    assert(regexec(&regex, id, count, groups, 0) == 0);
    regfree(&regex);
    assert(memcmp(groups, entry->groups, count * sizeof *groups) == 0);
    free(groups);
}

static void write_out(const rule *entry, const plan *made, const pq_product *product)
{
    static framing bytes;
    struct iovec pieces[FRAMING_PIECES];
    size_t size = 0;
    framing_make(&bytes, entry->action, made->options, product);
    for (int count; (count = framing_next(&bytes, pieces));)
        while (count--)
            size += pieces[count].iov_len;
    assert(size <= bytes.head_size + product->info.size + bytes.tail_size);
}

static void try_rules(rule_table *table, const pq_product *product, bool ldm_words)
{
    plan made = {0};
    rule *const *matches;
    for (size_t i = 0, count = table_match(table, &product->info, &matches); i < count; i++) {
        const char *arguments = matches[i]->arguments;
        if (!matches[i]->otherwise && !matches[i]->trimmed && matches[i]->group_count)
            compare_with_regexec(matches[i], product->info.id);
        plan_match(&made, matches[i], &product->info, ldm_words);
        if (made.path && !made.refusal && !strchr(arguments, '.'))
            assert(!strstr(made.path, "/../") && strncmp(made.path, "../", 3) != 0);
        if (made.path && !made.refusal && !strchr(arguments, '/'))
            assert(made.path[0] != '/');
        write_out(matches[i], &made, product);
    }
    plan_free(&made);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *rules = memchr(data, '\n', size);
    if (!rules || rules - data > PQ_ID_MAX)
        return 0;
    char *id = must_format("%.*s", (int)(rules - data), (const char *)data);
    int fd = memfd_create("rules", 0);
    write_all(fd, rules, size - (size_t)(rules - data));
    char *path = must_format("/proc/self/fd/%d", fd);
    bool ldm_words = size % 2;
    rule_table *table = rules_check_and_load(path, ldm_words, &(findings){.quiet = true});
    pq_info info = {.id = id, .feed = "", .origin = "host", .size = size, .feed_mask = FEED_ANY};
    if (table)
        try_rules(table, &(pq_product){.info = info, .content = data}, ldm_words);
    table_free(table);
    close(fd);
    free(path);
    free(id);
    return 0;
}
