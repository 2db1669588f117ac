"""LISTEN with LDM's protocol, against scripted LDMs."""

import contextlib
import hashlib
import socket
import time

from harness import tree, until
from ldm_peer import (
    ALTERNATE,
    ANY,
    COMINGSOON,
    END,
    EXP,
    FEEDME,
    HDS,
    HEREIS,
    HIYA,
    NOTIFICATION,
    NOTIFYME,
    NULLPROC,
    OK,
    PRIMARY,
    RECLASS,
    ZERO,
    Product,
    product_class,
    words,
)
from ldm_receiving import (
    Intake,
    ago,
    connect,
    damage,
    fresh,
    noise,
    read_class,
    reasons,
    refusal,
    subscribe,
)
from watching import problems
from web import Web

IS_ALIVE, BADPATTERN, SPARE, IDS = 14, 2, 0x10, 0x8
DENIED = words(1, 1, 5)
ALL = [(EXP, ".*")]


class Hub:
    def __init__(self, site, lines="ALLOW ANY 127.0.0.1", listen="", **options):
        self.site, self.port = site, site.port()
        self.head = f"LISTEN 127.0.0.1:{self.port} protocol=ldm {listen}\n"
        self.relay = site.relay("hub", self.lines(lines), **options).start()

    def lines(self, lines):
        return f'{self.head}{lines}\nACCEPT ANY ".*" 127.0.0.1'

    def connect(self):
        return connect(self.site, self.port)

    def push(self, *products):
        link = self.connect()
        assert link.ask(HIYA, product_class([(ANY, ".*")])).word() == OK
        link.here_is(*products)
        link.flush()
        link.close()

    def feed(self, specs=ALL, declines=(), **request):
        link = self.connect()
        assert subscribe(link, specs, **request)[0] == OK
        return Intake(link, declines, request.get("version", 6))

    def links(self):
        return {link["name"].split(" ", 1)[1]: link for link in self.relay.status()["links"]}


def ids(products):
    return [product.id for product in products]


def test_each_kind_of_subscriber_gets_products_as_ldm_passes_them(site):
    web = Web(site)
    hub = Hub(site, f"ALLOW ANY 127.0.0.1\n{web.line}")
    sent = [
        fresh("a 1", b"12345", feed=HDS | IDS, number=4000000000, signature=b"not its MD5 sum!"),
        fresh("empty", b""),
        *(fresh(f"size {size}", noise(size)) for size in (16384, 66241, 261120, 700001)),
    ]
    hub.push(*sent)
    (origin,) = {product["origin"] for product in hub.relay.products()}
    assert origin.startswith("wx.example.org_v_")
    for product in sent:
        product.origin = origin
    began = time.monotonic()
    primary = hub.feed([(ANY, ".*")])
    alternate = hub.feed([(EXP, ".*"), (HDS, "^a")], ["size 66241"], mode=ALTERNATE)
    notices = hub.feed([(ANY, "^[ae]")], procedure=NOTIFYME)
    old = hub.feed([(ANY, ".*")], version=5)
    nothing = hub.feed([(SPARE, ".*")])
    assert primary.opened() and time.monotonic() - began >= 1

    assert primary.backlog() == sent and primary.offered == ids(sent[-3:])
    assert alternate.opened().backlog() == [p for p in sent if p.id != "size 66241"]
    assert alternate.offered == [p.id for p in sent if p.content]
    assert ids(notices.opened().backlog()) == ["a 1", "empty"]
    assert set(notices.calls) == {NOTIFICATION, NULLPROC}
    assert old.opened().backlog() == sent and set(old.calls) == {COMINGSOON, NULLPROC}
    assert nothing.opened().backlog() == []

    hub.relay.insert("arrives later")
    for intake in (primary, alternate, notices, old):
        assert ids(intake.backlog()) == ["arrives later"]
    until(lambda: hub.links()["EXP|HDS"]["products"] == 6)
    shown = hub.links()["EXP|HDS"]
    assert (shown["state"], shown["duplicates"], shown["held"]) == ("up", 1, False)
    metrics = web.metrics()
    assert [v for k, v in metrics.items() if "link_products" in k and "EXP|HDS" in k] == [6]
    alternate.link.close()
    until(lambda: hub.links()["EXP|HDS"]["state"] == "down")
    assert hub.relay.status()["healthy"] and reasons(hub.relay) == []


def test_allow_lines_decide_and_a_reload_is_followed(site):
    allow = 'ALLOW HDS 127.0.0.1 "^ok" "secret"\nALLOW EXP|mwa.* 127.0.0.1'
    hub = Hub(site, allow, "ldm-feed=SPARE")
    hub.push(*(fresh(name, feed=HDS) for name in ("ok", "no", "ok secret")), fresh("exp"))
    hub.push(fresh("real spare", feed=SPARE))
    hub.relay.insert("dotted", b"x", "-f", "mwa.raw")
    hub.relay.insert("other", b"x", "-f", "ska.raw")

    link = hub.connect()
    assert refusal(link, FEEDME, product_class([(IDS, ".*")]) + words(PRIMARY)) == DENIED
    assert subscribe(link, [(EXP, "(")])[0] == BADPATTERN
    code, reply = subscribe(link, [(ANY, ".*"), (0, "SIG=short")], since=(5, 6))
    assert (code, read_class(reply)) == (RECLASS, ((5, 6), END, [(HDS, ".*")]))
    narrowed = hub.connect()
    assert subscribe(narrowed, [(ANY, ".*")])[0] == RECLASS
    code, reply = subscribe(narrowed, [(HDS, ".*")])
    feed_id = reply.word()
    spare, exp = hub.feed([(SPARE, ".*")]), hub.feed()
    assert ids(Intake(narrowed).opened().backlog()) == ["ok"]
    assert [(p.id, p.feed) for p in spare.opened().backlog()] == [("dotted", SPARE)]
    assert ids(exp.opened().backlog()) == ["exp"]
    alive = [hub.connect().ask(IS_ALIVE, words(n)).word() for n in (feed_id, feed_id - 1)]
    assert alive == [1, 0]

    idle = hub.connect()
    assert idle.ask(NULLPROC)
    hub.relay.reload(hub.lines(allow.replace("HDS", "WMO").replace("|mwa.*", "")))
    assert narrowed.read() is None and spare.link.read() is None
    assert idle.ask(NULLPROC)
    hub.relay.insert("still fed")
    assert ids(exp.backlog()) == ["still fed"] and reasons(hub.relay) == []

    hub.relay.reload(f"{hub.head}ALLOW ANY 192.0.2.1")
    assert exp.link.read() is None
    stranger = hub.connect()
    assert stranger.read().body == words(0, 1) + DENIED and stranger.read() is None


def test_a_feed_starts_after_a_signature_or_at_a_time(site):
    hub = Hub(site, "ALLOW EXP 127.0.0.1")
    a, other, b, c = fresh("a"), fresh("other", feed=HDS), fresh("b"), fresh("c")
    hub.push(fresh("old", created=ago(7200)), a, other, b, c)
    after_a = hub.feed(after=a, since=ago(3600))
    unknown = hub.feed([(EXP, ".")], after=Product("never here"), since=ago(3600))
    only_new = hub.feed([(EXP, "..*")], since=ago(-2))
    only_old = hub.feed([(EXP, "(.*)")], until=ago(3600))
    reclassed = [hub.connect(), hub.connect()]
    for link, last in zip(reclassed, (b, other), strict=True):
        assert subscribe(link, [(ANY, "^.$")], last)[0] == RECLASS
        assert subscribe(link, [(EXP, "^.$")])[0] == OK
    feeds = (after_a, unknown, only_new, only_old, *map(Intake, reclassed))
    got = ["".join(ids(feed.opened().backlog())) for feed in feeds]
    assert got == ["bc", "abc", "", "old", "c", "abc"] and reasons(hub.relay) == []


def test_what_an_ldm_does_not_get_is_a_gap(site):
    hub = Hub(site)
    relay, first = hub.relay, fresh("first")
    hub.push(first, fresh("before its from", created=ago(7200)))
    relay.insert("i" * 256)
    relay.insert("cut", noise(200000), "--split", "64k")
    relay.insert("dotted", b"x", "-f", "mwa.raw")
    relay.insert("damaged", b"to be damaged")
    damage(relay, b"to be damaged")
    relay.insert("last")
    feed = hub.feed(after=first, since=ago(3600)).opened()
    assert ids(feed.backlog()) == ["last"]
    until(lambda: hub.links()["EXP"]["lost"] == 4 and "unfit" in dict(reasons(relay)))
    assert dict(reasons(relay)) == {"damaged": 1, "refused": 1, "unfit": 2}
    assert "longer than 255" in relay.log()

    relay.insert("large", b"also to be damaged" + noise(600000))
    assert ids(feed.backlog()) == ["large"]
    damage(relay, b"also to be damaged")
    again = hub.feed([(EXP, "^large")]).opened()
    again.link.reply(again.link.read_call()[0], words(OK))
    mark = int.from_bytes(again.link.file.read(4), "big") & 0x7FFFFFFF
    assert len(again.link.file.read()) < mark, "a damaged product must not be completed"


def test_status_names_the_protocol_and_suggests_no_hold_for_an_ldm(site):
    hub = Hub(site, queue="size=1M")

    def remedy(code):
        return "".join(problem["remedy"] for problem in problems(hub.relay, code))

    feed = hub.feed().opened()
    assert hub.links()["EXP"]["protocol"] == "ldm"
    assert "127.0.0.1, ldm" in site.run("status", hub.relay.config).out
    feed.link.close()
    until(lambda: hub.links()["EXP"]["state"] == "down")
    hub.push(*(fresh(f"p{number}", noise(300000 + number)) for number in range(5)))
    assert "no hold can be kept" in until(lambda: remedy("overrun"))
    hub.feed().opened()
    assert "time-offset" in until(lambda: remedy("gap"))


def test_a_stalled_or_malformed_peer_harms_only_itself(site):
    hub = Hub(site, queue="size=4M")
    first = fresh("first")
    hub.push(first)
    stalled, mute, good = (
        hub.feed([(EXP, "." * n)], mode=m) for n, m in ((1, PRIMARY), (2, ALTERNATE), (3, PRIMARY))
    )
    stalled.link.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    for feed in (stalled, mute, good):
        feed.opened()
    hub.connect().socket.sendall(words(0xFFFFFFFF, 1, 0))
    for nonsense in (b"GET / HTTP/1.0\r\n\r\n" * 2000, words(0x80000008, 1, 7)):
        link = hub.connect()
        with contextlib.suppress(ConnectionError):
            link.socket.sendall(nonsense)
        assert link.read() is None
    link = hub.connect()
    assert link.ask(NULLPROC, version=5)
    assert refusal(link, 99) == words(0, 0, 0, 3)
    assert refusal(link, FEEDME, words(0, 0, 0, 0, 33)) == words(0, 0, 0, 4)
    assert refusal(link, HEREIS, first.info() + b"first\0\0\0") == words(0, 0, 0, 5)
    assert link.read() is None

    for turn in range(16):
        batch = [fresh(f"p{turn}.{n}", noise(200000 + 5 * turn + n)) for n in range(5)]
        hub.push(*batch)
        assert good.through(batch[-1].id)[-5:] == ids(batch)
    got = stalled.through("p15.4")
    assert got[0] == "first" and len(got) < 81
    ((reason, count),) = reasons(hub.relay)
    assert reason == "evicted" and count >= 81 - len(got)

    mute.link.close()
    until(lambda: hub.links()["EXP .."]["state"] == "down")
    hub.feed([(EXP, "..")], after=first)
    until(lambda: "unresumed" in dict(reasons(hub.relay)))
    assert hub.relay.status()["workers"][0]["restarts"] == 0


def test_get_has_all_of_a_paced_backlog_and_leaves_no_link_behind(site):
    hub = Hub(site, "ALLOW ANY 127.0.0.1 rate=1MB")
    sent = [fresh(f"p{number}", noise(130000 + number)) for number in range(10)]
    hub.push(*sent)
    began = time.monotonic()
    site.run("get", "--protocol", "ldm", f"127.0.0.1:{hub.port}", "copy")
    assert time.monotonic() - began > 2
    assert tree(site.folder / "copy") == {p.id: hashlib.sha256(p.content).hexdigest() for p in sent}
    until(lambda: [link["direction"] for link in hub.links().values()] == ["in"])


def test_a_push_is_cut_down_to_the_accept_lines(site):
    port = site.port()
    head = f"LISTEN 127.0.0.1:{port} protocol=ldm\nALLOW ANY 127.0.0.1\n"
    relay = site.relay(
        "hub", f'{head}ACCEPT HDS "^ok" 127.0.0.1\nACCEPT EXP ".*" 127.0.0.1'
    ).start()
    link = connect(site, port)
    assert refusal(link, HIYA, product_class([(IDS, ".*")])) == DENIED and link.read() is None

    link = connect(site, port)
    reply = link.ask(HIYA, product_class([(ANY, ".*")], since=(7, 8)))
    granted = ((7, 8), END, [(HDS, "^ok"), (EXP, ".*")])
    assert (reply.word(), read_class(reply), reply.word()) == (RECLASS, granted, PRIMARY)
    large = Product("large", noise(300001))
    link.here_is(Product("no", feed=HDS), Product("ok", feed=HDS), Product("ok2", feed=IDS))
    assert link.offer(large) == OK
    link.flush()
    assert relay.ids() == ["ok", "large"]
    assert relay.products()[1]["digest"] == "sha256:" + hashlib.sha256(large.content).hexdigest()

    hasty = connect(site, port)  # as rtstats, which asks for no answer
    reply = hasty.ask(HIYA, product_class(ALL, since=ZERO))
    assert (reply.word(), reply.word()) == (OK, PRIMARY)
    hasty.here_is(Product("report"))
    hasty.close()
    until(lambda: "report" in relay.ids())
    relay.reload(f'{head}ACCEPT EXP ".*" 127.0.0.1')
    assert link.read() is None


def test_a_hold_that_no_subscriber_could_move_is_refused(site):
    lines = "PROTOCOL ldm\nALLOW ANY 127.0.0.1 hold-for=b"
    done = site.run("check", site.relay("hub", lines).config, status=None)
    assert done.returncode and "no hold can be kept for an LDM" in done.out + done.stderr
    site.run("check", site.relay("hub", f"{lines}\nLISTEN * protocol=usw").config)
