"""Filing, `find`, `where` and memory, with small records and with large ones, on the disk."""

import contextlib
import sqlite3
import statistics
import subprocess
import time

from common import DISK, HERE, MB, PQRELAY, Lab, Relay, Table, ldm_record, pqrelay, until
from folders import filed

PER_FOLDER = 1_000
NAMES = f"""
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ?),
names(name) AS (SELECT printf('night%06d/old%08d.fits', n / {PER_FOLDER}, n) FROM numbers)
"""
# Filing them would take hours and inodes, so each of these borrows the first file's description.
# `find` must therefore read them as it would any, but lists none of them.
FILL_CATALOGUE = """
INSERT INTO files SELECT NULL, name, name, file, description, mtime, filed, checked, 0, 0
FROM names, (SELECT * FROM files LIMIT 1)
"""
# As if each had been confirmed and removed.
FILL_LEDGER = """
INSERT INTO files (path, size, mode, mtime, ctime, version, checksum, state, seq, time, gone,
    since, safe, hashes, receipts)
SELECT CAST(name AS BLOB), size, mode, mtime, ctime, version, checksum, 5, seq, time, time,
    since, safe, hashes, receipts
FROM names, (SELECT * FROM files LIMIT 1)
"""


def fill(relay: Relay, pattern: str, statement: str, rows: int) -> None:
    (path,) = relay.folder.glob(pattern)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as records:
        records.execute("PRAGMA journal_mode = OFF")
        records.execute(NAMES + statement, (rows,))


def make_relay(lab: Lab, rows: int) -> Relay:
    lines = 'WATCH bench.raw out\nSTORE ANY ".*" archive'
    relay = lab.relay("centre", lines, "size=256M slots=100000")
    for folder in "out", "archive":
        (relay.folder / folder).mkdir()
    (relay.folder / "out/first").write_text("x")
    relay.start()
    pqrelay("where", relay.config, "first", "--wait", "1m")
    relay.stop()
    fill(relay, "queue.*.catalogue", FILL_CATALOGUE, rows)
    fill(relay, "queue.ledger-" + "?" * 16, FILL_LEDGER, rows)
    file_some(relay, "second", 10**6, 1)  # which summarises the ids so far
    return relay


def file_some(centre: Relay, folder: str, first: int, count: int) -> tuple[float, int]:
    """Files a second, and the relay's memory. The relay is stopped before and after."""
    stream = b"".join(
        ldm_record(
            number, f"{folder}-{number // PER_FOLDER}/old{number:08}.fits".encode(), bytes(4096)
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


def time_command(relay: Relay, words: str, lines: int) -> float:
    """In milliseconds."""
    command, *rest = words.split()
    times: list[float] = []
    while len(times) < 9 and sum(times) < 2000:
        start = time.monotonic()
        done = subprocess.run(
            [PQRELAY, command, relay.config, *rest, "--json"], capture_output=True
        )
        times.append((time.monotonic() - start) * 1000)
        assert (done.stdout.count(b"\n"), done.stderr) == (lines, b""), words
    return statistics.median(times)


def figures(relay: Relay, rows: int, count: int, runs: int) -> dict[str, float]:
    night = f"night{rows // PER_FOLDER // 2:06}"
    rates, memories = zip(
        *(file_some(relay, night, run * count, count) for run in range(runs)), strict=True
    )
    found = {"Filing, files/s": statistics.median(rates), "Whole relay, MB": max(memories) / MB}
    for label, words, lines in (
        ("find -p ^FOLDER/NAME$", f"find -p ^{night}-0/old00000500.fits$", 1),
        ("find -p FOLDER/NAME", f"find -p {night}-0/old00000500.fits", 1),
        ("find -p NAME", "find -p old00000500.fits", 1),
        ("find -p ^FOLDER/", f"find -p ^{night}-1/", PER_FOLDER),
        ("find -p FOLDER/", f"find -p {night}-1/", PER_FOLDER),
        ("where ID, in the ledger", f"where {night}/old{rows // 2:08}.fits", 1),
        ("where FOLDER, in the ledger", f"where {night}", PER_FOLDER),
        ("where ID, in the catalogue", f"where {night}-0/old00000500.fits", 1),
        ("where ID, unknown", "where unknown", 1),
    ):
        found[f"{label}, ms"] = time_command(relay, words, lines)
    return found


def table_of(results: dict[int, dict[str, float]], count: int, runs: int) -> Table:
    note = (
        f"{count:,} files of 4 KiB are filed, whose names fall among the others; median of {runs}. "
        f"A folder has {PER_FOLDER:,} files. The other rows were written by "
        "SQL, and have no files. The records are in the page cache."
    )
    table = Table("Large records", ("Rows in each", *(f"{rows:,}" for rows in results)), note=note)
    for label in next(iter(results.values())):
        table.add(label, *(found[label] for found in results.values()))
    return table


def measure(quick: bool) -> list[Table]:
    sizes, count, runs = (
        ((2_000, 100_000), 2_000, 1) if quick else ((100_000, 10_000_000), 20_000, 3)
    )
    results = {}
    for rows in sizes:
        with Lab(DISK) as lab:
            results[rows] = figures(make_relay(lab, rows), rows, count, runs)
    return [table_of(results, count, runs)]
