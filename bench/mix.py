"""An hour of a weather feed, 81,000 products in 1.1 GB: inserted, and then relayed on loopback."""

import random
import statistics
import subprocess
import time
from pathlib import Path

import common
from common import MB, PQRELAY, Lab, Table, iperf3
from link import catch_up, room_for, upstream

COUNT, TOTAL = 81_000, 1100 * MB


def write_hour(path: Path, count: int) -> int:
    """Log-normal sizes: most are bulletins of a few KB, and most bytes are in a few large ones."""
    chance = random.Random(1)
    weights = [chance.lognormvariate(0, 2) for _ in range(count)]
    scale = TOTAL / COUNT / statistics.mean(weights)
    sizes = [round(weight * scale) for weight in weights]
    with path.open("wb") as stream:
        for n, size in enumerate(sizes):
            stream.write(common.ldm_record(n, b"product %d" % n, bytes(size)))
    return sum(sizes)


def measure(quick: bool) -> list[Table]:
    count = COUNT // 4 if quick else COUNT
    columns = ["Products", "MB", "Insert, s", "Relay, s", "MB/s", "iperf3, MB/s", "Ratio"]
    table = Table(
        "An hour's mix", columns, note="Sizes are log-normal; the median of three relays."
    )
    with Lab() as lab:
        total = write_hour(lab.folder / "hour", count)
        room = room_for(count, total // count)
        a, request = upstream(lab, room)
        start = time.monotonic()
        with (lab.folder / "hour").open("rb") as stream:
            subprocess.check_output(
                [PQRELAY, "insert", "-q", a.queue, "--ldm-stream"], stdin=stream
            )
        inserting, times = time.monotonic() - start, []
        for _ in range(3):
            b = lab.relay("b", "", room).start()
            times.append(catch_up([b], request, count))
            b.remove()
    relaying, peer = statistics.median(times), iperf3()
    rate = total / relaying
    table.add(count, total / MB, inserting, relaying, rate / MB, peer / MB, rate / peer)
    return [table]
