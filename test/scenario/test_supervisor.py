"""`run`: workers, signals, reloads and holds."""

import os
import signal
import socket
import threading
from pathlib import Path

from harness import listing, tree, until, worker_of

ARCHIVE = 'STORE ANY ".*" archive name=archive'


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def storing(site, lines=ARCHIVE, **options):
    relay = site.relay("relay", lines, **options)
    for folder in ("archive", "other"):
        (relay.folder / folder).mkdir()
    return relay


def pid_in(path):
    return int(until(lambda: path.exists() and path.read_text().strip(), f"a pid in {path}"))


def test_a_killed_worker_is_started_again(site):
    relay = storing(site).start()
    os.kill(worker_of(relay, "store")["pid"], signal.SIGKILL)
    relay.insert("after")
    until((relay.folder / "archive/after").exists)
    worker = worker_of(relay, "store")
    assert worker["restarts"] == 1 and "signal 9" in worker["last_error"]


def test_workers_and_all_that_they_started_end_with_the_supervisor(site):
    relay = storing(site, ARCHIVE + "\nEXEC \"sh -c 'sleep 600 & echo $! >pid; wait'\"")
    for end in (signal.SIGKILL, signal.SIGTERM):
        relay.start()
        pids = [pid_in(relay.folder / "pid")] + [w["pid"] for w in relay.status()["workers"]]
        assert len(pids) == 3 and all(map(is_alive, pids))
        relay.process.send_signal(end)
        assert relay.process.wait() == (0 if end == signal.SIGTERM else -end)
        until(lambda pids=pids: not any(map(is_alive, pids)))
        (relay.folder / "pid").unlink()


def test_a_command_that_ends_is_run_again_ever_more_slowly(site):
    relay = storing(site, "EXEC \"sh -c 'echo $PQRELAY_QUEUE >>runs; exit 3'\"").start()
    relay.wait_for_log("next try in 200 ms")
    assert "exited with status 3" in worker_of(relay, "exec")["last_error"]
    assert (relay.folder / "runs").read_text().splitlines()[:3] == [str(relay.queue)] * 3


def test_one_queue_has_one_relay(site):
    relay = storing(site).start()
    refusal = site.run("run", relay.config, status=1).stderr
    assert f"already running on {relay.queue} (pid {relay.process.pid})" in refusal


def test_a_port_that_is_taken_stops_the_start(site):
    port = site.port()
    relay = site.relay("relay", f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1")
    with socket.create_server(("127.0.0.1", port)):
        log = site.run("run", relay.config, status=1).stderr
    assert str(port) in log and " ready\n" not in log


def test_systemd_hears_of_the_start_and_the_stop(site):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(site.folder / "notify"))
        systemd.settimeout(60)
        relay = storing(site).start(env={**os.environ, "NOTIFY_SOCKET": systemd.getsockname()})
        assert systemd.recv(100) == b"READY=1"
        relay.stop()
        assert systemd.recv(100) == b"STOPPING=1"


def test_a_reload_touches_only_the_lines_that_changed(site):
    relay = storing(site, f'{ARCHIVE}\nSTORE ANY "^a" other name=other\nEXEC "sleep 600"').start()
    before = {worker["name"]: worker["pid"] for worker in relay.status()["workers"]}
    relay.reload(f'store ANY "^b" other name=other\n# a comment\n{ARCHIVE}')
    until(lambda: not is_alive(before["exec sleep"]) and not is_alive(before["store other"]))
    relay.insert("a")
    relay.insert("b")
    until(lambda: set(tree(relay.folder / "archive")) == {"a", "b"})
    until(lambda: set(tree(relay.folder / "other")) == {"b"})
    after = {worker["name"]: worker["pid"] for worker in relay.status()["workers"]}
    assert set(after) == {"store archive", "store other"}
    assert after["store archive"] == before["store archive"]


def test_a_reload_with_errors_changes_nothing(site):
    relay = storing(site).start()
    pid = worker_of(relay, "store")["pid"]
    (relay.folder / "more.conf").write_text("\nRULES missing.conf\n")
    relay.reload('STORE ANY ".*" other\nINCLUDE more.conf')
    relay.wait_for_log("reload refused")
    assert "more.conf:2: " in relay.log()
    relay.insert("later")
    until((relay.folder / "archive/later").exists)
    assert [worker["pid"] for worker in relay.status()["workers"]] == [pid]


def test_a_hold_is_in_force_from_the_start_and_outlives_its_line_until_released(site):
    listen = f"LISTEN 127.0.0.1:{site.port()}\n"
    relay = site.relay(
        "relay", listen + "ALLOW ANY 127.0.0.1 hold-for=far", queue="size=1M"
    ).start()

    def fits(name):
        words = ("insert", "-q", relay.queue, "--no-wait", "-p", name, "-")
        return site.run(*words, input=bytes(400_000), status=None).returncode == 0

    assert [fits(name) for name in "abc"] == [True, True, False]
    assert "the hold goes on" in site.run("release", relay.config, "far").out
    assert [gap["reason"] for gap in relay.gaps()] == ["released"]
    assert [fits(name) for name in "def"] == [True, True, False]

    relay.reload(listen)
    relay.wait_for_log("the hold for far has no line any more")
    assert not fits("g")
    assert '"far"' in site.run("release", relay.config, "fra", status=1).stderr
    site.run("release", relay.config, "far")
    assert all(fits(name) for name in "hijk")


def test_other_limits_for_an_existing_queue_only_warn(site):
    relay = storing(site)
    site.run("create", "-q", relay.queue, "-s", "2M")
    assert "has size=2 MiB, and the config says 16 MiB" in relay.start().log().replace(".0", "")


def test_twenty_restarts_under_steady_inserts_need_no_repair(site):
    relay = storing(site, queue="size=10M").start()
    acknowledged, done = [], threading.Event()

    def feed():
        while not done.is_set():
            name = f"p{len(acknowledged)}"
            relay.insert(name, name.encode() * 99_000)
            acknowledged.append(name)

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        for turn in range(20):
            count = len(acknowledged)
            until(lambda count=count: len(acknowledged) > count + 2)
            relay.kill() if turn % 2 else relay.stop()
            relay.start()
    finally:
        done.set()
        feeder.join()
    archive = relay.folder / "archive"
    until(lambda: listing(archive) == sorted(acknowledged))
    assert all((archive / name).read_bytes() == name.encode() * 99_000 for name in acknowledged)
    assert relay.stat()["evicted"] > 0
    site.run("verify", "-q", relay.queue)
