"""STORE: where products go, and what happens when they cannot."""

import os
import resource
import shutil
import signal

from archives import storing, wait_until_filed
from harness import listing, tree, until, worker_of


def test_files_keep_their_names_times_and_permissions(site):
    names = ["a - b.csv", "100%d.txt", 'x"y', "-rf", "é.dat", "new\nline", "deep/" * 300 + "x"]
    for number, name in enumerate(names):
        path = site.folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(name.encode() * number)
        path.chmod(0o4750 if number else 0o400)
        os.utime(path, ns=(0, 1_234_567_890_123_456_000))
    relay = storing(site).start()
    site.run("insert", "-q", relay.queue, "in")
    wait_until_filed(relay)
    assert tree(relay.archive) == tree(site.folder / "in")
    filed = [(relay.archive / name).stat() for name in names]
    assert [status.st_mode & 0o7777 for status in filed] == [0o400] + [0o750] * 6
    assert {status.st_mtime_ns for status in filed} == {1_234_567_890_123_456_000}


def test_an_id_that_cannot_be_a_path_inside_is_kept_aside(site):
    relay = storing(site, "manifest=archive/SUMS")
    (site.folder / "outside").mkdir()
    (relay.archive / "link").symlink_to(site.folder / "outside")
    relay.start().stop()
    unfit = ["../up", "a/../../up", "file/below", "folder", "link/x", "n" * 300, "end/", "SUMS"]
    for name in ["/file", "folder/x", *unfit, "last"]:
        relay.insert(name, name.encode())
    relay.start()
    wait_until_filed(relay)
    signatures = {product["id"]: product["signature"] for product in relay.products()}
    rejected = {f".rejected/{signatures[name]}": name for name in unfit}
    assert set(tree(relay.archive)) == {"file", "folder/x", "last", "SUMS", *rejected}
    for path, name in rejected.items():
        assert (relay.archive / path).read_text() == name and path in relay.log()
    assert not os.listdir(site.folder / "outside") and not (relay.folder / "up").exists()


def test_a_layout_sorts_by_origin_and_feed(site):
    relay = storing(site, "layout=%origin/%feed/%id").start()
    relay.insert("x/y", b"1", "--origin", "dish-1", "-f", "Muser.Raw")
    relay.insert("x/y", b"2", "--origin", "dish-2", "-f", "NEXRAD2")
    wait_until_filed(relay)
    assert set(tree(relay.archive)) == {"dish-1/muser.raw/x/y", "dish-2/NEXRAD2/x/y"}


def test_the_manifest_checks_out_after_new_versions_and_a_torn_line(site):
    relay = storing(site, "manifest=sums").start()
    sums = relay.folder / "sums"
    relay.insert("changing", b"old")
    relay.insert("md5", b"content", "--digest", "md5")
    relay.insert("back\\slash\nand newline")
    relay.insert("-")
    wait_until_filed(relay)
    relay.kill()
    with sums.open("a") as torn:
        torn.write("0123abc")
    relay.insert("changing", b"newer")
    relay.insert("changing", b"newest")
    relay.start()
    wait_until_filed(relay)
    report = site.run("--strict", "-c", sums, program="sha256sum", cwd=relay.archive).out
    assert report.count(": OK\n") == 4
    assert (relay.archive / "changing").read_bytes() == b"newest"


def test_a_missing_directory_is_waited_for_and_never_made(site):
    relay = storing(site).start()
    relay.insert("early")
    wait_until_filed(relay)
    relay.archive.rename(relay.folder / "unmounted")
    for name in "abcde":
        relay.insert(name)
    until(lambda: "No such file" in (worker_of(relay, "store")["last_error"] or ""))
    assert not relay.archive.exists()
    (relay.folder / "unmounted").rename(relay.archive)
    wait_until_filed(relay)
    assert set(tree(relay.archive)) == {"early", *"abcde"}
    until(lambda: not worker_of(relay, "store")["last_error"])
    assert worker_of(relay, "store")["restarts"] == 0


def test_a_write_that_fails_half_way_is_waited_out(site):
    relay = storing(site).start()
    relay.insert("small")
    wait_until_filed(relay)
    pid = worker_of(relay, "store")["pid"]
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (100_000, usual[1]))
    for name in "abcde":
        relay.insert(name, name.encode() * 300_000)
    until(lambda: "File too large" in (worker_of(relay, "store")["last_error"] or ""))
    assert not any((relay.archive / name).exists() for name in "abcde")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    wait_until_filed(relay)
    assert listing(relay.archive) == [*"abcde", "small"]
    assert all((relay.archive / name).read_bytes() == name.encode() * 300_000 for name in "abcde")


def kill_while_filing(relay, content):
    """Kills the relay at a moment when the product has only its temporary name."""
    for attempt in range(50):
        name = f"large-{attempt}"
        pid = worker_of(relay, "store")["pid"]
        os.kill(pid, signal.SIGSTOP)
        relay.insert(name, content)
        os.kill(pid, signal.SIGCONT)
        while not listing(relay.archive):
            continue
        relay.kill()
        if not (relay.archive / name).exists():
            return name
        assert (relay.archive / name).read_bytes() == content
        wait_until_filed(relay.start())
        (relay.archive / name).unlink()
    raise AssertionError("it was always too quick")


def test_a_kill_in_mid_file_leaves_nothing_partial_and_nothing_over(site):
    relay = storing(site, queue="size=80M").start()
    content = os.urandom(1 << 20) * 32
    name = kill_while_filing(relay, content)
    wait_until_filed(relay.start())
    assert listing(relay.archive) == [name]
    assert (relay.archive / name).read_bytes() == content


def test_an_unheld_store_that_was_overrun_says_so_and_tidies_up(site):
    relay = storing(site, "hold=no", queue="size=80M").start()
    content = bytes(32 << 20)
    kill_while_filing(relay, content)
    for name in "abc":
        relay.insert(name, content)
    relay.start()
    until(lambda: listing(relay.archive) == relay.ids())
    assert "gap: up to" in relay.log() and worker_of(relay, "store")["gaps"] == 1


def test_rewind_files_a_period_again(site):
    relay = storing(site).start()
    for name in "abc":
        relay.insert(name)
    wait_until_filed(relay)
    shutil.rmtree(relay.archive)
    relay.archive.mkdir()
    site.run("rewind", relay.config, relay.archive, "--since", relay.products()[1]["inserted"])
    until(lambda: set(tree(relay.archive)) == {"b", "c"})
    relay.stop()
    assert "when it next runs" in site.run("rewind", relay.config, "archive", "--since", "1h").out
    relay.start()
    until(lambda: set(tree(relay.archive)) == {"a", "b", "c"})
    site.run("rewind", relay.config, "elsewhere", "--since", "1h", status=1)
    site.run("rewind", relay.config, "archive", status=2)
