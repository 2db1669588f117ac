"""Three archives that mirror each other, whose files are deleted and corrupted while relays are
killed. No file ever loses its last good copy, so each archive must end with just what was sent.

Both test_healing.py and scripts/soak run it.

              +-> centre-a, centre-b (held; the source removes what both have filed)
    source ---+
              +-> centre-c (unheld, so that it meets gaps)
"""

import contextlib
import hashlib
import os
import random
import time

from harness import PATIENCE, tree, until
from kills import Kills

CENTRES = ("centre-a", "centre-b", "centre-c")
SIZES = (1, 100, 3_000, 3_000, 20_000, 70_000)
FIRST_FILES = 60


def delete(path, _):
    path.unlink()


def rot(path, chance):
    """Changes one bit, and neither size nor time."""
    before = path.stat()
    with path.open("r+b") as file:
        at = chance.randrange(before.st_size)
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 1]), at)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path, chance):
    os.truncate(path, chance.randrange(path.stat().st_size))


def overwrite(path, chance):
    path.write_bytes(chance.randbytes(path.stat().st_size + 1))


HARMS = (delete, delete, rot, rot, truncate, overwrite)


class Sisters(Kills):
    def __init__(self, site, seed, mirrored=True):
        self.site, self.chance, self.mirrored = site, random.Random(seed), mirrored
        self.relays, self.sent = {}, {}
        self.harmed = []  # the centre and the file
        self.faults = 0
        self.out = site.folder / "source/out"

    def archive(self, centre):
        return self.site.folder / centre / "archive"

    def start(self):
        at = {name: f"127.0.0.1:{self.site.port()}" for name in ("source", *CENTRES)}
        self.relays["source"] = self.site.relay(
            "source",
            f"""LISTEN {at["source"]}
            ALLOW ANY 127.0.0.1 hold-for=centre-a,centre-b
            WATCH a.b out settle=50ms remove=0 confirm=centre-a,centre-b""",
            queue="size=2M",
        )
        self.out.mkdir()
        for name in CENTRES:
            lines = f"""LISTEN {at[name]}
                ALLOW ANY 127.0.0.1 archive=yes
                REQUEST ANY ".*" {at["source"]} timeout=3s
                STORE ANY ".*" archive audit=2s audit-rate=1Gbit"""
            for sister in CENTRES if self.mirrored else ():
                lines += f'\nMIRROR ANY ".*" {at[sister]} timeout=3s' * (sister != name)
            self.relays[name] = self.site.relay(name, lines, queue="size=2M")
            self.archive(name).mkdir()
        for relay in self.relays.values():
            relay.start()
        for _ in range(FIRST_FILES):
            self.write()
        self.finish()

    def write(self, size=None):
        name = f"{len(self.sent) // 25}/{len(self.sent)}"
        content = self.chance.randbytes(size or self.chance.choice(SIZES))
        (self.out / name).parent.mkdir(exist_ok=True)
        (self.out / name).write_bytes(content)
        self.sent[name] = hashlib.sha256(content).hexdigest()

    def is_good(self, centre, name):
        path = self.archive(centre) / name
        return path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sent[name]

    def may_delete(self, centre, filed):
        """An audit takes the loss of over a tenth for a missing mount, and waits for a person."""
        gone = {name for at, name in self.harmed if at == centre and not self.is_good(at, name)}
        return len(gone) + 1 <= filed // 12

    def harm(self):
        """Half of the time it goes for a file that has just been harmed, here or elsewhere."""
        centre, how = self.chance.choice(CENTRES), self.chance.choice(HARMS)
        relay = self.relays[centre]
        rows = relay.json_lines("find", relay.config)
        filed = sorted(row["id"] for row in rows if row["state"] == "ok")
        again = [name for _, name in self.harmed[-4:] if name in filed]
        name = self.chance.choice(again if again and self.chance.random() < 0.5 else filed)
        if self.is_good(centre, name) and sum(self.is_good(at, name) for at in CENTRES) > 1:
            how = how if how is not delete or self.may_delete(centre, len(filed)) else rot
            how(self.archive(centre) / name, self.chance)
            self.harmed.append((centre, name))

    def work(self, steps):
        for _ in range(steps):
            self.write()
            self.harm()
            time.sleep(self.chance.random() * 0.2)

    def overrun(self, _):
        """The last file is larger than any queue."""
        for _ in self.kill_relay(self.relays["centre-c"]):
            self.write()
            self.write(self.chance.choice((3_000_000, 9_000_000)))
            last = next(reversed(self.sent))
            until(lambda last=last: self.is_good("centre-a", last), "the large file")
            yield

    def torment(self, rounds):
        faults = [self.kill_relay, self.kill_relay, self.kill_worker, self.kill_worker]
        faults.append(self.overrun)
        for _ in range(rounds):
            for fault in self.chance.sample(faults, len(faults)):
                self.work(self.chance.randrange(2, 8))
                for _ in fault(self.chance.choice(list(self.relays.values()))):
                    self.work(self.chance.randrange(4))
                self.faults += 1

    def differences(self):
        """A damaged copy is kept under .versions if it was replaced before an audit saw it."""
        found = set()
        for centre in CENTRES:
            there = tree(self.archive(centre)).items() ^ self.sent.items()
            found |= {(centre, name) for name, _ in there if not name.startswith(".versions/")}
        return sorted(found)

    def faults_shown(self):
        reports = [relay.status() for relay in self.relays.values()]
        return [report["summary"] for report in reports if not report["healthy"]]

    def finish(self, patience=PATIENCE):
        with contextlib.suppress(AssertionError):
            until(lambda: not self.differences() and not self.faults_shown(), patience=patience)
            return
        differences = self.differences()
        assert not differences, f"not what was sent: {differences}"
        raise AssertionError(f"the archives are whole, but: {self.faults_shown()}")
