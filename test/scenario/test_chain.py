"""A telescope, a hub and two centres, with queues far smaller than the data."""

import os
import random
import shutil

import pytest
from harness import tree, until

# A kill is the same to any file system, and some disks take long to delete this many files.
ROOMY = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 << 30


def make_tree(top, chance):
    """Nested folders with many small files, some empty, hidden or equal, and a few large ones."""
    folders = [top]
    for number in range(200):
        folders.append(chance.choice(folders) / f"night {number}")
        folders[-1].mkdir(parents=True)
    sizes = [int(chance.lognormvariate(8, 1.5)) % 500_000 for _ in range(3000)]
    contents = [*map(chance.randbytes, sizes + [3_000_000] * 16), *[b"", b"equal"] * 20]
    for number, content in enumerate(contents):
        name = chance.choice(["{}.fits", ".{}", "低频-{}.tmp"]).format(number)
        (chance.choice(folders) / name).write_bytes(content)


@pytest.mark.parametrize("site", ["/dev/shm" if ROOMY else None], indirect=True)
def test_a_tree_crosses_the_chain_whole_while_relays_are_killed(site):
    first, second = site.port(), site.port()
    telescope = site.relay(
        "telescope",
        f"""LISTEN 127.0.0.1:{first}
        WATCH muser.raw out settle=100ms ignore=""
        ALLOW muser.* 127.0.0.1 hold-for=hub""",
    )
    hub = site.relay(
        "hub",
        f"""LISTEN 127.0.0.1:{second}
        REQUEST muser.* ".*" 127.0.0.1:{first}
        ALLOW muser.* 127.0.0.0/8 hold-for=centre-a,centre-b""",
    )
    lines = f'REQUEST muser.* ".*" 127.0.0.1:{second}\nSTORE muser.* ".*" archive'
    centres = [site.relay(name, lines) for name in ("centre-a", "centre-b")]
    archives = [centre.folder / "archive" for centre in centres]
    for archive in archives:
        archive.mkdir()

    out, chance = telescope.folder / "out", random.Random(2)
    make_tree(out, chance)
    sent = tree(out)

    relays = [relay.start() for relay in (telescope, hub, *centres)]
    victims = chance.sample(relays * 3, 12)
    for turn, victim in enumerate(victims, 1):
        share = len(sent) * turn // (len(victims) + 4)
        until(lambda share=share: telescope.stat()["inserted"] >= share, "the files to go on")
        victim.kill()
        victim.start()

    for centre, archive in zip(centres, archives, strict=True):
        until(lambda centre=centre: centre.stat()["inserted"] >= len(sent), "all to arrive")
        until(lambda centre=centre: centre.status()["holds"][0]["bytes"] == 0, "all to be filed")
        assert tree(archive) == sent
    for relay in relays:
        assert relay.gaps() == [] and relay.stat()["inserted"] == len(sent)
        assert relay.stat()["evicted"] > 0
