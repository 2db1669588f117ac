"""An LDM's home folder, as LDM leaves it, with this program's names to run in it."""

import contextlib
import hashlib
import os
import signal
import struct
import time
from xml.sax.saxutils import escape

from harness import BUILD, assert_no_sanitizer_report

EXP = 0x40000000


def xdr_string(text):
    return struct.pack(">I", len(text)) + text.encode() + bytes(-len(text) % 4)


def ldm_queue(products):
    """LDM's queue file, with (insertion time, id, origin) products whose content is their id."""
    data, entries = b"", []
    for inserted, name, origin in products:
        entries.append((inserted, 0, 4096 + len(data), 0))
        data += struct.pack(">II", inserted - 1, 7) + hashlib.md5(name.encode()).digest()
        data += xdr_string(origin) + struct.pack(">II", EXP, 0) + xdr_string(name) * 2
    free = (-1, -1, -1, -1)
    table = [(0x7FFFFFFF, 999999, -1, 0), free, *entries[1::2], free, *entries[::2]]
    index = bytes(72) + b"".join(struct.pack("<4q", *entry) for entry in table)
    header = struct.pack("<6Q", 0x50515545, 7, 4096, 4096 + len(data), len(index), len(table) - 2)
    return header.ljust(4096, b"\0") + data + index


def xml_of(values):
    tree = {}
    for path, value in values.items():
        *nodes, leaf = path.split("/")[1:]
        at = tree
        for node in nodes:
            at = at.setdefault(node, {})
        at[leaf] = value

    def inside(node):
        if not isinstance(node, dict):
            return escape(str(node))
        return "\n".join(f"<{name}>{inside(child)}</{name}>" for name, child in node.items())

    return f'<?xml version="1.0"?>\n<registry>\n{inside(tree)}\n</registry>\n'


class Home:
    def __init__(self, site):
        self.site, self.folder, self.port = site, site.folder.resolve() / "ldm", site.port()
        self.config = self.folder / "etc/ldmd.conf"
        self.ldm_queue = self.folder / "spool/ldm.pq"
        self.queue = self.folder / "spool/ldm.pq.pqrelay"
        self.log_file, self.data = self.folder / "logs/ldmd.log", self.folder / "data"
        for name in ("etc", "spool", "data", "util"):
            (self.folder / name).mkdir(parents=True)
        # As under cron.
        self.environment = {"HOME": str(self.folder), "PATH": "/usr/bin:/bin"}
        self.environment |= {key: os.environ[key] for key in os.environ if "SAN_OPTIONS" in key}
        self.values, self.made = {}, int(time.time())
        self.register(
            {
                "/hostname": "wx.example.org",
                "/check-time/enabled": 0,
                "/log/file": self.log_file,
                "/log/count": 2,
                "/pqact/datadir-path": self.data,
                "/queue/path": self.ldm_queue,
                "/queue/size": "2M",
                "/queue/slots": 500,
                "/server/ip-addr": "127.0.0.1",
                "/server/port": self.port,
            }
        )
        self.write("etc/ldmd.conf", 'EXEC\t"pqact"\n')
        self.write("etc/pqact.conf", "EXP\t^p\tFILE\t-close\tall\n")

    def register(self, values):
        self.values |= values
        self.write("etc/registry.xml", xml_of(self.values))

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def __call__(self, name, *words, **options):
        return self.site.run(*words, program=BUILD / "ldm" / name, env=self.environment, **options)

    def admin(self, *words, **options):
        return self("ldmadmin", *words, **options)

    def insert(self, *names):
        for name in names:
            self("pqinsert", "-p", name, input=name.encode())

    def leave_ldm_queue(self, *names, origin="far.example.org"):
        """Returns the insertion times, a second apart."""
        times = range(self.made - 100, self.made - 100 + len(names))
        pairs = zip(times, names, strict=True)
        self.ldm_queue.write_bytes(ldm_queue((at, n, origin) for at, n in pairs))
        return times

    def products(self):
        return self.site.json_lines("list", "-q", self.queue, "--json")

    def filed(self):
        return (self.data / "all").read_text() if (self.data / "all").exists() else ""

    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def pid(self):
        return int((self.folder / "ldmd.pid").read_text())

    def close(self):
        if self.admin("isrunning", status=None).returncode == 0:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                os.killpg(self.pid(), signal.SIGKILL)
        print(self.log())
        assert_no_sanitizer_report(self.log())
