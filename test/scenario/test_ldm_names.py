"""The program under LDM's command names: its flags, output and exit codes."""

import hashlib
import os
import re
import subprocess
import time

import pytest
from filing import TEXT, Product, holds, insert, rule_text
from harness import BUILD, until

LOG_LINE = re.compile(r"\d{8}T\d{6}\.\d{6}Z \w+\[\d+\] +\S+:\w+:\d+ +([A-Z]+ ?) (.*)")


class Ldm:
    """An LDM home, with its queue in the default place."""

    def __init__(self, site):
        self.site, self.home = site, site.folder
        self.queue = self.home / "var/queues/ldm.pq"
        self.environment = {**os.environ, "LDMHOME": str(self.home), "PQRELAY_CONFIG": "absent"}
        for folder in ("etc", "var/queues", "var/data"):
            (self.home / folder).mkdir(parents=True)
        self("pqcreate", "-s", "200k", "-S", "50")

    def __call__(self, name, *words, **options):
        return self.site.run(*words, program=BUILD / "ldm" / name, env=self.environment, **options)

    def spawn(self, name, *words, **popen):
        return self.site.spawn(*words, program=BUILD / "ldm" / name, env=self.environment, **popen)

    def write(self, **files):
        for name, text in files.items():
            (self.home / name).write_text(text)

    def products(self):
        return self.site.json_lines("list", "-q", self.queue, "--json")


@pytest.fixture
def ldm(site):
    return Ldm(site)


def messages(log):
    return [LOG_LINE.fullmatch(line)[2] for line in log.splitlines()]


def test_pqcreate_and_pqmon(ldm):
    assert ldm("pqmon", "-S").out == "0 200704 0 0 50 0 0 0 -1 -1 -1 0\n"
    ldm("pqcreate", "-s", "1M", status=1)
    ldm("pqcreate", "-c", "-s", "1X", status=1)
    ldm("pqcreate", "-c", "7m", ldm.queue)
    ldm("pqinsert", input=b"one")
    heading, row = messages(ldm("pqmon", "-e").stderr)
    figures = dict(zip(heading.split(), map(int, row.split()), strict=True))
    assert (figures["nprods"], figures["nempty"]) == (1, 49)
    assert figures["maxbytes"] == figures["nbytes"] > 0
    assert "Usage: pqmon" in ldm("pqmon", "-Z", status=1).stderr


def test_pqinsert(ldm):
    ldm.write(a="first", b="second", copy="first", empty="")
    assert ldm("pqinsert", "-f", "hds", "-s", "7", "-p", "obs", "a", "b").stderr == ""
    assert "Product already in queue" in ldm("pqinsert", "absent", "copy", status=4).stderr
    ldm("pqinsert", "-i", "empty", "./copy", status=3)
    ldm("pqinsert", input=b"")
    ldm("pqinsert", input=bytes(3_000_000), status=3)
    ldm("pqinsert", "-q", "absent", "a", status=2)
    ldm("pqinsert", "-f", "NOSUCH", "a", status=1)
    assert [(each["id"], each["feed"], each["signature"]) for each in ldm.products()] == [
        (name, feed, hashlib.md5(signed).hexdigest())
        for name, feed, signed in [
            ("obs.7", "HDS", b"first"),
            ("obs.8", "HDS", b"second"),
            ("./copy", "EXP", b"./copy"),
            ("STDIN", "EXP", b""),
        ]
    ]


def test_pqinsert_signs_and_limits_as_ldm_does(ldm):
    ldm.write(a="first")
    ldm("pqinsert", "-r", "a")
    signed = f"{hashlib.md5(b'first').hexdigest()}          5 "
    assert f"already in queue: {signed}" in ldm("pqinsert", "-r", input=b"first", status=4).stderr
    ldm("pqinsert", "-r", "-i", "-p", "x" * 255, "a")
    for words in (["x" * 256], ["x" * 256, "a"], ["x" * 254, "a", "a"]):
        assert "255 bytes" in ldm("pqinsert", "-i", "-p", *words, input=b"x", status=1).stderr
    assert ldm.products()[1]["signature"] == hashlib.md5(b"x" * 255).hexdigest()
    assert messages(ldm("pqexpire", "-v", "-a0", "-i0").stderr)[0].startswith(f"del {signed}")
    assert "Usage: pqinsert" in ldm("pqinsert", "-h").stderr
    assert "Usage: scour" in ldm("scour", "-h").stderr


def test_pqcat(ldm):
    bulletin = Product("SAXX31 EGRR 150700", b"text", TEXT, 5)
    insert(ldm.site, ldm.queue, [bulletin, Product("other", b"!")])
    assert ldm("pqcat").stdout == b"text!"
    described = "         4 20240615070809.000250 IDS|DDPLUS 005  SAXX31 EGRR 150700"
    assert messages(ldm("pqcat", "-vl-", "-f", "WMO").stderr) == [described, "Number of products 1"]
    ldm("pqcat", "-x", "-O", "-p", "^SA", "-l", "log", "out")
    assert f"{bulletin.signature.hex()} {described} src.example\n" in (ldm.home / "log").read_text()
    assert holds(ldm.home / "out", b"text")
    assert ldm("pqcat", "-s").stdout == b""
    ldm("pqcat", "-s", "-p", "^SA", status=1)
    assert "signature mismatch" in ldm("pqcat", "-c").stderr
    ldm("pqcat", "-q", "absent", status=1)


def test_pqcheck(ldm):
    ldm("pqcheck")
    ldm.write(text="no queue")
    ldm("pqcheck", "-q", "text", status=1)
    writer = ldm.site.spawn("insert", "-q", ldm.queue, "--chunk", "1", "-", stdin=subprocess.PIPE)
    os.write(writer.stdin.fileno(), b"xy")
    until(ldm.products)
    ldm("pqcheck", status=3)
    writer.kill()
    writer.communicate()
    ldm("pqcheck")
    os.truncate(ldm.queue, 100_000)
    ldm("pqcheck", status=4)


def test_pqexpire(ldm):
    now = int(time.time())
    ages = {"old": 4000, "young": 3800, "spared": 4000}
    insert(ldm.site, ldm.queue, [Product(name, created=now - age) for name, age in ages.items()])
    ldm("pqexpire", "-i", "0", "-p", "old|young")
    assert [each["id"] for each in ldm.products()] == ["young", "spared"]
    ldm("pqexpire", "-i", "0", "-a", "0.5")
    assert ldm.products() == []


def test_pqact(ldm):
    out = ldm.home / "var/data/out"
    (ldm.home / "etc/pqact.conf").write_text(rule_text("ANY  .  FILE  out"))
    assert "Successfully read" in ldm("pqact", "-vl-", "-q", "/dev/null", status=1).stderr
    ldm("pqact", "-d", "absent", "-i", "0", "-o", "9", status=4)
    insert(ldm.site, ldm.queue, [Product("created long ago", b"0")])
    ldm("pqinsert", input=b"1")
    ldm("pqact", "-i", "0")
    assert not out.exists()
    ldm("pqact", "-i", "0", "-o", "3600")
    assert holds(out, b"1")
    follower = ldm.spawn("pqact", "-l", "log")
    ldm("pqinsert", input=b"2")
    until(lambda: holds(out, b"12"))
    follower.terminate()
    assert follower.wait() == 0
    ldm.write(bad="ANY . FILE out\n")
    assert "Successfully read" not in ldm("pqact", "-vl-", "bad", status=1).stderr


def test_pqact_goes_on_from_ldms_state_file(ldm):
    ldm("pqinsert", input=b"filed by LDM")
    ldm.write(
        rules=rule_text("ANY  .  FILE  out"), **{"rules.state": f"# time\n{time.time():.6f}\n"}
    )
    ldm("pqinsert", input=b"new")
    ldm("pqact", "-i", "0", "rules")
    assert holds(ldm.home / "var/data/out", b"new")


def test_scour(ldm):
    old = ldm.home / "var/data/grids/old"
    old.parent.mkdir()
    old.touch()
    os.utime(old, (0, 0))
    ldm.write(bad="grids soon\n", **{"etc/scour.conf": "grids 1\nabsent 1\n"})
    ldm("scour", "bad", status=1)
    ldm("scour")
    assert not old.exists()


def test_the_remote_commands(ldm):
    port = ldm.site.port()
    host, log = f"127.0.0.1:{port}", ldm.home / "log"
    ldm.write(a="first", b="second")
    ldm("ldmping", "-t", "1", host, status=1)
    ldm("ldmsend", "-h", host, "a", status=5)
    ldm("notifyme", "-h", host, status=1)
    lines = f'LISTEN {host}\nALLOW ANY 127.0.0.1\nACCEPT EXP ".*" 127.0.0.1'
    relay = ldm.site.relay("hub", lines).start()
    assert ldm("ldmping", host).stderr == ""
    assert "RESPONDING" in ldm("ldmping", "-vl-", "-P", port, "-h", "127.0.0.1").stderr

    watcher = ldm.spawn("notifyme", "-v", "-l", log, "-h", host, "-p", "^b")
    until(lambda: log.exists() and "OK" in log.read_text())
    ldm("ldmsend", "-h", host, "-s", "3", "a", "absent", "b", "a", status=3)
    ldm("ldmsend", "-h", host, "a")
    ldm.write(empty="")
    assert "it is empty" in ldm("ldmsend", "-h", host, "empty", status=3).stderr
    ldm("ldmsend", "-h", host, "-f", "HDS", "a", status=5)
    assert [each["signature"] for each in relay.products()] == [
        hashlib.md5(content).hexdigest() for content in (b"first", b"second")
    ]
    until(lambda: " EXP 005  b\n" in log.read_text())
    watcher.terminate()
    assert watcher.wait() == 0
