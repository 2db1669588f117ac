"""Many subscribers catch up at once, each a whole relay on this machine, beside iperf3."""

import os
import time

import common
from common import HERE, MB, Host, Lab, Relay, Table, iperf3, until
from link import fill, room_for, seconds

SIZE = 66_240
ADDRESSES = [f"198.18.0.{n}" for n in range(1, 5)]  # one may have only 256 sessions


def with_addresses(lab: Lab) -> Host:
    """A network namespace in which a call to each address also comes from it."""
    host = Host("0.0.0.0", lab.folder.name)
    HERE.run("ip", "netns", "add", lab.folder.name)
    lab.callback(HERE.run, "ip", "netns", "delete", lab.folder.name)
    host.run("ip", "link", "set", "lo", "up")
    for address in ADDRESSES:
        host.run("ip", "address", "add", address, "dev", "lo")
    return host


def small_relay(lab: Lab, name: str, host: Host) -> Relay:
    """With 4 MB on tmpfs: the unused rows of its counters are given back."""
    relay = lab.relay(name, "", "size=2M", host).start()
    HERE.run("fallocate", "--punch-hole", "-o", "256K", "-l", "5M", f"{relay.queue}.board")
    return relay


def watch(upstream: Relay, products: int) -> tuple[int, int]:
    """The most memory and connections that it has until it has sent that many."""
    memory = streams = 0

    def is_done() -> bool:
        nonlocal memory, streams
        links = upstream.status()["links"]
        memory = max(memory, upstream.memory())
        streams = max(streams, sum(link["streams"] for link in links))
        return sum(link["products"] for link in links) >= products

    until(is_done, "the crowd", patience=300, pause=1)
    return memory, streams


def one_crowd(many: int, count: int) -> tuple[float, float, int, float, float]:
    """MB/s, CPU seconds a GB, streams, and the upstream's MB at most and afterwards."""
    with Lab() as lab:
        host, addresses = (with_addresses(lab), ADDRESSES) if many > 256 else (HERE, [HERE.address])
        port = common.free_port()
        lines = [f"LISTEN {at}:{port}\nALLOW ANY {at}" for at in addresses]
        a = lab.relay("a", "\n".join(lines), room_for(count, SIZE), host).start()
        fill(a, count, SIZE)
        crowd = [small_relay(lab, f"b{n}", host) for n in range(many)]
        cpu, start = -sum(relay.cpu_seconds() for relay in (a, *crowd)), time.time()
        for n, relay in enumerate(crowd):
            relay.reload(f'REQUEST ANY ".*" {addresses[n % len(addresses)]}:{port}')
        memory, streams = watch(a, many * count)
        time.sleep(1)
        cpu += sum(relay.cpu_seconds() for relay in (a, *crowd))
        ends = [
            until(lambda b=b: (got := b.stat())["inserted"] == count and got, b.name) for b in crowd
        ]
        elapsed = max(seconds(end["newest_time"]) for end in ends) - start
        for relay in crowd:
            relay.stop()
        time.sleep(2)
        moved = many * count * SIZE
        return moved / elapsed / MB, cpu / moved * 1e9, streams, memory / MB, a.memory() / MB


def measure(quick: bool) -> list[Table]:
    columns = ["Subscribers", "MB/s in all", "Of iperf3", "CPU, s a GB", "Streams"]
    table = Table(
        "Many subscribers, at 66,240 B",
        [*columns, "Upstream's MB, most", "After they leave"],
        note="They share 80,000 products equally. Starting their workers and connecting are "
        "included. CPU is that of all the relays.",
    )
    for many in (20, 200) if quick or os.geteuid() else (20, 200, 1000):
        rate, *rest = one_crowd(many, (40_000 if quick else 80_000) // many)
        table.add(many, rate, rate * MB / iperf3(1 if quick else 2), *rest)
    return [table]
