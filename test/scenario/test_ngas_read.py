"""RETRIEVE, STATUS, CHECKFILE and QUERY."""

import ast
import http.client
import os
import zlib

import pytest
from archives import insert_file, wait_until_filed
from links import make_files, noise
from ngas_peer import OPEN, SOUND, STORE, server


def rot(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"rot")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_files_that_came_another_way_are_numbered_too(site):
    hub = server(site).start()

    def insert(content, mtime):
        insert_file(hub, "n1/f", content, mtime)
        wait_until_filed(hub)
        return hub.ngas("STATUS", file_id="n1/f")

    first = insert(b"one", 1000)
    assert (first.version, first.file["Checksum"]) == (1, str(zlib.crc32(b"one")))
    assert insert(b"one", 2000).version == 1
    assert insert(b"two", 3000).version == 2
    assert hub.ngas.retrieve("n1/f") == b"two"
    gone = hub.ngas("RETRIEVE", file_id="n1/f", file_version=1).refusal
    assert gone.startswith("NGAMS_ER_UNAVAIL_FILE:4019:ERROR: ")
    assert "NGAMS_INFO_FILE_AVAIL" in hub.ngas("STATUS", file_access="n1/f").message

    # Its own source replaces a file, but not once a client has archived it too.
    assert hub.ngas.archive("n1/f", b"two").version == 3
    insert(b"three", 4_000_000_000)
    assert hub.ngas.retrieve("n1/f", file_version=3) == b"two"

    (hub.archive / "old").write_bytes(b"from before")
    (hub.archive / "empty").touch()
    site.run("audit", hub.config, "--adopt")
    assert [hub.ngas.retrieve(name) for name in ("old", "empty")] == [b"from before", b""]


def test_ranges(site):
    hub = server(site).start()
    hub.ngas.archive("f", b"123456789")

    def part(text, **headers):
        reply = hub.ngas("RETRIEVE", None, headers | {"Range": text}, file_id="f")
        return reply.code, reply.headers["Content-Range"], reply.body[:9]

    curl = {"User-Agent": "curl"}
    assert part("bytes=4-") == (200, "bytes 4-8/9", b"56789")
    assert part("bytes=4-", **curl) == (206, "bytes 4-8/9", b"56789")
    assert part("bytes=1-2", **curl) == (206, "bytes 1-2/9", b"23")
    assert part("bytes=-2", **curl) == (206, "bytes 7-8/9", b"89")
    assert part("bytes=0-99", **curl) == (206, "bytes 0-8/9", b"123456789")
    assert part("bytes=9-", **curl)[:2] == (416, "bytes */9")
    assert {part(text)[0] for text in ("bytes=9-", "bytes=3-1", "bytes=-", "bytes=1-2,4-")} == {400}


def test_damage_is_never_called_sound_or_served(site):
    hub = server(site, queue="size=32M").start()
    large = noise(9_000_000)
    for name, content in ((SOUND, b"small"), ("large", large), ("taken", b"x")):
        hub.ngas.archive(name, content)
        assert hub.ngas("CHECKFILE", file_id=name).message.startswith(SOUND + ":4056:INFO: ")
    rot(hub.archive / SOUND)
    rot(hub.archive / "large")
    (hub.archive / "taken").unlink()
    for name in (SOUND, "large", "taken", SOUND + "-unknown"):
        assert SOUND not in hub.ngas("CHECKFILE", file_id=name).refusal
    assert hub.ngas("CHECKFILE", file_id="large", file_version=2).refusal
    assert "NGAMS_ER_FILE_NOK" in hub.ngas("RETRIEVE", file_id=SOUND).refusal
    assert "NGAMS_ER_UNAVAIL_FILE" in hub.ngas("STATUS", file_id="taken").refusal
    with pytest.raises(http.client.IncompleteRead) as cut:
        hub.ngas.retrieve("large")
    for start in (len(cut.value.partial), 1000):
        rest = {"Range": f"bytes={start}-"}
        assert "NGAMS_ER_FILE_NOK" in hub.ngas("RETRIEVE", None, rest, file_id="large").refusal

    assert hub.ngas.archive("large", large).version == 2
    assert hub.ngas.retrieve("large") == large
    assert SOUND in hub.ngas("CHECKFILE", file_id="large", file_version=2).message


def test_a_second_archive_stands_in_for_a_damaged_one(site):
    hub = server(site, f'{OPEN}{STORE}\nSTORE ANY ".*" other')
    (hub.folder / "other").mkdir()
    hub.start()
    for name in ("archive", "other"):
        hub.ngas.archive(name, b"sound")
        wait_until_filed(hub)
        rot(hub.folder / name / name)
        assert hub.ngas.retrieve(name) == b"sound"


def test_a_file_that_the_archive_has_rejected_is_not_called_sound(site):
    hub = server(site).start()
    hub.ngas.archive("a", b"file")
    hub.ngas.archive("a/b", b"below a file")
    assert SOUND not in hub.ngas("CHECKFILE", file_id="a/b").refusal


def test_ids_stay_text(site):
    hub = server(site).start()
    names = ["a'); DROP TABLE files;--", '<b FileVersion="9">&amp;', "é🔭\\", "x=1;y%41"]
    for name in names:
        assert hub.ngas.archive(name, name.encode()).file["FileId"] == name
        reply = hub.ngas("RETRIEVE", file_id=name)
        assert reply.body == name.encode()
        assert reply.headers["Content-Disposition"].count('"') == 2
        assert hub.ngas("STATUS", file_id=name).body.isascii()
    names.append("inserted\r\nSet-Cookie: \x01")
    hub.insert(names[-1])
    wait_until_filed(hub)
    assert "Set-Cookie" not in hub.ngas("RETRIEVE", file_id=names[-1]).headers
    assert hub.ngas("STATUS", file_id=names[-1]).file["FileId"] == names[-1][:-1] + "\ufffd"
    assert [row["file_id"] for row in hub.ngas.query()] == sorted(names)
    literal = ast.literal_eval(hub.ngas("QUERY", query="files_list").body.decode())
    assert [row[2] for row in literal] == sorted(names)
    assert hub.ngas("QUERY", query="files_list", format="list").body.count(b"\n") == 3 + len(names)
    assert hub.ngas.query("files_like", like="' OR 1 OR '") == []


def test_queries(site):
    hub = server(site).start()
    assert hub.ngas.query() == []
    for name, content in (("obs1", b"123456789"), ("Obs2", b"a"), ("Obs2", b"bb"), ("cal", b"c")):
        hub.ngas.archive(name, content)

    def found(name, **parameters):
        return [(row["file_id"], row["file_version"]) for row in hub.ngas.query(name, **parameters)]

    assert found("files_like", like="obs_") == [("Obs2", 1), ("Obs2", 2), ("obs1", 1)]
    (row,) = hub.ngas.query("files_like", like="%s1")
    assert (len(row), row["checksum"], row["file_size"]) == (17, "3421780262", 9)
    time = row["ingestion_date"]
    assert ("obs1", 1) in found("files_between", start="2020-01-01", end=time)
    assert ("cal", 1) in found("files_between", start=time, end="2999-01-01")
    assert found("files_between", start="2020-01-01", end="2020-01-02") == []
    assert hub.ngas.query("files_stats")[0]["Number of files"] == 4
    assert [r["file_size"] for r in hub.ngas.query("files_list_recent")] == [1, 2, 1, 9]
    (place,) = ast.literal_eval(
        hub.ngas("QUERY", query="lastver_location", like="O%2").body.decode()
    )
    assert place[1:3] == (str(hub.archive / "Obs2"), 2)
    assert len(hub.ngas.query("files_location", like="O%2")) == 2


@pytest.mark.parametrize("site", ["/dev/shm"], indirect=True)
def test_a_long_query_streams_across_archives_while_uploads_go_on(site):
    stores = 'STORE ANY "[0-4]$" archive\nSTORE ANY "[3-9]$" other'
    hub = server(site, OPEN + stores)
    (hub.folder / "other").mkdir()
    hub.start()
    folder, names = make_files(site, "f", 2200, 1)
    site.run("insert", "-q", hub.queue, folder)
    wait_until_filed(hub)
    with hub.ngas.connect() as slow:
        slow.sendall(b"GET /QUERY?query=files_list&format=json HTTP/1.1\r\nHost: x\r\n\r\n")
        assert b"chunked" in slow.recv(500)
        assert hub.ngas.archive("g0", b"x").version == 1
    assert [row["file_id"] for row in hub.ngas.query()] == [*names, "g0"]
    recent = hub.ngas.query("files_list_recent")
    assert (len(recent), recent[0]["file_id"]) == (300, "g0")
    hub.stop()


def test_an_upload_that_is_not_yet_filed_is_known_but_not_sound(site):
    hub = server(site, f"{OPEN}{STORE}")
    hub.archive.rmdir()
    hub.start()
    hub.ngas.archive("f", b"x")
    assert hub.ngas("STATUS", file_id="f").version == 1
    with hub.ngas.connect() as waiting:
        waiting.sendall(b"GET /CHECKFILE?file_id=f HTTP/1.0\r\n\r\n")
        waiting.settimeout(0.3)
        with pytest.raises(TimeoutError):
            waiting.recv(1)
        hub.archive.mkdir()
        waiting.settimeout(None)
        assert SOUND.encode() in waiting.makefile("rb").read()
