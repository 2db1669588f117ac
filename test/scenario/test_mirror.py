"""`pqrelay mirror` and `get --archive`: an archive gets what a peer has, and nothing else."""

import json
import os
import random
import signal
import sqlite3
import subprocess

import pytest
from archives import (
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
from harness import listing, tree, until, worker_of
from ngas_peer import OPEN, STORE, server

LARGE = 24 * 2**20


def serving(site, allow="ANY 127.0.0.1 archive=yes", lines='STORE ANY ".*" archive', name="sister"):
    port = site.port()
    relay = site.relay(name, f"LISTEN 127.0.0.1:{port}\nALLOW {allow}\n{lines}")
    relay.address, relay.archive = f"127.0.0.1:{port}", relay.folder / "archive"
    relay.archive.mkdir(exist_ok=True)
    return relay


def with_files(relay, files, *flags):
    if not relay.process:
        relay.start()
    for name, content in files.items():
        insert_file(relay, name, content, 1000, "--origin", "dish", *flags)
    wait_until_filed(relay)
    return relay


def adopted(relay, files):
    for name, content in files.items():
        write(relay.archive / name, content, 1000)
    relay.site.run("audit", relay.config, "--adopt")
    return relay


def mirror(centre, sister, *flags, status=0):
    done = centre.site.run("mirror", centre.config, sister.address, "--json", *flags, status=status)
    done.counts = json.loads(done.out) if done.out else None
    return done


def fetched(centre, sister, *flags):
    return mirror(centre, sister, *flags).counts["fetched"]


def rot(path):
    """Changes a byte, and neither the size nor the time."""
    before = path.stat()
    with path.open("r+b") as file:
        first = file.read(1)
        file.seek(0)
        file.write(bytes([first[0] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def centre(site):
    return storing(site, name="centre")


def test_an_empty_archive_is_filled_with_the_original_descriptions(site, centre):
    files = {"night/a": b"alpha", "night/empty": b"", "b": random.Random(1).randbytes(1_500_000)}
    sister = with_files(serving(site), files, "-f", "dish.raw")
    dry = mirror(centre, sister, "--dry-run")
    assert dry.counts["fetched"] == 3
    assert "would fetch night/a" in dry.stderr
    assert not os.listdir(centre.archive)

    counts = mirror(centre, sister).counts
    assert (counts["fetched"], counts["bytes"], counts["failed"]) == (3, 1_500_005, 0)
    assert tree(centre.archive) == tree(sister.archive)
    assert (centre.archive / "b").stat().st_mtime == 1000
    keys = ("id", "feed", "origin", "version", "digest")
    ours, theirs = (sorted([row[k] for k in keys] for row in rows(r)) for r in (centre, sister))
    assert ours == theirs
    assert [path for path in centre.folder.glob("queue*") if path.stat().st_mode & 0o007] == []
    assert fetched(centre, sister) == 0


@pytest.mark.parametrize("site", ["/dev/shm"], indirect=True)
def test_only_the_differences_among_many_runs_are_fetched(site, centre):
    files = {f"{n % 7}/{n}": b"%d" % n for n in range(9000)}
    sister = adopted(serving(site), files).start()
    assert fetched(centre, sister, "-p", "[^7]$") == 8100
    assert fetched(centre, sister) == 900
    adopted(sister, {"0/0a": b"first", "3/x": b"middle", "z": b"last"})
    assert fetched(centre, sister) == 3
    assert tree(centre.archive) == tree(sister.archive)
    assert (centre.archive / "z").stat().st_mtime == 1000


def test_missing_and_rotten_files_are_mended_while_the_relay_runs(site, centre):
    sister = with_files(serving(site), {name: name.encode() for name in ("gone", "rotten", "ok")})
    centre.start()
    mirror(centre, sister)
    (centre.archive / "gone").unlink()
    rot(centre.archive / "rotten")
    site.run("audit", centre.config, status=1)
    done = mirror(centre, sister)
    assert (done.counts["fetched"], done.counts["mended"]) == (2, 2)
    assert tree(centre.archive) == tree(sister.archive)
    site.run("audit", centre.config)
    assert not centre.products()


def test_damage_never_spreads_and_a_file_with_no_good_copy_is_named(site, centre):
    sister = with_files(serving(site), {"both": b"good bytes"})
    mirror(centre, sister)
    with_files(sister, {"theirs": b"other bytes", "fine": b"fine"})
    (centre.archive / "both").write_bytes(b"ours, damaged")
    rot(sister.archive / "both")
    rot(sister.archive / "theirs")
    site.run("audit", centre.config, status=1)
    done = mirror(centre, sister, status=1)
    assert (done.counts["fetched"], done.counts["failed"]) == (1, 2)
    assert "theirs: the peer's copy is damaged" in done.stderr
    assert sorted(tree(centre.archive)) == ["both", "fine"]
    assert (centre.archive / "both").read_bytes() == b"ours, damaged"

    site.run("audit", sister.config, status=1)
    done = mirror(centre, sister, status=1)
    assert "both: the peer's copy is damaged" in done.stderr
    assert "theirs: the peer's copy is damaged" in done.stderr

    for name in ("both", "theirs"):
        (sister.archive / name).unlink()
    site.run("audit", sister.config, "--lost", "--forget")
    done = mirror(centre, sister, status=1)
    assert done.counts["failed"] == 1
    assert "both: it is damaged here, and the peer offers no good copy" in done.stderr


def test_a_peers_second_copy_makes_up_for_its_first(site, centre):
    sister = serving(site, lines='STORE ANY ".*" archive\nSTORE ANY ".*" second')
    (sister.folder / "second").mkdir()
    with_files(sister, {"a": b"alpha", "b": b"beta"})
    rot(sister.archive / "a")
    assert fetched(centre, sister) == 2
    assert tree(centre.archive) == tree(sister.folder / "second")


def test_what_was_scoured_or_forgotten_stays_away_until_it_changes(site, centre):
    sister = with_files(serving(site), {"old/a": b"1", "lost": b"2", "kept": b"3"})
    mirror(centre, sister)
    (centre.archive / "lost").unlink()
    site.run("audit", centre.config, "--forget")
    (site.folder / "scour.conf").write_text(f"{centre.archive}/old 0\n")
    site.run("scour", "scour.conf")
    assert list(tree(centre.archive)) == ["kept"]
    assert fetched(centre, sister) == 0

    insert_file(sister, "lost", b"anew", 2000, "--origin", "dish")
    wait_until_filed(sister)
    assert fetched(centre, sister) == 1


def test_a_later_version_replaces_and_an_earlier_one_is_not_fetched(site):
    sister = with_files(serving(site), {"a": b"first"})
    centre = serving(site, name="centre")
    mirror(centre, sister)
    insert_file(centre.start(), "a", b"second", 2000, "--origin", "dish")
    wait_until_filed(centre)
    assert fetched(centre, sister) == 0
    assert fetched(sister, centre) == 1
    assert tree(sister.archive) == tree(centre.archive)
    assert (sister.archive / "a").read_bytes() == b"second"


def test_every_version_of_an_ngas_upload_is_fetched_and_mended(site):
    address = f"127.0.0.1:{site.port()}"
    sister, centre = server(site, f"LISTEN {address}\n{OPEN}{STORE}"), server(site, name="centre")
    sister.start().address = address
    uploads = [b"one", b"two", b"one", b"four", b"two"]
    for some in (uploads[:3], uploads[3:]):
        for content in some:
            sister.ngas.archive("f", content)
        wait_until_filed(sister)
        assert [fetched(centre, sister) for _ in range(2)] == [len(some), 0]
        assert tree(centre.archive) == tree(sister.archive)

    next(p for p in centre.archive.glob(".versions/f/*") if p.read_bytes() == b"four").unlink()
    site.run("audit", centre.config, status=1)
    assert mirror(centre, sister).counts["mended"] == 1
    assert kept(centre) == kept(sister)
    centre.start()
    assert [centre.ngas.retrieve("f", file_version=n) for n in (1, 2, 0)] == [*uploads[:2], b"two"]

    words = ("get", address, "got", "--archive", "--json")
    assert [site.json_lines(*words)[0]["fetched"] for _ in range(2)] == [5, 0]
    assert tree(site.folder / "got") == tree(sister.archive)


def test_two_adopted_files_of_one_name_are_both_kept(site, centre):
    sister = adopted(serving(site), {"a": b"theirs"}).start()
    adopted(centre, {"a": b"ours"})
    assert fetched(centre, sister) == 1
    assert contents(centre.archive) == [b"ours", b"theirs"]
    assert fetched(centre, sister) == 0


def test_an_adopted_file_keeps_its_path_under_any_layout(site):
    sister = adopted(serving(site), {"dish/a": b"alpha"}).start()
    centre = storing(site, "layout=%origin/%id", name="centre")
    mirror(centre, sister)
    assert tree(centre.archive) == tree(sister.archive)


def test_a_watched_folder_is_served_and_the_source_gets_its_receipt(site, centre):
    source = serving(
        site, "ANY 127.0.0.1 archive=yes hold-for=centre", "WATCH dish.raw archive settle=0"
    )
    write(source.archive / "night/a", b"alpha", 1000)
    (source.archive / "night/a").chmod(0o640)
    until(source.start().products, "the file to be queued")
    assert fetched(centre, source) == 1
    filed = (centre.archive / "night/a").stat()
    assert (filed.st_mode & 0o777, filed.st_mtime) == (0o640, 1000)
    assert [(row["feed"], row["origin"]) for row in rows(centre)] == [("dish.raw", "sister")]

    centre.configure(f'REQUEST ANY ".*" {source.address}\nSTORE none.* ".*" archive')
    centre.start()
    site.run("where", source.config, source.archive / "night/a", "--wait", "60s")
    assert worker_of(centre, "store")["products"] == 0


def test_nothing_outside_the_lines_selection_or_the_catalogue_is_served(site, centre):
    sister = serving(site, 'open.* 127.0.0.1 "^pub" secret archive=yes\nALLOW ANY 127.0.0.1')
    adopted(sister, {"pub/of no known feed": b"x"})
    names = ("pub/a", "pub/secret", "private", "pub/link", "pub/folder/b", "pub/swapped")
    with_files(sister, dict.fromkeys(names, b"12345"), "-f", "open.data")
    with_files(sister, {"pub/closed": b"12345"}, "-f", "closed.data")
    write(sister.archive / "pub/unlisted", b"12345", 1000)
    write(site.folder / "outside/b", b"12345", 1000)
    for name, target in (("pub/link", "outside/b"), ("pub/folder", "outside")):
        (sister.archive / name).rename(site.folder / name.replace("/", "-"))
        (sister.archive / name).symlink_to(site.folder / target)
    write(sister.archive / "pub/swapped", b"OTHER", 2000)
    assert mirror(centre, sister, status=1).counts["failed"] == 3
    assert list(tree(centre.archive)) == ["pub/a"]


def test_patterns_hide_adopted_files_whose_paths_are_not_their_ids(site, centre):
    allow = 'ANY 127.0.0.1 ".*" "^secret" archive=yes'
    sister = serving(site, allow, 'STORE ANY ".*" archive layout=%origin/%id')
    with_files(adopted(sister, {"dish/secret": b"x"}), {"open": b"y"})
    mirror(centre, sister)
    assert list(tree(centre.archive)) == ["open"]


def test_a_sent_file_that_the_watch_now_ignores_is_not_served(site, centre):
    source = serving(site, lines="WATCH dish.raw archive settle=0 unheld=yes")
    for name in ("open", "secret"):
        write(source.archive / name, b"x", 1000)
    source.start()
    until(lambda: len(source.ids()) == 2)
    source.stop()
    source.config.write_text(source.config.read_text().replace("unheld", "ignore=secret unheld"))
    mirror(centre, source.start())
    assert list(tree(centre.archive)) == ["open"]


def test_a_file_that_a_gap_cut_short_leaves_nothing_behind_once_it_is_mirrored(site, centre):
    content = random.Random(4).randbytes(800_000)
    address = f"127.0.0.1:{site.port()}"
    hub = site.relay("hub", f"LISTEN {address}\nALLOW ANY 127.0.0.1", queue="size=1M").start()
    sister = serving(site, lines=f'STORE ANY scan archive\nREQUEST ANY ".*" {address}').start()
    hub.insert("scan", content, "--split", "64K")
    until((sister.archive / "scan").exists)
    hub.insert("evicts its head", bytes(400_000))
    centre.configure(f'STORE ANY scan archive\nREQUEST ANY ".*" {address}')
    centre.start()
    until(lambda: "run_incomplete" in levels(centre))
    assert fetched(centre, sister) == 1
    until(lambda: centre.status()["healthy"] and listing(centre.archive) == ["scan"])
    assert (centre.archive / "scan").read_bytes() == content


def test_a_line_without_archive_refuses(site, centre):
    sister = serving(site, "ANY 127.0.0.1").start()
    assert "no ALLOW line with archive=yes" in mirror(centre, sister, status=1).stderr


def test_a_damaged_catalogue_at_the_peer_is_an_error(site, centre):
    sister = adopted(serving(site), {"a": b"alpha"})
    with sqlite3.connect(catalogue_of(sister)) as stored:
        stored.execute("UPDATE files SET description = x'00'")
    stored.close()
    assert "cannot read its records" in mirror(centre, sister.start(), status=1).stderr


def test_get_fetches_from_the_archive_with_keys(site):
    public = site.run("keygen", "key").out.split()[-1]
    sister = serving(site, lines=f'STORE ANY ".*" archive\nKEY {site.folder}/key')
    adopted(sister, {"n/a": b"alpha", "n/b": b"beta", "c": b"gamma"}).start()
    words = ("get", sister.address, "got", "--archive", "--key", public, "-p", "^n/", "--json")
    assert site.json_lines(*words)[0]["fetched"] == 2
    assert tree(site.folder / "got/n") == tree(sister.archive / "n")
    assert os.listdir(site.folder / "got") == ["n"]


def test_get_fetches_only_what_differs_and_resumes(site):
    big = random.Random(5).randbytes(LARGE // 2)
    sister = adopted(serving(site), {"same": b"1", "rotten": b"2", "z": big}).start()
    words, got = ("get", sister.address, "got", "--archive", "--json"), site.folder / "got"
    process = site.spawn(*words, "--rate", "4MB")
    until(lambda: (got / "same").exists() and (got / "rotten").exists())
    until(lambda: [path for path in got.glob(".pqrelay-mirror-*") if path.stat().st_size])
    process.kill()
    process.wait()
    rot(got / "rotten")
    rot(sister.archive / "z")  # which only a get that begins again would see
    assert site.json_lines(*words)[0]["fetched"] == 2
    assert (got / "z").read_bytes() == big and not list(got.glob(".pqrelay-*"))
    assert (got / "rotten").read_bytes() == b"2" and len(tree(got / ".versions")) == 1
    assert site.json_lines(*words)[0]["fetched"] == 0


def under_way(site, centre, sister):
    """A slow mirror, and its unfinished file."""
    words = ("mirror", centre.config, sister.address, "--json", "--rate", "16MB")
    process = site.spawn(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    found = until(
        lambda: [p for p in centre.archive.glob(".pqrelay-*") if p.stat().st_size > 2**21]
    )
    return process, found[0]


@pytest.mark.parametrize("spoilt", [False, True])
def test_a_killed_mirror_resumes_inside_a_large_file(site, centre, spoilt):
    sister = adopted(serving(site), {"big": random.Random(2).randbytes(LARGE)}).start()
    process, partial = under_way(site, centre, sister)
    process.kill()
    process.communicate()
    # Only a mirror that reads from the right place gets a good file.
    rot(partial if spoilt else sister.archive / "big")
    assert fetched(centre, sister) == 1
    assert sorted(os.listdir(centre.archive)) == [".pqrelay", "big"]
    assert (centre.archive / "big").read_bytes() == random.Random(2).randbytes(LARGE)


def test_small_files_do_not_wait_for_a_large_one_that_follows(site, centre):
    small = {f"a/{number}": b"x" for number in range(50)}
    sister = adopted(serving(site), {**small, "big": bytes(LARGE // 2)}).start()
    site.spawn("mirror", centre.config, sister.address, "--rate", "1MB")
    until(lambda: len(rows(centre)) >= len(small))
    assert sorted(row["id"] for row in rows(centre)) == sorted(small)


def test_a_mirror_rides_out_a_restart_of_its_peer(site, centre):
    files = {"big": random.Random(3).randbytes(LARGE), "small": b"after it"}
    sister = adopted(serving(site), files).start()
    process, _ = under_way(site, centre, sister)
    process.send_signal(signal.SIGSTOP)
    sister.kill()
    sister.start()
    process.send_signal(signal.SIGCONT)
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    assert b"trying again" in errors
    assert json.loads(out)["fetched"] == 2
    assert tree(centre.archive) == tree(sister.archive)
