"""A file never overtakes older, finished ones in or below its folder."""

import os
import random
import signal

import pytest
from harness import until, worker_of
from watching import put, watching


def write_night(folder, count=40, size=10):
    """Files in no order of name, a tick of the clock apart, and then DONE. Returns their names."""
    names = [f"{sub}{n}" for n in range(count // 4) for sub in ("a", "z", "A/", "sub/deep/")]
    random.Random(1).shuffle(names)
    (folder / "sub/deep").mkdir(parents=True)
    (folder / "A").mkdir()
    for number, name in enumerate([*names, "DONE"]):
        (folder / name).write_bytes(bytes(size))
        os.utime(folder / name, (1e9, 1e9 + number / 100))
    return [*names, "DONE"]


def assert_in_order(ids, written):
    assert sorted(ids) == sorted(written)
    for place, name in enumerate(written):
        folder = name[: name.rfind("/") + 1]
        older = [each for each in written[:place] if each.startswith(folder)]
        assert all(ids.index(each) < ids.index(name) for each in older), (name, ids)


@pytest.mark.parametrize("way", ["moved in", "stopped", "frozen", "live"])
def test_done_comes_last(site, way):
    relay = watching(site)
    if way != "stopped":
        pid = worker_of(relay.start(), "watch")["pid"]
    if way == "frozen":
        os.kill(pid, signal.SIGSTOP)
    written = write_night((site.folder if way == "moved in" else relay.out) / "night")
    if way == "moved in":
        (site.folder / "night").rename(relay.out / "night")
    elif way == "stopped":
        relay.start()
    elif way == "frozen":
        os.kill(pid, signal.SIGCONT)
    until(lambda: len(set(relay.ids())) == len(written))
    ids = [name.removeprefix("night/") for name in relay.ids()]
    assert ids[-1] == "DONE"
    if way != "live":
        assert_in_order(ids, written)


def test_a_new_file_waits_for_a_folder_that_is_still_being_read(site):
    relay = watching(site, "unheld=yes", lines="", queue="size=16M slots=10000").start()
    written = write_night(site.folder / "night", count=3000)
    pid = worker_of(relay, "watch")["pid"]
    os.kill(pid, signal.SIGSTOP)
    (site.folder / "night").rename(relay.out / "night")
    put(relay, "ALL-DONE")
    os.kill(pid, signal.SIGCONT)
    until(lambda: relay.stat()["products"] > len(written))
    assert relay.ids()[-2:] == ["night/DONE", "ALL-DONE"]


def test_a_new_file_waits_for_a_backlog_that_the_queue_cannot_take_yet(site):
    relay = watching(site, queue="size=1M")
    relay.archive.rmdir()
    written = write_night(relay.out, size=100_000)
    relay.start()
    until(lambda: any(hold["blocking"] for hold in relay.status()["holds"]))
    put(relay, "LATER")
    relay.archive.mkdir()
    until(lambda: relay.stat()["inserted"] > len(written))
    assert relay.ids()[-2:] == ["DONE", "LATER"]


def test_only_finished_files_in_or_below_its_folder_hold_a_file_back(site):
    relay = watching(site, settle="1h")
    for folder in ("a", "ab"):
        (relay.out / folder).mkdir()
    relay.start()
    put(relay, "first")
    until(lambda: relay.ids() == ["first"])
    with (relay.out / "ab/open").open("wb"):
        os.link(put(relay, ".hidden"), relay.out / "a/settling")
        put(relay, "a/DONE")
        put(relay, "ab/free")
        until(lambda: relay.ids() == ["first", "ab/free"])
        (relay.out / "a/settling").unlink()
        until(lambda: relay.ids() == ["first", "ab/free", "a/DONE"])


def test_insert_keeps_the_same_order(site):
    relay = site.relay("relay").start()
    written = write_night(site.folder / "night")
    site.run("insert", "-q", relay.queue, "night")
    assert_in_order(relay.ids(), written)
