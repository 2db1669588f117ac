"""REQUEST and ALLOW: positions, holds, gaps, and what a subscriber is given."""

import os
import shutil
import signal

import pytest
from harness import PRELOADING, until
from links import (
    content,
    fill,
    held_bytes,
    links,
    noise,
    subscriber,
    upstream,
    wait_for_id,
    wait_for_link,
)


def test_products_of_every_size_arrive_unchanged_and_in_order(site):
    a = upstream(site)
    sizes = [0, 1, 100, 66240, 2**18 - 1, 2**18, 2**20, 2**20 + 1, 5_000_000, 7]
    for size in sizes:
        a.insert(f"size-{size}", noise(size), "-f", "test.data")
    b = subscriber(site, a, request="streams=4").start()
    wait_for_id(b, "size-7")

    same = "id feed size created origin version signature digest".split()
    for sent, got in zip(a.products(), b.products(), strict=True):
        assert [got[key] for key in same] == [sent[key] for key in same]
        assert got["hops"] == sent["hops"] + 1
    assert site.run("cat", "-q", b.queue).stdout == b"".join(map(noise, sizes))
    wait_for_link(b, direction="in", state="up", products=10, bytes=sum(sizes), streams=4)
    wait_for_link(a, direction="out", name="b", products=10, lag_products=0)


def test_a_subscriber_that_was_off_goes_on_from_exactly_where_it_stopped(site):
    a = upstream(site)
    first = fill("first", 50, 1000, a)
    b = subscriber(site, a).start()
    wait_for_id(b, first[-1])
    b.stop()
    second = fill("second", 50, 1000, a)
    b.start()
    wait_for_id(b, second[-1])
    assert b.ids() == first + second
    wait_for_link(b, products=50, duplicates=0, gaps=0)


def test_clocks_do_not_matter(site):
    if not shutil.which("faketime"):
        pytest.skip("needs faketime")
    a = upstream(site)
    b = subscriber(site, a).start()
    a.insert("before")
    wait_for_id(b, "before")
    b.stop()
    environment = os.environ | PRELOADING
    for shift in "+0h", "-2h", "+2h":
        words = ["-f", shift, a.process.args[0], "insert", "-q", a.queue, "-p", f"at{shift}", "-"]
        site.run(*words, program="faketime", input=b"x", env=environment)
    a.insert("after")
    b.start()
    wait_for_id(b, "after")
    assert b.ids() == ["before", "at+0h", "at-2h", "at+2h", "after"]


@pytest.mark.parametrize("absence", ["off", "frozen"])
def test_an_overrun_subscriber_is_told_how_much_it_lost_and_carries_on(site, absence):
    a = upstream(site, queue="size=1M")
    b = subscriber(site, a, queue="size=32M").start()
    a.insert("start")
    wait_for_id(b, "start")
    b.stop() if absence == "off" else b.signal(signal.SIGSTOP)
    sent = fill("p", 40, 300_000, a)  # it blocks no insert
    b.start() if absence == "off" else b.signal(signal.SIGCONT)
    wait_for_id(b, sent[-1])

    lost = len(set(sent) - set(b.ids()))
    gaps = b.gaps()
    assert {(gap["reason"], gap["where"]) for gap in gaps} == {("evicted", "a")}
    assert 0 < lost <= sum(gap["count"] for gap in gaps) <= len(sent)
    assert "add hold-for=b" in b.log()
    assert "products were lost" in wait_for_link(b, gaps=len(gaps))["last_error"]


def test_a_gap_travels_down_the_chain(site):
    a = upstream(site, queue="size=1M")
    b = upstream(site, "b", lines=f'REQUEST ANY ".*" {a.at}')
    c = subscriber(site, b, name="c").start()
    a.insert("start")
    wait_for_id(c, "start")
    b.stop()
    sent = fill("p", 30, 100_000, a)
    b.start()
    wait_for_id(c, sent[-1])
    [gap] = c.gaps()
    assert (gap["where"], gap["count"]) == ("a", len(set(sent) - set(c.ids())))


def test_a_hold_makes_the_source_wait_and_loses_nothing(site):
    a = upstream(site, allow="hold-for=b", queue="size=1M")
    (site.folder / "big").write_bytes(noise(6_000_000))
    with (site.folder / "big").open("rb") as stream:
        source = site.spawn(
            "insert", "-q", a.queue, "--chunk", "100000", "-p", "p", "-", stdin=stream
        )
    until(lambda: a.status()["holds"][0]["blocking"], "the hold to block")
    b = subscriber(site, a, request="hold=yes").start()
    assert source.wait() == 0
    until(lambda: held_bytes(a, "b") == 0, "everything to be acknowledged")
    assert site.run("cat", "-q", b.queue).stdout == noise(6_000_000)
    assert b.gaps() == []


def test_a_hold_lets_go_of_what_is_not_selected(site):
    a = upstream(site, allow="hold-for=b", queue="size=1M")
    b = subscriber(site, a, feeds="wanted.*").start()
    fill("other", 50, 100_000, a, feed="other.data")
    a.insert("mine", b"x", "-f", "wanted.data")
    wait_for_id(b, "mine")
    assert (b.ids(), b.gaps()) == (["mine"], [])


def test_hold_yes_refuses_to_run_unheld(site):
    b = subscriber(site, upstream(site), request="hold=yes").start()
    b.wait_for_log("add hold-for=b")
    assert links(b, state="down")


@pytest.mark.parametrize("start", ["oldest", "now"])
@pytest.mark.parametrize("count", [2, 8], ids=["kept", "evicted"])
def test_what_comes_before_a_subscriber_has_a_position_is_fetched_or_is_a_gap(site, start, count):
    a = upstream(site, queue="size=1M")
    fill("earlier", 8, 200_000, a)
    a.stop()
    b = subscriber(site, a, request=f"from={start}").start()
    b.kill()
    sent = fill("p", count, 200_000, a)
    a.start()
    wait_for_id(b.start(), sent[-1])
    assert b.ids() == [name for name in a.ids() if name in sent or start == "oldest"]
    lost = set(sent) - set(b.ids())
    assert bool(lost) == (count == 8)
    gaps = [(gap["reason"], gap["count"] >= len(lost)) for gap in b.gaps()]
    assert gaps == ([("evicted", True)] if lost else [])


def test_from_applies_to_the_first_contact_only(site):
    a = upstream(site)
    a.insert("old")
    b = subscriber(site, a, request="from=now").start()
    c = subscriber(site, a, name="c", request="from=1h").start()
    until(lambda: wait_for_link(b, state="up")["rtt_ms"], "a position")
    b.stop()
    a.insert("new")
    b.start()
    wait_for_id(b, "new")
    wait_for_id(c, "new")
    assert (b.ids(), c.ids()) == (["new"], ["old", "new"])


def test_rewind_fetches_again_what_has_left_the_queue(site):
    a = upstream(site)
    sent = fill("p", 30, 100_000, a)
    b = subscriber(site, a, queue="size=1M").start()
    wait_for_id(b, sent[-1])
    site.run("rewind", b.config, a.at, "--since", "1h")
    until(lambda: b.stat()["inserted"] == 60, "the products to come again")


def test_a_rewind_outlives_kills_before_and_while_it_is_served(site):
    a = upstream(site)
    sent = fill("p", 30, 100_000, a)
    b = subscriber(site, a, queue="size=1M").start()
    wait_for_id(b, sent[-1])
    a.stop()
    site.run("rewind", b.config, a.at, "--since", "1h")
    b.wait_for_log("going back")
    b.kill()
    a.configure(f"{a.head}ALLOW ANY 127.0.0.1 rate=1MB")
    a.start()
    b.start()
    until(lambda: b.stat()["inserted"] >= 42, "some products to come again")
    b.kill()
    b.start()
    until(lambda: b.ids()[-1] == sent[-1] and b.stat()["inserted"] >= 60, "the rest")


def test_a_rewind_skips_nothing_for_a_link_that_is_further_behind(site):
    a = upstream(site)
    a.insert("first")
    b = subscriber(site, a).start()
    wait_for_id(b, "first")
    b.stop()
    a.insert("second")
    a.insert("third")
    site.run("rewind", b.config, a.at, "--since", a.products()[-1]["inserted"])
    wait_for_id(b.start(), "third")
    assert b.ids() == ["first", "second", "third"]


@pytest.mark.parametrize("size", [1000, 3_000_000])
def test_a_product_damaged_in_the_upstreams_queue_is_a_gap(site, size):
    a = upstream(site)
    a.insert("before")
    a.insert("victim", noise(size))
    a.insert("after")
    with a.queue.open("r+b") as queue:
        queue.seek(queue.read().index(noise(size)) + size - 10)
        queue.write(b"damage")
    b = subscriber(site, a).start()
    wait_for_id(b, "after")
    assert b.ids() == ["before", "after"]
    assert [gap["reason"] for gap in b.gaps()] == ["damaged"]


@pytest.mark.parametrize("fate", ["replaced", "restored"])
def test_an_upstream_whose_queue_was_swapped_is_read_from_its_oldest(site, fate):
    a = upstream(site)
    a.insert("one")
    a.stop()
    snapshot = a.queue.read_bytes()
    a.start()
    a.insert("two")
    b = subscriber(site, a).start()
    wait_for_id(b, "two")
    a.stop()
    b.stop()
    a.queue.unlink() if fate == "replaced" else a.queue.write_bytes(snapshot)
    a.start()
    later = fill("later", 3, 10, a)
    b.start()
    wait_for_id(b, later[-1])
    assert b.ids() == ["one", "two", *later]
    assert [gap["reason"] for gap in b.gaps()] == ["replaced"]


def test_compression_shrinks_text_and_leaves_noise_alone(site):
    a = upstream(site)
    b = subscriber(site, a, request="compress=zstd").start()
    text = b"METAR KDEN 011253Z 27008KT 10SM FEW080\n" * 50_000
    a.insert("text", text)
    assert wait_for_link(b, products=1)["wire_bytes"] < len(text) / 10
    a.insert("noise", noise(2_000_000))
    assert wait_for_link(b, products=2)["wire_bytes"] < 2_000_000 * 1.1
    assert (content(b, "text"), content(b, "noise")) == (text, noise(2_000_000))


def test_an_urgent_feed_on_its_own_line_overtakes_a_large_product(site):
    a = upstream(site, allow="rate=1MB", queue="size=64M")
    b = site.relay(
        "b", f'REQUEST bulk.* ".*" {a.at}\nREQUEST urgent.* ".*" {a.at}', queue="size=64M"
    )
    b.start()
    a.insert("bulk", bytes(30_000_000), "-f", "bulk.data")
    until(lambda: any(row["wire_bytes"] > 100_000 for row in links(b)), "the bulk to start")
    a.insert("warning", b"tornado", "-f", "urgent.text")
    wait_for_id(b, "warning")
    assert b.ids() == ["warning"]


def test_copied_configs_share_an_upstream_in_peace(site):
    a = upstream(site)
    twins = [subscriber(site, a, name=name, request="name=twin").start() for name in "bc"]
    until(lambda: len(links(a, name="twin", state="up")) == 2, "both to connect")
    twins[0].kill()
    twins[0].start()
    sent = fill("p", 20, 1000, a)
    for twin in twins:
        wait_for_id(twin, sent[-1])
    assert twins[1].log().count("connected") == 1


def test_a_hold_has_one_claimant_and_the_other_is_told_why(site):
    a = upstream(site, allow="hold-for=twin")
    b = subscriber(site, a, request="name=twin").start()
    wait_for_link(b, state="up", held=True)
    c = subscriber(site, a, name="c", request="name=twin").start()
    c.wait_for_log("give this one its own with name=")
    a.insert("p")
    wait_for_id(b, "p")
    assert b.log().count("connected") == 1 and c.ids() == []


def test_twins_with_copied_queues_do_not_take_turns(site):
    a = upstream(site, allow="hold-for=twin")
    b = subscriber(site, a, request="name=twin").start()
    b.stop()
    c = subscriber(site, a, name="c", request="name=twin")
    shutil.copy(b.queue, c.queue)
    b.start()
    wait_for_link(b, state="up")
    c.start()
    b.wait_for_log("give this one its own with name=")
    assert c.log().count("connected") == 1
