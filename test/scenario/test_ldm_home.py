"""An LDM's home, run unchanged by ldmadmin and LDM's other names."""

import hashlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time

import pytest
from harness import BUILD, PATIENCE, until
from ldm_home import Home
from ldm_peer import (
    ANY,
    END,
    EXP,
    HEREIS,
    HIYA,
    NULLPROC,
    OK,
    PRIMARY,
    Connection,
    Product,
    Upstream,
    words,
)


@pytest.fixture
def home(site):
    made = Home(site)
    yield made
    made.close()


def test_a_home_starts_files_reloads_and_stops(home):
    home.admin("isrunning", status=1)
    home.admin("stop", status=1)
    home.admin("start")
    home.admin("isrunning")
    for verb in ("start", "mkqueue", "delqueue", "queuecheck", "clean"):
        assert "the relay is running" in home.admin(verb, status=1).stderr
    home.insert("p1")
    home("pqinsert", "-q", home.ldm_queue, "-p", "p2", input=b"p2")
    until(lambda: home.filed() == "p1p2")
    assert {each["origin"] for each in home.products()} == {"wx.example.org"}
    assert home("pqmon", "-S").out.split()[1:5:3] == ["2002944", "500"]
    assert home.site.json_lines("status", "--json", home.config)[0]["name"] == "wx.example.org"
    assert "wx.example.org" in home.admin("status").out

    home.write("etc/pqact.conf", "EXP\t^p\tFLIE\tall\n")
    assert "pqact.conf: has problems" in home.admin("pqactcheck", status=1).out
    first = home.pid()
    for verb in ("pqactHUP", "restart"):
        assert "pqact.conf:1" in home.admin(verb, status=1).stderr
    home.write("etc/pqact.conf", "EXP\t^[pq]\tFILE\t-close\tall\n")
    assert "pqact.conf: syntactically correct" in home.admin("pqactcheck").out
    home.admin("pqactHUP")
    until(lambda: home.log().count("reloaded") > 1)
    home.insert("q3")
    until(lambda: home.filed() == "p1p2q3")
    assert home.pid() == first

    home.admin("restart")
    assert home.pid() != first
    home.admin("stop")
    assert "warn" not in home.log() and home.log().endswith("stopped\n")
    home.admin("isrunning", status=1)
    home.admin("queuecheck")
    assert not (home.folder / "ldmd.pid").exists() and not home.ldm_queue.exists()


def test_a_crash_needs_no_cleaning_and_ldms_own_server_is_left_alone(home):
    home.admin("start")
    os.killpg(home.pid(), signal.SIGKILL)
    until(lambda: home.admin("isrunning", status=None).returncode == 1)
    home.admin("start")
    (home.folder / "ldmd.pid").unlink()
    home.admin("stop")
    ldmd = home.site.spawn("600", program=shutil.copy("/bin/sleep", home.folder / "ldmd"))
    home.write("ldmd.pid", f"{ldmd.pid}\n")
    for verb in ("start", "stop", "clean"):
        assert "LDM's own ldmd is running" in home.admin(verb, status=1).stderr
    assert ldmd.poll() is None


def test_a_start_that_fails_says_why(home):
    home.write("etc/ldmd.conf", f"HTTP 127.0.0.1:{home.port}\n")
    with socket.create_server(("127.0.0.1", home.port)):
        assert "Address already in use" in home.admin("start", status=1).stderr
    home.write("etc/ldmd.conf", 'EXEC "pqing -P 1501 feed.example.org"\n')
    assert "ldmd.conf:1: pqing writes to LDM's own queue" in home.admin("start", status=1).stderr
    assert not (home.folder / "ldmd.pid").exists()


def test_commands_run_once_in_the_home_with_its_programs(home):
    home.write("util/greet", "#!/bin/sh\necho hello >>greeted\npqinsert -p p1 greeted\n")
    (home.folder / "util/greet").chmod(0o755)
    home.write("other.conf", 'exec "greet"\nexec "pqact -o 60 -d . etc/pqact.conf"\n')
    home.admin("start", "-q", "second.pq", "other.conf")
    until((home.folder / "all").exists)
    home.admin("stop")
    assert (home.folder / "second.pq.pqrelay").exists()
    assert (home.folder / "greeted").read_text() == "hello\n" and "exited" not in home.log()


def test_the_registry_can_ask_for_ldms_splitting_of_ids(home):
    home.write("etc/pqact.conf", "EXP\t^p.*\tFILE\t-close\t&\n")
    home.admin("start")
    home.insert("p one")
    until((home.data / "p one").exists)
    home.register({"/pqact/ldm-words": 1})
    home.admin("restart")
    home.insert("p two")
    until((home.data / "two").exists)


def test_the_switch_goes_on_where_ldm_stopped_and_leaves_its_queue_alone(home):
    times = home.leave_ldm_queue("p1", "p2", "p3", "p4")
    home.write("etc/pqact.conf.state", f"# where it stopped\n{times[1]}.000000\n")
    before = home.ldm_queue.read_bytes()
    home.admin("start")
    until(lambda: home.filed() == "p3p4")
    assert [(p["id"], p["origin"]) for p in home.products()] == [
        (f"p{n}", "far.example.org") for n in range(1, 5)
    ]
    home("pqinsert", "-p", "again", input=b"p1", status=4)
    home.admin("stop")
    home.admin("mkqueue", "-c", status=1)
    assert home.ldm_queue.read_bytes() == before

    # The site goes back to LDM for a while, and then switches again.
    times = home.leave_ldm_queue("p1", "p2", "p3", "p4", "p5", "p6")
    home.write("etc/pqact.conf.state", f"{times[4]}.000000\n")
    before = home.ldm_queue.read_bytes()
    home.admin("start")
    until(lambda: home.filed() == "p3p4p6")
    for verb in ("stop", "delqueue", "delqueue", "mkqueue", "start", "stop"):
        home.admin(verb)
    assert home.products() == [] and home.ldm_queue.read_bytes() == before


def test_a_program_that_still_inserts_into_ldms_queue_is_a_fault(home):
    home.leave_ldm_queue("p1")
    home.admin("start")
    assert "LDM's own queue" not in home.admin("status").out
    home.leave_ldm_queue("p1", "p2")
    assert "LDM's own queue" in home.admin("status").out
    home.admin("restart")
    assert "LDM's own queue" not in home.admin("status").out
    assert [product["id"] for product in home.products()] == ["p1", "p2"]


@pytest.mark.parametrize(("own", "filed"), [((), "p4"), (("p0",), "p2p0p3p4")])
def test_a_switch_that_failed_is_tried_again_after_ldm_has_gone_on(home, own, filed):
    times = home.leave_ldm_queue("p1", "p2")
    home.write("etc/pqact.conf.state", f"{times[0]}.000000\n")
    home.log_file.mkdir(parents=True)
    assert "Is a directory" in home.admin("start", status=1).stderr
    home.log_file.rmdir()
    home.insert(*own)
    times = home.leave_ldm_queue("p1", "p2", "p3", "p4")
    home.write("etc/pqact.conf.state", f"{times[2]}.000000\n")
    home.admin("start")
    assert until(lambda: "p4" in home.filed() and home.filed()) == filed


def test_a_rule_that_pipes_into_ldms_pqinsert_is_warned_of(home):
    home.write("util/pqinsert", "")
    theirs = home.folder / "util"
    actions = [("PIPE", theirs), ("EXEC", theirs), ("PIPE", BUILD / "ldm")]
    home.write("etc/pqact.conf", "".join(f"EXP\t^p\t{a}\t{at}/pqinsert\n" for a, at in actions))
    (warning,) = home.admin("pqactcheck").stderr.splitlines()
    assert "pqact.conf:1: warning: the action can fail: LDM's pqinsert would corrupt" in warning


def test_after_the_switch_a_request_goes_on_from_ldms_last_product(home):
    usual, other = Upstream(home.site), Upstream(home.site)
    home.register({"/server/port": usual.port})
    requests = f'REQUEST ANY .* 127.0.0.1 PRIMARY\nREQUEST EXP ^p localhost:{other.port}\n'
    home.write("etc/ldmd.conf", f'EXEC "pqact"\n{requests}')
    times = home.leave_ldm_queue("p1", "p2", "p3", origin="far_v_127.0.0.1")
    home.admin("start")
    link, asked = usual.agree()
    assert (asked.specs, asked.after) == ([(ANY, ".*")], hashlib.md5(b"p2").digest())
    _, asked = other.agree()
    assert (asked.since, asked.after) == ((times[0], 0), None)
    link.here_is(Product("p3"), Product("p4"))
    until(lambda: home.filed() == "p4")
    assert "gap" not in home.log()


def test_a_new_request_starts_at_the_time_offset(home):
    upstream = Upstream(home.site)
    home.register({"/server/time-offset": 5000})
    home.write("etc/ldmd.conf", f"REQUEST ANY .* {upstream.host}\n")
    before = int(time.time())
    home.admin("start")
    assert before <= upstream.agree()[1].since[0] + 5000 <= time.time()


def test_a_home_serves_ldms_at_its_port_beside_another_listener(home):
    other = f"LISTEN 127.0.0.1:{home.site.port()} protocol=usw"
    home.write("etc/ldmd.conf", f"ALLOW ANY 127.0.0.1\n{other}\n")
    home.admin("start")
    link = Connection(socket.create_connection(("127.0.0.1", home.port)))
    link.flush()
    link.close()


def test_rtstats_reports_each_feed_and_origin_as_ldms_does(home):
    centre = Upstream(home.site)
    home.admin("mkqueue")
    hour = int(time.time()) // 3600 * 3600 - 3600
    late = [("a", 10, "far_v_up"), ("bc", 75, "FAR_v_up"), ("d", 20, "two words/x")]
    for name, second, origin in late:
        made = time.strftime("%FT%TZ", time.gmtime(hour + second))
        flags = ("-f", "IDS|DDPLUS", "-p", name, "--origin", origin, "--created", made)
        home.site.run("insert", "-q", home.queue, *flags, "-", input=name.encode())
    home.write("etc/ldmd.conf", f'EXEC "/absent/rtstats -o 600 -h 127.0.0.1 -P {centre.port}"\n')
    home.admin("start")
    link = centre.accept()
    xid, procedure, offer = link.read_call()
    offer.time()
    assert (procedure, offer.time(), offer.word(), offer.word()) == (HIYA, END, 1, EXP)
    link.reply(xid, words(OK, PRIMARY))
    reports = []
    while len(reports) < 2:
        xid, procedure, call = link.read_call()
        if procedure == NULLPROC:
            link.reply(xid)
            continue
        assert procedure == HEREIS
        _, signature, origin = call.time(), call.take(16), call.string()
        assert (origin, call.word(), call.word()) == ("wx.example.org", EXP, len(reports))
        reports.append((call.string(), call.string()))
        assert signature == hashlib.md5(reports[-1][1].encode()).digest()
    (name, text), (second_name, _) = reports
    assert re.fullmatch(r"rtstats-[^/]+/wx.example.org/IDS\|DDPLUS/far_v_up", name)
    assert second_name.endswith("/two_words_x")
    created, _, *counts, last, mean, slowest, version = text.split()
    assert created == time.strftime("%Y%m%d%H%M%S", time.gmtime(hour + 75))
    assert counts == ["wx.example.org", "IDS|DDPLUS", "far_v_up", "2", "3"]
    most, at = slowest.split("@")
    assert 3500 < float(last) < float(mean) < int(most) and at == "0010" and version in name


def test_a_spoilt_ldm_queue_does_not_stop_the_switch(home):
    home.leave_ldm_queue("p1", "p2")
    whole = home.ldm_queue.read_bytes()
    home.ldm_queue.write_bytes(whole[:-40])
    assert "not taken over" in home.admin("start").stderr
    home.ldm_queue.write_bytes(whole.replace(b"p1\0\0\0\0\0\2", b"p1\0\0\xff\0\0\2"))
    assert "1 of them" in home.admin("restart").stderr
    assert [each["id"] for each in home.products()] == ["p2"]


def test_nothing_uses_or_replaces_an_ldm_queue(home):
    home.leave_ldm_queue("p1")
    queue, before = home.ldm_queue, home.ldm_queue.read_bytes()
    home.write("own.conf", f"QUEUE {queue}\n")
    refusals = [
        home("pqmon", "-q", queue, status=1),
        home("pqcheck", "-F", "-q", queue, status=1),
        home("pqinsert", "-q", queue, input=b"x", status=2),
        home("pqcreate", "-c", "-s", "1M", "-q", queue, status=1),
        home.site.run("create", "-c", "--force", "-q", queue, status=1),
        home.site.run("resize", "-q", queue, "--size", "1M", status=2),
        home.site.run("run", home.folder / "own.conf", status=1),
    ]
    home.write("etc/ldmd.conf", f"QUEUE {queue}\n")
    refusals += [home.admin("delqueue", status=1), home.admin("mkqueue", "-c", status=1)]
    for refusal in refusals:
        assert "an LDM's own queue" in refusal.stderr and "create -c" not in refusal.stderr
    assert queue.read_bytes() == before


def test_a_config_with_a_queue_line_is_no_homes_unless_ldmadmin_runs_it(home):
    home.write("etc/ldmd.conf", 'QUEUE own size=1M\nREQUEST my.feed ".*" 127.0.0.1\n')
    home.site.run("check", home.config)
    assert "only LDM's feeds" in home.admin("pqactcheck", status=1).stderr
    home.admin("mkqueue")
    home.insert("p1")
    assert home.site.json_lines("list", "-q", home.folder / "etc/own", "--json")


def test_the_verbs_of_cron_jobs(home):
    home.admin("check", status=2)
    home.admin("start")
    home.insert("p1")
    until(home.filed)
    home.admin("check")
    metrics = home.site.spawn("addmetrics", program=BUILD / "ldm/ldmadmin", env=home.environment)

    for _ in range(3):
        home.admin("newlog")
        os.killpg(home.pid(), signal.SIGUSR1)
        assert home.log() == ""
        home.admin("pqactHUP")
        until(lambda: home.log().count("reloaded") > 1)
    assert sorted(os.listdir(home.log_file.parent)) == ["ldmd.log", "ldmd.log.1", "ldmd.log.2"]

    for name in ("old", "spared/old"):
        (home.data / name).parent.mkdir(exist_ok=True)
        (home.data / name).touch()
        os.utime(home.data / name, (0, time.time() - 200000))
    home.write("etc/scour.conf", f"{home.data}\t1\n")
    home.write("etc/scour_excludes.conf", f"{home.data}/spared\n")
    home.admin("scour")
    assert sorted(path.name for path in home.data.rglob("*")) == ["all", "old", "spared"]

    assert metrics.wait(PATIENCE) == 0
    home.admin("newmetrics")
    figures = (home.folder / "var/logs/metrics.txt.1").read_text().split()
    assert len(figures) == 18 and figures[7] == "1" and 0 < sum(map(int, figures[9:13])) < 103
    home.register({"/insertion-check-interval": 0})
    assert "no product has come" in home.admin("check", status=4).stderr

    home.register({"/server/max-latency": 1})
    home.admin("vetqueuesize")

    def too_small():
        for _ in range(2):
            home("pqinsert", input=os.urandom(1_100_000))
        return home.admin("vetqueuesize", status=None).returncode == 2

    until(too_small)


def test_watch_lists_new_products_until_its_input_ends(home):
    home.admin("watch", status=1)
    home.admin("start")
    home.insert("p1")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    watch = home.site.spawn(
        "watch", "-f", "EXP", program=BUILD / "ldm/ldmadmin", env=home.environment, **pipes
    )
    watch.stdout.readline()
    home("pqinsert", "-f", "HDS", input=b"other")
    home.insert("p2")
    assert watch.stderr.readline().endswith(b" EXP 000  p2\n")
    assert watch.communicate(timeout=PATIENCE) == (b"", b"") and watch.returncode == 0


def test_regutil_reads(home):
    home.register({"/pqact/config-path": "\n  etc/a&b.conf "})
    assert home("regutil", "/queue/size", "/pqact/config-path").out == "2M\netc/a&b.conf\n"
    assert home("regutil", "/log").out == f"/log/file : {home.log_file}\n/log/count : 2\n"
    everything = home("regutil").out.splitlines()
    assert len(everything) == len(home.values) and everything[0] == "/hostname : wx.example.org"
    assert "No such value" in home("regutil", "/lo", status=2).stderr
    assert "only reads" in home("regutil", "-s", "1G", "/queue/size", status=1).stderr


@pytest.mark.parametrize(
    ("registry", "cause"),
    [
        ("<registry>\n<queue></registry>", "registry.xml:2: mismatched tag"),
        ("<registry><queue><size>2 gigs</size></queue></registry>", '/queue/size: "2 gigs"'),
        ("<registry><server><port>65924</port></server></registry>", "/server/port"),
        ("<a>" * 1000, "over 255 bytes"),
    ],
    ids=["syntax", "size", "port", "depth"],
)
def test_a_wrong_registry_is_named_and_no_default_is_used(home, registry, cause):
    home.write("etc/registry.xml", registry)
    assert cause in home.admin("start", status=1).stderr
    assert cause in home("pqinsert", input=b"x", status=2).stderr
    assert cause in home.site.run("check", home.config, status=2).stderr
