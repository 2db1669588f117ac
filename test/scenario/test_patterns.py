"""Costly patterns, patterns beyond ASCII, and what `check` makes of long files."""

import random

import pytest
from harness import until

COSTLY = "(a|aa){200}b|c$"
LONG = "a" * 999 + "c"


def serving(site, options=""):
    port = site.port()
    hub = site.relay("hub", f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 {options}").start()
    return hub, f"127.0.0.1:{port}"


def test_a_peer_past_the_match_limit_loses_its_session_and_no_held_product(site):
    hub, address = serving(site, "hold-for=costly")
    costly = site.relay("costly", f'REQUEST ANY "{COSTLY}" {address} hold=yes').start()
    plain = site.relay("plain", f'REQUEST ANY "c$" {address}').start()
    ids = ["first.c", LONG, "last.c"]
    for number, name in enumerate(ids):
        hub.insert(name, b"%d" % number)
    costly.wait_for_log("the pattern passed the match limit")
    until(lambda: plain.ids() == ids)
    assert costly.ids() in ([], ids[:1])

    costly.stop()
    costly.configure(f'REQUEST ANY "c$" {address} hold=yes')
    costly.start()
    until(lambda: costly.ids() == ids)
    assert costly.gaps() == []


def test_a_holds_former_pattern_is_a_peers_still(site):
    """Past the limit it may have selected the product, so leaving that out is a gap."""
    hub, address = serving(site, "hold-for=costly")
    costly = site.relay("costly", f'REQUEST ANY "{COSTLY}" {address} hold=yes').start()
    hub.insert("a" * 1000, b"1")
    hub.insert("last.c", b"2")
    costly.wait_for_log("the pattern passed the match limit")
    costly.stop()
    costly.configure(f'REQUEST ANY "c$" {address} hold=yes')
    costly.start()
    until(lambda: costly.ids() == ["last.c"])
    hub.wait_for_log("its selection has changed")


def test_a_sites_own_pattern_is_decided_whatever_it_costs(site):
    hub, address = serving(site, f'"{COSTLY}" hold-for=centre')
    for number, name in enumerate([LONG[:-1], LONG]):
        hub.insert(name, b"%d" % number)
    centre = site.relay("centre", f'REQUEST ANY ".*" {address} hold=yes').start()
    until(lambda: centre.ids() == [LONG])


def test_a_slow_pattern_within_the_limit_gets_all_that_it_selects(site):
    hub, address = serving(site)
    dice = random.Random(1)
    ids = ["".join(dice.choices("ab", k=4000)) + "c" for _ in range(12)]
    for number, name in enumerate(ids):
        hub.insert(name, b"%d" % number)
    wanted = [name for name in ids if name[-42] == "a"]
    centre = site.relay("centre", f'REQUEST ANY "[ab]*a[ab]{{40}}[c-e]" {address}').start()
    until(lambda: centre.ids() == wanted)
    assert 0 < len(wanted) < len(ids)


def check(site, text, *flags, status=0):
    (site.folder / "file").write_text(text)
    return site.run("check", *flags, "file", status=status).stderr.splitlines()


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("EXP\t{}\tNOOP", ["--rules"]),
        ('STORE ANY "{}" .', []),
        ('ALLOW ANY localhost ".*" "{}"', []),
        ('WATCH a.b in ignore="{}" unheld=yes', []),
    ],
)
def test_check_objects_where_a_pattern_would_split_a_character(site, form, flags):
    for pattern, status in ("^[低高]频", 2), ("频{2}", 2), ("^.频", 0):
        assert "beyond ASCII" in check(site, form.format(pattern), *flags, status=status)[0]
    assert "beyond ASCII" not in "".join(check(site, form.format("^(低|高)频"), *flags))


def test_a_glob_that_would_split_a_character_deletes_nothing(site):
    (site.folder / "data").mkdir()
    (site.folder / "data/中.fits").touch()
    (site.folder / "scour.conf").write_text("data 0 [低高]*\n")
    assert "beyond ASCII" in site.run("scour", "scour.conf", status=2).stderr
    assert (site.folder / "data/中.fits").exists()


def test_a_repeated_warning_is_given_once_with_its_lines(site):
    habit = [f"EXP\t.*a{number}\tFILE\tout" for number in range(39)]
    rules = "\n".join([*habit, "EXP\t^(a)\tFILE\t\\2.out"])
    folded, real = check(site, rules, "--rules")
    assert folded.startswith('file:1: warning: a leading ".*"')
    assert folded.endswith(f"(also on 38 more lines: {', '.join(map(str, range(2, 40)))})")
    assert real.startswith("file:40: warning: \\2 gives nothing")

    varied = "\n".join(f"EXP\t^a\tFILE\tword out{number}" for number in range(10))
    assert check(site, varied, "--rules")[2].endswith("like on 7 more lines: 4, 5, 6, 7, 8, 9, 10)")

    links = "\n".join(f'REQUEST EXP "^{number}" host:388 timeout=9s' for number in range(5))
    (short,) = (line for line in check(site, links) if "idle LDM" in line)
    assert short.endswith("(also on 4 more lines: 2, 3, 4, 5)")


def test_exactly_the_most_directives_are_accepted(site):
    lines = [f"ALLOW ANY 10.0.{number // 256}.{number % 256}\n" for number in range(4097)]
    assert check(site, "".join(lines[:4096])) == []
    assert check(site, "".join(lines), status=2) == ["file:4097: more than 4096 directives"]


def test_too_many_holds_are_refused_before_their_folders_are_compared(site):
    lines = ["WATCH a.b in\n", *(f"STORE a.b .* in/{number}\n" for number in range(513))]
    errors = [line for line in check(site, "".join(lines), status=2) if "warning" not in line]
    assert len(errors) == 1
    assert errors[0].endswith("513 holds and positions; a queue has room for 512")
