"""Release 1, built from git, beside this build: as a peer, and as the maker of stored files."""

import pytest
from harness import PQRELAY, tree, until
from links import held_bytes, noise

ROLES = ("telescope", "hub", "centre")


def make_chain(site, release_1, released, push=False, watch=""):
    """Three relays, not yet started. Those named in `released` run release 1."""
    first, second = (f"127.0.0.1:{site.port()}" for _ in range(2))
    lines = {
        "telescope": f"WATCH muser.raw out settle=100ms {watch}\n",
        "hub": "",
        "centre": 'STORE muser.* ".*" archive manifest=manifest\n',
    }
    for sender, receiver, at in (("telescope", "hub", first), ("hub", "centre", second)):
        if push:
            lines[sender] += f'SEND muser.* ".*" {at}\n'
            lines[receiver] += f'LISTEN {at}\nACCEPT muser.* ".*" 127.0.0.1\n'
        else:
            lines[sender] += f"LISTEN {at}\nALLOW muser.* 127.0.0.1 hold-for={receiver}\n"
            lines[receiver] += f'REQUEST muser.* ".*" {at} hold=yes\n'
    relays = [
        site.relay(
            role,
            lines[role],
            queue="size=8M",
            program=release_1 / "pqrelay" if role in released else PQRELAY,
        )
        for role in ROLES
    ]
    (relays[0].folder / "out").mkdir()
    (relays[2].folder / "archive").mkdir()
    return relays


def observe(telescope, night, sizes):
    folder = telescope.folder / "out" / night
    folder.mkdir()
    for number, size in enumerate(sizes):
        (folder / f"{number}.fits").write_bytes(noise(size, f"{night}{number}"))


def wait_for_archive(telescope, centre):
    sent = tree(telescope.folder / "out")
    until(lambda: tree(centre.folder / "archive") == sent, "the archive to be whole")


@pytest.mark.parametrize("push", [False, True], ids=["request", "send"])
@pytest.mark.parametrize("released", ["telescope", "hub", "centre", "telescope centre"])
def test_a_mixed_chain_carries_more_than_its_queues_hold(site, release_1, released, push):
    relays = telescope, hub, centre = make_chain(site, release_1, released.split(), push)
    sizes = [0, 100, 66_240, 3_000_000] * 4
    for relay in (telescope, hub):
        relay.start()
    observe(telescope, "night1", sizes)
    until(hub.ids, "the first files at the hub")
    hub.kill()
    for relay in (hub, centre):
        relay.start()
    wait_for_archive(telescope, centre)
    for relay in relays:
        assert relay.gaps() == [] and relay.stat()["inserted"] == len(sizes)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_this_build_carries_on_from_the_files_that_release_1_left(site, release_1, end):
    relays = telescope, hub, centre = make_chain(site, release_1, ROLES)
    for relay in relays:
        relay.start()
    observe(telescope, "filed", [1000] * 10)
    wait_for_archive(telescope, centre)
    getattr(centre, end)()
    observe(telescope, "at the hub", [1000] * 10)
    until(lambda: len(hub.ids()) == 20 and held_bytes(telescope, "hub") == 0, "the hub's share")
    getattr(hub, end)()
    observe(telescope, "at the telescope", [1000] * 10)
    until(lambda: len(telescope.ids()) == 30, "the telescope's share")
    before = telescope.products()
    getattr(telescope, end)()
    observe(telescope, "unseen", [1000] * 10)

    for relay in relays:
        relay.program = PQRELAY
        site.run("verify", "-q", relay.queue)
    for old, new in zip(before, telescope.products(), strict=True):
        assert old.items() <= new.items()
    for relay in relays:
        relay.start()
    wait_for_archive(telescope, centre)
    for relay in relays:
        assert relay.gaps() == [] and relay.stat()["inserted"] == 40

    manifest = centre.folder / "manifest"
    until(lambda: len(manifest.read_text().splitlines()) == 40, "a line for each file")
    site.run("--quiet", "-c", manifest, program="sha256sum", cwd=centre.folder / "archive")


@pytest.mark.parametrize("released", ["commands", "relay"])
def test_send_and_get_work_across_releases(site, release_1, released):
    old = release_1 / "pqrelay"
    commands, serving = (old, PQRELAY) if released == "commands" else (PQRELAY, old)
    at = f"127.0.0.1:{site.port()}"
    lines = f'LISTEN {at}\nALLOW ANY 127.0.0.1\nACCEPT ANY ".*" 127.0.0.1'
    hub = site.relay("hub", lines, program=serving).start()
    for folder in ("out", "fetched"):
        (hub.folder / folder).mkdir()
    observe(hub, "night1", [0, 100, 3_000_000])
    site.run("send", at, hub.folder / "out", program=commands)
    site.run("get", at, hub.folder / "fetched", program=commands)
    assert tree(hub.folder / "fetched") == tree(hub.folder / "out")
