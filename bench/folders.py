"""Folder to folder at ENGAS's file sizes, beside rsync's daemon and `tar | socat`.

The relays, like the other two servers, are running before the clock starts. It starts when the
files are moved into the watched folder, and stops when the far STORE has them all synced. On disk
the peers are made to sync too, once, at the end. Every copy is compared with its source afterwards.
"""

import os
import shlex
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from common import (
    DISK,
    HERE,
    MB,
    MEMORY,
    Host,
    Lab,
    Relay,
    Table,
    free_port,
    pqrelay,
    until,
    warm_memory,
)

SIZES = (66_240, 397_427, 662_400, 6_624_000, 66_240_000, 662_400_000, 6_624_000_000)
SMALL = 4_096
FILES_MOST = 30_000
LINK_SIZE = 662_400
QUEUE_LEAST = 256 << 20
MEMORY_MOST = int(os.environ.get("PQRELAY_BENCH_MEMORY_GB", "8")) * 1000 * MB  # of tmpfs


@dataclass
class Work:
    """`links` folders of files, and the hosts that they go between."""

    lab: Lab
    size: int
    count: int  # in each folder
    links: int
    sender: Host
    receiver: Host

    def source(self, link: int) -> Path:
        return self.lab.folder / f"source-{link}"

    def copy(self, link: int) -> Path:
        return self.lab.folder / f"copy-{link}"

    def make(self) -> None:
        block = os.urandom(min(self.size, 8 << 20))
        for link in range(self.links):
            (self.source(link) / "files").mkdir(parents=True)
            for number in range(self.count):
                with (self.source(link) / f"files/{number:06}").open("wb") as file:
                    file.write(f"{link} {number}\n".encode())
                    while left := self.size - file.tell():
                        file.write(block[:left])

    def rate(self, tool: "Tool") -> float:
        for link in range(self.links):
            self.copy(link).mkdir()
        with Lab(self.lab.folder) as lab:
            transfer = tool(self, lab)
            HERE.run("sync", "-f", lab.folder)
            start = time.monotonic()
            transfer()
            seconds = time.monotonic() - start
        for link in range(self.links):
            HERE.run("diff", "-r", "-x", ".pqrelay", self.source(link), self.copy(link))
            shutil.rmtree(self.copy(link))
        return self.size * self.count * self.links / seconds / MB


# Starts its servers, and returns the transfer.
Tool = Callable[[Work, Lab], Callable[[], None]]


def queue_size(size: int) -> int:
    """Room for three files, so that reading, sending and filing overlap; or for the only one."""
    return max(QUEUE_LEAST, size * 3 + (1 << 20)) if size < SIZES[-1] else size * 21 // 20


def filed(centre: Relay) -> int:
    workers = centre.status()["workers"]
    return sum(worker["products"] for worker in workers if worker["name"].startswith("store"))


def relays(work: Work, lab: Lab, queue: str = "", keyed: bool = False) -> Callable[[], None]:
    port, links = free_port(), range(work.links)
    room = queue_size(work.size)
    queue = queue or f"size={room} max-product={max(work.size, room // 2)}"
    address = f"{work.sender.address}:{port}"
    holds = ",".join(f"link-{link}" for link in links)
    watches = "".join(f"WATCH bench.f{link} out-{link}\n" for link in links)
    serving = f"LISTEN {address}\nALLOW ANY {work.receiver.address} hold-for={holds}"
    key = f" key={pqrelay('keygen', lab.folder / 'key').strip()}" if keyed else ""
    serving += f"\nKEY {lab.folder}/key" if keyed else ""
    telescope = lab.relay("telescope", watches + serving, queue, work.sender)
    lines = "".join(
        f'REQUEST bench.f{link} ".*" {address} name=link-{link}{key}\n'
        f'STORE bench.f{link} ".*" "{work.copy(link)}"\n'
        for link in links
    )
    centre = lab.relay("centre", lines, queue, work.receiver)
    moves = [(work.source(n) / "files", telescope.folder / f"out-{n}/files") for n in links]
    for _, watched in moves:
        watched.parent.mkdir()
    telescope.start()
    centre.start()
    until(lambda: [x["state"] for x in centre.status()["links"]] == ["up"] * work.links, "links")

    def transfer() -> None:
        for source, watched in moves:
            lab.callback(source.rename(watched).rename, source)
        for link in links:  # looking more often would take a share of the cores, from pqrelay alone
            last = work.copy(link) / f"files/{work.count - 1:06}"
            until(last.exists, "the last file", patience=1200)
        until(lambda: filed(centre) == work.count * work.links, "the last sync", pause=0.002)

    return transfer


def finish(lab: Lab, processes: Sequence[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        if process.wait():
            raise RuntimeError(f"{process.args!r} failed")
    HERE.run("sync", "-f", lab.folder)


def rsync(work: Work, lab: Lab) -> Callable[[], None]:
    port, config = free_port(), lab.folder / "rsyncd.conf"
    owner = "uid = 0\ngid = 0\n" if os.geteuid() == 0 else ""
    config.write_text(
        f"use chroot = no\nreverse lookup = no\nlog file = /dev/null\n{owner}"
        f"[bench]\npath = {work.lab.folder}\n"
    )
    flags = [f"--config={config}", f"--address={work.sender.address}", f"--port={port}"]
    lab.spawn("rsync", "--daemon", "--no-detach", *flags, host=work.sender)
    until(lambda: work.sender.is_listening(port), "rsync")
    module = f"rsync://{work.sender.address}:{port}/bench"

    def fetch(link: int) -> subprocess.Popen[bytes]:
        source = f"{module}/{work.source(link).name}/"
        return lab.spawn("rsync", "-a", "--whole-file", source, work.copy(link), host=work.receiver)

    return lambda: finish(lab, [fetch(link) for link in range(work.links)])


def tar(work: Work, lab: Lab) -> Callable[[], None]:
    def shell(host: Host, script: str) -> subprocess.Popen[bytes]:
        return lab.spawn("bash", "-o", "pipefail", "-c", script, host=host)

    address, socat, receivers, scripts = work.receiver.address, "socat -u -b 1048576", [], []
    for link in range(work.links):
        port = free_port()
        source, copy = shlex.quote(str(work.source(link))), shlex.quote(str(work.copy(link)))
        script = f"{socat} TCP-LISTEN:{port},bind={address} - | tar -x -B -b 128 -C {copy}"
        receivers.append(shell(work.receiver, script))
        until(lambda port=port: work.receiver.is_listening(port), "socat")
        scripts.append(f"tar -c -b 128 -C {source} . | {socat} - TCP:{address}:{port}")
    return lambda: finish(lab, [shell(work.sender, script) for script in scripts] + receivers)


COLUMNS = ("pqrelay, MB/s", "rsync, MB/s", "tar and socat, MB/s", "pqrelay / rsync")


def compare(
    base: Path,
    size: int,
    total: int,
    runs: int,
    links: int = 1,
    hosts: Sequence[Host] = (HERE,) * 2,
) -> list[float | None]:
    count = min(max(1, round(total / size / links)), FILES_MOST)
    free = shutil.disk_usage(base).free
    if base == MEMORY:
        free = min(free, MEMORY_MOST)
    needed = 2 * (size * count * links + queue_size(size))
    if needed > free:
        return [None] * len(COLUMNS)
    with Lab(base) as lab, warm_memory(needed):
        work = Work(lab, size, count, links, *hosts)
        work.make()
        rounds = [[work.rate(tool) for tool in (relays, rsync, tar)] for _ in range(runs)]
    medians = [statistics.median(rates) for rates in zip(*rounds, strict=True)]
    return [*medians, medians[0] / medians[1]]


def by_size(
    title: str, base: Path, sizes: Sequence[int], total: int, runs: int, hosts: Sequence[Host]
) -> Table:
    note = f"{total / MB:,.0f} MB of each size, or {FILES_MOST:,} files; "
    note += f"median of {runs}; a larger file, once." if runs > 1 else "once."
    table = Table(title, ("File size, B", *COLUMNS), note=note)
    for size in sizes:
        table.add(size, *compare(base, size, total, runs if size <= total else 1, hosts=hosts))
    return table


def by_links(total: int, runs: int) -> Table:
    note = f"{total / MB:,.0f} MB in all, in files of {LINK_SIZE:,} B; median of {runs}."
    table = Table("Folder to folder, several links at once", ("Links", *COLUMNS), note=note)
    for links in range(1, 5):
        table.add(links, *compare(MEMORY, LINK_SIZE, total, runs, links))
    return table


def measure_path(sender: Host, receiver: Host, quick: bool) -> list[Table]:
    title, sizes = "Folder to folder", (LINK_SIZE,) if quick else SIZES[0:5:2]
    return [by_size(title, MEMORY, sizes, (500 if quick else 2000) * MB, 1, (sender, receiver))]


def measure(quick: bool, part: str) -> list[Table]:
    total, runs = (500 * MB, 1) if quick else (2000 * MB, 3)
    if part == "links":
        return [by_links(total, runs)]
    where, base = ("on tmpfs", MEMORY) if part == "memory" else ("on disk, synced", DISK)
    sizes = (SMALL, *(SIZES[:5] if quick else SIZES))
    return [by_size(f"Folder to folder, {where}", base, sizes, total, runs, (HERE, HERE))]
