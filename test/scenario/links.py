"""What the link's scenarios share."""

import random

from harness import until
from peer import Proxy


def upstream(site, name="a", allow="", feeds="ANY", lines="", **options):
    """A running relay that serves loopback. Its port is .port, and its address .at."""
    port = site.port()
    head = f"LISTEN 127.0.0.1:{port}\n"
    relay = site.relay(name, f"{head}ALLOW {feeds} 127.0.0.1 {allow}\n{lines}", **options)
    relay.port, relay.at, relay.head = port, f"127.0.0.1:{port}", head
    return relay.start()


def subscriber(site, *sources, name="b", request="", feeds="ANY", **options):
    """A relay, not yet started, that requests from each source."""
    lines = "".join(f'REQUEST {feeds} ".*" {source.at} {request}\n' for source in sources)
    return site.relay(name, lines, **options)


def proxy_to(site, relay):
    proxy = Proxy(site.port(), relay.port)
    proxy.at = f"127.0.0.1:{proxy.port}"
    site.claims.append(proxy)
    return proxy


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def make_files(site, prefix, count, size):
    """Returns a new folder, and the names of the files in it."""
    folder = site.folder / f"files-{prefix}"
    folder.mkdir()
    names = [f"{prefix}{number:05}" for number in range(count)]
    for name in names:
        (folder / name).write_bytes(noise(size, name))
    return folder, names


def fill(prefix, count, size, *relays, feed="EXP"):
    """Inserts the same products at each relay, and returns their ids."""
    site = relays[0].site
    folder, names = make_files(site, prefix, count, size)
    for relay in relays:
        site.run("insert", "-q", relay.queue, "-f", feed, folder)
    return names


def wait_for_id(relay, product_id):
    until(lambda: product_id in relay.ids(), f"{product_id} at {relay.name}")


def content(relay, product_id):
    return relay.site.run("cat", "-q", relay.queue, "-p", f"^{product_id}$").stdout


def links(relay, **wanted):
    """The rows of `status` that have these values."""
    rows = relay.site.json_lines("status", relay.config, "--json", status=None)[0]["links"]
    return [row for row in rows if wanted.items() <= row.items()]


def wait_for_link(relay, **wanted):
    return until(lambda: links(relay, **wanted), f"a link of {relay.name} with {wanted}")[0]


def held_bytes(relay, name):
    return next(hold["bytes"] for hold in relay.status()["holds"] if hold["name"] == name)
