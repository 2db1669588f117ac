"""LDM's protocol, beside the LDM that is installed in $PQRELAY_BENCH_LDM. It needs root, since
all of it runs in a network namespace that has only loopback."""

import ctypes
import itertools
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from common import HERE, MB, PQRELAY, Lab, Table, Word, end, ldm_record, until, warm_memory

LDM = Path(os.environ.get("PQRELAY_BENCH_LDM", ""))
CLONE_NEWIPC, CLONE_NEWNET = 0x08000000, 0x40000000
SENDER, RECEIVER = "127.0.0.2", "127.0.0.3"
ADMIT = "ALLOW ANY ^127\nACCEPT ANY .* ^127"
SIZES = {100: 150_000, 66_240: 10_000}
T = TypeVar("T")


def isolate() -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | CLONE_NEWIPC):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    HERE.run("ip", "link", "set", "lo", "up")


def isolated(job: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, initializer=isolate) as pool:
        return pool.submit(job, *arguments).result()


def carried() -> int:
    return int(re.findall(r"lo: *(\d+)", Path("/proc/self/net/dev").read_text())[0])


def is_quiet() -> bool:
    before = carried()
    time.sleep(1)
    return carried() == before


def room_for(size: int, count: int) -> int:
    return (size + 200) * count + 20 * MB


class Ours:
    """A relay. It has the same calls as Theirs."""

    def __init__(self, lab: Lab, address: str, size: int, count: int) -> None:
        self.head = f"PROTOCOL ldm\nLISTEN {address}\n{ADMIT}\n"
        queue = f"size={room_for(size, count)} slots={count + 100}"
        self.relay = lab.relay(f"ours{len(os.listdir(lab.folder))}", self.head, queue).start()

    def fill(self, size: int, count: int) -> None:
        with self.inserter() as insert:
            assert insert.stdin
            for number in range(count):
                insert.stdin.write(product(number, size))

    def inserter(self) -> subprocess.Popen[bytes]:
        words = [PQRELAY, "insert", "-q", self.relay.queue, "--ldm-stream"]
        return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)

    def request(self, host: str) -> None:
        self.relay.reload(f"{self.head}REQUEST ANY .* {host}")

    def push(self, host: str) -> None:
        self.relay.reload(f"{self.head}SEND ANY .* {host} name={time.monotonic_ns()}")

    def rest(self) -> None:
        self.relay.reload(self.head)

    def count(self) -> int:
        return self.relay.stat()["products"]

    def pids(self) -> list[int]:
        return self.relay.pids()


class Theirs:
    """An LDM with a home of its own."""

    def __init__(self, lab: Lab, address: str, size: int, count: int) -> None:
        self.lab, self.address = lab, address
        self.home = lab.folder / f"ldm{len(os.listdir(lab.folder))}"
        (self.home / "etc").mkdir(parents=True)
        self.queue, self.log = self.home / "queue", self.home / "log"
        # Without anti-DOS, a downstream's successor is not held up by what is left of it.
        (self.home / "etc/registry.xml").write_text(
            f"<registry><hostname>bench.test</hostname><queue><path>{self.queue}</path></queue>"
            "<server><enable-anti-DOS>FALSE</enable-anti-DOS></server></registry>"
        )
        self.settings = ("env", f"LDMHOME={self.home}", f"LDM_REGISTRY_DIR={self.home}/etc")
        HERE.run(*self.command("pqcreate", "-S", count + 100, "-s", room_for(size, count)))
        self.server: subprocess.Popen[bytes] | None = None
        self.pusher: subprocess.Popen[bytes] | None = None

    def command(self, name: str, *words: Word) -> list[Word]:
        return [*self.settings, LDM / "bin" / name, "-l-", "-q", self.queue, *words]

    def start(self, lines: str = "", *flags: str) -> "Theirs":
        config = self.home / "ldmd.conf"
        config.write_text(f"{ADMIT}\n{lines}\n")
        words = self.command("ldmd", *flags, "-I", self.address, "-P", 388, config)
        until(lambda: not HERE.is_listening(388, self.address), "the last LDM to end", 10)
        with self.log.open("wb") as log:
            self.server = server = self.lab.spawn(*words, stderr=log, cwd=self.home)
        until(
            lambda: HERE.is_listening(388, self.address) or server.poll() is not None, "an LDM", 10
        )
        assert server.returncode is None, self.log.read_text()
        return self

    def request(self, host: str) -> None:
        self.start(f"REQUEST ANY .* {host}")

    def push(self, host: str) -> None:
        words = self.command("pqsend", "-h", host, "-i", 0)
        with (self.home / "pqsend.log").open("wb") as log:  # it will not run with /dev/null
            self.pusher = self.lab.spawn(*words, stderr=log)

    def rest(self) -> None:
        if self.pusher:
            end(self.pusher)

    def count(self) -> int:
        return int(HERE.run(*self.command("pqmon", "-S")).split()[6])

    def pids(self) -> list[int]:
        assert self.server
        pid = self.server.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def product(number: int, size: int) -> bytes:
    return ldm_record(number, b"SAUS70 KWBC %d" % number, b"x" * size, time.time_ns() // 1000)


def senders(lab: Lab, size: int, count: int) -> tuple[Theirs, Ours]:
    """Both have the same backlog."""
    ours = Ours(lab, SENDER, size, count)
    theirs = Theirs(lab, "127.0.0.4", size, count).start()
    ours.fill(size, count)
    ours.push(theirs.address)
    until(lambda: theirs.count() == count, "the backlog", pause=0.1)
    ours.rest()
    return theirs, ours


def cross(sender: Theirs | Ours, kind: type[Theirs | Ours], push: bool, *load: int) -> float:
    """Products a second, from the first bytes until the last is in the receiver's queue."""
    size, count = load
    with Lab() as lab, warm_memory(room_for(size, count)):
        receiver = kind(lab, RECEIVER, size, count)
        if push and isinstance(receiver, Theirs):
            receiver.start()
        before = carried()
        if push:
            sender.push(RECEIVER)
        else:
            receiver.request(sender.address if isinstance(sender, Theirs) else SENDER)
        until(lambda: carried() > before + 10_000, "the first products", 20, 0.001)
        start = time.monotonic()
        until(lambda: carried() > before + (size + 100) * count, "the last bytes", 20, 0.005)
        until(lambda: receiver.count() == count, "the last product", 20, 0.005)
        seconds = time.monotonic() - start
        sender.rest()
    return count / seconds


def speeds(push: bool, size: int, count: int, runs: int) -> list[float]:
    with Lab() as lab:
        pairs = list(itertools.product((Theirs, Ours), senders(lab, size, count)))
        rounds = [[cross(by, to, push, size, count) for to, by in pairs] for _ in range(runs)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def memory_of(pid: int) -> int:
    """Its share of private memory, and its page tables. Mapped files are left out."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"^(?:Pss_Anon|VmPTE):\s*(\d+)", text, re.MULTILINE))) * 1024


def memories(downstreams: int) -> list[float]:
    """Of each upstream, once that many of an LDM's REQUESTs have had all of a backlog."""
    size, count, found = 66_240, 100, []
    with Lab() as lab:
        for upstream, host in zip(senders(lab, size, count), ("127.0.0.4", SENDER), strict=True):
            with Lab() as inner:
                # A few are offered first, and declined if another REQUEST has brought them.
                most = carried() + downstreams * size * count * 0.9
                lines = (f"REQUEST ANY ^S|{number} {host}" for number in range(downstreams))
                Theirs(inner, RECEIVER, size, count).start("\n".join(lines))
                until(lambda most=most: carried() > most and is_quiet(), "the backlog", 30)
                found.append(sum(map(memory_of, upstream.pids())) / MB)
    return found


def microseconds(text: str, form: str) -> float:
    return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp() * 1e6


def delays(kind: type[Theirs | Ours], count: int) -> list[float]:
    """From each product's creation at a source that pushes it to the upstream, to the line that an
    LDM downstream logs once it has inserted it; in milliseconds."""
    with Lab() as lab:
        source, upstream = Ours(lab, "127.0.0.4", 100, count), kind(lab, SENDER, 100, count)
        if isinstance(upstream, Theirs):
            upstream.start()
        downstream = Theirs(lab, RECEIVER, 100, count).start(f"REQUEST ANY .* {SENDER}", "-v")
        source.push(SENDER)
        with source.inserter() as insert:
            assert insert.stdin
            start = time.monotonic() + 1.5  # an upstream's first second is a pause
            for number in range(count):
                time.sleep(max(start + number / 100 - time.monotonic(), 0))
                insert.stdin.write(product(number, 100))
                insert.stdin.flush()
        until(lambda: downstream.log.read_text().count(" SAUS70 ") == count, "the last", 60)
        times = re.findall(r"^(\S+Z) .* (\d{14}\.\d+) .* SAUS70", downstream.log.read_text(), re.M)
    return sorted(
        (microseconds(logged, "%Y%m%dT%H%M%S.%fZ") - microseconds(made, "%Y%m%d%H%M%S.%f")) / 1000
        for logged, made in times
    )


def speed_table(push: bool, quick: bool) -> Table:
    table = Table(
        f"{'Pushing' if push else 'Feeding'} a backlog, in products a second",
        ["Bytes", "LDM to LDM", "pqrelay to LDM", "LDM to pqrelay", "pqrelay to pqrelay"],
    )
    for size, count in SIZES.items():
        table.add(
            size, *isolated(speeds, push, size, count // (5 if quick else 1), 1 if quick else 3)
        )
    return table


def serving_table(quick: bool) -> Table:
    table = Table(
        "Serving LDMs",
        ["Upstream", "100 downstreams, MB", "Median delay at 100/s, ms", "99th percentile, ms"],
    )
    kinds = ("LDM", Theirs), ("pqrelay", Ours)
    for (name, kind), memory in zip(kinds, isolated(memories, 100), strict=True):
        taken = isolated(delays, kind, 200 if quick else 1000)
        table.add(name, memory, statistics.median(taken), taken[len(taken) * 99 // 100])
    return table


def measure(quick: bool) -> list[Table]:
    if not (LDM / "bin/ldmd").exists():
        raise SystemExit("set PQRELAY_BENCH_LDM to the folder in which LDM is installed")
    return [speed_table(False, quick), speed_table(True, quick), serving_table(quick)]
