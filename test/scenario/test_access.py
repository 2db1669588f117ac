"""Who gets what: keys, grants, reloads, and peers that pass the protocol's limits."""

import contextlib
import resource
import socket
import stat
import struct

import peer
import pytest
from harness import until
from links import fill, links, noise, subscriber, upstream, wait_for_id, wait_for_link
from peer import Peer


def keygen(site, name):
    return site.run("keygen", name).out.strip(), site.folder / name


def test_keygen_keeps_the_secret_private_and_never_overwrites(site):
    public, path = keygen(site, "key")
    assert len(bytes.fromhex(public)) == 32 and public not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    site.run("keygen", "key", status=1)
    assert site.run("keygen", "--show", "key").out.strip() == public


def test_keys_decide_who_is_served(site):
    (a_key, a_secret), (b_key, b_secret) = keygen(site, "a.key"), keygen(site, "b.key")
    plain = f"127.0.0.1:{site.port()}"
    a = upstream(site, allow=f"key={b_key}", lines=f"KEY {a_secret}\nLISTEN {plain} plain=yes")
    a.insert("p", noise(3_000_000))
    b = site.relay("b", f'KEY {b_secret}\nREQUEST ANY ".*" {a.at} key={a_key} streams=2').start()
    wait_for_id(b, "p")
    assert " p\n" in site.run("notify", a.at, "--once", "--key", a_key, "--secret", b_secret).out

    for words, reason in [
        ([a.at, "--key", a_key], "admits this host with this key"),
        ([a.at, "--key", b_key, "--secret", b_secret], "that relay's public key"),
        ([a.at], "give its public key"),
        ([plain], "admits this host without a key"),
        ([plain, "--key", a_key], "has a KEY line"),
    ]:
        assert reason in site.run("notify", "--once", *words, status=1).stderr


def test_nothing_is_served_or_accepted_without_a_line(site):
    a = upstream(site, feeds="open.*")
    (site.folder / "file").touch()
    assert "no ACCEPT line" in site.run("send", a.at, "file", status=1).stderr
    assert "no ALLOW line" in site.run("get", a.at, "-f", "closed.*", "copy", status=1).stderr
    with contextlib.closing(Peer(a.port, source="127.0.0.2")) as stranger:
        assert not stranger.admitted
    a.wait_for_log("refused 127.0.0.2")


def test_a_subscriber_gets_only_what_the_first_matching_line_grants(site):
    a = upstream(site, feeds="open.*", allow='"\\.fits$" "secret"', lines="ALLOW ANY 127.0.0.1")
    for name, feed in [
        ("a.fits", "closed.data"),
        ("b.txt", "open.data"),
        ("secret.fits", "open.data"),
        ("c.fits", "open.data"),
    ]:
        a.insert(name, b"x", "-f", feed)
    b = subscriber(site, a).start()
    wait_for_id(b, "c.fits")
    assert b.ids() == ["c.fits"]


def test_a_reload_ends_withdrawn_access_and_disturbs_no_other_link(site):
    a = upstream(site, feeds="kept.*", lines="ALLOW lost.* 127.0.0.1")
    b = subscriber(site, a, feeds="kept.*").start()
    c = subscriber(site, a, name="c", feeds="lost.*").start()
    until(lambda: len(links(a, state="up")) == 2, "both to connect")
    a.reload(f"{a.head}ALLOW new.* 127.0.0.1\nALLOW kept.* 127.0.0.1 rate=100MB")
    c.wait_for_log("access was withdrawn")
    a.insert("lost", b"x", "-f", "lost.data")
    a.insert("kept", b"x", "-f", "kept.data")
    wait_for_id(b, "kept")
    assert b.log().count("connected") == 1 and c.ids() == []


@pytest.fixture
def hub(site):
    """A relay to misbehave against. Its bystander must never notice."""
    relay = upstream(site, feeds="ANY", lines='ACCEPT test.* "^ok" 127.0.0.1\nALLOW ANY 127.0.0.2')
    bystander = subscriber(site, relay).start()
    wait_for_link(bystander, state="up")
    with contextlib.ExitStack() as stack:
        relay.peer = lambda **how: stack.enter_context(contextlib.closing(Peer(relay.port, **how)))
        yield relay
    relay.insert("afterwards")
    wait_for_id(bystander, "afterwards")
    assert bystander.log().count("connected") == 1


def pusher(hub):
    connection = hub.peer()
    assert connection.hello(peer.PUSH, options=peer.ONE_OFF | peer.HELD)["type"] == peer.WELCOME
    return connection


def test_another_implementation_can_push_and_subscribe(hub):
    sender = pusher(hub)
    later = struct.pack("<HH", 900, 3) + b"new"
    sender.send(99, number=1)
    sender.send(peer.PARCEL, peer.record("ok2", b"two"), number=2, position=peer.position(2))
    sender.send(
        peer.PARCEL, peer.record("ok1", b"one"), number=1, position=peer.position(1), extra=later
    )
    while sender.wait_for(peer.ACK).get("durable") != peer.position(2):
        pass
    assert hub.ids() == ["ok1", "ok2"]

    reader = hub.peer()
    assert reader.hello(peer.SUBSCRIBE, pattern="2", credit=1000)["name"] == "a"
    while not (body := reader.wait_for(peer.PARCEL)["body"]):
        pass
    assert body[8:] == peer.record("ok2", b"two", hops=1)[8:]


def test_bad_parcels_end_their_own_session_only(hub):
    good = peer.record("ok", b"content")
    for body, fields, reason in [
        (good.replace(b"content", b"CONTENT"), {}, "checksum"),
        (good[:-1], {}, "cut short"),
        (peer.record("unwanted", b"x"), {}, "no ACCEPT line"),
        (peer.record("ok", b"x", feed="other.data"), {}, "no ACCEPT line"),
        (good, {"number": 10**6}, "beyond its credit"),
        (good, {"options": peer.PIECE, "offset": 5}, "outside its product"),
        (good, {"raw_size": 2**40}, "compressed"),
        (good, {"extra": struct.pack("<HH", 0x8900, 0)}, "later version"),
    ]:
        sender = pusher(hub)
        sender.send(peer.PARCEL, body, **{"number": 1, "position": peer.position(1), **fields})
        assert reason in sender.wait_for(peer.BYE)["text"]
    assert hub.ids() == []


def test_costly_patterns_and_garbage_are_refused(hub):
    for pattern in "(a)\\1", "((a{200}){200}){200}", "x" * 2000, "(":
        assert hub.peer().hello(peer.SUBSCRIBE, pattern=pattern)["type"] == peer.BYE
    babbler = hub.peer()
    babbler.send_frame(noise(100))
    assert "not in pqrelay's protocol" in babbler.receive()["text"]


def test_a_frame_too_large_or_a_message_without_end_loses_its_connection(hub):
    sender = pusher(hub)
    sender.socket.sendall(struct.pack(">BQ", 2, 2**21))
    sender.wait_for_close()

    sender = pusher(hub)
    with pytest.raises(ConnectionError):
        for _ in range(200_000):
            sender.send_frame(bytes(10_000), flags=1)


def test_streams_are_limited_and_need_the_token(hub):
    first = hub.peer()
    token = first.hello(peer.SUBSCRIBE, capabilities=2)["token"]

    def join(token, **how):
        stream = hub.peer(**how)
        stream.send(peer.JOIN, token=token)
        return stream.receive()["type"]

    assert join(noise(16)) == join(token, source="127.0.0.2") == peer.BYE
    assert [join(token) for _ in range(64)] == [peer.JOIN] * 63 + [peer.BYE]


def test_one_host_cannot_take_every_session(hub, site):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 400:
        pytest.skip("needs 400 descriptors")
    answers = [hub.peer(source="127.0.0.2").hello(peer.SUBSCRIBE, options=8) for _ in range(257)]
    assert [answer["type"] for answer in answers] == [peer.WELCOME] * 256 + [peer.BYE]
    assert "256 sessions at most" in answers[-1]["text"]
    site.run("notify", hub.at, "--once")


def test_a_subscriber_that_stops_reading_blocks_no_insert(site):
    a = upstream(site, queue="size=64M max-product=60M")
    fill("p", 50, 1_000_000, a)
    with contextlib.closing(Peer(a.port)) as reader:
        reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        reader.hello(peer.SUBSCRIBE, credit=2**40, timeout=3600 * 10**6)
        taken = 0
        while taken < 20_000_000:
            parcel = reader.wait_for(peer.PARCEL)
            reader.send(peer.ACK, consumed=parcel["number"])
            taken += len(parcel["body"])
        a.insert("needs-nearly-all", bytes(60_000_000))
    assert a.ids()[-1] == "needs-nearly-all"
