"""A backlog that is only on disk is served whole, and the serving loop does not wait for it."""

import os
from pathlib import Path

import pytest
from harness import until
from links import content, fill, noise

SIZE = 48 << 20
BACKLOG = [("small", 300, 3000), ("medium", 60, 200_000), ("large", 2, 9_000_000)]


def disk_use(relay):
    """The major faults of its workers' main threads, and the bytes that any thread has read."""
    pid, faults, read = relay.process.pid, 0, 0
    for worker in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        stat = Path(f"/proc/{worker}/task/{worker}/stat").read_text()
        faults += int(stat.rpartition(")")[2].split()[9])
        read += int(Path(f"/proc/{worker}/io").read_text().partition("read_bytes:")[2].split()[0])
    return faults, read


def drop_records_from_memory(queue, size=SIZE):
    with open(queue, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), queue.stat().st_size - size, size, os.POSIX_FADV_DONTNEED)


@pytest.mark.parametrize("site", ["/var/tmp"], indirect=True)
@pytest.mark.parametrize("protocol", ["", "protocol=ldm"], ids=["own", "ldm"])
def test_a_cold_backlog_is_read_in_the_background(site, protocol):
    at = f"127.0.0.1:{site.port()} {protocol}"
    a = site.relay("a", f"LISTEN {at}\nALLOW ANY 127.0.0.1", queue=f"size={SIZE}").start()
    sizes = {name: kind[2] for kind in BACKLOG for name in fill(*kind, a)}
    drop_records_from_memory(a.queue)
    before = disk_use(a)

    b = site.relay("b", f'REQUEST ANY ".*" {at}', queue=f"size={SIZE}").start()
    until(lambda: b.stat()["inserted"] == len(sizes), "the backlog")
    faults, read = (now - then for now, then in zip(disk_use(a), before, strict=True))
    assert b.ids() == a.ids() and not b.gaps()
    for name in "small00299", "medium00030", "large00001":
        assert content(b, name) == noise(sizes[name], name)
    if read < SIZE // 4:
        pytest.skip("needs /var/tmp on a disk")
    assert faults <= 3  # the index, and the program's own pages


@pytest.mark.parametrize("site", ["/var/tmp"], indirect=True)
def test_what_a_pattern_passes_over_is_read_in_the_background_too(site):
    at, size = f"127.0.0.1:{site.port()}", 160 << 20
    a = site.relay("a", f'LISTEN {at}\nALLOW ANY 127.0.0.1 "^wanted"', queue=f"size={size}").start()
    fill("other", 200, 200_000, a)
    a.insert("wanted")
    drop_records_from_memory(a.queue, size)
    before = disk_use(a)

    b = site.relay("b", f'REQUEST ANY ".*" {at}').start()
    until(lambda: b.ids() == ["wanted"])
    faults, read = (now - then for now, then in zip(disk_use(a), before, strict=True))
    if read < SIZE // 4:
        pytest.skip("needs /var/tmp on a disk")
    assert faults <= 3
