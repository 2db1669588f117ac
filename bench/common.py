"""What the benchmarks share: tables, scratch folders, processes, relays and iperf3.

A benchmark is a module with `measure(quick: bool) -> list[Table]`. bench/run calls it.
"""

import contextlib
import hashlib
import json
import mmap
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

SOURCE = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("PQRELAY_BUILD", SOURCE / "build")).resolve()
PQRELAY = BUILD / "pqrelay"
MEMORY = Path("/dev/shm")
DISK = Path(os.environ.get("PQRELAY_BENCH_DISK", "/var/tmp"))
MB = 1_000_000

Cell = str | int | float | None
Word = str | int | Path
T = TypeVar("T")


def show(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, int) or abs(cell) >= 100:
        return f"{cell:,.0f}"
    return f"{cell:.1f}" if abs(cell) >= 10 else f"{cell:.2f}"


@dataclass
class Table:
    """Results. Cells keep their numbers, so that they can be plotted; str() gives Markdown."""

    title: str
    columns: Sequence[str]
    rows: list[Sequence[Cell]] = field(default_factory=list)
    note: str = ""

    def add(self, *cells: Cell) -> None:
        assert len(cells) == len(self.columns)
        self.rows.append(cells)

    def column(self, name: str) -> list[Cell]:
        return [row[list(self.columns).index(name)] for row in self.rows]

    def __str__(self) -> str:
        text = [list(self.columns), *([show(cell) for cell in row] for row in self.rows)]
        widths = [max(3, *map(len, cells)) for cells in zip(*text, strict=True)]
        numeric = [not any(isinstance(c, str) for c in self.column(n)) for n in self.columns]
        shapes = list(zip(widths, numeric, strict=True))
        text.insert(1, ["-" * (width - right) + ":" * right for width, right in shapes])
        lines = [
            " | ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, (width, right) in zip(row, shapes, strict=True)
            )
            for row in text
        ]
        body = "\n".join(f"| {line} |" for line in lines)
        return "\n\n".join(filter(None, [f"### {self.title}", body, self.note])) + "\n"


def until(condition: Callable[[], T], what: str, patience: float = 120, pause: float = 0.01) -> T:
    """Waits for condition() to be true, and returns its value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
    return value


def warm_memory(size: int) -> mmap.mmap:
    """Keeps that much free memory ready, for every tool alike, until the result is closed.

    A virtual machine gives free blocks of 2 MiB back to its host, and their next use is several
    times slower. One page kept in each block prevents that.
    """
    stride = 1 << 20
    size = min(size, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE * 3 // 4) // stride * stride
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    for at in range(0, size, stride):
        pages.madvise(mmap.MADV_DONTNEED, at, stride - mmap.PAGESIZE)
    return pages


def free_port() -> int:
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as trial, contextlib.suppress(OSError):
            trial.bind(("127.0.0.1", port))
            return port


@dataclass(frozen=True)
class Host:
    """Where a process runs: here, or in a network namespace."""

    address: str = "127.0.0.1"
    namespace: str | None = None

    def command(self, *words: Word) -> list[str]:
        prefix = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        return [*prefix, *map(str, words)]

    def run(self, *words: Word, stdin: bytes = b"") -> str:
        """Runs a command to its end, and returns its output."""
        done = subprocess.run(self.command(*words), input=stdin, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{words}: {(done.stderr or done.stdout).decode(errors='replace')}")
        return done.stdout.decode()

    def is_listening(self, port: int, address: str = "*") -> bool:
        return bool(self.run("ss", "-Hltn", "src", f"{address}:{port}"))


HERE = Host()


def pqrelay(*words: Word, stdin: bytes = b"") -> str:
    return HERE.run(PQRELAY, *words, stdin=stdin)


def ldm_record(
    number: int, product_id: bytes, content: bytes, created: int = 1_718_454_000 * 10**6
) -> bytes:
    """An IDS|DDPLUS product as `insert --ldm-stream` reads it. The number makes its signature."""
    origin, signature = b"ldm.example.org", hashlib.md5(b"%d" % number).digest()
    fields = (signature, len(content), *divmod(created, 10**6), 0xB, number, len(product_id))
    header = struct.pack("=I16sIQIIII", 52 + len(product_id) + len(origin), *fields)
    return header + product_id + struct.pack("=I", len(origin)) + origin + content


def end(process: subprocess.Popen[bytes]) -> None:
    """Kills a process that Lab.spawn() started, with its children."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Lab(contextlib.ExitStack):
    """A scratch folder, and processes. Leaving its `with` block ends them and removes it."""

    def __init__(self, base: Path = MEMORY) -> None:
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(prefix="pqrelay-bench-", dir=base))
        self.callback(shutil.rmtree, self.folder, ignore_errors=True)

    def spawn(self, *words: Word, host: Host = HERE, **popen: Any) -> subprocess.Popen[bytes]:  # noqa: ANN401
        popen.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.Popen(host.command(*words), start_new_session=True, **popen)
        self.callback(end, process)
        return process

    def relay(self, name: str, lines: str, queue: str = "size=256M", host: Host = HERE) -> "Relay":
        return Relay(self, name, lines, queue, host)


class Relay:
    """`pqrelay run` in a folder of its own, with NAME and QUEUE filled in."""

    def __init__(self, lab: Lab, name: str, lines: str, queue: str, host: Host) -> None:
        self.lab, self.name, self.host, self.queue_options = lab, name, host, queue
        self.folder = lab.folder / name
        self.folder.mkdir()
        self.config = self.folder / "conf"
        self.queue = self.folder / "queue"
        self.log = self.folder / "log"
        self.process: subprocess.Popen[bytes] | None = None
        self.configure(lines)

    def configure(self, lines: str) -> None:
        body = "".join(line.strip() + "\n" for line in lines.splitlines())
        self.config.write_text(f"NAME {self.name}\nQUEUE queue {self.queue_options}\n{body}")

    def start(self) -> "Relay":
        with self.log.open("wb") as log:
            process = self.lab.spawn(PQRELAY, "run", self.config, host=self.host, stderr=log)
        self.process = process
        until(lambda: " ready\n" in self.log.read_text() or process.poll() is not None, self.name)
        if process.returncode is not None:
            raise RuntimeError(self.log.read_text())
        return self

    def reload(self, lines: str) -> None:
        """Starts links at a known moment, with the queue already made."""
        assert self.process
        self.configure(lines)
        self.process.send_signal(signal.SIGHUP)

    def stop(self) -> None:
        assert self.process
        self.process.terminate()
        self.process.wait()

    def remove(self) -> None:
        """Gives its queue's memory back."""
        self.stop()
        shutil.rmtree(self.folder)

    def stat(self) -> dict[str, Any]:
        return json.loads(pqrelay("stat", "-q", self.queue, "--json"))

    def status(self) -> dict[str, Any]:
        return json.loads(pqrelay("status", self.config, "--json"))

    def pids(self) -> list[int]:
        """The supervisor and its workers."""
        assert self.process
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def memory(self) -> int:
        """Resident bytes of all its processes, mapped files aside."""
        lines = (x for p in self.pids() for x in Path(f"/proc/{p}/status").read_text().split("\n"))
        return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon"))

    def cpu_seconds(self) -> float:
        """Of all the threads that it has now."""
        tasks = (task for pid in self.pids() for task in Path(f"/proc/{pid}/task").iterdir())
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def iperf3(
    seconds: int = 2, streams: int = 1, omit: int = 0, sender: Host = HERE, receiver: Host = HERE
) -> float:
    """Bytes a second that arrive over `seconds`, after the first `omit`."""
    port = free_port()
    with Lab() as lab:
        serve = ["iperf3", "-s", "-1", "-B", receiver.address, "-p", port]
        lab.spawn(*serve, host=receiver, stdout=subprocess.DEVNULL)
        until(lambda: receiver.is_listening(port), "iperf3")
        flags = ["-p", port, "-t", seconds, "-O", omit, "-P", streams, "-J"]
        report = json.loads(sender.run("iperf3", "-c", receiver.address, *flags))
    return report["end"]["sum_received"]["bits_per_second"] / 8
