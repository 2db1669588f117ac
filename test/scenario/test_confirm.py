"""A source removes a file only once an archive has filed it; `where` says why it has not."""

import os
import sqlite3
import time
from contextlib import closing

import pytest
from harness import PQRELAY, SOURCE, tree, until, worker_of
from watching import ARCHIVE, catch_up, problems, put, wait_for_copy, watching


def serving(site, holds):
    address = f"127.0.0.1:{site.port()}"
    return address, f"LISTEN {address}\nALLOW ANY 127.0.0.1 {holds}"


def source_for(site, holds, options="remove=0"):
    address, lines = serving(site, f"hold-for={holds}")
    source = watching(site, options, lines)
    source.address = address
    return source.start()


def hub_of(site, source, holds="hold-for=centre", **options):
    address, lines = serving(site, holds)
    hub = site.relay("hub", f'REQUEST ANY ".*" {source.address}\n{lines}', **options)
    hub.address = address
    return hub.start()


def centre_of(site, upstream, name="centre", request=".*", store=".*", archive="archive"):
    lines = f'REQUEST ANY "{request}" {upstream.address}\nSTORE ANY "{store}" {archive}'
    centre = site.relay(name, lines)
    centre.archive = centre.folder / archive
    centre.archive.mkdir(exist_ok=True)
    return centre.start()


def where(relay, *words, status=None):
    return relay.site.json_lines("where", relay.config, *words, "--json", status=status)


def says(relay, name, text):
    until(lambda: text in (where(relay, name)[0]["reason"] or ""), f"where to say {text!r}")
    (line,) = where(relay, name, status=1)
    return line


def fault(relay):
    (problem,) = until(lambda: problems(relay, "unconfirmed"))
    assert problem["level"] == "fault" and not relay.status()["healthy"]
    return problem["message"]


def archived(folder):
    files = (path for path in folder.rglob("*") if not path.name.startswith(".pqrelay"))
    return sorted(path.read_bytes() for path in files if path.is_file())


def test_files_stay_at_the_source_while_the_centre_is_away(site):
    source = source_for(site, "hub")
    hub = hub_of(site, source, "hold-for=centre hold-max=300K", queue="size=1M")
    for number in range(20):
        put(source, f"night/{number:02}", os.urandom(100_000))
    written = tree(source.out)
    assert says(source, "night/19", "at hub: it is held for centre")["state"] == "sent"
    assert tree(source.out) == written and worker_of(source, "watch")["unsafe"] == 20
    assert worker_of(source, "watch")["unsafe_oldest"].endswith("night/00")
    assert where(hub, "night/19", status=1)[0]["state"] == "queued"

    centre = centre_of(site, hub)
    (line,) = where(source, source.out / "night/19", "--wait", "80s", status=0)
    assert [archive["name"] for archive in line["archives"]] == ["centre"]
    until(lambda: "night/19" not in tree(source.out))
    assert {**tree(source.out), **tree(centre.archive)}.items() >= written.items()
    assert "night/00" in tree(source.out) and "night/00" in fault(source)
    hub.stop()
    hub.config.write_text(hub.config.read_text().replace("hold-max=300K", ""))
    hub.start()
    site.run("resend", source.config, source.out)
    until(lambda: not tree(source.out))
    assert tree(centre.archive) == written
    assert len(where(source, "night", status=0)) == 20
    assert where(hub, "night/19", status=0)[0]["archives"] == line["archives"]
    assert len(where(centre, centre.archive / "night", status=0)) == 20
    until(lambda: not problems(source, "unconfirmed"))
    assert worker_of(source, "watch")["unsafe"] == 0


@pytest.mark.parametrize("narrow", ["request", "store"])
def test_a_file_that_no_archive_selects_stays_and_is_a_fault(site, narrow):
    source = source_for(site, "hub")
    centre_of(site, hub_of(site, source), **{narrow: "fits$"})
    put(source, "a.fits")
    put(source, "a.log")
    assert "1 file" in fault(source)
    says(source, "a.log", "selects it")
    assert list(tree(source.out)) == ["a.log"]
    (source.out / "a.log").unlink()
    until(lambda: not problems(source, "unconfirmed"))


def test_a_files_name_does_not_split_a_message_from_its_remedy(site):
    relay = watching(site, "remove=0", 'STORE ANY "fits$" archive').start()
    name = 'a; b: c; (d "e'
    put(relay, name)
    assert f"{name}: " in fault(relay)
    (problem,) = problems(relay, "unconfirmed")
    assert problem["message"].count("; ") == 2 and problem["remedy"].startswith("widen")


def test_a_plain_feed_that_ends_in_no_archive_raises_no_alarm(site):
    source = source_for(site, "hub", "")
    hub_of(site, source, "")
    put(source, "file")
    says(source, "file", "at hub: no STORE")
    assert not problems(source, "unconfirmed") and source.status()["healthy"]
    assert worker_of(source, "watch")["unsafe"] == 1


def test_a_name_used_again_under_one_signature_is_not_removed_unfiled(site):
    source = source_for(site, "centre", "remove=0 signature=id")
    centre = centre_of(site, source)
    put(source, "name", b"first")
    until(lambda: not tree(source.out))
    source.stop()
    source.queue.unlink()  # so that only the centre knows the signature
    put(source.start(), "name", b"second")
    assert "name" in fault(source)
    assert archived(source.out) == [b"second"] and archived(centre.archive) == [b"first"]


@pytest.mark.parametrize("rule", ["2", "a,b"])
def test_confirm_waits_for_all_that_it_asks_for(site, rule):
    source = source_for(site, "hub", f"remove=0 confirm={rule}")
    hub = hub_of(site, source, "hold-for=a,b")
    centre_of(site, hub, "a")
    put(source, "file")
    until(lambda: where(source, "file")[0]["archives"])
    source.stop()
    for path in source.folder.glob("queue.receipts*"):
        path.unlink()
    (line,) = where(source.start(), "file", status=1)
    assert [archive["name"] for archive in line["archives"]] == ["a"]
    assert catch_up(source) == ["file"] and (source.out / "file").exists()
    centre_of(site, hub, "b")
    until(lambda: not tree(source.out))


def test_a_stricter_confirm_applies_to_what_was_safe(site):
    relay = watching(site, "remove=1h").start()
    put(relay, "file")
    where(relay, "file", "--wait", "80s", status=0)
    relay.stop()
    relay.configure(f"WATCH a.b out remove=0 confirm=relay,typo\n{ARCHIVE}")
    assert "typo has not filed it" in fault(relay.start())
    assert (relay.out / "file").exists()


def test_a_withdrawn_receipt_keeps_the_file(site):
    relay = watching(site, "remove=1h").start()
    put(relay, "rots")
    put(relay, "sound")
    where(relay, relay.out, "--wait", "80s", status=0)
    relay.stop()
    (relay.archive / "rots").write_bytes(b"ROTS")
    site.run("audit", relay.config, status=1)
    relay.configure(f"WATCH a.b out remove=0\n{ARCHIVE}")
    assert "rots" in fault(relay.start())
    assert list(tree(relay.out)) == ["rots"]


def test_a_damaged_receipt_store_costs_only_time(site):
    source = source_for(site, "centre")
    source.stop()
    (source.folder / "queue.receipts").write_bytes(b"not a database" * 1000)
    put(source.start(), "file")
    assert says(source, "file", "held for centre")["state"] == "queued"
    centre = centre_of(site, source)
    until(lambda: not tree(source.out))
    assert archived(centre.archive) == [b"file"]


@pytest.mark.parametrize("rule", ["1", "next-hop"])
@pytest.mark.parametrize("by", ["path", "link", "layout", "relay"])
def test_an_archive_that_is_the_watched_folder_is_no_second_copy(site, by, rule):
    options = f"remove=0 confirm={rule}"
    if by == "relay":
        source = source_for(site, "centre", options)
        centre_of(site, source, archive=source.out)
    else:
        store = {"path": "out", "link": "link", "layout": ". layout=out/%id"}[by]
        source = watching(site, options, f'STORE ANY ".*" {store}')
        (source.folder / "link").symlink_to("out")
        source.start()
    put(source, "sub/only")
    says(source, "sub/only", "the watched folder itself")
    until(lambda: source.status()["holds"][0]["bytes"] == 0)
    catch_up(source)
    source.stop()
    assert (source.out / "sub/only").read_bytes() == b"sub/only"


def sharing_a_folder(site, options):
    addresses = {name: f"127.0.0.1:{site.port()}" for name in "ab"}
    sites = []
    for name, other in ("ab", "ba"):
        lines = f"""LISTEN {addresses[name]}
            ALLOW ANY 127.0.0.1 hold-for={other}
            REQUEST ANY ".*" {addresses[other]}
            STORE ANY ".*" out
            WATCH a.b out settle=100ms {options}"""
        sites.append(site.relay(name, lines))
        sites[-1].out = sites[-1].folder / "out"
        sites[-1].out.mkdir()
        sites[-1].start()
    return sites


def test_two_sites_that_archive_each_other_remove_nothing(site):
    sites = sharing_a_folder(site, "remove=0")
    put(sites[0], "file")
    sites[0].wait_for_log("file is not removed, since it is an archive's own copy")
    assert all((one.out / "file").exists() for one in sites)


def test_a_store_inside_the_watched_folder_is_refused(site):
    relay = watching(site)
    (relay.folder / "link").symlink_to("out")
    for store in ("out/copy", "link/not/yet", "out/../out/copy", "out layout=again/%id"):
        relay.configure(f'WATCH a.b out\nSTORE ANY ".*" {store}')
        assert "round for ever" in site.run("check", relay.config, status=2).stderr
    for watch, store in (("", "out/.copy"), ('ignore="^copy/"', "out/copy"), ("", "out")):
        relay.configure(f'WATCH a.b out {watch}\nSTORE ANY ".*" {store}')
        site.run("check", relay.config)


def test_copies_that_another_relay_files_in_the_watched_folder_come_to_an_end(site):
    source = source_for(site, "centre", "")
    centre_of(site, source, archive=source.out / "copy")
    put(source, "file")
    (problem,) = until(lambda: problems(source, "file_waiting"))
    assert "copy of copies" in problem["message"] and len(source.ids()) == 3


@pytest.mark.parametrize("by", ["remove=0", "unlink", "moving its folder"])
def test_a_log_begun_anew_is_another_file(site, by):
    relay = watching(site, "remove=0" if by == "remove=0" else "").start()
    for rows in (b"earlier", b"later"):
        put(relay, "day/log", rows)
        until(lambda rows=rows: rows in archived(relay.archive))
        if by == "unlink":
            (relay.out / "day/log").unlink()
        elif by == "moving its folder":
            (relay.out / "day").rename(site.folder / rows.decode())
        until(lambda: not tree(relay.out))
    assert archived(relay.archive) == [b"earlier", b"later"]


def test_a_file_that_took_anothers_place_while_the_relay_was_stopped_destroys_nothing(site):
    relay = watching(site)
    (site.folder / "older").write_bytes(b"moved 2")
    time.sleep(0.02)  # a tick of the files' clock
    for name in ("anew", "grown", "moved", "vanished"):
        put(relay, name, f"{name} 1".encode())
    wait_for_copy(relay.start())
    relay.stop()
    (path,) = relay.folder.glob("queue.ledger-" + "?" * 16)
    with closing(sqlite3.connect(path)) as ledger, ledger:  # files that were removed lately
        ledger.executemany(
            "INSERT INTO files (path, state, gone) VALUES (?, 5, ?)",
            [(b"old-%d" % number, time.time_ns() // 1000) for number in range(600)],
        )
    for name in ("anew", "moved", "vanished"):
        (relay.out / name).unlink()
    put(relay, "anew", b"anew 2")
    put(relay, "grown", b"grown 12")
    (site.folder / "older").rename(relay.out / "moved")
    relay.start()
    where(relay, "anew", "grown", "moved", "--wait", "60s", status=0)
    put(relay, ".next", b"vanished 2").rename(relay.out / "vanished")
    where(relay, "vanished", "--wait", "60s", status=0)
    assert b", ".join(archived(relay.archive)) == (
        b"anew 1, anew 2, grown 12, moved 1, moved 2, vanished 1, vanished 2"
    )
    put(relay, ".next", b"anew 3").rename(relay.out / "anew")  # this is seen, so it replaces
    where(relay, "anew", "--wait", "60s", status=0)
    assert archived(relay.archive)[:3] == [b"anew 1", b"anew 3", b"grown 12"]


def test_an_identity_lasts_through_changes_but_not_a_crash_in_mid_removal(site):
    relay = watching(site).start()
    for rows in (b"1", b"12"):
        put(relay, "log", rows)
        until(lambda rows=rows: archived(relay.archive) == [rows])
    where(relay, "log", "--wait", "80s", status=0)
    until(lambda: relay.status()["holds"][0]["bytes"] == 0)
    relay.stop()
    (ledger,) = relay.folder.glob("queue.ledger-????????????????")
    with closing(sqlite3.connect(ledger)) as left:  # as a kill after the unlink leaves it
        left.execute("REPLACE INTO facts SELECT 'removing', max(time) FROM files")
        left.commit()
    put(relay, "log", b"3")
    relay.start()
    until(lambda: archived(relay.archive) == [b"12", b"3"])


def test_where_tells_of_files_that_have_not_gone(site):
    relay = watching(site, 'ignore="skip"').start()
    put(relay, "sub/changes")
    put(relay, "sub/skip")
    assert [line["id"] for line in where(relay, "sub/", "--wait", "80s", status=0)] == [
        "sub/changes"
    ]
    relay.stop()
    put(relay, "sub/changes", b"anew")
    lines = where(relay, "relay/out/sub/changes", "sub/skip", "nothing", status=1)
    assert [line["state"] for line in lines] == ["waiting", "waiting", "unknown"]
    assert "ignore=" in lines[1]["reason"] and not lines[0]["archives"]
    assert "waiting  sub/changes" in site.run("where", relay.config, "sub", status=1).out
    assert "unknown" in site.run("where", "--config", relay.config, "x", status=1).out
    site.run("where", relay.config, status=2)


@pytest.mark.parametrize("rule", ["0", "17", "-1", "a,,b", '""', "a,next-hop"])
def test_a_bad_confirm_is_named(site, rule):
    relay = watching(site, f"confirm={rule}")
    assert "confirm" in site.run("check", relay.config, status=2).stderr


def pin_ledger(relay, name, files):
    (ledger,) = relay.folder.glob("queue.ledger-????????????????")
    ledger.unlink()
    with closing(sqlite3.connect(ledger)) as pinned:
        pinned.executescript((SOURCE / "test/formats" / name).read_text())
        for file in files:
            path = put(relay, file, b"pinned")
            path.chmod(0o644)
            os.utime(path, (1e9, 1e9))
            ctime = path.stat().st_ctime_ns
            pinned.execute("UPDATE files SET ctime = ? WHERE path = ?", (ctime, file.encode()))
        pinned.commit()


def test_what_the_first_format_had_delivered_stays_until_an_archive_vouches_for_it(site):
    relay = watching(site, "remove=0")
    relay.start().stop()
    pin_ledger(relay, "ledger-1.sql", ["delivered"])
    assert "delivered" in fault(relay.start())
    assert catch_up(relay) == [] and (relay.out / "delivered").exists()
    relay.insert("delivered", b"pinned", "-f", "a.b")
    until(lambda: not (relay.out / "delivered").exists())


def test_a_ledger_of_the_second_format_is_still_read(site):
    relay = watching(site, "remove=1h confirm=a,b")
    relay.start().stop()
    pin_ledger(relay, "ledger-2.sql", ["safe", "short", "intended"])
    assert catch_up(relay.start()) == ["intended"]
    until(lambda: not (relay.out / "safe").exists())
    safe, short = where(relay, "safe", "short", status=1)
    assert [archive["name"] for archive in safe["archives"]] == ["a", "b"]
    assert short["archives"] == [{"name": "a", "filed": "2001-09-09T01:47:40.000000Z"}]
    assert b"file=00000000000000ab\n" in relay.queue.read_bytes()


def test_an_upgraded_chain_removes_nothing_until_its_hub_is_upgraded_too(site, release_1):
    released = release_1 / "pqrelay"
    address, lines = serving(site, "hold-for=hub")
    source = watching(site, "remove=1h", lines, program=released)
    source.address = address
    hub = hub_of(site, source.start(), program=released)
    centre = centre_of(site, hub)
    put(source, "old")
    until(lambda: "old" in tree(centre.archive) and source.status()["holds"][0]["bytes"] == 0)
    source.stop()
    source.program = hub.program = PQRELAY
    source.configure(f"WATCH a.b out settle=100ms remove=0\n{lines}")
    put(source.start(), "new")
    says(source, "new", "too old to send receipts")
    fault(source)
    assert set(tree(source.out)) == {"old", "new"}
    hub.stop()
    hub.start()
    until(lambda: not tree(source.out))
    assert archived(centre.archive) == [b"new", b"old"]


def test_an_echo_never_overwrites_a_file_that_is_being_appended_to(site):
    first, second = sharing_a_folder(site, "")
    rows = b""
    for number in range(40):
        rows += b"%d\n" % number
        with (first.out / "log").open("ab") as log:
            log.write(b"%d\n" % number)
        time.sleep(number % 5 * 0.015)  # so that echoes come at every stage
    until(lambda: (second.out / "log").exists() and (second.out / "log").read_bytes() == rows)
    until(
        lambda: not any(hold["bytes"] for one in (first, second) for hold in one.status()["holds"])
    )
    assert (first.out / "log").read_bytes() == rows


def test_an_adopted_file_that_rots_loses_its_receipt(site):
    source = source_for(site, "centre", "remove=1d")
    centre = site.relay("centre", f'REQUEST a.* ".*" {source.address}\nSTORE ANY ".*" archive')
    (centre.folder / "archive").mkdir()
    centre.start()
    put(source, "scan", b"sound")
    where(source, "scan", "--wait", "60s", status=0)
    centre.stop()
    for path in centre.folder.glob("queue.*.catalogue*"):
        path.unlink()
    site.run("audit", centre.config, "--adopt")
    centre.start()
    (centre.folder / "archive/scan").write_bytes(b"rotten")
    site.run("audit", centre.config, status=1)
    until(lambda: where(source, "scan")[0]["state"] == "sent")


@pytest.mark.parametrize(("ours", "theirs"), [("out", "alias/sub"), ("out/sub", "alias")])
def test_a_file_stays_until_every_line_that_takes_it_has_sent_it(site, ours, theirs):
    relay = watching(site)
    (relay.folder / "alias").symlink_to("out")
    lines = f"""{ARCHIVE} layout=%feed/%id
        WATCH a.b {ours} settle=0 remove=0
        WATCH c.d {theirs} settle=0 match="^(sub/)?both$" """
    both, single = put(relay, "sub/both"), put(relay, "sub/single")
    relay.configure(lines + "quiet=1h")
    relay.start()
    until(lambda: not single.exists())
    assert both.exists()
    relay.reload(lines)
    until(lambda: not both.exists())
    assert [path.read_bytes() for path in relay.archive.glob("c.d/**/both")] == [b"sub/both"]
