"""Edits, reloads and restarts at random: each held product ends as a delivery or a gap."""

import os
import random

import pytest
from harness import tree, until
from links import upstream

FEEDS = ("a.x", "a.y", "a.z")
PATTERNS = ("[pq]", "p", "q")  # on an id's first letter
SEEDS = range(int(os.environ.get("PQRELAY_HOLD_SEEDS", "3")))


def selects(lines, feed, name):
    return any(feed in feeds and name[0] in pattern for feeds, pattern in lines)


class Chain:
    """An upstream that holds for a subscriber, which files what it gets.

    A product is held for the subscriber if both ends selected it when it was inserted, and for the
    archive if it reached the subscriber and the STORE had selected it all along. Ids that start
    with "end" are always selected, and show that all before them is through.
    """

    def __init__(self, site, seed):
        self.site, self.dice = site, random.Random(seed)
        self.archive = site.folder / "archive"
        self.archive.mkdir()
        self.allows = self.request = self.store = [(FEEDS, "[pq]")]
        self.options = ""
        self.a = upstream(site, queue="size=1M")
        self.b = site.relay("b")
        self.serial = 0
        self.apply(self.a)
        self.apply(self.b)
        self.settle()

    def selection(self):
        return self.dice.sample(FEEDS, self.dice.randint(1, 3)), self.dice.choice(PATTERNS)

    def lines(self, relay):
        def words(line):
            return "|".join((*line[0], "end.mark")), f'"^({line[1]}|end)"'

        if relay is self.a:
            allow = "ALLOW {} 127.0.0.1 {} hold-for=b\n"
            return self.a.head + "".join(allow.format(*words(line)) for line in self.allows)
        request, store = (" ".join(words(lines[0])) for lines in (self.request, self.store))
        return f"REQUEST {request} {self.a.at} {self.options}\nSTORE {store} {self.archive}"

    def running(self, relay):
        return relay.process and relay.process.poll() is None

    def apply(self, relay):
        if self.running(relay) and self.dice.random() < 0.5:
            before = relay.log().count("reloaded ")
            relay.reload(self.lines(relay))
            until(lambda: relay.log().count("reloaded ") > before, "the reload")
        else:
            self.halt(relay)
            relay.configure(self.lines(relay))

    def halt(self, relay):
        if self.running(relay):
            self.dice.choice((relay.stop, relay.kill))()

    def settle(self):
        """Runs both until all is filed, and so both ends have today's selections."""
        for relay in self.a, self.b:
            if not self.running(relay):
                relay.start()
        for _ in range(2):  # the second comes by workers that have seen the last reload
            self.serial += 1
            mark = f"end{self.serial}"
            self.a.insert(mark, b"x", "-f", "end.mark")
            until((self.archive / mark).exists, mark)

    def insert(self):
        """Returns the ids that are held for the subscriber."""
        held = set()
        for _ in range(6):
            self.serial += 1
            feed, name = self.dice.choice(FEEDS), f"{self.dice.choice('pq')}{self.serial}"
            self.a.insert(name, b"x", "-f", feed)
            if selects(self.allows, feed, name) and selects(self.request, feed, name):
                held.add(name)
        return held

    def flood(self):
        """Evicts all that the upstream has, with products that nothing holds."""
        for _ in range(4):
            self.serial += 1
            self.a.insert(f"flood{self.serial}", bytes(300_000), "-f", "other.feed")

    def edit(self):
        what = self.dice.choice(("allows", "request", "store", "options"))
        if what == "options":
            self.options = self.dice.choice(("", "from=now", "name=b", "name=b from=now"))
        else:
            count = self.dice.randint(1, 3) if what == "allows" else 1
            setattr(self, what, [self.selection() for _ in range(count)])
        self.apply(self.a if what == "allows" else self.b)

    def round(self):
        """From a settled state: an outage, products, and edits that may strand them."""
        gaps = {relay: {gap["id"] for gap in relay.gaps()} for relay in (self.a, self.b)}
        for relay in self.dice.sample((self.a, self.b), self.dice.randint(0, 2)):
            self.halt(relay)
        if self.running(self.a) and self.dice.random() < 0.5:
            self.flood()
        unmounted = self.archive.rename(self.site.folder / "unmounted")
        for_subscriber, for_archive, stores = self.insert(), set(), []
        for _ in range(self.dice.randint(1, 3)):
            stores.append(self.store)
            for_archive |= {
                product["id"]
                for product in self.b.products()
                if product["id"] in for_subscriber
                and all(selects(store, product["feed"], product["id"]) for store in stores)
            }
            self.edit()
            relay = self.dice.choice((self.a, self.b))
            if not self.running(relay) and self.dice.random() < 0.5:
                relay.start()
        unmounted.rename(self.archive)
        self.settle()

        def lost(relay, who):
            new = [gap for gap in relay.gaps() if gap["id"] not in gaps[relay]]
            return sum(gap["count"] for gap in new if gap["who"].startswith(who))

        assert len(for_subscriber - set(self.b.ids())) <= lost(self.a, "subscriber")
        assert len(for_archive - set(tree(self.archive))) <= lost(self.b, "store")


@pytest.mark.parametrize("seed", SEEDS)
def test_each_held_product_is_delivered_or_in_a_gap(site, seed):
    chain = Chain(site, seed)
    for _ in range(5):
        chain.round()
