"""An action that fails is a gap that names its product, unless retry= sees it through."""

import json
import os

import pytest
from filing import Product, contents, holds, insert, rule_text
from harness import until
from test_rules import filing_relay, runner

UPLOAD = 'sh -c "echo $PQ_ID >> tries; [ -e up ] || exit 1; cat > got.$PQ_ID"'


def tries(relay):
    path = relay.data / "tries"
    return path.read_text().split() if path.exists() else []


def failed(relay):
    return [(gap["where"], gap["product"]) for gap in relay.gaps() if gap["reason"] == "failed"]


def test_each_way_to_fail_is_one_gap_that_names_the_product(site):
    actions = {
        "status": 'PIPE  -close sh -c "cat > /dev/null; exit 1"',
        "unread": "PIPE  -close false",
        "signal": 'EXEC  sh -c "kill -9 $$"',
        "waited": "EXEC  -wait false",
        "absent": "EXEC  ./absent",
        "decoder": 'PIPE  sh -c "head -c1 > /dev/null; exit 2"',
        "quitter": "PIPE  dd status=none bs=1 count=1 of=/dev/null",
        "skimmer": "PIPE  -close true",
        "path": "FILE  /dev/null/x",
        "../refused": "FILE  &",
    }
    rules = [f"EXP  ^{name}$  {action}" for name, action in actions.items()]
    relay = filing_relay(site, [*rules, "EXP  fine  EXEC  touch fine"], "hold=yes").start()
    for name in [*actions, "fine"]:
        relay.insert(name, bytes(1_000_000 if name == "unread" else 10))
    until(lambda: len(failed(relay)) >= len(actions) and (relay.data / "fine").exists())
    levels = {problem["code"]: problem["level"] for problem in relay.status()["problems"]}
    assert (levels["gap"], levels["undelivered"]) == ("warning", "fault")
    relay.stop()
    wanted = [(f"pqact.conf:{line}", name) for line, name in enumerate(actions, 1)]
    assert sorted(failed(relay)) == sorted(wanted)
    assert 'pqact.conf:1 failed for "status"' in site.run("gaps", "-q", relay.queue).out


def test_a_stuck_decoder_loses_what_it_had_not_read(site):
    relay = filing_relay(site, ["EXP  .  PIPE  sleep 600"], "timeout=200ms").start()
    for name, size in ("a", 1), ("b", 1), ("big", 1_000_000):
        relay.insert(name, bytes(size))
    until(lambda: len(relay.gaps()) == 2)
    assert [(gap["count"], gap["product"]) for gap in relay.gaps()] == [(2, "b"), (1, "big")]


@pytest.mark.parametrize("rest", [2, 1_000_000])
def test_a_decoder_that_quits_loses_only_the_products_that_it_had_whole(site, rest):
    """It reads two bytes. A small "b" is then lost; a large one goes to the next decoder."""
    first = "touch seen; dd status=none bs=1 count=2 > got"
    decoder = f'sh -c "if [ -e seen ]; then cat >> got; else {first}; fi"'
    (site.folder / "rules").write_text(rule_text(f"EXP  .  PIPE  {decoder}"))
    site.run("create", "-q", "queue", "-s", "4M")
    insert(site, "queue", [Product("a", b"a"), Product("b", b"b" * rest)])
    done = site.run("act", "rules", "-q", "queue", "--once", status=int(rest == 2))
    assert ("before it had read its input" in done.stderr) == (rest == 2)
    assert holds(site.folder / "got", b"ab" if rest == 2 else b"ab" + b"b" * rest)


def test_under_a_hold_a_command_that_outlasts_a_stop_is_a_gap(site):
    command = 'sh -c "touch seen; tail --pid=$PPID -f /dev/null; exit 1"'
    relay = filing_relay(site, [f"EXP  .  EXEC  {command}"], "hold=yes").start()
    relay.insert("a")
    until((relay.data / "seen").exists)
    relay.stop()
    assert failed(relay) == [("pqact.conf:1", "a")]


def test_a_long_id_is_known_by_its_end_and_release_1_reads_the_gap(site, release_1):
    relay = filing_relay(site, ["EXP  .  EXEC  false"]).start()
    name = "频" * 100 + "/scan.fits"
    relay.insert(name)
    ((_, shown),) = until(lambda: failed(relay))
    assert shown.startswith("...") and name.endswith(shown.lstrip(".")) and len(shown) > 40
    relay.stop()
    old = site.run("gaps", "-q", relay.queue, "--json", program=release_1 / "pqrelay")
    assert json.loads(old.out)["count"] == 1


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_retry_rides_out_an_outage_and_a_restart(site, size):
    rules = ["EXP  .  FILE  all", f"EXP  .  PIPE  -close {UPLOAD}"]
    relay = filing_relay(site, rules, "hold=yes retry=forever").start()
    relay.insert("a", b"a" * size)
    relay.insert("b", b"b")
    until(lambda: len(tries(relay)) >= 2)
    assert '"a" will be tried again' in runner(relay)["last_error"]
    assert not site.json_lines("status", relay.config, "--json", status=None)[0]["healthy"]
    relay.kill()
    assert set(tries(relay)) == {"a"}
    (relay.data / "up").touch()
    relay.start()
    until(lambda: holds(relay.data / "got.b", b"b"))
    files = contents(relay.data)
    assert (files["got.a"], files["all"]) == (b"a" * size, b"a" * size + b"b")
    assert relay.gaps() == []


def test_a_stop_does_not_take_an_unfinished_command_for_done(site):
    command = 'sh -c "[ -e seen ] || { touch seen; exec sleep 600; }; touch done"'
    relay = filing_relay(site, [f"EXP  .  EXEC  {command}"], "retry=1h").start()
    relay.insert("a")
    until((relay.data / "seen").exists)
    relay.stop()
    relay.start()
    until((relay.data / "done").exists)
    assert relay.gaps() == []


@pytest.mark.parametrize("fate", ["false", "exec sleep 600"])
def test_retry_runs_out_and_the_rules_go_on(site, fate):
    rule = f'EXP  .  EXEC  sh -c "echo $PQ_ID >> tries; [ $PQ_ID = good ] || {fate}"'
    relay = filing_relay(site, [rule], "retry=300ms timeout=500ms").start()
    relay.insert("bad")
    relay.insert("good")
    until(lambda: "good" in tries(relay))
    assert tries(relay).count("bad") > 1 and tries(relay)[-1] == "good"
    assert failed(relay) == [("pqact.conf:1", "bad")]


def test_neither_an_id_nor_start_up_can_make_retry_wait(site):
    rules = [
        'EXP  (.+)  EXEC  sh -c "touch \\1"',
        'ANY  ^_BEGIN_$  EXEC  sh -c "tail --pid=$PPID -f /dev/null"',
    ]
    relay = filing_relay(site, rules, "retry=forever timeout=1h").start()
    relay.insert("a;b")
    relay.insert("good")
    until((relay.data / "good").exists)
    assert failed(relay) == [("pqact.conf:1", "a;b")]


def test_a_single_pass_fails_unless_a_retry_succeeds(site):
    flaky = 'sh -c "[ -e seen ] || { touch seen; exit 1; }"'
    (site.folder / "rules").write_text(rule_text(f"EXP  .  EXEC  {flaky}"))
    site.run("create", "-q", "queue", "-s", "1M")
    site.run("insert", "-q", "queue", "-p", "a", "-", input=b"x")
    once = ("act", "rules", "-q", "queue", "--once")
    assert 'failed for "a"' in site.run(*once, status=1).stderr
    os.remove(site.folder / "seen")
    site.run(*once, "--retry", "1m")
    assert "nor forever" in site.run(*once, "--retry", "always", status=2).stderr
