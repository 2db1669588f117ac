"""A held product ends as a delivery or a gap, whatever is edited, and a hold keeps no others."""

import pytest
from harness import PQRELAY, tree, until
from links import fill, held_bytes, subscriber, upstream, wait_for_id, wait_for_link


def holding(relay, *feeds, name="b"):
    return relay.head + "".join(f"ALLOW {feed} 127.0.0.1 hold-for={name}\n" for feed in feeds)


def losses(relay):
    return [(gap["reason"], gap["count"]) for gap in relay.gaps()]


def reload(relay, lines):
    before = relay.log().count("reloaded ")
    relay.reload(lines)
    until(lambda: relay.log().count("reloaded ") > before, "the reload")


def caught_up(a, b):
    a.insert("hello", b"x", "-f", "a.x")
    wait_for_id(b, "hello")
    until(lambda: held_bytes(a, "b") == 0, "the acknowledgement")


def check(site, lines, status):
    done = site.run("check", site.relay("c", lines).config, status=status)
    return done.out + done.stderr


def test_a_subscriber_gets_what_every_line_of_its_hold_selects(site):
    lines = 'ALLOW a.x 127.0.0.1 "^x" hold-for=b\nALLOW a.y 127.0.0.1 "^y" "2" hold-for=b\n'
    a = upstream(site, feeds="a.open", lines=lines + "ALLOW a.z 127.0.0.1 hold-for=other")
    for name, feed in zip("o x1 y1 y2 x2 z x3".split(), "open x y y y z x".split(), strict=True):
        a.insert(name, b"x", "-f", f"a.{feed}")
    b = subscriber(site, a, feeds="a.*", request="hold=yes").start()
    wait_for_id(b, "x3")
    assert b.ids() == ["o", "x1", "y1", "x3"] and losses(a) == []


def test_a_line_of_the_hold_that_does_not_admit_the_subscriber_gives_a_gap(site):
    a = upstream(site, feeds="a.x", allow="hold-for=b", lines="ALLOW a.y 127.0.0.2 hold-for=b")
    fill("y", 3, 10, a, feed="a.y")
    b = subscriber(site, a).start()
    caught_up(a, b)
    a.kill()
    assert b.ids() == ["hello"]
    assert sum(count for reason, count in losses(a) if reason == "refused") == 3


@pytest.mark.parametrize(
    ("first", "later", "hidden"),
    [
        ("a.* 127.0.0.1", "a.x 127.0.0.1", True),
        ('ANY 192.0.2.0/24 "x"', 'EXP 192.0.2.128/25 "y"', True),
        ("ANY *", "EXP one.example.org", True),
        ("ANY one.example.org", "EXP ONE.example.org.", True),
        ("ANY localhost", "EXP ::1", True),
        ("a.x 127.0.0.1", "a.* 127.0.0.1", False),
        ("ANY 192.0.2.0/25", "ANY 192.0.2.0/24", False),
        (f"ANY 127.0.0.1 key={'ab' * 32}", "ANY 127.0.0.1", False),
        ("ANY 127.0.0.1", "EXP 127.0.0.1 hold-for=b", False),
    ],
)
def test_check_warns_of_a_line_that_can_never_decide(site, first, later, hidden):
    assert ("never decide" in check(site, f"ALLOW {first}\nALLOW {later}", 0)) == hidden


def test_two_requests_cannot_share_a_hold(site):
    lines = 'REQUEST a.x ".*" 127.0.0.1:1 hold=yes\nREQUEST a.y ".*" 127.0.0.1:1 hold=yes'
    assert "its own name=" in check(site, lines, 2)
    assert "its own name=" in site.run("run", site.relays[-1].config, status=2).stderr
    check(site, lines + " name=other", 0)


def test_what_is_evicted_while_another_link_has_the_hold_is_a_gap(site):
    a = upstream(site, allow="hold-for=b", queue="size=1M")
    b = subscriber(site, a, feeds="a.x").start()
    caught_up(a, b)
    b.reload(f'REQUEST a.x ".*" {a.at}\nREQUEST a.y ".*" {a.at}')
    b.wait_for_log("in use by another link")
    assert a.gaps() == []
    fill("y", 15, 100_000, a, feed="a.y")
    assert [(gap["reason"], gap["feeds"]) for gap in until(a.gaps)] == [("evicted", "a.y")]


@pytest.mark.parametrize("start", ["now", "1s"])
def test_a_held_link_starts_at_its_hold(site, start):
    a = upstream(site, allow="hold-for=b")
    b = subscriber(site, a, request=f"from={start}").start()
    caught_up(a, b)
    b.stop()
    names = fill("p", 20, 10, a)
    b.configure(f'REQUEST ANY "^[hp]" {a.at} from={start}')
    wait_for_id(b.start(), names[-1])
    assert b.ids() == ["hello", *names] and losses(a) == [] and "another queue" not in a.log()


def test_a_link_that_takes_another_name_gets_what_was_held_under_it(site):
    a = upstream(site, feeds="a.x", allow="hold-for=b", lines="ALLOW a.y 127.0.0.1 hold-for=new")
    b = subscriber(site, a).start()
    a.insert("waiting", b"x", "-f", "a.y")
    caught_up(a, b)
    b.stop()
    b.config.write_text(b.config.read_text().replace("NAME b", "NAME new"))
    wait_for_id(b.start(), "waiting")


def test_a_new_hold_does_not_send_again_what_is_older_than_it(site):
    a = upstream(site)
    b = subscriber(site, a).start()
    wait_for_id(b, fill("p", 5, 10, a)[-1])
    a.reload(holding(a, "ANY"))
    wait_for_link(b, held=True)
    caught_up(a, b)
    assert wait_for_link(b, held=True)["duplicates"] == 0


def test_the_upstream_reports_that_another_queue_has_taken_a_hold(site):
    a = upstream(site, allow="hold-for=b")
    b = subscriber(site, a).start()
    caught_up(a, b)
    b.stop()
    a.stop()
    names = fill("p", 3, 10, a.start())
    copy = site.relay("copy")
    copy.config.write_text(b.config.read_text())
    wait_for_id(copy.start(), names[-1])
    a.wait_for_log("another queue has taken the hold for b")
    assert any("another queue" in problem["message"] for problem in a.status()["problems"])
    copy.stop()
    wait_for_id(b.start(), names[-1])
    assert b.ids() == ["hello", *names]


@pytest.mark.parametrize("edited", ["request", "allow", "allow, restarted"])
def test_what_a_narrower_selection_leaves_out_is_a_gap_at_both_ends(site, edited):
    a = upstream(site, feeds="a.*", allow="hold-for=b")
    b = subscriber(site, a).start()
    caught_up(a, b)
    b.stop()
    fill("y", 4, 10, a, feed="a.y")
    names = fill("x", 2, 10, a, feed="a.x")
    if edited == "request":
        b.configure(f'REQUEST a.x ".*" {a.at} from=now')
    elif edited == "allow":
        reload(a, holding(a, "a.x"))
        until(a.gaps, "the gap")
    else:
        a.kill()
        a.configure(holding(a, "a.x"))
        a.start()
    wait_for_id(b.start(), names[-1])
    assert b.ids() == ["hello", *names] and losses(a) == losses(b) == [("released", 4)]


@pytest.mark.parametrize("hold", ["yes", "no"])
@pytest.mark.parametrize("directive", ["STORE", "RULES", "SEND"])
def test_a_narrower_line_logs_what_its_hold_gives_up(site, directive, hold):
    (site.folder / "rules").touch()
    line = {
        "STORE": f'STORE {{}} ".*" {site.folder}/archive',
        "RULES": f"RULES {site.folder}/rules feed={{}} name=mine",
        "SEND": f'SEND {{}} ".*" 127.0.0.1:{site.port()} name=mine',
    }[directive]
    (site.folder / "archive").mkdir()
    a = site.relay("a", line.format("a.*") + " hold=yes").start()
    a.insert("other", b"x", "-f", "b.y")
    until(lambda: a.status()["holds"][0]["products"] == 0, "the hold to move")
    a.stop()
    fill("y", 4, 10, a, feed="a.y")
    names = fill("x", 2, 10, a, feed="a.x")
    a.configure(line.format("a.x") + f" hold={hold}")
    until(a.start().gaps, "the gap")
    assert losses(a) == [("released", 4)]
    if directive == "STORE":
        until(lambda: sorted(tree(site.folder / "archive")) == names, "the rest")


def test_a_hold_passes_what_its_lines_do_not_select(site):
    a = upstream(site, feeds="a.x", allow="hold-for=b", queue="size=1M")
    b = subscriber(site, a, request="from=now").start()
    caught_up(a, b)
    b.stop()
    fill("y", 40, 100_000, a, feed="b.y")
    a.insert("mine", b"x", "-f", "a.x")
    fill("z", 3, 100_000, a, feed="b.y")
    until(lambda: a.status()["holds"][0]["products"] == 4, "the hold to stop at its own")
    wait_for_id(b.start(), "mine")
    assert losses(a) == losses(b) == []


@pytest.mark.parametrize("long", ["lines", "request", "both"])
def test_a_hold_with_a_long_selection_passes_too_and_notices_edits(site, long):
    feeds = ["a.x", "a.y"] + [f"a.station{n}" for n in range(0 if long == "request" else 100)]
    pattern = ".*" if long == "lines" else "^(hello|mine|x0|y0|" + "n" * 1000 + ")"
    a = upstream(site, feeds="a.x", allow="hold-for=b", queue="size=1M")
    reload(a, holding(a, *feeds))
    fill("v", 12, 100_000, a, feed="b.y")
    b = site.relay("b", f'REQUEST ANY "{pattern}" {a.at}').start()
    caught_up(a, b)
    b.stop()
    a.stop()
    fill("w", 12, 100_000, a.start(), feed="b.y")
    a.insert("mine", b"x", "-f", "a.x")
    a.insert("other", b"x", "-f", "b.y")
    wait_for_id(b.start(), "mine")
    until(lambda: held_bytes(a, "b") == 0, "the acknowledgement")
    assert losses(a) == losses(b) == []

    b.stop()
    fill("y", 4, 10, a, feed="a.y")
    reload(a, holding(a, *(feed for feed in feeds if feed != "a.y")))
    until(a.gaps, "the gap")
    assert losses(a) == [("released", 4)]


def test_shrinking_a_queue_past_hold_max_is_a_gap(site):
    a = upstream(site, allow="hold-for=b hold-max=300K", queue="size=8M")
    fill("p", 40, 100_000, a)
    a.stop()
    site.run("resize", "-q", a.queue, "--size", "1M")
    assert losses(a) == [("evicted", 40 - len(a.ids()))]


def test_a_released_hold_goes_on_passing_and_its_subscriber_is_told(site):
    a = upstream(site, feeds="a.x", allow="hold-for=b", queue="size=1M")
    b = subscriber(site, a).start()
    caught_up(a, b)
    b.stop()
    a.insert("given-up", b"x", "-f", "a.x")
    site.run("release", a.config, "b")
    fill("y", 30, 100_000, a, feed="b.y")
    until(b.start().gaps, "the gap")


def test_a_send_whose_peer_is_down_passes_what_it_does_not_select(site):
    b = upstream(site, name="b", lines='ACCEPT ANY ".*" 127.0.0.1')
    a = site.relay("a", f'SEND a.x ".*" {b.at}', queue="size=1M").start()
    a.insert("first", b"x", "-f", "a.x")
    wait_for_id(b, "first")
    until(lambda: a.status()["holds"][0]["products"] == 0, "the acknowledgement")
    b.stop()
    fill("y", 30, 100_000, a, feed="b.y")
    a.insert("second", b"x", "-f", "a.x")
    wait_for_id(b.start(), "second")
    assert losses(a) == losses(b) == []


def test_a_queue_with_products_is_replaced_only_by_force_and_then_with_a_gap(site):
    a = upstream(site, allow="hold-for=b")
    names = fill("p", 3, 10, a)
    a.kill()
    create = ("create", "-q", a.queue, "-s", "1M", "-c")
    until(lambda: "--force" in site.run(*create, status=1).stderr, "the workers to be gone")
    (site.folder / "pqcreate").symlink_to(PQRELAY)
    site.run("-c", "-s", "1M", "-q", a.queue, program=site.folder / "pqcreate", status=1)
    assert a.ids() == names
    site.run(*create, "--force")
    assert a.ids() == [] and losses(a) == [("replaced", 3)]
    site.run(*create)
