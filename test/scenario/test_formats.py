"""Queue files of every released format open whole. The stored files must never be regenerated."""

import pytest
from harness import SOURCE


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
    assert [(each["name"], each["seq"], each["held"]) for each in stat["cursors"]] == [
        ("127.0.0.1:24787 ANY", 6, False),
        ("centre", 2, True),
    ]
    assert "centre" in site.run("insert", "-q", hub.queue, "--no-wait", "-", status=1).stderr
