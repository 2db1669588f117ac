"""rate= by the time of day. The slow rate is so slow that a transfer cannot end under it."""

import os
import shutil
from pathlib import Path

import pytest
from harness import PRELOADING, until
from links import links, noise, subscriber, upstream, wait_for_id

NIGHT_IS_SLOW = 'rate="20kB 22:00-06:00"'


class Clock:
    """The time of day of the processes that get its environment."""

    def __init__(self, site):
        if not shutil.which("faketime"):
            pytest.skip("needs faketime")
        self.site, self.file = site, site.folder / "clock"
        site.claims.append(self)
        library = site.run("-m", "now", "printenv", "LD_PRELOAD", program="faketime").out.strip()
        self.environment = os.environ | {
            "LD_PRELOAD": library,
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            **PRELOADING,
            "TZ": "Etc/GMT-10",
        }

    def close(self):
        """libfaketime leaves its shared memory behind when a process is killed."""
        for process in self.site.processes:
            for path in Path("/dev/shm").glob(f"*faketime_*_{process.pid}"):
                path.unlink()

    def set(self, utc_hour):
        self.file.with_suffix(".new").write_text(f"@2030-01-01 {(utc_hour + 10) % 24:02}:00:00\n")
        self.file.with_suffix(".new").rename(self.file)


@pytest.mark.parametrize("line", ["ALLOW", "REQUEST", "SEND"])
def test_a_running_link_follows_the_timetable(site, line):
    clock = Clock(site)
    clock.set(2)
    at = f"127.0.0.1:{site.port()}"
    serves, takes = {
        "ALLOW": (f"LISTEN {at}\nALLOW ANY 127.0.0.1 {NIGHT_IS_SLOW}", f'REQUEST ANY ".*" {at}'),
        "REQUEST": (f"LISTEN {at}\nALLOW ANY 127.0.0.1", f'REQUEST ANY ".*" {at} {NIGHT_IS_SLOW}'),
        "SEND": (f'SEND ANY ".*" {at} {NIGHT_IS_SLOW}', f'LISTEN {at}\nACCEPT ANY ".*" 127.0.0.1'),
    }[line]
    a, b = site.relay("a", serves), site.relay("b", takes)
    for relay in a, b:
        relay.start(env=clock.environment if NIGHT_IS_SLOW in relay.config.read_text() else None)
    a.insert("bulk", noise(6_000_000))
    until(lambda: any(link["wire_bytes"] > 20_000 for link in links(b)), "the transfer to begin")
    assert b.ids() == []
    clock.set(12)
    wait_for_id(b, "bulk")
    assert (a.log() + b.log()).count("connected") == 2


def test_an_upstream_of_release_1_gets_the_new_rate_in_a_new_session(site, release_1):
    clock = Clock(site)
    clock.set(23)
    a = upstream(site, program=release_1 / "pqrelay")
    a.insert("bulk", noise(6_000_000))
    b = subscriber(site, a, request=NIGHT_IS_SLOW).start(env=clock.environment)
    until(lambda: any(link["wire_bytes"] > 20_000 for link in links(b)), "the transfer to begin")
    assert b.ids() == []
    clock.set(6)
    wait_for_id(b, "bulk")


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        ("100Mbit 8:00 - 18:00,1gbit", None),
        ("1Gbit, 100Mbit 08:00-24:00, 200Mbit 00:00-08:00", None),
        ("100Mbit 08:00-18:00, 1Gbit 17:00-19:00", "overlaps"),
        ("100Mbit 22:00-06:00, 1Gbit 01:00-02:00", "overlaps"),
        ("100Mbit 08:00-08:00", "ends when it starts"),
        ("100Mbit 08:00-25:00", "is not a period"),
        ("100Mbit, 1Gbit", "only one rate"),
        ("08:00-18:00 100Mbit", "is not a rate"),
    ],
)
def test_timetables_are_checked(site, rate, message):
    relay = site.relay("b", f'REQUEST ANY ".*" hub rate="{rate}"')
    assert (message or "") in site.run("check", relay.config, status=2 if message else 0).stderr
