"""NGAS's API, served by pqrelay and by NGAS, to one client that connects anew for each file.

$PQRELAY_BENCH_NGAS is a program that takes a new folder and a port, and runs an NGAS there, on
loopback. Without it only pqrelay is measured.
"""

import contextlib
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from common import DISK, HERE, MB, MEMORY, Lab, Relay, Table, free_port, until, warm_memory

NGAS = os.environ.get("PQRELAY_BENCH_NGAS")
SMALL, LARGE, CLIENTS = 66_240, 662_400_000, 8
UPLOAD = "POST /QARCHIVE?filename=%s.bin HTTP/1.0\r\nContent-Type: application/octet-stream\r\n"


def call(port: int, head: str, send: Callable[[socket.socket], object]) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{head}\r\n".encode(), socket.MSG_MORE if "POST" in head else 0)
        send(connection)
        start = b""
        while b"\r\n\r\n" not in start and (more := connection.recv(4096)):
            start += more
        top, _, body = start.partition(b"\r\n\r\n")
        if top[8:12] != b" 200":
            raise RuntimeError(start)
        left = int(top.split(b"Content-Length:")[1].split()[0]) - len(body)
        buffer = bytearray(min(left, 1 << 20))
        while left and (size := connection.recv_into(buffer)):
            left -= size
        if left:
            raise RuntimeError("the reply was cut")


def upload_small(port: int, prefix: str, end: float) -> int:
    content, count = os.urandom(SMALL), 0
    while (now := time.monotonic()) < end:
        head = UPLOAD % f"{prefix}-{now}" + f"Content-Length: {SMALL}\r\n"
        with contextlib.suppress(RuntimeError):  # NGAS refuses a few that come at once
            call(port, head, lambda connection: connection.sendall(content))
            count += 1
    return count


def small_rate(port: int, seconds: float) -> float:
    with ProcessPoolExecutor(CLIENTS) as clients:
        list(clients.map(time.sleep, [0.05] * CLIENTS))
        start = time.monotonic()
        names = [f"{start}-{number}" for number in range(CLIENTS)]
        count = sum(clients.map(upload_small, [port] * CLIENTS, names, [start + seconds] * CLIENTS))
        return count / (time.monotonic() - start)


def upload_rate(port: int, source: Path) -> float:
    size, start = source.stat().st_size, time.monotonic()
    with source.open("rb") as file:
        head = UPLOAD % "large" + f"Content-Length: {size}\r\n"
        call(port, head, lambda connection: connection.sendfile(file))
    return size / (time.monotonic() - start) / MB


def download_rate(port: int, size: int) -> float:
    start = time.monotonic()
    call(port, "GET /RETRIEVE?file_id=large.bin HTTP/1.0\r\n", lambda _: None)
    return size / (time.monotonic() - start) / MB


def start_relay(lab: Lab, port: int) -> Relay:
    lines = f"""LISTEN 127.0.0.1:{port} protocol=ngas
        ACCEPT ANY ".*" 127.0.0.1
        ALLOW ANY 127.0.0.1 archive=yes
        STORE ANY ".*" archive"""
    relay = lab.relay("hub", lines, "size=1G")
    (relay.folder / "archive").mkdir()
    return relay.start()


def is_filed(relay: Relay) -> bool:
    return not any(hold["bytes"] for hold in relay.status()["holds"])


def start_ngas(lab: Lab, port: int) -> None:
    def is_online() -> bool:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"GET /STATUS HTTP/1.0\r\n\r\n")
            return b'"ONLINE"' in connection.makefile("rb").read()

    assert NGAS
    lab.spawn(NGAS, lab.folder / "ngas", port, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    until(lambda: HERE.is_listening(port) and is_online(), "NGAS", pause=0.1)


def rates(base: Path, ours: bool, source: Path, seconds: float) -> list[float]:
    """Each download is the second, so that both come from the page cache."""
    size = source.stat().st_size
    with Lab(base) as lab:
        port = free_port()
        relay = start_relay(lab, port) if ours else start_ngas(lab, port)
        HERE.run("sync", "-f", lab.folder)
        found = []
        for work in (lambda: small_rate(port, seconds), lambda: upload_rate(port, source)):
            found.append(work())
            until(lambda: not relay or is_filed(relay), "the STORE")
        download_rate(port, size)
        return [*found, download_rate(port, size)]


def compare(base: Path, quick: bool) -> Table:
    size, runs = (LARGE // 10, 1) if quick else (LARGE, 3 if base == MEMORY else 1)
    note = f"Median of {runs}." if runs > 1 else "Once."
    title = f"NGAS's API, on {'tmpfs' if base == MEMORY else 'disk'}"
    table = Table(title, ("Work", "pqrelay", "NGAS", "pqrelay / NGAS"), note=note)
    with Lab(MEMORY) as lab, warm_memory(4 * size):
        source = lab.folder / "source"
        source.write_bytes(os.urandom(size // 100) * 100)
        sides = (True, False) if NGAS else (True,)
        rounds = [[rates(base, ours, source, 1.5) for ours in sides] for _ in range(runs)]
    works = (f"Uploads a second, of {SMALL:,} B from {CLIENTS} clients",)
    works += tuple(f"{way} of {size:,} B, MB/s" for way in ("Upload", "Download"))
    for at, work in enumerate(works):
        ours, *peer = (statistics.median(r[side][at] for r in rounds) for side in range(len(sides)))
        table.add(work, ours, *((peer[0], ours / peer[0]) if peer else (None, None)))
    return table


def peak_memory(size: int) -> float:
    with Lab(DISK) as lab, ThreadPoolExecutor(1) as client:
        port, source = free_port(), lab.folder / "source"
        relay = start_relay(lab, port)
        with source.open("wb") as file:
            file.truncate(size)
        work = client.submit(lambda: (upload_rate(port, source), download_rate(port, size)))
        samples = []
        until(lambda: samples.append(relay.memory()) or work.done(), "the file", 600, 0.05)
        work.result()
    return max(samples) / MB


def memory(quick: bool) -> Table:
    note = "The peak of all of the relay's processes, the mapped queue aside."
    table = Table("Memory for an upload and its download", ("File size, B", "MB"), note=note)
    for size in (LARGE // 10, LARGE) if quick else (LARGE, 5 * LARGE):
        table.add(size, peak_memory(size))
    return table


def measure(quick: bool, part: str) -> list[Table]:
    base = DISK if part == "disk" else MEMORY
    return [memory(quick) if part == "memory" else compare(base, quick)]
