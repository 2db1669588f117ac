"""WATCH: each complete version of each file goes into the queue, once."""

import hashlib
import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from harness import SOURCE, tree, until, worker_of
from watching import ARCHIVE, catch_up, problems, put, unprivileged, wait_for_copy, watching


def sha256(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def test_a_file_that_is_open_waits_for_its_close(site):
    relay = watching(site).start()
    content = os.urandom(1_000_000)
    with (relay.out / "slow").open("wb", buffering=0) as slow:
        slow.write(content[:500_000])
        (relay.out / "slow").open("ab").close()  # another writer's close is not enough
        os.link(put(relay, ".hidden"), relay.out / "settled")  # takes as long as settling does
        until(lambda: relay.ids() == ["settled"])
        slow.write(content[500_000:])
    until(lambda: len(relay.ids()) == 2)
    assert relay.products()[1]["digest"] == sha256(content)


def test_a_file_rewritten_in_place_only_ever_goes_whole(site):
    relay = watching(site, queue="size=256M").start()
    versions = [bytes([number]) * 4_000_000 for number in range(24)]
    path = put(relay, "busy", versions[0])
    for number, content in enumerate(versions):
        with path.open("r+b", buffering=0) as file:
            for start in range(0, len(content), 500_000):
                file.write(content[start : start + 500_000])
        time.sleep(0.010 + number / 2000)  # so that some rewrites meet a read
    wait_for_copy(relay)
    assert {product["digest"] for product in relay.products()} <= set(map(sha256, versions))


def test_files_of_every_size_class_arrive_whole(site):
    relay = watching(site, queue="size=100M").start()
    block = os.urandom(1_000_003)
    for size in (0, 1, 128 << 10, (128 << 10) + 1, 1 << 20, (4 << 20) + 70_001, (32 << 20) + 5):
        put(relay, str(size), (block * 34)[:size])
    wait_for_copy(relay)
    assert {p["id"]: p["digest"][7:] for p in relay.products()} == tree(relay.out)


def test_what_came_while_it_was_down_is_sent_and_nothing_twice(site):
    relay = watching(site).start()
    put(relay, "a")
    wait_for_copy(relay)
    relay.stop()
    site.run("delete", "-q", relay.queue, "-p", "^a$")
    put(relay, "b")
    relay.start(wait=False)
    put(relay, "c")
    wait_for_copy(relay)
    assert catch_up(relay) == ["b", "c"]


def test_an_unreadable_file_is_reported_once_and_sent_when_it_can_be(site):
    relay = watching(site)
    relay.start(**unprivileged(relay))
    upload = put(relay, ".upload", b"secret")
    upload.chmod(0)
    upload = upload.rename(relay.out / "upload")
    (relay.out / "closed").mkdir(mode=0)
    relay.wait_for_log("out/upload: Permission denied")
    relay.wait_for_log("out/closed: Permission denied")
    assert "Permission denied" in worker_of(relay, "watch")["last_error"]
    until(lambda: worker_of(relay, "watch")["files_refused"] == 2)
    assert [each["level"] for each in problems(relay, "file_waiting")] == ["fault"]
    upload.chmod(0o644)
    (relay.out / "closed").chmod(0o755)
    put(relay, "closed/inside")
    wait_for_copy(relay)
    assert relay.log().count("out/upload") == 1
    until(lambda: not worker_of(relay, "watch")["last_error"])
    assert not problems(relay, "file_waiting")


def test_a_burst_that_overflows_inotify_loses_nothing(site):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if room > 100_000:
        pytest.skip("inotify's queue is too long to fill")
    relay = watching(site, "unheld=yes", lines="", queue="size=16M slots=100000").start()
    catch_up(relay)
    pid = worker_of(relay, "watch")["pid"]
    os.kill(pid, signal.SIGSTOP)
    names = [f"f{number}" for number in range(room // 3 + 100)] + ["x/y/z/f", "last"]
    for name in names[:-1]:
        written = put(relay, name).stat().st_mtime_ns
    until(lambda: put(relay, "last").stat().st_mtime_ns > written)
    os.kill(pid, signal.SIGCONT)
    relay.wait_for_log("overflow")
    until(lambda: relay.stat()["products"] > len(names))
    assert relay.ids()[-1] == "last"
    assert catch_up(relay) == sorted(names)


def test_folders_that_appear_or_move_are_followed_at_once(site):
    relay = watching(site, settle="1h").start()
    put(relay, "x/y/z/f")
    (site.folder / "ready/deep").mkdir(parents=True)
    (site.folder / "ready/deep/g").write_text("g")
    (site.folder / "ready").rename(relay.out / "moved")
    wait_for_copy(relay)
    (relay.out / "x").rename(relay.out / "w")
    until(lambda: "w/y/z/f" in relay.ids())
    put(relay, "w/y/later")
    until(lambda: "w/y/later" in relay.ids())
    assert catch_up(relay) == ["moved/deep/g", "w/y/later", "w/y/z/f", "x/y/z/f"]


def test_a_directory_that_is_missing_or_replaced_is_waited_for(site):
    relay = watching(site)
    relay.out.rmdir()
    relay.start()
    assert "No such file" in worker_of(relay, "watch")["last_error"]
    put(relay, "first")
    until(lambda: relay.ids() == ["first"])
    (site.folder / "next").mkdir()
    (site.folder / "next/second").write_text("2")
    (relay.out / "first").unlink()
    (site.folder / "next").rename(relay.out)
    until(lambda: relay.ids() == ["first", "second"])


def test_links_and_pipes_are_reported_and_hold_up_nothing(site):
    relay = watching(site, queue="size=1M")
    (site.folder / "private").mkdir()
    (site.folder / "private/secret").write_text("secret")
    (relay.out / "link").symlink_to(site.folder / "private/secret")
    (relay.out / "folder-link").symlink_to(site.folder / "private")
    os.mkfifo(relay.out / "pipe")
    put(relay, "empty", b"")
    relay.start()
    for text in ("/link: it is a symbolic", "folder-link: it is a", "pipe: it is not"):
        relay.wait_for_log(text)
    assert catch_up(relay) == ["empty"]


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ("", ["a.fits", "b.txt", "sub/c.fits"]),
        ('match="\\.fits$"', ["a.fits", "sub/c.fits"]),
        ('ignore="^sub/|txt$"', [".d.fits", ".git/e.fits", "a.fits", "f.tmp", "g.part"]),
    ],
)
def test_match_and_ignore_choose_the_files(site, options, taken):
    relay = watching(site, options)
    for name in (".d.fits", "a.fits", "b.txt"):
        put(relay, name)
    relay.start()
    for name in ("sub/c.fits", ".git/e.fits", "f.tmp", "g.part"):
        put(relay, name)
    assert catch_up(relay) == taken


def test_from_now_skips_only_what_is_there_at_the_first_start(site):
    relay = watching(site, "from=now")
    put(relay, "old")
    put(relay, "sub/changing")
    relay.start()
    put(relay, "new")
    assert catch_up(relay) == ["new"]
    relay.stop()
    put(relay, "meanwhile")
    put(relay, "sub/changing", b"changed")
    assert catch_up(relay.start()) == ["meanwhile", "new", "sub/changing"]


def test_from_now_sends_what_is_put_in_a_directory_that_was_missing(site):
    relay = watching(site, "from=now")
    relay.out.rmdir()
    relay.start()
    started = time.time()
    until(lambda: put(relay, "new").stat().st_ctime > started)  # file times lag by a tick
    until(lambda: relay.ids() == ["new"])


def test_a_folder_that_left_the_tree_does_not_speak_for_its_successor(site):
    relay = watching(site).start()
    put(relay, "day/file", b"old")
    wait_for_copy(relay)
    (relay.out / "day").rename(site.folder / "trash")
    put(relay, "day/other")
    until(lambda: "day/other" in relay.ids())
    pid = worker_of(relay, "watch")["pid"]
    os.kill(pid, signal.SIGSTOP)
    put(relay, "day/file", b"new")
    shutil.rmtree(site.folder / "trash")
    os.kill(pid, signal.SIGCONT)
    until(lambda: tree(relay.archive / "day") == tree(relay.out / "day"))


def test_a_rescan_finds_what_sends_no_event(site):
    relay = watching(site, "rescan=100ms").start()
    os.link(put(relay, "file", b"one"), site.folder / "other-name")
    wait_for_copy(relay)
    (site.folder / "other-name").write_bytes(b"two")
    wait_for_copy(relay)


def test_a_file_changed_and_changed_back_with_its_time_kept_ends_right(site):
    relay = watching(site).start()
    for content in (b"one", b"two", b"one"):
        staged = put(relay, ".staged", content)
        os.utime(staged, (1e9, 1e9))
        staged.rename(relay.out / "file")
        wait_for_copy(relay)
    os.link(relay.out / "file", site.folder / "backup")  # only its ctime changes
    relay.stop()
    assert catch_up(relay.start()) == ["file"] * 3
    versions = [product["version"] for product in relay.products("-p", "file")]
    assert len(set(versions)) == 3 and versions == sorted(versions)


def test_ldm_signatures_make_a_copy_a_duplicate_which_is_not_removed(site):
    relay = watching(site, "digest=md5 signature=content remove=0").start()
    put(relay, "first", b"same")
    until(lambda: not tree(relay.out))
    put(relay, "copy", b"same")
    relay.wait_for_log("copy is not sent")
    assert catch_up(relay) == ["first"] and (relay.out / "copy").exists()
    md5 = hashlib.md5(b"same").hexdigest()
    assert (relay.products()[0]["digest"], relay.products()[0]["signature"]) == (f"md5:{md5}", md5)


def test_files_wait_where_they_are_while_the_queue_is_held(site):
    relay = watching(site, queue="size=1M")
    relay.archive.rmdir()
    for number in range(40):
        put(relay, f"f{number}", os.urandom(100_000))
    relay.start()
    until(lambda: any(hold["blocking"] for hold in relay.status()["holds"]))
    assert worker_of(relay, "watch")["backlog"] >= 30 and relay.stat()["evicted"] == 0
    relay.archive.mkdir()
    wait_for_copy(relay)
    assert relay.stat()["inserted"] == 40


def test_a_new_queue_gets_what_no_hold_had_acknowledged(site):
    relay = watching(site).start()
    put(relay, "delivered")
    wait_for_copy(relay)
    until(lambda: relay.status()["holds"][0]["bytes"] == 0)
    shutil.rmtree(relay.archive)
    put(relay, "stranded")
    until(lambda: "stranded" in relay.ids())
    relay.stop()
    relay.queue.unlink()
    assert catch_up(relay.start()) == ["stranded"]


def test_only_what_a_hold_acknowledged_is_removed(site):
    relay = watching(site, "remove=0", 'STORE ANY "fits$" archive').start()
    put(relay, "passed-over.txt")
    put(relay, "sub/wanted.fits")
    relay.wait_for_log("passed-over.txt is not removed")
    until(lambda: list(tree(relay.out)) == ["passed-over.txt"])
    assert list(tree(relay.archive)) == ["sub/wanted.fits"]


def test_a_subscriber_is_proof_only_for_what_it_asked_for(site):
    address = f"127.0.0.1:{site.port()}"
    lines = f"LISTEN {address}\nALLOW a.* 127.0.0.1 hold-for=hub\nALLOW EXP ::1 hold-for=unrelated"
    relay = watching(site, "remove=0 confirm=next-hop", lines).start()
    put(relay, "a.txt")
    put(relay, "b.fits")
    until(lambda: len(relay.ids()) == 2)
    assert len(tree(relay.out)) == 2
    hub = site.relay("hub", f'REQUEST ANY "fits$" {address}').start()
    until(lambda: list(tree(relay.out)) == ["a.txt"])
    assert hub.ids() == ["b.fits"]


def test_removal_waits_for_every_hold_and_spares_what_one_lost(site):
    relay = watching(site, "remove=0", f'{ARCHIVE}\nSTORE ANY ".*" away name=away').start()
    put(relay, "lost")
    wait_for_copy(relay)
    site.run("release", relay.config, "away")
    relay.wait_for_log("lost is not removed, since a hold may have lost it")
    (relay.folder / "away").mkdir()
    put(relay, "kept")
    until(lambda: list(tree(relay.out)) == ["lost"])
    site.run("resend", relay.config, relay.out / "lost")
    until(lambda: not tree(relay.out))
    assert set(tree(relay.folder / "away")) == {"lost", "kept"}


def test_removal_waits_for_the_grace_period_and_spares_a_changed_file(site):
    relay = watching(site, "remove=1h").start()
    put(relay, "same")
    put(relay, "changed")
    wait_for_copy(relay)
    until(lambda: relay.status()["holds"][0]["bytes"] == 0)
    relay.stop()
    put(relay, "changed", b"not delivered")
    shutil.rmtree(relay.archive)
    assert set(tree(relay.out)) == {"same", "changed"}
    relay.configure(f"WATCH a.b out settle=1h remove=1ms\n{ARCHIVE}")
    relay.start()
    until(lambda: not (relay.out / "same").exists())
    relay.stop()
    assert (relay.out / "changed").read_bytes() == b"not delivered"


def test_resend_makes_new_versions_of_files_and_folders(site):
    relay = watching(site).start()
    for name in ("one", "sub/two", "sub/deep/three", "sub2/four", ".hidden"):
        put(relay, name)
    first = catch_up(relay)
    site.run("resend", relay.config, "relay/out/sub")
    until(lambda: relay.ids().count("sub/two") == 2)
    relay.stop()
    words = ("resend", relay.config, "missing", relay.config, ".hidden", "one")
    assert len(site.run(*words, status=1).stderr.splitlines()) == 3
    assert catch_up(relay.start()) == sorted([*first, "one", "sub/two", "sub/deep/three"])


def test_a_ledger_of_the_first_format_is_still_read(site):
    relay = watching(site, "remove=1h confirm=next-hop")
    relay.start().stop()
    (ledger,) = relay.folder.glob("queue.ledger-????????????????")
    ledger.unlink()
    with closing(sqlite3.connect(ledger)) as pinned:
        pinned.executescript((SOURCE / "test/formats/ledger-1.sql").read_text())
        for name in ("intended", "queued", "delivered", "done", "outdated", "asked"):
            path = put(relay, name, b"pinned")
            path.chmod(0o644)
            os.utime(path, (1e9, 1e9))
        for name in ("intended", "queued", "delivered"):  # the one thing that cannot be set
            ctime = (relay.out / name).stat().st_ctime_ns
            pinned.execute("UPDATE files SET ctime = ? WHERE path = ?", (ctime, name.encode()))
        pinned.commit()
    relay.start()
    assert catch_up(relay) == ["asked", "intended", "outdated", "queued"]
    assert not (relay.out / "delivered").exists()
    versions = {product["id"]: product["version"] for product in relay.products()}
    assert [versions[name] - 10**15 for name in ("intended", "queued", "outdated")] == [1, 2, 6]


def test_a_damaged_ledger_is_named_with_the_remedy(site):
    relay = watching(site)
    relay.start().stop()
    (ledger,) = relay.folder.glob("queue.ledger-????????????????")
    ledger.write_bytes(b"not a database" * 1000)
    relay.start()
    assert "move it away" in worker_of(relay, "watch")["last_error"]
    ledger.unlink()
    put(relay, "file")
    wait_for_copy(relay)
