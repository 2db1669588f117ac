"""The MIRROR line: when it runs a pass, and what status says of it."""

import random
import shutil
import signal

import pytest
from archives import levels, storing, wait_until_filed
from browser import Browser
from harness import tree, until
from healing import rot
from web import Web

NAMES = [f"night/{number}" for number in range(12)]
OFFER = "ALLOW ANY 127.0.0.1 archive=yes"


def sister(site, name="sister", lines=OFFER, names=NAMES, size=100, **settings):
    address = f"127.0.0.1:{site.port()}"
    relay = storing(site, f"\nLISTEN {address}\n{lines}", name, **settings).start()
    relay.address, relay.mirror = address, f'MIRROR ANY ".*" {address}'
    for each in names:
        relay.insert(each, random.Random(each).randbytes(size))
    wait_until_filed(relay)
    return relay


def view(relay, index=0):
    return relay.status()["mirrors"][index]


def in_step(relay, peer):
    until(lambda: tree(relay.archive) == tree(peer.archive), "equal archives")
    until(lambda: view(relay)["state"] == "idle" and relay.status()["healthy"], "an idle mirror")


def test_a_deleted_and_a_rotten_file_come_back_and_status_says_so(site):
    peer, web = sister(site), Web(site)
    centre = storing(site, f"audit=1s\n{peer.mirror}\n{web.line}").start()
    in_step(centre, peer)
    assert view(centre).items() >= {"fetched": 12, "mended": 0, "failed": 0}.items()
    (centre.archive / NAMES[0]).unlink()
    rot(centre.archive / NAMES[1], random.Random(1))
    until(lambda: view(centre)["mended"] == 2)
    in_step(centre, peer)
    assert "mended night/" in site.run("status", centre.config).out
    assert f"mended {NAMES[0]}\n" in centre.log() and f"mended {NAMES[1]}\n" in centre.log()
    metric = f'pqrelay_worker_mended_total{{name="mirror {peer.address}"}}'
    until(lambda: web.metrics().get(metric) == 2)


def test_passes_come_on_schedule_and_on_a_reload_within_the_selection(site):
    peer = sister(site, names=["a/1", "b/1"])
    line = f'STORE ANY ".*" archive\nMIRROR ANY "^a/" {peer.address}'
    centre = storing(site, "\n" + line.splitlines()[1]).start()
    until(lambda: view(centre)["state"] == "idle")
    for name, lines in (("a/2", line), ("a/3", line + " every=1s"), ("a/4", None)):
        peer.insert(name)
        wait_until_filed(peer)
        if lines:
            centre.reload(lines)
        until((centre.archive / name).exists)
    assert sorted(tree(centre.archive)) == ["a/1", "a/2", "a/3", "a/4"]
    centre.reload('STORE ANY ".*" archive')
    until(lambda: centre.status()["mirrors"] == [])


def test_what_a_gap_took_comes_back_though_the_sister_has_it_only_later(site):
    peer, address = sister(site, names=["first"]), f"127.0.0.1:{site.port()}"
    hub = site.relay("hub", f"LISTEN {address}\nALLOW ANY 127.0.0.1", queue="size=2M").start()
    centre = storing(site, f'\n{peer.mirror}\nREQUEST ANY ".*" {address}').start()
    hub.insert("first", random.Random("first").randbytes(100))
    until(lambda: centre.ids() == ["first"])
    in_step(centre, peer)
    hub.stop()
    for name in NAMES[:6]:
        hub.insert(name, name.encode() * 80_000)
    hub.start()
    until(lambda: "has since mended" in site.run("status", centre.config).out)
    assert not (centre.archive / NAMES[0]).exists()
    for name in NAMES[:6]:
        peer.insert(name, name.encode() * 80_000)
    wait_until_filed(peer)
    until((centre.archive / NAMES[0]).exists)


def test_a_file_with_no_good_copy_is_named_until_there_is_one(site):
    peer = sister(site)
    centre = storing(site, f"audit=1s\n{peer.mirror}").start()
    in_step(centre, peer)
    shutil.copy2(peer.archive / NAMES[3], site.folder / "good")
    for seed, relay in enumerate((peer, centre)):
        rot(relay.archive / NAMES[3], random.Random(seed))
    ours = tree(centre.archive)
    until(lambda: levels(centre).get("no_good_copy") == "fault")
    assert f"no good copy of 1 file: {NAMES[3]} (" in site.run("status", centre.config).out
    assert tree(centre.archive) == ours
    shutil.copy2(site.folder / "good", peer.archive / NAMES[3])
    in_step(centre, peer)


def test_one_good_sister_is_enough_whatever_the_others_do(site):
    silent, good = sister(site, "silent", names=[]), sister(site, "good")
    spoilt = storing(
        site, f"\n{good.mirror}\nLISTEN 127.0.0.1:{(port := site.port())}\n{OFFER}", "spoilt"
    )
    in_step(spoilt.start(), good)
    rot(spoilt.archive / NAMES[0], random.Random(1))
    silent.signal(signal.SIGSTOP)
    good.stop()
    lines = (
        f'MIRROR ANY ".*" 127.0.0.1:{port}\n{good.mirror} timeout=1s\n{silent.mirror} timeout=1d'
    )
    centre = storing(site, f"\n{lines}").start()
    until(lambda: levels(centre) == {"no_good_copy": "fault", "mirror_away": "warning"})
    good.start()
    in_step(centre, good)
    centre.stop()


def test_a_refusal_is_a_fault_and_a_key_admits(site):
    keys = {name: site.run("keygen", f"{name}.key").out.split()[-1] for name in ("ours", "theirs")}
    lines = f"KEY ../theirs.key\nALLOW ANY 127.0.0.1 key={keys['ours']}"
    peer = sister(site, lines=lines)
    centre = storing(site, f"\nKEY ../ours.key\n{peer.mirror} key={keys['theirs']} name=other")
    centre.start()
    until(lambda: levels(centre) == {"mirror_failing": "fault"})
    assert "archive=yes" in centre.status()["summary"]
    peer.reload(f'STORE ANY ".*" archive\nLISTEN {peer.address}\n{lines} archive=yes')
    in_step(centre, peer)
    assert "other" in peer.log()
    site.run("mirror", centre.config, peer.address)


def test_a_backfill_shows_its_progress_and_outlasts_reloads(site):
    peer, web = sister(site, size=600_000), Web(site)
    lines = f'STORE ANY ".*" archive\n{web.line}\n{peer.mirror}'
    centre = storing(site)
    centre.configure(f"{lines} rate=2Mbit")
    centre.start()
    now = until(lambda: (each := view(centre)).get("seconds_left") and each)
    assert now["state"] == "fetching" and now["files_done"] + now["files_left"] == 12
    assert now["bytes_done"] + now["bytes_left"] == 7_200_000
    assert " of 12 files, " in site.run("status", centre.config).out
    for reloads in (1, 2, 3):
        centre.reload(f"{lines} rate=2Mbit")
        until(lambda reloads=reloads: centre.log().count("reloaded") >= reloads)
    centre.reload(lines)
    in_step(centre, peer)
    assert not any(worker["restarts"] for worker in centre.status()["workers"])


def test_the_page_shows_the_time_left(site):
    peer, web, browser = sister(site, size=600_000), Web(site), Browser(site)
    storing(site, f"\n{web.line}\n{peer.mirror} rate=2Mbit").start()
    browser.call("Page.navigate", url=f"http://{web.address}/")
    until(lambda: " left" in browser.text("#mirrors"))
    assert peer.address in browser.text("#mirrors") and "of 12 files" in browser.text("#mirrors")


AUDITED = 'STORE a.* ".*" . audit=1d\n'


@pytest.mark.parametrize(
    ("lines", "status", "said"),
    [
        (AUDITED + 'MIRROR a.b "x" b.invalid every=2h rate=1Gbit name=me', 0, ""),
        ('MIRROR ANY ".*" b.invalid', 2, "no STORE line takes ANY"),
        (AUDITED + 'MIRROR c.* ".*" b.invalid', 2, "no STORE line takes c.*"),
        (AUDITED + "MIRROR ANY b.invalid", 2, "MIRROR feeds"),
        (AUDITED + 'MIRROR ANY "" b.invalid', 2, "the pattern is empty"),
        (AUDITED + 'MIRROR ANY ".*" b.invalid every=0', 2, "every"),
        (AUDITED + 'MIRROR ANY ".*" b.invalid from=now', 2, "from"),
        ('STORE ANY ".*" .\nMIRROR ANY ".*" b.invalid', 0, "add audit="),
        (AUDITED + 'MIRROR ANY ".*" b.invalid\n' * 2, 0, "repeats the MIRROR"),
        (AUDITED + 'LISTEN 127.0.0.1:1\nMIRROR ANY ".*" 127.0.0.1:1', 0, "own address"),
    ],
)
def test_check(site, lines, status, said):
    done = site.run("check", site.relay("centre", lines).config, status=status)
    assert said in done.stderr if said else not done.stderr
