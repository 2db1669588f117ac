"""SEND with protocol=ngas, and subscriptions."""

from archives import levels, wait_until_filed
from harness import tree, until
from links import links, noise, wait_for_link
from ngas_peer import OPEN, Client, Ngas, server
from watching import put, watching


def sending(site, peer, **options):
    return site.relay("source", f'SEND ANY ".*" {peer.at} protocol=ngas', **options).start()


def test_files_go_in_order_and_once_whatever_is_lost(site):
    troubles = [None, "lose the reply", "lose the request", (200, "disk"), (503, "busy"), None]
    peer = Ngas(site, troubles)
    source = sending(site, peer, queue="size=1M")
    files = [("f", b"one"), ("f", b"two"), ("f", b"six"), ("n1/a=b c&", noise(2_500_000))]
    files += [(name, b"x") for name in ("n2/a=b c&", "x", "x.bin", "x.y", "x.y.bin")]
    for name, content in files:
        source.insert(name, content)
    wait_until_filed(source)
    assert peer.files == files
    stored_as = {query["filename"].removesuffix(".bin") for _, query in peer.posts}
    assert len(stored_as) == len(dict(files))
    (row,) = links(source, state="up")
    assert (row["products"], row["lag_products"], levels(source)) == (len(files), 0, {})
    source.stop()


def test_a_kill_before_the_reply_makes_no_double(site):
    peer = Ngas(site)
    peer.refusal = (400, "the disk is full")
    source = sending(site, peer)
    files = [("f", b"one"), ("f", b"two"), ("g", b"last")]
    for name, content in files:
        source.insert(name, content)
    until(
        lambda: any("the disk is full" in row["last_error"] for row in links(source, state="down"))
    )
    assert levels(source)["link_down"] == "fault"
    peer.before_reply = lambda: len(peer.files) == 2 and source.kill()
    peer.refusal = None
    until(lambda: source.process.returncode is not None)
    wait_until_filed(source.start())
    assert peer.files == files


def test_what_no_ngas_can_take_is_a_gap(site):
    peer = Ngas(site, [(400, "NGAMS_ER_DAPI_BAD_FILE:4003:ERROR: no FITS file")])
    source = sending(site, peer)
    for name, content in (("bad", b"x"), ("empty", b""), ("é", b"x"), ("l" * 221, b"x")):
        source.insert(name, content)
    source.insert("good")
    wait_until_filed(source)
    assert peer.files == [("good", b"x")]
    assert [gap["reason"] for gap in source.gaps()] == ["refused", "unfit", "unfit", "unfit"]
    assert levels(source)["undelivered"] == "fault"


def test_delivery_to_an_ngas_is_no_receipt(site):
    peer = Ngas(site)
    source = site.relay("source", f'WATCH a.b out remove=0\nSEND ANY ".*" {peer.at} protocol=ngas')
    (source.folder / "out").mkdir()
    source.start()
    (source.folder / "out/f").write_bytes(b"x")
    until(lambda: levels(source).get("unconfirmed") == "fault")
    assert "confirm=next-hop" in site.run("where", source.config, "f", status=1).out
    assert peer.files == [("f", b"x")]
    assert (source.folder / "out/f").exists()


def test_a_subscription_steers_a_send_line(site):
    peer, stranger = Ngas(site), Ngas(site)
    lines = f'{OPEN}ALLOW ANY 127.0.0.2\nSEND ANY ".*" {peer.at} protocol=ngas'
    hub = server(site, lines).start()
    other, url = Client(hub.ngas.port, "127.0.0.2"), f"http://{peer.at}/ARCHIVE?feed=a.b"
    assert "may not" in hub.ngas("SUBSCRIBE", url=f"http://{stranger.at}/QARCHIVE").refusal
    assert "credentials=" in hub.ngas("SUBSCRIBE", url=f"http://ann:sesame@{peer.at}/").refusal
    assert "no http URL" in hub.ngas("SUBSCRIBE", url=url + "\r\nX: y").refusal
    assert "may not" in other("SUBSCRIBE", url=url).refusal
    assert "no such subscription" in hub.ngas("UNSUBSCRIBE", url=url).refusal
    assert [hub.ngas("SUBSCRIBE", url=url).code for _ in range(2)] == [200, 200]
    assert "no such subscription" in other("UNSUBSCRIBE", url=url).refusal
    assert hub.ngas("SUBSCRIBE", url=url + "c").code == 409
    assert [row["subscr_url"] for row in hub.ngas.query("subscribers_list")] == [url]
    hub.ngas.archive("first", b"x")
    wait_until_filed(hub)
    assert (peer.posts[0][0], peer.posts[0][1]["feed"]) == ("/ARCHIVE", "a.b")

    assert hub.ngas("UNSUBSCRIBE", url=url).code == 200
    hub.ngas.archive("second", b"x")
    hub.kill()
    hub.start()
    until(lambda: any("unsubscribed" in row["last_error"] for row in links(hub, state="down")))
    assert (hub.ngas.query("subscribers_list"), len(peer.files)) == ([], 1)
    own = f"http://{peer.at}/own/path"
    assert hub.ngas("SUBSCRIBE", url=own, start_date="2999-01-01T00:00:00.000").code == 200
    wait_for_link(hub, state="up", peer=peer.at)
    wait_until_filed(hub)
    assert [name for name, _ in peer.files] == ["first", "second"]
    assert (peer.posts[1][0], stranger.posts) == ("/own/path", [])

    hub.reload(hub.head + lines.replace("ALLOW ANY 127.0.0.1", "ALLOW NEXRAD2 127.0.0.3"))
    until(lambda: hub.ngas("SUBSCRIBE", url=own).code == 400)


def test_what_a_narrower_line_leaves_out_is_a_gap_and_a_rewind_sends_again(site):
    peer = Ngas(site)
    peer.refusal = (503, "busy")
    line = f'SEND ANY "%s" {peer.at} protocol=ngas name=ngas'
    source = site.relay("source", line % ".*").start()
    source.insert("left out")
    source.insert("kept")
    until(lambda: peer.posts)
    source.stop()
    peer.refusal = None
    source.configure(line % "^kept")
    source.start()
    assert until(lambda: peer.files) == [("kept", b"x")]
    assert [(gap["reason"], gap["count"]) for gap in source.gaps()] == [("released", 1)]
    site.run("rewind", source.config, "ngas", "--since", "1h")
    until(lambda: peer.files == 2 * [("kept", b"x")])


def test_a_private_file_stays_private_and_a_set_goes_without_its_list(site):
    hub = server(site).start()
    send = f'SEND ANY ".*" 127.0.0.1:{hub.ngas.port} protocol=ngas'
    source = watching(site, "marker=DONE split=64k", send)
    modes = {"night/small": 0o600, "night/cut": 0o640, "night/DONE": 0o600}
    for name, mode in modes.items():
        put(source, name, noise(200_000 if "cut" in name else 9)).chmod(mode)
    source.start()
    until(lambda: tree(hub.archive) == tree(source.out))
    assert {name: (hub.archive / name).stat().st_mode & 0o777 for name in modes} == modes
    assert sorted(hub.ids()) == sorted(modes) and source.gaps() == []
    assert "octal" in hub.ngas.archive("f", b"x", file_mode="4755").refusal
