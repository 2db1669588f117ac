"""Filing, `find` and memory, with a small catalogue and with a large one, on the disk."""

import contextlib
import sqlite3
import statistics
import time

from common import DISK, HERE, MB, Lab, Relay, Table, ldm_record, pqrelay, until
from folders import filed

STORE = 'STORE ANY ".*" archive'
PER_FOLDER = 1_000

# Filing them would take hours and inodes, so each of these borrows the first file's description.
FILL = f"""
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?),
names(name) AS (
    SELECT printf('night%06d/old%06d.fits', n / {PER_FOLDER}, n % {PER_FOLDER}) FROM numbers)
INSERT INTO files SELECT NULL, name, name, file, description, mtime, filed, checked, 0, 0
FROM names, (SELECT * FROM files LIMIT 1)
"""


def fill(centre: Relay, rows: int) -> None:
    centre.start()
    pqrelay("insert", "-q", centre.queue, "-p", "first", "-", stdin=b"x")
    until(lambda: filed(centre), "the first file")
    centre.stop()
    (path,) = centre.folder.glob("queue.*.catalogue")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as catalogue:
        catalogue.execute("PRAGMA journal_mode = OFF")
        catalogue.execute(FILL, (rows,))


def file_some(centre: Relay, folder: str, first: int, count: int) -> tuple[float, int]:
    """Files a second, and the relay's memory. The relay is stopped before and after."""
    stream = b"".join(
        ldm_record(
            number, f"{folder}-{number // PER_FOLDER}/scan{number:06}.fits".encode(), bytes(4096)
        )
        for number in range(first, first + count)
    )
    pqrelay("insert", "-q", centre.queue, "--ldm-stream", stdin=stream)
    HERE.run("sync", "-f", centre.folder)
    start = time.monotonic()
    centre.start()
    until(lambda: filed(centre) == count, "the files to be filed", pause=0.03)
    rate, memory = count / (time.monotonic() - start), centre.memory()
    centre.stop()
    return rate, memory


def find_time(centre: Relay, pattern: str, expected: int) -> float:
    times = []
    for _ in range(9):
        start = time.monotonic()
        found = pqrelay("find", centre.config, "-p", pattern, "--json")
        times.append((time.monotonic() - start) * 1000)
        assert found.count("\n") == expected
    return statistics.median(times)


def measure(quick: bool) -> list[Table]:
    sizes, count, runs = (
        ((1_000, 100_000), 2_000, 1) if quick else ((100_000, 10_000_000), 30_000, 3)
    )
    columns = ("Rows", "Filing, files/s", "Relay, MB", "find a name, ms", "find a folder, ms")
    note = (
        f"{count:,} files of 4 KiB, whose names fall among the others; median of {runs}. "
        f"A folder has {PER_FOLDER:,} files. The other rows were written by SQL, and have no files."
    )
    table = Table("The catalogue", columns, note=note)
    for rows in sizes:
        with Lab(DISK) as lab:
            centre = lab.relay("centre", STORE, "size=256M slots=100000")
            (centre.folder / "archive").mkdir()
            fill(centre, rows)
            folder = f"night{rows // PER_FOLDER // 2:06}"
            rates, memories = zip(
                *(file_some(centre, folder, run * count, count) for run in range(runs)), strict=True
            )
            name = find_time(centre, rf"^{folder}-0/scan000500\.fits$", 1)
            prefix = find_time(centre, f"^{folder}-1/", PER_FOLDER)
            table.add(rows, statistics.median(rates), max(memories) / MB, name, prefix)
    return [table]
