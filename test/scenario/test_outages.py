"""Links heal: cuts, kills, silence, names, and redundant upstreams."""

import signal
import socket
from types import SimpleNamespace

import pytest
from harness import SOURCE, tree, until
from links import (
    content,
    fill,
    held_bytes,
    links,
    make_files,
    noise,
    proxy_to,
    subscriber,
    upstream,
    wait_for_id,
    wait_for_link,
)
from mocks import preloading

LARGE = 12_000_000


@pytest.mark.parametrize("fault", ["cut", "upstream killed", "subscriber killed"])
def test_a_large_product_resumes_where_it_stopped(site, fault):
    a = upstream(site, queue="size=32M")
    a.insert("large", noise(LARGE))
    proxy = proxy_to(site, a)
    proxy.stall_at = LARGE * 2 // 3
    archive = site.folder / "archive"
    archive.mkdir()
    lines = f'REQUEST ANY ".*" {proxy.at} streams=1\nSTORE ANY ".*" {archive}'
    b = site.relay("b", lines, queue="size=32M").start()
    until(lambda: proxy.is_stalled() and links(b)[0]["bytes"] > LARGE / 2, "half of it")
    victim = {"upstream killed": a, "subscriber killed": b}.get(fault)
    if victim:
        victim.kill()
    assert tree(archive) == {}
    proxy.cut()
    if victim:
        victim.start()
    until((archive / "large").exists)
    assert (archive / "large").read_bytes() == noise(LARGE)
    assert list(tree(archive)) == ["large"]
    assert proxy.downstream < LARGE * 1.3


@pytest.mark.parametrize("size", [20_000, 3_000_000])
def test_bytes_damaged_on_the_way_are_fetched_again(site, size):
    a = upstream(site)
    sent = fill("p", 3, size, a)
    proxy = proxy_to(site, a)
    proxy.damage_at = size * 3 // 2
    b = subscriber(site, proxy, request="streams=1").start()
    wait_for_id(b, sent[-1])
    assert "failed its checksum" in b.log()
    assert (b.ids(), b.gaps()) == (sent, [])
    assert content(b, sent[1]) == content(a, sent[1])


def test_a_connection_dropped_in_silence_is_replaced(site):
    a = upstream(site, allow="hold-for=b")
    proxy = proxy_to(site, a)
    b = subscriber(site, proxy, request="timeout=500ms").start()
    wait_for_link(b, state="up")
    proxy.forget()
    a.insert("p")
    wait_for_id(b, "p")
    assert "nothing heard" in b.log()


def test_ipv6(site):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6")
    port = site.port()
    a = site.relay("a", f"LISTEN [::1]:{port}\nALLOW ANY ::1").start()
    a.insert("p")
    wait_for_id(subscriber(site, SimpleNamespace(at=f"[::1]:{port}")).start(), "p")
    wait_for_link(a, peer="::1")


@pytest.fixture
def resolver(site):
    """Names that end in .test resolve as files in .names say, for processes given .environment."""
    names = site.folder / "names"
    names.mkdir()
    preloaded = preloading(site, (SOURCE / "test/scenario/resolver.c").read_text())
    return SimpleNamespace(names=names, environment=preloaded | {"TEST_NAMES": names})


def test_a_name_that_fails_and_then_moves_is_followed(site, resolver):
    port = site.port()
    a = site.relay("a", f"LISTEN 127.0.0.2:{port}\nALLOW ANY 127.0.0.0/8").start()
    healthy = upstream(site, "healthy")
    b = subscriber(site, SimpleNamespace(at=f"a.test:{port}"), healthy)
    b.start(env=resolver.environment)
    b.wait_for_log("cannot resolve a.test")
    assert "cannot resolve" in wait_for_link(b, peer=f"a.test:{port}", state="down")["last_error"]
    healthy.insert("meanwhile")
    wait_for_id(b, "meanwhile")

    (resolver.names / "a.test").write_text("127.0.0.2")
    a.insert("found")
    wait_for_id(b, "found")

    (resolver.names / "a.test").write_text("127.0.0.3")
    a.reload(f"LISTEN 127.0.0.3:{port}\nALLOW ANY 127.0.0.0/8")
    a.wait_for_log("listening on 127.0.0.3")
    a.insert("moved")
    wait_for_id(b, "moved")


@pytest.mark.parametrize("leads_to, status", [("127.0.0.1", 0), ("127.0.0.9", 1)])
def test_a_host_is_allowed_by_name_only_if_the_name_leads_back(site, resolver, leads_to, status):
    (resolver.names / "127.0.0.1").write_text("centre.test")
    (resolver.names / "centre.test").write_text(leads_to)
    port = site.port()
    site.relay("a", f"LISTEN 127.0.0.1:{port}\nALLOW ANY centre.test").start(
        env=resolver.environment
    )
    site.run("notify", f"127.0.0.1:{port}", "--once", status=status)


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_of_two_upstreams_one_stands_by_and_takes_over(site, fault):
    pair = [upstream(site, name, queue="size=32M") for name in ("a1", "a2")]
    sent = fill("first", 200, 60_000, *pair)
    b = subscriber(site, *pair, queue="size=32M").start()
    wait_for_id(b, sent[-1])
    for round_number in range(20):  # a link that was late for the backlog has seen no race
        if links(b, state="standby") and links(b, state="up"):
            break
        sent += fill(f"race{round_number}-", 40, 1000, *pair)
        wait_for_id(b, sent[-1])
    assert sum(row["wire_bytes"] for row in links(b)) < 1.3 * 200 * 60_000

    [active] = [relay for relay in pair if links(b, peer=relay.at, state="up")]
    active.kill() if fault == "killed" else active.signal(signal.SIGSTOP)
    sent += fill("second", 50, 60_000, *pair)
    wait_for_id(b, sent[-1])
    active.start() if fault == "killed" else active.signal(signal.SIGCONT)
    sent += fill("third", 50, 60_000, *pair)
    wait_for_id(b, sent[-1])
    assert (b.ids(), b.gaps()) == (sent, [])


def mesh(site, neighbours, allow="", **options):
    ports = {name: site.port() for name in neighbours}
    relays = []
    for name, sources in neighbours.items():
        held = ",".join(other for other in neighbours if name in neighbours[other])
        lines = f"LISTEN 127.0.0.1:{ports[name]}\nALLOW ANY 127.0.0.1 {allow.format(held)}\n"
        lines += "".join(f'REQUEST ANY ".*" 127.0.0.1:{ports[source]}\n' for source in sources)
        relays.append(site.relay(name, lines, **options).start())
    return relays


@pytest.mark.parametrize("shape", [dict(a="c", b="a", c="b"), dict(a="bc", b="ac", c="ab")])
def test_rings_and_meshes_deliver_everything_once_and_go_quiet(site, shape):
    relays = mesh(site, shape, allow="hold-for={}")
    sent = [name for relay in relays for name in fill(relay.name, 60, 5000, relay)]
    for relay in relays:
        until(lambda relay=relay: sorted(relay.ids()) == sent, f"everything at {relay.name}")
    for relay in relays:
        until(lambda relay=relay: not any(hold["bytes"] for hold in relay.status()["holds"]))
        assert relay.stat()["inserted"] == len(sent)


def test_holds_in_a_cycle_do_not_deadlock(site):
    relays = mesh(site, dict(a="b", b="a"), allow="hold-for={}", queue="size=2M")
    folders = [make_files(site, relay.name, 100, 100_000)[0] for relay in relays]
    sources = [site.spawn("insert", "-q", r.queue, f) for r, f in zip(relays, folders, strict=True)]
    until(lambda: all(source.poll() == 0 for source in sources), "both inserts to finish")
    for relay, other in zip(relays, "ba", strict=True):
        until(lambda relay=relay: relay.stat()["inserted"] == 200, f"everything at {relay.name}")
        until(lambda relay=relay, other=other: held_bytes(relay, other) == 0)
        assert relay.gaps() == []
