"""Queues and archives on file systems that differ from a roomy local ext4, and on shared ones."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest
from harness import listing, tree, until, worker_of
from links import make_files, noise, upstream
from mocks import preloading

# Lists syncs and renames in $TEST_CALLS. The other variables choose what is pretended.
DISK = r"""
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>
static void note(const char *call, int fd, const char *name) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    readlink(link, path, sizeof path - 1);
    int log = open(getenv("TEST_CALLS"), O_WRONLY | O_CREAT | O_APPEND, 0600);
    dprintf(log, "%s %s%s%s\n", call, path, *name ? "/" : "", name);
    close(log);
}
int fstatfs(int fd, struct statfs *system) {
    int result = REAL(fstatfs)(fd, system);
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISDIR(file.st_mode))
        system->f_type = strtol(getenv("TEST_TYPE"), NULL, 16);
    return result;
}
int uname(struct utsname *kernel) {
    int result = REAL(uname)(kernel);
    strcpy(kernel->release, getenv("TEST_KERNEL"));
    return result;
}
int fsync(int fd) {
    struct stat file;
    fstat(fd, &file);
    note("fsync", fd, "");
    errno = S_ISDIR(file.st_mode) ? EINVAL : EIO;
    if (S_ISDIR(file.st_mode))
        return getenv("TEST_NO_FOLDER_SYNC") ? -1 : 0;
    return access("failing", F_OK) == 0 ? -1 : 0;
}
int syncfs(int fd) { note("syncfs", fd, ""); return 0; }
int renameat2(int from, const char *old, int to, const char *new, unsigned flags) {
    note("rename", from, old);
    return REAL(renameat2)(from, old, to, new, flags);
}
"""
NO_TMPFILE = r"""
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>
int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    errno = EOPNOTSUPP;
    return (flags & O_TMPFILE) == O_TMPFILE ? -1 : REAL(open)(path, flags, va_arg(rest, int));
}
int fsync(int fd) { return getenv("TEST_KILL") ? raise(SIGKILL) : REAL(fsync)(fd); }
"""
EXT4, FUSE, LUSTRE, ZFS = "ef53", "65735546", "bd00bd0", "2fc12fc1"


def pretending(site, kind, kernel="6.1.0", **more):
    given = {"TEST_CALLS": str(site.folder / "calls"), "TEST_TYPE": kind, "TEST_KERNEL": kernel}
    return preloading(site, DISK) | given | more


def calls(site):
    return [tuple(line.split(" ", 1)) for line in (site.folder / "calls").read_text().splitlines()]


def with_backlog(site, count):
    """A stopped relay with products that its STORE has yet to file, and their source."""
    (site.folder / "archive").mkdir()
    relay = upstream(site, lines=f'STORE ANY ".*" {site.folder}/archive')
    relay.stop()
    source, _ = make_files(site, "f", count, 100)
    site.run("insert", "-q", relay.queue, "-p", "night/1", source)
    return relay, source


def is_filed(relay):
    return not any(hold["bytes"] for hold in relay.status()["holds"])


@pytest.mark.parametrize(
    "kind, kernel, way",
    [
        (FUSE, "6.1.0", "store"),
        (LUSTRE, "6.1.0", "get"),
        (ZFS, "6.1.0", "store"),
        (EXT4, "4.18.0", "store"),
    ],
)
def test_where_syncfs_cannot_be_trusted_each_file_is_synced_before_it_is_named(
    site, kind, kernel, way
):
    relay, source = with_backlog(site, 300)
    folder = site.folder / ("archive" if way == "store" else "fetched")
    if way == "store":
        relay.start(env=pretending(site, kind, kernel))
        until(lambda: is_filed(relay))
    else:
        site.run("get", relay.start().at, folder, env=pretending(site, kind, kernel))
    assert tree(folder / "night/1") == tree(source)
    made = calls(site)
    renames = [at for at, (call, _) in enumerate(made) if call == "rename"]
    assert len(renames) == 300 and all(("fsync", made[at][1]) in made[:at] for at in renames)
    for changed in folder, folder / "night", folder / "night/1":
        assert ("fsync", str(changed.resolve())) in made[renames[-1] :]


def test_where_syncfs_serves_a_backlog_is_synced_as_a_whole(site):
    relay, _ = with_backlog(site, 300)
    relay.start(env=pretending(site, EXT4, "5.10.0"))
    until(lambda: is_filed(relay))
    made = [call for call, _ in calls(site)]
    assert "syncfs" in made and made.count("fsync") < made.count("rename") == 300


def test_a_failed_sync_keeps_the_hold_but_a_folder_that_has_no_sync_does_not(site):
    relay, source = with_backlog(site, 30)
    (site.folder / "failing").touch()
    relay.start(env=pretending(site, FUSE, TEST_NO_FOLDER_SYNC="1"))
    until(lambda: "Input/output error" in (worker_of(relay, "store")["last_error"] or ""))
    assert not is_filed(relay) and not list((site.folder / "archive").rglob("f*"))
    (site.folder / "failing").unlink()
    until(lambda: is_filed(relay))
    assert tree(site.folder / "archive/night/1") == tree(source)


def unfinished(folder):
    return set(folder.glob(".pqrelay-*"))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_two_gets_into_one_folder_never_name_each_others_file(site, ending):
    relay, folder, content = upstream(site), site.folder / "in", noise(3_000_000)
    relay.insert("scan", content)
    first = site.spawn("get", "--rate", "2MB", relay.at, folder)
    firsts = until(lambda: unfinished(folder))
    first.send_signal(signal.SIGSTOP)
    second = site.spawn("get", "--rate", "200kB", relay.at, folder)
    until(lambda: unfinished(folder) > firsts, "a temporary file of its own")
    second.send_signal(ending)
    second.wait()
    first.send_signal(signal.SIGCONT)
    assert first.wait() == 0 and (folder / "scan").read_bytes() == content


def test_a_get_removes_what_killed_ones_left_and_no_living_ones_file(site):
    relay, folder = upstream(site), site.folder / "in"
    relay.insert("scan", noise(3_000_000))
    gets = []
    for count in 1, 2, 3:
        gets.append(site.spawn("get", "--rate", "200kB", relay.at, folder))
        until(lambda count=count: len(unfinished(folder)) == count)
        gets[-1].send_signal(signal.SIGSTOP)
    if not os.listxattr(folder):
        pytest.skip("no extended attributes here")
    for left, killed in (1, gets[:2]), (0, gets[2:]):
        for one in killed:
            one.kill()
            one.wait()
        site.run("get", "-p", "other", relay.at, folder)
        assert len(unfinished(folder)) == left


def test_a_get_replaces_what_a_killed_one_left(site):
    relay, folder = upstream(site), site.folder / "in"
    relay.insert("scan", noise(3_000_000))
    killed = site.spawn("get", "--rate", "200kB", relay.at, folder)
    until(lambda: unfinished(folder))
    killed.kill()
    killed.wait()
    site.run("get", relay.at, folder)
    assert os.listdir(folder) == ["scan"]


STOP_BEFORE_RENAME = r"""
#include <signal.h>
#include <stdio.h>
int renameat2(int from, const char *old, int to, const char *new, unsigned flags) {
    raise(SIGSTOP);
    return REAL(renameat2)(from, old, to, new, flags);
}
"""


def test_two_stores_on_one_path_never_take_each_others_file(site):
    archive = site.folder / "archive"
    archive.mkdir()
    a, b = (site.relay(name, f'STORE ANY ".*" {archive}') for name in "ab")
    a.start().stop()
    a.insert("scan", b"content")
    shutil.copy(a.queue, b.queue)
    a.start(env=preloading(site, STOP_BEFORE_RENAME))
    waiting = until(lambda: unfinished(archive))
    b.start()
    until(lambda: is_filed(b))
    assert unfinished(archive) == waiting and (archive / "scan").read_bytes() == b"content"


def test_two_stores_share_a_manifest(site):
    archive = site.folder / "archive"
    archive.mkdir()
    lines = f'STORE ANY ".*" {archive} manifest={site.folder}/sums'
    relays = [site.relay(name, lines).start() for name in "ab"]
    for version in range(5):
        inserts = []
        for relay in relays:
            folder, _ = make_files(site, f"{relay.name}{version}", 60, 10)
            (folder / relay.name).write_text(str(version))
            inserts.append(("insert", "-q", relay.queue, folder))
        assert not any(process.wait() for process in [site.spawn(*words) for words in inserts])
    until(lambda: all(map(is_filed, relays)))
    report = site.run("--strict", "-c", site.folder / "sums", program="sha256sum", cwd=archive).out
    assert report.count(": OK\n") == len(listing(archive)) == 602


def test_holes_and_nanoseconds_are_kept(site):
    source, archive = site.folder / "out", site.folder / "archive"
    source.mkdir()
    archive.mkdir()
    for name, offsets in ("middle", [5_000_001]), ("ends", [0, (12 << 20) - 5000]), ("void", []):
        with (source / name).open("wb") as file:
            file.truncate(12 << 20)
            for offset in offsets:
                os.pwrite(file.fileno(), noise(5000), offset)
    (source / "dense").write_bytes(bytes(1 << 20))
    for number, path in enumerate(source.iterdir()):
        os.utime(path, ns=(0, (-1) ** number * 1_234_567_890_123_456_089))
    lines = f'WATCH a.b {source} settle=100ms\nSTORE ANY ".*" {archive}'
    relay = upstream(site, lines=lines, queue="size=64M")
    until(lambda: len(relay.ids()) == 4 and is_filed(relay))
    site.run("get", relay.at, "fetched")
    for folder in archive, site.folder / "fetched":
        assert tree(folder) == tree(source)
        for path in source.iterdir():
            original, copy = path.stat(), (folder / path.name).stat()
            assert copy.st_mtime_ns == original.st_mtime_ns
            assert abs(copy.st_blocks - original.st_blocks) < 256


def test_a_queue_needs_no_unnamed_files(site):
    environment = preloading(site, NO_TMPFILE)
    queue = site.folder / "disk/queue"
    queue.parent.mkdir()
    site.run("create", "-q", queue, "-s", "1M", env=environment | {"TEST_KILL": "1"}, status=-9)
    assert not queue.exists() and os.listdir(queue.parent)
    site.run("create", "-q", queue, "-s", "1000T", env=environment, status=None)
    for words in "create -s 1M", "create -c -s 2M", "resize -s 32M":
        site.run(*words.split(), "-q", queue, env=environment)
        assert os.listdir(queue.parent) == ["queue"]
    site.run("insert", "-q", queue, "-", input=bytes(9 << 20), env=environment)
    assert site.run("cat", "-q", queue).stdout == bytes(9 << 20)
    assert os.listdir(queue.parent) == ["queue"] and queue.stat().st_mode & 0o007 == 0


@contextlib.contextmanager
def disk(site, kind, megabytes):
    image, folder = site.folder / "image", site.folder / "disk"
    folder.mkdir()
    with image.open("wb") as file:
        file.truncate(megabytes << 20)
    if os.geteuid() or not shutil.which(f"mkfs.{kind}"):
        pytest.skip(f"this needs root and mkfs.{kind}")
    site.run("-q", image, program=f"mkfs.{kind}")
    if site.run("-o", "loop", image, folder, program="mount", status=None).returncode:
        pytest.skip(f"cannot mount {kind}")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill_up(site, folder):
    for size in 16 << 20, 1 << 20, 4096:
        with (folder / f"filler-{size}").open("wb") as file, contextlib.suppress(OSError):
            for offset in range(0, 1 << 30, size):
                os.posix_fallocate(file.fileno(), offset, size)


def use_all_of(site, queue):
    site.run("insert", "-q", queue, "--chunk", "8000", "-", input=noise(6 << 20))
    site.run("verify", "-q", queue)


@pytest.mark.parametrize(
    "kind, megabytes, flag", [("xfs", 300, "--reflink=always"), ("ext4", 32, "--sparse=always")]
)
def test_a_copied_queue_gets_blocks_of_its_own_or_says_why_not(site, kind, megabytes, flag):
    with disk(site, kind, megabytes) as folder:
        site.run("create", "-q", folder / "queue", "-s", "4M")
        site.run("insert", "-q", folder / "queue", "-", input=noise(2 << 20))
        for name in "early", "late":
            site.run(flag, folder / "queue", folder / name, program="cp")
        site.run("stat", "-q", folder / "early")
        fill_up(site, folder)
        use_all_of(site, folder / "early")
        refusal = site.run("insert", "-q", folder / "late", "-", input=b"x", status=1).stderr
        assert "shares blocks with a copy" in refusal and "No space left" in refusal


def test_a_queue_on_btrfs_is_overwritten_in_place(site):
    with disk(site, "btrfs", 128) as folder:
        site.run("create", "-q", folder / "queue", "-s", "4M")
        use_all_of(site, folder / "queue")
        fill_up(site, folder)
        site.run("insert", "-q", folder / "queue", "-p", "last", "-", input=b"small")
        assert site.run("cat", "-q", folder / "queue", "-p", "last").out == "small"


@pytest.mark.parametrize("size", [1, 9 << 20])
def test_a_digest_that_fails_gives_no_product(site, size):
    site.run("create", "-q", "queue", "-s", "32M")
    broken = preloading(site, "int EVP_DigestFinal_ex(void) { return 0; }")
    done = site.run("insert", "-q", "queue", "-", input=bytes(size), env=broken, status=1)
    assert "cannot compute a digest" in done.stderr and not site.run("list", "-q", "queue").out
