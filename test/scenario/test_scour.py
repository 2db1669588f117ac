"""scour deletes what is old, and nothing else."""

import os
import time

import pytest
from harness import tree, until
from links import upstream

HOUR = 3600
DAY = 24 * HOUR


def aged(path, age):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("x")
    os.utime(path, (time.time() - age,) * 2)


def scour(site, lines, *flags, **options):
    (site.folder / "scour.conf").write_bytes(lines.encode())
    return site.run("scour", "scour.conf", *flags, **options)


@pytest.mark.parametrize(
    ("age", "seconds"),
    [("2", 2 * DAY), ("1-12", 36 * HOUR), ("-01", HOUR), ("1-02:30", 26.5 * HOUR), ("-0:20", 1200)],
)
def test_hours_and_minutes_add_to_the_days(site, age, seconds):
    aged(site.folder / "data/deep/old", seconds + 300)
    aged(site.folder / "data/deep/young", seconds - 300)
    scour(site, f"data {age}\n")
    assert list(tree(site.folder / "data")) == ["deep/young"]


def test_the_glob_is_for_base_names_and_a_dry_run_only_lists(site):
    for name in ("a.grib", "sub/.b.grib", "c.grib/kept.txt"):
        aged(site.folder / "données" / name, 3 * DAY)
    lines = "\ufeff# as saved on Windows\r\n\r\ndonnées\t1  *.grib  \r\n"
    listed = scour(site, lines, "--dry-run").out.split()
    assert sorted(listed) == ["./données/a.grib", "./données/sub/.b.grib"]
    assert len(tree(site.folder / "données")) == 3
    assert scour(site, lines).stderr == ""
    assert list(tree(site.folder / "données")) == ["c.grib/kept.txt"]


def test_links_are_neither_followed_nor_deleted(site):
    aged(site.folder / "outside/precious", 9 * DAY)
    data = site.folder / "data"
    data.mkdir()
    for name, target in [("file", "outside/precious"), ("folder", "outside"), ("dangling", "no")]:
        (data / name).symlink_to(site.folder / target)
    scour(site, "data 0\n", "-d")
    assert (site.folder / "outside/precious").exists()
    assert sorted(os.listdir(data)) == ["dangling", "file", "folder"]


def test_empty_folders_go_on_request_and_excluded_ones_stay(site):
    for name in ("a/b/old", "keep/old"):
        aged(site.folder / "data" / name, 3 * DAY)
    (site.folder / "data/keep/empty").mkdir()
    (site.folder / "exclude").write_text("data/keep/\n")
    scour(site, "data 1\n", "-e", "exclude")
    assert os.listdir(site.folder / "data/a/b") == []
    scour(site, "data 1\n", "-d", "-e", "exclude")
    assert os.listdir(site.folder / "data") == ["keep"]
    assert sorted(os.listdir(site.folder / "data/keep")) == ["empty", "old"]


def test_a_home_or_missing_directory_is_skipped(site):
    home = site.folder / "home"
    aged(home / "notes", 3 * DAY)
    aged(home / "data/old", 3 * DAY)
    lines = f"~ 1\n{home} 1\nmissing 1\n~no-such-user/x 1\n~/data 1\n"
    said = scour(site, lines, env={**os.environ, "HOME": str(home)}, status=1).stderr
    assert list(tree(home)) == ["notes"]
    assert all(f"scour.conf:{line}:" in said for line in (1, 2, 3, 4))
    scour(site, "missing 1\n")


def test_what_cannot_be_looked_at_is_a_failure_and_is_not_left_unprotected(site):
    aged(site.folder / "data/old", 3 * DAY)
    (site.folder / "loop").symlink_to("loop")
    scour(site, "loop 1\n", status=1)
    (site.folder / "exclude").write_text("loop\n")
    scour(site, "data 1\n", "-e", "exclude", status=2)
    assert (site.folder / "data/old").exists()


def test_a_filed_file_is_aged_from_its_arrival(site):
    aged(site.folder / "out/night/old", 40 * DAY)
    aged(site.folder / "data/other/old", 40 * DAY)
    (site.folder / "data/archive").mkdir()
    relay = upstream(site, lines='STORE ANY ".*" ../data/archive')
    site.run("insert", "-q", relay.queue, "out")
    site.run("get", relay.at, "data/copy")
    until((site.folder / "data/archive/night/old").exists)
    relay.stop()
    assert (site.folder / "data/copy/night/old").stat().st_mtime < time.time() - 39 * DAY
    scour(site, "data 30\ndata/archive 30\ndata/archive/night 30\ndata/copy/night 30\n")
    assert sorted(tree(site.folder / "data")) == ["archive/night/old", "copy/night/old"]
    scour(site, "data 0\n")
    assert tree(site.folder / "data") == {}


def test_a_bad_age_deletes_nothing(site):
    aged(site.folder / "data/old", 3 * DAY)
    said = scour(site, "data 1\ndata 1.5\ndata\ndata 1-\n", status=2).stderr
    assert all(f"scour.conf:{line}: bad age" in said for line in (2, 3, 4))
    assert (site.folder / "data/old").exists()
