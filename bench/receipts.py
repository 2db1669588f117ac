"""How soon a source has a file's receipt, over two idle hops, on disk.

The clock starts at the time of filing that the receipt gives, and stops when `where` at the source
has said that the file is safe.
"""

import json
import statistics
import subprocess
import time
from datetime import datetime

from common import DISK, PQRELAY, Lab, Relay, Table, free_port, until

REST = 0.5  # seconds between files, so that each finds the chain idle


def start_chain(lab: Lab, push: bool) -> Relay:
    """Returns the source."""
    lines = {
        "telescope": "WATCH bench.raw out settle=10ms\n",
        "hub": "",
        "centre": 'STORE bench.* ".*" archive\n',
    }
    for sender, receiver in ("telescope", "hub"), ("hub", "centre"):
        at = f"127.0.0.1:{free_port()}"
        if push:
            lines[sender] += f'SEND bench.* ".*" {at}\n'
            lines[receiver] += f'LISTEN {at}\nACCEPT bench.* ".*" 127.0.0.1\n'
        else:
            lines[sender] += f"LISTEN {at}\nALLOW bench.* 127.0.0.1 hold-for={receiver}\n"
            lines[receiver] += f'REQUEST bench.* ".*" {at}\n'
    relays = [lab.relay(name, text, "size=16M") for name, text in lines.items()]
    (relays[0].folder / "out").mkdir()
    (relays[-1].folder / "archive").mkdir()
    for relay in relays:
        relay.start()
    return relays[0]


def time_receipt(source: Relay, name: str) -> float:
    """In milliseconds."""
    path = source.folder / "out" / name
    path.write_bytes(name.encode().ljust(4096))
    where = [PQRELAY, "where", source.config, path, "--json"]

    def answer_if_safe() -> bytes:
        done = subprocess.run(where, capture_output=True)
        return b"" if done.returncode else done.stdout

    answer = until(answer_if_safe, f"the receipt for {name}")
    now = time.time()
    (archive,) = json.loads(answer)["archives"]
    return (now - datetime.fromisoformat(archive["filed"]).timestamp()) * 1000


def measure(quick: bool) -> list[Table]:
    table = Table("From filing to the source's receipt", ["Links", "Files", "Median ms", "Most ms"])
    for label, push in ("REQUEST", False), ("SEND", True):
        with Lab(DISK) as lab:
            source = start_chain(lab, push)
            time_receipt(source, "first")  # the links may still be connecting
            times = []
            for number in range(5 if quick else 50):
                time.sleep(REST)
                times.append(time_receipt(source, f"file-{number}"))
        table.add(label, len(times), statistics.median(times), max(times))
    return [table]
