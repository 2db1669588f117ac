"""Power cuts. A disk is a loop-mounted ext4, whose image is copied as it stands."""

import contextlib
import signal
import subprocess
from pathlib import Path

import pytest
from harness import until


class CannotMount(Exception):
    """It needs root and loop devices."""


def mount(image, folder):
    # A long commit interval, so that nothing reaches the image unless it is synced.
    command = ["mount", "-o", "loop,commit=600,noauto_da_alloc,noinit_itable", image, folder]
    if subprocess.run(command, capture_output=True).returncode:
        raise CannotMount("cannot mount an image: this needs root and loop devices")


def unmount(folder):
    subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def mounted(image, folder):
    """For a test, which is skipped if that cannot be done."""
    try:
        mount(image, folder)
    except CannotMount as reason:
        pytest.skip(str(reason))
    try:
        yield
    finally:
        unmount(folder)


def freeze(relay):
    """Stops every thread, so that no write is in flight."""
    relay.signal(signal.SIGSTOP)
    top = relay.process.pid
    pids = [top, *Path(f"/proc/{top}/task/{top}/children").read_text().split()]

    def is_still():
        threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/stat")]
        return all(path.read_text().rpartition(") ")[2][0] in "TZ" for path in threads)

    until(is_still, f"{relay.name} to stand still")
