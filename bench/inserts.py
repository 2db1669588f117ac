"""The queue by itself, on tmpfs: inserts into a full one, its index, and recovery."""

import json
import statistics
import subprocess
import time
from pathlib import Path

import common
from common import BUILD, HERE, MB, PQRELAY, Lab, Table, pqrelay


def create(queue: Path, size: int, slots: int, *flags: str) -> None:
    pqrelay("create", "-q", queue, "-c", "--force", "-s", size, "-S", slots, *flags)


def library(queue: Path, mode: str, count: int) -> list[float]:
    return [
        float(word) for word in HERE.run(BUILD / "bench/queue_speed", queue, mode, count).split()
    ]


def write_ldm_stream(path: Path, count: int) -> None:
    with path.open("wb") as stream:
        for n in range(count):
            stream.write(common.ldm_record(n, b"SAUS70 KWBC %d" % n, b"%100d" % n))


def stream_rate(queue: Path, stream: Path) -> float:
    """Through a pipe, the command's start and its sync included."""
    start = time.monotonic()
    with subprocess.Popen(["cat", stream], stdout=subprocess.PIPE) as source:
        command = [PQRELAY, "insert", "-q", queue, "--ldm-stream", "--json"]
        counts = json.loads(subprocess.check_output(command, stdin=source.stdout))
    return counts["inserted"] / (time.monotonic() - start)


def index_bytes(queue: Path, slots: int) -> float:
    sizes = []
    for count in (slots, 2 * slots):
        create(queue, 1 << 20, count, "--history", "1")
        sizes.append(queue.stat().st_size)
    return (sizes[1] - sizes[0]) / slots


def small_products(lab: Lab, quick: bool) -> Table:
    table = Table(
        "Inserting 100 B products into a full queue",
        ["Slots", "Batches /s", "--ldm-stream /s", "Singly /s", "Recovery s", "Index B a slot"],
        note="SHA-256 and a final sync included; the history is full too.",
    )
    queue, stream, count = lab.folder / "queue", lab.folder / "stream", 1_000_000
    write_ldm_stream(stream, count)
    for slots in (20_000, 160_000) if quick else (20_000, 160_000, 1_600_000):
        figures = {}
        for mode in ("recover", "single", "batch"):
            create(queue, slots * 300, slots)
            figures[mode] = library(queue, mode, count)[0]
        rates = figures["batch"], stream_rate(queue, stream), figures["single"]
        table.add(slots, *rates, figures["recover"], index_bytes(queue, slots))
    return table


def spread_sizes(lab: Lab, quick: bool) -> Table:
    table = Table(
        "Inserting sizes spread log-uniformly from 100 B to 1 MB",
        ["Queue MB", "MB/s", "Least fill %", "Evicted, mean", "Evicted, worst"],
        note="Evicted: the bytes that one product of 0.5 to 1 MB evicts, over its own size.",
    )
    for size in (100,) if quick else (100, 500):
        create(lab.folder / "queue", size * MB, 100_000)
        rate, fill, mean, worst = library(lab.folder / "queue", "spread", 20_000)
        table.add(size, rate / MB, 100 * fill, mean, worst)
    return table


def seconds_for(*words: common.Word) -> float:
    times = []
    for _ in range(3):
        start = time.monotonic()
        pqrelay(*words)
        times.append(time.monotonic() - start)
    return statistics.median(times)


def measure_large(quick: bool) -> list[Table]:
    table = Table(
        "A full queue of 100 B products, on tmpfs",
        ["Products", "stat, s", "list -p ID, s", "list -p ^ID$, s", "Recovery, s"],
        note="The history is full too, at its default of four signatures a slot. "
        "Commands are timed from start to exit; median of 3.",
    )
    slots = 1_000_000 if quick else 10_000_000
    with Lab() as lab:
        queue, name = lab.folder / "queue", f"SAUS70 KWBC {slots * 9 // 2}"
        create(queue, slots * 260, slots)
        [recovery] = library(queue, "recover", 1000)
        if pqrelay("list", "-q", queue, "-p", name).count(name) != 1:
            raise RuntimeError(f"{name} was not found")
        searches = [seconds_for("list", "-q", queue, "-p", text) for text in (name, f"^{name}$")]
        table.add(slots, seconds_for("stat", "-q", queue), *searches, recovery)
    return [table]


def measure(quick: bool) -> list[Table]:
    with Lab() as lab:
        return [small_products(lab, quick), spread_sizes(lab, quick)]
