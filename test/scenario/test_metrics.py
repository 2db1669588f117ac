"""The HTTP routes, and the metrics as Prometheus and OpenTSDB take them."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import urllib.parse

import pytest
from harness import PATIENCE, SOURCE, until
from web import Web, pair

ALERTS = SOURCE / "etc/prometheus/alerts.yml"
needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="no Prometheus"
)


@pytest.fixture
def solo(site):
    web = Web(site)
    relay = site.relay("solo", web.line).start()
    relay.web = web
    return relay


def test_the_server_is_read_only_and_outlasts_bad_clients(solo):
    address = ("127.0.0.1", solo.web.port)
    with socket.create_connection(address) as silent, socket.create_connection(address) as rude:
        silent.sendall(b"GET /metr")
        rude.sendall(b"\xff\0 not HTTP\r\n\r\n")
        assert solo.web.get("/", "POST").status == 405
        assert solo.web.get("/../solo.conf").status == 404
        assert solo.web.get("/healthz", "HEAD").status == 200
        assert solo.web.json()["workers"][0]["restarts"] == 0


def test_delay_from_the_origin_is_counted_by_feed(solo):
    solo.insert("late", bytes(10), "-f", "a.late", "--created", "2h")
    solo.insert("prompt", bytes(20), "-f", "HDS")
    seen = solo.web.metrics()
    assert seen['pqrelay_feed_bytes_total{feed="HDS"}'] == 20
    assert 7200 <= seen['pqrelay_feed_delay_seconds_sum{feed="a.late"}'] < 7200 + PATIENCE
    assert seen['pqrelay_feed_delay_seconds_bucket{feed="a.late",le="3600"}'] == 0
    assert seen['pqrelay_feed_delay_seconds_bucket{feed="a.late",le="21600"}'] == 1
    assert [each["id"] for each in solo.web.json()["recent_products"]] == ["prompt", "late"]

    solo.stop()
    solo.start()
    assert solo.web.metrics()['pqrelay_feed_products_total{feed="HDS"}'] == 0
    assert len(solo.web.json()["recent_products"]) == 2


def test_feed_labels_are_bounded(solo):
    for number in range(70):
        solo.insert("x", b"x", "-f", f"many.f{number}")
    totals = {feed["feed"]: feed["products"] for feed in solo.web.json()["feeds"]}
    assert (len(totals), totals["other"], sum(totals.values())) == (65, 6, 70)


def test_the_relay_keeps_the_history_while_nobody_looks(solo):
    solo.insert("x", bytes(4 << 20))

    def points(after=0):
        history = solo.web.json(f"/history.json?after={after}")
        return [dict(zip(history["columns"], row, strict=True)) for row in history["points"]]

    first = until(lambda: [point for point in points() if point["fill"]])[0]
    assert first["fill"] == pytest.approx(0.25, abs=0.01)
    solo.insert("y", bytes(2 << 20))
    until(lambda: points()[-1]["fill"] > 0.3)
    later = points(first["time"])
    assert later[-1]["fill"] == pytest.approx(0.375, abs=0.01)
    assert all(point["time"] > first["time"] for point in later)
    assert any(point["inserted"] > 0 for point in later)
    assert first in points()


def test_opentsdb_gets_the_same_figures_once_its_collector_is_there(site):
    web, port = Web(site), site.port()
    relay = site.relay("solo", f"{web.line} opentsdb=127.0.0.1:{port}").start()
    relay.insert("x")
    relay.wait_for_log("cannot push to OpenTSDB")
    assert web.health() == 200
    with socket.create_server(("127.0.0.1", port)) as collector:
        collector.settimeout(PATIENCE)
        connection, _ = collector.accept()
        with connection, connection.makefile() as lines:
            relay.wait_for_log("again")
            names = {series.split("{")[0] for series in web.metrics()}
            while names:
                line = lines.readline()
                assert re.fullmatch(r"put \w+ \d{10} [\d.e+-]+ relay=solo( \w+=[\w./-]+)*\n", line)
                names.discard(line.split()[1])


def test_names_that_opentsdb_cannot_spell_stay_apart(site):
    names = ["低频", "高频", "a+b", "a=b", "a_b"]
    web, port, listen = Web(site), site.port(), site.port()
    serve = f"LISTEN 127.0.0.1:{listen}\nALLOW ANY 127.0.0.1 hold-for={','.join(names)}"
    with socket.create_server(("127.0.0.1", port)) as collector:
        site.relay("solo", f"{web.line} opentsdb=127.0.0.1:{port}\n{serve}").start()
        collector.settimeout(PATIENCE)
        connection, _ = collector.accept()
        with connection, connection.makefile() as lines:
            held = (line for line in lines if line.startswith("put pqrelay_hold_bytes "))
            tags = {re.search(r" name=([\w./-]+) ", next(held), re.ASCII)[1] for _ in names}
    assert len(tags) == len(names) and "a_b" in tags


@needs_prometheus
def test_alert_rules(site):
    site.run("test", "rules", SOURCE / "test/alerts_test.yml", program="promtool")
    tests = (SOURCE / "test/alerts_test.yml").read_text()
    manual = (SOURCE / "doc/operations.md").read_text()
    for alert in re.findall(r"alert: (\w+)", ALERTS.read_text()):
        assert alert in tests and alert in manual


@needs_prometheus
def test_prometheus_scrapes_a_chain(site):
    a, b = pair(site, allow="hold-for=b,absent")
    odd = b.folder / 'odd "na\\me'
    odd.mkdir()
    with b.config.open("a") as config:
        config.write(f'STORE ANY ".*" "odd \\"na\\\\me"\nPROBE {a.address}  every=3s\n')
        config.write(f'MIRROR ANY ".*" {a.address}\n')
    server = Web(site)
    job = {"job_name": "pqrelay", "static_configs": [{"targets": [a.web.address, b.web.address]}]}
    settings = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [job],
    }
    (site.folder / "prometheus.yml").write_text(json.dumps(settings))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    flags.append(f"--web.listen-address={server.address}")
    site.spawn(*flags, program="prometheus", stderr=subprocess.DEVNULL)
    a.start(), b.start()
    for number in range(5):
        a.insert(f"p{number}", bytes(100), "-f", "muser.raw")

    def query(expression):
        with contextlib.suppress(OSError, ValueError):
            answer = server.json("/api/v1/query?query=" + urllib.parse.quote(expression))
            return answer["data"]["result"]

    until(lambda: query('sum(pqrelay_feed_delay_seconds_count{feed="muser.raw"}) == 10'))
    until(lambda: query('pqrelay_link_bytes_total{direction="in"} == 500'))
    until(lambda: query('pqrelay_hold_connected{name="absent"} == 0'))
    until(lambda: query("pqrelay_probe_bytes_per_second > 0"))
    assert query('pqrelay_hold_bytes{kind="filing"}')[0]["metric"]["name"] == str(odd)

    served = ""
    for relay in (a, b):
        text = relay.web.get("/metrics").text
        site.run("check", "metrics", program="promtool", input=text.encode())
        served += text
    for name in re.findall(r"pqrelay_\w+", ALERTS.read_text()):
        assert re.search(rf"^{name}[{{ ]", served, re.MULTILINE), f"no relay serves {name}"
