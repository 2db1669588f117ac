"""Puts results into doc/performance.md, each part between its own pair of comments."""

import re
import subprocess

from common import SOURCE, Table, show

PAGE = SOURCE / "doc/performance.md"
PLOTS = SOURCE / "doc/plots"
COLOURS = ("#1b6ca8", "#999999", "#d9a441")


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def plot(table: Table) -> str:
    """Draws the columns in MB/s side by side, if there are several. Returns Markdown for it."""
    rates = [name for name in table.columns if name.endswith("MB/s")]
    if len(rates) < 2 or len(table.rows) < 3:
        return ""
    name = re.sub(r"\W+", "-", table.title.lower()).strip("-") + ".svg"
    columns = [table.column(table.columns[0]), *map(table.column, rates)]
    rows = [row for row in zip(*columns, strict=True) if None not in row]
    bars = [
        f"$data using {at + 2}:xtic(1) lc rgb '{COLOURS[at]}' title "
        + quoted(rate.removesuffix("MB/s").strip(", ") or "pqrelay")
        for at, rate in enumerate(rates)
    ]
    script = [
        "$data << END",
        *(" ".join([f'"{show(first)}"', *map(str, rest)]) for first, *rest in rows),
        "END",
        "set terminal svg size 820,320 noenhanced font 'sans,12' background 'white'",
        "set style data histogram; set style fill solid noborder; set grid ytics; set border 3",
        "set tics nomirror; set key above; set yrange [0:*]; set ylabel 'MB/s'",
        f"set xlabel {quoted(table.columns[0])}",
        "plot " + ", ".join(bars),
    ]
    PLOTS.mkdir(exist_ok=True)
    (PLOTS / name).write_bytes(
        subprocess.check_output(["gnuplot"], input="\n".join(script).encode())
    )
    return f"\n![{table.title}](plots/{name})\n"


def publish(part: str, tables: list[Table]) -> None:
    """A part that the page does not have yet goes at its end."""
    start, end = f"<!-- {part} -->\n", "<!-- end -->\n"
    body = "\n".join(f"{table}{plot(table)}" for table in tables)
    before, found, rest = PAGE.read_text().partition(start)
    after = rest.partition(end)[2]
    PAGE.write_text(before + ("" if found else "\n") + start + body + end + after)
