"""Losses, rates, names and order, as `status` gives them."""

import os
import re
import signal

import pytest
from harness import until
from web import pair


def overrun_by(upstream, count):
    for number in range(count):
        upstream.insert(f"p{number}", os.urandom(400_000))


def small_pair(site, **options):
    a, b = pair(site, **options)
    a.queue_options = "size=1M"
    a.configure("\n".join(a.config.read_text().splitlines()[2:]))
    a.start(), b.start()
    a.insert("first")
    until(lambda: b.ids() == ["first"])
    return a, b


def test_an_absent_unheld_subscriber_is_seen_to_lose_and_its_loss_counts_once(site):
    a, b = small_pair(site, allow="", downstream='STORE ANY ".*" .')
    b.stop()
    until(lambda: a.status()["links"][0]["state"] == "down")
    assert a.status()["problems"] == []
    overrun_by(a, 6)
    lost = a.stat()["evicted"] - 1
    assert a.status()["losses"]["overruns"] == [{"name": "b", "products": lost}]
    assert f"b has no hold, and has lost up to {lost} products" in a.status()["summary"]

    b.start()
    until(lambda: len(b.gaps()) == 2, "the link and the STORE to meet the gap")
    for relay in (a, b):
        assert relay.status()["losses"] == {"gaps": 1, "products": lost, "overruns": []}
        assert len(relay.status()["recent_gaps"]) == relay.stat()["gaps"] == 1
        text = site.run("status", relay.config).out
        assert "1 gap in the last hour" in text and f"up to {lost} products, in 1 gap\n" in text


def test_a_hold_that_gave_way_is_one_loss_after_its_reader_returns(site):
    a, b = small_pair(site, allow="hold-for=b hold-max=100K")
    b.stop()
    overrun_by(a, 6)
    b.start()
    until(lambda: "p5" in b.ids())
    assert a.status()["losses"] == {"gaps": 1, "products": 7 - len(b.ids()), "overruns": []}


def test_an_unheld_store_that_stands_still_is_seen_to_lose(site):
    relay = site.relay("solo", 'STORE ANY ".*" . hold=no', queue="size=1M").start()
    (store,) = (w for w in relay.status()["workers"] if w["name"].startswith("store"))
    os.kill(store["pid"], signal.SIGSTOP)
    overrun_by(relay, 6)
    expected = {"name": store["name"], "products": relay.stat()["evicted"]}
    assert relay.status()["losses"]["overruns"] == [expected]


def test_both_ends_have_a_rate_in_the_middle_of_one_large_product(site):
    a, b = pair(site, allow="hold-for=b rate=200kB")
    a.start().insert("large", os.urandom(7_000_000))
    b.start()
    until(lambda: b.status()["queue"]["bytes_per_second"] > 0 or b.ids())
    assert not b.ids() and b.status()["links"][0]["bytes_per_second"] > 0
    until(lambda: a.status()["queue"]["bytes_per_second"] == 0, "the insert to be long ago")
    for relay in (a, b):
        until(
            lambda relay=relay: re.search(
                "flowing at [1-9].*, with 1 product to go", relay.status()["summary"]
            )
        )
    assert not re.search(r"\b1 (products|duplicates|gaps)", site.run("status", a.config).out)


@pytest.mark.parametrize("folder", ["a (b; c)", "a [b; (c; d)]", 'a "b; c"'])
def test_a_message_is_not_cut_inside_brackets_or_quotes(site, folder):
    absent = folder.replace('"', '\\"')
    relay = site.relay("solo", f'WATCH a.b "{absent}" unheld=yes', queue="size=1M").start()
    (problem,) = until(lambda: relay.status()["problems"])
    assert problem["message"].count("(") == problem["message"].count(")")
    assert folder[2:].replace('"', "") in problem["message"].replace('"', "").replace("\\", "")


def test_subscribers_in_trouble_come_first_and_upstreams_have_names(site):
    a, b = pair(site, allow="hold-for=b,c")
    c = site.relay("c", f'REQUEST ANY ".*" {a.address}')
    for count, relay in enumerate((a, b, c)):
        relay.start()
        until(lambda count=count: len(a.status()["links"]) == count)
    c.stop()
    until(lambda: a.status()["links"][0]["name"] == "c")
    for rows in (a.status()["links"], a.status()["holds"]):
        assert [(row["name"], row["trouble"]) for row in rows] == [("c", "warning"), ("b", None)]

    assert b.status()["links"][0]["peer_name"] == "a"
    a.stop()
    until(lambda: b.status()["summary"].startswith(f"a (request {a.address}) has been down"))
    assert re.search(rf"^in +a +{a.address}", site.run("status", b.config).out, re.MULTILINE)
