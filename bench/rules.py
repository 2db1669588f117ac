"""Filing speed: `act --once` over a queue of 1 KB bulletins, with queue and files on tmpfs."""

import random
import shutil
import statistics
import string
import time
from collections.abc import Sequence

import common
from common import Lab, Table, pqrelay

SIZE = 1024
HEADINGS = 1000


def headings() -> list[tuple[str, str]]:
    """Distinct WMO bulletin types, each with its station."""
    dice = random.Random(1)
    found: dict[str, str] = {}
    while len(found) < HEADINGS:
        kind = dice.choice("SFWU") + "".join(dice.choices(string.ascii_uppercase, k=3))
        found[kind] = "K" + "".join(dice.choices(string.ascii_uppercase, k=3))
    return list(found.items())


def bulletins(count: int, kinds: Sequence[tuple[str, str]]) -> bytes:
    """As `insert --ldm-stream` reads them."""
    dice, content, stream = random.Random(2), b"x" * SIZE, []
    for number in range(count):
        kind, station = dice.choice(kinds)
        name = f"{kind}{number % 100:02} {station} {14 + number % 2}12{number % 60:02}".encode()
        stream.append(common.ldm_record(number, name, content))
    return b"".join(stream)


def rule_files(kinds: Sequence[tuple[str, str]]) -> dict[str, list[str]]:
    """In each, a product matches exactly one rule."""
    day_and_hour = "([0-3][0-9])([0-2][0-9])"
    return {
        "1 appending rule": ["ANY\t^[A-Z]\tFILE\tall"],
        "1,000 rules, a file each": [f"WMO\t^{kind}\tFILE\t{kind}" for kind, _ in kinds],
        "1,000 rules, with captures and dates": [
            f"WMO\t^{kind}.. (....) {day_and_hour}\tFILE\t{kind}/(\\2:yyyy)(\\2:mm)_\\3.\\1"
            for kind, _ in kinds
        ],
        "1,000 rules, with alternatives too": [
            f"WMO\t^{kind}.. ({station}|NONE) {day_and_hour}\tFILE\t{kind}/(\\2:yyyy)_\\3.\\1"
            for kind, station in kinds
        ],
        "1,000 rules that need regexec()": [
            f"WMO\t^{kind}(.*) (.*) {day_and_hour}\tFILE\t{kind}/(\\3:yyyy)_\\4.\\2"
            for kind, _ in kinds
        ],
        "1,000 unanchored rules, with -strip": [
            f"WMO\t{kind}[0-9]+ {station}\tFILE\t-strip {kind}" for kind, station in kinds
        ],
        "1 rule, to a decoder": ["ANY\t^[A-Z]\tPIPE\tdd status=none bs=64k of=all"],
    }


def rate(lab: Lab, count: int) -> float:
    """Products a second, start-up and the last sync included."""
    data = lab.folder / "data"
    data.mkdir()
    began = time.monotonic()
    pqrelay("act", lab.folder / "rules", "-q", lab.folder / "queue", "--dir", data, "--once")
    elapsed = time.monotonic() - began
    filed = sum(path.stat().st_size for path in data.rglob("*") if path.is_file())
    if filed != count * SIZE:
        raise RuntimeError(f"{filed} bytes were filed, not {count * SIZE}")
    shutil.rmtree(data)
    return count / elapsed


def measure(quick: bool) -> list[Table]:
    count, repeats = (50_000, 1) if quick else (300_000, 3)
    table = Table(
        "Filing 1 KB products",
        ["Rules", "Products a second"],
        note=f"`act --once` over {count:,} products on tmpfs, start to exit; median of {repeats}.",
    )
    kinds = headings()
    with Lab() as lab:
        queue = lab.folder / "queue"
        pqrelay("create", "-q", queue, "-s", count * SIZE * 3 // 2, "-S", 2 * count)
        pqrelay("insert", "-q", queue, "--ldm-stream", stdin=bulletins(count, kinds))
        for name, rules in rule_files(kinds).items():
            (lab.folder / "rules").write_text("\n".join(rules))
            table.add(name, statistics.median(rate(lab, count) for _ in range(repeats)))
    return [table]
