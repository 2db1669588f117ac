"""/find.json, and the page's search box over it."""

import concurrent.futures
import contextlib
import re
import sqlite3
import urllib.parse

import pytest
from browser import CHROMIUM, Browser
from harness import until
from test_confirm import centre_of, hub_of, source_for
from watching import put
from web import Web, pair

MARKUP = "night1/<img src=x onerror=alert(1)>100%_.*.fits"


def ask(relay, text):
    return relay.web.json("/find.json?q=" + urllib.parse.quote(text))


def found(relay, text, kind):
    answer = until(lambda: (each := ask(relay, text))["complete"] and each)
    return sorted((each["id"], each["state"]) for each in answer[kind])


@pytest.fixture
def chain(site):
    a, b = pair(
        site, "WATCH a.b out settle=10ms remove=1d", 'STORE ANY "fits$" archive versions=all'
    )
    (a.folder / "out/night1").mkdir(parents=True)
    (b.folder / "archive").mkdir()
    for name in ("night1/Scan1.fits", "night1/scan.txt", MARKUP):
        (a.folder / "out" / name).write_text(name)
    a.start(), b.start()
    until(lambda: len(found(b, "fits", "files")) == 2)
    (a.folder / "out/night1/Scan1.fits").write_text("again")
    until(lambda: len(found(b, "fits", "files")) == 3)
    until(lambda: {state for _, state in found(a, "fits", "watched")} == {"safe"})
    return a, b


def test_part_of_a_name_is_plain_text_in_any_case(chain):
    a, b = chain
    versions = [("night1/Scan1.fits", "ok"), ("night1/Scan1.fits", "replaced")]
    assert found(b, "SCAN", "files") == found(b, "night1/S", "files") == versions
    until(
        lambda: (
            found(a, "scan", "watched")
            == [("night1/Scan1.fits", "safe"), ("night1/scan.txt", "sent")]
        )
    )
    for text in ("%", "_", ".*", "<img"):
        assert found(b, text, "files") == [(MARKUP, "ok")]
        assert found(a, text, "watched") == [(MARKUP, "safe")]
    for text in ("' OR 1 --", "../a.conf", b"\xff"):
        assert found(b, text, "files") == found(a, text, "watched") == []
    for query in ("", "?q", "?q=", "?q=a%00b", "?q=" + "x" * 5000):
        response = b.web.get("/find.json" + query)
        assert response.status == 400 and "part of a name" in response.text


def test_a_hub_finds_what_it_holds_and_what_has_passed(site):
    source, web = source_for(site, "hub"), Web(site)
    hub = hub_of(site, source, f"hold-for=centre\n{web.line}", queue="size=1M")
    hub.web = web
    put(source, "night/Early.fits")
    until(lambda: found(hub, "early", "watched") == [("night/Early.fits", "queued")])
    centre_of(site, hub)
    for number in range(5):
        put(source, f"later-{number}", bytes(300_000))
    until(lambda: [state for _, state in found(hub, "later", "watched")] == ["safe"] * 5)
    assert "Early" not in site.run("list", "-q", hub.queue).out
    for text in ("early", "night/", "night/Early.fits"):
        assert found(hub, text, "watched") == [("night/Early.fits", "safe")]


@pytest.fixture
def archive(site):
    web = Web(site)
    relay = site.relay("solo", f'STORE ANY ".*" archive\n{web.line}')
    relay.web = web
    (relay.folder / "archive").mkdir()
    return relay.start()


def test_an_answer_says_that_there_is_more(site, archive):
    (site.folder / "many").mkdir()
    for number in range(201):
        (site.folder / f"many/file-{number}").write_text(str(number))
    site.run("insert", "-q", archive.queue, "many")
    answer = until(lambda: (each := ask(archive, "ile-"))["limit"] == "results" and each)
    assert len(answer["files"]) == 200 and not answer["complete"]


def test_searches_that_cannot_end_give_up_and_the_server_goes_on(archive):
    archive.insert("one")
    until(lambda: found(archive, "n", "files"))
    (path,) = archive.folder.glob("queue.*.catalogue")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as catalogue:
        catalogue.executescript("""BEGIN; ALTER TABLE files RENAME TO one; CREATE VIEW files AS
            WITH RECURSIVE endless(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM endless)
            SELECT n AS key, path, id || n AS id, file, description, mtime, filed, checked,
            0 AS state, shared FROM endless, one; COMMIT""")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(ask, archive, "absent") for _ in range(8)]
        assert archive.web.health() in (200, 503)
    for answer in answers:
        assert answer.result().items() >= {"complete": False, "limit": "time", "files": []}.items()


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
def test_the_page_shows_what_is_not_safe_and_where_each_file_is(site, chain):
    a, b = chain
    browser = Browser(site)

    def search(relay, text):
        browser.call("Page.navigate", url=f"http://{relay.web.address}/")
        until(lambda: browser.text("#name") == relay.name)
        browser.value("document.querySelector('#search input').focus()")
        browser.call("Input.insertText", text=text)
        return until(
            lambda: "found." in browser.text("#search p") and browser.text("#search table")
        )

    table = search(a, "night")
    assert MARKUP in table and table.count("filed at b, ") == 2
    until(lambda: re.search("1 file not yet safe.*night1/scan.txt", browser.text("#unsafe")))
    table = search(b, ".FITS")
    assert MARKUP in table and "replaced" in table and "2 names" in browser.text("#search p")
    browser.emulate(360, "light")
    assert browser.value("document.documentElement.scrollWidth") <= 360
    assert browser.value("document.querySelectorAll('main img').length") == 0
    assert not browser.reported("Runtime.exceptionThrown")
