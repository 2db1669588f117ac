"""Getting products into a queue from the command line."""

import hashlib
import os
import random
import signal
import struct
import subprocess

import pytest
from harness import PQRELAY, PRELOADING, until


@pytest.fixture
def node(site):
    made = site.relay("node")
    site.run("create", "-q", made.queue, "-s", "48M")
    return made


def insert(node, *words, **options):
    return node.site.json_lines("insert", "-q", node.queue, "--json", *words, **options)[0]


def counts(inserted=0, duplicates=0, failed=0):
    return {"inserted": inserted, "duplicates": duplicates, "failed": failed}


def cat(node, *words):
    return node.site.run("cat", "-q", node.queue, *words).stdout


def ldm_record(product_id, content, number=7):
    name, origin = product_id.encode(), b"ldm.example.org"
    fields = struct.pack("=IQIII", len(content), 1_700_000_000, 250_000, 0x4, number)
    strings = b"".join(struct.pack("=I", len(text)) + text for text in (name, origin))
    header = hashlib.md5(content).digest() + fields + strings
    return struct.pack("=I", len(header) + 4) + header + content


def test_files_and_folders_get_their_ids_and_keep_their_bytes(site, node):
    contents = {"a/empty": b"", "a/large": random.Random(1).randbytes(9_000_000), "b": b"b"}
    (site.folder / "night/a").mkdir(parents=True)
    for name, content in contents.items():
        (site.folder / "night" / name).write_bytes(content)
    assert insert(node, "-f", "Muser.Raw", "night/", "night/b") == counts(4)
    assert insert(node, "-f", "muser.raw", "night") == counts(duplicates=3)
    assert insert(node, "-p", "copy", "night/a") == counts(2)
    assert node.ids() == [*contents, "night/b", "copy/empty", "copy/large"]
    for product in node.products("-f", "muser.*", "-p", "^(a/|b)"):
        content = contents[product["id"]]
        assert product["digest"] == "sha256:" + hashlib.sha256(content).hexdigest()
        assert cat(node, "-p", f"^{product['id']}$") == content


def test_bad_paths_are_each_reported_and_the_rest_go_in(site, node):
    os.mkfifo(site.folder / "fifo")
    os.symlink("nowhere", site.folder / "dangling")
    (site.folder / "good").write_text("good")
    with (site.folder / "huge").open("wb") as huge:
        huge.truncate(5 << 30)
    done = site.run(
        "insert", "-q", node.queue, "fifo", "dangling", "huge", "gone", "good", status=1
    )
    assert [line.split(":")[1].strip() for line in done.stderr.splitlines()] == [
        *("fifo", "dangling", "huge", "gone")
    ]
    assert "larger than the queue" in done.stderr
    assert node.ids() == ["good"]


def test_the_same_bytes_under_a_new_name_are_a_new_product(site, node):
    (site.folder / "x").write_text("same")
    results = [insert(node, "-p", name, "x") for name in ("raw/x", "display/x", "raw/x")]
    assert results == [counts(1), counts(1), counts(duplicates=1)]


def test_signatures_are_as_documented(node):
    def signed(*flags):
        node.insert("a/b.txt", b"hello\n", "--created", "2024-03-01T00:00:00Z", *flags)
        return node.products()[-1]["signature"]

    def by_default(mask, feed, digest):
        start = struct.pack("<Iq32s", mask, 1_709_251_200_000_000, digest(b"hello\n").digest())
        return hashlib.sha256(start + feed + b"\0a/b.txt").hexdigest()[:32]

    vectors = [
        "291b6b57eef4c9f193c75f3ecfc2ae9a",
        "7bcdd7e653387fe55f73bae34e4d664e",
        "4e8c6ca4cc517580577388c9b5507b4b",
    ]
    assert signed() == by_default(0x40000000, b"", hashlib.sha256) == vectors[0]
    assert signed("-f", "muser.raw") == by_default(0, b"muser.raw", hashlib.sha256) == vectors[1]
    assert signed("--digest", "MD5") == by_default(0x40000000, b"", hashlib.md5) == vectors[2]
    assert signed("--signature", "content") == hashlib.md5(b"hello\n").hexdigest()
    assert signed("--signature", "id") == hashlib.md5(b"a/b.txt").hexdigest()


def test_a_long_stdin_is_one_product_and_an_endless_one_is_refused(site, node):
    content = random.Random(2).randbytes(17_000_000)
    node.insert("long", content, "--origin", "dish", "-s", "9")
    assert cat(node) == content
    assert [(each["origin"], each["number"]) for each in node.products()] == [("dish", 9)]
    with open("/dev/zero", "rb") as zeros:
        done = site.run("insert", "-q", node.queue, "-", stdin=zeros, status=1)
    assert "nothing reads or holds" in done.stderr


def test_chunks_appear_as_they_fill_and_a_signal_keeps_the_rest(site, node):
    words = ["insert", "-q", node.queue, "-p", "scan", "-s", 5, "--chunk", "1K", "-"]
    cutter = site.spawn(*words, stdin=subprocess.PIPE, bufsize=0)
    content = random.Random(3).randbytes(2500)
    cutter.stdin.write(content)
    until(lambda: len(node.ids()) == 2)
    cutter.send_signal(signal.SIGINT)
    assert cutter.wait() == 0
    cutter.stdin.close()
    assert node.ids() == ["scan.0000000005", "scan.0000000006", "scan.0000000007"]
    assert cat(node) == content


def test_an_ldm_stream_keeps_its_descriptions(node):
    large = random.Random(4).randbytes(9_000_000)
    small = [ldm_record(f"SAUS{n} KWBC", b"%d" % n) for n in range(3000)]
    cut = ldm_record("cut", bytes(25 << 20))
    stream = b"".join([*small, ldm_record("large", large), cut, small[0], ldm_record("z", b"z")])
    assert insert(node, "--ldm-stream", input=stream) == counts(3003, 1)
    first = node.products("-p", "^SAUS0 ")[0]
    assert (first["feed"], first["origin"], first["number"]) == ("HDS", "ldm.example.org", 7)
    assert first["created"] == "2023-11-14T22:13:20.250000Z"
    assert first["signature"] == hashlib.md5(b"0").hexdigest()
    assert cat(node, "-p", "^(large|z)$") == large + b"z"


@pytest.mark.parametrize(
    ("tail", "message"),
    [(ldm_record("cut", b"abc")[:-1], "ended inside"), (b"plain text, no header", "valid header")],
)
def test_a_broken_ldm_stream_keeps_what_came_before(site, node, tail, message):
    stream = ldm_record("good", b"1") + tail
    done = site.run("insert", "-q", node.queue, "--ldm-stream", "-", input=stream, status=1)
    assert message in done.stderr
    assert node.ids() == ["good"]


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["-f", "NEXRAT2", "-"],
        ["--digest", "crc", "-"],
        ["--chunk", "0"],
        ["--chunk", "1K", "file"],
        ["--created", "soon", "-"],
        ["-p", "x" * 4096, "-"],
    ],
)
def test_wrong_usage_exits_2(site, node, words):
    assert site.run("insert", "-q", node.queue, *words, status=2).stderr
    assert node.ids() == []


def test_writers_that_are_killed_leave_counts_right_and_the_queue_usable(site):
    node = site.relay("node")
    site.run("create", "-q", node.queue, "-s", "10M")
    chance = random.Random(5)
    for trial in range(12):
        with open("/dev/urandom", "rb") as noise:
            size = chance.choice([100, 66_240])
            words = ["insert", "-q", node.queue, "-p", f"noise{trial}", "--chunk", size]
            writers = [site.spawn(*words, stdin=noise) for _ in range(2)]
        until(lambda: node.stat()["evicted"] > 0)
        node.insert(f"kept{trial}")
        for writer in writers:
            writer.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
            writer.wait()
        stat = node.stat()
        assert stat["damaged"] == 0
        listed = site.run("list", "-q", node.queue).out.splitlines()
        assert stat["products"] == len(listed) == stat["used_slots"]
        site.run("verify", "-q", node.queue)
        node.insert(f"after{trial}")
        assert len(node.products("-p", f"^after{trial}$")) == 1


def test_insertion_time_keeps_its_order_and_comes_back_after_a_wrong_clock(site, node):
    env = os.environ | PRELOADING
    for name, shift in [("first", "+0"), ("past", "-2h"), ("future", "+2h"), ("last", "+0")]:
        words = ["-f", shift, PQRELAY, "insert", "-q", node.queue, "-p", name, "-"]
        site.run(*words, program="faketime", input=b"x", env=env)
    products = node.products("--since", "10m", "--until", "now")
    assert [each["id"] for each in products] == ["first", "past", "future", "last"]
    assert [each["inserted"] for each in products] == sorted(each["inserted"] for each in products)
