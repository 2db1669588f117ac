"""`status` tells the truth about a relay whose files or readers are in trouble."""

import json
import os
import signal

import pytest
from harness import until
from links import upstream, wait_for_link
from mocks import preloading
from web import Web, pair

TEN_MINUTES_ON = """
#include <time.h>
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = REAL(clock_gettime)(clock, time);
    time->tv_sec += clock == CLOCK_REALTIME ? 600 : 0;
    return result;
}
"""

HUNG_DISK = """
#include <unistd.h>
int renameat(int from, const char *old, int to, const char *new) { for (;;) pause(); }
int renameat2(int from, const char *old, int to, const char *new, unsigned f) { for (;;) pause(); }
"""


def faults(status):
    codes = [problem["code"] for problem in status["problems"] if problem["level"] == "fault"]
    assert status["healthy"] == (not codes)
    return codes


@pytest.fixture
def filer(site):
    """A relay, not yet started, with a STORE and a .web."""
    web = Web(site)
    relay = site.relay("solo", f'{web.line}\nSTORE ANY ".*" archive')
    (relay.folder / "archive").mkdir()
    relay.web = web
    return relay


def test_a_relay_outlives_its_board(site, filer):
    filer.start()
    board = filer.folder / "queue.board"
    mode = board.stat().st_mode
    board.unlink()
    second = site.relay("second", "")
    second.queue.symlink_to(filer.queue)
    for config in (filer.config, second.config):
        assert f"(pid {filer.process.pid})" in site.run("run", config, status=1).stderr
    (filer.folder / "other").write_text("not a board")
    os.replace(filer.folder / "other", board)
    status = filer.status()
    assert (status["pid"], faults(status)) == (filer.process.pid, [])
    assert board.stat().st_mode == mode
    filer.insert("x")
    until(lambda: sum(worker["products"] for worker in filer.status()["workers"]) == 1)
    filer.kill()
    assert "not running" in site.run("status", filer.config, status=1).out
    assert faults(filer.start().status()) == []


@pytest.mark.parametrize("size", [0, 5000])
def test_a_relay_outlives_a_board_that_is_cut_short(filer, size):
    filer.start()
    os.truncate(filer.folder / "queue.board", size)
    filer.insert("x")
    filer.wait_for_log("so the workers start again")
    until(lambda: len(filer.status()["workers"]) == 2)
    filer.insert("y")
    until((filer.folder / "archive/y").exists)
    assert (filer.folder / "archive/x").exists() and faults(filer.status()) == []
    filer.stop()


def test_a_refused_reload_is_shown_until_one_succeeds(filer):
    def codes():
        return [problem["code"] for problem in filer.web.json()["problems"]]

    good = filer.config.read_text()
    filer.start().reload("NONSENSE")
    until(lambda: "reload_refused" in codes())
    filer.config.write_text(good)
    filer.process.send_signal(signal.SIGHUP)
    until(lambda: "reload_refused" not in codes())


def test_what_a_held_sends_peer_refuses_is_a_fault(site):
    b = upstream(site, name="b", lines='ACCEPT ANY "fits$" 127.0.0.1')
    a = site.relay("a", f'SEND ANY ".*" {b.at}').start()
    a.insert("notes.txt")
    until(lambda: faults(a.status()) == ["undelivered"])


def test_a_queue_that_is_taken_away_is_a_fault(site, filer):
    filer.start()
    assert filer.web.health() == 200
    filer.queue.rename(filer.folder / "away")
    assert faults(filer.web.json()) == ["queue_replaced"]
    site.run("create", "-q", filer.queue, "--size", "1M")
    assert faults(filer.status()) == ["queue_replaced"]
    assert filer.web.metrics()['pqrelay_problems{code="queue_replaced",level="fault"}'] == 1
    (filer.folder / "away").rename(filer.queue)
    assert filer.web.health() == 200


@pytest.mark.parametrize("hold", ["yes", "no"])
def test_filing_that_hangs_becomes_a_fault(site, filer, hold):
    def later():
        return json.loads(site.run("status", filer.config, "--json", env=future).out)

    filer.configure(f'STORE ANY ".*" archive hold={hold}')
    filer.start(env=preloading(site, HUNG_DISK))
    future = preloading(site, TEN_MINUTES_ON)
    until(lambda: all(worker["state"] == "up" for worker in filer.status()["workers"]))
    assert faults(later()) == []
    filer.insert("x")
    assert faults(filer.status()) == []
    assert faults(later()) == ["reader_stalled"]


def test_a_hold_with_no_line_is_a_fault_once_it_has_products(filer):
    filer.start().stop()
    filer.configure(filer.web.line)
    assert faults(filer.start().status()) == []
    filer.insert("x")
    assert faults(filer.status()) == ["hold_orphaned"]


def test_a_product_too_big_for_a_held_subscriber_of_release_1_is_a_fault(site, release_1):
    a, b = pair(site)
    b.queue_options, b.program = "size=1M", release_1 / "pqrelay"
    b.configure(f'REQUEST ANY ".*" {a.address}')
    a.start(), b.start()
    a.insert("big", bytes(2 << 20))
    wait_for_link(a, state="blocked")
    assert faults(a.status()) == ["link_blocked"]


def test_a_rejected_file_is_a_fault_until_it_is_moved(filer):
    archive = filer.folder / "archive"
    (archive / "night").write_text("a file, where a folder is wanted")
    filer.start().insert("night/scan")
    until(lambda: faults(filer.status()) == ["rejected"])
    filer.stop()
    filer.start()
    until(lambda: faults(filer.status()) == ["rejected"])
    (rejected,) = (archive / ".rejected").iterdir()
    rejected.rename(archive / "scan")
    until(lambda: not faults(filer.status()))
