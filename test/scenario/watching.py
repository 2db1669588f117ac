"""A relay that watches a folder, and files it in an archive of its own."""

import os
import shutil

from harness import PQRELAY, tree, until, worker_of

ARCHIVE = 'STORE ANY ".*" archive name=archive'
NOBODY = 65534


def watching(site, options="", lines=ARCHIVE, settle="100ms", **settings):
    relay = site.relay("relay", f"WATCH a.b out settle={settle} {options}\n{lines}", **settings)
    relay.out, relay.archive = relay.folder / "out", relay.folder / "archive"
    relay.out.mkdir()
    relay.archive.mkdir()
    return relay


def put(relay, name, content=None):
    path = relay.out / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(name.encode() if content is None else content)
    return path


def catch_up(relay):
    """Waits until the watcher has dealt with all that has happened. Returns the ids it took."""
    until(lambda: worker_of(relay, "watch")["backlog"] == 0)
    marker = f"marker-{len(relay.ids())}.fits"
    put(relay, marker)
    until(lambda: marker in relay.ids() and worker_of(relay, "watch")["backlog"] == 0)
    return sorted(name for name in relay.ids() if not name.startswith("marker-"))


def wait_for_copy(relay):
    until(lambda: tree(relay.archive) == tree(relay.out), "the archive to match")


def problems(relay, code):
    return [problem for problem in relay.status()["problems"] if problem["code"] == code]


def unprivileged(relay):
    """The options for start() with which the relay cannot read just any file."""
    if os.geteuid() != 0:
        return {}
    relay.site.folder.chmod(0o755)
    for path in (relay.folder, relay.archive):
        os.chown(path, NOBODY, NOBODY)
    return {"user": NOBODY, "group": NOBODY, "program": shutil.copy(PQRELAY, relay.site.folder)}
