/* Starting and stopping the relay. It keeps a lock on ldmd.pid, so a stale file misleads nobody. */
#include "base/io.h"
#include "cli/ldmadmin/admin.h"
#include "relay/supervisor/check_config.h"
#include "relay/worker/queue_claim.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define PID_FILE "ldmd.pid"

static bool is_ldmd(pid_t pid)
{
    char name[16];
    return strcmp(read_short_file(name, sizeof name, "/proc/%d/comm", pid), "ldmd\n") == 0;
}

static admin_server server_of_pid_file(void)
{
    int fd = open(PID_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return (admin_server){0};
    struct flock lock = {.l_type = F_WRLCK};
    char text[16] = "";
    bool locked = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid > 0;
    pid_t written = read(fd, text, sizeof text - 1) > 0 ? (pid_t)strtol(text, NULL, 10) : 0;
    close(fd);
    if (locked)
        return (admin_server){lock.l_pid, false};
    return is_ldmd(written) ? (admin_server){written, true} : (admin_server){0};
}

admin_server admin_find_server(const admin *self)
{
    admin_server server = server_of_pid_file();
    pid_t claimant = server.pid ? 0 : queue_claimant(self->queue);
    return claimant > 0 ? (admin_server){claimant, false} : server;
}

static int refuse_ldmd(pid_t pid)
{
    return admin_fail("LDM's own ldmd is running here (pid %d): stop it with LDM's ldmadmin", pid);
}

bool admin_is_stopped(const admin *self)
{
    admin_server server = admin_find_server(self);
    if (server.is_ldmd)
        refuse_ldmd(server.pid);
    else if (server.pid)
        log_error("the relay is running (pid %d): stop it first", server.pid);
    return !server.pid;
}

/* 0, after saying so, if ours is not running. */
static pid_t running_relay(const admin *self)
{
    admin_server server = admin_find_server(self);
    if (server.is_ldmd)
        refuse_ldmd(server.pid);
    else if (!server.pid)
        log_error("the relay is not running");
    return server.is_ldmd ? 0 : server.pid;
}

static int watch_process(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* The descriptor stays open in the relay, and its lock does not pass to the workers. */
static bool write_pid_file(void)
{
    int fd = open(PID_FILE, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    return fd >= 0 && fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 &&
           dprintf(fd, "%d\n", getpid()) > 0;
}

/* It keeps none of the caller's descriptors, or a pipe from ldmadmin would never end. */
static void become_relay(const admin *self)
{
    const char *log = self->home->log;
    bool verbose = self->args.flags['v'] || self->args.flags['x'];
    signal(SIGUSR1, SIG_IGN); /* which LDM's scripts send after rotating its log */
    signal(SIGUSR2, SIG_IGN);
    if (setsid() > 0 && freopen("/dev/null", "r", stdin) && log_to_file(log) &&
        dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) {
        closefrom(STDERR_FILENO + 1);
        char *program = realpath("/proc/self/exe", NULL);
        if (program && write_pid_file())
            execl(program, "pqrelay", "run", "--log", log, self->config,
                  verbose ? "--verbose" : NULL, NULL);
    }
    log_error("cannot start the relay with the log %s and " PID_FILE ": %s", log, strerror(errno));
    _exit(LDM_FAILED);
}

/* The relay says when it is ready as it does to systemd. */
static int open_notices(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        return -1;
    address.sun_path[0] = '@';
    setenv("NOTIFY_SOCKET", address.sun_path, 1);
    return fd;
}

static bool becomes_ready(int notices, pid_t relay)
{
    while (waitpid(relay, NULL, WNOHANG) == 0) {
        char notice[16] = "";
        if (poll(&(struct pollfd){notices, POLLIN, 0}, 1, 50) > 0 &&
            read(notices, notice, sizeof notice - 1) > 0 && strcmp(notice, "READY=1") == 0)
            return true;
    }
    return false;
}

static void show_log_from(const char *log, off_t start)
{
    char text[8192];
    int fd = open(log, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    ssize_t size = pread(fd, text, sizeof text, start);
    write_all(STDERR_FILENO, text, size > 0 ? (size_t)size : 0);
    close(fd);
}

static int launch(const admin *self)
{
    const ldm_home *home = self->home;
    if (!admin_make_folder_for(home->log) ||
        (home->log_rotate && !admin_rotate(home->log, home->log_count)))
        return LDM_FAILED;
    struct stat log = {0};
    stat(home->log, &log);
    puts("Starting the relay...");
    int notices = open_notices();
    pid_t relay = notices < 0 ? -1 : fork();
    if (relay < 0)
        return admin_fail("cannot start the relay: %s", strerror(errno));
    if (relay == 0)
        become_relay(self);
    if (becomes_ready(notices, relay))
        return 0;
    unlink(PID_FILE);
    show_log_from(home->log, log.st_size);
    return admin_fail("the relay did not start");
}

static config *checked_config(const admin *self)
{
    printf("Checking %s...\n", self->config);
    return check_config(self->config, &(findings){0});
}

static int start_with(const admin *self, const config *settings)
{
    pq_error error;
    if (self->args.flags['m'] || self->args.flags['M'])
        log_warn(
            "-m and -M are ignored: no product is dropped for its age, and 768 clients are served");
    if (!admin_is_stopped(self) || !admin_make_folder_for(settings->queue))
        return LDM_FAILED;
    return admin_take_over(settings, &error) == PQ_OK ? launch(self) : cli_fail(&error);
}

int admin_start(const admin *self)
{
    config *settings = checked_config(self);
    int status = settings ? start_with(self, settings) : LDM_FAILED;
    config_free(settings);
    return status;
}

int admin_stop(const admin *self)
{
    pid_t relay = running_relay(self);
    if (!relay)
        return LDM_FAILED;
    puts("Stopping the relay...");
    int process = watch_process(relay);
    if (process < 0 || kill(relay, SIGTERM) != 0 ||
        poll(&(struct pollfd){process, POLLIN, 0}, 1, -1) != 1)
        return admin_fail("cannot stop the relay (pid %d): %s", relay, strerror(errno));
    close(process);
    unlink(PID_FILE);
    return 0;
}

/* A mistake in the config leaves the relay running. */
int admin_restart(const admin *self)
{
    config *settings = checked_config(self);
    int status = settings && admin_stop(self) == 0 ? start_with(self, settings) : LDM_FAILED;
    config_free(settings);
    return status;
}

int admin_isrunning(const admin *self)
{
    return !admin_find_server(self).pid;
}

int admin_clean(const admin *self)
{
    if (!admin_is_stopped(self))
        return LDM_FAILED;
    if (unlink(PID_FILE) != 0 && errno != ENOENT)
        return admin_fail("cannot remove " PID_FILE ": %s", strerror(errno));
    return 0;
}

/* As in LDM, it is no failure that nothing runs. */
int admin_pqacthup(const admin *self)
{
    pid_t relay = running_relay(self);
    if (!relay)
        return admin_find_server(self).is_ldmd;
    config *settings = checked_config(self);
    int status = 0;
    if (!settings)
        status = admin_fail("the old rules stay in force");
    else if (kill(relay, SIGHUP) != 0)
        status = admin_fail("cannot signal the relay (pid %d): %s", relay, strerror(errno));
    config_free(settings);
    return status;
}
