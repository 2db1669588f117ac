"""STORE s3://, against MinIO. They are in one file, so that one server does for all."""

import hashlib
import json
import os
import random
import shutil
import threading

import ngas_peer
import pytest
from archives import insert_file, levels, rows, storing, wait_until_filed, write
from buckets import CREDENTIALS, KEY, PART, SECRET, Bucket, Reply, refusal
from harness import PRELOADING, tree, until
from links import upstream
from test_runs_on_links import ACCEPT, push, segment

BIG = random.Random(1).randbytes(2 * PART + 1000)
WHOLE = "size=64M"  # a queue that takes BIG uncut


def filed(relay, files, mtime=1000, *flags):
    if not relay.process:
        relay.start()
    for name, content in files.items():
        insert_file(relay, name, content, mtime, *flags)
    wait_until_filed(relay)
    return relay


def kept(relay, bucket):
    """The id, state and bytes of each row."""
    found = ((row, row["path"].removeprefix(f"{bucket.url}/")) for row in rows(relay, "--versions"))
    return sorted((row["id"], row["state"], bucket.call("GET", path).body) for row, path in found)


def audit(relay, *flags, status=0):
    counts = json.loads(relay.site.run("audit", relay.config, "--json", *flags, status=status).out)
    return {name: count for name, count in counts.items() if count}


def waits_for(relay, cause):
    until(lambda: cause in json.dumps(relay.status()["problems"]), cause)
    assert not relay.status()["healthy"]


def is_clean(relay, bucket):
    """Nothing is left of any upload, there or here."""
    local = [path for path in relay.folder.glob("queue.*.bucket/*") if path.name != ".pqrelay"]
    return not (local or bucket.uploads() or [p for p in bucket.paths() if p.startswith(".pq")])


def test_watched_files_are_filed_with_their_metadata_and_then_removed(site, bucket):
    source = site.folder / "out"
    files = {"a": b"alpha", "night 1/é+&?%#=<b>\n": b"odd", "empty": b"", "big": BIG}
    for name, content in files.items():
        write(source / name, content, 1000.25)
    (source / "a").chmod(0o640)
    lines = f"WATCH dish.raw {source} settle=0 remove=0"
    relay = bucket.store(site, lines=lines, queue=WHOLE).start()
    until(lambda: not tree(source), "the receipts")

    assert bucket.files() == files
    for name, content in files.items():
        said = bucket.metadata(name)
        assert said["sha256"] == hashlib.sha256(content).hexdigest()
        assert said["mtime"] == "1000.250000000"
    assert bucket.metadata("a")["mode"] == "100640"
    assert kept(relay, bucket) == sorted((name, "ok", content) for name, content in files.items())
    assert audit(relay) == audit(relay, "--quick") == {"checked": 4}
    assert is_clean(relay, bucket)


def test_only_its_own_source_destroys_a_file_whichever_relay_files_it(site, bucket):
    one, two = bucket.store(site, name="one"), bucket.store(site, name="two")
    bucket.put("theirs", b"by hand")
    filed(one, {"a": b"first", "b": b"dish's", "both": b"equal"}, 1000, "--origin", "dish")
    filed(one, {"theirs": b"older"}, 1000, "--origin", "dish")
    filed(two, {"a": b"second"}, 2000, "--origin", "dish")
    filed(two, {"b": b"radar's", "both": b"equal"}, 2000, "--origin", "radar")
    filed(one, {"both": b"changed"}, 3000, "--origin", "dish")

    files = bucket.files()
    aside = sorted(files.pop(path) for path in list(files) if path.startswith(".versions/"))
    assert files == {"a": b"second", "b": b"radar's", "both": b"changed", "theirs": b"by hand"}
    assert aside == [b"dish's", b"equal", b"older"]
    until(lambda: levels(two) == {"conflict": "warning"}, "the warning")
    for relay in one, two:
        assert audit(relay).keys() <= {"checked", "unknown"}
    assert ("b", "conflict", b"dish's") in kept(one, bucket)
    assert ("a", "ok", b"second") in kept(one, bucket)


def test_a_version_that_another_relay_has_overtaken_is_stale(site, bucket):
    late = bucket.store(site, name="late").start()
    late.stop()
    insert_file(late, "a", b"old", 1000, "--origin", "dish")
    filed(bucket.store(site, name="quick"), {"a": b"new"}, 2000, "--origin", "dish")
    wait_until_filed(late.start())
    assert bucket.files() == {"a": b"new"}


def test_versions_are_kept_and_a_touch_is_followed(site, bucket):
    relay = bucket.store(site, "versions=2")
    for mtime, content in enumerate((b"1", b"2", b"", b"4", b"4"), 1000):
        filed(relay, {"a": content}, mtime)
    earlier = [("a", "replaced", b""), ("a", "replaced", b"2")]
    assert kept(relay, bucket) == [("a", "ok", b"4"), *earlier]
    assert len(bucket.paths()) == 3
    assert bucket.metadata("a")["mtime"] == "1004.000000000"


@pytest.mark.parametrize("content", [b"small", BIG[: PART + 1]], ids=["small", "large"])
def test_a_write_that_comes_between_is_not_destroyed(site, bucket, proxy, content):
    def overtake(request):
        if "/top/a" in request.target and "if-none-match" in request.headers:
            proxy.mend()
            bucket.put("a", b"just in time")
        return request.forward()

    proxy.answer = overtake
    relay = filed(bucket.store(site, via=proxy, queue=WHOLE), {"a": content})
    assert bucket.call("GET", "a").body == b"just in time"
    assert kept(relay, bucket) == [("a", "conflict", content)]
    until(lambda: is_clean(relay, bucket), "no leftovers")


def test_an_id_that_cannot_be_a_key_is_rejected(site, bucket, proxy):
    bad = ["../up", "/".join(["long" * 50] * 6), os.fsdecode(b"latin-\xe9"), ".pqrelay", "refused"]
    proxy.answer = lambda r: refusal(400, "InvalidURI") if "refused" in r.target else r.forward()
    relay = bucket.store(site, via=proxy)
    filed(relay, {name: b"%d" % number for number, name in enumerate([*bad, "good"])})
    files = bucket.files()
    assert files.pop("good") == b"5"
    assert sorted(files.values()) == [b"0", b"1", b"2", b"3", b"4"]
    assert all(path.startswith(".rejected/") for path in files)
    until(lambda: levels(relay) == {"rejected": "fault"}, "the fault")
    for path in files:
        bucket.call("DELETE", path)
    until(lambda: not levels(relay), "its end")


def corrupt(request):
    request.body = request.body[:-1] + b"!" if b"precious" in request.body else request.body
    return request.forward()


def pretend(reply):
    return lambda request: reply if "/top/a" in request.target else request.forward()


def ignoring(status):
    def answer(request):
        reply = request.forward()
        return Reply(200, {"etag": '"x"'}) if reply.status == status else reply

    return answer


FAULTS = {
    "Empty reply": lambda _: None,
    "503 SlowDown": lambda _: refusal(503, "SlowDown"),
    "200 InternalError": pretend(refusal(200, "InternalError")),
    "200 with no confirmation": pretend(Reply(200, {}, b"<html>Log in to this network</html>")),
    "XAmzContentSHA256Mismatch": corrupt,
    "set this machine's clock": lambda _: refusal(403, "RequestTimeTooSkewed"),
    "ignores conditional writes": ignoring(412),
    "does not verify checksums": ignoring(400),
}


def test_each_fault_is_waited_out_with_its_cause_in_status(site, minio, bucket, new_proxy):
    """The faults run side by side, since each takes a second to be believed."""
    cases = []
    for number, cause in enumerate(FAULTS):
        proxy, place = new_proxy(), Bucket(minio).create()
        proxy.answer = FAULTS[cause]
        relay = place.store(site, name=f"relay-{number}", via=proxy, queue="size=1M").start()
        relay.insert("a", b"precious")
        cases.append((relay, place, proxy, cause))
    for relay, place, proxy, cause in cases:
        waits_for(relay, cause)
        assert not place.files()
        assert not rows(relay)
        proxy.mend()
    for relay, place, _, _ in cases:
        wait_until_filed(relay)
        assert place.files() == {"a": b"precious"}
        until(lambda relay=relay: relay.status()["healthy"], "health")


def test_wrong_keys_and_a_missing_bucket_are_waited_out(site, minio, bucket):
    absent = Bucket(minio)
    relay, keys = absent.store(site), site.folder / "keys"
    keys.write_text(CREDENTIALS.replace(SECRET, "wrong-secret"))
    relay.start().insert("a")
    waits_for(relay, "SignatureDoesNotMatch")
    keys.write_text(f"\ufeff[other]\naws_access_key_id=x\n\n# ours\n{CREDENTIALS}", newline="\r\n")
    waits_for(relay, "NoSuchBucket")
    absent.create()
    wait_until_filed(relay)
    assert absent.files() == {"a": b"x"}
    assert "wrong-secret" not in relay.log()


def test_a_skewed_clock_is_named(site, bucket):
    relay = bucket.store(site)
    site.run("create", "-q", relay.queue, "--size", "16M")
    relay.insert("a")
    env = os.environ | {"FAKETIME_DONT_FAKE_MONOTONIC": "1"} | PRELOADING
    words = ("-f", "-2h", relay.program, "audit", relay.config)
    assert "RequestTimeTooSkewed" in site.run(*words, program="faketime", env=env, status=1).stderr


def test_certificates_are_verified(site, bucket, proxy):
    certificate, key = site.folder / "certificate", site.folder / "key"
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=store -addext subjectAltName=IP:127.0.0.1"
    site.run(*words.split(), "-out", certificate, "-keyout", key, program="openssl")
    proxy.use_tls(certificate, key)
    relay = bucket.store(site, via=proxy).start()
    relay.insert("a")
    waits_for(relay, "certificate")
    assert not proxy.seen
    relay.stop()
    wait_until_filed(bucket.store(site, f"ca={certificate}", via=proxy).start())
    assert bucket.files() == {"a": b"x"}


def test_secrets_in_the_environment_reach_no_child_and_nothing_else_is_asked(site, bucket, proxy):
    line = f'STORE ANY ".*" {bucket.url} endpoint={proxy.endpoint} on-file="./show file"'
    relay = site.relay("relay", f'{line}\nEXEC "./show exec"\nRULES rules')
    (relay.folder / "rules").write_text("ANY\t.*\tEXEC\t./show rule\n")
    (relay.folder / "show").write_text('#!/bin/sh\nenv > "$1.part"; mv "$1.part" "$1.env"\n')
    (relay.folder / "show").chmod(0o755)
    write(site.folder / ".aws/credentials", CREDENTIALS.encode(), 0)
    others = {"HOME": str(site.folder), "AWS_EC2_METADATA_SERVICE_ENDPOINT": proxy.endpoint}
    relay.start(env=os.environ | others).insert("a")
    waits_for(relay, "there are no credentials")
    assert not proxy.seen
    until(lambda: len(list(relay.folder.glob("*.env"))) == 2, "the first children")
    relay.stop()

    for path in relay.folder.glob("*.env"):
        path.unlink()
    relay.start(env=os.environ | {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET})
    relay.insert("b")
    until(lambda: len(list(relay.folder.glob("*.env"))) == 3, "the children")
    texts = [path.read_text() for path in relay.folder.glob("*.env")]
    assert all("PATH=" in text for text in texts)
    assert SECRET not in "".join([*texts, relay.log(), json.dumps(relay.status())])


def test_requests_run_side_by_side(site, bucket, proxy):
    relay = bucket.store(site, via=proxy).start()
    relay.stop()
    for number in range(20):
        write(site.folder / "many" / f"f{number}", b"%d" % number, 0)
    site.run("insert", "-q", relay.queue, "many")
    together, waiting = threading.Event(), []

    def wait_for_others(request):
        if "/top/f" in request.target:
            waiting.append(request)
            if len(waiting) == 8:
                together.set()
            if not together.wait(0.5):
                waiting.remove(request)
        return request.forward()

    proxy.answer = wait_for_others
    wait_until_filed(relay.start())
    assert together.is_set()
    assert len(bucket.paths()) == 20


@pytest.mark.parametrize("queue", [WHOLE, "size=8M"])
def test_lost_replies_and_a_200_with_an_error_leave_one_copy(site, bucket, proxy, queue):
    met = set()

    def lose_each_first_reply(request):
        kind = (request.method, request.target.split("uploadId")[0])
        if request.is_completion() and "completion" not in met:
            met.add("completion")
            return refusal(200, "InternalError")
        reply, is_first = request.forward(), kind not in met
        met.add(kind)
        return None if is_first and request.method in ("PUT", "POST") else reply

    proxy.answer = lose_each_first_reply
    files = {"small": b"x", "large": BIG[: PART + 1]}
    relay = filed(bucket.store(site, via=proxy, queue=queue), files)
    until(lambda: is_clean(relay, bucket), "no leftovers")
    assert bucket.files() == files
    assert not levels(relay)


def killed_at_the_last_part(site, bucket, proxy, queue):
    """With the first two parts of BIG in the store, and known to be."""
    stall = threading.Event()

    def stall_the_third(request):
        return stall.wait() and None if "partNumber=3" in request.target else request.forward()

    def confirmed():
        journals = relay.folder.glob("queue.*.bucket/**/*.upload")
        return sum(path.read_text().count("\np") for path in journals) == 2

    proxy.answer = stall_the_third
    relay = bucket.store(site, via=proxy, queue=queue).start()
    write(site.folder / "big", BIG, 1000)
    site.run("insert", "-q", relay.queue, "big")
    until(confirmed, "two parts")
    relay.kill()
    proxy.mend()
    stall.set()
    return relay


@pytest.mark.parametrize("queue", [WHOLE, "size=4M"])
def test_an_upload_goes_on_after_a_kill_with_no_spool(site, bucket, proxy, queue):
    relay = killed_at_the_last_part(site, bucket, proxy, queue)
    local = (path for path in relay.folder.glob("queue.*.bucket/**/*") if path.is_file())
    assert sum(path.stat().st_size for path in local) < PART + 100_000
    wait_until_filed(relay.start())
    until(lambda: is_clean(relay, bucket), "no leftovers")
    assert bucket.files() == {"big": BIG}
    assert bucket.metadata("big")["sha256"] == hashlib.sha256(BIG).hexdigest()
    assert proxy.part_bytes() <= len(BIG) + 1000


def test_only_its_own_abandoned_upload_is_aborted(site, bucket, proxy):
    bucket.call("POST", "big", "uploads=")
    theirs = bucket.uploads()
    relay = killed_at_the_last_part(site, bucket, proxy, WHOLE)
    assert len(bucket.uploads()) == 2
    site.run("delete", "-q", relay.queue, "-p", "big", "--force")
    relay.start()
    until(lambda: bucket.uploads() == theirs, "the abort")
    assert not bucket.files()


def test_an_upload_that_the_store_has_dropped_is_begun_again(site, bucket, proxy):
    relay = killed_at_the_last_part(site, bucket, proxy, WHOLE)
    part = next(request for request in proxy.seen if request.is_part())
    bucket.call("DELETE", "big", part.target.split("&")[1])
    wait_until_filed(relay.start())
    assert bucket.files() == {"big": BIG}


def test_a_cut_file_that_is_changed_but_keeps_its_time_is_filed(site, bucket):
    relay = filed(bucket.store(site, queue="size=4M"), {"a": BIG[: PART + 9]})
    filed(relay, {"a": BIG[:PART] + b"a new end"})
    until(lambda: is_clean(relay, bucket), "no leftovers")
    assert bucket.files() == {"a": BIG[:PART] + b"a new end"}


def test_a_second_upstream_fills_a_hole_and_a_bad_whole_is_never_filed(site, bucket):
    centre = upstream(site, "centre", lines=f"{ACCEPT}{bucket.line(site)}")
    run = [segment("scan", 0, b"0123"), segment("scan", 4, b"4567")]
    run += [segment("scan", 8, b"89", whole=b"0123456789")]
    bad = [segment("bad", 0, b"0123"), segment("bad", 4, b"45", whole=b"012346")]
    push(centre, [run[0], run[2], *bad], "first")
    until(lambda: centre.gaps(), "the bad one")
    assert "scan" not in bucket.paths()
    push(centre, run, "second")
    wait_until_filed(centre)
    until(lambda: is_clean(centre, bucket), "no leftovers")
    assert bucket.files() == {"scan": b"0123456789"}


def test_a_marker_waits_for_its_set_and_commands_get_urls(site, bucket):
    port, source = site.port(), site.folder / "out"
    for name in "night/a", "night/log", "night/DONE":
        write(source / name, name.encode(), 1000)
    lines = f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 hold-for=relay"
    site.relay("dish", f"{lines}\nWATCH dish.raw {source} settle=0 marker=DONE").start()
    request = f'REQUEST ANY "/(a|DONE)$" 127.0.0.1:{port}'
    relay = bucket.store(site, 'on-set="echo set" on-file="echo file"', lines=request).start()
    until(lambda: levels(relay) == {"set_incomplete": "fault"}, "the short set")
    assert "night/DONE" not in bucket.paths()

    insert_file(relay, "night/log", b"night/log", 1000, "-f", "dish.raw", "--origin", "dish")
    relay.wait_for_log(f"set {bucket.url}/night\n")
    assert f"file {bucket.url}/night/a\n" in relay.log()
    until(lambda: bucket.paths() == ["night/DONE", "night/a", "night/log"], "only the set")


def test_audit_finds_harm_and_mirrors_go_both_ways(site, bucket, proxy):
    files = {"rots": b"alpha", "goes": b"beta", "large": BIG[: PART + 1], "empty": b""}
    ports = site.port(), site.port()
    serve = "LISTEN 127.0.0.1:{}\nALLOW ANY 127.0.0.1 archive=yes"
    relay = filed(bucket.store(site, lines=serve.format(ports[0]), via=proxy, queue=WHOLE), files)
    sister = storing(site, "\n" + serve.format(ports[1]), name="sister")
    site.run("mirror", sister.config, f"127.0.0.1:{ports[0]}")
    assert {name: (sister.archive / name).read_bytes() for name in tree(sister.archive)} == files

    bucket.put("rots", b"alphA", bucket.metadata("rots"))
    bucket.call("DELETE", "goes")
    bucket.call("DELETE", "large")
    proxy.answer = lambda _: refusal(403, "AccessDenied")
    assert "AccessDenied" in site.run("audit", relay.config, "--lost", status=1).stderr
    assert {row["state"] for row in rows(relay)} == {"ok"}
    proxy.mend()
    assert audit(relay, "--lost", status=1) == {"checked": 4, "damaged": 1, "missing": 2}

    sister.start()
    site.run("mirror", relay.config, f"127.0.0.1:{ports[1]}")
    assert bucket.files() == files
    assert audit(relay) == {"checked": 4}


def test_a_lost_catalogue_is_rebuilt_from_what_the_objects_say(site, bucket):
    relay = filed(bucket.store(site), {"a b+c": b"alpha"}, 1000, "--origin", "dish")
    relay.stop()
    bucket.put("theirs", b"by hand")
    for path in relay.folder.glob("queue.*.catalogue*"):
        path.unlink()
    assert "was lost" in site.run("audit", relay.config, status=1).stderr
    assert audit(relay, "--adopt") == {"unknown": 2, "adopted": 2}
    assert {row["id"]: row["origin"] for row in rows(relay)} == {"a b+c": "dish", "theirs": ""}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("https://store.example/bucket", "goes in endpoint="),
        ("s3://", "a bucket's name"),
        ("s3://bucket/a/../b", 'no ".." component'),
        ("s3://bucket endpoint=http://me:hunter2@127.0.0.1:1", "no path or user"),
        ("s3://bucket endpoint=127.0.0.1:1", "write https://"),
        ("s3://bucket manifest=sums", "manifest= is for a folder"),
        ("folder region=x", "are for s3://"),
    ],
)
def test_check_names_a_bad_line(site, words, cause):
    done = site.run("check", site.relay("relay", f'STORE ANY ".*" {words}').config, status=None)
    assert done.returncode
    assert cause in done.stderr + done.out
    assert "hunter2" not in done.stderr + done.out


def test_an_ngas_listener_serves_from_a_bucket(site, bucket):
    client = ngas_peer.Client(site.port())
    lines = f"LISTEN 127.0.0.1:{client.port} protocol=ngas\n{ngas_peer.OPEN}"
    relay = bucket.store(site, lines=lines).start()
    assert [client.archive("n/f", content).version for content in (b"one", b"two")] == [1, 2]
    assert ngas_peer.SOUND in client("CHECKFILE", file_id="n/f", file_version=2).message
    assert [client.retrieve("n/f", file_version=n) for n in (1, 2)] == [b"one", b"two"]
    assert kept(relay, bucket) == [("n/f", "ok", b"two"), ("n/f", "replaced", b"one")]


def test_the_loss_of_the_queues_disk_is_noticed_and_no_ngas_number_comes_again(site, bucket):
    client = ngas_peer.Client(site.port())
    lines = f"LISTEN 127.0.0.1:{client.port} protocol=ngas\n{ngas_peer.OPEN}"
    relay = bucket.store(site, lines=lines).start()
    assert client.archive("f", b"filed").version == 1
    until(bucket.paths)
    relay.kill()
    for path in relay.folder.glob("queue*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    relay.start()
    assert client.archive("f", b"new").version > 1_000_000
    until(lambda: "catalogue_lost" in levels(relay))
