"""The status page, in Chromium."""

import re

import pytest
from browser import CHROMIUM, Browser
from harness import until
from ngas_peer import Client
from web import pair

MARKUP = '<img src=x onerror="alert(1)"><b>' + "wide" * 40


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
def test_the_page_follows_a_relay_from_healthy_to_failing_to_gone(site):
    client = Client(site.port(), "127.0.0.2")
    lines = f"LISTEN 127.0.0.1:{client.port} protocol=ngas\nACCEPT ANY .* 127.0.0.2\n"
    a, b = pair(site, downstream=lines + 'STORE ANY ".*" <i>archive')
    (b.folder / "<i>archive").mkdir()
    a.start(), b.start()
    a.insert("<script>/" + MARKUP, b"x", "-f", "muser.raw", "--origin", "<u>origin")
    browser, home = Browser(site), f"http://{b.web.address}/"
    until(lambda: b.ids())
    browser.call("Page.navigate", url=home)

    until(lambda: "b is healthy" in browser.text("#verdict"))
    until(lambda: MARKUP in browser.text("#products"))
    assert a.address in browser.text("#sources") and "<i>archive" in browser.text("#destinations")
    assert "muser.raw" in browser.text("#feeds") and "<u>origin" in browser.text("#products")
    assert browser.value("document.querySelectorAll('main :is(img, b, i, u, script)').length") == 0
    until(lambda: browser.value("document.querySelector('.trace').points.length > 1"))

    assert browser.text("#sources h3") == "a" and "1 product ·" in browser.text("#relay")
    select = "getSelection().selectAllChildren(document.querySelector('{} p'))"
    browser.value(select.format("#verdict"))
    client.archive("upload", b"x")
    a.kill()
    until(lambda: "has been down" in browser.text("#verdict"))
    assert "down" in browser.text("#sources .state") and "Failing" in browser.text("title")
    assert "127.0.0.2upuploads · NGAS" in browser.text("#sources")
    assert "127.0.0.2uploads · NGAS" in browser.text("#links")
    backgrounds = set()
    for width, scheme in ((360, "dark"), (900, "light"), (1280, "light")):
        browser.emulate(width, scheme)
        assert browser.value("document.documentElement.scrollWidth") <= width
        backgrounds.add(browser.value("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert not browser.reported("Log.entryAdded")

    browser.value(select.format("#verdict"))
    b.kill()
    until(lambda: re.search(r"does not answer.* are [\d.]+ s old", browser.text("#verdict")))
    assert not browser.reported("Runtime.exceptionThrown")
    asked = [each["request"]["url"] for each in browser.reported("Network.requestWillBeSent")]
    assert asked and all(url.startswith((home, "data:")) for url in asked)
