"""From an insert to the next relay's queue on loopback, for a product of 100 B."""

import os
import subprocess
import time

import common
from common import DISK, MB, PQRELAY, Lab, Relay, Table, pqrelay, until
from link import delays, fill, room_for, upstream

PERCENTILES = ["Median, ms", "99th percentile, ms"]


def subscriber(lab: Lab, name: str, request: str) -> Relay:
    relay = lab.relay(name, request, "size=16M").start()
    until(lambda: "connected" in relay.log.read_text(), "the link")
    return relay


def trickle(a: Relay, b: Relay, per_second: int, count: int, name: str = "live") -> list[float]:
    """The median and the 99th percentile, in milliseconds."""
    words = ["insert", "-q", a.queue, "-p", name, "--chunk", 100, "-"]
    source = a.lab.spawn(PQRELAY, *words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    total = b.stat()["inserted"] + count
    for _ in range(count):
        source.stdin.write(bytes(100))
        source.stdin.flush()
        time.sleep(1 / per_second)
    source.communicate()
    until(lambda: b.stat()["inserted"] == total, "the products")
    listings = (pqrelay("list", "-q", x.queue, "-p", f"^{name}", "--json") for x in (a, b))
    taken = sorted(delays(*listings))
    return [taken[count // 2] * 1e3, taken[count * 99 // 100] * 1e3]


def by_rate(quick: bool) -> Table:
    table = Table(
        "Delay to the next queue, at 100 B",
        ["Products/s", *PERCENTILES, "Idle CPU, %"],
        note="Idle CPU is that of both relays afterwards, while connected.",
    )
    for per_second in 20, 100, 1000:
        with Lab() as lab:
            a, request = upstream(lab, "size=16M")
            b = subscriber(lab, "b", request)
            taken = trickle(a, b, per_second, per_second * (1 if quick else 3))
            time.sleep(1)
            before = a.cpu_seconds() + b.cpu_seconds()
            time.sleep(2)
            idle = (a.cpu_seconds() + b.cpu_seconds() - before) / 2
        table.add(per_second, *taken, idle * 100)
    return table


def beside_catch_up(quick: bool, size: int = 66_240) -> Table:
    table = Table(
        "Delay at 100 a second, while another subscriber catches up at 100 MB/s",
        ["Its backlog is", *PERCENTILES],
    )
    duration, at = 2 if quick else 6, f"127.0.0.1:{common.free_port()}"
    count = (duration + 1) * 100 * MB // size
    with Lab(DISK) as disk, Lab() as lab:
        a = disk.relay("a", f"LISTEN {at}\nALLOW ANY 127.0.0.1", room_for(count, size)).start()
        fill(a, count, size)
        b = subscriber(lab, "b", f'REQUEST ANY "^live" {at} from=now')
        with a.queue.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for n, place in enumerate(("on disk", "in memory")):
            late = subscriber(lab, f"c{n}", f'REQUEST ANY "^p" {at} rate=100MB')
            table.add(place, *trickle(a, b, 100, duration * 100, f"live{n}"))
            until(lambda late=late: late.stat()["inserted"] == count, "the backlog", pause=0.2)
            late.remove()
        table.add("absent", *trickle(a, b, 100, duration * 100, "live2"))
    return table
