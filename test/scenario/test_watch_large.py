"""WATCH sends files of any size through a small queue, and custody is of whole files."""

import hashlib
import os
import random
import re
import shutil

import pytest
from browser import CHROMIUM, Browser
from harness import tree, until, worker_of
from power import CannotMount, freeze, mount, unmount
from watching import put, watching
from web import Web

KIB, MIB = 1 << 10, 1 << 20
CUT = 128 * KIB  # for a queue of 1M
LARGE = random.Random(1).randbytes(6 * MIB + 17)
STORE = 'STORE ANY ".*" archive'


def filed(archive):
    """Without the unfinished files, which are hidden."""
    return {name: digest for name, digest in tree(archive).items() if not name.startswith(".")}


def digests(**contents):
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def offsets(relay):
    return [product["segment"]["offset"] for product in relay.products() if "segment" in product]


class Pair:
    """A source whose hold is for a centre that is not yet started."""

    def __init__(self, site, options="", allow="", queue="size=1M"):
        self.site, at = site, f"127.0.0.1:{site.port()}"
        self.serving = f"LISTEN {at}\nALLOW ANY 127.0.0.1 hold-for=centre"
        self.source = watching(site, options, f"{self.serving} {allow}", queue=queue)
        self.web = Web(site)
        lines = f'REQUEST ANY ".*" {at}\n{STORE} versions=all\n{self.web.line}'
        self.centre = site.relay("centre", lines, queue="size=2M")
        self.archive = self.centre.folder / "archive"
        self.archive.mkdir()

    def stall(self):
        """Leaves the source in mid-file, with its queue full."""
        path = put(self.source, "scan", LARGE)
        self.source.start()
        until(lambda: self.source.stat()["cursors"][0]["blocking"], "the queue to fill")
        return path

    def reconfigure(self, options):
        self.source.configure(f"WATCH a.b out settle=100ms {options}\n{self.serving}")

    def wait_for(self, **contents):
        until(lambda: filed(self.archive) == digests(**contents), "the archive to match")

    def where(self, relay, name):
        return self.site.json_lines("where", relay.config, name, "--json", status=None)[0]


@pytest.mark.parametrize("options", ["", "signature=content digest=md5", "signature=id"])
def test_files_larger_than_the_queue_are_filed_counted_and_removed(site, options):
    relay = watching(site, f"remove=0 {options}", queue="size=1M")
    put(relay, "scan", LARGE)
    put(relay, "zeros", bytes(3 * MIB))
    put(relay, "small")
    with (relay.out / "sparse").open("wb") as sparse:
        sparse.seek(5 * MIB)
        sparse.write(b"middle")
        sparse.truncate(12 * MIB)
    sent, size = tree(relay.out), sum(path.stat().st_size for path in relay.out.iterdir())
    relay.start()
    until(lambda: not os.listdir(relay.out), "the files to be removed")
    assert filed(relay.archive) == sent
    assert (relay.archive / "sparse").stat().st_blocks * 512 < MIB
    watcher = worker_of(relay, "watch")
    assert (watcher["products"], watcher["bytes"], watcher["failures"]) == (4, size, 0)


def test_split_cuts_files_that_would_fit(site):
    relay = watching(site, "split=64K")
    put(relay, "cut", LARGE[: 64 * KIB + 1])
    put(relay, "whole", LARGE[: 64 * KIB])
    relay.start()
    until(lambda: filed(relay.archive) == tree(relay.out))
    assert relay.ids() == ["cut", "cut", "whole"] and offsets(relay) == [0, 64 * KIB]


def test_removal_and_a_stop_go_on_in_mid_file(site):
    pair = Pair(site, "remove=1s", "rate=500kB")
    early = put(pair.source, "early")
    pair.centre.start()
    pair.stall()
    until(lambda: not early.exists())
    pair.source.stop()
    assert list(filed(pair.archive)) == ["early"]


@pytest.mark.parametrize("power_cut", [False, True])
def test_a_restart_resumes_in_mid_file(site, request, power_cut):
    folder, image = site.folder / "relay", site.folder / "image"
    if power_cut:
        folder.mkdir()
        site.run("-q", image, "40M", program="mkfs.ext4")
        try:
            mount(image, folder)
        except CannotMount as reason:
            pytest.skip(str(reason))
        request.addfinalizer(lambda: unmount(folder))
    pair = Pair(site, "remove=0", "rate=3MB")
    source, path = pair.source, pair.stall()
    site.run("--file-system", folder, program="sync")
    pair.centre.start()
    until(lambda: max(offsets(source), default=0) > 3 * MIB)
    pair.centre.kill()
    freeze(source)
    if power_cut:
        site.run("--sparse=always", image, f"{image}.cut", program="cp")
    source.kill()
    reached = max(offsets(source))
    if power_cut:
        unmount(folder)
        mount(f"{image}.cut", folder)
    pair.reconfigure("remove=0")
    source.start()
    pair.centre.start()
    until(lambda: not path.exists())
    pair.wait_for(scan=LARGE)
    assert re.search("resuming .*out/scan at", source.log())
    assert worker_of(source, "watch")["bytes"] <= len(LARGE) - reached + 12 * CUT


@pytest.mark.parametrize("change", ["rewritten", "replaced", "deleted"])
def test_a_file_that_changes_in_mid_read_never_appears(site, change):
    pair = Pair(site)
    path, other = pair.stall(), LARGE[::-1]
    if change == "rewritten":
        with path.open("r+b") as file:
            file.write(other)
    elif change == "replaced":
        put(pair.source, ".new", other).rename(path)
    else:
        path.unlink()
    put(pair.source, "after")
    pair.centre.start()
    pair.wait_for(after=b"after", **({} if change == "deleted" else {"scan": other}))
    assert digests(scan=LARGE)["scan"] not in tree(pair.archive).values()
    until(lambda: worker_of(pair.source, "watch")["products"] == 1 + (change != "deleted"))


def test_resend_in_mid_file_starts_a_new_run(site):
    pair = Pair(site)
    path = pair.stall()
    first = pair.source.products()[0]["segment"]["run"]
    site.run("resend", pair.source.config, path)
    pair.source.wait_for_log("again")
    pair.centre.start()
    pair.wait_for(scan=LARGE)
    assert pair.source.products()[-1]["segment"]["run"] != first


@pytest.mark.parametrize("change", ["queue", "split"])
def test_a_run_begins_again_in_a_new_queue_or_with_another_split(site, change):
    pair = Pair(site, "remove=0")
    path = pair.stall()
    pair.source.stop()
    if change == "queue":
        pair.source.queue.unlink()
    else:
        pair.reconfigure("remove=0 split=64K")
    pair.source.start()
    pair.centre.start()
    until(lambda: not path.exists())
    pair.wait_for(scan=LARGE)
    assert "resuming" not in pair.source.log()


@pytest.mark.parametrize("confirm", ["", "confirm=next-hop"])
@pytest.mark.parametrize("loss", ["hold-max", "release"])
def test_a_file_whose_head_was_lost_is_not_removed(site, loss, confirm):
    """The centre gets the last segment, and acknowledges it."""
    pair = Pair(site, f"remove=0 {confirm}", "hold-max=600K" * (loss == "hold-max"))
    source = pair.source
    path = put(source, "scan", LARGE[: MIB + 1])
    source.start()
    if loss == "release":
        until(lambda: source.stat()["cursors"][0]["blocking"])
        site.run("release", source.config, "centre")
    until(lambda: worker_of(source, "watch")["products"])
    pair.centre.start()
    source.wait_for_log("scan is not removed")
    until(lambda: MIB in offsets(pair.centre))
    assert path.exists() and not filed(pair.archive)
    assert pair.where(source, path)["state"] == "sent"

    source.stop()
    pair.reconfigure(f"remove=0 {confirm}")
    source.start()
    site.run("resend", source.config, path)
    until(lambda: not path.exists())
    pair.wait_for(scan=LARGE[: MIB + 1])


def test_a_file_whose_head_went_with_the_next_hop_is_not_removed(site):
    pair = Pair(site, "remove=0", "rate=4MB")
    source, centre, path = pair.source, pair.centre, pair.stall()
    centre.start()
    until(lambda: min(offsets(source), default=0) > 0)
    centre.kill()
    centre.queue.unlink()
    shutil.rmtree(pair.archive)
    pair.archive.mkdir()
    centre.start()
    until(lambda: pair.where(source, path)["state"] == "sent")
    assert path.exists() and not filed(pair.archive)
    site.run("resend", source.config, path)
    until(lambda: not path.exists())
    pair.wait_for(scan=LARGE)


def stages(relay):
    """Those whose time left is known."""
    return {file["stage"]: file for file in relay.status()["large_files"] if file["seconds_left"]}


def test_status_and_where_show_progress_at_each_stage(site):
    pair = Pair(site, allow="rate=300kB")
    source, centre, path = pair.source, pair.centre, pair.stall()
    until(lambda: "held for centre, which is away" in pair.where(source, path)["reason"])
    centre.start()
    until(lambda: len(stages(source)) == len(stages(centre)) == 2)
    seen = stages(source) | stages(centre)
    assert list(seen) == ["queueing", "sending", "receiving", "assembling"]
    assert (seen["sending"]["by"], seen["receiving"]["by"]) == ("centre", "relay")
    for file in seen.values():
        assert file["id"] == "scan" and 0 < file["bytes"] < file["total"] == len(LARGE)
        left = (file["total"] - file["bytes"]) / file["bytes_per_second"]
        assert file["seconds_left"] == pytest.approx(left, abs=1)
    words = r"[\d.]+ .iB of 6.* MiB \(\d+%\) at .*, .* left"
    assert re.search(f"scan +sending +centre +{words}", site.run("status", source.config).out)
    for relay, stage in ((source, "queueing"), (centre, "assembling")):
        assert re.search(
            f"{stage}.*: {words}", site.run("where", relay.config, "scan", status=1).out
        )

    source.stop()
    assert "have gone into the queue" in pair.where(source, path)["reason"]
    pair.reconfigure("")
    source.start()
    until(lambda: pair.where(source, path)["state"] == "safe")
    until(lambda: not source.status()["large_files"] and not centre.status()["large_files"])
    until(lambda: pair.web.json()["recent_products"])
    assert [(feed["products"], feed["bytes"]) for feed in pair.web.json()["feeds"]] == [
        (1, len(LARGE))
    ]


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
def test_the_page_shows_progress(site):
    browser, pair = Browser(site), Pair(site, allow="rate=200kB")
    pair.stall()
    pair.centre.start()
    until(lambda: len(stages(pair.centre)) == 2)
    browser.call("Page.navigate", url=f"http://{pair.web.address}/")
    until(lambda: re.search(r"scanassembling.* of 6 MiB \(\d+%\).*B/s\d", browser.text("#large")))
    for width in (360, 1280):
        browser.emulate(width, "light")
        assert browser.value("document.documentElement.scrollWidth") <= width
