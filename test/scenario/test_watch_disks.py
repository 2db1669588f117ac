"""WATCH on disks that are coarse, remote, mounted late or full."""

import contextlib
import os
import time

import pytest
from harness import SOURCE, tree, until, worker_of
from mocks import preloading
from watching import ARCHIVE, catch_up, problems, put, wait_for_copy, watching


@pytest.fixture
def odd_disk(site):
    """Gives the environment in which a folder has the habits that odd_disk.c lists."""
    preloaded = preloading(site, (SOURCE / "test/scenario/odd_disk.c").read_text())
    return lambda folder, habits: preloaded | {"ODD_FOLDER": folder, "ODD_HABITS": habits}


@pytest.fixture
def mount(site):
    mounted = []

    def mount_on(folder):
        folder.mkdir(exist_ok=True)
        words = ("-t", "tmpfs", "-o", "size=24M", "tmpfs", folder)
        if site.run(*words, program="mount", status=None).returncode:
            pytest.skip("it takes root to mount")
        mounted.append(folder)

    yield mount_on
    for folder in mounted:
        site.run("--lazy", folder, program="umount", status=None)


def start_of_a_second():
    time.sleep(1.02 - time.time() % 1)


def test_a_rewrite_within_a_whole_second_is_sent_and_not_removed_unsent(site, odd_disk):
    relay = watching(site, "remove=500ms")
    relay.start(env=odd_disk(relay.out, "seconds"))
    start_of_a_second()
    put(relay, "file", b"one")
    time.sleep(0.2)  # time enough to be taken, were that allowed
    put(relay, "file", b"two")
    until(lambda: not tree(relay.out))
    assert (relay.archive / "file").read_bytes() == b"two"


def test_from_now_sends_a_rewrite_in_the_second_of_its_start(site, odd_disk):
    relay = watching(site, "from=now")
    start_of_a_second()
    put(relay, "file", b"one")
    relay.start(env=odd_disk(relay.out, "seconds"))
    put(relay, "file", b"two")
    wait_for_copy(relay)


def test_a_source_without_sendfile_is_read(site, odd_disk):
    relay = watching(site)
    relay.start(env=odd_disk(relay.out, "sendfile"))
    put(relay, "large", os.urandom(1_500_001))
    wait_for_copy(relay)


def test_a_network_mount_is_sent_but_removed_only_on_the_operators_word(site, odd_disk):
    relay = watching(site, "remove=0 rescan=100ms")
    environment = odd_disk(relay.out / "nfs", "nfs")
    relay.start(env=environment)
    put(relay, "nfs/remote")
    put(relay, "local")
    relay.wait_for_log("nfs/remote: another host may have it open")
    until(lambda: list(tree(relay.out)) == ["nfs/remote"])
    assert set(tree(relay.archive)) == {"local", "nfs/remote"}
    relay.stop()
    relay.configure(f"WATCH a.b out settle=100ms remove=0 quiet=100ms\n{ARCHIVE}")
    put(relay, "nfs/next")
    relay.start(env=environment)
    until(lambda: not (relay.out / "nfs/next").exists())
    assert "nfs/next" in tree(relay.archive)


def test_on_a_network_mount_a_new_file_does_not_destroy_the_last_of_its_name(site, odd_disk):
    relay = watching(site, "rescan=100ms")
    relay.start(env=odd_disk(relay.out, "nfs"))
    for content in b"first", b"first, and more", b"another":
        (site.folder / "next").write_bytes(content)
        (site.folder / "next").rename(relay.out / "scan")  # as a deletion and a new file look
        filed = relay.archive / "scan"
        until(lambda filed=filed, content=content: filed.exists() and filed.read_bytes() == content)
    kept = (relay.archive / ".versions/scan").iterdir()
    assert [file.read_bytes() for file in kept] == [b"first, and more"]


def test_a_folder_that_cannot_be_listed_is_a_fault_until_it_can(site, odd_disk):
    relay = watching(site)
    put(relay, "sub/file")
    stale = put(relay, "sub/.stale")
    relay.start(env=odd_disk(relay.out, "readdir"))
    (problem,) = until(lambda: problems(relay, "file_waiting"))
    assert problem["level"] == "fault" and "sub: Stale file handle" in problem["message"]
    stale.unlink()
    (relay.out / "sub").touch()
    wait_for_copy(relay)


def test_a_disk_mounted_below_is_seen_and_so_is_what_it_covered(site, mount):
    relay = watching(site)
    (relay.out / "a disk").mkdir()
    covered = os.open(relay.out / "a disk", os.O_RDONLY)
    catch_up(relay.start())
    mount(relay.out / "a disk")
    put(relay, "a disk/sub/file")
    until(lambda: "a disk/sub/file" in relay.ids())
    os.close(os.open("hidden", os.O_CREAT | os.O_WRONLY, 0o644, dir_fd=covered))
    os.close(covered)
    assert catch_up(relay) == ["a disk/sub/file"]
    site.run("--lazy", relay.out / "a disk", program="umount")
    until(lambda: "a disk/hidden" in relay.ids())


def fill(path):
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@pytest.mark.parametrize("when", ["running", "stopped"])
@pytest.mark.parametrize("rule", ["1", "next-hop"])
def test_removal_frees_a_full_disk_that_has_the_ledger(site, mount, when, rule):
    mount(site.folder / "relay")
    address = f"127.0.0.1:{site.port()}"
    lines = f"LISTEN {address}\nALLOW ANY 127.0.0.1 hold-for=centre"
    relay = watching(site, f"remove=200ms confirm={rule}", lines, queue="size=2M")
    relay.log_file = site.folder / "log"
    for number in range(30):
        put(relay, f"f{number}", os.urandom(100_000))
    sent = tree(relay.out)
    relay.start()
    until(lambda: any(hold["blocking"] for hold in relay.status()["holds"]))
    if when == "stopped":
        relay.stop()
    fill(relay.folder / "filler")
    if when == "stopped":
        relay.start()
    (site.folder / "away").mkdir()
    site.relay("centre", f'REQUEST ANY ".*" {address}\nSTORE ANY ".*" {site.folder}/away').start()
    until(lambda: not tree(relay.out))
    until(lambda: tree(site.folder / "away") == sent)
    assert "in memory" in relay.log()
    until(lambda: not worker_of(relay, "watch")["last_error"])
    assert worker_of(relay, "watch")["restarts"] == 0
    relay.stop()


def test_a_disk_is_taken_for_full_although_closing_the_ledger_makes_room(site, mount):
    """Closing it deletes SQLite's log."""
    mount(site.folder / "relay")
    relay = watching(site, "unheld=yes", "", settle="10ms", queue="size=2M")
    relay.log_file = site.folder / "log"
    relay.start().stop()
    relay.start()
    names = []

    def send_another():
        names.append(put(relay, f"f{len(names)}", b"").name)
        until(lambda: relay.ids() == names)

    (log,) = until(lambda: list(relay.folder.glob("queue.ledger-*-wal")))
    while log.stat().st_size < 400_000:
        send_another()
    fill(relay.folder / "filler")
    while "is full" not in relay.log():
        send_another()
    send_another()
    assert "in memory" in relay.log() and worker_of(relay, "watch")["restarts"] == 0
    relay.stop()
