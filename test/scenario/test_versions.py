"""Promise 9: an archive destroys a file only when that file's own source has replaced it."""

import os
import shutil

import filing
import pytest
from archives import (
    ALL,
    catalogue_of,
    contents,
    insert_file,
    kept,
    levels,
    rows,
    storing,
    wait_until_filed,
    write,
)
from harness import tree, until, worker_of


def test_an_earlier_version_that_comes_late_is_stale_but_a_restored_one_is_not(site):
    relay = storing(site).start()
    late = [
        filing.Product("scan", b"new", created=2000),
        filing.Product("scan", b"old", created=1000),
    ]
    filing.insert(site, relay.queue, late)
    insert_file(relay, "restored", b"recent", 2000)
    insert_file(relay, "restored", b"from backup", 1000)
    wait_until_filed(relay)
    assert kept(relay) == [("restored", "ok", b"from backup"), ("scan", "ok", b"new")]
    assert worker_of(relay, "store")["stale"] == 1 and not levels(relay)
    assert sorted(os.listdir(relay.archive)) == [".pqrelay", "restored", "scan"]


@pytest.mark.parametrize("differing", ["--origin", "-f"])
def test_different_files_with_one_path_are_both_kept(site, differing):
    relay = storing(site).start()
    for name, mtime in (("n/earlier", 1000), ("n/later", 3000), ("n/tie", 2000)):
        insert_file(relay, name, b"first", 2000, differing, "a.one")
        insert_file(relay, name, b"other", mtime, differing, "a.two")
    wait_until_filed(relay)
    assert kept(relay) == [
        ("n/earlier", "conflict", b"other"),
        ("n/earlier", "ok", b"first"),
        ("n/later", "conflict", b"first"),
        ("n/later", "ok", b"other"),
        ("n/tie", "conflict", b"other"),
        ("n/tie", "ok", b"first"),
    ]
    until(lambda: levels(relay) == {"conflict": "warning"})
    shutil.rmtree(relay.archive / ".versions")
    until(lambda: not levels(relay))
    assert [row["state"] for row in rows(relay)] == ["ok"] * 3


def test_equal_bytes_are_no_conflict_and_outlive_either_source(site):
    relay = storing(site).start()
    insert_file(relay, "flat", b"same", 1000, "--origin", "a")
    wait_until_filed(relay)
    inode = (relay.archive / "flat").stat().st_ino
    insert_file(relay, "flat", b"same", 1500, "--origin", "a")
    insert_file(relay, "flat", b"same", 2000, "--origin", "b")
    wait_until_filed(relay)
    status = (relay.archive / "flat").stat()
    assert (status.st_ino, status.st_mtime) == (inode, 1500) and len(rows(relay)) == 1
    for mtime in (3000, 4000):
        insert_file(relay, "flat", b"b at %d" % mtime, mtime, "--origin", "b")
    wait_until_filed(relay)
    assert kept(relay) == [("flat", "conflict", b"same"), ("flat", "ok", b"b at 4000")]


def test_a_file_that_was_put_there_or_edited_there_is_kept(site):
    relay = storing(site).start()
    insert_file(relay, "edited", b"filed", 1000)
    wait_until_filed(relay)
    write(relay.archive / "edited", b"notes", 1500)
    write(relay.archive / "closed/older", b"mine", 1000)
    write(relay.archive / "newer", b"mine", 3000)
    (relay.archive / "closed").chmod(0o700)
    for name in ("edited", "closed/older", "newer"):
        insert_file(relay, name, b"sent", 2000)
    wait_until_filed(relay)
    assert kept(relay) == [
        ("closed/older", "conflict", b"mine"),
        ("closed/older", "ok", b"sent"),
        ("edited", "conflict", b"notes"),
        ("edited", "ok", b"sent"),
        ("newer", "conflict", b"sent"),
    ]
    assert (relay.archive / "newer").read_bytes() == b"mine"
    assert (relay.archive / ".versions/closed").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("option", "first"), [("0", 5), ("2", 3), ("all", 0)])
def test_versions_keeps_the_last_that_were_replaced(site, option, first):
    relay = storing(site, f"versions={option}").start()
    for number in range(6):
        insert_file(relay, "log", b"%d" % number, 1000 + number)
    wait_until_filed(relay)
    replaced = [("log", "replaced", b"%d" % number) for number in range(first, 5)]
    assert kept(relay) == [("log", "ok", b"5"), *replaced]
    assert len(tree(relay.archive)) == 6 - first and len(rows(relay)) == 1 and not levels(relay)


def test_versions_filed_again_without_their_rows_leave_no_conflict(site):
    """As after a crash between the renames and the catalogue's commit."""
    relay = storing(site, "from=oldest").start()
    for number in range(3):
        insert_file(relay, "log", b"%d" % number, 1000 + number)
    wait_until_filed(relay)
    relay.stop()
    catalogue_of(relay).unlink()
    site.run("rewind", relay.config, "archive", "--since", "1h")
    relay.start()
    until(lambda: worker_of(relay, "store")["products"] == 3)
    assert sorted(os.listdir(relay.archive)) == [".pqrelay", "log"]
    assert contents(relay.archive) == [b"2"]


def test_a_log_that_is_begun_anew_does_not_replace_the_one_before(site):
    relay = storing(site)
    (out := relay.folder / "out").mkdir()
    relay.configure(f"{ALL}\nWATCH a.log out remove=0")
    relay.start()
    for row in (b"row 1\n", b"row 2\n", b"row 3\n"):
        (out / "log").write_bytes(row)
        until(lambda: not (out / "log").exists(), "the log to be taken")
    assert contents(relay.archive) == [b"row 1\n", b"row 2\n", b"row 3\n"]


def test_two_sites_that_watch_and_store_one_folder_lose_no_row(site):
    at = {name: f"127.0.0.1:{site.port()}" for name in "ab"}
    sites = [storing(site, name=name) for name in "ab"]
    for relay, other in zip(sites, "ba", strict=True):
        relay.configure(
            f"""{ALL}
            WATCH a.log archive
            LISTEN {at[relay.name]}
            ALLOW ANY 127.0.0.1 hold-for={other}
            REQUEST ANY ".*" {at[other]} hold=yes"""
        )
        relay.start()
    ours, theirs = (relay.archive / "log" for relay in sites)
    lines = [b"row %d\n" % number for number in range(100)]
    for number, line in enumerate(lines):
        with ours.open("ab") as log:
            log.write(line)
        if number % 10 == 0:
            until(lambda line=line: theirs.exists() and line in theirs.read_bytes())
    until(lambda: filing.holds(theirs, b"".join(lines)))
    for relay in sites:
        wait_until_filed(relay)
    assert ours.read_bytes() == theirs.read_bytes() == b"".join(lines)


def test_a_watcher_that_ignores_nothing_still_leaves_an_archives_own_files(site):
    relay = storing(site)
    relay.configure(f'{ALL}\nWATCH a.log archive ignore="" settle=50ms')
    for name in (".versions/x/1", ".rejected/1", "sub/.pqrelay", ".versions-of-mine"):
        write(relay.archive / name, b"x", 1000)
    until(relay.start().ids)
    wait_until_filed(relay)
    write(relay.archive / "last", b"x", 2000)
    until(lambda: "last" in relay.ids())
    assert relay.ids() == [".versions-of-mine", "last"]


def test_two_relays_share_a_folder(site):
    first, second = (
        storing(site, name="first"),
        site.relay("second", 'STORE ANY ".*" ../first/archive'),
    )
    for relay in (first.start(), second.start()):
        for number in range(3):
            insert_file(relay, "both", b"%d" % number, 1000 + number)
        insert_file(relay, "clash", relay.name.encode(), 1000, "--origin", relay.name)
        wait_until_filed(relay)
    assert contents(first.archive) == [b"2", b"first", b"second"]
    lines = (first.archive / ".pqrelay").read_text().splitlines()
    assert [line.split()[0] for line in lines] == ["id", "catalogue", "catalogue"]


def test_get_keeps_a_file_that_differs(site):
    at = f"127.0.0.1:{site.port()}"
    relay = site.relay("relay", f"LISTEN {at}\nALLOW ANY 127.0.0.1").start()
    for number in range(3):
        insert_file(relay, "log", b"%d" % number, 2000 + number)
    copy = site.folder / "copy"
    for _ in range(2):
        site.run("get", at, copy)
        assert os.listdir(copy) == ["log"] and contents(copy) == [b"2"]
    write(copy / "log", b"mine", 1000)
    assert ".versions/log/" in site.run("get", at, copy).stderr
    assert (copy / "log").read_bytes() == b"2" and contents(copy) == [b"2", b"mine"]
