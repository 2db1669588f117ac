"""Builds an earlier release from git, once, under $PQRELAY_RELEASES or build-releases/."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest
from harness import SOURCE

RELEASES = Path(os.environ.get("PQRELAY_RELEASES", SOURCE / "build-releases"))
RECIPE = """git -C "$0" archive "$1" | tar -x
    autoreconf -fi && ./configure CFLAGS=-O0 --disable-dependency-tracking
    make -j"$(nproc)" && touch built"""


def build_release(commit):
    known = subprocess.run(["sh", "-c", 'git -C "$0" cat-file -e "$1"', SOURCE, commit])
    if known.returncode != 0:
        pytest.skip("needs a clone with the project's history")
    folder = RELEASES / commit[:7]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "build.log").open("a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        if not (folder / "built").exists():
            # Apart from the make that runs the tests, and from its compiler's flags.
            command = ["bash", "-eo", "pipefail", "-c", RECIPE, SOURCE, commit]
            env = {"PATH": os.environ["PATH"]}
            done = subprocess.run(command, cwd=folder, env=env, stdout=log, stderr=log)
            assert done.returncode == 0, f"see {log.name}"
    return folder
