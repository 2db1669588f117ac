"""Neither a relay's own files nor its copies are open to more users than the source was."""

import os
import stat

import pytest
from harness import tree, until
from links import upstream


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes_below(folder):
    paths = set(folder.rglob("*")) - {folder / ".pqrelay"}
    return {str(path.relative_to(folder)): mode_of(path) for path in paths}


def make_source(folder):
    """Files of mode 0644, in folders that let in all, the group, and the owner alone."""
    for name in "open/own/deep/a", "open/b", "team/own/c", "team/d", "e":
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    for name, mode in ("open/own", 0o700), ("team", 0o750), ("team/own", 0o711):
        (folder / name).chmod(mode)
    return folder


FILES = {
    "open/own/deep/a": 0o600,
    "open/b": 0o644,
    "team/own/c": 0o600,
    "team/d": 0o640,
    "e": 0o644,
}
FOLDERS = {
    "open": 0o755,
    "open/own": 0o700,
    "open/own/deep": 0o700,
    "team": 0o750,
    "team/own": 0o700,
}


def wait_for_copies(archive, source):
    until(lambda: tree(archive) == tree(source), "the files")


@pytest.mark.parametrize("way", ["watch", "insert", "send"])
def test_a_copy_is_as_closed_as_the_folders_around_its_source(site, way):
    source = make_source(site.folder / "out")
    archive = site.folder / "archive"
    archive.mkdir()
    lines = f'ACCEPT ANY ".*" 127.0.0.1\nSTORE ANY ".*" {archive} manifest=sums\n'
    if way == "watch":
        lines += f"WATCH a.b {source} settle=100ms"
    relay = upstream(site, lines=lines)
    if way != "watch":
        site.run(way, *(["-q", relay.queue] if way == "insert" else [relay.at]), source)
    wait_for_copies(archive, source)
    site.run("get", relay.at, "fetched")
    assert modes_below(archive) == modes_below(site.folder / "fetched") == FILES | FOLDERS
    relay.stop()
    assert mode_of(relay.folder / "sums") == 0o640


def test_a_closed_top_folder_or_path_closes_the_copies_but_not_the_layouts_folders(site):
    relay = site.relay("a", 'WATCH a.b out settle=100ms\nSTORE ANY ".*" archive layout=%feed/%id')
    (relay.folder / "archive").mkdir()
    make_source(relay.folder / "out").chmod(0o700)
    relay.start()
    site.run("insert", "-q", relay.queue, "-f", "a.b", "-p", "named", "a/out/open/b")
    until(lambda: set(tree(relay.folder / "archive/a.b")) == {*FILES, "named"})
    assert set(modes_below(relay.folder / "archive/a.b").values()) == {0o600, 0o700}
    assert mode_of(relay.folder / "archive/a.b") == 0o755


@pytest.mark.parametrize("files, folders", [(0o664, 0o775), (0o440, 0o750)])
def test_a_chosen_mode_overrides_the_source_and_the_umask(site, files, folders):
    source = make_source(site.folder / "out")
    relay = site.relay("a", f'STORE ANY ".*" archive mode={files:o}')
    (relay.folder / "archive").mkdir()
    relay.start(umask=0o077)
    relay.insert("piped")
    site.run("insert", "-q", relay.queue, source)
    until(lambda: set(tree(relay.folder / "archive")) == {*FILES, "piped"})
    expected = dict.fromkeys([*FILES, "piped"], files) | dict.fromkeys(FOLDERS, folders)
    assert modes_below(relay.folder / "archive") == expected


@pytest.mark.parametrize("text", ["", "0", "0648", "4755", "rw-r--r--", "-644", "0x1a4"])
def test_a_mode_that_is_no_permission_is_refused(site, text):
    relay = site.relay("a", f'STORE ANY ".*" . mode={text}')
    done = site.run("check", relay.config, status=None)
    assert done.returncode and "such as 0644" in done.stderr + done.out


def test_a_manifest_keeps_its_mode_when_it_is_rewritten(site):
    relay = site.relay("a", 'STORE ANY ".*" archive manifest=sums')
    (relay.folder / "archive").mkdir()
    sums = relay.folder / "sums"
    relay.start().insert("public", b"1")
    first = until(lambda: sums.exists() and sums.read_text())
    assert mode_of(sums) == 0o644
    sums.chmod(0o640)
    relay.insert("public", b"2")
    until(lambda: sums.read_text() != first)
    assert mode_of(sums) == 0o640


def test_the_relays_own_files_are_for_its_owner_and_group_alone(site):
    relay = site.relay("a", "WATCH a.b out settle=100ms unheld=yes")
    make_source(relay.folder / "out")

    def modes():
        return {mode_of(path) for path in relay.folder.glob("queue*")}

    relay.start()
    until(lambda: len(relay.ids()) == len(FILES))
    assert len(list(relay.folder.glob("queue*"))) >= 5 and modes() == {0o660}
    relay.kill()
    (relay.folder / "queue.ledger-0123456789abcdef").touch()  # of a line that is gone
    for path in relay.folder.glob("queue*"):
        path.chmod(0o644)  # as release 1 left them
    relay.start()
    assert modes() == {0o660}


@pytest.mark.parametrize("before, after", [(0o666, 0o660), (0o640, 0o660), (0o600, 0o600)])
@pytest.mark.parametrize("command", ["stat", "resize -s 2M", "create -c -s 2M"])
def test_every_command_closes_a_queue_and_leaves_a_private_one_private(
    site, command, before, after
):
    site.run("create", "-q", "queue", "-s", "1M")
    assert mode_of(site.folder / "queue") == 0o660
    (site.folder / "queue").chmod(before)
    site.run(*command.split(), "-q", "queue")
    assert mode_of(site.folder / "queue") == after


def test_a_file_that_is_no_queue_keeps_its_mode(site):
    (site.folder / "notes").write_text("not a queue")
    site.run("stat", "-q", "notes", status=1)
    assert mode_of(site.folder / "notes") == 0o644


def test_release_1_passes_it_all_on_and_closes_its_own_copies(site, release_1):
    source = make_source(site.folder / "out")
    origin = upstream(site, lines=f"WATCH a.b {source} settle=100ms unheld=yes")
    lines = f'REQUEST ANY ".*" {origin.at}\nSTORE ANY ".*" {site.folder}/old'
    (site.folder / "old").mkdir()
    hub = upstream(site, "hub", lines=lines, program=release_1 / "pqrelay")
    wait_for_copies(site.folder / "old", source)
    assert {name: mode_of(site.folder / "old" / name) for name in FILES} == FILES
    site.run("get", hub.at, "fetched")
    assert modes_below(site.folder / "fetched") == FILES | FOLDERS
