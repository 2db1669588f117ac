"""The faults that the soaks share. A fault is a generator, and lasts while it is suspended."""

import contextlib
import os
import signal
from pathlib import Path

from harness import until


class Kills:
    """For a class whose `chance` is a seeded Random."""

    def kill_relay(self, relay):
        relay.kill()
        yield
        relay.start()

    def kill_worker(self, relay):
        top = relay.process.pid
        children = Path(f"/proc/{top}/task/{top}/children")
        workers = until(lambda: children.read_text().split(), "a worker")
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(workers[self.chance.randrange(60) % len(workers)]), signal.SIGKILL)
        yield
