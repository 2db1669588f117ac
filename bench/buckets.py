"""A folder into a bucket of MinIO's, by WATCH and STORE and by `rclone copy`."""

import contextlib
import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import HERE, MB, SOURCE, Host, Lab, Relay, Table, Word, free_port, until, warm_memory

KEY, SECRET = "bench", "bench-secret"
RCLONE = ["--no-check-dest", "--s3-no-check-bucket", "--s3-no-head"]
UNCHECKED = ["--s3-disable-checksum", "--s3-use-unsigned-payload=true"]
CHUNKED = "--s3-upload-concurrency {} --s3-chunk-size {}"
# Size, count, our queues, and rclone's best settings of those tried.
WORK = {
    "small": (66_240, 1_500, ["size=256M"], ["--transfers 16", "--transfers 64"]),
    "large": (
        662_400_000,
        1,
        ["size=1400M", "size=256M"],
        [CHUNKED.format(4, "16M"), CHUNKED.format(8, "64M")],
    ),
}


@dataclass
class Run:
    seconds: float
    memory: float  # bytes
    cpu: float  # seconds


def program(name: str, package: str) -> str:
    script = ["bash", "-ec", 'source "$0"; install_program "$@"', SOURCE / "scripts/setup.sh"]
    subprocess.run([*script, name, package], check=True)
    found = shutil.which(name, path=f"{SOURCE}/build-tools/bin:{os.environ['PATH']}")
    assert found
    return found


def process_seconds(pid: int) -> float:
    """With those of its threads that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def count_filed(relay: Relay) -> int:
    for path in relay.folder.glob("queue.*.catalogue"):
        with contextlib.closing(sqlite3.connect(path)) as rows, contextlib.suppress(sqlite3.Error):
            return rows.execute("SELECT count(*) FROM files").fetchone()[0]
    return 0


class Bench:
    def __init__(self, lab: Lab, size: int, count: int, here: Host, there: Host) -> None:
        self.lab, self.size, self.count, self.here = lab, size, count, here
        self.files, self.endpoint = lab.folder / "files", f"http://{there.address}:{free_port()}"
        self.files.mkdir()
        (self.files / "0").write_bytes(os.urandom(min(size, 66_240)) * (size // 66_240))
        for number in range(1, count):
            os.link(self.files / "0", self.files / str(number))
        (lab.folder / "keys").write_text(f"aws_access_key_id={KEY}\naws_secret_access_key={SECRET}")
        settings = {"HOME": str(lab.folder), "PATH": os.environ["PATH"]}
        settings |= {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
        settings |= {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
        words = ("server", "--quiet", "--address", self.endpoint[7:], lab.folder / "data")
        lab.spawn(program("minio", "minio-server"), *words, host=there, env=settings)
        self.rclone: list[Word] = ["env", "-i", program("rclone", "rclone"), "--config=/dev/null"]
        self.rclone += ["--s3-provider=Minio", f"--s3-endpoint={self.endpoint}"]
        self.rclone += [f"--s3-access-key-id={KEY}", f"--s3-secret-access-key={SECRET}"]
        until(lambda: there.is_listening(int(self.endpoint.rpartition(":")[2])), "MinIO")
        here.run(*self.rclone, "mkdir", ":s3:bench")
        self.runs = 0

    def checked(self, fill: Callable[[str], Run]) -> Run:
        self.runs += 1
        place = f"bench/{self.runs}"
        with warm_memory(self.size * self.count * 2):
            run = fill(place)
        listing = ("size", "--json", "--exclude=.pqrelay", f":s3:{place}")
        found = json.loads(self.here.run(*self.rclone, *listing))
        assert (found["count"], found["bytes"]) == (self.count, self.size * self.count), found
        for folder in place, ".minio.sys/tmp/.trash":
            for path in (self.lab.folder / "data" / folder).iterdir():
                shutil.rmtree(path, ignore_errors=True)
        return run

    def ours(self, place: str, queue: str) -> Run:
        store = f'STORE ANY ".*" s3://{place} endpoint={self.endpoint} credentials=../keys'
        relay = self.lab.relay("relay", store, queue, self.here).start()
        worker, peak, start = relay.pids()[1], 0, time.monotonic()
        relay.reload(f"{store}\nWATCH bench.files {self.files} settle=0")

        def is_done() -> bool:
            nonlocal peak
            peak = max(peak, relay.memory())
            return count_filed(relay) == self.count

        until(is_done, "the bucket", pause=0.05)
        run = Run(time.monotonic() - start, peak, process_seconds(worker))
        relay.remove()
        return run

    def theirs(self, place: str, flags: str) -> Run:
        usage, start = self.lab.folder / "usage", time.monotonic()
        more = flags.split() + (UNCHECKED if "chunk" in flags else [])
        words = (*self.rclone, "copy", *RCLONE, *more, self.files, f":s3:{place}")
        self.here.run("time", "-f", "%M %U %S", "-o", usage, *words)
        peak, user, system = map(float, usage.read_text().split())
        return Run(time.monotonic() - start, peak * 1024, user + system)


def measure(quick: bool, kind: str, here: Host = HERE, there: Host = HERE) -> list[Table]:
    size, count, queues, settings = WORK[kind]
    count, rounds = (max(count // 10, 1), 1) if quick else (count, 3 if kind == "small" else 1)
    with Lab() as lab:
        bench = Bench(lab, size, count, here, there)
        tools = {f"pqrelay, queue {q}": lambda p, q=q: bench.ours(p, q) for q in queues}
        tools |= {f"rclone {flags}": lambda p, f=flags: bench.theirs(p, f) for flags in settings}
        runs = [[bench.checked(tool) for tool in tools.values()] for _ in range(rounds)]
    results = dict(zip(tools, zip(*runs, strict=True), strict=True))
    seconds = {name: statistics.median(r.seconds for r in own) for name, own in results.items()}
    best = min(time for name, time in seconds.items() if name.startswith("rclone"))
    table = Table(
        f"{count:,} x {size:,} B into a bucket",
        ["Tool", "MB/s", "To the best rclone", "Peak memory, MB", "CPU, s/GB"],
        note=f"{'One run' if rounds == 1 else f'Median of {rounds}'}.",
    )
    for name, own in results.items():
        cpu = statistics.median(run.cpu for run in own) / (size * count / 1e9)
        rate = size * count / seconds[name] / MB
        table.add(name, rate, best / seconds[name], max(run.memory for run in own) / MB, cpu)
    return [table]
