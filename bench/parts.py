"""One feed, shared among relays that each have a limit of their own."""

import os
import time

from common import MB, Lab, Table, free_port, pqrelay, until

RATE = "200Mbit"
FILE_SIZE = 66_240


def deliver(parts: int, count: int) -> float:
    """MB a second, from the start of the nodes until the last file is in their one archive."""
    with Lab() as lab:
        files, archive = lab.folder / "files", lab.folder / "archive"
        files.mkdir()
        archive.mkdir()
        for number in range(count):
            (files / f"{number:06}.fits").write_bytes(os.urandom(FILE_SIZE))
        at, names = f"127.0.0.1:{free_port()}", [f"n{k}" for k in range(1, parts + 1)]
        hub = lab.relay(
            "hub",
            f"LISTEN {at}\nALLOW ANY 127.0.0.1 hold-for={','.join(names)}",
            f"size={count * FILE_SIZE * 5 // 2}",
        ).start()
        pqrelay("insert", "-q", hub.queue, files)
        lines = f'STORE ANY ".*" {archive}\nREQUEST ANY ".*" {at} hold=yes rate={RATE}'
        nodes = [
            lab.relay(name, f"{lines} part={k}/{parts}", "size=64M")
            for k, name in enumerate(names, 1)
        ]
        start = time.monotonic()
        for node in nodes:
            node.start()
        until(
            lambda: sum(name[0] != "." for name in os.listdir(archive)) == count,
            "the files",
            pause=0.05,
        )
        return count * FILE_SIZE / MB / (time.monotonic() - start)


def measure(quick: bool) -> list[Table]:
    count = 2000 if quick else 10_000
    table = Table(
        f"{count:,} files of {FILE_SIZE:,} B to one folder on tmpfs, each part at {RATE}/s",
        ["One part, MB/s", "Four parts, MB/s", "Ratio"],
    )
    one, four = deliver(1, count), deliver(4, count)
    table.add(one, four, four / one)
    return [table]
