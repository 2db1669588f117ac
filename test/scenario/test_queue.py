"""Making, inspecting and looking after a queue from the command line."""

import json
import os
import re
import resource
import shutil
import signal
import struct
import subprocess

import pytest
from harness import PQRELAY, until

LOCK_WORD = 4096 + 64  # shared_state.lock, in src/pq/file/runtime.h


@pytest.fixture
def node(site):
    made = site.relay("node")
    site.run("create", "-q", made.queue, "-s", "1M")
    return made


def on(node, command, *words, **options):
    return node.site.run(command, "-q", node.queue, *words, **options)


def overwrite(path, offset, content):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(content)


def test_create_never_overwrites_unasked_nor_a_queue_in_use(site, node):
    node.insert("old")
    assert "-c" in on(node, "create", "-s", "2M", status=1).stderr
    reader = site.spawn("list", "-q", node.queue, "--follow", stdout=subprocess.PIPE)
    assert b"old" in reader.stdout.readline()
    assert "in use" in on(node, "create", "-s", "2M", "-c", status=1).stderr
    assert "in use" in on(node, "resize", "-s", "2M", status=1).stderr
    reader.kill()
    reader.communicate()
    on(node, "create", "-s", "2M", "-S", "77", "-c", "--force")
    assert [node.stat()[key] for key in ("products", "capacity_bytes", "slots")] == [0, 2 << 20, 77]
    assert node.queue.stat().st_blocks * 512 >= node.queue.stat().st_size


def test_a_queue_that_cannot_fit_fails_at_once_with_both_sizes_and_leaves_nothing(site):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))

    limited = site.run("create", "-q", "queue", "-s", "1G", status=1, preexec_fn=limit).stderr
    assert "needs 1.2 GiB" in limited
    assert "is 4.0 MiB" in limited
    assert "free space" in site.run("create", "-q", "queue", "-s", "60T", status=1).stderr
    assert not list(site.folder.iterdir())


@pytest.mark.parametrize(
    ("spoil", "cause", "remedy"),
    [
        (lambda path: path.unlink(), "there is no queue", "pqrelay create"),
        (lambda path: os.truncate(path, 0), "it is empty", "create -c"),
        (lambda path: os.truncate(path, 100), "truncated", "restore"),
        (lambda path: os.truncate(path, 2_000_000), "truncated", "restore"),
        (lambda path: path.write_text("a letter\n" * 999), "not a pqrelay queue", "check the path"),
        (lambda path: overwrite(path, 0, bytes(4096)), "overwritten", "create -c"),
        (lambda path: overwrite(path, 41, b"\xff"), "header", "restore"),
        (lambda path: overwrite(path, 8, struct.pack("<Q", 3)), "version 3, newer", "upgrade"),
    ],
)
def test_an_unusable_file_gets_its_cause_and_remedy_and_is_left_alone(node, spoil, cause, remedy):
    spoil(node.queue)
    before = node.queue.exists() and node.queue.read_bytes()
    for command in (["stat"], ["list"], ["verify"], ["insert", "-"], ["resize", "-s", "2M"]):
        message = on(node, *command, status=1).stderr
        assert cause in message
        assert remedy in message
    assert before == (node.queue.exists() and node.queue.read_bytes())


def test_selection_by_feed_pattern_and_time(node):
    for name, feed in [("a.fits", "ska.low"), ("b.txt", "ska.low.vis"), ("c.fits", "IDS")]:
        node.insert(name, name[0].encode(), "-f", feed)
    middle = node.products()[1]["inserted"]
    assert on(node, "cat", "-f", "ska.low.*").out == "ab"
    assert on(node, "cat", "-f", "IDS|DDPLUS").out == "c"
    assert on(node, "cat", "-p", r"\.fits$").out == "ac"
    assert on(node, "cat", "--since", middle).out == "bc"
    assert on(node, "cat", "--until", middle).out == "ab"
    assert on(node, "cat", "--since", "1h", "--until", "30m").out == ""
    assert "NEXRAD2" in on(node, "list", "-f", "NEXRAT2", status=2).stderr


def test_ids_stay_text(node):
    name = b"new\nline \x1b[31m \xff"
    node.insert(os.fsdecode(name))
    assert on(node, "list").out.endswith("new\\nline \\x1b[31m \\xff\n")
    assert node.products()[0]["id_hex"] == name.hex()


def test_follow_shows_each_product_as_it_comes(site, node):
    node.insert("before", b"1\n")
    lister = site.spawn("list", "-q", node.queue, "--follow", "--json", stdout=subprocess.PIPE)
    catter = site.spawn("cat", "-q", node.queue, "--follow", "-p", "^a", stdout=subprocess.PIPE)
    assert json.loads(lister.stdout.readline())["id"] == "before"
    node.insert("after", b"2\n")
    assert json.loads(lister.stdout.readline())["id"] == "after"
    assert catter.stdout.readline() == b"2\n"


def test_a_stalled_cat_stops_no_insert_and_then_admits_its_gap(site, node):
    node.insert("first", b"1" * 300_000)
    node.insert("second", b"2")
    catter = site.spawn("cat", "-q", node.queue, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    start = os.read(catter.stdout.fileno(), 1)
    on(node, "insert", "--no-wait", "--chunk", "100K", input=bytes(3 << 20))
    rest, message = catter.communicate()
    assert start + rest == b"1" * 300_000
    assert b"gap" in message
    assert catter.returncode == 1


def test_damage_is_named_never_served_and_logged(node):
    for name in ("one", "two", "three"):
        node.insert(name, f"<content of {name}>".encode())
    overwrite(node.queue, node.queue.read_bytes().index(b"<content of two>"), b"?")
    assert '"two" is damaged' in on(node, "verify", status=1).stderr
    assert on(node, "cat", status=1).out == "<content of one><content of three>"
    assert on(node, "cat", "-p", "one|three").stderr == ""
    assert [(gap["reason"], gap["count"]) for gap in node.gaps()] == [("damaged", 1)]
    assert node.stat()["damaged"] == 1
    on(node, "verify")


def test_a_search_that_skims_misses_neither_a_match_nor_a_damaged_id(node):
    on(node, "insert", "-p", "scan", "--chunk", "10", input=bytes(9000))
    ids = [each["id"] for each in node.products()]
    for pattern in "07$", "an.*12", "n.?0*8?1", "123|77", "(12|77)0", "x*1{2}", "^" + ids[500]:
        wanted = [each for each in ids if re.search(pattern, each)]
        assert 0 < len(wanted) < len(ids)
        assert [each["id"] for each in node.products("-p", pattern)] == wanted
    overwrite(node.queue, node.queue.read_bytes().index(ids[500].encode()), b"?")
    assert "damaged" in on(node, "list", "-p", ids[500], status=1).stderr


def test_delete_needs_a_selection_gives_room_back_and_leaves_a_gap(node):
    for name in ("keep", "drop1", "drop2"):
        node.insert(name, bytes(100_000))
    on(node, "delete", status=2)
    on(node, "delete", "-p", "", status=2)
    assert on(node, "delete", "-p", "^drop").out == "2 deleted\n"
    stat = node.stat()
    assert node.ids() == ["keep"]
    assert (stat["bytes"], stat["oldest_seq"], stat["newest_seq"]) == (100_000, 1, 1)
    assert stat["used_bytes"] < 101_000
    assert "up to 2 products" in on(node, "gaps").out


def test_held_products_resist_delete_resize_and_eviction(site, node):
    node.configure(f"LISTEN 127.0.0.1:{site.port()}\nALLOW ANY 127.0.0.1 hold-for=centre")
    node.start().stop()
    full = on(node, "insert", "--no-wait", "--chunk", "100K", input=bytes(2 << 20), status=1)
    assert "centre" in full.stderr
    assert "--force" in on(node, "delete", "-f", "ANY", status=1).stderr
    assert "held" in on(node, "resize", "-s", "500K", status=1).stderr
    assert node.stat()["products"] == 10
    (site.folder / "late").write_bytes(bytes(100_000))
    waiting = site.spawn("insert", "-q", node.queue, "late", stderr=subprocess.PIPE)
    assert b"pqrelay release" in waiting.stderr.readline()
    on(node, "delete", "-p", "0$", "--force")
    assert waiting.wait() == 0
    on(node, "resize", "-s", "4M")
    assert [(each["name"], each["lag_products"]) for each in node.stat()["cursors"]] == [
        ("centre", 10)
    ]


def test_stat_says_whether_bytes_or_slots_are_the_limit(site, node):
    on(node, "create", "-c", "--force", "-s", "64M")
    on(node, "insert", "-f", "IDS", "--chunk", "100", input=bytes(5_000_000))
    stat = node.stat()
    assert (stat["products"], stat["limit"]) == (50_000, "slots")
    assert stat["feeds"] == [{"feed": "IDS", "products": 50_000, "bytes": 5_000_000}]
    assert stat["covers_seconds"] > stat["oldest_seconds"] > 0
    assert "slots, not bytes" in on(node, "stat").out
    on(node, "insert", "--chunk", "1M", input=bytes(70 << 20))
    assert "bytes, not slots" in on(node, "stat").out


def test_the_queue_comes_from_the_flag_the_environment_or_the_config(site, node):
    node.insert("here")
    for env, words in [
        ({"PQRELAY_QUEUE": str(node.queue)}, []),
        ({"PQRELAY_CONFIG": str(node.config)}, []),
        ({}, ["--config", node.config]),
        ({"PQRELAY_QUEUE": "elsewhere"}, ["-q", node.queue]),
    ]:
        assert "here" in site.run("list", *words, env=os.environ | env).out


def test_truncation_while_in_use_is_explained(site, node):
    words = ["insert", "-q", node.queue, "--chunk", "1"]
    writer = site.spawn(*words, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    writer.stdin.write(b"1")
    until(node.ids)
    os.truncate(node.queue, 0)
    assert b"truncated" in writer.communicate(b"2")[1]
    assert writer.returncode == 1


@pytest.mark.skipif("PQRELAY_TEST_LARGE" not in os.environ, reason="PQRELAY_TEST_LARGE is not set")
def test_a_product_and_a_queue_over_4_gib(site, node):
    if shutil.disk_usage(site.folder).free < 12 << 30:
        pytest.skip("needs 12 GB of disk")
    on(node, "create", "-c", "--force", "-s", "9G")
    with (site.folder / "huge").open("wb") as huge:
        huge.seek(4 << 30)
        huge.write(b"the end")
    on(node, "insert", "huge")
    node.insert("beyond", b"!")
    assert [each["size"] for each in node.products()] == [(4 << 30) + 7, 1]
    tail = site.run("-c", f"{PQRELAY} cat -q {node.queue} | tail -c 8", program="sh")
    assert tail.out == "the end!"


def test_a_stopped_process_that_holds_the_lock_is_named_and_never_robbed(site, node):
    def holds_lock():
        with node.queue.open("rb") as file:
            return any(os.pread(file.fileno(), 4, LOCK_WORD))

    def stopped_inside():
        writer.send_signal(signal.SIGSTOP)
        os.waitpid(writer.pid, os.WUNTRACED)
        return holds_lock() or writer.send_signal(signal.SIGCONT)

    with open("/dev/zero", "rb") as zeros:
        writer = site.spawn("insert", "-q", node.queue, "--chunk", "1", stdin=zeros)
    until(node.ids)
    until(stopped_inside)
    patient = site.spawn("insert", "-q", node.queue, "-", stderr=subprocess.PIPE)
    assert f"kill -CONT {writer.pid}" in on(node, "stat", status=1).stderr
    assert f"pid {writer.pid}".encode() in patient.stderr.readline()
    assert patient.poll() is None
    writer.kill()
    assert patient.wait() == 0
    on(node, "verify")


def test_where_does_not_deny_a_product_in_a_queue_that_it_cannot_open(site, node):
    node.insert("one")
    overwrite(node.queue, 40, b"?")
    result = site.run("where", node.config, "one", status=1)
    assert "header of the queue" in result.out and "no such file" not in result.out
