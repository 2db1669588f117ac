"""Receipts and questions as doc/protocol.md has them, and stand-ins that exchange them."""

import contextlib
import hashlib
import sqlite3
import struct
from typing import NamedTuple

from peer import HELD, PARCEL, PUSH, RECEIPTS, SUBSCRIBE, WELCOME, Peer, position, record

FILED, WITHDRAWN, QUESTION, REASON = range(1, 5)
NOT_ARRIVED, NOT_FILED, ABSENT, TOO_OLD, UNSELECTED, LOST, MISSING, REJECTED = range(1, 9)
CAN_RECEIPTS = 4
FIXED = struct.Struct("<HBBI16s32sqq16sQqI")


class Entry(NamedTuple):
    kind: int
    id: str
    relay: str = "far"
    feed: str = "test.data"
    issued: int = 10**15
    repeats: int = 0
    reason: int = 0
    text: str = ""
    digest: bytes = hashlib.sha256(b"x").digest()
    time: int = 10**15
    archive: bytes = b"an archive's id."
    inode: int = 0

    def encode(self):
        """Its signature is the one that peer.describe() gives."""
        texts = "".join(
            f"{text}\0" for text in (self.id, self.feed, self.relay, self.text)
        ).encode()
        head = FIXED.size + len(texts), self.kind, self.reason, 0
        file = hashlib.md5(self.id.encode()).digest(), self.digest
        rest = self.issued, self.time, self.archive, self.inode, 0, self.repeats
        return FIXED.pack(*head, *file, *rest) + texts


def decode_entries(data):
    while data:
        size, kind, reason, _, _, digest, issued, *rest = FIXED.unpack_from(data)
        time, archive, inode, _, repeats = rest
        name, feed, relay, text = data[FIXED.size : size - 1].decode().split("\0")
        yield Entry(
            kind, name, relay, feed, issued, repeats, reason, text, digest, time, archive, inode
        )
        data = data[size:]


def stored(relay):
    """The entries in a relay's receipt store."""
    try:
        uri = f"file:{relay.queue}.receipts?mode=rw"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as store:
            rows = store.execute("SELECT entry FROM entries ORDER BY mark").fetchall()
    except sqlite3.DatabaseError:
        return []
    return [entry for (row,) in rows for entry in decode_entries(row)]


class Neighbour(Peer):
    """A held link's other end: a source that pushes to a relay, or a subscriber of it."""

    def __init__(self, relay, purpose, mark=0, **hello):
        super().__init__(relay.port)
        relay.site.claims.append(self)
        hello = {"capabilities": CAN_RECEIPTS, **hello}
        if purpose == PUSH:
            hello.setdefault("options", HELD)
        assert self.hello(purpose, **hello)["type"] == WELCOME
        self.sent = self.parcels = self.consumed = self.mark = 0
        self.heard, self.resume = [], None
        self.send(RECEIPTS, since=mark)

    def listen(self):
        message = self.wait_for(RECEIPTS)
        if self.resume is None:
            self.resume = message.get("since", 0)
        self.consumed = message.get("consumed", 0)
        self.heard += decode_entries(message.get("entries", b""))
        if "number" in message:
            self.mark = message["until"]
            self.send(RECEIPTS, consumed=message["number"])

    def offer(self, *entries):
        self.sent += 1
        body = b"".join(entry.encode() for entry in entries)
        self.send(RECEIPTS, number=self.sent, until=self.sent, entries=body)

    def tell(self, *entries):
        """Returns once the relay has stored them."""
        self.offer(*entries)
        while self.consumed < self.sent:
            self.listen()

    def hear(self, **wanted):
        """The first entry like this, with those before it left in .heard."""
        while True:
            for entry in self.heard:
                if wanted.items() <= entry._asdict().items():
                    self.heard.remove(entry)
                    return entry
            self.listen()

    def push(self, name, content=b"x"):
        self.parcels += 1
        self.send(
            PARCEL, record(name, content), number=self.parcels, position=position(self.parcels)
        )


def source_of(relay, **hello):
    return Neighbour(relay, PUSH, **{"name": "source", **hello})


def centre_of(relay, **hello):
    """It gives no credit."""
    return Neighbour(relay, SUBSCRIBE, **{"name": "centre", **hello})
