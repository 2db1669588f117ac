"""`audit` beside `openssl sha256`, on the same files. Both read them from memory."""

import os
import statistics
import time

from common import HERE, MB, PQRELAY, Lab, Table, Word, pqrelay, until
from folders import filed

SIZES = (4_096, 66_240, 662_400, 66_240_000)
FILES_MOST = 40_000  # their names must fit on one command line


def seconds(*words: Word) -> float:
    start = time.monotonic()
    HERE.run(*words)
    return time.monotonic() - start


def compare(size: int, total: int, runs: int) -> tuple[float, float]:
    names = [f"{number:06}" for number in range(min(total // size, FILES_MOST))]
    with Lab() as lab:
        centre = lab.relay("centre", 'WATCH bench.audit out\nSTORE ANY ".*" archive')
        out, archive = centre.folder / "out", centre.folder / "archive"
        out.mkdir()
        archive.mkdir()
        centre.start()
        block = os.urandom(size)
        for name in names:
            (out / name).write_bytes(name.encode() + block[len(name) :])
        until(lambda: filed(centre) == len(names), "the files to be filed", pause=0.2)
        centre.stop()
        assert f'"checked":{len(names)},' in pqrelay("audit", centre.config, "--json")
        tools: list[list[Word]] = [
            [PQRELAY, "audit", centre.config],
            ["env", "-C", archive, "openssl", "sha256", *names],
        ]
        rounds = [[seconds(*tool) for tool in tools] for _ in range(runs)]
    ours, theirs = (
        size * len(names) / statistics.median(x) / MB for x in zip(*rounds, strict=True)
    )
    return ours, theirs


def measure(quick: bool) -> list[Table]:
    total, runs = (70 * MB, 1) if quick else (1000 * MB, 3)
    columns = ("File size, B", "audit, MB/s", "openssl sha256, MB/s", "audit / openssl")
    note = f"{total / MB:,.0f} MB of each size, or {FILES_MOST:,} files; median of {runs}."
    table = Table("Audit, on tmpfs", columns, note=note)
    for size in SIZES:
        ours, theirs = compare(size, total, runs)
        table.add(size, ours, theirs, ours / theirs)
    return [table]
