"""Queue files of every released format open whole. The stored files must never be regenerated."""

import hashlib
import struct

import pytest
from harness import SOURCE
from peer import checksum


def unpack(name, path):
    _, size, *lines = (SOURCE / "test/formats" / name).read_text().splitlines()
    content = bytearray(int(size))
    for offset, digits in map(str.split, lines):
        piece = bytes.fromhex(digits)
        content[int(offset, 16) : int(offset, 16) + len(piece)] = piece
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["queue-1-closed.txt", "queue-1-killed.txt"])
def test_a_stored_queue_opens_whole(site, name):
    hub = site.relay("hub")
    unpack(name, hub.queue)
    site.run("verify", "-q", hub.queue)
    assert site.run("cat", "-q", hub.queue).stdout == b"scan 3\nscan 4\nMETAR\r\r\n"
    products = hub.products()
    assert [(each["seq"], each["id"], each["feed"], each["hops"]) for each in products] == [
        (3, "scan3", "muser.raw", 1),
        (4, "scan4", "muser.raw", 1),
        (6, "SAUS70 KWBC", "IDS|DDPLUS", 1),
        (8, "empty", "EXP", 0),
    ]
    assert products[0]["signature"] == "0e4bb926f43fe8bf993ed9213f0a0ba4"
    assert products[0]["created"] == "2024-03-01T00:00:00.000000Z"
    assert [(gap["reason"], gap["where"]) for gap in hub.gaps()] == [
        ("deleted", "dish"),
        ("deleted", None),
    ]
    stat = hub.stat()
    assert (stat["evicted"], stat["damaged"], stat["history_used"]) == (2, 0, 3)
    assert {each["feed"]: (each["products"], each["bytes"]) for each in stat["feeds"]} == {
        "muser.raw": (2, 14),
        "IDS|DDPLUS": (1, 8),
        "EXP": (1, 0),
    }
    assert [(each["name"], each["seq"], each["held"]) for each in stat["cursors"]] == [
        ("127.0.0.1:24787 ANY", 6, False),
        ("centre", 2, True),
    ]
    assert "centre" in site.run("insert", "-q", hub.queue, "--no-wait", "-", status=1).stderr


def test_a_stored_queue_with_segments_opens_whole(site):
    hub = site.relay("hub")
    unpack("queue-2.txt", hub.queue)
    site.run("verify", "-q", hub.queue)
    scan = "".join(f"{number}\n" for number in range(1, 101))
    assert site.run("cat", "-q", hub.queue).out == "whole\n" + scan
    run = hub.products("-f", "muser.raw")
    assert [each["segment"]["offset"] for each in run] == [0, 64, 128, 192, 256]
    assert run[-1]["digest"] == "sha256:" + hashlib.sha256(scan.encode()).hexdigest()
    assert hub.stat()["inserted"] == 2


def test_a_queue_can_be_read_by_the_offsets_in_the_manual(site):
    unpack("queue-1-closed.txt", site.folder / "queue")
    file = (site.folder / "queue").read_bytes()

    def numbers(at, count=1):
        return struct.unpack_from(f"<{count}Q", file, at)

    def text(at):
        return file[at : file.index(0, at)].decode()

    def pages(size):
        return -(-size // 4096) * 4096

    _, slots, _, history, indexes = numbers(40, 5)
    assert file[80:88] == checksum(file[:80])
    dirty, _, watermark, _, _, _, last, evicted = numbers(512, 8)
    assert (dirty, watermark, last, evicted) == (0, 8, 8 + 2**20, 2)

    cursors_at = 40 * 4096
    slots_at = cursors_at + 512 * 2048 + 256 * 512
    data_at = slots_at + pages(64 * slots) + pages(16 * history) + pages(indexes)
    products = {}
    for slot in range(slots_at, slots_at + 64 * slots, 64):
        seq, _, offset, size = numbers(slot + 8, 4)
        if file[slot + 56] == 2:
            description = data_at + offset + 8
            content = description + int.from_bytes(file[slot + 58 : slot + 60], "little")
            assert file[description + 24 :][:8] == checksum(file[content : content + size])
            products[seq] = text(description + 108)
    assert products == {3: "scan3", 4: "scan4", 6: "SAUS70 KWBC", 8: "empty"}

    cursors = {}
    for cursor in range(cursors_at, cursors_at + 512 * 2048, 2048):
        kind, _, held = numbers(cursor + 512, 3)
        if kind:
            latest = max(range(cursor, cursor + 288, 72), key=lambda at: numbers(at + 56))
            cursors[text(cursor + 552)] = (kind, held, *numbers(latest + 16))
    assert cursors == {"127.0.0.1:24787 ANY": (1, 0, 6), "centre": (2, 1, 2)}
