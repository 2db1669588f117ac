"""Folder to folder over an encrypted link, beside rsync over ssh, as in folders.py.

sshd listens on loopback, with keys and a config of its own. Like the relays, ssh has connected
before the clock starts.
"""

import getpass
import os
import shlex
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import folders
from common import HERE, MB, Lab, Table, free_port, until, warm_memory
from folders import Work


def start_sshd(lab: Lab) -> int:
    port, config = free_port(), lab.folder / "sshd.conf"
    for name in "host", "user":
        HERE.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", lab.folder / name)
    (lab.folder / "known").write_text("* " + (lab.folder / "host.pub").read_text())
    config.write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {lab.folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {lab.folder}/user.pub\nAuthenticationMethods publickey\n"
        f"AllowUsers {getpass.getuser()}\nLogLevel ERROR\n"
    )
    if os.geteuid() == 0:  # its service would have made this
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    lab.spawn("/usr/sbin/sshd", "-D", "-e", "-f", config)
    until(lambda: HERE.is_listening(port), "sshd", patience=10)
    return port


def rsync(work: Work, lab: Lab, options: str = "") -> Callable[[], None]:
    control = lab.folder / "control"
    ssh = shlex.split(
        f"ssh -F none -p {start_sshd(lab)} -S {control} -i {lab.folder}/user {options} "
        f"-o UserKnownHostsFile={lab.folder}/known -o BatchMode=yes -o IdentityAgent=none"
    )
    lab.spawn(*ssh, "-M", "-N", HERE.address)
    until(control.exists, "ssh", patience=10)
    source = f"{HERE.address}:{work.source(0)}/"
    command = ["rsync", "-a", "--whole-file", "-e", shlex.join(ssh), source, work.copy(0)]
    return lambda: folders.finish(lab, [lab.spawn(*command)])


def compare(size: int, total: int, runs: int) -> list[float]:
    tools = (
        partial(folders.relays, keyed=True),
        rsync,
        partial(rsync, options="-c aes128-gcm@openssh.com"),
    )
    with Lab() as lab, warm_memory(2 * (total + folders.queue_size(size))):
        work = Work(lab, size, total // size, 1, HERE, HERE)
        work.make()
        rounds = [[work.rate(tool) for tool in tools] for _ in range(runs)]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def measure(quick: bool) -> list[Table]:
    total, runs = (300 * MB, 1) if quick else (700 * MB, 3)
    table = Table(
        "Folder to folder, encrypted, on tmpfs",
        [
            "File size, B",
            "pqrelay, MB/s",
            "rsync and ssh, MB/s",
            "Ratio",
            "With AES, MB/s",
            "Its ratio",
        ],
        note=f"{total // MB} MB of each size; median of {runs}. ssh has its default cipher, and "
        "then aes128-gcm.",
    )
    for size in 66_240, 662_400, 66_240_000:
        ours, usual, aes = compare(size, total, runs)
        table.add(size, ours, usual, ours / usual, aes, ours / aes)
    return [table]
