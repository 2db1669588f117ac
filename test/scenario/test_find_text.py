"""`find` by text from within an id, among enough files for the catalogue to summarise them."""

import contextlib
import hashlib
import re
import sqlite3

from archives import catalogue_of, rows, storing, wait_until_filed
from test_insert import ldm_record

PATTERNS = (
    r"scan000007.fits",
    r"night1/scan001023\.fits$",
    r"scan00102[2-5]",
    r"t2/scan0+2",
    r"scan0000071?\.fits",
    r"scan000007|scan002100",
    r"Flat-Field",
    r"flat-field",
    r"été-flat",
    r"77",
    r"\.fits",
    r"never-filed",
)


def file_all(relay, ids, content):
    stream = b"".join(ldm_record(name, content + name.encode()) for name in ids)
    relay.site.run("insert", "-q", relay.queue, "--ldm-stream", input=stream)
    wait_until_filed(relay)


def test_text_finds_what_a_reading_of_every_id_would(site):
    relay = storing(site, queue="size=16M slots=5000").start()
    ids = [f"night{number // 1000}/scan{number:06}.fits" for number in range(2200)]
    ids[500], ids[1500] = "Flat-Field", "été-flat-field"
    file_all(relay, ids, b"first")
    file_all(relay, ids[:100], b"second")
    for pattern in PATTERNS:
        expected = sorted(name for name in ids if re.search(pattern, name))
        assert [row["id"] for row in rows(relay, "-p", pattern)] == expected, pattern


def test_a_summary_keeps_its_format(site):
    relay = storing(site, queue="size=16M slots=5000").start()
    file_all(relay, [f"Scan{number:06}" for number in range(1024)], b"")
    with contextlib.closing(sqlite3.connect(catalogue_of(relay))) as stored:
        ((block, bits),) = stored.execute("SELECT * FROM summaries")
    assert (block, hashlib.sha256(bits).hexdigest()[:16]) == (0, "067467fe7c5e1900")


def test_summaries_of_rows_that_have_gone_are_dropped(site):
    relay = storing(site).start()
    file_all(relay, ["scan-early"], b"")
    with contextlib.closing(sqlite3.connect(catalogue_of(relay), isolation_level=None)) as stored:
        stored.execute("UPDATE sqlite_sequence SET seq = 1025 * 1024 WHERE name = 'files'")
        file_all(relay, ["scan-late"], b"")
        assert list(stored.execute("SELECT block FROM summaries")) == [(0,), (1024,)]
    for pattern, count in ("scan-early", 1), ("scan-late", 1), ("scan-", 2):
        assert len(rows(relay, "-p", pattern)) == count
