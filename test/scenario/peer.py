"""Stand-ins for the other end of a link, and for the network between two relays.

Peer is a second implementation of doc/protocol.md, which can also misbehave.
"""

import contextlib
import ctypes
import hashlib
import socket
import struct
import threading
import time

from harness import PATIENCE

HELLO, WELCOME, JOIN, PARCEL, ACK, BEAT, BYE, RECEIPTS = range(1, 9)
SUBSCRIBE, PUSH, PING = range(1, 4)
ONE_OFF, HELD, PIECE = 1, 4, 128
MALFORMED, BAD_CHECKSUM = 5, 6
FIELDS = """version capabilities purpose options name: instance= token= feeds: pattern: grant:
    position= since ago until partial= partial_checksum offset max_product credit streams rate
    timeout number turn rtt raw_size description= consumed arrived= durable= skip duplicates
    lag_products lag_bytes lag_age cause text: paths= millicores
    entries= part parts waited""".split()  # text: bytes=
TAGS = {field.rstrip(":="): tag for tag, field in enumerate(FIELDS, 1)}

_xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
_xxh3.restype, _xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]


def checksum(data):
    return struct.pack("<Q", _xxh3(data, len(data)))


def encode(kind, session=7, extra=b"", **fields):
    head = b"USW" + struct.pack("<BQ", kind, session)
    for name, value in sorted(fields.items(), key=lambda field: TAGS[field[0]]):
        if isinstance(value, int):
            value = struct.pack("<Q", value)
        elif isinstance(value, str):
            value = value.encode() + b"\0"
        head += struct.pack("<HH", TAGS[name], len(value)) + value
    return head + extra + checksum(head + extra)


def decode(head):
    assert head[:3] == b"USW" and head[-8:] == checksum(head[:-8])
    message, at = {"type": head[3]}, 12
    while at < len(head) - 8:
        tag, size = struct.unpack_from("<HH", head, at)
        field, value = FIELDS[tag - 1], head[at + 4 : at + 4 + size]
        if field.endswith(":"):
            value = value[:-1].decode()
        elif not field.endswith("="):
            value = int.from_bytes(value, "little")
        message[field.rstrip(":=")] = value
        at += 4 + size
    return message


def position(seq):
    return struct.pack("<16s4Q", b"a stand-in's id.", seq, seq, 0, 0)


def describe(
    product_id, content, feed="test.data", hops=0, attributes=b"", digest=None, signature=None
):
    texts = [product_id.encode(), feed.encode(), b"peer", attributes]
    sealed = struct.pack(
        "<BHHBBQ", 0, len(texts[0]), len(attributes), len(texts[1]), 4, len(content)
    )
    sealed += checksum(content) + struct.pack("<3Q", 10**15, 10**15, 0)
    sealed += signature or hashlib.md5(texts[0]).digest()
    sealed += (digest or hashlib.sha256(content).digest()) + bytes(4)
    sealed += b"".join(text + b"\0" for text in texts)
    return checksum(sealed) + bytes([hops]) + sealed


def record(product_id, content, **described):
    whole = bytes(8) + describe(product_id, content, **described) + content
    return whole + bytes(-len(whole) % 8)


class Peer:
    """One connection of a DEALER socket, in ZMTP 3.0 with no encryption."""

    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.socket.sendall(b"\xff" + bytes(8) + b"\x7f\3\0" + b"NULL".ljust(52, b"\0"))
        self.input.read(64)
        self.send_frame(b"\5READY\x0bSocket-Type\0\0\0\6DEALER", flags=4)
        self.admitted = self.read_frame()[0].startswith(b"\5READY")

    def close(self):
        self.input.close()
        self.socket.close()

    def send_frame(self, data, flags=0):
        self.socket.sendall(struct.pack(">BQ", flags | 2, len(data)) + data)

    def read_frame(self):
        flags = self.input.read(1)
        if not flags:
            raise ConnectionResetError
        size = int.from_bytes(self.input.read(8 if flags[0] & 2 else 1), "big")
        return self.input.read(size), flags[0] & 1

    def send(self, kind, body=None, **fields):
        self.send_frame(encode(kind, **fields), flags=int(body is not None))
        if body is not None:
            self.send_frame(body)

    def receive(self):
        head, more = self.read_frame()
        return decode(head) | {"body": self.read_frame()[0] if more else b""}

    def wait_for(self, kind):
        while (message := self.receive())["type"] != kind:
            assert message["type"] != BYE, message
        return message

    def hello(self, purpose, **fields):
        self.send(HELLO, **{"version": 1, "purpose": purpose, "name": "peer", **fields})
        return self.receive()

    def wait_for_close(self):
        with contextlib.suppress(ConnectionError):
            while self.input.read1():
                pass


class Proxy:
    """Forwards a loopback port to another. It can slow, damage, cut or silently drop traffic."""

    def __init__(self, port, target):
        self.port, self.target = port, target
        self.downstream = 0  # bytes that have come back from the target
        self.rate = None
        self.stall_at = self.damage_at = None  # by that count
        self.sockets, self.dropped = [], set()
        self.listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    near.close()
                    continue
                self.sockets += [near, far]
                for ends in (near, far, False), (far, near, True):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _meddle(self, data):
        start, self.downstream = self.downstream, self.downstream + len(data)
        if self.damage_at is not None and start <= self.damage_at < self.downstream:
            data = bytearray(data)
            data[self.damage_at - start] ^= 0x10
        if self.rate:
            time.sleep(len(data) / self.rate)
        return data

    def is_stalled(self):
        return self.stall_at is not None and self.downstream >= self.stall_at

    def _forward(self, source, sink, downstream):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if downstream and self.is_stalled():
                    self.dropped.add(source)
                if source not in self.dropped:
                    sink.sendall(self._meddle(data) if downstream else data)
        if source not in self.dropped or self.is_stalled():
            self._end([source, sink])

    @staticmethod
    def _end(sockets):
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def forget(self):
        """As a firewall does with idle connections: neither end is told."""
        self.dropped.update(self.sockets)

    def cut(self):
        self.stall_at = None
        self._end(list(self.sockets))

    def close(self):
        self._end([self.listener, *self.sockets])
        for each in self.listener, *self.sockets:
            each.close()
