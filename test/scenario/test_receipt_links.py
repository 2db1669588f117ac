"""Receipts go up held links and questions down them; relays store them, and answer."""

import contextlib
import hashlib
import sqlite3

import pytest
from harness import SOURCE, until
from links import upstream, wait_for_id, wait_for_link
from peer import BYE, MALFORMED, RECEIPTS, Peer
from receipts import (
    ABSENT,
    FILED,
    MISSING,
    NOT_ARRIVED,
    QUESTION,
    REASON,
    TOO_OLD,
    UNSELECTED,
    WITHDRAWN,
    Entry,
    centre_of,
    source_of,
    stored,
)

ACCEPT = 'ACCEPT test.* ".*" 127.0.0.1\n'
FORMATS = SOURCE / "test/formats"


def make_hub(site, name="hub", holds="centre", lines=""):
    return upstream(site, name, f"hold-for={holds}", "test.*", ACCEPT + lines)


def ask(source, name, issued, **fields):
    source.offer(Entry(QUESTION, name, "source", issued=issued, **fields))


def problems(relay, code):
    (report,) = relay.site.json_lines("status", relay.config, "--json", status=None)
    return [problem for problem in report["problems"] if problem["code"] == code]


def two_hubs(site, push):
    far = make_hub(site, "far")
    if push:
        return upstream(site, "near", lines=f'{ACCEPT}SEND test.* ".*" {far.at}'), far
    near = make_hub(site, "near", holds="far")
    far.stop()
    far.configure(
        f'{far.head}ALLOW test.* 127.0.0.1 hold-for=centre\nREQUEST test.* ".*" {near.at}'
    )
    return near, far.start()


@pytest.mark.parametrize("push", [False, True], ids=["request", "send"])
def test_entries_cross_two_hubs_in_order_through_kills(site, push):
    near, far = two_hubs(site, push)
    centre = centre_of(far)
    receipts = [Entry(FILED, f"night/{number:05}") for number in range(6000)]
    for start in range(0, len(receipts), 300):
        (centre.offer if start % 3000 else centre.tell)(*receipts[start : start + 300])
        if start == 3000:
            near.kill()
    centre.tell(Entry(WITHDRAWN, "last"))
    far.kill()
    far.start()
    source = source_of(near.start())
    source.hear(kind=WITHDRAWN)
    assert source.heard == receipts

    source.close()
    centre = centre_of(far)
    centre.tell(Entry(FILED, "later"))
    assert centre.resume == 21
    source = source_of(near, mark=source.mark)
    source.hear(id="later")
    assert source.heard == []
    ask(source, "night/1", 1)
    assert centre.hear(kind=QUESTION).id == "night/1"


def test_only_the_last_word_is_passed_on_so_a_loop_ends(site):
    one, two = make_hub(site, "one", "two,centre"), make_hub(site, "two", "one")
    for relay, other, holds in ((one, two, "two,centre"), (two, one, "one")):
        relay.reload(
            f"{relay.head}ALLOW test.* 127.0.0.1 hold-for={holds}\n{ACCEPT}"
            f'REQUEST test.* ".*" {other.at}'
        )
        relay.wait_for_log("connected to")
    centre, source = centre_of(one), source_of(two)
    receipt = Entry(FILED, "a")
    for entry in receipt, receipt._replace(kind=WITHDRAWN, issued=receipt.issued + 1):
        centre.tell(entry)
        assert source.hear(id="a") == entry
    centre.tell(receipt)
    for number in range(5):
        centre.tell(Entry(FILED, f"round {number}"))
        source.hear(id=f"round {number}")
    assert source.heard == []


def test_only_a_held_link_is_believed_and_only_about_what_it_carries(site):
    hub = upstream(site, "hub", "hold-for=centre", "test.*", 'ACCEPT ANY ".*" 127.0.0.1')
    strangers = centre_of(hub, name="stranger"), source_of(hub, name="unheld", options=0)
    for stranger in strangers:
        stranger.offer(Entry(FILED, "forged.fits"), Entry(QUESTION, "forged.fits"))
    source, other = source_of(hub), source_of(hub, name="other", feeds="test.other")
    source.tell(Entry(FILED, "wrong way.fits"))
    good = Entry(FILED, "good.fits")
    centre_of(hub, pattern=r"\.fits$").tell(
        Entry(FILED, "a.fits", feed="secret.data"),
        Entry(FILED, "not asked for.txt"),
        Entry(QUESTION, "wrong way.fits"),
        Entry(99, "of a later release.fits"),
        good,
        good._replace(feed="test.other"),
    )
    assert stored(hub) == [good, good._replace(feed="test.other")]
    other.hear(feed="test.other")
    assert other.heard == []


GOOD = Entry(FILED, "a").encode()


@pytest.mark.parametrize(
    "message",
    [
        {"number": 1, "entries": GOOD[:-1]},
        {"number": 1, "entries": GOOD[:-1] + b"!"},
        {"number": 1, "entries": Entry(REASON, "a", text="x" * 512).encode()},
        {"number": 1, "entries": Entry(FILED, "a", feed="Not A Feed").encode()},
        {"number": 1, "entries": Entry(FILED, "a", time=-1).encode()},
        {"number": 1, "entries": GOOD * 400},
        {"number": 2, "entries": GOOD},
        {"consumed": 1},
    ],
)
def test_a_malformed_batch_ends_its_session_and_stores_nothing(site, message):
    hub = make_hub(site)
    centre = centre_of(hub)
    centre.send(RECEIPTS, **message)
    assert centre.wait_for(BYE)["cause"] == MALFORMED
    assert stored(hub) == []


def test_a_locked_store_stops_no_product_and_a_peer_cannot_pass_its_window(site):
    hub = make_hub(site)
    centre, source = centre_of(hub), source_of(hub)
    centre.tell(Entry(FILED, "first"))
    with contextlib.closing(sqlite3.connect(f"{hub.queue}.receipts")) as store:
        store.execute("BEGIN IMMEDIATE")
        for number in range(17):
            centre.offer(Entry(FILED, f"{number}"))
        assert "window" in centre.wait_for(BYE)["text"]
        source.push("a")
        wait_for_id(hub, "a")


def test_a_hub_says_why_a_file_goes_no_further(site):
    hub = make_hub(site)
    source = source_of(hub)
    ask(source, "a.fits", 1)
    assert source.hear(kind=REASON).reason == NOT_ARRIVED
    source.push("a.fits")
    wait_for_id(hub, "a.fits")
    ask(source, "a.fits", 2)
    absent = source.hear(kind=REASON)
    assert (absent.reason, absent.relay) == (ABSENT, "hub") and "centre" in absent.text

    centre = centre_of(hub, pattern=r"\.fits$")
    ask(source, "a.fits", 3)
    assert source.hear(kind=REASON).reason == 0
    ask(source, "b.txt", 4)
    assert source.hear(kind=REASON).reason == UNSELECTED

    centre.close()
    wait_for_link(hub, name="centre", state="down")
    centre_of(hub, capabilities=0)
    with contextlib.closing(sqlite3.connect(f"{hub.queue}.receipts")) as store:
        until(lambda: store.execute("SELECT 1 FROM links WHERE too_old").fetchall())
    ask(source, "a.fits", 5)
    assert source.hear(kind=REASON).reason == TOO_OLD


def test_a_hub_answers_from_its_store_only_while_the_centre_is_away(site):
    hub = make_hub(site)
    source, centre = source_of(hub), centre_of(hub)
    centre.tell(Entry(FILED, "a", "centre"))
    receipt = source.hear(kind=FILED)
    ask(source, "a", 1)
    source.hear(kind=REASON)
    centre.close()
    wait_for_link(hub, name="centre", state="down")
    ask(source, "a", 2, digest=hashlib.sha256(b"other bytes").digest())
    source.hear(kind=REASON)
    assert source.heard == []
    ask(source, "a", 3)
    assert source.hear(kind=FILED) == receipt._replace(repeats=1)


def test_an_archive_vouches_only_for_bytes_that_it_has(site):
    centre = upstream(site, "centre", lines=f'{ACCEPT}STORE test.* ".*" archive')
    archive = centre.folder / "archive"
    archive.mkdir()
    source = source_of(centre)
    for name in "gone", "changed", "kept":
        source.push(name)
    until(
        lambda: (
            any(hold["bytes"] == 0 for hold in centre.status()["holds"])
            and (archive / "kept").exists()
        )
    )
    (archive / "gone").unlink()
    (archive / "changed").write_bytes(b"y")

    ask(source, "kept", 1, digest=hashlib.sha256(b"other bytes").digest())
    for name in "gone", "changed":
        ask(source, name, 1)
        source.hear(kind=WITHDRAWN, id=name)
    for name in "gone", "changed", "kept":
        assert source.hear(kind=REASON, id=name).reason == MISSING
    assert source.heard == []
    ask(source, "kept", 2)
    receipt = source.hear(kind=FILED)
    assert (receipt.relay, receipt.inode) == ("centre", (archive / "kept").stat().st_ino)


@pytest.mark.parametrize("harm", ["removed", "damaged"])
def test_a_lost_store_is_reported_and_begun_anew(site, harm):
    hub = make_hub(site)
    centre = centre_of(hub)
    centre.tell(Entry(FILED, "a"))
    store = hub.folder / "queue.receipts"
    if harm == "removed":
        store.unlink()
    else:
        hub.stop()
        store.write_bytes(b"?" * 8192)
        centre = centre_of(hub.start())
    centre.tell(Entry(FILED, "b"))
    assert source_of(hub).hear(kind=FILED).id == "b"
    assert "receipt store" in hub.log() and "begun anew" in hub.log()
    assert problems(hub, "receipts_lost")
    assert harm == "removed" or centre.resume == 0


@pytest.fixture
def small_disk(site):
    folder = site.folder / "hub"
    folder.mkdir()
    if site.run(
        "-t", "tmpfs", "-o", "size=40M", "tmpfs", folder, program="mount", status=None
    ).returncode:
        pytest.skip("it takes root to mount")
    yield folder
    site.run("--lazy", folder, program="umount", status=None)


def fill_disk(folder):
    with contextlib.suppress(OSError):
        (folder / "filler").write_bytes(bytes(40 << 20))


def test_receipts_wait_for_a_full_disk(site, small_disk):
    hub = make_hub(site)
    centre = centre_of(hub)
    centre.tell(Entry(FILED, "a"))
    fill_disk(small_disk)
    centre.offer(Entry(FILED, "b"))
    (problem,) = until(lambda: problems(hub, "worker_blocked"))
    assert "receipt store" in problem["message"] and "full" in problem["message"]
    (small_disk / "filler").unlink()
    source_of(hub).hear(id="b")
    until(lambda: not problems(hub, "worker_blocked"))


def test_a_source_has_room_for_the_receipts_that_would_free_its_disk(site, small_disk):
    (small_disk / "out").mkdir()
    source = make_hub(site, lines="WATCH test.data out remove=0")
    centre = centre_of(source)
    until((small_disk / "queue.receipts-reserve").exists)
    centre.tell(Entry(FILED, "a"))
    fill_disk(small_disk)
    centre.tell(Entry(FILED, "b"))
    assert [entry.id for entry in stored(source)] == ["a", "b"]


def load_stored_example(hub):
    with contextlib.closing(sqlite3.connect(f"{hub.queue}.receipts")) as store:
        store.executescript((FORMATS / "receipts-1.sql").read_text())


def test_a_stored_example_is_read_whole_until_it_expires(site):
    hub = make_hub(site)
    hub.stop()
    load_stored_example(hub)
    source = source_of(hub.start())
    assert source.hear(kind=REASON).text == "it is held for centre-b, which is not connected"
    assert [(entry.kind, entry.id) for entry in source.heard] == [(FILED, "a"), (WITHDRAWN, "b")]
    centre = centre_of(hub)
    assert centre.hear(kind=QUESTION).id == "c" and centre.resume == 9
    centre.tell(Entry(FILED, "new"))
    assert [entry.id for entry in stored(hub)] == ["new"]


def test_the_recorded_exchange_is_understood(site):
    hub = make_hub(site)
    centre = Peer(hub.port)
    site.claims.append(centre)
    for message in (FORMATS / "wire-receipts-1.txt").read_text().split("\n\n")[1:]:
        lines = (line[5:] for line in message.splitlines() if line.startswith("head "))
        centre.send_frame(bytes.fromhex("".join(lines)))
    source = source_of(hub)
    assert source.hear(kind=REASON).reason == ABSENT
    assert source.heard == [Entry(FILED, "a", inode=12), Entry(WITHDRAWN, "b")]
