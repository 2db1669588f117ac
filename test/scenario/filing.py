"""What the tests of filing rules share."""

import hashlib
import struct
from dataclasses import dataclass
from pathlib import Path

from harness import tree

EXP, HDS, TEXT = 0x40000000, 0x4, 0xB


@dataclass
class Product:
    id: str
    content: bytes = b"x"
    feed: int = EXP
    number: int = 0
    created: int = 1718435289  # 2024-06-15T07:08:09Z
    origin: str = "src.example"

    @property
    def signature(self):
        return hashlib.md5(self.id.encode() + self.content).digest()

    def header(self, size=None):
        """As LDM's -metadata option writes it."""
        name, origin = self.id.encode(), self.origin.encode()
        return struct.pack(
            f"<I16sIQIIII{len(name)}sI{len(origin)}s",
            52 + len(name) + len(origin),
            self.signature,
            len(self.content) if size is None else size,
            *(self.created, 250, self.feed, self.number),
            *(len(name), name, len(origin), origin),
        )


def insert(site, queue, products):
    stream = b"".join(product.header() + product.content for product in products)
    site.run("insert", "-q", queue, "--ldm-stream", input=stream)


def rule_text(*rules):
    """A rule file, from rules whose fields are separated by two blanks."""
    return "".join(rule.replace("  ", "\t") + "\n" for rule in rules)


def contents(folder):
    return {name: (Path(folder) / name).read_bytes() for name in tree(folder)}


def holds(path, content):
    return path.exists() and path.read_bytes() == content


def children_of(pid):
    """The state letter of each child, by pid."""
    states = {}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        try:
            states[int(child)] = (
                Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()[0]
            )
        except OSError:
            continue
    return states
