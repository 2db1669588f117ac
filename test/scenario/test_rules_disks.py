"""What rules write is on disk, whatever the file system, and no more open than its source."""

from types import SimpleNamespace

import pytest
from filing import Product, holds, insert, rule_text
from harness import SOURCE, until
from mocks import preloading
from test_rules import filing_relay


@pytest.fixture
def nfs(site):
    syncs = site.folder / "syncs"
    preloaded = preloading(site, (SOURCE / "test/scenario/remote_disk.c").read_text())
    syncs.touch()
    return SimpleNamespace(
        environment=preloaded | {"TEST_SYNCS": syncs},
        synced=lambda: set(syncs.read_text().splitlines()),
    )


def prepare(site, *rules):
    (site.folder / "rules").write_text(rule_text(*rules))
    site.run("create", "-q", "queue", "-s", "4M")
    (site.folder / "data").mkdir()
    return site.folder / "data"


ACT = ("act", "rules", "-q", "queue", "--dir", "data")


def all_below(folder):
    return {str(path.resolve()) for path in (folder, *folder.rglob("*"))}


def test_without_syncfs_every_file_and_new_folder_is_synced(site, nfs):
    data = prepare(site, "EXP  (.+)  FILE  -close a/\\1", "EXP  (.+)  FILE  b/\\1")
    insert(site, "queue", [Product(f"{n % 7}/{n % 3}/{n}") for n in range(200)])
    site.run(*ACT, "--once", env=nfs.environment)
    assert len(all_below(data)) > 400
    assert all_below(data) <= nfs.synced() and "everything" not in nfs.synced()


def test_what_a_killed_process_wrote_is_synced_by_the_next(site, nfs):
    killer = 'sh -c "[ -e ../killed ] || { touch ../killed; kill -9 $PPID; }"'
    data = prepare(site, "EXP  (.+)  FILE  deep/\\1", f"EXP  last  EXEC  -wait {killer}")
    insert(site, "queue", [Product("first"), Product("last")])
    site.run(*ACT, "--since", "1h", status=-9, env=nfs.environment)
    site.run(*ACT, "--until", "now", env=nfs.environment)
    assert holds(data / "deep/last", b"x")
    assert all_below(data) <= nfs.synced() and "everything" not in nfs.synced()


def test_a_write_that_fails_only_at_the_close_is_a_failure(site, nfs):
    prepare(site, "EXP  .  FILE  -close over-quota")
    insert(site, "queue", [Product("a")])
    assert "quota exceeded" in site.run(*ACT, "--once", status=1, env=nfs.environment).stderr


def test_a_deleted_file_that_nfs_keeps_under_another_name_swallows_nothing(site, nfs):
    relay = filing_relay(site, ["EXP  .  FILE  out"]).start(env=nfs.environment)
    relay.insert("a", b"a")
    until(lambda: holds(relay.data / "out", b"a"))
    (relay.data / "out").rename(relay.data / ".nfs0001")
    relay.insert("b", b"b")
    until(lambda: holds(relay.data / "out", b"b"))


def test_files_are_no_more_open_than_their_source(site):
    data = prepare(
        site,
        "EXP  (.+)  FILE  \\1",
        "EXP  ^(public|private)  FILE  both",
        'EXP  (.+)  PIPE  -close sh -c "cat > \\1.piped"',
        'EXP  .  PIPE  sh -c "cat > $PQ_ID.decoded"',
    )
    site.folder.chmod(0o755)
    for name, mode in ("public", 0o644), ("group", 0o440), ("private", 0o600):
        (site.folder / name).write_text(name)
        (site.folder / name).chmod(mode)
        site.run("insert", "-q", "queue", name)
    insert(site, "queue", [Product("sourceless")])
    site.run(*ACT, "--once", umask=0o022)
    wanted = {"public": 0o644, "group": 0o640, "private": 0o600, "sourceless": 0o644}
    wanted |= {f"{name}.piped": mode for name, mode in wanted.items()} | {"both": 0o600}
    wanted |= {f"{name}.decoded": wanted[name] for name in ("public", "group", "private")}
    assert {path.name: path.stat().st_mode & 0o777 for path in data.iterdir()} == wanted
