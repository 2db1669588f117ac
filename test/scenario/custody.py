"""The invariant of custody, and a chain that is checked against it while things go wrong:

    At every moment, the last content of every file ever closed in a watched folder is at its
    source or in an archive.

Both test_custody_invariant.py and scripts/soak run it.

              +-> hub-1 -+
    source ---+          +-> centre
              +-> hub-2 -+
"""

import contextlib
import hashlib
import os
import random
import shutil
import time
from pathlib import Path

from harness import PQRELAY, until
from kills import Kills
from power import freeze, mount, unmount

SIZES = (20, 3_000, 3_000, 20_000, 70_000)
LARGE = 2_500_000  # more than a queue holds
REUSED_NAMES = [f"night/log-{number}" for number in range(6)]


class Lost(AssertionError):
    """The invariant is broken."""


def digest_of(content):
    return hashlib.sha256(content).digest()


def files_below(folder, hidden=False):
    for at, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if hidden or not name.startswith(".")]
        yield from (Path(at, name) for name in names if hidden or not name.startswith("."))


class Producer:
    """Writes in a watched folder, and remembers the last content of each file that it wrote.
    A name that is used again after its file was removed is another file."""

    def __init__(self, folder, archive, chance):
        self.folder, self.archive, self.chance = folder, archive, chance
        self.owed = {}  # names, by digest
        self.archived = {}  # digests, by path and stat
        self.writes, self.with_large = 0, False

    def write(self, durable=False):
        """Makes a file; or, if its name is taken, rewrites it or appends to it."""
        self.writes += 1
        name = self.chance.choice([*REUSED_NAMES, *[f"scans/{self.writes}"] * 6])
        fresh = b"%d\n" % self.writes + self.chance.randbytes(self.chance.choice(SIZES))
        if self.with_large and self.writes % 50 == 10:
            name, fresh = f"scans/{self.writes}", fresh.ljust(LARGE, b"x")
        appends = self.chance.random() < 0.5
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o644), "r+b") as file:
            before = file.read()
            content = before + fresh if appends else fresh
            file.seek(0)
            file.write(content)
            file.truncate()
            if durable:
                os.fsync(file.fileno())
        self.owed.pop(digest_of(before), None)
        self.owed[digest_of(content)] = name

    def filed_digest(self, path):
        stat = path.stat()
        key = (path, stat.st_ino, stat.st_size, stat.st_ctime_ns)
        if key not in self.archived:
            self.archived[key] = digest_of(path.read_bytes())
        return self.archived[key]

    def check(self):
        """Looks in the order in which content moves, so that one look is enough. Temporary and
        rejected files do not count."""
        found = set()
        for _ in range(2):  # the watcher may move a file aside, and back
            for path in files_below(self.folder, hidden=True):
                with contextlib.suppress(FileNotFoundError):
                    found.add(digest_of(path.read_bytes()))
        for folder in (self.archive, self.archive / ".versions"):
            for path in files_below(folder):
                with contextlib.suppress(FileNotFoundError):
                    found.add(self.filed_digest(path))
        if lost := sorted(self.owed[digest] for digest in self.owed.keys() - found):
            raise Lost(f"at neither the source nor the archive: {lost}")

    def left(self):
        return sorted(str(path.relative_to(self.folder)) for path in files_below(self.folder))


class Chain(contextlib.ExitStack, Kills):
    """`programs` gives other releases, by relay. With `disks`, the source and the centre can lose
    power. With `lossy`, holds give way and queues get lost."""

    def __init__(self, site, seed, programs=None, lossy=False, disks=False):
        super().__init__()
        self.site, self.programs, self.lossy = site, programs or {}, lossy
        self.chance, self.relays, self.disks, self.faults = random.Random(seed), {}, {}, 0
        self.with_disks = disks
        self.producer = Producer(
            site.folder / "source/out", site.folder / "centre/archive", random.Random(seed)
        )
        # Release 1 takes no such file, and a hold that gives way may never let one through.
        self.producer.with_large = not programs and not lossy

    def add(self, name, lines):
        if self.with_disks and name in ("source", "centre"):
            self.disks[name] = [self.add_disk(name)]
        program = self.programs.get(name, PQRELAY)
        self.relays[name] = self.site.relay(name, lines, queue="size=2M", program=program)

    def add_disk(self, name):
        folder = self.site.folder / name
        image = self.site.folder / f"{name.replace('/', '-')}.img"
        folder.mkdir()
        self.site.run("-q", image, "80M", program="mkfs.ext4")
        mount(image, folder)
        self.callback(unmount, folder)
        (folder / "lost+found").rmdir()
        return image, folder

    def start(self):
        at = {name: f"127.0.0.1:{self.site.port()}" for name in ("source", "hub-1", "hub-2")}
        serve = "LISTEN {}\nALLOW ANY 127.0.0.1 hold-for={}\n".format
        request = 'REQUEST ANY ".*" {} timeout=3s\n'.format
        limit = " hold-max=200K" if self.lossy else ""
        watch = "WATCH a.b out settle=50ms remove=0"
        self.add("source", serve(at["source"], "hub-1,hub-2") + watch)
        for hub in ("hub-1", "hub-2"):
            self.add(hub, serve(at[hub], "centre" + limit) + request(at["source"]))
        self.add("centre", request(at["hub-1"]) + request(at["hub-2"]) + 'STORE ANY ".*" archive')
        self.producer.folder.mkdir()
        if self.with_disks:  # one of its own, so that syncing the queue does not sync it too
            self.disks["centre"].append(self.add_disk("centre/archive"))
        else:
            self.producer.archive.mkdir()
        for _, folder in (disk for disks in self.disks.values() for disk in disks):
            self.site.run("--file-system", folder, program="sync")
        for relay in self.relays.values():
            relay.start()

    def work(self, writes):
        for _ in range(writes):
            self.producer.write(durable=self.with_disks)
            time.sleep(self.chance.random() * 0.02)
            self.producer.check()

    def lose_queue(self, relay):
        """Half of the time with all that lies beside it: ledger, catalogue and receipts."""
        relay.kill()
        for path in relay.folder.glob(self.chance.choice(("queue", "queue*"))):
            path.unlink()
        yield
        relay.start()

    def overrun_holds(self, _):
        for _ in self.kill_relay(self.relays["centre"]):
            for number in range(3):
                relay = self.relays["source"]
                relay.insert(f"filler/{self.faults}-{number}", self.chance.randbytes(700_000))
                self.work(3)
            yield

    def cut_power(self, _):
        relay = self.relays[self.chance.choice(sorted(self.disks))]
        disks = self.disks[relay.name]
        freeze(relay)
        for image, _ in disks:
            self.site.run("--sparse=always", image, f"{image}.cut", program="cp")
        relay.kill()
        for _, folder in reversed(disks):
            unmount(folder)
        for image, folder in disks:
            shutil.move(f"{image}.cut", image)
            mount(image, folder)
        self.producer.archived.clear()
        self.producer.check()
        yield
        relay.start()

    def torment(self, rounds):
        faults = [self.kill_relay, self.kill_worker]
        faults += [self.lose_queue, self.overrun_holds] * self.lossy
        faults += [self.cut_power] * 2 * self.with_disks
        for _ in range(rounds):
            for fault in self.chance.sample(faults, len(faults)):
                self.work(self.chance.randrange(10, 30))
                for _ in fault(self.chance.choice(list(self.relays.values()))):
                    self.work(self.chance.randrange(10))
                self.faults += 1

    def is_empty(self):
        self.producer.check()
        return not self.producer.left()

    def is_drained(self):
        self.producer.check()
        reports = [relay.status() for relay in self.relays.values()]
        return not any(hold["products"] for report in reports for hold in report["holds"])

    def finish(self):
        """Waits until the source has removed every file. What a gap took has to be sent again."""
        if self.lossy:
            until(self.is_drained, "the queues to drain")
            self.site.run("resend", self.relays["source"].config, self.producer.folder)
        try:
            until(self.is_empty, "the source to remove its files")
        except AssertionError as failure:
            where = ("where", self.relays["source"].config, self.producer.folder)
            print(self.site.run(*where, status=None).out)
            raise failure
        self.producer.check()
