"""Files larger than the queues on their way, from a source to an archive."""

import os
import random

import pytest
from harness import PATIENCE, PQRELAY, listing, tree, until
from links import held_bytes, noise, upstream, wait_for_link

M = 1 << 20


def make_chain(site, queues, rate="", watch="", **programs):
    """A telescope, a hub and a centre, with holds, running."""
    first, second = (f"127.0.0.1:{site.port()}" for _ in range(2))
    lines = {
        "telescope": f"LISTEN {first}\nALLOW ANY 127.0.0.1 hold-for=hub {rate}\n{watch}",
        "hub": f'REQUEST ANY ".*" {first} hold=yes\nSEND ANY ".*" {second} {rate}',
        "centre": f'LISTEN {second}\nACCEPT ANY ".*" 127.0.0.1\nSTORE ANY ".*" archive layout=%id',
    }
    relays = [
        site.relay(name, lines[name], queue=f"size={size}M", program=programs.get(name, PQRELAY))
        for name, size in zip(lines, queues, strict=True)
    ]
    (relays[0].folder / "out").mkdir()
    (relays[2].folder / "archive").mkdir()
    return [relay.start() for relay in relays]


def make_file(site, size):
    (site.folder / "out").mkdir()
    (site.folder / "out/scan").write_bytes(noise(size))
    return site.folder / "out"


def wait_for_archive(centre, folder):
    until((centre.folder / "archive/scan").exists, "the file in the archive")
    until(lambda: listing(centre.folder / "archive") == ["scan"], "nothing else in the archive")
    assert tree(centre.folder / "archive") == tree(folder)


@pytest.mark.parametrize("queues", [(2, 2, 2), (128, 2, 1)], ids=["25 times", "fits its source"])
def test_a_large_file_crosses_three_relays_that_are_killed(site, queues):
    relays = telescope, _, centre = make_chain(site, queues, rate="rate=400Mbit")
    folder = make_file(site, 50 * M + 1)
    source = site.spawn("insert", "-q", telescope.queue, folder)
    victims = random.Random(1).sample(relays * 2, 6)
    for number, victim in enumerate(victims, 1):
        until(lambda least=6 * M * number: centre.stat()["inserted_bytes"] > least)
        victim.kill()
        victim.start()
    assert source.wait(PATIENCE) == 0
    wait_for_archive(centre, folder)
    for relay in relays:
        stat = relay.stat()
        assert (stat["inserted"], relay.gaps()) == (1, [])
        assert stat["inserted_bytes"] <= 50 * M + 1


def test_a_file_from_release_1_is_cut_by_each_smaller_relay(site, release_1):
    released = release_1 / "pqrelay"
    telescope, _, centre = make_chain(site, (32, 4, 1), telescope=released)
    folder = make_file(site, 10 * M)
    site.run("insert", "-q", telescope.queue, folder, program=released)
    wait_for_archive(centre, folder)


def test_a_hub_of_release_1_holds_a_cut_file_up_until_it_is_upgraded(site, release_1):
    telescope, hub, centre = make_chain(site, (16, 4, 4), hub=release_1 / "pqrelay")
    folder = make_file(site, 5 * M)
    site.run("insert", "-q", telescope.queue, "--split", "1M", folder)
    assert "upgrade" in wait_for_link(telescope, state="blocked")["last_error"]
    assert hub.ids() == []
    hub.stop()
    hub.program = PQRELAY
    hub.start()
    wait_for_archive(centre, folder)


def test_a_source_removes_a_file_that_was_cut_on_the_way_once_it_is_filed(site):
    watch = "WATCH vlbi.scans out settle=100ms remove=0s"
    telescope, _, centre = make_chain(site, (32, 2, 2), watch=watch)
    scan = telescope.folder / "out/scan"
    make_file(site, 6 * M).joinpath("scan").rename(scan)
    until(lambda: not scan.exists(), "the file to be removed")
    assert (centre.folder / "archive/scan").read_bytes() == noise(6 * M)


@pytest.mark.parametrize("first", [[], ["--split", "256K"]], ids=["whole", "split"])
@pytest.mark.parametrize("again", [[], ["--split", "256K"]], ids=["whole", "split"])
def test_send_restores_a_cut_file_and_is_otherwise_a_duplicate(site, first, again):
    lines = 'ACCEPT ANY ".*" 127.0.0.1\nSTORE ANY ".*" archive layout=%id'
    (site.folder / "centre/archive").mkdir(parents=True)
    centre = upstream(site, "centre", lines=lines, queue="size=2M")
    folder = make_file(site, 5 * M)

    def send(flags):
        site.run("send", centre.at, *flags, folder)
        wait_for_archive(centre, folder)
        until(lambda: held_bytes(centre, centre.status()["holds"][0]["name"]) == 0)
        return centre.stat()["inserted"]

    assert send(first) == 1
    os.unlink(centre.folder / "archive/scan")
    assert send(again) == 2
    assert send(again) == 2
