"""Files in segments, in one queue: insert, cat, list, delete, verify, and release 1 beside them."""

import hashlib
import os
import signal
import struct
import subprocess

import pytest
from harness import PATIENCE, PQRELAY, until
from links import noise
from peer import checksum

K, M = 1 << 10, 1 << 20


@pytest.fixture
def node(site):
    """A product may have 1 MiB here, so segments have 256 KiB."""
    made = site.relay("node")
    site.run("create", "-q", made.queue, "-s", 8 * M, "--max-product", M)
    return made


def insert(node, name, content, *flags, **options):
    (node.site.folder / name).write_bytes(content)
    return insert_again(node, name, *flags, **options)


def insert_again(node, *words, **options):
    return node.site.json_lines("insert", "-q", node.queue, "--json", *words, **options)[0]


def cat(node, *words, **options):
    return node.site.run("cat", "-q", node.queue, *words, **options)


def sizes(node, *words):
    return [product["size"] for product in node.products(*words)]


def format_of(node):
    with node.queue.open("rb") as file:
        return struct.unpack("<8xQ", file.read(16))[0]


def start_stream(node, name, start):
    """An insert of stdin that has committed two segments of 64 KiB, and waits for more."""
    words = ("insert", "-q", node.queue, "-p", name, "--split", 64 * K, "-")
    source = node.site.spawn(*words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    source.stdin.write(start)
    source.stdin.flush()
    until(lambda: len(sizes(node, "-p", f"^{name}$")) >= 2, "its first segments")
    return source


def test_only_what_cannot_fit_is_cut_and_it_counts_as_one_file(node):
    fits, large = noise(M, "fits"), noise(M + 1, "large")
    insert(node, "fits", fits)
    assert "segment" not in node.products()[0] and format_of(node) == 1
    assert insert(node, "large", large) == {"inserted": 1, "duplicates": 0, "failed": 0}
    assert insert_again(node, "large") == {"inserted": 0, "duplicates": 1, "failed": 0}
    run = node.products("-p", "large")
    assert [
        (each["size"], *map(each["segment"].get, ("offset", "total", "last"))) for each in run
    ] == [
        *((256 * K, at, M + 1, False) for at in range(0, M, 256 * K)),
        (1, M, M + 1, True),
    ]
    assert [each["digest"] for each in run[-2:]] == [
        None,
        "sha256:" + hashlib.sha256(large).hexdigest(),
    ]
    assert cat(node).stdout == fits + large and format_of(node) == 2
    node.site.run("verify", "-q", node.queue)
    assert node.json_lines("delete", "-q", node.queue, "-p", "large") == [{"deleted": 1}]
    stat = node.stat()
    assert [stat[key] for key in ("inserted", "duplicates", "deleted", "products")] == [2, 1, 1, 1]
    assert cat(node).stdout == fits


def test_signatures_are_as_the_manual_says(node):
    content = noise(5000, "signed")
    insert(node, "a", content, "--split", "1", "-f", "muser.raw")
    previous = bytes(16)
    for product, piece in zip(node.products(), (content[:4096], content[4096:]), strict=True):
        place = product["segment"]
        numbers = (0, product["version"], 5000, place["offset"], len(piece), place["last"])
        signed = struct.pack("<6Q", *numbers) + checksum(piece) + previous + b"muser.raw\0a"
        previous = hashlib.sha256(signed).digest()[:16]
        assert product["signature"] == previous.hex()


@pytest.mark.parametrize("sparse", [False, True], ids=["zeros", "holes"])
def test_equal_segments_are_no_duplicates(site, sparse):
    node = site.relay("node")
    site.run("create", "-q", node.queue, "-s", "24M", "--max-product", "4M")
    with (site.folder / "zeros").open("wb") as file:
        file.seek(5 * M) if sparse else file.write(bytes(5 * M))
        file.write(b"island")
        file.truncate(11 * M)
    assert insert_again(node, "zeros")["inserted"] == 1
    assert cat(node).stdout == (site.folder / "zeros").read_bytes()
    site.run("verify", "-q", node.queue)


@pytest.mark.parametrize(
    ("size", "flags", "expected"),
    [
        (0, ["--split", "1M"], [0]),
        (M, ["--split", "1M"], [M]),
        (2 * M, ["--split", "1M"], [M, M]),
        (2 * M + 1, ["--split", "1500K"], [M, M, 1]),
        (9 * M, [], [9 * M]),
        (9 * M + 1, [], [2 * M] * 4 + [M + 1]),
        (12 * M, [], [2 * M] * 6),
    ],
)
def test_stdin_is_cut_only_if_it_turns_out_too_long(site, size, flags, expected):
    node = site.relay("node")
    site.run("create", "-q", node.queue, "-s", "16M", "--max-product", "9M")
    content = noise(size, "stdin")
    node.insert("stream", content, *flags)
    assert sizes(node) == expected
    assert cat(node).stdout == content
    site.run("verify", "-q", node.queue)
    assert os.listdir(node.folder).count("queue") == 1 and not list(node.folder.glob("queue.*"))


def test_cat_never_interleaves_two_runs_and_leaves_out_one_that_never_ends(node):
    a, b, c = (noise(600 * K, name) for name in "abc")
    sources = [start_stream(node, *each) for each in (("a", a[:-9]), ("b", b[:-9]), ("c", c))]
    node.insert("small", b"small")
    for source, rest in ((sources[1], b[-9:]), (sources[0], a[-9:])):
        source.communicate(rest, PATIENCE)
    sources[2].kill()
    done = cat(node, status=1)
    assert done.stdout == b"small" + b + a
    assert "c is left out: its last segment has not come" in done.stderr
    node.insert("c", c, "--split", "64K")
    assert cat(node, "-p", "c").stdout == c


def test_a_run_whose_head_was_evicted_is_left_out(node):
    node.insert("first", b"first")
    other = node.site.spawn("list", "-q", node.queue, "--follow", stdout=subprocess.PIPE)
    other.stdout.readline()
    done = node.site.run("insert", "-q", node.queue, "-p", "long", "-", input=noise(9 * M, "long"))
    assert "only a reader that kept up" in done.stderr
    node.insert("after", b"after")
    done = cat(node, status=1)
    assert done.stdout == b"after" and "some of its segments are not in the queue" in done.stderr
    assert node.stat()["evicted"] == 1


def test_cat_follows_a_file_larger_than_the_queue(site, node):
    content = noise(20 * M, "long")
    with (site.folder / "copy").open("wb") as copy:
        (spool := site.folder / "spool").mkdir()
        env = os.environ | {"TMPDIR": str(spool)}
        follower = site.spawn("cat", "-q", node.queue, "--follow", stdout=copy, env=env)

    def gathered():
        links = (entry.path for entry in os.scandir(f"/proc/{follower.pid}/fd"))
        return sum(os.stat(link).st_size for link in links if str(spool) in os.readlink(link))

    source = start_stream(node, "long", content[:M])
    for at in range(M, len(content), M):
        source.stdin.write(content[at : at + M])
        source.stdin.flush()
        until(lambda at=at: gathered() >= at, "cat to keep up")
    assert (site.folder / "copy").stat().st_size == 0
    source.communicate(timeout=PATIENCE)
    until(lambda: (site.folder / "copy").stat().st_size == len(content), "the whole file")
    assert (site.folder / "copy").read_bytes() == content


def test_a_file_that_changes_in_mid_read_never_ends(site):
    lines = f"LISTEN 127.0.0.1:{site.port()}\nALLOW ANY 127.0.0.1 hold-for=away"
    node = site.relay("node", lines, queue="size=2M").start()
    (site.folder / "scan").write_bytes(noise(9 * M, "scan"))
    source = site.spawn("insert", "-q", node.queue, "scan", stderr=subprocess.PIPE)
    until(lambda: len(sizes(node)) >= 3, "the hold to fill the queue")
    with (site.folder / "scan").open("r+b") as file:
        file.write(b"changed")

    def ended():
        site.run("release", node.config, "away")
        return source.poll() is not None

    until(ended, "the insert to end")
    assert source.returncode == 1 and b"changed while it was read" in source.communicate()[1]
    assert not any(product["segment"]["last"] for product in node.products())
    assert cat(node, status=1).stdout == b""


def test_a_damaged_segment_costs_only_its_file(node):
    content = noise(2 * M, "damaged")
    insert(node, "large", content)
    node.insert("after", b"after")
    with node.queue.open("r+b") as file:
        file.seek(file.read().index(content[M : M + 64]))
        file.write(b"rot")
    assert "large" in node.site.run("verify", "-q", node.queue, status=1).stderr
    assert cat(node, status=1).stdout == b"after"
    insert_again(node, "large")  # fills the hole, after the last segment
    assert cat(node, status=None).stdout == b"after" + content


def test_pqinsert_and_pqcat_take_files_of_any_size(site, node):
    for name in ("pqinsert", "pqcat"):
        (site.folder / name).symlink_to(PQRELAY)
    file, stream = noise(M + 5, "file"), noise(M + 7, "stream")
    (site.folder / "file").write_bytes(file)
    site.run("-q", node.queue, "file", program="./pqinsert")
    site.run("-q", node.queue, program="./pqinsert", input=stream)
    done = site.run("-c", "-q", node.queue, program="./pqcat")
    assert done.stdout == file + stream
    assert "Number of products 2" in done.stderr and "mismatch" not in done.stderr
    site.run("-s", "-q", node.queue, program="./pqcat")


def start_hub(site, **options):
    at = f"127.0.0.1:{site.port()}"
    lines = f'LISTEN {at}\nACCEPT ANY ".*" 127.0.0.1'
    return at, site.relay("hub", lines, queue="size=8M max-product=1M", **options).start()


@pytest.mark.parametrize("split", ["64K", "2M"])
def test_send_gets_a_file_to_a_relay_too_small_for_it(site, split):
    at, hub = start_hub(site)
    content = noise(3 * M + 1, "sent")
    (site.folder / "scan").write_bytes(content)
    words = ("send", at, "scan", "--json", "--split", split)
    results = [site.json_lines(*words)[0] for _ in range(2)]
    assert [(each["sent"], each["duplicates"]) for each in results] == [(1, 0), (0, 1)]
    assert set(sizes(hub)) == {64 * K if split == "64K" else 256 * K, 1}
    assert cat(hub).stdout == content
    site.run("verify", "-q", hub.queue)


def test_send_gives_release_1_only_whole_files(site, release_1):
    at, hub = start_hub(site, program=release_1 / "pqrelay")
    for name, size in (("large", 2 * M), ("fits", M)):
        (site.folder / name).write_bytes(noise(size, name))
    assert "upgrade it" in site.run("send", at, "--split", "64K", "large", "fits", status=1).stderr
    assert sizes(hub) == [M]


def test_release_1_refuses_a_queue_that_has_had_a_segment_and_leaves_it_alone(node, release_1):
    old = {"program": release_1 / "pqrelay"}
    node.insert("small", b"small")
    assert cat(node, **old).stdout == b"small"
    content = noise(2 * M, "large")
    insert(node, "large", content)
    node.site.run("resize", "-q", node.queue, "-s", "4M")
    before = node.queue.read_bytes()
    for words in (["cat"], ["verify"], ["insert", "-"], ["resize", "-s", "5M"]):
        done = node.site.run(*words, "-q", node.queue, status=1, **old)
        assert "format version 2" in done.stderr and "upgrade pqrelay" in done.stderr
    assert node.queue.read_bytes() == before
    assert cat(node).stdout == b"small" + content


def test_nothing_is_cut_while_release_1_has_the_queue_open(site, node, release_1):
    node.insert("small", b"small")
    words = ("list", "-q", node.queue, "--follow")
    old = site.spawn(*words, program=release_1 / "pqrelay", stdout=subprocess.PIPE)
    new = site.spawn(*words, stdout=subprocess.PIPE)
    assert b"small" in old.stdout.readline() and b"small" in new.stdout.readline()
    (site.folder / "large").write_bytes(noise(2 * M, "large"))
    done = site.run("insert", "-q", node.queue, "large", status=1)
    assert f"pid {old.pid}, a program of release 1" in done.stderr
    insert(node, "fits", noise(M, "fits"), "--split", "64K")
    assert sizes(node) == [5, M] and format_of(node) == 1
    old.send_signal(signal.SIGKILL)
    old.wait()
    assert insert_again(node, "large")["inserted"] == 1 and format_of(node) == 2


def test_stdin_of_many_times_the_queues_reaches_an_archive_with_no_option(site):
    at = f"127.0.0.1:{site.port()}"
    lines = f"LISTEN {at}\nALLOW ANY 127.0.0.1 hold-for=centre"
    dish = site.relay("dish", lines, queue="size=1M").start()
    lines = f'REQUEST ANY ".*" {at} hold=yes\nSTORE ANY ".*" archive'
    centre = site.relay("centre", lines, queue="size=1M")
    (centre.folder / "archive").mkdir()
    centre.start()
    content = noise(10 * M, "scan")
    dish.insert("scan", content)
    until((centre.folder / "archive/scan").exists, "the file")
    assert (centre.folder / "archive/scan").read_bytes() == content
    assert dish.stat()["inserted"] == centre.stat()["inserted"] == 1
