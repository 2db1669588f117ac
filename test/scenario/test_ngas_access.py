"""Who may do what at an NGAS listener."""

import base64
import contextlib
import urllib.request

from harness import until
from ngas_peer import OPEN, STORE, Client, server

# Made with the least cost, for the password "sesame".
ANN = "ann:$2y$04$abcdefghijklmnopqrstuuinwY/tkBVrn3xrxQI/TgnMHhkvl85RW"


def basic(pair, blank=" "):
    return {"Authorization": f"Basic{blank}{base64.b64encode(pair.encode()).decode()}"}


def test_nothing_is_granted_without_a_line(site):
    lines = f"""{STORE}
        ACCEPT ngas.archive|a.secret "^ok" 127.0.0.2
        ALLOW ngas.* 127.0.0.3 ".*" "private" archive=yes
        ALLOW ANY 127.0.0.4
        """
    hub = server(site, lines).start()
    writer, reader, follower = (Client(hub.ngas.port, f"127.0.0.{n}") for n in (2, 3, 4))
    assert "no ALLOW or ACCEPT line admits 127.0.0.1" in hub.ngas("STATUS").refusal
    assert "no ALLOW or ACCEPT" in hub.ngas.archive("ok", bytes(3_000_000)).refusal
    assert "no ACCEPT line" in reader.archive("ok", b"x").refusal
    assert "no ACCEPT line" in writer.archive("other", b"x").refusal
    assert "no ACCEPT line" in writer.archive("ok", b"x", feed="a.other").refusal
    assert hub.ids() == []
    writer.archive("ok", b"open")
    writer.archive("ok", b"secret", feed="a.secret")
    writer.archive("ok-private", b"x")
    for command in ("RETRIEVE", "STATUS", "CHECKFILE", "QUERY"):
        for client in (writer, follower):
            assert "archive=yes" in client(command, file_id="ok", query="files_list").refusal
    assert [(row["file_id"], row["file_size"]) for row in reader.query()] == [("ok", 4)]
    assert reader.query("files_stats")[0]["Number of files"] == 1
    assert reader.retrieve("ok") == b"open"
    for command in ("RETRIEVE", "STATUS", "CHECKFILE"):
        assert "no such" in reader(command, file_id="ok", file_version=2).refusal
        assert "no such" in reader(command, file_id="ok-private").refusal

    (hub.archive / "adopted").write_bytes(b"of any feed")
    site.run("audit", hub.config, "--adopt")
    assert "no such" in reader("RETRIEVE", file_id="adopted").refusal

    with writer.connect() as slow:
        slow.sendall(b"POST /ARCHIVE?filename=ok2 HTTP/1.0\r\nContent-Length: 2\r\n\r\n1")
        until(lambda: any(link["streams"] for link in hub.status()["links"]))
        hub.reload(hub.head + OPEN + STORE)
        until(lambda: hub.ngas("STATUS").code == 200)
        slow.sendall(b"2")
        assert b"SUCCESS" in slow.makefile("rb").read()
    assert writer("STATUS").refusal
    hub.stop()


def test_no_pattern_grants_an_adopted_file_whose_id_a_layout_hides(site):
    hub = server(site, f'{STORE} layout=%feed/%id\nALLOW ANY 127.0.0.1 .* "^secret" archive=yes')
    (hub.archive / "a.b").mkdir()
    (hub.archive / "a.b/secret").write_bytes(b"x")
    hub.start()
    site.run("audit", hub.config, "--adopt")
    assert "no such" in hub.ngas("RETRIEVE", file_id="a.b/secret").refusal


def test_users(site):
    hub = server(site, listen="users=users")
    users = hub.folder / "users"
    users.write_text("ann:$apr1$abc$def\n")
    assert "users:1 is not NAME:HASH" in site.run("check", hub.config, status=2).stderr
    users.write_text(f"\ufeff# users\r\n\r\n{ANN}\r\n")
    hub.start()
    for _ in range(2):
        for wrong in ({}, basic("ann:wrong"), basic("bob:sesame"), {"Authorization": "Basic !"}):
            reply = hub.ngas("ARCHIVE", b"x", wrong, filename="f")
            assert (reply.code, reply.headers["WWW-Authenticate"][:5]) == (401, "Basic")
        assert hub.ngas("STATUS", None, basic("ann:sesame")).code == 200
    assert hub.ids() == []
    assert hub.ngas("STATUS", None, basic("ann:sesame", "%20")).code == 200
    assert hub.ngas("STATUS", authorization=basic("ann:sesame")["Authorization"]).code == 200
    assert "unauthorized" in hub.ngas("STATUS", None, {"User-Agent": "NG/AMS C-API"}).refusal

    source = site.relay(
        "source", f'SEND ANY ".*" 127.0.0.1:{hub.ngas.port} protocol=ngas credentials=secret'
    )
    (source.folder / "secret").write_text("ann:wrong\n")
    source.start().insert("f")
    source.wait_for_log("check credentials=")
    (source.folder / "secret").write_text("ann:sesame\n")
    until(lambda: hub.ids() == ["f"])

    users.write_text(ANN.replace("ann", "bob"))
    assert hub.ngas("STATUS", None, basic("ann:sesame")).code == 401


def test_what_is_not_served_is_refused(site):
    hub = server(site).start()
    hub.ngas.archive("f", b"x")
    refused = [
        hub.ngas("ARCHIVE", filename=f"file://{hub.config}"),
        hub.ngas("QARCHIVE", filename=hub.config),
        hub.ngas.archive("g", b"x", compression="gzip"),
        hub.ngas("RETRIEVE", file_id="f", processing="x"),
        hub.ngas("RETRIEVE", file_id="f", file_version="x"),
        hub.ngas("RETRIEVE"),
        hub.ngas("STATUS", configuration_file=1),
        hub.ngas("QUERY", query="files_list", format="pickle"),
        hub.ngas("QUERY", query="files_list", cursor_id="c"),
        hub.ngas("QUERY", query="disks_list"),
        hub.ngas("SUBSCRIBE", url="http://127.0.0.1:1/QARCHIVE", filter_plug_in="x"),
        hub.ngas("CARCHIVE", b"x", filename="g"),
        *(hub.ngas(command, file_id="f") for command in ("EXIT", "REMFILE", "CLONE", "status")),
    ]
    assert all(reply.refusal.startswith("NGAMS_ER_ILL_REQ:4017:ERROR: ") for reply in refused)
    assert "NGAMS_INFO_ARCH_REQ_OK" in hub.ngas("ARCHIVE", filename="g", probe=1).message
    early = b"POST /CLONE HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"
    assert hub.ngas.raw(early).refusal
    assert hub.ids() == ["f"]


def test_options_of_another_protocol_are_errors(site):
    for line, cause in (
        ("LISTEN 127.0.0.1:1 feed=a.b", "add protocol=ngas"),
        ('SEND ANY ".*" 127.0.0.1:1 credentials=file', "add protocol=ngas"),
        ('SEND ANY ".*" 127.0.0.1:1 protocol=ngas streams=4', "not in NGAS's protocol"),
        ("LISTEN 127.0.0.1:1 protocol=ngas plain=no", "no encryption"),
    ):
        assert cause in site.run("check", site.relay("r", line).config, status=2).stderr


def test_silent_and_slow_clients_keep_nobody_out(site):
    web = site.port()
    hub = server(site, f"{OPEN}{STORE}\nHTTP 127.0.0.1:{web}", queue="size=1M").start()
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(hub.ngas.connect()) for _ in range(400)]
        for number in range(20):
            head = b"POST /ARCHIVE?filename=%d HTTP/1.0\r\nContent-Length: 400000\r\n\r\n" % number
            stack.enter_context(hub.ngas.connect()).sendall(head + b"x")
        assert silent[0].recv(1) == b""
        hub.insert("inserted", bytes(400_000))
        assert hub.ngas.archive("f", bytes(400_000)).version == 1
        assert urllib.request.urlopen(f"http://127.0.0.1:{web}/healthz").status == 200
        hub.stop()
