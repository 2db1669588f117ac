"""`send` puts back what an archive has lost, though the relay knows the products."""

import pytest
from archives import write
from harness import until
from links import fill, noise, upstream


def send(site, centre, folder):
    return site.run("send", centre.at, "-f", "test.data", folder)


def is_idle(centre):
    return all(hold["bytes"] == 0 for hold in centre.status()["holds"])


@pytest.mark.parametrize("evicted", [False, True], ids=["queued", "evicted"])
def test_a_duplicate_whose_file_is_missing_is_filed_again(site, evicted):
    lines = 'ACCEPT test.* ".*" 127.0.0.1\nSTORE test.* ".*" archive layout=%feed/%id'
    centre = upstream(site, "centre", lines=lines)
    folder, archive = site.folder / "sister", centre.folder / "archive/test.data"
    folder.mkdir()
    archive.mkdir(parents=True)
    files = {f"{number}": noise(2_000_000 if number < 2 else 100, number) for number in range(300)}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    send(site, centre, folder)
    until(lambda: is_idle(centre))
    if evicted:
        fill("other", 10, 2_000_000, centre)
        assert not set(files) & set(centre.ids())
    lost = list(files)[::2]
    for name in lost:
        (archive / name).unlink()

    before = centre.stat()["inserted"]
    send(site, centre, folder)
    until(lambda: is_idle(centre))
    assert {path.name: path.read_bytes() for path in archive.iterdir()} == files
    send(site, centre, folder)
    assert centre.stat()["inserted"] == before + len(lost)


def test_a_file_dated_1970_is_a_duplicate_when_it_is_sent_again(site):
    centre = upstream(site, "centre", lines='ACCEPT ANY ".*" 127.0.0.1')
    write(site.folder / "old", b"x", 0)
    site.run("insert", "-q", centre.queue, "old")
    assert site.json_lines("send", centre.at, "old", "--json")[0]["duplicates"] == 1
