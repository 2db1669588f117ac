"""Cut files for readers with no hold, when they come again, and in an archive's records."""

import fcntl
import os
import signal
import subprocess
import time

import pytest
from archives import insert_file, kept, rows, storing, wait_until_filed, write
from harness import PQRELAY, listing, until, worker_of
from links import noise, upstream
from test_power_cut_relay import mounted

K, M = 1 << 10, 1 << 20
SPLIT = ("--split", "64K")
RULE = "ANY\t^scan\tFILE\t-close filed\n"


def with_rules(site, lines="", queue="size=1M"):
    relay = site.relay("centre", f"RULES rules dir=data\n{lines}", queue=queue)
    (relay.folder / "rules").write_text(RULE)
    (relay.folder / "data").mkdir()
    return relay


def wait_for_content(path, content):
    until(lambda: path.exists() and path.stat().st_size >= len(content), path.name)
    assert path.read_bytes() == content


@pytest.mark.parametrize("source", ["watch", "link"])
def test_rules_with_no_hold_get_a_file_of_many_queues(site, source):
    content = noise(12 * M)
    if source == "watch":
        relay = with_rules(site, "WATCH a.b out settle=0s unheld=yes")
        write(relay.folder / "out/scan", content, 1e9)
    else:
        hub = upstream(site, "hub", queue="size=32M")
        hub.insert("scan", content)
        relay = with_rules(site, f"REQUEST ANY .* {hub.at} from=oldest")
    relay.start()
    wait_for_content(relay.folder / "data/filed", content)
    assert not relay.gaps()


READERS = {
    "act": ("act", "rules", "-q", "queue", "--since", "1h"),
    "pqact": ("-q", "queue", "-d", ".", "-o", "3600", "rules"),
    "cat": ("cat", "-q", "queue", "--follow", "-p", "^scan"),
}


@pytest.mark.parametrize("name", READERS)
def test_only_a_large_file_waits_for_a_stopped_reader(site, name):
    site.run("create", "-q", "queue", "-s", M)
    (site.folder / "rules").write_text(RULE)
    (site.folder / "pqact").symlink_to(PQRELAY)
    filed, content = site.folder / "filed", noise(6 * M)
    with open(filed if name == "cat" else os.devnull, "wb") as output:
        program = "./pqact" if name == "pqact" else PQRELAY
        environment = os.environ | {"TMPDIR": str(site.folder)}
        reader = site.spawn(*READERS[name], program=program, stdout=output, env=environment)
    site.run("insert", "-q", "queue", "-p", "scan", "-", input=b"first")
    wait_for_content(filed, b"first")
    reader.send_signal(signal.SIGSTOP)
    (site.folder / "scan").write_bytes(content)
    refused = site.run("insert", "-q", "queue", "--no-wait", "scan", status=None)
    assert refused.returncode and f"until pid {reader.pid} has read" in refused.stderr
    site.run("insert", "-q", "queue", "--no-wait", "-p", "other", "-", input=noise(100 * K))
    reader.send_signal(signal.SIGCONT)
    site.run("insert", "-q", "queue", "scan")
    wait_for_content(filed, b"first" + content)


def test_a_reader_that_has_died_is_not_waited_for(site):
    site.run("create", "-q", "queue", "-s", M)
    site.run("insert", "-q", "queue", "-", input=b"x")
    dead, listing_reader = (
        site.spawn(word, "-q", "queue", "--follow", stdout=subprocess.PIPE)
        for word in ("cat", "list")
    )
    for reader in (dead, listing_reader):
        with reader.stdout:
            reader.stdout.read(1)
            reader.send_signal(signal.SIGSTOP)
    dead.kill()
    dead.wait()
    site.run("insert", "-q", "queue", "--no-wait", "-", input=noise(3 * M))


@pytest.mark.parametrize("cut_by", ["insert", "send", "receiver"])
def test_rules_get_a_change_that_keeps_the_mtime_and_no_repeat(site, cut_by):
    if cut_by == "insert":
        relay = source = with_rules(site, queue="size=16M").start()
    elif cut_by == "send":
        at = f"127.0.0.1:{site.port()}"
        relay = with_rules(site, f"LISTEN {at}\nACCEPT ANY .* 127.0.0.1", "size=16M").start()
    else:
        source = upstream(site, "hub")
        request = f"REQUEST ANY .* {source.at} from=oldest"
        relay = with_rules(site, request, "size=8M max-product=256K").start()
    expected, seen = b"", set()
    for tail in "abbac":
        content = noise(500 * K) + noise(100 * K, tail)
        if cut_by == "send":
            write(site.folder / "scan", content, 1e9)
            site.run("send", at, *SPLIT, "scan")
        else:
            insert_file(source, "scan", content, 1e9, *(SPLIT if cut_by == "insert" else ()))
        expected += b"" if tail in seen else content
        seen.add(tail)
    wait_for_content(relay.folder / "data/filed", expected)
    until(lambda: listing(relay.folder / "data") == ["filed"], "no unfinished run")
    assert len({product["segment"]["run"] for product in relay.products()}) == 3


@pytest.mark.parametrize("signature", ["content", "id"])
def test_a_cut_file_is_a_duplicate_by_its_signature(site, signature):
    relay = site.relay("node")
    site.run("create", "-q", relay.queue, "-s", 16 * M)
    files = [("a", "x", 1000), ("b", "x", 2000), ("a", "y", 3000)]
    for name, seed, mtime in files:
        insert_file(relay, name, noise(300 * K, seed), mtime, *SPLIT, "--signature", signature)
    second = ("a", "y") if signature == "content" else ("b", "x")
    assert relay.ids() == ["a"] * 5 + [second[0]] * 5
    both = noise(300 * K, "x") + noise(300 * K, second[1])
    assert site.run("cat", "-q", relay.queue).stdout == both
    assert [feed["products"] for feed in relay.stat()["feeds"]] == [2]


def test_watch_passes_over_a_cut_file_with_known_content(site):
    relay = storing(site, "\nWATCH a.b out settle=0s split=64K signature=content")
    for name, seed, mtime in (("a", "x", 1000), ("b", "x", 2000), ("c", "y", 3000)):
        write(relay.folder / "out" / name, noise(M, seed), mtime)
    relay.start()
    until(lambda: len(set(relay.ids())) == 2 and worker_of(relay, "watch")["duplicates"] == 1)
    until(lambda: len(listing(relay.archive)) == 2 and "c" in listing(relay.archive))


def test_cut_files_with_one_path_are_both_kept(site):
    relay = storing(site, queue="size=1M").start()
    first, other = noise(2 * M, "first"), noise(2 * M, "other")
    insert_file(relay, "scan", first, 2000, "--origin", "a")
    insert_file(relay, "scan", other, 3000, "--origin", "b")
    insert_file(relay, "scan", other + b"!", 4000, "--origin", "b")
    wait_until_filed(relay)
    assert kept(relay) == [("scan", "conflict", first), ("scan", "ok", other + b"!")]
    site.run("audit", relay.config)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_a_cut_file_is_copied_to_another_mount_with_its_holes(site):
    relay = storing(site, queue="size=1M")
    (disk := relay.archive / "disk").mkdir()
    site.run("-q", "disk.img", "20M", program="mkfs.ext4")
    with (site.folder / "scan").open("wb") as file:
        file.seek(3 * M)
        file.write(noise(M))
    with mounted(site.folder / "disk.img", disk):
        try:
            relay.start()
            site.run("insert", "-q", relay.queue, "-p", "disk/scan", "scan")
            wait_for_content(disk / "scan", bytes(3 * M) + noise(M))
            assert (disk / "scan").stat().st_blocks * 512 < 2 * M
            until(lambda: listing(relay.archive) == ["disk"] and rows(relay))
        finally:
            relay.kill()


def test_a_small_file_replaces_the_run_that_it_cut_short(site):
    at = f"127.0.0.1:{site.port()}"
    lines = f"WATCH a.b out settle=0s\nLISTEN {at}\nALLOW ANY 127.0.0.1 hold-for=relay rate=8MB"
    hub = site.relay("hub", lines, queue="size=1M")
    write(hub.folder / "out/scan", b"", 1000)
    os.truncate(hub.folder / "out/scan", 1000 * M)
    relay = storing(site, f"\nREQUEST ANY .* {at}")
    hub.start()
    relay.start()
    until(lambda: worker_of(relay, "store")["runs"] == 1)
    (hub.folder / "out/scan").write_bytes(b"small")
    until(lambda: listing(relay.archive) == ["scan"], "the small file alone")
    assert not relay.gaps()


def test_abandoned_runs_are_removed_and_others_are_not(site):
    relay = storing(site)
    day = 86400
    ages = {"0a": 31 * day, "0b": 29 * day, "tmp-0c": 120, "tmp-0d": 0, "tmp-0e": 120}
    for name, age in ages.items():
        folder = relay.archive / f".pqrelay-runs-{name}"
        write(folder / "run", b"part", time.time() - age)
        os.utime(folder, (time.time() - age,) * 2)
    in_use = os.open(folder, os.O_RDONLY)
    fcntl.flock(in_use, fcntl.LOCK_SH)
    relay.start()
    relay.insert("after")
    wait_until_filed(relay)
    left = [f".pqrelay-runs-{name}" for name in ("0b", "tmp-0d", "tmp-0e")]
    until(lambda: listing(relay.archive) == [*left, "after"])
    os.close(in_use)
