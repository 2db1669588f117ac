"""A scripted LDM that is sent products: one that subscribes, or one that is pushed to."""

import random
import socket
import time

from ldm_peer import (
    BLKDATA,
    COMINGSOON,
    DONT_SEND,
    FEEDME,
    HEREIS,
    NOTIFICATION,
    NULLPROC,
    OK,
    PRIMARY,
    Connection,
    Product,
    product_class,
    record,
    words,
)


def noise(size):
    return random.Random(size).randbytes(size)


def ago(seconds):
    return int(time.time()) - seconds, 0


def fresh(product_id, content=None, **fields):
    return Product(product_id, content, **{"created": ago(0), **fields})


def reasons(relay):
    return sorted((gap["reason"], gap["count"]) for gap in relay.gaps())


def damage(relay, content):
    at = relay.queue.read_bytes().index(content)
    with relay.queue.open("r+b") as file:
        file.seek(at)
        file.write(b"!")


def read_class(reader):
    return (
        reader.time(),
        reader.time(),
        [(reader.word(), reader.string()) for _ in range(reader.word())],
    )


def read_info(call):
    """The product, without its content, and its size."""
    created, signature, origin = call.time(), call.take(16), call.string()
    feed, number, product_id = call.word(), call.word(), call.string()
    return Product(product_id, b"", feed, origin, number, created, signature), call.word()


def connect(site, port):
    site.claims.append(Connection(socket.create_connection(("127.0.0.1", port))))
    return site.claims[-1]


def subscribe(link, specs, after=None, procedure=FEEDME, mode=PRIMARY, version=6, **times):
    """The reply's code, and the rest of it."""
    specs = [*specs, (0, f"SIG={after.signature.hex()}")] if after else specs
    switch = words(mode) if (procedure, version) == (FEEDME, 6) else b""
    reply = link.ask(procedure, product_class(specs, **times) + switch, version=version)
    return reply.word(), reply


def refusal(link, *call):
    """The words of a reply that is no success, less the xid and the kind."""
    link.tell(*call)
    body = link.read().body
    assert body[:8] == words(link.xid, 1)
    return body[8:]


class Intake:
    """Answers a sender's calls as an LDM does."""

    def __init__(self, link, declines=(), version=6, room=1 << 32):
        self.link, self.declines, self.version, self.room = link, declines, version, room
        self.calls, self.offered = [], []
        self.unanswered = None

    def opened(self):
        """A feed must begin with a NULLPROC."""
        assert self.backlog() == [] and self.calls == [NULLPROC]
        self.calls.clear()
        return self

    def take_offer(self, xid, call):
        product, size = read_info(call)
        again = size == 1 and self.offered[-1:] == [product.id]  # to learn why it was declined
        self.offered += [product.id] * (not again)
        wanted = product.id not in self.declines and size <= self.room
        self.link.reply(xid, words(OK if wanted else DONT_SEND))
        most, blocks, wanted = call.word(), 0, wanted and not again
        while wanted and (len(product.content) < size or not blocks):
            xid, procedure, block = self.link.read_call()
            assert (procedure, block.take(16), block.word()) == (BLKDATA, product.signature, blocks)
            piece = block.take(block.word())
            assert len(piece) == min(most, size - len(product.content))
            product.content += piece
            blocks += 1
            if self.version == 5:
                self.link.reply(xid, words(OK))
        return [product] * wanted

    def backlog(self, answer=True):
        """What comes up to the next NULLPROC."""
        products = []
        while True:
            xid, procedure, call = self.link.read_call()
            self.calls.append(procedure)
            if procedure == NULLPROC:
                self.unanswered = xid
                if answer:
                    self.link.reply(xid)
                return products
            if procedure == COMINGSOON:
                products += self.take_offer(xid, call)
            else:
                product, size = read_info(call)
                products.append(product)
                if procedure == HEREIS:
                    product.content, self.last_xid = call.take(size), xid
                else:  # as notifyme does
                    assert procedure == NOTIFICATION
                    self.link.socket.sendall(record(words(xid, 1, 0, 0, 0, 3)))
            assert call.at == len(call.body)

    def through(self, last_id):
        """The ids of what comes, up to the NULLPROC after that one."""
        ids = []
        while last_id not in ids:
            ids += [product.id for product in self.backlog()]
        return ids
