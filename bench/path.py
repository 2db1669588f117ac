"""A long path between two network namespaces, shaped by netem or another emulator. Needs root."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from typing import Any

import common
from common import MB, PQRELAY, Host, Lab, Relay, Table, iperf3, until
from link import delays, fill, room_for, speeds

RAMP = 4  # seconds that a sender gets to fill the path
STREAM_RATE, CHUNK = 64 * MB, 1 * MB
BACKLOG_MOST = 1500 * MB  # a link that falls further behind loses products, and fails the run

Hop = tuple[Host, Host]  # sender and receiver


def host_in(namespace: str) -> Host:
    links = json.loads(
        Host(namespace=namespace).run("ip", "-4", "-j", "addr", "show", "scope", "global")
    )
    return Host(next(a["local"] for x in links for a in x["addr_info"] if a), namespace)


def route_to(here: Host, there: Host) -> dict[str, Any]:
    return json.loads(here.run("ip", "-j", "route", "get", there.address))[0]


def hops_between(sender: Host, receiver: Host, via: str | None) -> list[Hop]:
    """A namespace in the middle has an address towards each end."""
    if not via:
        return [(sender, receiver)]
    middle = host_in(via)
    near, far = (Host(route_to(middle, end)["prefsrc"], via) for end in (sender, receiver))
    return [(sender, near), (far, receiver)]


def use_cubic(here: Host, there: Host) -> None:
    """A route's choice outranks a socket's. It stays for the life of the namespace."""
    route = route_to(here, there)
    way = ["via", route["gateway"]] if "gateway" in route else []
    way += ["dev", route["dev"], "congctl", "lock", "cubic"]
    here.run("ip", "route", "replace", there.address, *way)


def serving(here: Host, there: Host) -> tuple[str, str]:
    """The lines that serve `there` from `here`, and the line that subscribes."""
    at = f"{here.address}:{common.free_port()}"
    return f"LISTEN {at}\nALLOW ANY {there.address}\n", f'REQUEST ANY ".*" {at}\n'


def backlog_rate(
    sender: Host, receiver: Host, size: int, most: float, window: int
) -> tuple[float, int]:
    """Bytes a second after the ramp, with default settings; and the streams that it took."""
    count = int(most * (RAMP + window)) // size
    serve, request = serving(sender, receiver)
    with Lab() as lab:
        a = lab.relay("a", serve, room_for(count, size), sender).start()
        fill(a, count, size)
        b = lab.relay("b", "", host=receiver).start()
        b.reload(request)
        time.sleep(RAMP)
        [rate] = speeds([b], window)
        if b.stat()["inserted"] == count:
            raise RuntimeError("the backlog ran out before the measurement ended")
        return rate, b.status()["links"][0]["streams"]


def speed(sender: Host, receiver: Host, quick: bool) -> Table:
    window = 3 if quick else 5
    table = Table(
        "A backlog",
        ["Size, B", "Mbit/s", "Streams", "iperf3, Mbit/s", "Its streams", "Ratio"],
        note=f"Both over {window} s, from {RAMP} s after the start. iperf3 is at its best of 4, 8 "
        "and 16 streams.",
    )
    peer, streams = max((iperf3(window, n, RAMP, sender, receiver), n) for n in (4, 8, 16))
    for size in 662_400, 66_240:
        rate, used = backlog_rate(sender, receiver, size, max(peer * 1.3, 130 * MB), window)
        table.add(size, rate * 8 / MB, used, peer * 8 / MB, streams, rate / peer)
    return table


def pour(relay: Relay, count: int) -> None:
    """Inserts chunks at a steady rate, as a sampler would."""
    words = ["insert", "-q", relay.queue, "-p", "scan", "--chunk", CHUNK, "-"]
    source = relay.lab.spawn(PQRELAY, *words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    chunk, start = os.urandom(CHUNK), time.monotonic()
    for number in range(count):
        time.sleep(max(start + number * CHUNK / STREAM_RATE - time.monotonic(), 0))
        source.stdin.write(chunk)
    source.communicate()


def stream(hops: Sequence[Hop], quick: bool) -> Table:
    """With a relay at the end of each hop."""
    duration = 30 if quick else 300
    count = duration * STREAM_RATE // CHUNK
    serves, requests = zip(*(serving(*hop) for hop in hops), strict=True)
    with Lab() as lab:
        a = lab.relay("a", serves[0], room_for(BACKLOG_MOST // CHUNK, CHUNK), hops[0][0]).start()
        if len(hops) > 1:
            lab.relay("middle", requests[0] + serves[1], "size=512M", hops[1][0]).start()
        b = lab.relay("b", requests[-1], "size=256M", hops[-1][1]).start()
        until(lambda: "connected" in b.log.read_text(), "the link")
        sent, arrived = lab.folder / "sent", lab.folder / "arrived"
        for relay, listing in (a, sent), (b, arrived):
            with listing.open("wb") as to:
                lab.spawn(PQRELAY, "list", "-q", relay.queue, "--follow", "--json", stdout=to)
        pour(a, count)
        until(lambda: arrived.read_text().count("\n") == count, "the whole stream", 60, 0.2)
        taken = delays(sent.read_text(), arrived.read_text())
        streams = b.status()["links"][0]["streams"]
    table = Table(
        f"A steady {STREAM_RATE * 8 // MB} Mbit/s",
        ["Seconds", "Median delay, ms", "Longest, ms"],
        note=f"It ended with {streams} streams.",
    )
    for part in range(5):
        some = taken[part * count // 5 : (part + 1) * count // 5]
        span = f"{part * duration // 5} to {(part + 1) * duration // 5}"
        table.add(span, statistics.median(some) * 1e3, max(some) * 1e3)
    return table
