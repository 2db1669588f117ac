"""The short form of scripts/soak."""

import os
import sys

from harness import SOURCE


def test_six_relays_come_through_every_kind_of_fault(site):
    settings = {**os.environ, "PQRELAY_BENCH_DISK": str(site.folder)}
    words = (SOURCE / "scripts/soak", "--seconds", "6", "--seed", "1")
    done = site.run(*words, program=sys.executable, env=settings, status=None)
    assert done.returncode == 0, done.out + done.stderr
    assert "lost 0 " not in done.out and "files filed and removed" in done.out
