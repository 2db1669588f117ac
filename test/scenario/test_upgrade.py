"""A busy chain of release 1 is upgraded one relay at a time, by the steps in CHANGELOG.md."""

import concurrent.futures
import contextlib
import random
import threading

import pytest
from custody import REUSED_NAMES, Producer
from harness import PQRELAY, until
from test_release_1 import ROLES, make_chain

MORE = 30  # files between two steps
LARGE = b"more than half a queue" * 200_000


@contextlib.contextmanager
def writing(producer):
    done = threading.Event()

    def write():
        while not done.wait(0.005):
            producer.write()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writer.result()


def wait_for_more(centre):
    enough = centre.stat()["inserted"] + MORE
    until(lambda: centre.stat()["inserted"] >= enough, "files to go on arriving")


def upgrade(site, relay):
    site.run("check", relay.config)
    relay.stop()
    relay.program = PQRELAY
    relay.start()
    if relay.name == "centre":
        site.run("audit", "--adopt", relay.config)


@pytest.mark.parametrize("order", [ROLES, ROLES[::-1]], ids=["source first", "archive first"])
@pytest.mark.parametrize("push", [False, True], ids=["request", "send"])
def test_a_busy_chain_is_upgraded_and_loses_nothing(site, release_1, order, push):
    relays = telescope, _, centre = make_chain(site, release_1, ROLES, push, "remove=0")
    producer = Producer(telescope.folder / "out", centre.folder / "archive", random.Random(1))
    for relay in relays:
        relay.start()
    with writing(producer):
        wait_for_more(centre)
        for name in order:
            if name == order[-1]:  # release 1 neither sends nor takes it
                (producer.folder / "large").write_bytes(LARGE)
            upgrade(site, relays[ROLES.index(name)])
            if name == "telescope":  # release 1 took a name's next file for a new version
                forgiven = {key for key, of in producer.owed.copy().items() if of in REUSED_NAMES}
            wait_for_more(centre)
    until(lambda: not producer.left(), "the source to remove its files")
    until(lambda: all(relay.status()["healthy"] for relay in relays), "health")
    producer.owed = {key: of for key, of in producer.owed.items() if key not in forgiven}
    producer.check()
    assert (producer.archive / "large").read_bytes() == LARGE
    assert [relay.gaps() for relay in relays] == [[], [], []]
    assert len({relay.stat()["inserted"] for relay in relays}) == 1
    site.run("audit", centre.config)
    site.run("--quiet", "-c", "../manifest", program="sha256sum", cwd=producer.archive)
