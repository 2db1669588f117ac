"""No command exits 0 with its work undone."""

import os
import signal
import subprocess

import pytest
from filing import rule_text
from harness import BUILD, PATIENCE, PQRELAY, tree, until
from links import fill, noise, upstream

LDM = BUILD / "ldm"


@pytest.fixture
def queue(site):
    site.run("create", "-q", "queue", "-s", "16M")
    site.run("insert", "-q", "queue", "-p", "a", "-", input=b"first content")
    return site.folder / "queue"


def damage(queue, content):
    at = queue.read_bytes().index(content)
    with queue.open("r+b") as file:
        file.seek(at)
        file.write(b"!")


def shell(site, redirection, *words, **options):
    return site.run("-c", f'exec "$@" {redirection}', "sh", *words, program="sh", **options)


def test_get_that_is_overrun_files_the_rest_and_fails(site):
    a = upstream(site, queue="size=4M")
    fill("old", 30, 100_000, a)
    get = site.spawn("get", a.at, "--rate", "1MB", "copy", stderr=subprocess.PIPE)
    until(lambda: tree(site.folder / "copy"))
    fill("new", 60, 100_000, a)
    assert b"gap" in get.communicate(timeout=PATIENCE)[1]
    assert get.returncode == 1


def test_a_damaged_product_fails_every_reader_and_a_deleted_one_none(site):
    a = upstream(site)
    for name in "deleted", "damaged", "sound":
        a.insert(name, f"{name} content".encode())
    (site.folder / "rules").write_text(rule_text("ANY  .  FILE  out"))
    readers = [
        (PQRELAY, "get", a.at, "copy"),
        (PQRELAY, "notify", a.at, "--once"),
        (PQRELAY, "list", "-q", a.queue),
        (PQRELAY, "act", "rules", "-q", a.queue, "--once"),
        (LDM / "pqcat", "-q", a.queue),
        (LDM / "pqact", "-q", a.queue, "-d", ".", "-i", "0", "-o", "3600", "rules"),
    ]
    site.run("delete", "-q", a.queue, "-p", "deleted")
    for program, *words in readers:
        site.run(*words, program=program)
    damage(a.queue, b"damaged content")
    for program, *words in readers:
        assert "damaged" in site.run(*words, program=program, status=1).stderr


def test_get_fails_for_a_product_that_cannot_have_its_name(site):
    a = upstream(site)
    a.insert("../escape")
    a.insert("good")
    assert ".rejected" in site.run("get", a.at, "copy", status=1).stderr
    assert "good" in tree(site.folder / "copy")


@pytest.mark.parametrize("redirection", [">&-", "> /dev/full", "<&- >&- 2>&-"])
def test_output_that_cannot_be_written_fails_and_harms_no_queue(site, queue, redirection):
    site.run("insert", "-q", queue, "-p", "large", "-", input=noise(1_000_000))
    for words in ["cat"], ["cat", "--follow"], ["list"], ["list", "--follow"], ["stat"], ["verify"]:
        shell(site, redirection, PQRELAY, *words, "-q", queue, status=1)
    shell(site, redirection, LDM / "pqcat", "-q", queue, status=1)
    shell(site, redirection, LDM / "pqmon", "-S", "-q", queue, status=1)
    assert "2 checked, no faults" in site.run("verify", "-q", queue).out


def test_a_closed_stdin_is_no_product_and_a_full_log_no_listing(site, queue):
    shell(site, "<&-", PQRELAY, "insert", "-q", queue, "-", status=1)
    shell(site, "<&-", LDM / "pqinsert", "-q", queue, status=3)
    assert len(site.json_lines("list", "-q", queue, "--json")) == 1
    said = site.run("-l", "/dev/full", "-q", queue, program=LDM / "pqmon", status=1).stderr
    assert "cannot write the log" in said


def test_a_folder_whose_listing_fails_is_not_taken_for_empty(site, queue):
    ended = site.spawn(program="true")
    os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
    folder = f"/proc/{ended.pid}/net"  # it can be opened, but not read
    with pytest.raises(OSError, match=folder):
        os.listdir(folder)
    assert folder in site.run("insert", "-q", queue, folder, status=1).stderr
    (site.folder / "scour.conf").write_text(f"{folder} 1\n")
    assert folder in site.run("scour", "scour.conf", "--dry-run", status=1).stderr


def test_send_does_not_cut_a_file_at_the_size_that_it_claimed(site):
    hub = upstream(site, lines='ACCEPT ANY ".*" 127.0.0.1')
    assert "larger than it claims" in site.run("send", hub.at, "/proc/version", status=1).stderr
    site.run("-h", hub.at, "/proc/version", program=LDM / "ldmsend", status=3)
    assert hub.ids() == []


def test_a_signal_fails_a_run_that_has_an_end(site):
    a = upstream(site)
    a.insert("a")
    (site.folder / "rules").write_text(
        rule_text('ANY  .  EXEC  -wait sh -c "touch began; kill $PPID"')
    )
    words = ("-q", a.queue, "-d", ".", "-i", "0", "-o", "3600", "rules")
    assert "stopped before" in site.run(*words, program=LDM / "pqact", status=1).stderr
    get = site.spawn("get", a.at, "--follow", "--until", "2099-01-01T00:00Z", "copy")
    until((site.folder / "copy/a").exists)
    get.terminate()
    assert get.wait(PATIENCE) == 1


def test_a_signal_to_insert_loses_nothing_in_the_pipe_or_fails(site, queue):
    words = ("insert", "-q", queue, "--chunk", "1", "-f", "HDS", "-")
    insert = site.spawn(*words, stdin=subprocess.PIPE, bufsize=0)
    insert.stdin.write(b"a")
    until(lambda: site.run("cat", "-q", queue, "-f", "HDS").stdout == b"a")
    insert.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, insert.pid, os.WSTOPPED)
    insert.stdin.write(b"bc")
    insert.terminate()
    insert.send_signal(signal.SIGCONT)
    assert insert.wait(PATIENCE) == 0
    insert.stdin.close()
    assert site.run("cat", "-q", queue, "-f", "HDS").stdout == b"abc"

    with open("/dev/zero", "rb") as endless:
        insert = site.spawn("insert", "-q", queue, "--chunk", "1M", "-f", "NGRID", stdin=endless)
    until(lambda: site.run("list", "-q", queue, "-f", "NGRID", status=None).stdout)
    insert.terminate()
    assert insert.wait(PATIENCE) == 1
