#include "cli/ldm/ldm.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/units.h"
#include "product/feed.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define SECONDS_MAX (UINT64_C(1) << 40)

static const ldm_command *const commands[] = {
#define LDM_NAME(name) &name##_ldm,
#include "cli/ldm/names.def"
#undef LDM_NAME
};

const ldm_command *ldm_find(const char *program)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(basename(program), commands[i]->name) == 0)
            return commands[i];
    return NULL;
}

static int show_usage(const ldm_command *command, int status)
{
    fprintf(stderr, "Usage: %s [-v] [-x] [-l log] %s\n", command->name, command->usage);
    return status;
}

int ldm_run(const ldm_command *command, int argc, char **argv)
{
    if (!command->letters)
        return command->run(&(ldm_args){.operands = argv + 1, .count = argc - 1});
    ldm_args args = {0};
    char letters[64];
    bool helps = !strchr(command->letters, 'h');
    snprintf(letters, sizeof letters, "vxl:%s%s", command->letters, helps ? "h" : "");
    for (int letter; (letter = getopt(argc, argv, letters)) != -1;) {
        if (letter == '?')
            return show_usage(command, LDM_FAILED);
        if (letter == 'h' && helps)
            return show_usage(command, 0);
        args.flags[letter] = optarg ? optarg : "";
    }
    args.operands = argv + optind;
    args.count = argc - optind;
    if (command->most >= 0 && args.count > command->most)
        return show_usage(command, LDM_FAILED);
    ldm_level least = args.flags['x'] ? LDM_DEBUG : args.flags['v'] ? LDM_INFO : LDM_NOTE;
    if (!ldm_log_open(command->name, args.flags['l'], least))
        return LDM_FAILED;
    int status = command->run(&args);
    /* For pqmon, notifyme and a listing with pqcat, the log is the output. */
    return status || ldm_log_is_whole() ? status : LDM_FAILED;
}

int ldm_fail(const pq_error *error, int status)
{
    ldm_log(LDM_ERROR, "%s", error->message);
    return status;
}

bool ldm_number(const ldm_args *args, char letter, uint64_t *value)
{
    const char *text = args->flags[(int)letter];
    pq_error error;
    if (!text || parse_count(text, value, &error) == PQ_OK)
        return true;
    ldm_log(LDM_ERROR, "-%c: %s", letter, error.message);
    return false;
}

bool ldm_seconds(const ldm_args *args, char letter, int64_t *duration)
{
    uint64_t seconds = (uint64_t)(*duration / SECOND);
    bool valid = ldm_number(args, letter, &seconds);
    *duration = (int64_t)MIN(seconds, SECONDS_MAX) * SECOND;
    return valid;
}

bool ldm_offset(const ldm_args *args, int64_t *since)
{
    int64_t ago = 0, now = clock_wall();
    bool valid = ldm_seconds(args, 'o', &ago);
    if (args->flags['o'])
        *since = MAX(now - ago, 0);
    return valid;
}

bool ldm_selection(const ldm_args *args, selector **selection)
{
    const char *feeds = args->flags['f'], *wanted = args->flags['p'];
    pq_error error;
    *selection = NULL;
    if ((!feeds && !wanted) || selector_add(selection, feeds, wanted, NULL, 0, &error) == PQ_OK)
        return true;
    return ldm_fail(&error, false);
}

bool ldm_feed(const ldm_args *args, feed_name *feed, pq_info *info)
{
    pq_error error;
    if (feed_parse(args->flags['f'] ? args->flags['f'] : "EXP", feed, &error) != PQ_OK)
        return ldm_fail(&error, false);
    info->feed = feed->name;
    info->feed_mask = feed->mask;
    return true;
}

bool ldm_repeat_after(int64_t interval)
{
    fflush(stdout);
    int64_t end = clock_steady() + interval;
    for (int64_t left; !cli_stopped(NULL) && (left = end - clock_steady()) > 0;)
        poll(NULL, 0, (int)(MIN(left, SECOND) / MILLISECOND) + 1);
    return interval && !cli_stopped(NULL);
}
