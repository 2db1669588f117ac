"""Rules in a running relay: kills, full disks, stuck decoders, backlogs and reloads."""

import os
import random
import re
import resource
import shutil
import signal
import subprocess

import pytest
from filing import Product, children_of, contents, holds, insert, rule_text
from harness import until


def filing_relay(site, rules, options="", lines="", **relay_options):
    relay = site.relay("b", f"RULES pqact.conf dir=data {options}\n{lines}", **relay_options)
    relay.rules, relay.data = relay.folder / "pqact.conf", relay.folder / "data"
    relay.rules.write_text(rule_text(*rules))
    relay.data.mkdir()
    return relay


def runner(relay):
    return next(each for each in relay.status()["workers"] if each["name"].startswith("rules"))


def runner_pid(relay):
    return until(lambda: runner(relay)["pid"], "the rules to run")


def numbered(count, size, first=0):
    return [Product(f"p{n}", f"{n}\n".encode().rjust(size, b".")) for n in range(first, count)]


def joined(products):
    return b"".join(product.content for product in products)


def size_of(path):
    return path.stat().st_size if path.exists() else 0


def test_kills_neither_double_nor_tear_an_append(site):
    rules = ["EXP  .  FILE  one", "EXP  .  FILE  -strip -close two", "EXP  .  FILE  ./one"]
    (site.folder / "rules").write_text(rule_text(*rules))
    site.run("create", "-q", "queue", "-s", "64M")
    products = numbered(24, 1_500_000)
    insert(site, "queue", products)
    one, total, dice = site.folder / "one", 2 * len(joined(products)), random.Random(5)
    start = ("--since", "1h")
    while size_of(one) < total:
        goal = min(size_of(one) + dice.randrange(1, 5_000_000), total)
        process = site.spawn("act", "rules", "-q", "queue", *start, stderr=subprocess.DEVNULL)
        while size_of(one) < goal:
            assert process.poll() is None
        process.kill()
        process.wait()
        start = ()
    assert one.read_bytes() == b"".join(2 * product.content for product in products)
    assert holds(site.folder / "two", joined(products))


def test_a_kill_repeats_no_more_than_the_action_in_hand(site):
    relay = filing_relay(
        site,
        [
            "EXP  .  FILE  out",
            'EXP  ^p1$  EXEC  -wait sh -c "[ -e killed ] || { touch killed; kill -9 $PPID; }"',
            'EXP  .  EXEC  -wait sh -c "echo $PQ_ID >> ran"',
        ],
    ).start()
    insert(site, relay.queue, numbered(3, 2))
    until(lambda: holds(relay.data / "ran", b"p0\np1\np2\n"))
    assert contents(relay.data)["out"] == b"0\n1\n2\n"
    assert runner(relay)["restarts"] == 1


def test_rules_start_now_and_then_where_they_stopped(site):
    relay = filing_relay(site, ["EXP  .  FILE  out"])
    site.run("create", "-q", relay.queue, "-s", "16M")
    relay.insert("before", b"0")
    relay.start().insert("during", b"1")
    until(lambda: holds(relay.data / "out", b"1"))
    relay.stop()
    relay.insert("between", b"2")
    relay.start()
    until(lambda: holds(relay.data / "out", b"12"))
    site.run("rewind", relay.config, "pqact.conf", "--since", "1h")
    until(lambda: holds(relay.data / "out", b"12012"))

    relay.stop()  # a rewind to a time that is still ahead skips nothing
    relay.insert("behind", b"3")
    relay.insert("last", b"4")
    site.run("rewind", relay.config, "pqact.conf", "--since", relay.products()[-1]["inserted"])
    relay.start()
    until(lambda: holds(relay.data / "out", b"1201234"))


def test_a_full_disk_is_waited_out(site):
    relay = filing_relay(site, ["EXP  .  FILE  -overwrite (seq)", "EXP  .  FILE  -metadata out"])
    relay.start()
    pid, limit = runner_pid(relay), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (250_000, limit[1]))
    products = numbered(5, 100_000)
    records = [product.header() + product.content for product in products]
    insert(site, relay.queue, products)
    until(lambda: "pqact.conf:2: cannot write out" in (runner(relay)["last_error"] or ""))
    until(lambda: runner(relay)["backlog"] == 3)
    until(lambda: holds(relay.data / "out", b"".join(records[:2])))
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limit)
    until(lambda: holds(relay.data / "out", b"".join(records)))
    until(lambda: not runner(relay)["last_error"])
    assert runner(relay)["pid"] == pid


def test_a_reload_can_lead_round_a_full_disk(site):
    relay = filing_relay(site, ["EXP  .  FILE  first", "EXP  .  FILE  /dev/full"]).start()
    relay.insert("a", b"a")
    relay.wait_for_log("No space left on device")
    relay.rules.write_text(rule_text("EXP  .  FILE  first", "EXP  .  FILE  second"))
    relay.process.send_signal(signal.SIGHUP)
    until(lambda: holds(relay.data / "second", b"a"))
    assert holds(relay.data / "first", b"a")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_is_waited_for_but_no_id_can_cause_a_wait(site):
    relay = filing_relay(site, ["EXP  (.+)  FILE  out/\\1"]).start()
    (relay.data / "out").mkdir()
    (relay.data / "out/closed").mkdir(0o555)
    relay.insert("closed/a")
    relay.wait_for_log('FILE failed for "closed/a"')
    (relay.data / "out").chmod(0o555)
    relay.insert("b")
    relay.wait_for_log("the rules wait")
    (relay.data / "out").chmod(0o755)
    until(lambda: holds(relay.data / "out/b", b"x"))


def test_deleted_files_and_a_deleted_directory_swallow_nothing(site):
    relay = filing_relay(site, ["EXP  .  FILE  out"]).start()
    relay.insert("a", b"a")
    until(lambda: holds(relay.data / "out", b"a"))
    shutil.rmtree(relay.data)
    relay.insert("b", b"b")
    relay.wait_for_log("the rules wait")
    relay.data.mkdir()
    until(lambda: holds(relay.data / "out", b"b"))


def test_a_stuck_decoder_is_named_and_ended(site):
    rules = ["EXP  big  PIPE  sleep 600", "EXP  .  FILE  out"]
    relay = filing_relay(site, rules, "timeout=300ms").start()
    relay.insert("big", bytes(1_000_000))
    relay.insert("small", b"!")
    until(lambda: holds(relay.data / "out", bytes(1_000_000) + b"!"))
    named = re.search(r"pqact\.conf:1: sleep 600 \(pid (\d+)\) timed out", relay.log())
    until(lambda: not os.path.exists(f"/proc/{named[1]}"))
    assert "sleep 600" in runner(relay)["last_error"]


def test_a_stop_does_not_wait_for_a_stuck_decoder_and_loses_nothing(site):
    decoder = 'sh -c "[ -e seen ] || { touch seen; exec sleep 600; }; cat > got"'
    relay = filing_relay(site, ["EXP  .  FILE  out", f"EXP  .  PIPE  -close {decoder}"]).start()
    relay.insert("big", bytes(1_000_000))
    until((relay.data / "seen").exists)
    relay.stop()
    relay.start()
    until(lambda: holds(relay.data / "got", bytes(1_000_000)))
    assert holds(relay.data / "out", bytes(1_000_000))


def test_a_backlog_keeps_to_the_cap_and_leaves_no_zombies(site):
    rules = ['EXP  .  PIPE  -close sh -c "sleep 0.02; cat >> out"']
    relay = filing_relay(site, rules, "children=8").start()
    pid, products, most = runner_pid(relay), numbered(500, 4), 0
    insert(site, relay.queue, products)

    def done():
        nonlocal most
        most = max(most, len(children_of(pid)))
        return size_of(relay.data / "out") == len(joined(products))

    until(done)
    assert 1 < most <= 8
    until(lambda: not children_of(pid))
    assert sorted(contents(relay.data)["out"].split()) == sorted(joined(products).split())


def test_an_overrun_is_reported_and_the_rules_go_on(site):
    relay = filing_relay(site, ["EXP  (.+)  FILE  -close \\1"], queue="size=1M").start()
    relay.insert("first")
    until((relay.data / "first").exists)
    pid = runner_pid(relay)
    until(lambda: relay.stat()["cursors"][0]["lag_products"] == 0)
    os.kill(pid, signal.SIGSTOP)
    insert(site, relay.queue, numbered(100, 50_000))
    left = relay.ids()
    os.kill(pid, signal.SIGCONT)
    until((relay.data / "p99").exists)
    assert sorted(contents(relay.data)) == sorted(["first", *left])
    assert f"{100 - len(left)} products" in relay.log()
    assert runner(relay)["gaps"] == 1
    assert [gap["count"] for gap in relay.gaps()] == [100 - len(left)]


def test_held_rules_lose_nothing_through_a_small_queue(site):
    relay = filing_relay(site, ["EXP  .  FILE  out"], "hold=yes", queue="size=1M").start()
    products = numbered(100, 50_000)
    insert(site, relay.queue, products)
    until(lambda: holds(relay.data / "out", joined(products)))


def test_a_reload_keeps_decoders_and_refuses_a_bad_file(site):
    decoder = 'EXP  .  PIPE  sh -c "echo >> starts; cat > piped"'
    relay = filing_relay(site, [decoder, "EXP  .  FILE  old"]).start()
    relay.insert("a", b"a")
    until(lambda: holds(relay.data / "old", b"a"))
    relay.rules.write_text(rule_text(decoder, "EXP  .  FILE  new"))
    relay.process.send_signal(signal.SIGHUP)
    relay.wait_for_log("pqact.conf: 2 rules")
    relay.rules.write_text("EXP . FILE broken\n")
    os.kill(runner_pid(relay), signal.SIGHUP)
    relay.wait_for_log("the old rules stay in force")
    relay.insert("b", b"b")
    until(
        lambda: contents(relay.data) == {"starts": b"\n", "piped": b"ab", "old": b"a", "new": b"b"}
    )


def test_an_exec_line_for_pqact_runs_ours(site):
    relay = site.relay("b", 'EXEC "pqact -f EXP -p ^a -d data pqact.conf"')
    (relay.folder / "pqact.conf").write_text(rule_text("ANY  .  FILE  out"))
    (relay.folder / "data").mkdir()
    relay.start()
    relay.insert("b", b"b")
    relay.insert("a0", b"0", "-f", "HDS")
    relay.insert("a1", b"1")
    until(lambda: holds(relay.folder / "data/out", b"1"))


def test_a_late_second_upstream_appends_nothing_twice(site):
    ports, products = (site.port(), site.port()), numbered(100, 30_000)
    upstreams = [
        site.relay(f"a{port}", f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1") for port in ports
    ]
    requests = "\n".join(f'REQUEST EXP ".*" 127.0.0.1:{port}' for port in ports)
    relay = filing_relay(site, ["EXP  .  FILE  out"], "hold=yes", requests, queue="size=1M").start()
    insert(site, upstreams[0].start().queue, products)
    until(lambda: holds(relay.data / "out", joined(products)))
    assert "p0" not in relay.ids()
    insert(site, upstreams[1].start().queue, [*products, Product("last", b"!")])
    until(lambda: contents(relay.data)["out"].endswith(b"!"))
    assert holds(relay.data / "out", joined(products) + b"!")
