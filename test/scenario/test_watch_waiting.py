"""What WATCH waits for, leaves out or leaves in place, and what it says of that."""

import os
import time

import pytest
from harness import tree, until, worker_of
from watching import NOBODY, catch_up, problems, put, unprivileged, wait_for_copy, watching

CAP_LEASE = ("--inh-caps=+lease", "--ambient-caps=+lease")


def test_quiet_makes_one_version_of_a_file_that_grows_by_appends(site):
    relay = watching(site, "quiet=1500ms").start()
    for _ in range(8):
        with (relay.out / "log").open("ab") as log:
            log.write(b"a row\n")
        time.sleep(0.03)
    put(relay, "DONE")
    wait_for_copy(relay)
    assert relay.ids() == ["log", "DONE"]


def test_the_temporary_names_of_uploaders_are_left_out(site):
    relay = watching(site).start()
    endings = (".filepart", ".0a1b.partial", ".crdownload", ".TMP", "._COPYING_", ".inprogress")
    files = [put(relay, f"x{ending}") for ending in endings]
    put(relay, "impartial")
    assert catch_up(relay) == ["impartial"]
    files[0].rename(relay.out / "x")
    assert catch_up(relay) == ["impartial", "x"]


def test_prune_removes_only_the_folders_that_removal_emptied(site):
    relay = watching(site, "remove=0 prune=yes")
    (relay.out / "empty").mkdir()
    for name in ("a/b/c/file", "d/e/file", "d/.kept"):
        put(relay, name)
    relay.start()
    left = [".kept", "d", "empty"]
    until(lambda: sorted(n for _, dirs, files in os.walk(relay.out) for n in dirs + files) == left)
    put(relay, "a/b/again")
    until(lambda: "a/b/again" in tree(relay.archive) and not (relay.out / "a").exists())
    relay.configure("WATCH a.b out prune=yes unheld=yes")
    assert "add remove=" in site.run("check", relay.config, status=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be two users")
@pytest.mark.parametrize("can_ask", [False, True])
def test_another_users_file_is_removed_only_if_known_to_be_closed(site, can_ask):
    relay = watching(site, "remove=0")
    program = unprivileged(relay)["program"]
    relay.out.chmod(0o777)
    become = (f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
    with (relay.out / "open").open("wb", buffering=0) as recorder, relay.log_file.open("ab") as log:
        recorder.write(b"first half")
        put(relay, "closed")
        words = (*become, *(CAP_LEASE if can_ask else ()), program, "run", relay.config)
        site.spawn(*words, program="setpriv", stdout=log, stderr=log)
        if can_ask:
            until(lambda: list(tree(relay.out)) == ["open"])
        else:
            relay.wait_for_log("open: the kernel does not tell whether it is open")
        recorder.write(b", second half")
    copy = relay.archive / "open"
    until(lambda: copy.exists() and copy.read_bytes() == b"first half, second half")
    until(lambda: set(tree(relay.out)) == (set() if can_ask else {"open", "closed"}))


def test_a_new_ctime_alone_does_not_send_what_from_now_skipped(site):
    relay = watching(site, "from=now")
    files = {name: put(relay, name) for name in ("linked", "owned", "mode", "live", "rewritten")}
    catch_up(relay.start())
    os.chown(files["live"], -1, os.getgid())
    before = files["rewritten"].stat()
    files["rewritten"].write_bytes(b"REWRITTEN")
    os.utime(files["rewritten"], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert catch_up(relay) == ["rewritten"]
    relay.stop()
    os.link(files["linked"], site.folder / "backup")
    os.chown(files["owned"], -1, os.getgid())
    files["mode"].chmod(0o664)
    assert catch_up(relay.start()) == ["rewritten"]


@pytest.mark.parametrize("upgraded", [False, True])
def test_from_now_skips_nothing_once_its_ledger_is_lost(site, upgraded):
    relay = watching(site, "from=now")
    relay.start().stop()
    put(relay, "waiting")
    if upgraded:  # release 1 kept nothing but the ledger
        next(relay.folder.glob("queue.began-*")).unlink()
    (ledger,) = relay.folder.glob("queue.ledger-*")
    ledger.write_bytes(b"not a database" * 1000)
    relay.start().wait_for_log("move it away")
    relay.stop()
    ledger.rename(site.folder / "damaged")
    assert catch_up(relay.start()) == ["waiting"]
    assert "despite from=now" in relay.log()


def test_status_names_a_file_that_is_unreadable_and_one_that_stays_open(site):
    relay = watching(site, settle="1h")
    relay.start(**unprivileged(relay))
    with (relay.out / "recording").open("wb", buffering=0) as recorder:
        recorder.write(b"so far")
        closed = relay.out / "closed"
        closed.touch(mode=0)
        until(lambda: len(problems(relay, "file_waiting")) == 2)
        fault, warning = problems(relay, "file_waiting")
        assert "out/closed: Permission" in fault["message"] and not relay.status()["healthy"]
        assert "out/recording, which is open" in warning["message"]
        assert worker_of(relay, "watch")["waiting_for"] in warning["message"]
        closed.unlink()
        until(lambda: relay.status()["healthy"])
    until(lambda: not relay.status()["problems"])


@pytest.mark.parametrize("options", ["", 'ignore="^lost\\+found$"', 'ignore="found/"'])
def test_an_ignored_folder_need_not_be_readable(site, options):
    relay = watching(site, options)
    (relay.out / "lost+found").mkdir(mode=0)
    catch_up(relay.start(**unprivileged(relay)))
    assert not relay.status()["problems"] and "lost+found" not in relay.log()


def test_a_tree_too_deep_is_a_fault_with_its_reason(site):
    relay = watching(site, "unheld=yes", lines="")
    folder = os.open(relay.out, os.O_RDONLY)
    try:
        for depth in range(2100):
            if depth % 100 == 33:
                os.close(os.open("f", os.O_CREAT | os.O_WRONLY, 0o644, dir_fd=folder))
            os.mkdir("d", dir_fd=folder)
            folder, parent = os.open("d", os.O_RDONLY, dir_fd=folder), folder
            os.close(parent)
        relay.start().wait_for_log("d/d: its path is longer than an id can be")
        until(lambda: set(relay.ids()) == {"d/" * depth + "f" for depth in range(33, 2048, 100)})
        assert "longer than an id" in until(lambda: problems(relay, "file_waiting"))[0]["message"]
    finally:
        os.close(folder)
        site.run("-r", relay.out / "d", program="rm")  # too deep for shutil
    until(lambda: relay.status()["healthy"])
