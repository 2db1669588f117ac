"""The mirror's protocol, as a second implementation and release 1 meet it."""

import struct

from archives import storing, write
from harness import SOURCE, tree
from peer import BYE, MALFORMED, PARCEL, PIECE, RECEIPTS, Peer

MIRROR, FETCH = 6, 3
ENTRY, DATA, DONE, GONE = range(1, 5)


def peer_of_archive(site):
    port = site.port()
    relay = storing(site, f"\nLISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 archive=yes")
    write(relay.archive / "a", b"alpha", 1000)
    site.run("audit", relay.config, "--adopt")
    write(relay.archive / "unlisted", b"alpha", 1000)
    relay.start()
    return Peer(port)


def stored_heads():
    for message in (SOURCE / "test/formats/wire-mirror-1.txt").read_text().split("\n\n")[1:]:
        yield bytes.fromhex("".join(x[5:] for x in message.splitlines() if x.startswith("head ")))


def replies(peer):
    """The kinds and bodies in the next block."""
    while not (parcel := peer.wait_for(PARCEL))["body"]:
        pass
    assert not parcel.get("options", 0) & PIECE
    (size,) = struct.unpack_from("<Q", parcel["body"], 24)
    block, found = parcel["body"][8 + 112 + len("replies") :][:size], []
    while block:
        kind, size = struct.unpack_from("<BI", block)
        found.append((kind, block[5 : 5 + size]))
        block = block[5 + size :]
    return found


def test_the_stored_requests_are_answered(site):
    peer = peer_of_archive(site)
    for head in stored_heads():
        peer.send_frame(head)
    found = replies(peer)
    assert [kind for kind, _ in found] == [DONE, ENTRY, DONE, ENTRY, DATA, DONE]
    assert (found[1][1][108:110], found[4][1]) == (b"a\0", b"pha")
    peer.close()


def test_no_id_reaches_beyond_the_catalogue_and_a_malformed_request_ends_the_session(site):
    peer = peer_of_archive(site)
    peer.hello(MIRROR, credit=2**20)
    ids = (b"unlisted", b"../relay.conf", bytes(site.folder / "relay/relay.conf"), b"./a", b"")
    asked = b"".join(struct.pack("<BBQQ", FETCH, 0, 0, 0) + name + b"\0\0" for name in ids)
    peer.send(RECEIPTS, number=1, entries=asked)
    assert replies(peer) == [(GONE, b"\0")] * len(ids)
    peer.send(RECEIPTS, number=2, entries=asked[:-1])
    assert peer.wait_for(BYE)["cause"] == MALFORMED
    peer.close()


def test_release_1_refuses_clearly(site, release_1):
    at = f"127.0.0.1:{site.port()}"
    site.relay("old", f"LISTEN {at}\nALLOW ANY 127.0.0.1", program=release_1 / "pqrelay").start()
    centre = storing(site)
    assert "upgrade it" in site.run("mirror", centre.config, at, status=1).stderr
    assert not tree(centre.archive)
