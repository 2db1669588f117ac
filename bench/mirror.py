"""`mirror` beside an rsync daemon: filling an empty archive, and comparing two equal ones."""

import json
import os
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from common import DISK, HERE, MB, PQRELAY, Host, Lab, Relay, Table, Word
from common import free_port, pqrelay, until, warm_memory

STORE = 'STORE ANY ".*" {}'
Timed = Callable[[], float]


def medians(tools: list[Timed], runs: int) -> list[float]:
    rounds = [[tool() for tool in tools] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def timed(host: Host, *words: Word) -> tuple[float, str]:
    start = time.monotonic()
    output = host.run(*words)
    return time.monotonic() - start, output


def serve(lab: Lab, files: Path, here: Host, there: Host) -> tuple[Relay, str, str]:
    """A relay that has adopted the files, its address, and that of an rsync module."""
    at, port, config = f"{here.address}:{free_port()}", free_port(), lab.folder / "rsyncd.conf"
    lines = f"LISTEN {at}\nALLOW ANY {there.address} archive=yes\n{STORE.format(files)}"
    sister = lab.relay("sister", lines, "size=16M", here)
    pqrelay("audit", sister.config, "--adopt")
    config.write_text(
        f"use chroot = no\nreverse lookup = no\nlog file = /dev/null\n[bench]\npath = {files}\n"
        + ("uid = 0\ngid = 0\n" if os.geteuid() == 0 else "")
    )
    flags = [f"--config={config}", f"--address={here.address}", f"--port={port}"]
    lab.spawn("rsync", "--daemon", "--no-detach", *flags, host=here)
    until(lambda: here.is_listening(port), "rsync")
    return sister, at, f"rsync://{here.address}:{port}/bench/"


def fill(size: int, count: int, runs: int, sender: Host, receiver: Host) -> list[float]:
    with Lab() as lab:
        files, copy, block = lab.folder / "files", lab.folder / "copy", os.urandom(size)
        for number in range(count):
            path = files / f"{number // 1000:03}/{number:06}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(path.name.encode() + block[len(path.name) :])
        sister, at, module = serve(lab, files, sender, receiver)
        sister.start()
        centre = lab.relay("centre", STORE.format(copy))

        def into_empty(*words: Word) -> float:
            copy.mkdir()
            with warm_memory(size * count * 2):
                seconds, _ = timed(receiver, *words)
            assert sum(path.stat().st_size for path in copy.glob("*/*")) == size * count
            shutil.rmtree(copy)
            for path in centre.folder.glob("queue*"):
                path.unlink()
            return seconds

        tools = [
            lambda: into_empty(PQRELAY, "mirror", centre.config, at),
            lambda: into_empty("rsync", "-a", "--whole-file", module, copy),
        ]
        return [size * count / seconds / MB for seconds in medians(tools, runs)]


def filling(work: dict[int, int], runs: int, sender: Host = HERE, receiver: Host = HERE) -> Table:
    columns = ("File size, B", "Files", "mirror, MB/s", "rsync, MB/s", "mirror / rsync")
    note = f"On tmpfs, from the start of each command to its end; median of {runs}."
    table = Table("Filling an empty archive", columns, note=note)
    for size, count in work.items():
        ours, theirs = fill(size, count, runs, sender, receiver)
        table.add(size, count, ours, theirs, ours / theirs)
    return table


def compare(count: int, runs: int) -> tuple[float, float, float]:
    """Both tools compare one tree with itself, which spares rsync half of its cache."""
    with Lab(DISK) as lab:
        files, peak = lab.folder / "files", lab.folder / "peak"
        for folder in (files / f"night-{number:04}" for number in range(count // 1000)):
            folder.mkdir(parents=True)
            (folder / "scan-000.fits").touch()
            for number in range(1, 1000):
                os.link(f"{folder}/scan-000.fits", f"{folder}/scan-{number:03}.fits")
        sister, at, module = serve(lab, files, HERE, HERE)
        centre = lab.relay("centre", STORE.format(files))
        for path in sister.folder.glob("queue.*.catalogue*"):
            shutil.copy(path, centre.folder)
        sister.start()

        def ours() -> float:
            words = (PQRELAY, "mirror", centre.config, at, "--json")
            seconds, output = timed(HERE, "time", "-f", "%M", "-o", peak, *words)
            assert json.loads(output)["fetched"] == 0
            return seconds

        times = medians([ours, lambda: timed(HERE, "rsync", "-an", module, files)[0]], runs)
        return times[0], times[1], int(peak.read_text()) * 1024 / MB


def comparing(counts: tuple[int, ...], runs: int) -> Table:
    columns = ("Files", "mirror, s", "rsync -an, s", "rsync / mirror", "mirror's peak memory, MB")
    note = f"Empty files, 1,000 links to one in each folder, all cached; median of {runs}."
    table = Table("Comparing two equal archives", columns, note=note)
    for count in counts:
        ours, theirs, memory = compare(count, runs)
        table.add(count, ours, theirs, theirs / ours, memory)
    return table


def measure(quick: bool) -> list[Table]:
    if quick:
        return [filling({662_400: 100}, 1), comparing((10_000,), 1)]
    work = {4_096: 20_000, 66_240: 6_000, 662_400: 600, 66_240_000: 6}
    return [filling(work, 3), comparing((100_000, 1_000_000), 3)]


def measure_path(sender: Host, receiver: Host, quick: bool) -> Table:
    return filling({662_400: 200 if quick else 1_500}, 1, sender, receiver)
