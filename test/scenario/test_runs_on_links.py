"""Runs from several upstreams and from bad ones, and what links say about cut files."""

import hashlib

import pytest
from harness import listing, until, worker_of
from links import content, links, noise, subscriber, upstream, wait_for_id, wait_for_link
from peer import ACK, BAD_CHECKSUM, BYE, PARCEL, PUSH, Peer, checksum, position, record
from receipts import ABSENT, NOT_ARRIVED, QUESTION, REASON, Entry, source_of

K, M = 1 << 10, 1 << 20
ACCEPT = 'ACCEPT ANY ".*" 127.0.0.1\n'


def link(name, offset):
    return hashlib.md5(f"{name} {offset}".encode()).hexdigest() if offset else "00" * 16


def segment(name, offset, data, total=0, whole=None, **described):
    """A record of a run cut at 4 bytes. The last is given the `whole` file's content."""
    end = offset + len(data)
    line = (
        f"pqrelay.segment={offset} {total} {link(name, 4)} {link(name, offset)} {link(name, end)}"
    )
    if whole:
        line += f" {checksum(whole).hex()} {hashlib.md5(name.encode()).hexdigest()}"
        line += f" {hashlib.sha256(whole).hexdigest()}"
    reserved = {"attributes": f"{line}\n".encode(), "digest": bytes(32)}
    return record(name, data, signature=bytes.fromhex(link(name, end)), **reserved, **described)


def run_of(name, whole, **described):
    return [
        segment(
            name, at, whole[at : at + 4], 0, whole if at + 4 >= len(whole) else b"", **described
        )
        for at in range(0, len(whole), 4)
    ]


def push(relay, records, name="peer"):
    """Returns the last answer: an ACK of all, or a BYE."""
    peer = Peer(relay.port)
    relay.site.claims.append(peer)
    peer.hello(PUSH, name=name)
    for number, start in enumerate(range(0, len(records), 500), 1):
        body = b"".join(records[start : start + 500])
        peer.send(PARCEL, body, number=number, position=position(number))
        while (answer := peer.receive())["type"] == ACK and answer.get("consumed") != number:
            pass
    return answer


def make_centre(site):
    (site.folder / "centre/archive").mkdir(parents=True)
    centre = upstream(site, "centre", lines=f'{ACCEPT}STORE ANY ".*" archive layout=%id')
    return centre, centre.folder / "archive"


def files_in(archive):
    return [name for name in listing(archive) if not name.startswith(".pqrelay")]


@pytest.mark.parametrize("offset, total", [(1 << 62, 0), (2**64 - 1, 0), (100, 50), (8, 1 << 63)])
def test_a_wild_segment_ends_only_its_session(site, offset, total):
    hub = upstream(site, "hub", lines=ACCEPT)
    answer = push(hub, [segment("wild", offset, b"data", total)])
    assert (answer["type"], answer["cause"]) == (BYE, BAD_CHECKSUM)
    push(hub, run_of("good", b"0123456789"), "other")
    assert set(hub.ids()) == {"good"} and content(hub, "good") == b"0123456789"


@pytest.mark.parametrize("site", ["/dev/shm"], indirect=True)  # each run is synced
def test_runs_that_overlap_or_never_end_harm_only_themselves(site):
    centre, archive = make_centre(site)
    first, *rest = run_of("overlap", b"0123456789")
    bad = [first, segment("overlap", 2, b"XXXX"), rest[-1], segment("far", 1 << 61, b"data")]
    bad += [segment(f"endless{number}", 0, b"data") for number in range(2000)]
    assert push(centre, bad)["type"] == ACK
    push(centre, run_of("good", b"0123456789"), "other")
    until((archive / "good").exists, "the good file")
    assert files_in(archive) == ["good"] and (archive / "good").read_bytes() == b"0123456789"
    assert worker_of(centre, "store")["runs"] < 2000


def test_a_second_upstream_fills_a_hole(site):
    centre, archive = make_centre(site)
    run = run_of("scan", b"0123456789abcdef")
    push(centre, [*run[:1], *run[2:], record("next", b"x")], "first")
    until(lambda: files_in(archive) == ["next"])
    push(centre, run, "second")
    until((archive / "scan").exists, "the file")
    assert (archive / "scan").read_bytes() == b"0123456789abcdef"
    assert centre.stat()["inserted"] == 2


@pytest.mark.parametrize("split", [[], ["--split", "256K"]], ids=["cut here", "cut there"])
def test_one_of_two_upstreams_stands_by_for_a_large_file(site, split):
    sources = [upstream(site, name, queue="size=64M") for name in ("first", "second")]
    (site.folder / "big").write_bytes(noise(24 * M))
    for source in sources:
        site.run("insert", "-q", source.queue, *split, "big")
    request, queue = "from=oldest rate=200Mbit", "size=32M max-product=1M"
    b = subscriber(site, *sources, request=request, queue=queue).start()
    wait_for_link(b, state="standby")
    until(lambda: sum(row["products"] for row in links(b)) == 1, "the file to be counted")
    assert content(b, "big") == noise(24 * M) and len(b.ids()) == 96


def test_a_run_that_has_made_too_many_hops_is_one_gap(site):
    hub = upstream(site, "hub", lines=ACCEPT)
    push(hub, [*run_of("looped", b"0123456789", hops=31), record("next", b"x")])
    b = subscriber(site, hub, request="from=oldest").start()
    wait_for_id(b, "next")
    assert (b.ids(), [gap["count"] for gap in b.gaps()]) == (["next"], [1])


def test_a_reserved_product_that_is_no_file_passes_release_1_by(site, release_1):
    hub = upstream(site, "hub", "hold-for=b", lines=ACCEPT)
    reserved = record("list", b"a\n", attributes=b"pqrelay.other=1\n", digest=bytes(32))
    push(hub, [record("before", b"x"), reserved, record("next", b"x")])
    b = subscriber(site, hub, program=release_1 / "pqrelay").start()
    wait_for_id(b, "next")
    assert (b.ids(), b.gaps(), hub.gaps()) == (["before", "next"], [], [])


def test_a_question_about_a_cut_file_finds_it(site):
    hub = upstream(site, "hub", "hold-for=centre", lines=ACCEPT)
    source, run = source_of(hub), run_of("scan", b"0123456789")
    for issued, (records, reason) in enumerate([(run[:-1], NOT_ARRIVED), (run, ABSENT)], 1):
        push(hub, records, f"peer{issued}")
        source.offer(Entry(QUESTION, "scan", "source", issued=issued))
        assert source.hear(kind=REASON).reason == reason


def test_get_fetches_a_file_that_a_hub_has_cut(site):
    hub = upstream(site, "hub", lines=ACCEPT, queue="size=16M max-product=1M")
    (site.folder / "big").write_bytes(noise(3 * M))
    site.run("send", hub.at, "big")
    site.run("get", hub.at, "got")
    assert (site.folder / "got/big").read_bytes() == noise(3 * M)
