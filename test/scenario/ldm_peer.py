"""One end of LDM's protocol, for a test to script. It shares no code with the relay's."""

import hashlib
import socket
import struct
from dataclasses import dataclass, field

from harness import PATIENCE

NULLPROC, HEREIS, FEEDME, HIYA, NOTIFICATION, NOTIFYME, COMINGSOON, BLKDATA = (
    0,
    1,
    4,
    5,
    8,
    9,
    12,
    13,
)
OK, DONT_SEND, RECLASS = 0, 3, 7
PRIMARY, ALTERNATE = 0xFFFFFFFF, 0
HDS, EXP, ANY = 0x4, 0x40000000, 0xFFFFFFFF
ZERO, END = (0, 0), (0x7FFFFFFF, 999999)
LAST = 0x80000000


def words(*numbers):
    return struct.pack(f">{len(numbers)}I", *numbers)


def padded(content):
    return content + bytes(-len(content) % 4)


def string(text):
    text = text.encode() if isinstance(text, str) else text
    return words(len(text)) + padded(text)


def product_class(specs, since=ZERO, until=END):
    return words(*since, *until, len(specs)) + b"".join(words(f) + string(p) for f, p in specs)


def record(body, fragment=1 << 30):
    cuts = [body[at : at + fragment] for at in range(0, len(body), fragment)]
    marks = [0] * (len(cuts) - 1) + [LAST]
    return b"".join(words(mark | len(cut)) + cut for mark, cut in zip(marks, cuts, strict=True))


@dataclass
class Product:
    id: str
    content: bytes = None
    feed: int = EXP
    origin: str = "wx.example.org"
    number: int = 0
    created: tuple = (1700000000, 5)
    signature: bytes = field(default=None, repr=False)

    def __post_init__(self):
        self.content = self.id.encode() if self.content is None else self.content
        self.signature = self.signature or hashlib.md5(self.content).digest()

    def info(self):
        head = words(*self.created) + self.signature + string(self.origin)
        return head + words(self.feed, self.number) + string(self.id) + words(len(self.content))


class Reader:
    def __init__(self, body):
        self.body, self.at = body, 0

    def take(self, size):
        assert self.at + size <= len(self.body)
        start, self.at = self.at, self.at + size + -size % 4
        return self.body[start : start + size]

    def word(self):
        return int.from_bytes(self.take(4), "big")

    def time(self):
        return self.word(), self.word()

    def string(self):
        return self.take(self.word()).decode()


@dataclass
class Subscription:
    xid: int
    procedure: int
    since: tuple
    until: tuple
    specs: list
    max_hereis: int
    after: bytes  # the signature, or None


class Connection:
    def __init__(self, connected):
        self.socket, self.xid = connected, 100
        connected.settimeout(PATIENCE)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = connected.makefile("rb")

    def close(self):
        self.file.close()
        self.socket.close()

    def read(self):
        """The next record; None once the other end has closed."""
        body = b""
        try:
            while len(mark := self.file.read(4)) == 4:
                mark = int.from_bytes(mark, "big")
                body += self.file.read(mark & ~LAST)
                if mark & LAST:
                    return Reader(body)
        except ConnectionResetError:
            pass
        return None

    def read_call(self):
        """Its xid, its procedure, and its arguments."""
        call = self.read()
        xid, *head, _version, procedure = (call.word() for _ in range(6))
        assert head == [0, 2, 300029] and call.take(16) == bytes(16)
        return xid, procedure, call

    def read_subscription(self):
        xid, procedure, call = self.read_call()
        since, until = call.time(), call.time()
        specs = [(call.word(), call.string()) for _ in range(call.word())]
        after = bytes.fromhex(specs.pop()[1].removeprefix("SIG=")) if not specs[-1][0] else None
        max_hereis = call.word() if procedure == FEEDME else None
        assert call.at == len(call.body)
        return Subscription(xid, procedure, since, until, specs, max_hereis, after)

    def reply(self, xid, result=b""):
        self.socket.sendall(record(words(xid, 1, 0, 0, 0, 0) + result))

    def refuse(self, xid):
        self.socket.sendall(record(words(xid, 1, 1, 1, 5)))

    def call_record(self, procedure, arguments=b"", version=6, **cutting):
        self.xid += 1
        head = words(self.xid, 0, 2, 300029, version, procedure, 0, 0, 0, 0)
        return record(head + arguments, **cutting)

    def tell(self, *call, **options):
        self.socket.sendall(self.call_record(*call, **options))

    def ask(self, *call, **options):
        """The result; None if the other end hangs up instead."""
        try:
            self.tell(*call, **options)
        except (BrokenPipeError, ConnectionResetError):
            return None
        reply = self.read()
        assert not reply or reply.take(24) == words(self.xid, 1, 0, 0, 0, 0)
        return reply

    def here_is(self, *products, **options):
        calls = (
            self.call_record(HEREIS, p.info() + padded(p.content), **options) for p in products
        )
        self.socket.sendall(b"".join(calls))

    def offer(self, product, block=1 << 30):
        """Sends it as an alternate does. Returns the reply's code."""
        reply = self.ask(COMINGSOON, product.info() + words(len(product.content)))
        code = reply and reply.word()
        for number, at in enumerate(range(0, len(product.content) if code == OK else 0, block)):
            piece = string(product.content[at : at + block])
            self.tell(BLKDATA, product.signature + words(number) + piece)
        return code

    def flush(self):
        assert self.ask(NULLPROC)


class Upstream:
    """A port at which a test plays an LDM."""

    def __init__(self, site):
        self.port = site.port()
        self.host = f"127.0.0.1:{self.port}"
        self.listener = socket.create_server(("127.0.0.1", self.port))
        self.listener.settimeout(PATIENCE)
        site.claims.append(self.listener)
        self.site = site

    def accept(self):
        self.site.claims.append(Connection(self.listener.accept()[0]))
        return self.site.claims[-1]

    def answer_ping(self):
        link = self.accept()
        xid, procedure, _ = link.read_call()
        assert procedure == NULLPROC
        link.reply(xid)

    def agree(self):
        """The next connection, turned around, and what it asked for."""
        link = self.accept()
        asked = link.read_subscription()
        link.reply(asked.xid, words(OK, 1234))
        return link, asked
