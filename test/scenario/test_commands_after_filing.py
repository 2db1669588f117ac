"""STORE's on-file=: a command for each filed file, in order, until it exits 0."""

import os

import pytest
from archives import ALL, levels, storing, wait_until_filed
from harness import until, worker_of
from watching import problems

NOTE = 'on-file="./note"'


def with_script(relay, body):
    script = relay.folder / "note"
    script.write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o755)
    return relay


def noted(relay):
    notes = relay.folder / "notes"
    return notes.read_text().splitlines() if notes.exists() else []


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_each_file_is_there_when_its_command_runs_and_its_name_stays_one_argument(site):
    relay = storing(site, "on-file=\"./note 'two words'\"")
    with_script(relay, 'echo "$#|$1|$2|$PQ_ID|$PQ_SIZE|$(cat "$2")" >> notes').start()
    names = ["-rf", "a b/$(touch x); *", *(f"n/{i}" for i in range(10))]
    for name in names:
        relay.insert(name, b"abc")
    until(lambda: len(noted(relay)) == len(names))
    assert noted(relay) == [f"2|two words|{relay.archive}/{name}|{name}|3|abc" for name in names]


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_failing_command_is_a_fault_and_stays_owed_while_filing_goes_on(site, end):
    relay = storing(site, NOTE)
    with_script(relay, 'test -e mended || exit 3; echo "$PQ_ID" >> notes').start()
    for name in "abc":
        relay.insert(name)
    wait_until_filed(relay)
    until(lambda: worker_of(relay, "store")["commands_owed"] == 3)
    (problem,) = until(lambda: problems(relay, "command_failing"))
    assert f"status 3 for {relay.archive}/a" in problem["message"]
    assert problem["level"] == "fault"
    getattr(relay, end)()
    (relay.folder / "mended").touch()
    relay.configure(f"{ALL} {NOTE} name=renamed")
    relay.start()
    until(lambda: worker_of(relay, "store")["commands_owed"] == 0 and len(noted(relay)) >= 3)
    assert noted(relay) == list("abc")
    assert "command_failing" not in levels(relay)


def test_a_command_that_cannot_be_run_says_why_and_is_tried_again(site):
    relay = storing(site, NOTE).start()
    relay.insert("a")
    assert "No such file" in until(lambda: problems(relay, "command_failing"))[0]["message"]
    with_script(relay, 'echo "$PQ_ID" >> notes')
    until(lambda: noted(relay) == ["a"] and not levels(relay))


def test_a_hung_command_holds_up_no_filing_and_dies_with_its_worker(site):
    relay = with_script(storing(site, NOTE), "echo $$ >> notes; exec sleep 600").start()
    relay.insert("a")
    (first,) = until(lambda: noted(relay))
    relay.insert("b")
    until((relay.archive / "b").exists)
    os.kill(worker_of(relay, "store")["pid"], 9)
    until(lambda: len(noted(relay)) == 2 and not is_running(first))
    relay.stop()
    assert not is_running(noted(relay)[1])


def test_taking_the_option_away_gives_up_what_was_owed(site):
    relay = storing(site, 'on-file="false"').start()
    relay.insert("a")
    until(lambda: problems(relay, "command_failing"))
    relay.reload(ALL)
    relay.wait_for_log("commands that were owed are given up")
    assert not levels(relay)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f'{ALL} on-file=" "', "the command is empty"),
        (f'{ALL} on-set="a \'b"', "not closed"),
        ("WATCH a.b . marker=a/DONE", "marker= must be"),
        ("WATCH a.b . marker=..", "marker= must be"),
    ],
)
def test_wrong_options_are_refused(site, line, cause):
    done = site.run("check", site.relay("relay", line).config, status=None)
    assert done.returncode and cause in done.stderr + done.out
