"""An archive's catalogue: `find`, files that wait, the manifest, and its own mishaps."""

import hashlib
import os
import shutil
import sqlite3
import subprocess

import filing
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
from harness import PQRELAY, SOURCE, tree, until, worker_of


def ids(relay, *flags):
    return [row["id"] for row in rows(relay, *flags)]


def check_sums(relay, count):
    words = ("--strict", "-c", relay.folder / "sums")
    assert (
        relay.site.run(*words, program="sha256sum", cwd=relay.archive).out.count(": OK\n") == count
    )


@pytest.fixture
def mount():
    points = []

    def mount_at(point, options):
        point.mkdir(exist_ok=True)
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", point]).returncode:
            pytest.skip("it takes root to mount")
        points.append(point)

    yield mount_at
    for point in reversed(points):
        subprocess.run(["umount", "--lazy", point], check=True)


def remount(point, options):
    subprocess.run(["mount", "-o", f"remount,{options}", point], check=True)


def test_find_selects_by_name_feed_and_time(site):
    relay = storing(site, "layout=%feed/%id").start()
    assert rows(relay) == []
    insert_file(relay, "n1/a.fits", b"one", 1000, "-f", "m.raw", "--origin", "dish")
    wait_until_filed(relay)
    for name in ("n1/b.log", "n10/c", "n2/n1/d", "n1/é"):
        relay.insert(name, b"x", "-f", "m.log")
    wait_until_filed(relay)
    relay.stop()
    (row,) = rows(relay, "-p", r"^n1/a\.fits$")
    row.pop("filed")
    assert row == {
        "id": "n1/a.fits",
        "feed": "m.raw",
        "origin": "dish",
        "version": 1000_000_000,
        "size": 3,
        "digest": "sha256:" + hashlib.sha256(b"one").hexdigest(),
        "path": str(relay.archive / "m.raw/n1/a.fits"),
        "state": "ok",
    }
    in_n1 = ["n1/a.fits", "n1/b.log", "n1/é"]
    assert ids(relay, "-p", "^n1/") == in_n1
    assert ids(relay, "-p", "n1/") == ids(relay, "-p", "^n1/|d$") == [*in_n1, "n2/n1/d"]
    assert ids(relay, "-p", "^n10?/") == [*in_n1, "n10/c"]
    assert ids(relay, "-f", "m.raw") == ["n1/a.fits"]
    then = rows(relay, "-p", "b.log")[0]["filed"]
    assert len(ids(relay, "--since", then)) == 4 and not ids(relay, "--until", "1h")
    assert site.run("find", "--config", relay.config).out.count(str(relay.archive)) == 5
    site.run("find", relay.config, "-p", "(", status=2)


def test_rejected_files_have_their_names_and_move_into_place(site):
    relay = storing(site, "manifest=sums")
    for obstacle in ("night", "folder/inside"):
        write(relay.archive / obstacle, b"in the way", 1000)
    (relay.archive / "link").symlink_to("night")
    relay.start()
    names = ["folder", "link", *(f"night/{number:04}" for number in range(1100))]
    products = [filing.Product(name, name.encode()) for name in (*names, "free")]
    filing.insert(site, relay.queue, [filing.Product("link", b"old", created=1), *products])
    wait_until_filed(relay)
    assert kept(relay, "-p", "^[ln]|folder") == [
        (name, "rejected", name.encode()) for name in names
    ]
    until(lambda: levels(relay) == {"rejected": "fault"})
    relay.kill()
    relay.start()
    shutil.rmtree(relay.archive / "folder")
    for obstacle in ("night", "link"):
        (relay.archive / obstacle).unlink()
    until(lambda: not (relay.archive / ".rejected").exists() and not levels(relay))
    assert filing.contents(relay.archive) == {product.id: product.content for product in products}
    check_sums(relay, len(products))


def test_only_the_files_of_a_read_only_folder_wait(site, mount):
    relay = storing(site, "versions=all")
    mount(relay.archive / "closed", "ro")
    relay.start()
    insert_file(relay, "closed/deep/x", b"1", 1000)
    insert_file(relay, "closed/deep/x", b"2", 2000)
    insert_file(relay, "open/y", b"y", 1000)
    wait_until_filed(relay)
    assert (relay.archive / "open/y").exists()
    until(lambda: levels(relay) == {"file_waiting": "fault"})
    assert "closed/deep/x (Read-only" in relay.status()["problems"][0]["message"]
    remount(relay.archive / "closed", "rw")
    until(lambda: not levels(relay))
    insert_file(relay, "closed/deep/x", b"3", 3000)  # the one before is kept across mounts
    wait_until_filed(relay)
    assert [each[1:] for each in kept(relay, "-p", "^closed")] == [
        ("ok", b"3"),
        ("replaced", b"1"),
        ("replaced", b"2"),
    ]


def test_only_the_files_of_a_full_disk_below_the_top_wait(site, mount):
    relay = storing(site)
    mount(relay.archive, "size=4M")
    mount(relay.archive / "small", "size=512K")
    mount(relay.archive / "few", "nr_inodes=1")
    relay.start()
    sizes = {"small/a": 300_000, "small/b": 300_000, "few/deep/c": 1, "small/d": 1, "e": 1}
    for name, size in sizes.items():
        relay.insert(name, bytes(size))
    wait_until_filed(relay)
    assert {row["id"] for row in rows(relay) if row["state"] != "ok"} == {"small/b", "few/deep/c"}
    until(lambda: levels(relay) == {"file_waiting": "fault"})
    relay.insert("small/huge", bytes(3_600_000))  # it would all but fill the top
    until(lambda: "No space" in (worker_of(relay, "store")["last_error"] or ""))
    assert not rows(relay, "-p", "huge")
    remount(relay.archive / "small", "size=8M")
    remount(relay.archive / "few", "nr_inodes=9")
    until(lambda: set(tree(relay.archive)) == {*sizes, "small/huge"})


def test_a_new_version_changes_only_its_line_of_the_manifest(site):
    relay = storing(site, "manifest=sums").start()
    for name in "abc":
        relay.insert(name)
    wait_until_filed(relay)
    sums = relay.folder / "sums"
    with sums.open("r+") as same_file:
        relay.insert("b", b"new")
        wait_until_filed(relay)
        lines = same_file.readlines()
        assert lines[1] == hashlib.sha256(b"new").hexdigest() + "  b\n"
        same_file.seek(0)
        same_file.writelines(reversed(lines))
    (relay.archive / "c").unlink()
    for name in "acd":
        relay.insert(name, b"newer")
    wait_until_filed(relay)
    check_sums(relay, 4)


def test_an_archive_of_release_1_carries_on(site, release_1):
    relay = storing(site, "manifest=sums", program=release_1 / "pqrelay").start()
    for name in ("changed", "same", "untouched"):
        insert_file(relay, name, b"1", 1000)
    wait_until_filed(relay)
    relay.stop()
    before = {name: (relay.archive / name).stat().st_ctime_ns for name in ("same", "untouched")}
    relay.program = PQRELAY
    relay.start()
    for name, content in (("changed", b"2"), ("same", b"1"), ("new", b"3")):
        insert_file(relay, name, content, 2000)
    wait_until_filed(relay)
    assert before == {name: (relay.archive / name).stat().st_ctime_ns for name in before}
    assert kept(relay) == [
        ("changed", "conflict", b"1"),
        ("changed", "ok", b"2"),
        ("new", "ok", b"3"),
        ("same", "ok", b"1"),
    ]
    check_sums(relay, 4)


@pytest.mark.parametrize("mishap", ["lost", "damaged"])
def test_a_mishap_of_the_catalogue_is_reported_and_destroys_nothing(site, mishap):
    relay = storing(site).start()
    insert_file(relay, "scan", b"1", 1000)
    wait_until_filed(relay)
    path = catalogue_of(relay)
    if mishap == "damaged":
        relay.stop()
        path.write_bytes(b"noise" * 1000)
        insert_file(relay, "scan", b"2", 2000)
        relay.start()
        until(lambda: "worker_blocked" in levels(relay))
        assert "audit --adopt" in site.run("find", relay.config, status=1).stderr
        assert (relay.archive / "scan").read_bytes() == b"1"
    path.unlink()
    insert_file(relay, "scan", b"3", 3000)
    wait_until_filed(relay)
    assert contents(relay.archive) == [b"1", b"3"]
    until(lambda: "catalogue_lost" in levels(relay))
    assert "was lost" in site.run("find", relay.config, status=1).stderr


def test_a_full_disk_under_the_catalogue_makes_filing_wait(site, mount):
    mount(site.folder / "relay", "size=30M")
    (archive := site.folder / "archive").mkdir()
    relay = site.relay("relay", 'STORE ANY ".*" ../archive')
    relay.log_file = site.folder / "log"
    relay.start().insert("first")
    wait_until_filed(relay)
    site.run("if=/dev/zero", f"of={relay.folder}/ballast", "bs=4k", program="dd", status=1)
    for number in range(3):
        insert_file(relay, "log", b"%d" % number, 1000 + number)
    until(lambda: "disk is full" in (worker_of(relay, "store")["last_error"] or ""))
    assert any(hold["bytes"] for hold in relay.status()["holds"])
    (relay.folder / "ballast").unlink()
    wait_until_filed(relay)
    assert kept(relay) == [("first", "ok", b"x"), ("log", "ok", b"2")]
    assert set(tree(archive)) == {"first", "log"} and not worker_of(relay, "store")["restarts"]


def test_sending_an_archive_leaves_its_own_files_behind(site):
    relay, sister = storing(site, "versions=1").start(), storing(site, name="sister").start()
    for content in (b"1", b"2"):
        relay.insert("scan", content)
    wait_until_filed(relay)
    site.run("insert", "-q", sister.queue, relay.archive)
    assert sister.ids() == ["scan"]


def test_a_stored_catalogue_of_format_1_is_read_and_carried_on(site):
    relay = storing(site).start()
    relay.insert("any")
    wait_until_filed(relay)
    relay.stop()
    path = catalogue_of(relay)
    path.unlink()
    with sqlite3.connect(path) as stored:
        stored.executescript((SOURCE / "test/formats/catalogue-1.sql").read_text())
    stored.close()
    found = sorted((row["id"], row["origin"], row["state"]) for row in rows(relay, "--versions"))
    assert found == [
        ("../up", "dish", "rejected"),
        ("n/scan", "dish", "ok"),
        ("n/scan", "dish", "replaced"),
        ("n/scan", "other", "conflict"),
    ]
    write(relay.archive / "n/scan", b"2", 2000)
    insert_file(relay, "n/scan", b"3", 3000, "--origin", "dish")
    wait_until_filed(relay.start())
    assert (relay.archive / "n/scan").read_bytes() == b"3"
    assert not os.path.exists(relay.archive / ".versions")
