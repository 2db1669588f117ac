"""`mirror` beside an rsync daemon: filling an empty archive, and comparing two equal ones.

Also what a backfill does to the delay of live products.
"""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from common import (
    DISK,
    HERE,
    MB,
    PQRELAY,
    Host,
    Lab,
    Relay,
    Table,
    Word,
    free_port,
    pqrelay,
    until,
    warm_memory,
)
from link import seconds as seconds_of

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
        linked_files(files, 0, count)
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


def linked_files(top: Path, size: int, count: int) -> None:
    for number in range(count):
        path = top / f"night-{number // 1000:04}/scan-{number % 1000:03}.fits"
        if number % 1000:
            os.link(path.with_name("scan-000.fits"), path)
        else:
            path.parent.mkdir(parents=True)
            path.write_bytes(os.urandom(size))


def live_delays(size: int, count: int, sender: Host, receiver: Host) -> list[float]:
    """From the sister's queue to the centre's archive, in order; with no files, for 3 s."""
    with Lab(DISK) as lab:
        files, copy = lab.folder / "files", lab.folder / "copy"
        files.mkdir()
        copy.mkdir()
        linked_files(files, size, count)
        at = f"{sender.address}:{free_port()}"
        lines = f"LISTEN {at}\nALLOW ANY {receiver.address} archive=yes hold-for=centre"
        sister = lab.relay("sister", f"{lines}\nSTORE ANY ^night {files}", "size=16M", sender)
        pqrelay("audit", sister.config, "--adopt")
        lines = f'REQUEST ANY ".*" {at}\n{STORE.format(copy)}'
        centre = lab.relay("centre", lines, "size=16M", receiver)
        os.sync()
        sister.start()
        centre.start()
        until(lambda: "connected" in centre.log.read_text(), "the link")
        words = ("insert", "-q", sister.queue, "-p", "live", "--chunk", 100, "-")
        source = lab.spawn(PQRELAY, *words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        words = (PQRELAY, "mirror", centre.config, at) if count else ("sleep", 3)
        backfill, sent = lab.spawn(*words, host=receiver, stdout=subprocess.DEVNULL), 0
        while backfill.poll() is None:
            sent += os.write(source.stdin.fileno(), bytes(100)) // 100
            time.sleep(0.02)
        source.communicate()
        assert backfill.returncode == 0

        def times(key: str, *words: Word) -> dict[str, float]:
            rows = map(json.loads, pqrelay(*words, "-p", "^live", "--json").splitlines())
            return {row["id"]: seconds_of(row[key]) for row in rows}

        until(lambda: len(times("filed", "find", centre.config)) == sent, "the products")
        filed = times("filed", "find", centre.config)
        began = times("inserted", "list", "-q", sister.queue)
        return sorted(filed[name] - began[name] for name in filed)


def beside_live(work: dict[int, int], sender: Host = HERE, receiver: Host = HERE) -> Table:
    columns = ("Backfill", "Median, ms", "99th percentile, ms")
    note = "50 products a second, from the sister's queue into the archive that is being filled, "
    table = Table("Live delay during a backfill", columns, note=note + "on disk; no `rate=`.")
    for size, count in {0: 0, **work}.items():
        taken = live_delays(size, count, sender, receiver)
        name = f"{count:,} files of {size:,} B" if count else "none"
        table.add(name, taken[len(taken) // 2] * 1e3, taken[len(taken) * 99 // 100] * 1e3)
    return table


def measure(quick: bool) -> list[Table]:
    if quick:
        return [filling({662_400: 100}, 1), comparing((10_000,), 1), beside_live({662_400: 500})]
    work = {4_096: 20_000, 66_240: 6_000, 662_400: 600, 66_240_000: 6}
    live = {4_096: 40_000, 662_400: 3_000}
    return [filling(work, 3), comparing((100_000, 1_000_000), 3), beside_live(live)]


def measure_path(sender: Host, receiver: Host, quick: bool) -> Table:
    return filling({662_400: 200 if quick else 1_500}, 1, sender, receiver)
