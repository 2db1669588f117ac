"""One file over a chain of links of equal rate, whole and split."""

import filecmp
import os
import time
from pathlib import Path

from common import MB, Lab, Table, free_port, pqrelay, until

RATE = "800Mbit"
SPLIT = "8M"


def cross(file: Path, hops: int, split: bool) -> float:
    """Seconds from the start of the insert until the file is in the last relay's archive."""
    with Lab() as lab:
        archive = lab.folder / "archive"
        archive.mkdir()
        ends = [f"127.0.0.1:{free_port()}" for _ in range(hops)]
        takes = ["", *(f'REQUEST ANY ".*" {at} hold=yes rate={RATE}' for at in ends)]
        gives = [f"LISTEN {at}\nALLOW ANY 127.0.0.1 hold-for=r{n}" for n, at in enumerate(ends, 1)]
        gives.append(f'STORE ANY ".*" {archive} layout=%id')
        queue = f"size={file.stat().st_size * 9 // 4}"
        relays = [
            lab.relay(f"r{n}", "\n".join(lines), queue).start()
            for n, lines in enumerate(zip(takes, gives, strict=True))
        ]
        for relay in relays[1:]:
            until(lambda r=relay: r.status()["links"][0]["state"] == "up", "the links")
        start = time.monotonic()
        pqrelay("insert", "-q", relays[0].queue, *(["--split", SPLIT] * split), "-p", "scan", file)
        until((archive / "scan").exists, "the file")
        seconds = time.monotonic() - start
        assert filecmp.cmp(file, archive / "scan", shallow=False)
        return seconds


def measure(quick: bool) -> list[Table]:
    size = (64 if quick else 256) * MB
    table = Table(
        f"One file of {size // MB} MB over hops of {RATE}/s, on tmpfs",
        ["Sent", "One hop, s", "Three hops, s", "Ratio"],
    )
    with Lab() as lab:
        file = lab.folder / "scan"
        file.write_bytes(os.urandom(size))
        for label, split in ("whole", False), (f"split at {SPLIT}", True):
            one, three = (cross(file, hops, split) for hops in (1, 3))
            table.add(label, one, three, three / one)
    return [table]
