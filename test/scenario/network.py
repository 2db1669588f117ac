"""The relays that scripts/soak keeps running, and their faults. Every link can be cut.

              +-> hub-1 -+-> centre-c (unheld, from hub-1)
    source ---+          +-> centre-a, centre-b
              +-> hub-2 -+-> node-1, node-2 (a part each; they share a folder, and a bucket)
                         +-> gateway -+-> ngas                (in NGAS's protocol)
                                      +-> ldm-1 -> ldm-2      (in LDM's: pushed, then requested)

The nodes and the gateway take the ids that match SOME.
"""

import contextlib
import os
import resource
import signal
import socket
import threading
from pathlib import Path

from buckets import CREDENTIALS
from common import free_port, until
from kills import Kills

HUBS, CENTRES, UNHELD = ("hub-1", "hub-2"), ("centre-a", "centre-b"), "centre-c"
NODES, LDMS = ("node-1", "node-2"), ("ldm-1", "ldm-2")
BRANCHES = (*NODES, "gateway", "ngas", *LDMS)
ARCHIVES = (*CENTRES, UNHELD, *NODES, "ngas", *LDMS)
SOME = "[^04-9]$|50$"
STORE = 'STORE ANY ".*" files\n'


def in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Wire:
    """Carries one link's connections, and can be cut."""

    def __init__(self, target):
        self.target, self.is_cut = target, False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        in_background(self.accept)

    def accept(self):
        while True:
            in_background(self.join, self.listener.accept()[0])

    def join(self, near):
        address = ("127.0.0.1", self.target)
        with near, contextlib.suppress(OSError), socket.create_connection(address) as far:
            back = in_background(self.carry, far, near)
            self.carry(near, far)
            back.join()

    def carry(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and not self.is_cut:
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Network(Kills):
    def __init__(self, lab, chance, bucket):
        self.lab, self.chance = lab, chance
        self.ports = {name: free_port() for name in ("source", *HUBS, "ngas", "ldm-1")}
        self.wires, self.relays, self.spared, self.logs = {}, {}, [], ""
        watch = f"WATCH soak.data files settle=200ms confirm={','.join(CENTRES)}"
        self.add("source", self.serve("source", HUBS) + watch)
        for hub in HUBS:
            held = (*CENTRES, *NODES, "gateway")
            self.add(hub, self.serve(hub, held) + self.request(hub, ["source"]))
        for centre in (*CENTRES, UNHELD):
            self.add(centre, self.request(centre, HUBS if centre in CENTRES else HUBS[:1]) + STORE)
        self.add_nodes(bucket)
        self.add_other_protocols()
        for relay in self.relays.values():
            relay.start()

    def add_nodes(self, bucket):
        (self.lab.folder / "keys").write_text(CREDENTIALS)
        for part, node in enumerate(NODES, 1):
            lines = self.request(node, HUBS, SOME, f"part={part}/2")
            lines += 'STORE ANY ".*" ../node-1/files\n'
            if bucket:
                self.ports["bucket"] = bucket.server.port
                options = f"endpoint=http://{self.wire(node, 'bucket')} credentials=../keys"
                lines += f'STORE ANY ".*" {bucket.url} {options}'
            self.add(node, lines)

    def add_other_protocols(self):
        """Nothing can hold ldm-1's queue, so it is large enough to outlast ldm-2's faults."""
        for name, protocol, size in (("ngas", "ngas", "2M"), ("ldm-1", "ldm", "256M")):
            lines = f"""LISTEN 127.0.0.1:{self.ports[name]} protocol={protocol}
                ACCEPT ANY ".*" 127.0.0.1
                ALLOW ANY 127.0.0.1 archive=yes
                {STORE}"""
            self.add(name, lines, size)
        at = self.wire("ldm-2", "ldm-1")
        self.add("ldm-2", f'REQUEST EXP ".*" {at} protocol=ldm\n{STORE}')
        lines = f"""SEND ANY ".*" {self.wire("gateway", "ngas")} protocol=ngas
            SEND ANY ".*" {self.wire("gateway", "ldm-1")} protocol=ldm ldm-feed=EXP"""
        self.add("gateway", self.request("gateway", HUBS, SOME) + lines, "8M")

    def wire(self, caller, peer):
        self.wires[caller, peer] = Wire(self.ports[peer])
        return self.wires[caller, peer].address

    def serve(self, name, held):
        return f"""LISTEN 127.0.0.1:{self.ports[name]}
            ALLOW ANY 127.0.0.1 hold-for={",".join(held)}\n"""

    def request(self, name, upstreams, pattern=".*", options=""):
        addresses = (self.wire(name, upstream) for upstream in upstreams)
        return "".join(f'REQUEST ANY "{pattern}" {at} timeout=3s {options}\n' for at in addresses)

    def add(self, name, lines, size="2M"):
        self.relays[name] = self.lab.relay(name, lines, f"size={size}")
        self.files(name).mkdir(exist_ok=True)

    def files(self, name):
        return self.relays[NODES[0] if name in NODES else name].folder / "files"

    def victim(self):
        return self.chance.choice([r for name, r in self.relays.items() if name not in self.spared])

    def kill_supervisor(self, relay):
        """Its workers must die by themselves."""
        relay.process.kill()
        relay.process.wait()
        yield
        self.logs += relay.log.read_text()
        relay.start()

    def freeze(self, _):
        group = self.chance.choice(list(self.relays.values())).process.pid
        os.killpg(group, signal.SIGSTOP)
        yield
        os.killpg(group, signal.SIGCONT)

    def cut_link(self, _):
        wire = self.chance.choice(list(self.wires.values()))
        wire.is_cut = True
        yield
        wire.is_cut = False

    def fill_disk(self, _):
        """A limit on file size makes writes fail part-way, as a full disk does, without root."""
        relay = self.relays[self.chance.choice(ARCHIVES)]

        def living_stores():
            names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in relay.pids()}
            return [pid for pid, name in names.items() if name == "pqrelay-store\n"]

        pid = self.chance.choice(until(living_stores, "a STORE worker"))
        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (10_000, usual[1]))
        yield
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
