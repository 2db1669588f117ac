"""SEND and the commands that push, against a scripted LDM; and both roles against each other."""

import hashlib
import time
from datetime import datetime

import pytest
from harness import BUILD, PATIENCE, tree, until
from ldm_peer import (
    END,
    EXP,
    HDS,
    HIYA,
    NULLPROC,
    OK,
    PRIMARY,
    RECLASS,
    ZERO,
    Upstream,
    product_class,
    record,
    words,
)
from ldm_receiving import Intake, ago, connect, fresh, noise, read_class, read_info, reasons
from watching import ARCHIVE, problems, put, watching


@pytest.fixture
def ldm(site):
    return Upstream(site)


def welcome(ldm, specs=None, max_hereis=PRIMARY, declines=()):
    """The next push. Its .offer is the class that came."""
    link = ldm.accept()
    xid, procedure, call = link.read_call()
    assert procedure == HIYA
    verdict = words(RECLASS) + product_class(specs) if specs else words(OK)
    link.reply(xid, verdict + words(max_hereis))
    intake = Intake(link, declines)
    intake.offer = read_class(call)
    return intake


def held(relay):
    (hold,) = relay.status()["holds"]
    return hold["products"]


def test_a_product_is_held_until_a_later_nullproc_is_answered(ldm):
    line = f'SEND EXP|mwa.* ".*" {ldm.host} protocol=ldm ldm-feed=HDS'
    relay = ldm.site.relay("up", line).start()
    relay.insert("small", b"12345")
    relay.insert("dotted", noise(300001), "-f", "mwa.raw")
    ldm.accept().refuse(0)
    relay.wait_for_log("no ALLOW or ACCEPT line there")

    first = welcome(ldm, max_hereis=5)
    assert first.offer == (ZERO, END, [(EXP | HDS, ".*")])
    small, dotted = first.backlog(answer=False)
    assert (small.content, dotted.content, dotted.feed) == (b"12345", noise(300001), HDS)
    assert [p.signature.hex() for p in (small, dotted)] == [
        p["signature"] for p in relay.products()
    ]
    assert first.offered == ["dotted"] and held(relay) == 2
    first.link.close()

    second = welcome(ldm)
    assert second.through("dotted") == ["small", "dotted"]
    until(lambda: held(relay) == 0)
    relay.kill()
    relay.start().insert("next")
    assert welcome(ldm).through("next") == ["next"]
    until(lambda: relay.status()["links"][0]["products"] == 1)
    assert relay.status()["healthy"] and reasons(relay) == []


def test_what_an_ldm_will_not_take_is_a_gap(ldm):
    port = ldm.site.port()
    lines = f"""SEND ANY ".*" {ldm.host} protocol=ldm
        LISTEN 127.0.0.1:{port} protocol=ldm
        ACCEPT ANY ".*" 127.0.0.1"""
    relay = ldm.site.relay("up", lines).start()
    source = connect(ldm.site, port)
    source.ask(HIYA, product_class([(EXP, ".*")]))
    ages = {"ok old": 7200, "ok as old": 7100, "ok too old": 9000, "no": 0, "ok new": 0}
    source.here_is(*(fresh(name, created=ago(age)) for name, age in ages.items()))
    source.flush()
    relay.insert("ok dotted", b"x", "-f", "mwa.raw")

    intake = welcome(ldm, [(EXP, "^ok")], declines=["ok too old"])
    assert intake.through("ok new") == ["ok old", "ok as old", "ok new"]
    assert intake.offered == ["ok old", "ok too old"]
    until(lambda: reasons(relay) == [("refused", 2), ("unfit", 1)] and held(relay) == 0)
    intake.link.socket.sendall(record(words(intake.last_xid, 1, 0, 0, 0, 4)))
    until(lambda: ("refused", 3) in reasons(relay))

    intake.link.close()
    welcome(ldm, [(EXP, "(")])
    relay.wait_for_log("its ACCEPT lines cannot be used")


def test_an_ldm_is_no_proof_for_remove_and_its_silence_is_noticed(ldm):
    line = f'SEND a.b ".*" {ldm.host} protocol=ldm ldm-feed=EXP timeout=1s'
    relay = watching(ldm.site, "remove=0 confirm=next-hop", line).start()
    intake = welcome(ldm)
    put(relay, "file")
    assert [product.id for product in intake.backlog(answer=False)] == ["file"]
    assert welcome(ldm).through("file") == ["file"]
    assert "neither read nor answered" in relay.log()
    relay.wait_for_log("file is not removed")
    assert list(tree(relay.out)) == ["file"]
    assert "remove= will take nothing" in ldm.site.run("check", relay.config).stderr


def test_a_file_that_the_ldm_has_not_had_is_not_removed(ldm):
    line = f'{ARCHIVE}\nSEND a.b ".*" {ldm.host} protocol=ldm ldm-feed=EXP'
    relay = watching(ldm.site, "remove=0 split=64k", line).start()
    intake = welcome(ldm, [(EXP, "^ok")])
    put(relay, "unaccepted")
    relay.wait_for_log("unaccepted is not removed")
    assert "at that LDM" in until(lambda: problems(relay, "gap"))[0]["remedy"]
    put(relay, "ok cut", noise(200000))
    relay.wait_for_log("ok cut is not removed")
    put(relay, "ok")
    assert intake.through("ok") == ["ok"]
    until(lambda: sorted(tree(relay.out)) == ["ok cut", "unaccepted"])
    assert reasons(relay) == [("refused", 1), ("unfit", 1)]


def test_what_is_too_big_for_the_ldms_queue_is_a_gap_and_a_duplicate_is_none(ldm):
    relay = ldm.site.relay("up", f'SEND EXP ".*" {ldm.host} protocol=ldm').start()
    sizes = {"fits": 100, "smaller": 90, "known": 150, "as big": 150, "too big": 300, "last": 1}
    for name, size in sizes.items():
        relay.insert(name, bytes(size * 1000))
    intake = welcome(ldm, declines=["known"])
    intake.room = 200_000
    assert intake.through("last") == ["fits", "smaller", "as big", "last"]
    assert intake.offered == ["fits", "known", "too big"]
    until(lambda: reasons(relay) == [("refused", 1)])
    assert '"too big": it is too big for that LDM\'s queue' in relay.log()


def test_an_offer_that_keeps_failing_is_a_gap_and_does_not_block_the_rest(ldm):
    """An LDM fails, and hangs up, on a product that would fit but for its description."""
    relay = ldm.site.relay("up", "").start()
    for name, size in (("brim", 100_000), ("brim too", 100_000), ("last", 1)):
        relay.insert(name, bytes(size))
    began = time.monotonic()
    relay.reload(f'SEND EXP ".*" {ldm.host} protocol=ldm timeout=1s')
    while True:
        intake = welcome(ldm)
        xid, _, call = intake.link.read_call()
        product, size = read_info(call)
        if size == 1:
            break
        assert product.id == "brim" and time.monotonic() - began < PATIENCE
        last_failed = time.time()
        intake.link.socket.sendall(record(words(xid, 1, 0, 0, 0, 5)))
    assert time.monotonic() - began >= 1
    intake.link.reply(xid, words(OK))
    xid, _, call = intake.link.read_call()
    assert read_info(call)[1] == 1
    intake.link.reply(xid, words(OK))
    assert intake.through("last") == ["last"]
    until(lambda: reasons(relay) == [("refused", 2)] and held(relay) == 0)
    logged = datetime.strptime(relay.gaps()[0]["logged"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert logged.timestamp() >= last_failed


def test_send_and_ldmsend_say_what_did_not_go(ldm):
    site = ldm.site
    files = {
        "ok": noise(1500001),
        "ok known": noise(9),
        "no": b"1",
        "ok" * 100 + "/" + "x" * 99: b"2",
    }
    for name, content in files.items():
        (site.folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / "in" / name).write_bytes(content)
    with (site.folder / "out").open("w+") as out:
        send = site.spawn("send", "--protocol", "ldm", ldm.host, "in", stdout=out, stderr=out)
        intake, got = welcome(ldm, [(EXP, "^ok")], 0, ["ok known"]), []
        while len(intake.offered) < 2:
            got += intake.backlog()
        assert send.wait(PATIENCE) == 1 and [(p.id, p.content) for p in got] == [
            ("ok", files["ok"])
        ]
    told = (site.folder / "out").read_text()
    assert "1 sent, 1 already there, 2 failed" in told and "longer than 255" in told
    done = site.run("send", "--protocol", "ldm", "-f", "a.b", ldm.host, "in", status=1)
    assert "LDM has no feed such as a.b" in done.stderr

    (site.folder / "in/empty").touch()
    flags = ("-h", ldm.host, "-s", "7", "in/empty", "in/no")
    ldmsend = site.spawn(*flags, program=BUILD / "ldm/ldmsend")
    ldm.answer_ping()
    intake = welcome(ldm)
    (product,) = intake.backlog(answer=False)
    assert (product.number, product.signature) == (8, hashlib.md5(b"1").digest())
    assert intake.calls[-1] == NULLPROC and ldmsend.poll() is None
    intake.link.reply(intake.unanswered)
    assert ldmsend.wait(PATIENCE) == 3


def test_pqsend_pushes_a_queue_and_goes_on_after_a_break(ldm):
    site, pqsend = ldm.site, BUILD / "ldm/pqsend"
    source = site.relay("source")
    site.run("create", "-q", source.queue, "--size", "4M")
    for name, feed in (("a", "EXP"), ("b", "HDS"), ("c", "a.b")):
        source.insert(name, b"x", "-f", feed)
    flags = ("-q", source.queue, "-h", ldm.host)
    once = site.spawn(*flags, "-i", "0", program=pqsend)
    assert welcome(ldm).through("b") == ["a", "b"] and once.wait(PATIENCE) == 0

    following = site.spawn(*flags, "-f", "EXP", program=pqsend)
    intake = welcome(ldm)
    assert intake.through("a") == ["a"]
    source.insert("d")
    assert [product.id for product in intake.backlog(answer=False)] == ["d"]
    intake.link.close()
    assert welcome(ldm).through("d") == ["d"]
    following.terminate()
    assert following.wait(PATIENCE) == 7
    site.run(*flags, "-o", "7200", program=pqsend, status=6)
    site.run(
        "-q", source.queue, "-h", f"127.0.0.1:{site.port()}", "-T", "0", program=pqsend, status=4
    )
    assert reasons(source) == []
    once = site.spawn(*flags, "-i", "0", program=pqsend)
    assert welcome(ldm, [(HDS, ".*")]).through("b") == ["b"] and once.wait(PATIENCE) == 3


def test_relays_in_both_roles_lose_nothing_and_keep_to_a_rate(site):
    host = f"127.0.0.1:{site.port()}"
    hub = site.relay(
        "hub",
        f"""LISTEN {host} protocol=ldm
        ACCEPT EXP ".*" 127.0.0.1
        ALLOW EXP 127.0.0.1""",
    ).start()
    source = site.relay("source", f'SEND EXP ".*" {host} protocol=ldm rate=4MB')
    centre = site.relay("centre", f'REQUEST ANY ".*" {host} protocol=ldm').start()
    (site.folder / "in").mkdir()
    for size in (*range(200), 66240, 1000001, 1000002):
        (site.folder / f"in/{size}").write_bytes(noise(size))
    site.run("create", "-q", source.queue, "--size", "16M")
    site.run("insert", "-q", source.queue, "in")
    began = time.monotonic()
    source.start()
    until(lambda: held(source) == 0)
    assert time.monotonic() - began > 0.4
    until(lambda: len(centre.ids()) == 203)
    centre.kill()
    source.insert("after the break")
    until(lambda: len(hub.ids()) == 204)
    centre.start()
    until(lambda: len(centre.ids()) == 204)

    def described(relay):
        keys = ("id", "feed", "created", "number", "signature", "digest")
        return [[product[key] for key in keys] for product in relay.products()]

    assert described(centre) == described(source)
    assert all(reasons(relay) == [] for relay in (source, hub, centre))
