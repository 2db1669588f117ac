"""What the tests of an archive's catalogue share."""

import os

from harness import tree, until

ALL = 'STORE ANY ".*" archive'


def storing(site, options="", name="relay", **settings):
    relay = site.relay(name, f"{ALL} {options}", **settings)
    relay.archive = relay.folder / "archive"
    relay.archive.mkdir()
    return relay


def wait_until_filed(relay):
    until(lambda: not any(hold["bytes"] for hold in relay.status()["holds"]), "the STORE")


def write(path, content, mtime):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (mtime, mtime))


def insert_file(relay, name, content, mtime, *flags):
    source = relay.site.folder / "source"
    write(source, content, mtime)
    relay.site.run("insert", "-q", relay.queue, "-p", name, *flags, source, program=relay.program)


def rows(relay, *flags):
    return relay.json_lines("find", relay.config, *flags)


def kept(relay, *flags):
    """The id, state and present bytes of each row, replaced ones too."""
    found = []
    for row in rows(relay, "--versions", *flags):
        with open(row["path"], "rb") as file:
            found.append((row["id"], row["state"], file.read()))
    return sorted(found)


def contents(folder):
    return sorted((folder / name).read_bytes() for name in tree(folder))


def levels(relay):
    return {problem["code"]: problem["level"] for problem in relay.status()["problems"]}


def catalogue_of(relay):
    (path,) = relay.folder.glob("queue.*.catalogue")
    return path
