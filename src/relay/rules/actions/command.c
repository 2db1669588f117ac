#include "relay/rules/actions/actions.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/units.h"

#include <errno.h>

/* How long a command that is finishing gets, before a decoder is closed to make room instead. */
#define FINISHING_PATIENCE SECOND

/* Waits for a place below the cap. NULL: none came. */
static child *make_room(action_context *shared)
{
    children *running = shared->running;
    int64_t began = clock_steady(), deadline = began + shared->timeout;
    bool closed_one = false, ended_one = false;
    children_tend(running);
    while (!children_vacancy(running)) {
        child *decoder = children_oldest(running, true),
              *finishing = children_oldest(running, false);
        bool patient =
            finishing && clock_steady() - began < MIN(FINISHING_PATIENCE, shared->timeout / 2);
        if (decoder && !closed_one && !patient) {
            child_close_input(decoder);
            closed_one = true;
        }
        if (context_wait(shared, -1, deadline))
            continue;
        if (context_must_stop(shared) || ended_one ||
            !(finishing = children_oldest(running, false)))
            return NULL;
        runner_fail(shared->env,
                    "%s timed out: it is still running after %s and its place is needed, so it is "
                    "ended; if it is only slow, raise children= or timeout=",
                    finishing->name, show_duration(clock_steady() - finishing->used).text);
        child_end(running, finishing);
        ended_one = true;
        deadline = finishing->kill_at + shared->timeout;
    }
    return children_vacancy(running);
}

/* Whether retry= applies to the action in hand. Not at start-up, which has no sequence number. */
static bool is_awaited(const action_context *shared, const rule *entry, const pq_product *product)
{
    return shared->retry && product->seq &&
           (entry->action == ACTION_EXEC || shared->planned.options & OPTION_CLOSE);
}

static outcome start(action_context *shared, const rule *entry, const pq_product *product,
                     mode_t denied, child **started)
{
    char *const *command = shared->planned.command;
    bool awaited = is_awaited(shared, entry, product);
    outcome failed = awaited ? OUTCOME_RETRY : OUTCOME_FAILED;
    *started = make_room(shared);
    if (!*started) {
        error_fill(&shared->trouble, PQ_BUSY, "no room for %.300s: other commands will not end",
                   command[0]);
        return context_must_stop(shared) ? OUTCOME_STOPPED : failed;
    }
    launch what = {
        entry,   command, &product->info, shared->directory, action_is_pipe(entry->action),
        awaited, denied};
    if (child_start(*started, &what))
        return OUTCOME_DONE;
    error_fill_system(&shared->trouble, "cannot run %.300s", command[0]);
    bool can_clear = errno == EAGAIN || errno == ENOMEM || errno == EMFILE || errno == ENFILE;
    return can_clear ? OUTCOME_BLOCKED : failed;
}

/* Rules share a process if they have the same action and words, options included. */
static uint64_t key_of(const words *expanded, rule_action action)
{
    const char *first = expanded->list[0], *last = expanded->list[expanded->count - 1];
    return checksum_seeded(first, (size_t)(strchr(last, '\0') - first), action);
}

static outcome give_up_on(action_context *shared, child *command, const char *symptom)
{
    child_end(shared->running, command);
    if (context_must_stop(shared))
        return OUTCOME_STOPPED;
    error_fill(&shared->trouble, PQ_BUSY,
               "%s timed out: %s %s, so it is ended (if it is only slow, raise timeout=)",
               command->name, symptom, show_duration(shared->timeout).text);
    return command->awaited ? OUTCOME_RETRY : OUTCOME_FAILED;
}

/* False if it is still running. */
static bool wait_for(action_context *shared, const child *command)
{
    int64_t deadline = clock_steady() + shared->timeout;
    while (command->pid && context_wait(shared, -1, deadline))
        continue;
    return !command->pid;
}

static outcome await_status(action_context *shared, child *command)
{
    if (!wait_for(shared, command))
        return give_up_on(shared, command, "it is still running after");
    return child_succeeded(command, &shared->trouble) ? OUTCOME_DONE : OUTCOME_RETRY;
}

/* After a write to it, which it took whole or not. */
static outcome conclude_pipe(action_context *shared, child *decoder, const pq_product *product,
                             bool taken)
{
    outcome result = decoder->awaited ? await_status(shared, decoder) : OUTCOME_DONE;
    if (taken && !decoder->awaited)
        child_hand(decoder, product);
    if ((taken && !(decoder->awaited && decoder->left_input)) || result != OUTCOME_DONE)
        return result;
    error_fill(&shared->trouble, PQ_SYSTEM, "%s closed its input before the end", decoder->name);
    return OUTCOME_FAILED;
}

/* The running decoder for these words, if its umask is fit for the product. One that is too open
 * gets to finish, and its umask is added to *denied, so that the next is fit for both. */
static child *find_decoder(action_context *shared, uint64_t key, mode_t *denied)
{
    child *decoder = children_find(shared->running, key);
    if (!decoder || !(*denied & 066 & ~decoder->umask))
        return decoder;
    *denied |= decoder->umask;
    child_close_input(decoder);
    wait_for(shared, decoder);
    return NULL;
}

outcome act_pipe(action_context *shared, const rule *entry, const pq_product *product)
{
    const plan *planned = &shared->planned;
    if (!framing_make(&shared->bytes, entry->action, planned->options, product)) {
        error_fill(&shared->trouble, PQ_TOO_BIG, FRAMING_TOO_BIG);
        return OUTCOME_FAILED;
    }
    uint64_t key = key_of(&planned->expanded, entry->action);
    mode_t denied = source_umask(&product->info);
    for (child *decoder = find_decoder(shared, key, &denied);; decoder = NULL) {
        bool reused = decoder;
        outcome started = reused ? OUTCOME_DONE : start(shared, entry, product, denied, &decoder);
        if (started != OUTCOME_DONE)
            return started;
        decoder->key = key;
        bool taken = context_write(shared, &decoder->input, &decoder->unfinished);
        if (!taken && errno == ETIMEDOUT)
            return give_up_on(shared, decoder, "it read nothing for");
        decoder->used = clock_steady();
        decoder->unfinished = taken ? 0 : decoder->unfinished;
        if (!taken || planned->options & OPTION_CLOSE)
            child_close_input(decoder);
        if (taken || !reused)
            return conclude_pipe(shared, decoder, product, taken);
    }
}

outcome act_exec(action_context *shared, const rule *entry, const pq_product *product)
{
    child *command;
    outcome started = start(shared, entry, product, source_umask(&product->info), &command);
    if (started != OUTCOME_DONE)
        return started;
    if (command->awaited)
        return await_status(shared, command);
    child_hand(command, product);
    if (shared->planned.options & OPTION_WAIT && !wait_for(shared, command) &&
        !context_must_stop(shared))
        runner_fail(shared->env,
                    "%s timed out: it is still running after %s, and the rules go on without it; "
                    "if it is only slow, raise timeout=",
                    command->name, show_duration(shared->timeout).text);
    return OUTCOME_DONE;
}

/* False if some are left. */
static bool wait_for_all(action_context *shared, int64_t patience)
{
    int64_t deadline = clock_steady() + patience;
    for (unsigned living, before = 0; (living = children_count(shared->running)); before = living) {
        if (living != before)
            deadline = clock_steady() + patience;
        if (!context_wait(shared, -1, deadline))
            return false;
    }
    return true;
}

void act_finish(action_context *shared)
{
    children_close_inputs(shared->running);
    if (wait_for_all(shared, shared->timeout) || context_must_stop(shared))
        return;
    for (child *late; (late = children_oldest(shared->running, false));
         child_end(shared->running, late))
        runner_fail(shared->env,
                    "%s timed out: it is still running %s after the last product, so it is ended; "
                    "if it is only slow, raise the time-out",
                    late->name, show_duration(shared->timeout).text);
    wait_for_all(shared, STOP_GRACE);
}
