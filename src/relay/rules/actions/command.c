#include "relay/rules/actions/actions.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/units.h"

#include <errno.h>

/* How long a command that is finishing gets, before a decoder is closed to make room instead. */
#define FINISHING_PATIENCE SECOND

/* Waits for a place below the cap. NULL: none came. */
static child *make_room(stage *scene)
{
    children *family = scene->family;
    int64_t began = clock_steady(), deadline = began + scene->timeout;
    bool closed_one = false, ended_one = false;
    children_tend(family);
    while (!children_vacancy(family)) {
        child *decoder = children_oldest(family, true), *finishing = children_oldest(family, false);
        bool patient =
            finishing && clock_steady() - began < MIN(FINISHING_PATIENCE, scene->timeout / 2);
        if (decoder && !closed_one && !patient) {
            child_close_input(decoder);
            closed_one = true;
        }
        if (stage_wait(scene, -1, deadline))
            continue;
        if (stage_must_stop(scene) || ended_one || !(finishing = children_oldest(family, false)))
            return NULL;
        host_fail(scene->host,
                  "%s timed out: it is still running after %s and its place is needed, so it is "
                  "ended; if it is only slow, raise children= or timeout=",
                  finishing->name, show_duration(clock_steady() - finishing->used).text);
        child_end(family, finishing);
        ended_one = true;
        deadline = finishing->kill_at + scene->timeout;
    }
    return children_vacancy(family);
}

/* Whether retry= applies to the action in hand. Not at start-up, which has no sequence number. */
static bool is_awaited(const stage *scene, const rule *entry, const pq_product *product)
{
    return scene->retry && product->seq &&
           (entry->action == ACTION_EXEC || scene->planned.options & OPTION_CLOSE);
}

static outcome start(stage *scene, const rule *entry, const pq_product *product, child **started)
{
    char *const *command = scene->planned.command;
    bool awaited = is_awaited(scene, entry, product);
    outcome failed = awaited ? OUTCOME_RETRY : OUTCOME_FAILED;
    *started = make_room(scene);
    if (!*started) {
        error_fill(&scene->trouble, PQ_BUSY, "no room for %.300s: other commands will not end",
                   command[0]);
        return stage_must_stop(scene) ? OUTCOME_STOPPED : failed;
    }
    launch what = {entry,  command, &product->info, scene->directory, action_is_pipe(entry->action),
                   awaited};
    if (child_start(*started, &what))
        return OUTCOME_DONE;
    error_fill_system(&scene->trouble, "cannot run %.300s", command[0]);
    bool can_clear = errno == EAGAIN || errno == ENOMEM || errno == EMFILE || errno == ENFILE;
    return can_clear ? OUTCOME_BLOCKED : failed;
}

/* Rules share a process if they have the same action and words, options included. */
static uint64_t key_of(const words *expanded, rule_action action)
{
    const char *first = expanded->list[0], *last = expanded->list[expanded->count - 1];
    return checksum_seeded(first, (size_t)(strchr(last, '\0') - first), action);
}

static outcome give_up_on(stage *scene, child *command, const char *symptom)
{
    child_end(scene->family, command);
    if (stage_must_stop(scene))
        return OUTCOME_STOPPED;
    error_fill(&scene->trouble, PQ_BUSY,
               "%s timed out: %s %s, so it is ended (if it is only slow, raise timeout=)",
               command->name, symptom, show_duration(scene->timeout).text);
    return command->awaited ? OUTCOME_RETRY : OUTCOME_FAILED;
}

/* False if it is still running. */
static bool wait_for(stage *scene, const child *command)
{
    int64_t deadline = clock_steady() + scene->timeout;
    while (command->pid && stage_wait(scene, -1, deadline))
        continue;
    return !command->pid;
}

static outcome await_status(stage *scene, child *command)
{
    if (!wait_for(scene, command))
        return give_up_on(scene, command, "it is still running after");
    return child_succeeded(command, &scene->trouble) ? OUTCOME_DONE : OUTCOME_RETRY;
}

/* After a write to it, which it took whole or not. */
static outcome conclude_pipe(stage *scene, child *decoder, const pq_product *product, bool taken)
{
    outcome result = decoder->awaited ? await_status(scene, decoder) : OUTCOME_DONE;
    if (taken && !decoder->awaited)
        child_hand(decoder, product);
    if (taken || result != OUTCOME_DONE)
        return result;
    error_fill(&scene->trouble, PQ_SYSTEM, "%s closed its input before the end", decoder->name);
    return OUTCOME_FAILED;
}

outcome act_pipe(stage *scene, const rule *entry, const pq_product *product)
{
    const plan *planned = &scene->planned;
    if (!record_make(&scene->bytes, entry->action, planned->options, product)) {
        error_fill(&scene->trouble, PQ_TOO_BIG, RECORD_TOO_BIG);
        return OUTCOME_FAILED;
    }
    uint64_t key = key_of(&planned->expanded, entry->action), written;
    for (child *decoder = children_find(scene->family, key);; decoder = NULL) {
        bool reused = decoder;
        outcome started = reused ? OUTCOME_DONE : start(scene, entry, product, &decoder);
        if (started != OUTCOME_DONE)
            return started;
        decoder->key = key;
        bool taken = stage_write(scene, &decoder->input, &written);
        if (!taken && errno == ETIMEDOUT)
            return give_up_on(scene, decoder, "it read nothing for");
        decoder->used = clock_steady();
        if (!taken || planned->options & OPTION_CLOSE)
            child_close_input(decoder);
        if (taken || !reused)
            return conclude_pipe(scene, decoder, product, taken);
    }
}

outcome act_exec(stage *scene, const rule *entry, const pq_product *product)
{
    child *command;
    outcome started = start(scene, entry, product, &command);
    if (started != OUTCOME_DONE)
        return started;
    if (command->awaited)
        return await_status(scene, command);
    child_hand(command, product);
    if (scene->planned.options & OPTION_WAIT && !wait_for(scene, command) &&
        !stage_must_stop(scene))
        host_fail(scene->host,
                  "%s timed out: it is still running after %s, and the rules go on without it; "
                  "if it is only slow, raise timeout=",
                  command->name, show_duration(scene->timeout).text);
    return OUTCOME_DONE;
}

/* False if some are left. */
static bool wait_for_all(stage *scene, int64_t patience)
{
    int64_t deadline = clock_steady() + patience;
    for (unsigned living, before = 0; (living = children_count(scene->family)); before = living) {
        if (living != before)
            deadline = clock_steady() + patience;
        if (!stage_wait(scene, -1, deadline))
            return false;
    }
    return true;
}

void act_finish(stage *scene)
{
    children_close_inputs(scene->family);
    if (wait_for_all(scene, scene->timeout) || stage_must_stop(scene))
        return;
    for (child *late; (late = children_oldest(scene->family, false));
         child_end(scene->family, late))
        host_fail(scene->host,
                  "%s timed out: it is still running %s after the last product, so it is ended; "
                  "if it is only slow, raise the time-out",
                  late->name, show_duration(scene->timeout).text);
    wait_for_all(scene, STOP_GRACE);
}
