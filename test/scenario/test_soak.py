"""The short form of scripts/soak."""

import os
import re
import sys

from harness import SOURCE


def test_twelve_relays_come_through_every_kind_of_fault(site):
    settings = {**os.environ, "PQRELAY_BENCH_DISK": str(site.folder)}
    words = (SOURCE / "scripts/soak", "--seconds", "6", "--seed", "1")
    done = site.run(*words, program=sys.executable, env=settings, status=None)
    assert done.returncode == 0, done.out + done.stderr
    assert re.search(r"centre-c: has .*, lost [1-9]", done.out)
    assert "files filed and removed" in done.out
