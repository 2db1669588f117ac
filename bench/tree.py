"""A large watched tree: time and memory to take it in and to scan it again, what a restart
resends, and how long a new file waits during a scan."""

import statistics
import time
from pathlib import Path

import common
from common import DISK, MB, Cell, Lab, Relay, Table, pqrelay, until

PER_FOLDER = 1000


def plant(top: Path, count: int) -> None:
    """Empty files, so that the time is all the watcher's own."""
    for start in range(0, count, PER_FOLDER):
        folder = top / f"d{start // PER_FOLDER:05}"
        folder.mkdir(parents=True)
        for number in range(PER_FOLDER):
            (folder / f"scan-{start + number:08}.fits").touch()


def watcher(relay: Relay) -> dict[str, int]:
    return relay.status()["workers"][0]


def delay_of_new_file(relay: Relay, name: str) -> float:
    """From its creation until `list` shows it."""
    start = time.time()
    path = relay.folder / "out" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(name)
    select = ["-q", relay.queue, "--since", "1s", "-p", f"^{name}$"]
    until(lambda: pqrelay("list", *select), name, pause=0.002)
    return time.time() - start


def one_tree(count: int) -> list[Cell]:
    with Lab(DISK) as lab:
        relay = lab.relay("telescope", "WATCH bench.tree out unheld=yes settle=100ms", "size=64M")
        plant(relay.folder / "out", count)
        (relay.folder / "out/zz").mkdir()
        common.HERE.run("sync", "-f", lab.folder)
        peak = 0

        def has_taken(files: int) -> bool:
            nonlocal peak
            peak = max(peak, relay.memory())
            return watcher(relay)["products"] >= files

        start = time.monotonic()
        relay.start()
        until(lambda: has_taken(count), "the tree", patience=3600, pause=0.1)
        taking = time.monotonic() - start
        relay.stop()

        # Folders are read in name order, so this file marks the end of the scan.
        (relay.folder / "out/zz/last").touch()
        start = time.monotonic()
        relay.start()
        delays = [delay_of_new_file(relay, f"new/{number}") for number in range(5)]
        until(lambda: has_taken(len(delays) + 1), "the scan", patience=3600, pause=0.05)
        scanning = time.monotonic() - start
        resent = watcher(relay)["products"] + watcher(relay)["duplicates"] - len(delays) - 1
        relay.stop()

        # A file waits for older ones in or below its folder, so at the top for the whole scan.
        relay.start()
        top_delay = delay_of_new_file(relay, "new-at-top")
        relay.stop()
        ledger = sum(path.stat().st_size for path in relay.folder.glob("queue.ledger-*"))
    return [
        count,
        taking,
        scanning,
        resent,
        statistics.median(delays) * 1000,
        top_delay * 1000,
        peak / MB,
        ledger / MB,
    ]


def measure(quick: bool) -> list[Table]:
    columns = ("Files", "First run, s", "Restart and scan, s", "Resent")
    columns += ("New file in a subfolder during the scan, ms", "At the top, ms")
    columns += ("Peak memory, MB", "Ledger, MB")
    table = Table("A watched tree", columns, note=f"Empty files, {PER_FOLDER:,} a folder.")
    for count in (200_000,) if quick else (200_000, 2_000_000):
        table.add(*one_tree(count))
    return [table]
