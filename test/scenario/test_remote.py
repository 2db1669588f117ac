"""Pushing with SEND and ACCEPT, and the commands that need no queue: send, get and notify."""

import json
import signal
import subprocess

from harness import tree, until
from links import (
    content,
    fill,
    held_bytes,
    links,
    make_files,
    noise,
    upstream,
    wait_for_id,
    wait_for_link,
)

ACCEPT_ALL = 'ACCEPT ANY ".*" 127.0.0.1'


def test_a_relay_that_can_only_connect_outwards_pushes_and_holds(site):
    hub = upstream(site, "hub", lines=ACCEPT_ALL, queue="size=32M")
    hub.stop()
    telescope = site.relay("telescope", f'SEND ANY ".*" {hub.at} streams=3').start()
    sent = fill("first", 20, 300_000, telescope)
    assert held_bytes(telescope, telescope.status()["holds"][0]["name"]) >= 20 * 300_000
    hub.start()
    wait_for_id(hub, sent[-1])
    for victim in hub, telescope:
        victim.kill()
        sent += fill(victim.name, 5, 300_000, telescope)
        victim.start()
        wait_for_id(hub, sent[-1])
    until(lambda: telescope.status()["holds"][0]["bytes"] == 0, "the hold to let go")
    assert (hub.ids(), hub.gaps()) == (sent, [])
    wait_for_link(hub, name="telescope", direction="in", state="up", duplicates=0, streams=3)


def test_what_is_not_accepted_is_a_gap_at_the_sender(site):
    hub = upstream(site, "hub", lines='ACCEPT a.* "^ok" 127.0.0.1\nACCEPT b.* ".*" 127.0.0.1')
    telescope = site.relay("telescope", f'SEND ANY ".*" {hub.at}').start()
    for name, feed in ("ok1", "a.x"), ("no", "a.x"), ("ok2", "c.x"), ("last", "b.x"):
        telescope.insert(name, b"x", "-f", feed)
    wait_for_id(hub, "last")
    telescope.stop()
    assert hub.ids() == ["ok1", "last"]
    assert sum(gap["count"] for gap in telescope.gaps() if gap["reason"] == "refused") == 2


def test_send_then_get_gives_the_same_tree(site):
    hub = upstream(site, "hub", lines=ACCEPT_ALL, queue="size=32M")
    folder, _ = make_files(site, "small", 300, 3000)
    (folder / "deep/er").mkdir(parents=True)
    (folder / "deep/er/a b é").write_bytes(noise(5_000_000))
    (folder / "empty").touch()
    words = ["send", hub.at, "-f", "test.data", "--json", folder]
    assert site.json_lines(*words)[0]["sent"] == 302
    assert hub.stat()["products"] == 302
    assert site.json_lines(*words)[0]["duplicates"] == 302
    assert hub.stat()["cursors"] == []
    again = site.json_lines("insert", "-q", hub.queue, "-f", "test.data", "--json", folder)
    assert again[0]["duplicates"] == 302

    site.run("get", hub.at, "copy")
    assert tree(site.folder / "copy") == tree(folder)
    site.run("get", hub.at, "-p", "^deep/", "--compress", "some")
    assert list(tree(site.folder / "some")) == ["deep/er/a b é"]
    site.run("get", hub.at, "--until", "1h", "none")
    assert tree(site.folder / "none") == {}


def test_send_reports_each_file_that_cannot_go_and_sends_the_rest(site, release_1):
    lines = 'ACCEPT ANY "\\.dat$" 127.0.0.1'
    hub = upstream(site, "hub", lines=lines, queue="size=1M", program=release_1 / "pqrelay")
    for name, size in ("huge.dat", 2_000_000), ("wrong.txt", 1), ("good.dat", 1):
        (site.folder / name).write_bytes(bytes(size))
    told = site.run(
        "send", hub.at, "huge.dat", "gone.dat", "wrong.txt", "good.dat", status=1
    ).stderr
    assert all(word in told for word in ("takes at most", "gone.dat", "no ACCEPT line"))
    assert hub.ids() == ["good.dat"]


def test_get_and_notify_move_no_hold(site):
    a = upstream(site, allow="hold-for=b")
    sent = fill("p", 5, 1000, a)
    before = held_bytes(a, "b")
    site.run("get", a.at, "--name", "b", "copy")
    told = site.json_lines("notify", a.at, "--name", "b", "--once", "--json")
    assert told == a.products() and sorted(tree(site.folder / "copy")) == sent
    assert held_bytes(a, "b") == before > 0
    until(lambda: not links(a), "them to leave no link in status")


def test_followers_ride_out_a_restart(site):
    a = upstream(site)
    a.insert("before", noise(2_000_000))
    get = site.spawn("get", a.at, "--follow", "copy")
    notify = site.spawn("notify", a.at, "--json", stdout=subprocess.PIPE)
    assert json.loads(notify.stdout.readline())["id"] == "before"
    until((site.folder / "copy/before").exists)
    until(lambda: links(a, state="up"))
    a.stop()
    a.start()
    a.insert("after")
    assert json.loads(notify.stdout.readline())["id"] == "after"
    until((site.folder / "copy/after").exists)
    for follower in get, notify:
        follower.send_signal(signal.SIGINT)
        assert follower.wait() == 0
    assert (site.folder / "copy/before").read_bytes() == content(a, "before")


def test_a_relay_that_is_not_there_is_an_error_at_once(site):
    at = f"127.0.0.1:{site.port()}"
    (site.folder / "file").touch()
    for words in ["send", at, "file"], ["get", at, "copy"], ["notify", at]:
        assert f"{at}: cannot connect" in site.run(*words, status=1).stderr
