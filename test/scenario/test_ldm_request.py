"""REQUEST, and the commands that fetch, against a scripted LDM."""

import hashlib
import json
import os
import random
import re
import select
import shutil
import signal
import subprocess
import time
import urllib.request

import pytest
from harness import BUILD, PATIENCE, tree, until
from ldm_peer import (
    ALTERNATE,
    ANY,
    BLKDATA,
    COMINGSOON,
    DONT_SEND,
    END,
    EXP,
    FEEDME,
    HDS,
    HEREIS,
    NOTIFICATION,
    NOTIFYME,
    NULLPROC,
    OK,
    PRIMARY,
    RECLASS,
    ZERO,
    Product,
    Upstream,
    padded,
    product_class,
    record,
    string,
    words,
)


@pytest.fixture
def ldm(site):
    return Upstream(site)


def request(ldm, selection='EXP ".*"', more="", **options):
    lines = f"REQUEST {selection} {ldm.host} protocol=ldm {more}"
    return ldm.site.relay("down", lines, **options).start()


def link_to(relay, host):
    (link,) = (link for link in relay.status()["links"] if link["peer"] == host)
    return link


def reasons(relay):
    return [(gap["reason"], gap["count"]) for gap in relay.gaps()]


def noise(size):
    return random.Random(size).randbytes(size)


def test_a_description_passes_as_ldm_passes_it(ldm):
    port = ldm.site.port()
    relay = request(ldm, 'EXP|HDS "^a"', f"\nHTTP 127.0.0.1:{port}")
    link, asked = ldm.agree()
    assert (asked.procedure, asked.max_hereis, asked.after) == (FEEDME, PRIMARY, None)
    assert (asked.since, asked.until, asked.specs) == (ZERO, END, [(EXP | HDS, "^a")])
    first = Product("a 1", b"12345", HDS, "wx_v_hub", 4000000000, signature=b"not its MD5 sum!")
    link.here_is(first, Product("b"), first, Product("a2", origin="o" * 60), Product("a3", b""))
    link.flush()
    got, long_origin, empty = relay.products()
    assert got["id"] == "a 1" and got["feed"] == "HDS" and got["number"] == 4000000000
    assert got["created"] == "2023-11-14T22:13:20.000005Z" and got["origin"] == "wx_v_127.0.0.1"
    assert got["signature"] == first.signature.hex()
    assert got["digest"] == "sha256:" + hashlib.sha256(b"12345").hexdigest()
    assert (long_origin["origin"], empty["size"]) == ("o" * 60 + "_v_1", 0)
    until(lambda: link_to(relay, ldm.host)["products"] == 3)
    shown = link_to(relay, ldm.host)
    assert (shown["state"], shown["duplicates"], shown["held"]) == ("up", 1, False)
    assert relay.status()["healthy"]

    def is_in_the_metrics():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            return re.search(rf"link_products_total{{.*{ldm.host}.*}} 3\n", page.read().decode())

    until(is_in_the_metrics)


def test_any_size_comes_by_either_call_and_a_hold_loses_none(ldm):
    (ldm.site.folder / "down/archive").mkdir(parents=True)
    relay = request(ldm, more='\nSTORE ANY ".*" archive', queue="size=4M")
    link, _ = ldm.agree()
    sizes = (1, 66240, 300001, 5000001, 9000002)
    pushed = [Product(f"pushed{size}", noise(size)) for size in sizes]
    offered = [Product(f"offered{size}", noise(size + 1)) for size in sizes]
    small = [Product(f"small{number}") for number in range(600)]
    link.here_is(*pushed, *small, fragment=3996)
    assert [link.offer(p, block=max(len(p.content) // 3, 1)) for p in offered] == [OK] * 5
    assert link.offer(small[-1]) == link.offer(Product("empty", b"")) == DONT_SEND
    link.flush()
    sent = {p.id: hashlib.sha256(p.content).hexdigest() for p in (*pushed, *offered, *small)}
    sent["empty"] = hashlib.sha256().hexdigest()
    until(lambda: tree(relay.folder / "archive") == sent)
    assert reasons(relay) == [] and not list(relay.folder.glob(".pqrelay-*"))


def test_a_large_product_comes_although_the_queues_disk_is_full(ldm):
    site, folder = ldm.site, ldm.site.folder / "down"
    folder.mkdir()
    mounted = site.run("-t", "tmpfs", "-o", "size=40M", "x", folder, program="mount", status=None)
    if mounted.returncode:
        pytest.skip("it takes root to mount")
    try:
        relay = request(ldm, queue="size=24M slots=100")
        link, _ = ldm.agree()
        (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free - (5 << 20)))
        content = noise(9000002)
        link.here_is(Product("large", content))
        link.flush()
        until(relay.products)
        assert site.run("cat", "-q", relay.queue).stdout == content and reasons(relay) == []
    finally:
        site.run("--lazy", folder, program="umount")


def test_it_resumes_by_signature_and_a_doubt_is_a_gap(ldm):
    a, b, c, d, e, f = (Product(name) for name in "abcdef")
    began = int(time.time())
    relay = request(ldm, more="from=now")
    link, first = ldm.agree()
    assert began <= first.since[0] <= time.time()
    link.here_is(a)
    link.flush()
    relay.kill()
    relay.start()
    link, asked = ldm.agree()
    assert (asked.since, asked.after) == (first.since, None)
    link.here_is(a, b, c)
    link.socket.sendall(link.call_record(HEREIS, d.info() + padded(d.content))[:-3])
    link.close()

    link, asked = ldm.agree()
    assert (asked.since, asked.after) == (ZERO, b.signature)
    link.here_is(c, d)
    assert link.offer(d) == DONT_SEND
    link.flush()
    assert reasons(relay) == []
    relay.kill()
    relay.start()
    link, asked = ldm.agree()
    assert asked.after == c.signature
    link.here_is(e, f)
    link.flush()
    assert relay.ids() == list("abcdef")
    (gap,) = relay.gaps()
    assert (gap["reason"], gap["where"]) == ("unresumed", "127.0.0.1")
    assert "gap" in [problem["code"] for problem in relay.status()["problems"]]
    link.close()
    assert ldm.agree()[1].after == e.signature


def test_a_reclass_keeps_the_signature_and_a_refusal_is_explained(ldm):
    relay = request(ldm, 'ANY ".*"')
    link, _ = ldm.agree()
    link.here_is(Product("a"), Product("b"))
    link.close()

    link = ldm.accept()
    asked = link.read_subscription()
    assert asked.specs == [(ANY, ".*")]
    link.reply(asked.xid, words(RECLASS) + product_class([(HDS, "(")]))
    asked = link.read_subscription()
    assert (asked.specs, asked.after) == ([(HDS, ".*")], Product("a").signature)
    link.reply(asked.xid, words(RECLASS) + product_class([], until=ZERO))
    relay.wait_for_log("it already sends these feeds to this address")
    ldm.accept().refuse(0)
    until(lambda: "no ALLOW" in link_to(relay, ldm.host)["last_error"])
    assert not relay.status()["healthy"]
    ldm.agree()
    until(lambda: relay.status()["healthy"])


def test_lines_that_an_ldm_would_take_for_one_share_the_feeds(ldm):
    more = f'\nREQUEST EXP ".*" {ldm.host} protocol=ldm\nREQUEST ANY ".*" {ldm.host} protocol=ldm'
    relay = request(ldm, 'EXP|HDS ".*"', more)
    masks = {ldm.agree()[1].specs[0][0] for _ in range(2)}
    assert masks == {EXP | HDS, ANY & ~(EXP | HDS)}
    assert "conf:4: warning: this line is ignored" in ldm.site.run("check", relay.config).stderr


def test_a_bad_product_is_a_gap_and_a_bad_stream_ends_only_its_connection(ldm):
    relay = request(ldm)
    link, _ = ldm.agree()
    nothing = Product("", b"", 0, "", created=ZERO, signature=bytes(16))
    link.here_is(Product("a"), Product("x" * 256), nothing, Product("", b"no id"), Product("b"))
    assert link.ask(COMINGSOON, Product("never").info() + words(5)).word() == OK
    link.here_is(Product("c"))
    link.flush()
    assert reasons(relay) == [("unfit", 1)] * 3
    link.close()

    d = Product("d", b"1234")
    announce = (COMINGSOON, d.info() + words(4))
    for calls in (
        [(HEREIS, d.info()[:-4] + words(0xFFFFFFFF) + b"1234")],
        [announce, (BLKDATA, d.signature + words(0) + string("12345"))],
        [announce, (BLKDATA, bytes(16) + words(0) + string("1234"))],
        [(NOTIFICATION, d.info())],
        [],
    ):
        link, _ = ldm.agree()
        link.here_is(Product("c"))
        link.socket.sendall(b"".join(link.call_record(*c) for c in calls) or record(b"nonsense"))
        while link.read():
            pass
    link, _ = ldm.agree()
    link.here_is(Product("c"), d)
    link.flush()
    assert relay.ids() == list("abcd") and len(relay.gaps()) == 3
    assert "started again" not in relay.log() and not list(relay.folder.glob(".pqrelay-*"))


def test_a_rate_is_kept(ldm):
    request(ldm, more="rate=1MB")
    link, _ = ldm.agree()
    began = time.monotonic()
    link.here_is(Product("a", bytes(400000)))
    link.flush()
    assert time.monotonic() - began > 0.3


def test_a_silent_upstream_is_called_again(ldm):
    relay = request(ldm, more="timeout=1s")
    ldm.agree()
    ldm.agree()
    assert "nothing has come for 1" in relay.log()


def test_a_link_that_was_behind_asks_whether_it_was_overtaken(ldm):
    relay = request(ldm, more="timeout=9s")
    link, _ = ldm.agree()
    link.here_is(Product("a"))

    def falls_behind(*names):
        """The product after which it then asks for notices, and that connection."""
        first = Product(names[0])
        # In one write: however briefly a link is caught up, a new backlog begins there.
        link.socket.sendall(
            link.call_record(NULLPROC)
            + link.call_record(HEREIS, first.info() + padded(first.content))
        )
        assert link.read()
        until(lambda: names[0] in relay.ids())
        relay.signal(signal.SIGSTOP)
        link.here_is(*map(Product, names[1:]))
        time.sleep(0.65)
        relay.signal(signal.SIGCONT)
        link.flush()
        question, asked = ldm.agree()
        assert (asked.procedure, asked.since, asked.specs) == (NOTIFYME, ZERO, [(EXP, ".*")])
        return asked.after, question

    after, question = falls_behind("b", "c", "d")
    assert after == Product("a").signature
    question.flush()
    question.tell(NOTIFICATION, Product("b").info())
    assert question.read() is None
    link.flush()
    assert reasons(relay) == []

    after, question = falls_behind("e", "x", "y", "z")
    assert after == Product("d").signature
    question.tell(NOTIFICATION, Product("x").info())
    until(lambda: reasons(relay) == [("unresumed", None)])
    assert relay.ids() == list("abcdexyz") and link_to(relay, ldm.host)["failures"] == 0


def test_a_link_that_stays_behind_keeps_asking(ldm):
    relay = request(ldm, more="timeout=1500ms")
    link, _ = ldm.agree()
    sent = []

    def next_question():
        while not select.select([ldm.listener], [], [], 0.05)[0]:
            sent.append(Product(f"p{len(sent)}"))
            link.here_is(sent[-1])
        return ldm.accept()

    next_question().refuse(0)
    question = next_question()
    asked = question.read_subscription()
    assert asked.after in [product.signature for product in sent]
    question.reply(asked.xid, words(OK, 1))
    question.tell(NOTIFICATION, sent[-1].info())
    until(lambda: reasons(relay) == [("unresumed", None)])


def test_an_ldm_and_a_pqrelay_stand_by_for_each_other(site, ldm):
    host = f"127.0.0.1:{site.port()}"
    hub = site.relay("hub", f"LISTEN {host}\nALLOW ANY 127.0.0.1").start()
    relay = request(ldm, more=f'\nREQUEST EXP ".*" {host}')

    def insert(products):
        folder = site.folder / products[0].id
        folder.mkdir()
        for product in products:
            (folder / product.id).write_bytes(product.content)
        names = [product.id for product in products]
        site.run("-q", hub.queue, *names, program=BUILD / "ldm/pqinsert", cwd=folder)

    early = [Product(f"early{number}") for number in range(40)]
    insert(early)
    until(lambda: len(relay.ids()) == 40)
    link, asked = ldm.agree()
    link.here_is(*early)
    link, asked = ldm.agree()
    assert (asked.max_hereis, asked.after) == (ALTERNATE, early[-2].signature)
    assert link.offer(early[-1]) == DONT_SEND
    until(lambda: link_to(relay, ldm.host)["state"] == "standby")
    assert relay.status()["healthy"]

    assert link.offer(Product("only here")) == OK
    link, asked = ldm.agree()
    assert (asked.max_hereis, asked.after) == (PRIMARY, early[-1].signature)
    late = [Product(f"late{number}") for number in range(80)]
    link.here_is(Product("only here"), *late)
    link.flush()
    insert(late)
    until(lambda: link_to(relay, host)["state"] == "standby")
    assert link_to(relay, ldm.host)["state"] == "up"
    link.close()
    insert([Product("only there")])
    until(lambda: len(relay.ids()) == 122)
    assert reasons(relay) == [] and link_to(relay, ldm.host)["failures"] == 1


def test_a_rewind_asks_from_that_time(site, ldm):
    relay = request(ldm, more="name=again")
    link, _ = ldm.agree()
    link.here_is(Product("a"), Product("b"))
    link.flush()
    (cursor,) = relay.stat()["cursors"]
    site.run("rewind", relay.config, cursor["name"], "--since", "2020-09-13T12:26:40Z")
    link, asked = ldm.agree()
    assert (asked.since, asked.after) == ((1600000000, 0), None)
    link.here_is(Product("older"), Product("a"), Product("b"))
    link.flush()
    assert relay.ids() == ["a", "b", "older"] and reasons(relay) == []


def test_each_protocol_names_the_other(site, ldm):
    host = f"127.0.0.1:{site.port()}"
    hub = site.relay("hub", f"LISTEN {host}\nALLOW ANY 127.0.0.1").start()
    site.run(host, program=BUILD / "ldm/ldmping")
    site.run("notify", host, "--once")
    assert "LDM" not in hub.log()
    lines = f'REQUEST EXP ".*" {host} protocol=ldm\nREQUEST HDS ".*" {ldm.host}'
    relay = site.relay("down", lines).start()
    ldm.accept()
    ldm.answer_ping()
    until(lambda: "protocol=ldm" in (link_to(relay, ldm.host)["last_error"] or ""))
    until(lambda: "pqrelay's own protocol" in link_to(relay, host)["last_error"])
    relay.wait_for_log("it speaks LDM's protocol")
    hub.wait_for_log("if it is an LDM, it needs a LISTEN line with protocol=ldm")


def test_get_takes_what_an_ldm_has_and_cuts_off_no_other_feed(site, ldm):
    command = ("get", "--protocol", "ldm", ldm.host, "in", "-f", "EXP", "-p", "^a", "--json")
    getting = site.spawn(*command, "--since", "2020-09-13T12:26:40Z", stdout=subprocess.PIPE)
    link, asked = ldm.agree()
    ((feeds, pattern),) = asked.specs
    assert (feeds, asked.since) == (EXP, (1600000000, 0))
    assert pattern.endswith("^|^a")
    products = [Product("a/b"), Product("a-large", noise(5000000))]
    link.flush()  # a pqrelay begins so
    link.here_is(products[0])
    assert link.offer(products[1]) == OK
    link.flush()
    assert json.loads(getting.communicate(timeout=PATIENCE)[0])["fetched"] == 2
    assert getting.returncode == 0
    assert tree(site.folder / "in") == {
        p.id: hashlib.sha256(p.content).hexdigest() for p in products
    }

    getting = site.spawn(*command, stderr=subprocess.PIPE)
    link, _ = ldm.agree()
    link.here_is(Product("a/c"))
    link.close()
    assert b"closed the connection" in getting.communicate(timeout=PATIENCE)[1]
    assert getting.returncode == 1
    assert "LDM's protocol" in site.run(*command, "--compress", status=2).stderr
    assert "only LDM's feeds" in site.run(*command[:5], "-f", "a.b", status=1).stderr


def test_notify_follows_an_ldm_through_an_outage(site, ldm):
    notify = site.spawn("notify", "--protocol", "ldm", ldm.host, "--json", stdout=subprocess.PIPE)
    for names in ("ab", "bc"):
        link, asked = ldm.agree()
        assert (asked.procedure, asked.specs) == (NOTIFYME, [(ANY, ".*")])
        for name in names:
            link.tell(NOTIFICATION, Product(name, number=7).info())
        link.flush()
        link.close()
    told = [json.loads(notify.stdout.readline()) for _ in range(3)]
    assert [each["id"] for each in told] == list("abc") and asked.after == Product("a").signature
    assert (told[0]["origin"], told[0]["number"], told[0]["digest"]) == ("wx.example.org", 7, None)
    notify.terminate()
    assert notify.communicate(timeout=PATIENCE)[0] == b"" and notify.returncode == 0


def test_the_commands_with_ldm_names_find_an_ldm(site, ldm):
    def start(name, *flags):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        where = ("-h", "127.0.0.1", "-P", ldm.port)
        started = site.spawn("-vl-", *where, *flags, program=BUILD / "ldm" / name, **output)
        ldm.answer_ping()
        return started

    ping = start("ldmping")
    ldm.answer_ping()
    assert b"RESPONDING" in ping.communicate(timeout=PATIENCE)[1] and ping.returncode == 0

    notifyme = start("notifyme", "-O")
    ldm.agree()[0].tell(NOTIFICATION, Product("a b", number=7).info())
    assert b"OK" in notifyme.stderr.readline()
    assert notifyme.stderr.readline().endswith(b"221320.000005 EXP 007  a b wx.example.org\n")

    feedme = start("feedme", "-o", "60")
    link, asked = ldm.agree()
    assert 60 <= time.time() - asked.since[0] < 60 + PATIENCE
    link.here_is(Product("first"), Product("second"))
    link.flush()
    assert os.read(feedme.stdout.fileno(), 100) == b"firstsecond"
