"""Runs of segments become whole files: in STORE, and for rules."""

import os
import random
import subprocess

from harness import listing, until, worker_of

KIB = 1024
SPLIT = ("--split", "64K")


def content_of(size, seed=0):
    return random.Random(seed).randbytes(size)


def archive_of(site, lines="STORE ANY .* out", queue="size=1M"):
    relay = site.relay("centre", lines, queue=queue)
    out = relay.folder / "out"
    out.mkdir()
    return relay.start(), out


def begin_insert(site, relay, product_id, content):
    """An insert that has been given this much, and waits for more."""
    words = ("insert", "-q", relay.queue, "-p", product_id, *SPLIT, "-")
    process = site.spawn(*words, stdin=subprocess.PIPE)
    process.stdin.write(content)
    process.stdin.flush()
    return process


def end_insert(process, content):
    process.communicate(content)
    assert process.returncode == 0


def wait_for_files(out, *names):
    until(lambda: listing(out) == sorted(names), f"just {names}")


def test_a_file_of_many_queues_is_filed_once_with_its_mode_and_time(site):
    relay, out = archive_of(site, "STORE ANY .* out manifest=out/SUMS")
    source = site.folder / "scan"
    source.write_bytes(content_of(5000 * KIB + 1))
    source.chmod(0o640)
    os.utime(source, (1e9, 1e9))
    site.run("insert", "-q", relay.queue, *SPLIT, "scan")
    wait_for_files(out, "SUMS", "scan")
    filed = (out / "scan").stat()
    assert (filed.st_mode & 0o777, filed.st_mtime, filed.st_nlink) == (0o640, 1e9, 1)
    site.run("-c", "SUMS", program="sha256sum", cwd=out)
    assert (out / "scan").read_bytes() == source.read_bytes()
    store = worker_of(relay, "store")
    assert (store["products"], store["bytes"]) == (1, filed.st_size)


def test_runs_interleave_and_go_on_after_a_kill(site):
    relay, out = archive_of(site)
    a, b = content_of(3000 * KIB, 1), content_of(3000 * KIB, 2)
    first = begin_insert(site, relay, "a", a[: 2000 * KIB])
    second = begin_insert(site, relay, "b", b[: 2000 * KIB])
    until(lambda: worker_of(relay, "store")["runs"] == 2)
    assert all(name.startswith(".pqrelay") for name in listing(out))
    relay.kill()
    relay.start()
    end_insert(first, a[2000 * KIB :])
    end_insert(second, b[2000 * KIB :])
    wait_for_files(out, "a", "b")
    assert ((out / "a").read_bytes(), (out / "b").read_bytes()) == (a, b)
    assert not relay.gaps()


def test_a_run_that_never_ends_is_replaced_by_the_next(site):
    relay, out = archive_of(site)
    first = begin_insert(site, relay, "scan", content_of(2000 * KIB, 1))
    until(lambda: worker_of(relay, "store")["runs"] == 1)
    first.kill()
    first.wait()
    first.stdin.close()
    relay.insert("scan", content_of(1500 * KIB, 2), *SPLIT)
    wait_for_files(out, "scan")
    assert (out / "scan").read_bytes() == content_of(1500 * KIB, 2)


def test_holes_stay_holes(site):
    relay, out = archive_of(site)
    with (site.folder / "sparse").open("wb") as file:
        file.seek(2000 * KIB)
        file.write(b"middle")
        file.truncate(4000 * KIB)
    site.run("insert", "-q", relay.queue, *SPLIT, "sparse")
    wait_for_files(out, "sparse")
    assert (out / "sparse").read_bytes() == (site.folder / "sparse").read_bytes()
    assert (out / "sparse").stat().st_blocks * 512 < 200 * KIB
