"""Queue to queue on loopback, with the queues in memory, beside iperf3."""

import json
import subprocess
import time
from datetime import datetime

import common
from common import MB, PQRELAY, Lab, Relay, Table, iperf3, pqrelay, warm_memory

SIZES = [100, 4096, 66_240, 662_400, 6_624_000, 66_240_000]
ENTRY = 200  # bytes of a description, at most


def seconds(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def room_for(count: int, size: int) -> str:
    return f"size={int(count * (size + ENTRY) * 1.1) + 16 * MB} slots={count * 5 // 4 + 1000}"


def fill(relay: Relay, count: int, size: int, source: str = "/dev/zero") -> None:
    head = relay.lab.spawn("head", "-c", count * size, source, stdout=subprocess.PIPE)
    insert = [PQRELAY, "insert", "-q", relay.queue, "-p", "p", "--chunk", str(size), "-"]
    subprocess.run(insert, stdin=head.stdout, stdout=subprocess.DEVNULL, check=True)


def upstream(lab: Lab, queue: str, lines: str = "", allow: str = "") -> tuple[Relay, str]:
    """A running relay, and the line that subscribes to it."""
    at = f"127.0.0.1:{common.free_port()}"
    relay = lab.relay("a", f"LISTEN {at}\nALLOW ANY 127.0.0.1 {allow}\n{lines}", queue)
    return relay.start(), f'REQUEST ANY ".*" {at}'


def catch_up(subscribers: list[Relay], request: str, count: int) -> float:
    """Seconds from being told to connect until the last of them has the last product."""
    start = time.time()
    for relay in subscribers:
        relay.reload(request)
    for relay in subscribers:
        while relay.stat()["inserted"] < count:
            if time.time() > start + 300:
                raise TimeoutError(relay.log.read_text())
            time.sleep(0.2)
    return max(seconds(relay.stat()["newest_time"]) for relay in subscribers) - start


def one_link(
    count: int, size: int, options: str = "", curve: bool = False
) -> tuple[list[float], int]:
    """Three catch-ups in seconds, the quickest first, and the memory that both relays then use."""
    with Lab() as lab, warm_memory(2 * count * (size + ENTRY)):
        key = f" key={pqrelay('keygen', lab.folder / 'key').strip()}" if curve else ""
        a, request = upstream(lab, room_for(count, size), f"KEY {lab.folder}/key" if curve else "")
        fill(a, count, size, "/dev/urandom" if "compress" in options else "/dev/zero")
        times = []
        for _ in range(3):
            b = lab.relay("b", "", room_for(count, size)).start()
            times.append(catch_up([b], f"{request} {options}{key}", count))
            memory = a.memory() + b.memory()
            b.remove()
        return sorted(times), memory


def by_size(quick: bool) -> Table:
    table = Table(
        "Catch-up, queue to queue",
        ["Size, B", "Products/s", "MB/s", "iperf3, MB/s", "Ratio", "Slowest run", "Memory, MB"],
        note="1,200 MB, or 1,500,000 products; medians of three, connecting included. Memory is "
        "both relays', less the queues.",
    )
    for size in SIZES:
        count = min((500 if quick else 1200) * MB // size, 500_000 if quick else 1_500_000)
        (_, elapsed, slowest), memory = one_link(count, size)
        rate, peer = count * size / elapsed, iperf3(1 if quick else 2)
        ratios = rate / peer, count * size / slowest / peer
        table.add(size, count / elapsed, rate / MB, peer / MB, *ratios, memory / MB)
    return table


def by_option(quick: bool) -> Table:
    table = Table("What options cost, at 662,400 B", ["Link", "MB/s", "Ratio to plain"])
    size, count = 662_400, 300 if quick else 900
    plain = 0.0
    for name, options, curve in [
        ("plain", "", False),
        ("compress=zstd, on noise", "compress=zstd", False),
        ("CURVE", "", True),
    ]:
        (_, median, _), _ = one_link(count, size, options, curve)
        rate = count * size / median
        plain = plain or rate
        table.add(name, rate / MB, rate / plain)
    return table


def delays(*listings: str) -> list[float]:
    """Seconds from one queue to another, in order, given `list --json` of both."""
    here, there = (
        {each["id"]: seconds(each["inserted"]) for each in map(json.loads, text.splitlines())}
        for text in listings
    )
    return [there[name] - here[name] for name in there]


def rates(quick: bool) -> Table:
    table = Table(
        "rate= on an ALLOW line", ["Limit, MB/s", "Subscribers", "In all", "Least", "Most"]
    )
    for limit, many in (1, 1), (60, 1), (60, 3):
        with Lab() as lab:
            count, size = limit * 400, 20_000
            a, request = upstream(lab, room_for(count, size), allow=f"rate={limit}MB")
            fill(a, count, size)
            crowd = [lab.relay(f"b{n}", request, "size=32M").start() for n in range(many)]
            time.sleep(0.5)
            got = [speed / MB for speed in speeds(crowd, 2 if quick else 5)]
        table.add(limit, many, sum(got), min(got), max(got))
    return table


def speeds(relays: list[Relay], duration: float) -> list[float]:
    """Bytes a second that go into each queue over the next `duration`."""
    before = [(relay.stat()["inserted_bytes"], time.monotonic()) for relay in relays]
    time.sleep(duration)
    after = [(relay.stat()["inserted_bytes"], time.monotonic()) for relay in relays]
    return [(y[0] - x[0]) / (y[1] - x[1]) for x, y in zip(before, after, strict=True)]


def measure(quick: bool) -> list[Table]:
    return [part(quick) for part in (by_size, by_option, rates)]
