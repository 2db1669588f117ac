"""Sets: a marker is filed after the rest of its folder, and on-set= runs then."""

import os
import shutil
import sqlite3

import pytest
from archives import catalogue_of, wait_until_filed
from harness import tree, until, worker_of
from watching import ARCHIVE, catch_up, problems, put, wait_for_copy, watching

ON_SET = 'on-set="./note"'


def noting(relay):
    """Its on-set= notes the folder, and what that had at the time."""
    script = relay.folder / "note"
    script.write_text('#!/bin/sh\necho "$1" $(cd "$1"; find * -type f | sort | head) >> notes\n')
    script.chmod(0o755)
    return relay


def noted(relay):
    notes = relay.folder / "notes"
    text = notes.read_text() if notes.exists() else ""
    return text.replace(f"{relay.archive}/", "").splitlines()


def local(site, options="", store=ARCHIVE, **settings):
    return noting(watching(site, f"marker=DONE {options}", f"{store} {ON_SET}", **settings))


def centre_of(site, lines, pattern=".*"):
    centre = site.relay("centre", f'{lines}\nSTORE ANY "{pattern}" archive {ON_SET}')
    centre.archive = centre.folder / "archive"
    centre.archive.mkdir()
    return noting(centre)


def serving(port, holder):
    return f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 hold-for={holder}"


def request(port, pattern=".*"):
    return f'REQUEST ANY "{pattern}" 127.0.0.1:{port}'


def short_of_a_log(site):
    """A centre whose link leaves out a member that its STORE selects."""
    port = site.port()
    source = watching(site, "marker=DONE", serving(port, "centre"))
    centre = centre_of(site, request(port, "fits|DONE"))
    for name in ("n/a.fits", "n/b.log", "n/DONE"):
        put(source, name)
    source.start()
    centre.start()
    until(lambda: problems(centre, "set_incomplete"))
    return source, centre, port


def test_a_marker_waits_for_a_member_that_is_still_being_written(site):
    relay = local(site).start()
    with put(relay, "n/deep/slow").open("ab") as slow:
        put(relay, "n/DONE")
        put(relay, "n/after")
        put(relay, "other")
        until(lambda: {"n/after", "other"} <= set(tree(relay.archive)))
        assert "n/DONE" not in relay.ids()
        slow.write(b"more")
    site.run("where", relay.config, relay.out / "n", "--wait", "30s")
    assert (relay.archive / "n/DONE").exists()
    assert until(lambda: noted(relay)) == ["n DONE after deep/slow"]
    wait_for_copy(relay)


def test_nested_sets_end_from_the_inside_and_no_list_is_seen(site):
    relay = local(site, store=f"RULES rules from=oldest\n{ARCHIVE}")
    (relay.folder / "rules").write_text("ANY\t.*\tFILE\t-close\tseen\n")
    names = ["n/DONE", "n/s/DONE", "n/s/a", "n/b"]
    for name in names:
        put(relay, name, b"x")
    relay.start()
    until(lambda: len(noted(relay)) == 2)
    assert noted(relay) == ["n/s DONE a", "n DONE b s/DONE s/a"]
    assert sorted(relay.ids()) == sorted(names)
    assert site.run("cat", "-q", relay.queue).stdout == b"xxxx"
    until(lambda: worker_of(relay, "rules")["products"] >= 4)
    relay.stop()
    assert (relay.folder / "seen").read_bytes() == b"xxxx"


def test_a_member_that_changes_later_is_sent_and_only_a_new_marker_runs_the_command_again(site):
    relay = local(site).start()
    put(relay, "n/a")
    put(relay, "n/DONE")
    until(lambda: noted(relay))
    put(relay, "n/a", b"changed")
    put(relay, "n/b")
    wait_for_copy(relay)
    put(relay, "n/DONE")
    until(lambda: len(noted(relay)) >= 2)
    assert noted(relay) == ["n DONE a", "n DONE a b"]


def test_a_marker_goes_whatever_match_says_and_an_empty_set_is_whole(site):
    relay = noting(watching(site, r'marker=.done match="\.fits$"', f"{ARCHIVE} {ON_SET}"))
    for name in ("n/a.txt", "n/.done", ".hidden/.done"):
        put(relay, name)
    relay.start()
    assert until(lambda: noted(relay)) == ["n"]
    assert catch_up(relay) == ["n/.done"]


def test_an_incomplete_set_is_named_holds_nothing_back_and_outlasts_a_kill(site):
    source, centre, port = short_of_a_log(site)
    (problem,) = problems(centre, "set_incomplete")
    assert problem["level"] == "fault" and "n/DONE waits for 1 file: n/b.log" in problem["message"]
    put(source, "m/c.fits")
    put(source, "m/DONE")
    assert until(lambda: noted(centre)) == ["m DONE c.fits"]
    until(lambda: worker_of(centre, "store")["commands_owed"] == 0)
    site.run("where", source.config, source.out / "n/DONE", status=1)
    centre.kill()
    centre.configure(f'{request(port)}\nSTORE ANY ".*" archive {ON_SET}')
    assert not (centre.archive / "n/DONE").exists()
    put(source, "n/b.log", b"a later version")
    centre.start()
    site.run("where", source.config, source.out / "n", "--wait", "30s")
    until(
        lambda: tree(centre.archive) == tree(source.out) and "n DONE a.fits b.log" in noted(centre)
    )
    until(lambda: not problems(centre, "set_incomplete"))


def test_deleting_a_waiting_marker_gives_its_set_up(site):
    _, centre, _ = short_of_a_log(site)
    (held,) = centre.archive.glob(".pqrelay-marker-*")
    held.unlink()
    until(lambda: not problems(centre, "set_incomplete"))
    assert list(tree(centre.archive)) == ["n/a.fits"] and not noted(centre)


def test_a_list_that_is_not_the_markers_own_is_not_believed(site):
    _, centre, _ = short_of_a_log(site)
    centre.stop()
    with sqlite3.connect(catalogue_of(centre)) as records:
        (members,) = records.execute("SELECT members FROM lists").fetchone()
        at = members.index(b"a.fits")
        records.execute("UPDATE lists SET members = ?", (members[at - 16 : at + 7],))
    records.close()
    centre.start()
    assert "without the list" in until(lambda: problems(centre, "set_incomplete"))[0]["message"]


def test_members_that_remove_has_taken_are_still_awaited(site):
    port = site.port()
    source = local(site, "remove=0", f"{serving(port, 'centre')}\n{ARCHIVE}").start()
    centre = centre_of(site, request(port, "fits|DONE")).start()
    members = [put(source, "n/a.fits"), put(source, "n/b.log")]
    until(lambda: not any(member.exists() for member in members))
    put(source, "n/DONE")
    assert until(lambda: noted(source)) == ["n DONE a.fits b.log"]
    assert "n/b.log" in until(lambda: problems(centre, "set_incomplete"))[0]["message"]


def test_a_marker_follows_a_member_that_is_larger_than_the_queue(site):
    relay = local(site, queue="size=1M")
    put(relay, "n/DONE")
    put(relay, "n/large", os.urandom(5 << 20))
    relay.start()
    assert until(lambda: noted(relay)) == ["n DONE large"]
    wait_for_copy(relay)


def test_through_release_1_a_whole_set_is_filed_and_a_short_one_is_not(site, release_1):
    first, second = site.port(), site.port()
    source = watching(site, "marker=DONE", serving(first, "hub"))
    lines = f"{request(first, 'fits|DONE')}\n{serving(second, 'centre')}"
    hub = site.relay("hub", lines, program=release_1 / "pqrelay")
    centre = centre_of(site, request(second))
    for name in ("short/a.fits", "short/b.log", "short/DONE", "whole/a.fits", "whole/DONE"):
        put(source, name)
    for relay in (source, hub, centre):
        relay.start()
    assert until(lambda: noted(centre)) == ["whole DONE a.fits"]
    (problem,) = until(lambda: problems(centre, "set_incomplete"))
    assert "short/DONE" in problem["message"] and "release 1" in problem["remedy"]
    assert sorted(hub.ids()) == ["short/DONE", "short/a.fits", "whole/DONE", "whole/a.fits"]
    assert not hub.gaps()


@pytest.mark.parametrize("lines", [ARCHIVE, ""], ids=["archive", "watched"])
def test_a_mirrored_marker_waits_too_and_commands_are_owed_until_the_relay_runs(site, lines):
    port = site.port()
    allow = f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 archive=yes\n{lines}"
    sister = watching(site, "marker=DONE unheld=yes", allow)
    for name in ("n/a", "n/b", "n/DONE"):
        put(sister, name)
    sister.start()
    until(lambda: "n/DONE" in (tree(sister.archive) if lines else sister.ids()))
    put(sister, "n/b", b"changed")
    catch_up(sister)
    if lines:
        wait_for_copy(sister)
    centre = centre_of(site, "")
    mirror = ("mirror", centre.config, f"127.0.0.1:{port}")
    assert "n/DONE" in site.run(*mirror, "-p", "DONE|/a", status=1).stderr
    assert not (centre.archive / "n/DONE").exists()
    site.run(*mirror)
    assert tree(centre.archive) == tree(sister.out) and not noted(centre)
    centre.start()
    assert until(lambda: noted(centre)) == ["n DONE a b"]


def mirroring_a_night(site, pattern):
    port = site.port()
    allow = f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 archive=yes\n{ARCHIVE}"
    sister = watching(site, "marker=DONE", allow)
    for name in ("n/a", "n/b", "n/DONE"):
        put(sister, name)
    wait_for_copy(sister.start())
    wait_until_filed(sister)
    until(lambda: len(sister.json_lines("find", sister.config)) == 3)
    centre = centre_of(site, "", pattern)
    return sister, centre, ("mirror", centre.config, f"127.0.0.1:{port}")


def test_a_mirrored_marker_waits_for_a_member_that_the_peer_has_lost(site):
    sister, centre, mirror = mirroring_a_night(site, "^n/")
    for folder in (sister.out, sister.archive):
        (folder / "n/b").unlink()
    site.run("audit", sister.config, status=1)
    assert "n/b: the peer's copy is missing" in site.run(*mirror, status=1).stderr
    assert not (centre.archive / "n/DONE").exists()


def test_a_night_that_is_mended_starts_no_pipeline_again(site):
    sister, centre, mirror = mirroring_a_night(site, ".*")
    site.run(*mirror)
    centre.start()
    until(lambda: noted(centre) and not worker_of(centre, "store")["commands_owed"])
    shutil.rmtree(centre.archive / "n")
    site.run("audit", centre.config, "--lost", status=1)
    site.run(*mirror)
    put(sister, "m/DONE")
    site.run("where", sister.config, sister.out / "m", "--wait", "30s")
    site.run(*mirror)
    until(lambda: "m DONE" in noted(centre))
    assert noted(centre) == ["n DONE a b", "m DONE"] and tree(centre.archive) == tree(sister.out)


def test_where_waits_for_a_night_whose_folder_is_removed_meanwhile(site):
    port = site.port()
    source = watching(site, "marker=DONE remove=0 prune=yes", serving(port, "centre")).start()
    for name in ("n/a", "n/deep/b", "n/DONE"):
        put(source, name)
    where = ("where", source.config, f"{source.out}/n/", "--wait")
    site.run(*where, "200ms", status=1)
    waiting = site.spawn(*where, "60s")
    centre = centre_of(site, request(port)).start()
    assert waiting.wait() == 0 and sorted(tree(centre.archive)) == ["n/DONE", "n/a", "n/deep/b"]
    until(lambda: not os.listdir(source.out))
    assert site.run(*where, "60s").out.count("safe") == 3


def test_a_set_of_100000_files_passes_a_queue_that_is_smaller_than_its_list(site):
    relay = local(site, store='STORE ANY "(000|DONE)$" archive', queue="size=1M")
    put(relay, "n/DONE")
    for thousand in range(100):
        first = put(relay, f"n/{thousand}/000", b"")
        for i in range(1, 1000):
            os.link(first, f"{first.parent}/{i:03}")
    relay.start()
    until(lambda: noted(relay), patience=180)
    wait_until_filed(relay)
    assert len(tree(relay.archive)) == 101
