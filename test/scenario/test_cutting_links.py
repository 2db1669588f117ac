"""Segments on links: receivers that cut what is too big for them, and peers that take none."""

import pytest
from harness import PQRELAY, SOURCE, until
from links import (
    content,
    held_bytes,
    links,
    noise,
    proxy_to,
    subscriber,
    upstream,
    wait_for_id,
    wait_for_link,
)
from peer import PARCEL, PIECE, PUSH, Peer, describe, position

K, M = 1 << 10, 1 << 20
ROOMY = "size=32M"
CUTTING = "size=16M max-product=1M"  # it cuts at 256 KiB, and evicts nothing in these tests
ACCEPT = 'ACCEPT ANY ".*" 127.0.0.1'


def segments(relay):
    return [product["segment"] for product in relay.products() if "segment" in product]


def wait_for_file(relay, name="big"):
    until(lambda: any(p["segment"]["last"] for p in relay.products("-p", name)), f"all of {name}")


def insert_file(relays, data, *flags):
    site = relays[0].site
    (site.folder / "big").write_bytes(data)
    for relay in relays:
        site.run("insert", "-q", relay.queue, *flags, "big", program=relay.program)


@pytest.mark.parametrize("push", [False, True], ids=["request", "send"])
@pytest.mark.parametrize("released", [False, True], ids=["current", "released"])
def test_a_receiver_cuts_what_is_too_big_for_it(site, release_1, released, push):
    options = {"queue": ROOMY, "program": release_1 / "pqrelay" if released else PQRELAY}
    if push:
        b = upstream(site, "b", lines=ACCEPT, queue=CUTTING)
        a = site.relay("a", f'SEND ANY ".*" {b.at}', **options).start()
    else:
        a = upstream(site, allow="hold-for=b", **options)
        b = subscriber(site, a, queue=CUTTING).start()
    a.insert("big", noise(5 * M + 1))
    a.insert("next")
    wait_for_id(b, "next")
    assert content(b, "big") == noise(5 * M + 1) and len(segments(b)) == 21
    assert {product["hops"] for product in b.products()} == {1}
    assert wait_for_link(b, products=2) and b.gaps() == []


def test_products_in_one_parcel_are_cut_in_their_turn(site):
    a = upstream(site)
    for number in range(12):
        a.insert(f"p{number}", noise(20 * K if number % 3 else 10, number))
    b = subscriber(site, a, request="from=oldest", queue="size=4M max-product=16K").start()
    wait_for_file(b, "p11")
    assert list(dict.fromkeys(b.ids())) == a.ids()
    assert site.run("cat", "-q", b.queue).stdout == site.run("cat", "-q", a.queue).stdout


@pytest.mark.parametrize("split", [[], ["--split", "2M"]], ids=["whole", "segments"])
@pytest.mark.parametrize("fault", ["kill", "cut", "damage"])
def test_a_fault_in_mid_file_spoils_nothing(site, split, fault):
    a = upstream(site, allow="hold-for=b", queue=ROOMY)
    insert_file([a], noise(6 * M), *split)
    proxy = proxy_to(site, a)
    b = subscriber(site, proxy, request="streams=1", queue=CUTTING)
    setattr(proxy, "damage_at" if fault == "damage" else "stall_at", 5 * M + 300 * K)
    b.start()
    if fault != "damage":
        until(lambda: proxy.is_stalled() and len(segments(b)) >= 16)
        if fault == "kill":
            b.kill()
        proxy.cut()
        if fault == "kill":
            b.start()
    wait_for_file(b)
    assert site.run("cat", "-q", b.queue, status=None).stdout == noise(6 * M)
    spoiled = fault == "damage" and not split
    assert len({segment["run"] for segment in segments(b)}) == 1 + spoiled
    assert fault == "damage" or proxy.downstream < 8 * M


def test_a_cut_file_is_known_when_it_comes_again_whole(site):
    first, second = (upstream(site, name, queue=ROOMY) for name in ("first", "second"))
    b = subscriber(site, first, second, request="from=oldest", queue=CUTTING).start()
    insert_file([first, second], noise(6 * M))
    second.insert("next")
    wait_for_id(b, "next")
    wait_for_file(b)
    assert content(b, "big") == noise(6 * M) and len(segments(b)) == 24

    third = upstream(site, "third", queue=ROOMY)
    site.run("insert", "-q", third.queue, "big")
    third.insert("last")
    proxy = proxy_to(site, third)
    b.reload(f'REQUEST ANY ".*" {proxy.at} from=oldest')
    wait_for_id(b, "last")
    assert len(segments(b)) == 24 and not links(b, bytes=6 * M + 1)


@pytest.mark.parametrize("held", [False, True], ids=["unheld", "held"])
def test_what_cannot_be_cut_is_a_gap_or_is_waited_for(site, held):
    b = upstream(site, "b", lines=ACCEPT, queue="size=1M max-product=1K")
    peer = Peer(b.port)
    site.claims.append(peer)
    peer.hello(PUSH, options=4 * held)
    body, attributes = noise(2 * K), b"note=" + b"x" * 4000 + b"\n"
    head = describe("big", body, attributes=attributes)
    peer.send(PARCEL, body, number=1, options=PIECE, position=position(1), description=head)
    if held:
        assert "enlarge" in wait_for_link(b, state="blocked")["last_error"]
        assert [problem["code"] for problem in b.status()["problems"]] == ["link_blocked"]
    else:
        assert [(gap["reason"], gap["count"]) for gap in until(b.gaps)] == [("too_big", 1)]
    assert b.ids() == []


@pytest.mark.parametrize("held", [False, True], ids=["unheld", "held"])
def test_release_1_never_gets_a_segment(site, release_1, held):
    a = upstream(site, allow="hold-for=b" if held else "")
    insert_file([a], noise(M), "--split", "64K")
    a.insert("next")
    b = subscriber(site, a, request="from=oldest", program=release_1 / "pqrelay").start()
    if held:
        assert "upgrade" in wait_for_link(a, state="blocked")["last_error"]
        b.wait_for_log("upgrade the receiver")
        assert [problem["code"] for problem in a.status()["problems"]] == ["link_blocked"]
        assert held_bytes(a, "b") > M and b.ids() == []
        site.run("release", a.config, "b")
    wait_for_id(b, "next")
    assert b.ids() == ["next"]
    assert [gap["count"] for gap in b.gaps() if gap["reason"] == "too_big"] == [1]
    wait_for_link(a, state="up")


def test_upgrading_a_blocked_subscriber_loses_nothing(site, release_1):
    a = upstream(site, allow="hold-for=b")
    insert_file([a], noise(M), "--split", "64K")
    b = subscriber(site, a, program=release_1 / "pqrelay").start()
    wait_for_link(a, state="blocked")
    b.stop()
    b.program = PQRELAY
    wait_for_file(b.start())
    assert content(b, "big") == noise(M) and b.gaps() == []


def test_notify_shows_a_cut_file_once(site):
    a = upstream(site)
    insert_file([a], noise(M), "--split", "64K")
    (told,) = site.json_lines("notify", a.at, "--once", "--since", "1h", "--json")
    assert (told["id"], told["size"], told["digest"]) == ("big", M, a.products()[-1]["digest"])


def test_the_recorded_run_is_understood(site):
    b = upstream(site, "b", lines=ACCEPT)
    peer = Peer(b.port)
    site.claims.append(peer)
    for message in (SOURCE / "test/formats/wire-segments-1.txt").read_text().split("\n\n")[1:]:
        lines = [line.split() for line in message.splitlines()[1:]]
        head, body = ("".join(x for kind, x in lines if kind == part) for part in ("head", "body"))
        peer.send_frame(bytes.fromhex(head), flags=int(bool(body)))
        if body:
            peer.send_frame(bytes.fromhex(body))
    assert peer.receive()["capabilities"] & 8
    wait_for_file(b)
    assert content(b, "big") == b"0123456789" * 410 and len(segments(b)) == 2
