"""audit finds what an archive has lost, and scour keeps its catalogue true."""

import contextlib
import os
import pty
import shutil
import signal
import sqlite3
import subprocess

import pytest
from archives import catalogue_of, levels, rows
from harness import tree, until, worker_of
from web import Web

NAMES = [f"night{n % 2}/scan{n:02}" for n in range(30)]


def centre(site, options="", names=NAMES, size=100):
    """A running relay that has filed some watched files."""
    web = Web(site)
    lines = f'WATCH obs.raw out\nSTORE ANY ".*" data/archive {options}\n{web.line}'
    relay = site.relay("centre", lines)
    relay.web, relay.archive, relay.out = web, relay.folder / "data/archive", relay.folder / "out"
    relay.archive.mkdir(parents=True)
    staged = relay.folder / "staged"
    for name in names:
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).write_bytes(name.encode().ljust(size))
    relay.out.mkdir()
    relay.start()
    for entry in staged.iterdir():
        entry.rename(relay.out / entry.name)
    until(lambda: worker_of(relay, "store")["products"] == len(names))
    return relay


def audit(relay, *flags, status=0):
    """Checked, missing, damaged and unknown."""
    (counts,) = relay.site.json_lines("audit", relay.config, "--json", *flags, status=status)
    return tuple(counts[name] for name in ("checked", "missing", "damaged", "unknown"))


def query(relay, text):
    with contextlib.closing(sqlite3.connect(catalogue_of(relay), timeout=60)) as catalogue:
        return catalogue.execute(text).fetchall()


def states(relay):
    return {row["id"]: row["state"] for row in rows(relay, "--versions")}


def unwell(relay):
    return {name: state for name, state in states(relay).items() if state != "ok"}


def faults(relay):
    return list(levels(relay))


def has_receipt(relay, name):
    """The last word on it in the receipt store, whose third byte is its kind."""
    path = relay.folder / "queue.receipts"
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as store:
        entries = store.execute("SELECT entry FROM entries WHERE CAST(id AS TEXT) = ?", [name])
        return any(entry[2] == 1 for (entry,) in entries)


def rot(path):
    """Changes one bit, as a disk would: size and time stay."""
    before = path.stat()
    with path.open("r+b") as file:
        first = file.read(1)[0]
        file.seek(0)
        file.write(bytes([first ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def scour(relay, line, *flags, **options):
    (relay.folder / "scour.conf").write_text(line + "\n")
    return relay.site.run("scour", relay.folder / "scour.conf", *flags, **options)


def test_loss_and_rot_are_a_fault_until_the_files_are_put_back(site):
    relay = centre(site)
    gone, linked, rotten, cut = (relay.archive / name for name in NAMES[:4])
    assert audit(relay) == (30, 0, 0, 0)
    gone.unlink()
    linked.unlink()
    linked.symlink_to(relay.out / NAMES[1])
    rot(rotten)
    os.truncate(cut, 5)
    assert audit(relay, "--quick", status=1) == (30, 2, 1, 0)
    assert audit(relay, status=1) == (30, 2, 2, 0)
    assert audit(relay, "--quick", status=1) == (30, 2, 2, 0)
    assert f"damaged {rotten}\n" in site.run("audit", "--config", relay.config, status=1).out
    assert unwell(relay) == dict(zip(NAMES, ["missing"] * 2 + ["damaged"] * 2, strict=False))
    assert faults(relay) == ["archive_damaged"]
    assert [n for name, n in relay.web.metrics().items() if "files_damaged" in name and n] == [2]

    relay.insert("later")
    until((relay.archive / "later").exists)
    until(lambda: "later" in states(relay))
    linked.unlink()
    for name in NAMES[:4]:
        shutil.copyfile(relay.out / name, relay.archive / name)
    assert audit(relay) == audit(relay, "--quick") == (31, 0, 0, 0)
    assert faults(relay) == []


def test_a_receipt_stands_only_while_the_file_is_whole(site):
    relay = centre(site)
    assert all(has_receipt(relay, name) for name in NAMES[:4])
    (relay.archive / NAMES[0]).unlink()
    rot(relay.archive / NAMES[1])
    audit(relay, status=1)
    scour(relay, "data 0 scan02")
    assert not any(has_receipt(relay, name) for name in NAMES[:3])
    assert has_receipt(relay, NAMES[3])
    rot(relay.archive / NAMES[1])
    audit(relay, "--forget")
    assert has_receipt(relay, NAMES[1])


@pytest.mark.parametrize("part", [".", "night0"])
def test_over_a_tenth_missing_is_recorded_only_once_confirmed(site, part):
    relay = centre(site)
    folder, away = (relay.archive / part).resolve(), relay.folder / "away"
    count = 30 if part == "." else 15
    folder.rename(away)
    folder.mkdir()
    for flags in ([], ["--quick"], ["--forget"], ["--adopt"]):
        assert audit(relay, *flags, status=1) == (30, count, 0, 0)
    assert len(states(relay)) == 30 and not unwell(relay)
    assert "archive_damaged" in faults(relay)
    away.rename(folder)
    assert audit(relay) == (30, 0, 0, 0)
    assert faults(relay) == []

    relay.stop()
    shutil.rmtree(relay.archive / "night0")
    assert "audit --lost" in site.run("audit", relay.config, status=1).stderr
    assert audit(relay, "--lost", status=1) == (30, 15, 0, 0)
    assert len(unwell(relay)) == 15
    assert audit(relay, "--forget") == (30, 0, 0, 0)
    assert audit(relay) == (15, 0, 0, 0)


def test_files_that_store_replaces_meanwhile_are_not_damaged(site):
    relay = centre(site, names=["log"], size=200_000)
    loop = 'n=0; while :; do n=$((n + 1)); seq $n 30000 > "$0/.next"; mv "$0/.next" "$0/log"; '
    site.spawn("-c", loop + "sleep 0.005; done", relay.out, program="sh")
    while worker_of(relay, "store")["products"] < 40:
        assert audit(relay)[1:] == audit(relay, "--quick")[1:] == (0, 0, 0)


def test_a_stopped_audit_shows_progress_and_is_taken_up_where_it_was(site):
    relay = centre(site, "audit-rate=2Mbit", size=50_000)
    relay.stop()
    master, terminal = pty.openpty()
    process = site.spawn("audit", relay.config, stderr=terminal, stdout=subprocess.DEVNULL)
    assert b"B/s" in os.read(master, 1000)
    until(lambda: query(relay, "SELECT 1 FROM files WHERE checked > filed"))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1
    os.close(master)
    os.close(terminal)
    left = set(query(relay, "SELECT path FROM files WHERE checked = filed"))
    assert 0 < len(left) < 30

    relay.configure('STORE ANY ".*" data/archive')
    for name in NAMES:
        rot(relay.archive / name)
    listed = site.run("audit", relay.config, status=1).out.splitlines()[: len(left)]
    assert set(listed) == {f"damaged {relay.archive}/{path}" for (path,) in left}


def test_a_scheduled_audit_finds_rot_and_loss_while_filing_goes_on(site):
    relay = centre(site, "audit=1s audit-rate=100Mbit")
    rot(relay.archive / NAMES[0])
    (relay.archive / NAMES[1]).unlink()
    until(lambda: unwell(relay) == {NAMES[0]: "damaged", NAMES[1]: "missing"})
    assert faults(relay) == ["archive_damaged"]
    relay.wait_for_log(f"{NAMES[0]} is damaged")
    site.run("resend", relay.config, *NAMES[:2])
    until(lambda: "archive_damaged" not in faults(relay))
    assert all(tree(relay.archive)[name] == digest for name, digest in tree(relay.out).items())
    relay.stop()


def test_unknown_files_are_counted_and_then_adopted(site):
    relay = centre(site, "manifest=data/archive/SUMS")
    (relay.archive / "night0/odd\nname").write_text("ours")
    (relay.archive / "night0/.pqrelay-unfinished").write_text("half")
    os.mkfifo(relay.archive / "pipe")
    assert audit(relay) == (30, 0, 0, 1)
    assert "night0/odd\\nname\n" in site.run("audit", relay.config, "--adopt").out
    rot(relay.archive / "night0/odd\nname")
    assert audit(relay, status=1) == (31, 0, 1, 0)


@pytest.mark.parametrize("harm", ["lost", "header", "pages"])
def test_a_catalogue_is_rebuilt_from_the_files(site, harm):
    relay = centre(site)
    relay.stop()
    before, path = tree(relay.archive), catalogue_of(relay)
    query(relay, "PRAGMA wal_checkpoint(TRUNCATE)")
    whole = path.read_bytes()
    if harm == "lost":
        path.unlink()
    else:
        path.write_bytes(whole[: 4096 * (harm == "pages")].ljust(len(whole), b"?"))
        assert "audit --adopt" in scour(relay, "data 0", status=1).stderr
    assert "audit --adopt" in site.run("audit", relay.config, status=1).stderr
    assert audit(relay, "--adopt") == (0, 0, 0, 30)
    assert tree(relay.archive) == before
    assert states(relay) == dict.fromkeys(NAMES, "ok")
    relay.start().insert("later")
    until(lambda: "later" in states(relay))
    assert audit(relay) == (31, 0, 0, 0)
    assert faults(relay) == []


def test_a_catalogue_is_rebuilt_while_the_relay_runs(site):
    relay = centre(site)
    for path in relay.folder.glob("queue.*.catalogue*"):
        path.unlink()
    assert audit(relay, "--adopt") == (0, 0, 0, 30)
    relay.insert("later")
    until(lambda: len(states(relay)) == 31)
    assert audit(relay) == (31, 0, 0, 0)


@pytest.mark.parametrize(
    ("start", "left"),
    [("data", 0), ("data/archive/", 0), ("data/archive/night0", 15), ("link", 15)],
)
def test_scour_takes_what_it_deletes_out_of_the_catalogue(site, start, left):
    relay = centre(site)
    (relay.folder / "link").symlink_to("data/archive/night1")
    assert len(scour(relay, f"{start} 0", "--dry-run").out.split()) == 30 - left
    assert len(states(relay)) == 30
    assert len(scour(relay, f"{start} 0", "-v").out.split()) == 30 - left
    assert len(states(relay)) == left
    assert audit(relay) == (left, 0, 0, 0)


def test_scour_spares_versions_unfinished_files_and_the_dot_file(site):
    relay = centre(site, "versions=all", names=["a/log", "b/log"])
    (relay.out / "a/log").write_text("second")
    until(lambda: worker_of(relay, "store")["products"] == 3)
    (relay.archive / "a/.pqrelay-unfinished").write_text("half")
    spared = set(tree(relay.archive)) - {"a/log", "b/log"}
    assert len(spared) == 2
    scour(relay, "data 0\ndata/archive/.versions 0", "--empty-folders")
    assert set(tree(relay.archive)) == spared
    assert not (relay.archive / "b").exists()
    assert (relay.archive / ".pqrelay").exists()
    assert audit(relay) == (1, 0, 0, 0)


def test_scouring_a_copy_leaves_the_catalogue_of_the_original(site):
    relay = centre(site)
    shutil.copytree(relay.archive, relay.folder / "copy")
    scour(relay, "copy 0")
    assert not tree(relay.folder / "copy")
    assert audit(relay) == (30, 0, 0, 0)
