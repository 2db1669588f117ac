"""What `status` and /healthz tell an operator."""

import json
import os
import re
import shlex
import signal
import subprocess
import time

from harness import until
from web import Web, pair

MIB = 1 << 20


def first_line(site, relay):
    return site.run("status", relay.config).out.splitlines()[0]


def codes(relay):
    return [problem["code"] for problem in relay.status()["problems"]]


def test_running_is_known_by_a_lock_that_dies_with_the_relay(site):
    web = Web(site)
    relay = site.relay("solo", web.line)
    assert "solo is not running" in site.run("status", relay.config, status=1).out
    relay.start()
    assert "solo is healthy" in first_line(site, relay)
    for _ in range(3):
        os.kill(relay.process.pid, signal.SIGKILL)
        relay.start()
        assert relay.status()["pid"] == relay.process.pid
    assert web.health() == 200
    relay.kill()
    assert site.json_lines("status", relay.config, "--json", status=1)[0]["running"] is False


def test_a_flowing_link_shows_at_both_ends(site):
    a, b = pair(site)
    a.start(), b.start()
    for number in range(3):
        a.insert(f"p{number}", bytes(1000))
    until(lambda: [link["products"] for link in b.status()["links"]] == [3])
    until(lambda: a.status()["holds"][0]["bytes"] == 0)

    (inward,), (outward,) = b.status()["links"], a.status()["links"]
    expected = {"name": "b", "state": "up", "held": True, "bytes": 3000, "gaps": 0}
    assert inward.items() >= {**expected, "direction": "in", "peer": a.address}.items()
    assert outward.items() >= {**expected, "direction": "out", "last_error": None}.items()
    assert inward["wire_bytes"] > 3000 and inward["streams"] >= 1
    assert inward.keys() >= {"duplicates", "lag_products", "lag_bytes", "lag_seconds", "rtt_ms"}
    hold = {"name": "b", "connected": True, "blocking": False, "seconds_to_full": None}
    assert a.status()["holds"][0].items() >= hold.items()
    assert b.status()["queue"].keys() >= b.stat().keys() - {"cursors", "feeds"}
    for worker in b.status()["workers"]:
        os.kill(worker["pid"], 0)
        assert (worker["restarts"], worker["backlog"], worker["gaps"]) == (0, 0, 0)
    assert "b is healthy" in first_line(site, b)
    assert (a.web.health(), b.web.health()) == (200, 200)

    def shows_a_rate():
        a.insert("more", bytes(1000))
        status = b.status()
        return status["links"][0]["bytes_per_second"] and status["queue"]["bytes_per_second"]

    until(shows_a_rate)

    until(lambda: a.status()["holds"][0]["bytes"] == 0)
    b.kill()
    until(lambda: a.status()["links"][0]["state"] == "down")
    a.insert("missed", bytes(500))
    assert a.status()["links"][0]["lag_bytes"] == 500


def test_a_link_that_is_down_comes_first_and_fails_the_health_check(site):
    a, b = pair(site)
    b.start()
    until(lambda: any(link["last_error"] for link in b.status()["links"]))
    line = first_line(site, b)
    assert line.startswith(f"request {a.address} has been down") and line.count("; check") == 1
    answer = b.web.get("/healthz")
    assert answer.status == 503 and f"request {a.address}" in answer.text
    a.start()
    until(lambda: b.web.health() == 200)


def test_an_absent_hold_warns_then_blocks_and_the_remedy_works(site):
    a, _ = pair(site)
    a.start()
    a.insert("first", bytes(4 * MIB))
    (hold,) = a.status()["holds"]
    assert (hold["connected"], hold["bytes"]) == (False, 4 * MIB)
    # A quarter of the queue took this long, so the rest takes three times as long.
    assert 2.9 < hold["seconds_to_full"] / max(hold["oldest_seconds"], 10) < 3.1
    line = first_line(site, a)
    assert line.startswith("hold b has been away") and "the queue is full in" in line
    assert a.web.health() == 200

    a.insert("second", bytes(7 * MIB))
    (site.folder / "third").write_bytes(bytes(7 * MIB))
    waiting = site.spawn("insert", "-q", a.queue, "third")
    until(lambda: a.web.health() == 503)
    line = first_line(site, a)
    assert "sources are waiting" in line and a.status()["holds"][0]["blocking"]
    site.run(*line.split("with: pqrelay ")[1].split())
    assert waiting.wait(60) == 0
    until(lambda: a.web.health() == 200)
    assert "gap" in codes(a) and len(a.status()["recent_gaps"]) == 1


def test_a_watcher_that_waits_for_a_hold_is_not_blamed(site):
    a, _ = pair(site, upstream="WATCH muser.raw out settle=100ms")
    (a.folder / "out").mkdir()
    for name in "123":
        (a.folder / "out" / name).write_bytes(bytes(7 * MIB))
    a.start()
    until(lambda: any(worker["state"] == "blocked" for worker in a.status()["workers"]))
    assert codes(a) == ["hold_blocking"] and a.web.health() == 503


def test_a_worker_that_keeps_failing_is_a_fault_but_one_death_is_not(site):
    web = Web(site)
    relay = site.relay("solo", f'{web.line}\nEXEC "sleep 600"').start()

    def sleeper():
        return next(each for each in relay.status()["workers"] if each["name"] == "exec sleep")

    os.kill(sleeper()["pid"], signal.SIGKILL)
    until(lambda: sleeper()["restarts"] == 1)
    assert web.health() == 200
    relay.reload(f'{web.line}\nEXEC "false"')
    until(lambda: web.health() == 503)
    assert first_line(site, relay).startswith("exec false keeps failing")
    relay.reload(web.line)
    until(lambda: web.health() == 200)
    assert [worker["name"] for worker in relay.status()["workers"]] == [f"http {web.address}"]


def test_a_stopped_worker_is_named_and_the_remedy_works(site):
    a, b = pair(site)
    a.start(), b.start()
    until(lambda: b.web.health() == 200)
    os.kill(b.status()["workers"][0]["pid"], signal.SIGSTOP)
    until(lambda: b.web.health() == 503)
    line = first_line(site, b)
    assert "stopped" in line
    site.run("-c", re.search(r"kill -CONT \d+", line)[0], program="sh")
    until(lambda: b.web.health() == 200)


def test_a_stuck_lock_is_reported_with_its_holder(site):
    web = Web(site)
    relay = site.relay("solo", web.line).start()
    with open("/dev/zero") as zeros:
        writer = site.spawn("insert", "-q", relay.queue, "-px", "--chunk", "1", "-", stdin=zeros)

    def stopped_in_the_lock():
        writer.send_signal(signal.SIGCONT)
        time.sleep(0.002)
        writer.send_signal(signal.SIGSTOP)
        os.waitpid(writer.pid, os.WUNTRACED)
        return f"kill -CONT {writer.pid}" in first_line(site, relay)

    until(stopped_in_the_lock)
    assert web.health() == 503
    writer.kill()
    until(lambda: web.health() == 200)


def test_the_remedy_can_be_pasted_whatever_a_hold_is_called(site):
    name = "it's$(x)"
    a, _ = pair(site, allow=f"hold-for={name}")
    a.start()
    assert shlex.split(first_line(site, a).split("with: ")[1])[-1] == name


def test_a_missing_archive_is_named_before_the_hold_that_it_stops(site):
    web = Web(site)
    relay = site.relay("solo", f'{web.line}\nSTORE ANY ".*" archive').start()
    relay.insert("x")
    until(lambda: web.health() == 503)
    assert codes(relay)[0] == "worker_blocked"
    assert str(relay.folder / "archive") in first_line(site, relay)
    (relay.folder / "archive").mkdir()
    until(lambda: not codes(relay))


def test_two_requests_to_one_host_are_two_links(site):
    a, b = pair(site, allow="")
    b.configure(f'REQUEST one.* ".*" {a.address}\nREQUEST two.* ".*" {a.address}')
    a.start(), b.start()
    a.insert("x", b"x", "-f", "one.a")
    until(lambda: sorted(link["products"] for link in b.status()["links"]) == [0, 1])


def test_a_reload_keeps_an_unchanged_link_and_ends_withdrawn_access(site):
    a, b = pair(site, allow="")
    a.start(), b.start()
    until(lambda: b.web.health() == 200)
    before, other = b.status()["links"][0], Web(site)
    b.reload(f'REQUEST ANY ".*" {a.address}\n{b.web.line}\n{other.line}')
    until(lambda: len(b.status()["workers"]) == 3)
    assert b.status()["links"][0]["since"] == before["since"]
    a.reload(f"LISTEN {a.address}\nALLOW ANY 192.0.2.1")
    until(lambda: b.web.health() == 503)


def test_a_spoilt_config_does_not_hide_the_relay(site):
    relay = site.relay("solo").start()
    relay.configure("NONSENSE here")
    done = site.run("status", relay.config)
    assert "solo is healthy" in done.out and "has errors" in done.stderr
    assert "missing.conf" in site.run("status", "missing.conf", status=2).stderr


def test_watch_follows_a_start(site):
    relay = site.relay("solo")
    watcher = site.spawn("status", relay.config, "--watch", "--json", stdout=subprocess.PIPE)
    assert json.loads(watcher.stdout.readline())["running"] is False
    relay.start()
    until(lambda: json.loads(watcher.stdout.readline())["running"])
