/* Picks the verb, and finds the home's config and queue for it. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "cli/ldmadmin/admin.h"
#include "relay/common/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct verb {
    const char *name, *letters, *usage, *summary;
    admin_verb *run;
    bool locks; /* against another ldmadmin, LDM's too */
} verb;

static admin_verb usage, status;

#define START "vxm:o:M:q:", "[-v] [-o offset] [-q queue] [conf]"

static const verb verbs[] = {
    {"start", START, "start the relay", admin_start, true},
    {"stop", "", "", "stop it", admin_stop, true},
    {"restart", START, "stop it, and start it", admin_restart, true},
    {"isrunning", "", "", "exit 0 if it is running", admin_isrunning, false},
    {"status", "", "", "show whether data is flowing, and why not", status, false},
    {"watch", "f:p:", "[-f feed] [-p pattern]", "list new products", admin_watch, false},
    {"pqactcheck", "p:", "[-p rules] [conf]", "check the rule files", admin_pqactcheck, false},
    {"pqactHUP", "", "", "reload the rules and the config", admin_pqacthup, false},
    {"mkqueue", "vxcfq:", "[-c] [-q queue]", "make the queue", admin_mkqueue, true},
    {"delqueue", "q:", "[-q queue]", "delete the queue", admin_delqueue, true},
    {"queuecheck", "", "", "check the queue", admin_queuecheck, false},
    {"clean", "", "", "remove a stale pid file", admin_clean, true},
    {"scour", "d", "[-d]", "delete old files", admin_scour, false},
    {"check", "", "", "isrunning, and the next three", admin_check, false},
    {"checktime", "", "", "check the clock", admin_checktime, false},
    {"checkinsertion", "", "", "check that products come", admin_checkinsertion, false},
    {"vetqueuesize", "", "", "check how long they stay", admin_vetqueuesize, false},
    {"newlog", "n:l:", "[-n count] [-l file]", "rotate the log", admin_newlog, false},
    {"log", "", "", "page through the log", admin_log, false},
    {"tail", "", "", "follow the log", admin_tail, false},
    {"printmetrics", "", "", "print a line of figures", admin_printmetrics, false},
    {"addmetrics", "", "", "add one to the metrics file", admin_addmetrics, false},
    {"newmetrics", "", "", "rotate that file", admin_newmetrics, false},
    {"plotmetrics", "b:e:o:", "[-b begin] [-e end] [-o template]", "run LDM's plotMetrics",
     admin_plotmetrics, false},
    {"updategempaktables", "", "", "run LDM's updateGempakTables", admin_updategempaktables, false},
    {"config", "", "", "print the settings", admin_config, false},
    {"showsettings", "", "", "the same", admin_config, false},
    {"usage", "", "", "print this", usage, false},
};

static void list_verbs(FILE *to)
{
    fputs("Usage: ldmadmin VERB [OPTION]...\n\nRuns an LDM home with pqrelay.\n\nVerbs:\n", to);
    for (const verb *each = verbs; each < verbs + COUNT_OF(verbs); each++)
        fprintf(to, "  %s %-*s  %s\n", each->name, 44 - (int)strlen(each->name), each->usage,
                each->summary);
}

static int usage(const admin *self)
{
    (void)self;
    list_verbs(stdout);
    return 0;
}

static int status(const admin *self)
{
    char *path = must_copy(self->config);
    int outcome = cli_run(&status_command, 2, (char *[]){"status", path, NULL});
    free(path);
    return outcome;
}

static bool parse(const verb *chosen, const ldm_args *words, ldm_args *args)
{
    int letter;
    while ((letter = getopt(words->count, words->operands, chosen->letters)) != -1 && letter != '?')
        args->flags[letter] = optarg ? optarg : "";
    args->operands = words->operands + optind;
    args->count = words->count - optind;
    if (letter == -1 && args->count <= (strstr(chosen->usage, "[conf]") ? 1 : 0))
        return true;
    fprintf(stderr, "Usage: ldmadmin %s %s\n", chosen->name, chosen->usage);
    return false;
}

/* What the relay starts finds our names first, and then the site's programs, even under cron. */
static void set_search_path(const ldm_home *home)
{
    const char *usual = getenv("PATH");
    char *ours =
        strchr(program_invocation_name, '/') ? path_folder_of(program_invocation_name) : NULL;
    char *path = must_format("%s%s%s/util:%s:%s/bin", ours ? ours : "", ours ? ":" : "",
                             home->folder, usual ? usual : "/usr/bin:/bin", home->folder);
    setenv("PATH", path, 1);
    free(path);
    free(ours);
}

static void set_or_clear(const char *variable, const char *value)
{
    if (value)
        setenv(variable, value, 1);
    else
        unsetenv(variable);
}

static int run_with_config(const verb *chosen, admin *self)
{
    setenv(HOME_CONFIG_VARIABLE, self->config, 1);
    set_or_clear(HOME_QUEUE_VARIABLE, self->args.flags['q']);
    set_or_clear(HOME_OFFSET_VARIABLE, chosen->locks ? self->args.flags['o'] : NULL);
    config *settings = config_read(self->config, &(findings){.quiet = true});
    self->queue = settings->queue;
    self->limits = settings->limits;
    int outcome = chosen->run(self);
    config_free(settings);
    return outcome;
}

static int run_in_home(const verb *chosen, admin *self)
{
    const ldm_home *home = self->home;
    set_search_path(home);
    setenv("LDMHOME", home->folder, 1);
    if (chdir(home->folder) != 0)
        return admin_fail("cannot enter the home %s: %s", home->folder, strerror(errno));
    int lock = chosen->locks ? open(".ldmadmin.lck", O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (chosen->locks && (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) != 0))
        return admin_fail("cannot lock %s/.ldmadmin.lck: %s", home->folder,
                          errno == EWOULDBLOCK ? "another ldmadmin is at work" : strerror(errno));
    char *path = path_resolve(home->folder, self->args.count ? *self->args.operands : home->config);
    self->config = path;
    int outcome = run_with_config(chosen, self);
    free(path);
    return outcome;
}

static int run(const ldm_args *words)
{
    const char *name = words->count ? *words->operands : "usage";
    const verb *chosen = verbs;
    while (chosen < verbs + COUNT_OF(verbs) && strcmp(chosen->name, name) != 0)
        chosen++;
    if (!strcmp(name, "usage") || !strcmp(name, "-h") || !strcmp(name, "--help"))
        return usage(NULL);
    if (chosen == verbs + COUNT_OF(verbs)) {
        log_error("ldmadmin has no verb \"%s\"", name);
        list_verbs(stderr);
        return LDM_FAILED;
    }
    admin self = {0};
    ldm_home *home;
    pq_error error;
    if (!parse(chosen, words, &self.args))
        return LDM_FAILED;
    if (home_open(&home, &error) != PQ_OK)
        return cli_fail(&error);
    self.home = home;
    setvbuf(stdout, NULL, _IOLBF, 0);
    int outcome = run_in_home(chosen, &self);
    home_free(home);
    return outcome;
}

const ldm_command ldmadmin_ldm = {"ldmadmin", NULL, NULL, -1, run};
