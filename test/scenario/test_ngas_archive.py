"""Uploads through NGAS's API."""

import contextlib
import os
import shutil
import socket
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from archives import kept, levels, wait_until_filed
from harness import SOURCE, listing, tree, until
from links import links, noise
from ngas_peer import OPEN, SOUND, STORE, server
from power import freeze, mounted

NINE = b"123456789"


def test_each_clients_way_of_naming_a_file(site):
    hub = server(site, listen="feed=mwa.raw").start()
    python = hub.ngas.raw(
        b"POST /ARCHIVE?file_version=-1&async=0&no_versioning=0&filename=/d/a+1.bin HTTP/1.1\r\n"
        b"Host: x\r\nContent-Type: image/x-fits\r\nContent-Length: 9\r\n\r\n" + NINE
    )
    wanted = {"FileId": "a 1.bin", "FileSize": "9", "Format": "image/x-fits"}
    assert (wanted | {"Checksum": "3421780262"}).items() <= python.file.items()
    assert python.body.index(b" State=") < python.body.index(b" SubState=")
    assert int(python.headers["Content-Length"]) == len(python.body)
    c = hub.ngas.raw(
        b"POST /ARCHIVE HTTP/1.0\r\nUser-agent: NG/AMS C-API\r\nContent-Length: 9\r\n"
        b"Content-Type: ngas/archive-request\r\n"
        b'Content-Disposition: attachment; filename="b%3B+.bin"; wait="1"\r\n\r\n' + NINE
    )
    assert (c.file["FileId"], c.file["Format"]) == ("b;+.bin", "application/octet-stream")
    delivery = hub.ngas.raw(
        b"POST /QARCHIVE?feed=mwa.cal&crc_variant=crc32c HTTP/1.1\r\nHost: x\r\n"
        b"NGAS-File-CRC: 3808858755\r\nContent-Length: 9\r\n"
        b'Content-Disposition: attachment; filename="c.bin"; file_id=n1/a=%41; \xe9\r\n\r\n' + NINE
    )
    assert (delivery.file["FileId"], delivery.file["ChecksumPlugIn"]) == ("n1/a=%41; é", "crc32c")
    assert hub.ngas("ARCHIVE", iter([b"1234", b"56789"]), filename="chunked").version == 1
    got = hub.ngas.raw(b"GET RETRIEVE?file_id=a%201.bin HTTP/1.0\nUser-Agent: NG/AMS C-API\r\n\n")
    assert (got.body, got.headers["Content-Type"]) == (NINE, "image/x-fits")
    assert got.headers["Content-Disposition"] == 'attachment; filename="a 1.bin"'
    assert [p["feed"] for p in hub.products()] == ["mwa.raw", "mwa.raw", "mwa.cal", "mwa.raw"]
    (row,) = links(hub, name="ngas", direction="in")
    assert (row["products"], row["bytes"]) == (4, 36)
    hub.stop()


def test_every_version_is_kept_and_a_repeat_is_none(site):
    hub = server(site).start()
    contents = [b"one", b"one", b"two", b"two", b"one"]
    assert [hub.ngas.archive("f", content).version for content in contents] == [1, 1, 2, 2, 3]
    assert hub.ngas.archive("f", b"four", no_versioning=1).version == 4
    hub.kill()
    hub.start()
    assert hub.ngas.archive("f", b"four").version == 4
    versions = [hub.ngas.retrieve("f", file_version=n) for n in (1, 2, 3, 4, -1)]
    assert versions == [b"one", b"two", b"one", b"four", b"four"]
    assert [state for _, state, _ in kept(hub)] == ["ok", "replaced", "replaced", "replaced"]
    assert levels(hub) == {}

    # Equal CRCs and sizes are not equal bytes.
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    assert [hub.ngas.archive("g", word).version for word in (b"plumless", b"buckeroo")] == [1, 2]

    with ThreadPoolExecutor(8) as clients:
        numbers = list(clients.map(lambda n: hub.ngas.archive("h", b"%d" % n).version, range(24)))
    assert sorted(numbers) == list(range(1, 25))
    for n, number in enumerate(numbers):
        assert hub.ngas.retrieve("h", file_version=number) == b"%d" % n
    assert (hub.archive / "h").read_bytes() == b"%d" % numbers.index(24)


def test_a_wrong_crc_a_cut_or_a_bad_id_stores_nothing(site):
    hub = server(site, queue="size=1M").start()
    large = noise(3_000_000)
    for content in (NINE, large):
        reply = hub.ngas("QARCHIVE", content, {"NGAS-File-CRC": "1"}, filename="f")
        assert f"is {zlib.crc32(content)}, not 1" in reply.refusal
    other_kind = {"NGAS-File-CRC": "3808858755"}
    assert hub.ngas("QARCHIVE", NINE, other_kind, filename="f", crc_variant="crc32").refusal
    with hub.ngas.connect() as cut:
        cut.sendall(b"POST /ARCHIVE?filename=f HTTP/1.0\r\nContent-Length: 3000001\r\n\r\n" + large)
        until(lambda: links(hub, streams=1))
        cut.shutdown(socket.SHUT_WR)
        hub.wait_for_log("cut short")
    for bad in ("../up", "a/", ".versions/x", "new\nline", "x" * 256, "x/" * 2100 + "x"):
        assert hub.ngas.archive(bad, NINE).refusal.startswith("NGAMS_ER_DAPI_BAD_FILE:4003:")
    assert "NUL" in hub.ngas.archive("a\0b", NINE).refusal
    assert "empty" in hub.ngas.archive("f", b"").refusal
    assert (hub.ids(), listing(hub.archive)) == ([], [])

    for name, told in (("signed", "-873187034"), ("unnamed", "3808858755")):
        assert hub.ngas("QARCHIVE", NINE, {"NGAS-File-CRC": told}, filename=name).version == 1
    assert [hub.ngas.archive("large", large).version for _ in range(2)] == [1, 1]
    assert hub.ngas.retrieve("large") == large
    assert hub.ngas.archive("whole", large[:300_000]).version == 1
    assert {product["hops"] for product in hub.products()} == {0}
    wait_until_filed(hub)
    site.run("verify", "-q", hub.queue)
    site.run("audit", hub.config)


def test_a_relay_with_no_archive_vouches_only_on_a_receipt(site):
    port = site.port()
    lines = f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 hold-for=centre archive=yes\n"
    gateway = server(site, lines + 'ACCEPT ANY ".*" 127.0.0.1').start()
    for content in (b"one", b"two", b"two"):
        gateway.ngas.archive("f", content)
    assert gateway.ngas("STATUS", file_id="f").version == 2
    assert "passed on" in gateway.ngas("CHECKFILE", file_id="f", file_version=2).refusal
    centre = server(site, f'{OPEN}{STORE}\nREQUEST ANY ".*" 127.0.0.1:{port}', name="centre")
    centre.start()
    until(lambda: SOUND in gateway.ngas("CHECKFILE", file_id="f", file_version=2).message)
    assert [centre.ngas.retrieve("f", file_version=n) for n in (1, 2)] == [b"one", b"two"]
    assert levels(centre) == {}


def test_a_full_queue_refuses_until_there_is_room(site):
    hub = server(site, queue="size=1M")
    hub.archive.rmdir()
    hub.start()
    assert [hub.ngas.archive(name, noise(400_000)).version for name in "ab"] == [1, 1]
    assert "queue is full" in hub.ngas.archive("c", noise(400_000)).refusal
    assert hub.ids() == ["a", "b"]
    hub.archive.mkdir()
    wait_until_filed(hub)
    assert hub.ngas.archive("c", noise(400_000)).version == 1


def test_an_upload_that_no_hold_selects_is_refused(site):
    holds = 'STORE a.b "^kept" archive\nALLOW c.d 127.0.0.2 .* secret hold-for=centre\n'
    hub = server(site, holds + OPEN, queue="size=1M").start()
    assert "will be refused" in hub.log()
    for name, feed in (("kept", "ngas.archive"), ("other", "a.b"), ("secret", "c.d")):
        assert "no hold selects it" in hub.ngas.archive(name, b"x", feed=feed).refusal
    assert [hub.ngas.archive("kept", b"x", feed=feed).version for feed in ("a.b", "c.d")] == [1, 2]

    loose = server(site, OPEN, "unheld=yes", "loose", queue="size=1M").start()
    assert "smaller than the queue" in loose.ngas.archive("large", noise(1_500_000)).refusal
    assert loose.ngas.archive("small", b"x").version == 1
    assert (hub.ids(), loose.ids()) == (["kept", "kept"], ["small"])


def test_numbers_are_not_given_again_after_the_loss_of_the_queues_disk(site):
    hub = server(site).start()
    hub.ngas.archive("f", b"filed")
    wait_until_filed(hub)
    hub.kill()
    for path in hub.folder.glob("queue*"):
        path.unlink()
    hub.start()
    assert hub.ngas.archive("f", b"new").version > 1_000_000
    assert SOUND not in hub.ngas("CHECKFILE", file_id="f", file_version=2).message


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_a_full_disk_refuses_and_a_power_cut_loses_no_answered_upload(site):
    hub = server(site)
    spool = hub.folder / "spool"
    spool.mkdir()
    hub.config.write_text(f"NAME hub\nQUEUE spool/queue size=4M\n{hub.head}{OPEN}{STORE}\n")
    site.run("-q", "spool.img", "16M", program="mkfs.ext4")
    site.run("-q", "-m0", "archive.img", "4M", program="mkfs.ext4")
    with (
        mounted(site.folder / "spool.img", spool),
        mounted(site.folder / "archive.img", hub.archive),
    ):
        hub.start()
        assert "is full" in hub.ngas.archive("f", noise(5_000_000)).refusal
        assert levels(hub) == {"worker_error": "warning"}
        assert tree(hub.archive) == {}
        for number in range(1, 6):
            assert hub.ngas.archive("f", noise(100_000, number)).version == number
        freeze(hub)
        shutil.copy(site.folder / "spool.img", site.folder / "spool.cut")
        shutil.copy(site.folder / "archive.img", site.folder / "archive.cut")
        hub.kill()
    with (
        mounted(site.folder / "spool.cut", spool),
        mounted(site.folder / "archive.cut", hub.archive),
    ):
        hub.start()
        for number in range(1, 6):
            assert hub.ngas.retrieve("f", file_version=number) == noise(100_000, number)
        wait_until_filed(hub)
        assert [state for _, state, _ in kept(hub)] == ["ok"] + 4 * ["replaced"]
        hub.kill()


def test_an_index_of_format_1_opens(site):
    hub = server(site, f'{OPEN}{STORE}\nSEND a.b ".*" 127.0.0.1:1 protocol=ngas')
    with contextlib.closing(sqlite3.connect(f"{hub.queue}.ngas")) as stored:
        stored.executescript((SOURCE / "test/formats/ngas-1.sql").read_text())
    hub.start()
    assert hub.ngas.archive("n/scan", b"one").version == 3
    wait_until_filed(hub)
    assert hub.ngas.retrieve("n/scan", file_version=1) == b"one"
    assert [row["subscr_id"] for row in hub.ngas.query("subscribers_list")] == ["centre"]
