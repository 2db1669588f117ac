"""No file is ever lost, though its source removes it as soon as it may. See custody.py."""

import os

import pytest
from custody import Chain, Lost
from harness import PQRELAY, until
from power import CannotMount

SEED = int(os.environ.get("PQRELAY_SEED", "1"))


def survive(chain, rounds):
    with chain:
        chain.start()
        chain.torment(rounds)
        chain.finish()
    names = list(chain.producer.owed.values())
    assert len(names) > len(set(names)), "no name was used again after its file was removed"


def test_under_kills(site):
    survive(Chain(site, SEED), rounds=4)


def test_under_lost_queues_and_holds_that_give_way(site):
    chain = Chain(site, SEED, lossy=True)
    survive(chain, rounds=2)
    assert "evicted from the queue at hub" in chain.relays["centre"].log()


def test_under_power_cuts(site):
    try:
        survive(Chain(site, SEED, disks=True), rounds=2)
    except CannotMount as reason:
        pytest.skip(str(reason))


def test_with_a_hub_of_release_1(site, release_1):
    survive(Chain(site, SEED, programs={"hub-1": release_1 / "pqrelay"}), rounds=2)


def test_behind_hubs_of_release_1_files_stay_until_one_is_upgraded(site, release_1):
    programs = dict.fromkeys(("hub-1", "hub-2"), release_1 / "pqrelay")
    with Chain(site, SEED, programs) as chain:
        chain.start()
        chain.torment(rounds=1)
        until(chain.is_drained)
        assert chain.producer.left() == sorted(chain.producer.owed.values())
        hub = chain.relays["hub-1"]
        hub.kill()
        hub.program = PQRELAY
        hub.start()
        chain.finish()


def test_a_source_of_release_1_breaks_it(site, release_1):
    with Chain(site, SEED, programs={"source": release_1 / "pqrelay"}) as chain:
        chain.start()
        chain.relays["centre"].kill()
        with pytest.raises(Lost):
            until(lambda: chain.work(1))
