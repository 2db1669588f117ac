"""`check`, on configs as people write and save them."""

import pytest

GOOD = """\
NAME    télescope
QUEUE   queue size=16M
LISTEN  127.0.0.1:3880
WATCH   muser.raw "données brutes" match="\\.fits$"
ALLOW   muser.* 192.0.2.7
        hold-for=hub,centre hold-max=2d   # the line goes on
REQUEST IDS|DDPLUS ".*" [2001:db8::1]:4000 from=2h rate=500Mbit
STORE   ANY ".*" archive layout=%origin/%id
"""


def check(site, text, status, name="site.conf"):
    (site.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return site.run("check", name, status=status)


@pytest.mark.parametrize(
    "saved",
    [
        GOOD,
        GOOD.replace("\n", "\r\n"),
        "\ufeff" + GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", " \t\n\n"),
        GOOD.replace("ALLOW", "allow").replace("size=16M", "Size=16m").replace("IDS", "ids"),
        GOOD.replace("\n", "\n    "),
        GOOD.rstrip("\n"),
    ],
    ids=["clean", "crlf", "bom", "blanks", "case", "indented", "no-last-newline"],
)
def test_a_file_reads_the_same_however_it_was_saved(site, saved):
    (site.folder / "données brutes").mkdir()
    (site.folder / "archive").mkdir()
    done = check(site, saved, 0)
    assert (done.out, done.stderr) == ("site.conf: ok\n", "")
    assert not list(site.folder.glob("queue*"))


def test_utf16_is_named_as_the_cause(site):
    assert "UTF-16" in check(site, GOOD.encode("utf-16"), 2).stderr


MISTAKES = [
    ('REQEST ANY ".*" hub', "did you mean REQUEST?"),
    ('REQUEST NEXARD2 ".*" hub', "did you mean NEXRAD2?"),
    ('REQUEST ANY "(" hub', "pattern"),
    ('REQUEST ANY "*.fits" hub', "wildcard"),
    ("REQUEST ANY “.*” hub", "typographic quotes"),
    ('REQUEST ANY ".*" hub:70000', "port"),
    ('REQUEST ANY ".*" hub stream=4', "did you mean streams=?"),
    ('REQUEST ANY ".*" hub streams=65', "from 1 to 64"),
    ('REQUEST ANY ".* hub', "not closed"),
    ('STORE ANY ".*" my archive', "double quotes around blanks"),
    ('STORE ANY ".*" archive layout=%origin', "without %id"),
    ('STORE ANY ".*" archive hold=no hold-max=1G', "this line has none"),
    ("ALLOW ANY 192.0.2.0/33", "33"),
    ("ALLOW ANY 192.0.2.7 key=abc", "hex"),
    ("WATCH muser.* out", "muser.*"),
    ("WATCH a.b out settle=5", "settle="),
    ("QUEUE queue size=lots", "lots"),
    ("KEY no-such.key", "no-such.key"),
    ("RULES no-such.conf", "no-such.conf"),
    ("INCLUDE site.conf", "includes itself"),
]


def test_every_mistake_is_listed_with_its_line_and_cause(site):
    report = check(site, "".join(f"{line}\n" for line, _ in MISTAKES), 2).stderr.splitlines()
    for number, (line, cause) in enumerate(MISTAKES, 1):
        about = [message for message in report if message.startswith(f"site.conf:{number}: ")]
        assert len(about) == 1 and cause in about[0], (line, about)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("WATCH a.b out", "unheld=yes"),
        ('WATCH a.b out\nSTORE c.d ".*" archive', "no hold covers the feed a.b"),
        ("WATCH a.b out remove=1h unheld=yes", "remove= needs a hold"),
        ("WATCH a.b out remove=1h\nRULES /dev/null hold=yes", "remove= needs a hold"),
        ("WATCH a.b out remove=1h confirm=next-hop signature=id", "remove= would destroy"),
        ("WATCH a.b out remove=1h confirm=next-hop signature=content", "remove= would destroy"),
        ('WATCH a.b .\nSTORE ANY ".*" /archive', "inside the watched directory"),
        ("LISTEN *:4000\nHTTP 127.0.0.1:4000", "port 4000"),
        ('STORE a.b ".*" x name=n\nSTORE c.d ".*" y name=n', "its own name="),
    ],
)
def test_lines_that_do_not_fit_together_are_refused(site, lines, cause):
    assert cause in check(site, lines + "\n", 2).stderr


def test_an_ldm_config_passes_with_warnings_for_what_cannot_work(site):
    (site.folder / "pqact.conf").write_text("ANY\t^SA\tFILE\tsurface\n")
    done = check(
        site,
        'exec\t"pqact -f IDS|DDPLUS pqact.conf"\n'
        'EXEC\t"rtstats -h rtstats.example.org"\n'
        'EXEC\t"pqsurf"\n'
        'request IDS|DDPLUS\n".*"\n\tidd.example.org:388 PRIMARY\n'
        "ALLOW\tANY\t^((localhost|loopback)|(127\\.0\\.0\\.1\\.?))$\n",
        0,
        "ldmd.conf",
    )
    (only,) = done.stderr.splitlines()
    assert only.startswith("ldmd.conf:3: warning: pqsurf")


def test_included_files_and_their_rules_are_checked(site):
    (site.folder / "more").mkdir()
    (site.folder / "more/filing.conf").write_text("# rules\nRULES missing.conf\nRULES bad.conf\n")
    (site.folder / "more/bad.conf").write_text("\n\nANY\t.*\tFLIE\tout\n")
    report = check(site, "INCLUDE more/filing.conf\n", 2).stderr
    assert "more/filing.conf:2: " in report and "more/missing.conf" in report
    assert "more/bad.conf:3: " in report
    assert site.run("run", "site.conf", status=2).stderr == report
    assert not list(site.folder.glob("*queue*"))
