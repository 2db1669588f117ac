"""`probe` and PROBE against a real relay. verdict_test.c covers paths that loopback cannot give."""

import re

from harness import until
from links import proxy_to, upstream
from web import pair


def test_a_probe_measures_one_stream_and_many_and_leaves_no_trace(site):
    a, _ = pair(site, allow="")
    a.start()
    (result,) = site.json_lines("probe", a.address, "--json", "--time", "900ms")
    assert [trial["streams"] for trial in result["trials"]] == [1, 4, 16, 1]
    assert result["bytes_per_second"] >= result["single_bytes_per_second"] > 0
    assert result["ok"] and result["direction"] == "in" and result["remedy"]
    assert a.stat()["inserted"] == 0


def test_a_rate_limit_is_named(site):
    a, _ = pair(site, allow="rate=8Mbit")
    a.start()
    out = site.run("probe", a.address, "--time", "2s", "--streams", "2").out
    assert "rate= limits this host to 8 Mbit/s" in out


def test_a_cap_on_each_connection_is_named(site):
    proxy = proxy_to(site, upstream(site))
    proxy.rate = 2_000_000
    (result,) = site.json_lines("probe", proxy.at, "--json", "--time", "3s", "--streams", "4")
    assert result["limit"] == "flow_cap", result


def test_a_relay_that_does_not_admit_us_is_not_probed(site):
    a, _ = pair(site)
    a.configure(f"LISTEN {a.address}\nALLOW ANY 192.0.2.1")
    a.start()
    (result,) = site.json_lines("probe", a.address, "--json", status=1)
    assert not result["ok"] and "ALLOW" in result["verdict"]
    assert "--time must be" in site.run("probe", a.address, "--time", "1h", status=2).stderr


def test_a_scheduled_probe_waits_for_its_peer_and_is_no_fault(site):
    a, b = pair(site, allow="")
    b.configure(f"{b.web.line}\nPROBE {a.address} every=3s")
    b.start()
    labels = f'{{peer="{a.address}",worker="probe {a.address}"}}'
    until(lambda: b.web.metrics().get(f"pqrelay_probe_success{labels}") == 0)
    assert b.web.health() == 200
    a.start()
    until(lambda: b.web.metrics().get(f"pqrelay_probe_bytes_per_second{labels}"))
    assert re.search(rf"^{a.address} .* limits? ", site.run("status", b.config).out, re.MULTILINE)
