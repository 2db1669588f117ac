"""Rules over a whole queue, with `act --once`; and what `check --rules` and --explain say."""

import resource
import struct

import pytest
from filing import HDS, TEXT, Product, contents, insert, rule_text

BULLETIN = b"\x01\r\r\n417 \r\r\nFTXX31 EGRR 141200\r\r\nTAF\tEGLL\x7f \xe9\r\r\nNIL=\r\r\n\x03"


def act(site, rules, products, *flags, **options):
    """Returns the files that were made, and the log."""
    (site.folder / "rules").write_bytes(rules.encode())
    (site.folder / "data").mkdir(exist_ok=True)
    site.run("create", "-c", "--force", "-q", "queue", "-s", "16M")
    insert(site, "queue", products)
    done = site.run("act", "rules", "-q", "queue", "--dir", "data", "--once", *flags, **options)
    return contents(site.folder / "data"), done.stderr


def letters(ids):
    return [Product(name, name.encode()) for name in ids.split()]


def test_a_sites_file_works_however_it_was_saved(site):
    clean = (
        "# forecasts\n"
        "IDS|DDPLUS\t^FT.... (....) (..)\n"
        "# by day\n"
        " \t\n"
        "\tFILE\t-close\n"
        "    prévu/(\\2:yyyy)(\\2:mm)\\2_\\1\n"
        "\n"
        "HDS\t\t^H\tSTDIOFILE\tgrids/%Y%m%d_(seq)\n"
    )
    products = [Product("FTXX31 EGRR 171200", b"taf", TEXT), Product("HTRA", b"grid", HDS, 7)]
    wanted = {"prévu/20240517_EGRR": b"taf", "grids/20240615_7": b"grid"}
    assert act(site, clean, products) == (wanted, "")
    untidy = "\ufeff" + clean.replace("FILE\t-", "file\t-").replace("HDS", "hds")
    untidy = untidy.replace("\n\n", "\r\n\r\n").replace("-close\n", "-close \t\r\n").rstrip()
    assert act(site, untidy, products) == ({name: 2 * text for name, text in wanted.items()}, "")


def test_every_match_runs_in_order_and_else_takes_the_rest(site):
    rules = rule_text(
        "EXP  ^a  FILE  -close plain",
        "EXP  ^a  FILE  plain/impossible",
        "EXP  ^a  EXEC  ./absent",
        "EXP  ^b  NOOP",
        "ANY  ^_ELSE_$  FILE  rest",
        "ANY  ^_ELSE_$  FILE  never",
        "EXP  .  FILE  all",
    )
    files, log = act(site, rules, letters("a b c _d"), status=1)
    assert files == {"plain": b"a", "rest": b"c", "all": b"abc_d"}
    assert 'rules:2: FILE failed for "a": cannot write plain/impossible' in log
    assert 'rules:3: EXEC failed for "a": cannot run ./absent' in log


def test_dbfile_drops_nothing_in_silence(site):
    rules = rule_text("EXP  ^a  DBFILE  base", "EXP  .  FILE  all")
    files, log = act(site, rules, letters("a b"), status=1)
    assert files == {"all": b"ab"}
    assert 'rules:1: DBFILE failed for "a": DBFILE is unsupported' in log


def test_ldms_pqinsert_is_piped_nothing_that_it_would_corrupt(site):
    theirs = site.folder / "pqinsert"
    theirs.write_text('#!/bin/sh\ncat > "$1"\n')
    theirs.chmod(0o755)
    products = [Product("fits", b"f" * 65536), Product("over", b"o" * 65537)]
    rules = rule_text(f"EXP  (.+)  PIPE  -close {theirs} \\1")
    files, log = act(site, rules, products, status=1)
    assert files == {"fits": products[0].content}
    assert """PIPE failed for "over": LDM's pqinsert would corrupt""" in log


def test_begin_runs_only_rules_that_name_it(site):
    rules = rule_text("ANY  .*  FILE  &", "HDS  ^_BEGIN_$  EXEC  touch began.%Y")
    assert act(site, rules, letters("a"))[0] == {"a": b"a", "began.1970": b""}


def test_file_options(site):
    product = Product("FT", BULLETIN, TEXT, 5)
    rules = rule_text(
        "ANY  FT  FILE  -strip stripped",
        "ANY  FT  STDIOFILE  -removewmo -metadata body",
        "ANY  FT  FILE  -metadata -strip -removewmo -flush described",
        "ANY  .  FILE  -overwrite -log last",
        "ANY  FT  FILE  shared",
        "ANY  z  FILE  -overwrite shared",
    )
    files, log = act(site, rules, [product, Product("z", b"z")])
    assert files == {
        "stripped": b"\n417 \nFTXX31 EGRR 141200\nTAFEGLL \xe9\nNIL=\n",
        "body": b"TAF\tEGLL\x7f \xe9\r\r\nNIL=",
        "described": product.header(14) + b"TAFEGLL \xe9\nNIL=",
        "last": b"z",
        "shared": BULLETIN + b"z",
    }
    assert 'Filed in "last":         54 20240615070809.000250 IDS|DDPLUS 005  FT\n' in log


def test_pipe_frames(site):
    product = Product("frame", b"\0abcde", HDS, 9)
    rules = rule_text(
        "ANY  .  PIPE  -nodata dd status=none of=header",
        "ANY  .  SPIPE  -strip dd status=none of=spipe",
        "ANY  .  XPIPE  dd status=none of=xpipe",
    )
    xdr = (product.created, 250, product.signature, 11, b"src.example", HDS, 9, 5, b"frame", 6)
    assert act(site, rules, [product])[0] == {
        "header": product.header(),
        "spipe": struct.pack("<QQ5sQ", 0x1DFCCF1A, 5, b"frame", 8) + b"\0abcde\x03\x1e",
        "xpipe": struct.pack(">II16sI12sIII8sI", *xdr) + b"\0abcde\0\0",
    }


def test_a_large_product_is_stripped_and_piped_whole(site):
    content = bytes(range(256)) * 8000
    kept = bytes(byte for byte in content if byte == 10 or (byte >= 32 and byte != 127))
    product = Product("big", content)
    rules = rule_text("ANY  .  PIPE  -strip -metadata dd status=none of=out")
    assert act(site, rules, [product])[0] == {"out": product.header(len(kept)) + kept}


def test_a_decoder_stays_until_closed(site):
    rules = rule_text(
        'EXP  [ab]  PIPE  sh -c "echo $(cat) >> kept"',
        'EXP  c  PIPE  sh -c "echo $(cat) >> kept"',
        'EXP  .  PIPE  -close sh -c "cat > $PQ_ID.$PQ_FEED.$PQ_SIZE"',
    )
    files, _ = act(site, rules, letters("a b c"))
    assert files == {"kept": b"abc\n", "a.EXP.1": b"a", "b.EXP.1": b"b", "c.EXP.1": b"c"}


def test_a_decoder_that_has_gone_is_started_again(site):
    rules = rule_text(
        'EXP  [ab]  PIPE  sh -c "head -c1 >> got; exec <\\&-; touch closed"',
        'EXP  a  EXEC  -wait sh -c "until [ -e closed ]; do sleep 0.01; done"',
    )
    assert act(site, rules, letters("a b"))[0]["got"] == b"ab"


def test_a_script_with_no_first_line_runs_and_its_failure_is_logged(site):
    (site.folder / "old").write_text("echo $1 > ran; exit 3\n")
    (site.folder / "old").chmod(0o755)
    files, log = act(site, rule_text("EXP  (.)  EXEC  ../old \\1"), letters("a"), status=1)
    assert files == {"ran": b"a\n"}
    assert "rules:1: ../old a (pid " in log and "exited with status 3" in log


def test_awkward_names_stay_names(site):
    names = ["a - b.csv", "100%d.txt", 'x"y', "-rf", "é.dat", "(01:yyyy)", "$(touch p);`x`"]
    rules = rule_text(
        "EXP  ^(.*)$  FILE  out/\\1",
        'EXP  ^(.*)$  EXEC  -wait sh -c "IFS=; echo $# $1 >> args" sh \\1',
    )
    files, _ = act(site, rules, [Product(name) for name in names])
    assert files.pop("args").decode().splitlines() == [f"1 {name}" for name in names]
    assert sorted(files) == sorted(f"out/{name}" for name in names)


def test_a_hostile_id_is_refused_and_the_rest_go_on(site):
    rules = rule_text("EXP  (.+)  FILE  \\1", 'EXP  (.+)  EXEC  -wait sh -c "true \\1"')
    ids = ["../escaped", "/rooted", "x;touch ran", "n" * 300, "good"]
    files, log = act(site, rules, [Product(name) for name in ids], status=1)
    assert sorted(files) == ["good", "rooted", "x;touch ran"]
    assert not (site.folder / "escaped").exists()
    assert "out of the rule's folder" in log and "shell syntax into a -c script" in log


def test_ldm_words_splits_as_ldm_does(site):
    rules = rule_text("EXP  (.+)  EXEC  touch \\1")
    assert sorted(act(site, rules, [Product("a b")], "--ldm-words")[0]) == ["a", "b"]


def test_more_files_and_decoders_than_may_be_open(site):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))

    rules = rule_text(
        "EXP  ^([0-9]+)/  FILE  f/\\1",
        "EXP  ^([0-4])/  PIPE  dd status=none oflag=append conv=notrunc of=p\\1",
    )
    products = [Product(f"{n}/{turn}", b"x") for turn in range(3) for n in range(100)]
    files, log = act(site, rules, products, "--children", "2", preexec_fn=few_descriptors)
    assert log == ""
    assert len(files) == 105 and set(files.values()) == {b"xxx"}


def test_once_does_not_wait_for_ever(site):
    rules = rule_text("EXP  a  EXEC  -wait sleep 600", "EXP  .  FILE  out")
    files, log = act(site, rules, letters("a b"), "--timeout", "100ms", status=1)
    assert files == {"out": b"ab"}
    assert "the rules go on without it" in log and "after the last product, so it is ended" in log


def test_a_command_that_keeps_the_last_place_is_ended(site):
    rules = rule_text("EXP  a  EXEC  sleep 600", "EXP  b  EXEC  sh -c true")
    _, log = act(site, rules, letters("a b"), "--timeout", "300ms", "--children", "1", status=1)
    assert "rules:1: sleep 600 (pid " in log and "its place is needed" in log
    assert "no room" not in log


def test_selection_and_a_missing_directory(site):
    rules = rule_text("ANY  .  FILE  out")
    products = [*letters("a1 b1"), Product("a2", b"a2", HDS)]
    assert act(site, rules, products, "-f", "EXP", "-p", "^a")[0] == {"out": b"a1"}
    said = site.run("act", "rules", "-q", "queue", "--once", "--dir", "absent", status=1).stderr
    assert "cannot enter the data directory absent" in said


def test_explain_shows_without_doing(site):
    rules = rule_text(
        "WMO  ^SA.... (....) (..)  FILE  -cl obs/(\\2:yyyy)(\\2:mm)\\2_\\1",
        "HDS  ^SA  NOOP",
        "ANY  ^(SA.*)  PIPE  decode \\1",
    )
    (site.folder / "rules").write_text(rules)
    words = ("act", "rules", "--created", "2024-03-01T00:10Z", "--explain", "IDS|DDPLUS")
    assert site.run(*words, "SAUS70 KWBC 292350").out.splitlines() == [
        "rules:1: FILE -close for ^SA.... (....) (..)",
        "    appends to obs/20240229_KWBC",
        "rules:3: PIPE for ^(SA.*)",
        '    pipes to decode "SAUS70 KWBC 292350"',
    ]
    assert site.run(*words, "other").out == "no rule matches\n"
    assert list(contents(site.folder)) == ["rules"]


@pytest.mark.parametrize(
    ("status", "findings"),
    [
        (
            2,
            {
                "EXP ^a FILE out": "put a tab",
                "EXP\t^a\tFILE out": "put a tab",
                "EXP\t^a\tFLIE\tout": "did you mean FILE?",
                "EPX\t^a\tFILE\tout": "did you mean EXP?",
                "EXP\t(a\tFILE\tout": "bad pattern",
                "EXP\t((a{99}){99}){99}\tNOOP": "too complex",
            },
        ),
        (
            0,
            {
                "EXP\t^a\tFILE\t-stripWMO out": "is taken as -strip",
                "EXP\t^a\tFILE\t-edex out": "-edex is unsupported",
                "EXP\t^a\tDBFILE\tout": "DBFILE is unsupported",
                "EXP\t^(a)\tFILE\t\\2.out": "\\2 gives nothing",
                "EXP\t^a\tFILE\tout # note": "a comment needs a line of its own",
                "EXP\t^\\d\tNOOP": "write [0-9]",
                "EXP\t^(a.*)\tEXEC\tp \\1": "ldm-words=yes",
                "EXP\t^a\tPIPE\tcat > out": "no shell is involved",
            },
        ),
    ],
)
def test_check_lists_every_finding_by_line(site, status, findings):
    (site.folder / "rules").write_text("\n".join(findings))
    said = site.run("check", "--rules", "rules", status=status).stderr.splitlines()
    for number, finding in enumerate(findings.values(), 1):
        assert any(line.startswith(f"rules:{number}:") and finding in line for line in said), said
