"""Runs of segments become whole files: in STORE and `get`, and for rules."""

import os
import random
import subprocess

import pytest
from harness import listing, until, worker_of
from mocks import preloading
from power import freeze
from test_formats import unpack
from test_power_cut_relay import mounted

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


def test_a_change_that_keeps_the_mtime_is_filed(site):
    port = site.port()
    lines = f"STORE ANY .* out\nLISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1"
    relay, out = archive_of(site, lines, queue="size=16M")
    source = site.folder / "scan"
    for tail in range(3):
        source.write_bytes(content_of(1500 * KIB) + content_of(200 * KIB, tail + 1))
        os.utime(source, (1e9, 1e9))
        site.run("insert", "-q", relay.queue, *SPLIT, "scan")
        wait_for_files(out, "scan")
        until(lambda: (out / "scan").read_bytes() == source.read_bytes())
    site.run("get", f"127.0.0.1:{port}", "in")
    assert (site.folder / "in/scan").read_bytes() == source.read_bytes()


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


FULL_DISK = """
#include <unistd.h>
ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    if (size == 65536 && offset > 1000000 && access(getenv("FULL"), F_OK) == 0)
        return errno = ENOSPC, -1;
    return REAL(pwrite)(fd, bytes, size, offset);
}
ssize_t pwrite64(int, const void *, size_t, off64_t) __attribute__((alias("pwrite")));
"""


def test_a_full_disk_in_mid_file_waits(site):
    relay = site.relay("centre", "STORE ANY .* out")
    out, full = relay.folder / "out", site.folder / "full"
    out.mkdir()
    full.touch()
    relay.start(env=preloading(site, FULL_DISK) | {"FULL": str(full)})
    relay.insert("scan", content_of(2000 * KIB), *SPLIT)
    relay.wait_for_log("No space left on device")
    assert "scan" not in listing(out)
    full.unlink()
    wait_for_files(out, "scan")
    assert (out / "scan").read_bytes() == content_of(2000 * KIB)
    assert not relay.gaps()


def test_a_run_with_a_hole_is_a_problem_and_scour_spares_it(site):
    relay, out = archive_of(site, "")
    relay.insert("scan", content_of(800 * KIB), *SPLIT)
    relay.insert("evicts its head", content_of(400 * KIB))
    relay.reload("STORE ANY scan out")
    until(lambda: "run_incomplete" in str(relay.status()["problems"]))
    (folder,) = listing(out)
    assert folder.startswith(".pqrelay-runs-")
    relay.stop()
    for path in (out / folder).iterdir():
        os.utime(path, (1e9, 1e9))
    (site.folder / "scour.conf").write_text(f"{out} 1\n")
    site.run("scour", "scour.conf")
    assert len(os.listdir(out / folder)) == 2


def test_rewind_files_it_again_and_a_rewind_into_its_middle_leaves_nothing(site):
    relay, out = archive_of(site, queue="size=16M")
    relay.insert("scan", content_of(1000 * KIB), *SPLIT)
    relay.insert("after")
    for first, again in ((0, ["after", "scan"]), (8, ["after"])):
        wait_for_files(out, "after", "scan")
        (out / "after").unlink()
        (out / "scan").unlink()
        site.run("rewind", relay.config, out, "--since", relay.products()[first]["inserted"])
        wait_for_files(out, *again)


def test_rules_get_the_whole_file_once_across_a_kill(site):
    folder = site.folder / "centre"
    folder.mkdir()
    (folder / "rules").write_text("ANY\t^scan\tFILE\tlog\nANY\t^scan\tPIPE\t-close dd of=piped\n")
    relay, out = archive_of(site, "RULES rules dir=out hold=yes")
    content = content_of(9000 * KIB)
    process = begin_insert(site, relay, "scan", content[: 2000 * KIB])
    until(lambda: worker_of(relay, "rules")["runs"] == 1)
    relay.kill()
    relay.start()
    end_insert(process, content[2000 * KIB :])
    wait_for_files(out, "log", "piped")
    until(lambda: (out / "piped").read_bytes() == content)
    assert (out / "log").read_bytes() == content
    assert worker_of(relay, "rules")["products"] == 1


def test_get_assembles_and_leaves_out_what_is_unfinished(site):
    port = site.port()
    relay = site.relay("hub", f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1").start()
    content = content_of(1000 * KIB)
    relay.insert("scan", content, *SPLIT)
    (counts,) = site.json_lines("get", f"127.0.0.1:{port}", "in", "--json")
    assert (counts["fetched"], counts["bytes"]) == (1, len(content))
    assert (site.folder / "in/scan").read_bytes() == content

    process = begin_insert(site, relay, "endless", content)
    until(lambda: "endless" in relay.ids())
    assert "leaving out endless" in site.run("get", f"127.0.0.1:{port}", "in", status=1).stderr
    assert listing(site.folder / "in") == ["scan"]
    end_insert(process, b"")


def test_a_second_upstream_fills_a_hole_after_the_last_segment(site):
    (site.folder / "scan").write_bytes(content_of(800 * KIB))
    requests = []
    for name in ("lacks", "has"):
        address = f"127.0.0.1:{site.port()}"
        hub = site.relay(name, f"LISTEN {address}\nALLOW ANY 127.0.0.1", queue="size=1M").start()
        site.run("insert", "-q", hub.queue, *SPLIT, "scan")
        requests.append(f"REQUEST ANY scan {address}\n")
    site.relays[0].insert("evicts its head", content_of(400 * KIB))
    centre, out = archive_of(site, requests[0] + "STORE ANY .* out", queue="size=16M")
    until(lambda: any(product["segment"]["last"] for product in centre.products()))
    until(lambda: worker_of(centre, "store")["runs_incomplete"] == 1)
    centre.reload("".join(requests) + "STORE ANY .* out")
    wait_for_files(out, "scan")
    assert (out / "scan").read_bytes() == content_of(800 * KIB)
    until(lambda: worker_of(centre, "store")["runs_incomplete"] == 0)


def test_a_stored_state_is_taken_up(site):
    relay, out = archive_of(site)
    process = begin_insert(site, relay, "endless", content_of(500 * KIB))
    until(lambda: worker_of(relay, "store")["runs"] == 1)
    relay.stop()
    (folder,) = listing(out)
    (out / folder / "0123456789abcdef").touch()
    unpack("run-1.txt", out / folder / "0123456789abcdef.state")
    relay.start()
    until(
        lambda: (
            "scan, which has" in str(relay.status()["problems"])
            or "scan: a part of it has been missing" in relay.log()
        )
    )
    end_insert(process, b"")


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_a_run_goes_on_after_power_cuts_of_the_archive(site):
    relay = site.relay("centre", "STORE ANY .* out", queue="size=1M")
    out, image = relay.folder / "out", site.folder / "archive.img"
    out.mkdir()
    site.run("-q", image, "20M", program="mkfs.ext4")
    content, part, process = content_of(6000 * KIB), 2000 * KIB, None
    for start in (0, part):
        with mounted(image, out):
            relay.start()
            process = process or begin_insert(site, relay, "scan", b"")
            process.stdin.write(content[start : start + part])
            process.stdin.flush()
            freeze(relay)
            site.run("--sparse=always", image, "cut.img", program="cp")
            relay.kill()
        (site.folder / "cut.img").rename(image)
    with mounted(image, out):
        try:
            relay.start()
            end_insert(process, content[2 * part :])
            wait_for_files(out, "lost+found", "scan")
            assert (out / "scan").read_bytes() == content
        finally:
            relay.kill()
