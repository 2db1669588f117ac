"""One large file, folder to folder through queues of 256 MB, timed as in folders.py."""

import mmap
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from common import DISK, HERE, MB, MEMORY, Lab, Relay, Table, free_port, until, warm_memory
from folders import QUEUE_LEAST, SIZES, Work, filed, relays, rsync

WRITES = 3  # of each byte: into two queues and the file


def small_queues(work: Work, lab: Lab) -> Callable[[], None]:
    return relays(work, lab, f"size={QUEUE_LEAST}")


def on_tmpfs(size: int, runs: int) -> Table:
    columns = ("File size, B", "pqrelay, MB/s", "rsync, MB/s", "pqrelay / rsync")
    table = Table("One large file, on tmpfs", columns, note=f"Median of {runs}.")
    with Lab(MEMORY) as lab, warm_memory(2 * (size + QUEUE_LEAST)):
        work = Work(lab, size, 1, 1, HERE, HERE)
        work.make()
        rounds = [[work.rate(tool) for tool in (small_queues, rsync)] for _ in range(runs)]
    ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    table.add(size, ours, theirs, ours / theirs)
    return table


def bandwidth(folder: Path, size: int) -> float:
    """Of direct writes of 8 MiB into a new file, synced; in MB/s."""
    block = mmap.mmap(-1, 8 << 20)
    block.write(os.urandom(len(block)))
    fd = os.open(folder / "bandwidth", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    start = time.monotonic()
    written = sum(os.write(fd, block) for _ in range(size // len(block)))
    os.fsync(fd)
    seconds = time.monotonic() - start
    os.close(fd)
    (folder / "bandwidth").unlink()
    return written / seconds / MB


def on_disk(size: int) -> Table:
    columns = ("File size, B", "pqrelay, MB/s", "The disk, MB/s", "Its limit, MB/s", "Of the limit")
    note = f"The limit is the disk's bandwidth over {WRITES} writes for each byte. Once."
    table = Table("One large file, on disk, synced", columns, note=note)
    with Lab(DISK) as lab:
        work = Work(lab, size, 1, 1, HERE, HERE)
        work.make()
        HERE.run("sync", "-f", lab.folder)
        disk = bandwidth(lab.folder, size)
        ours = work.rate(small_queues)
    table.add(size, ours, disk, disk / WRITES, ours / (disk / WRITES))
    return table


def peak_memory(size: int) -> list[float]:
    """Of the source's relay and the archive's, while a sparse file goes between them; in MB."""
    with Lab(MEMORY) as lab:
        address = f"127.0.0.1:{free_port()}"
        serving = f"LISTEN {address}\nALLOW ANY 127.0.0.1 hold-for=centre"
        both: list[Relay] = [
            lab.relay("telescope", f"WATCH bench.large files\n{serving}"),
            lab.relay("centre", f'REQUEST ANY ".*" {address}\nSTORE ANY ".*" files'),
        ]
        for relay in both:
            (relay.folder / "files").mkdir()
            relay.start()
        with (both[0].folder / "files/sparse").open("wb") as file:
            file.truncate(size)
        samples = []

        def sample() -> bool:
            samples.append([relay.memory() / MB for relay in both])
            return filed(both[1]) == 1

        until(sample, "the file", patience=1200, pause=0.1)
    return [max(column) for column in zip(*samples, strict=True)]


def memory(sizes: tuple[int, ...]) -> Table:
    note = "The peak of all of a relay's processes, the mapped queue aside. The files are sparse."
    table = Table("Memory for one file", ("File size, B", "Source, MB", "Archive, MB"), note=note)
    for size in sizes:
        table.add(size, *peak_memory(size))
    return table


def measure(quick: bool, part: str) -> list[Table]:
    if part == "tmpfs":
        return [on_tmpfs(500 * MB, 1) if quick else on_tmpfs(2000 * MB, 3)]
    if part == "disk":
        return [on_disk(SIZES[-2] if quick else SIZES[-1])]
    return [memory((1000 * MB, (2000 if quick else 20_000) * MB))]
