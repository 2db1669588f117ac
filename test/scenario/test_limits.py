"""Clients that stay too long, or come in too great a number."""

import contextlib
import resource
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import until, worker_of
from links import fill, subscriber, upstream, wait_for_id
from web import Web


@pytest.fixture
def connect():
    """Opens many connections to a port, until the test ends."""
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    if before[1] < 4096:
        pytest.skip("needs 4096 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    with contextlib.ExitStack() as stack:
        yield lambda port, count: [
            stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(count)
        ]
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_slow_http_requests_are_cut_and_keep_nobody_out(site, connect):
    web = Web(site)
    site.relay("solo", web.line).start()
    slow = connect(web.port, 1100)
    for each in slow[:-1]:
        with contextlib.suppress(OSError):
            each.sendall(b"GET /healthz HTTP/1.1\r\nX: ")
    slow[-1].sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
    assert slow[-1].recv(4096).startswith(b"HTTP/1.1 200")
    slow[-1].sendall(b"GET /healthz HTTP/1.1\r\nX: ")  # a second request is timed too
    assert web.health() == 200

    def all_are_cut():
        time.sleep(0.5)  # the pace of the bytes
        for each in list(slow):
            try:
                each.send(b"x")
            except OSError:
                slow.remove(each)
        return not slow

    until(all_are_cut)
    assert web.health() == 200


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (600, 600))


@pytest.mark.parametrize(
    "count, start, limit",
    [
        (1200, None, "limit of 1024 connections from one address"),
        (360, few_descriptors, "limit of 344 connections to one port"),
    ],
)
def test_both_ends_name_the_limit_on_connections(site, connect, count, start, limit):
    a = upstream(site)
    (product,) = fill("p", 1, 10, a)
    a.stop()
    a.start(preexec_fn=start)
    idle = connect(a.port, count)
    a.wait_for_log(limit)
    b = subscriber(site, a).start()
    b.wait_for_log(limit + " is reached")
    status = a.status()
    assert not status["healthy"] and limit in status["summary"]
    assert status["problems"][0]["code"] == "connection_limit"
    assert worker_of(a, "serve")["turned_away"] > 0
    for each in idle:
        each.close()
    wait_for_id(b, product)


def test_a_slow_handshake_is_not_taken_for_an_ldms_call(site):
    a = upstream(site)
    a.signal(signal.SIGSTOP)
    caller = site.spawn("notify", a.at, "--once")

    def has_asked_for_an_ldm():
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        unread = [row[4] for row in rows if row[1].endswith(f":{a.port:04X}") and row[3] != "0A"]
        return sum(not queues.endswith(":00000000") for queues in unread) >= 2

    until(has_asked_for_an_ldm)
    a.signal(signal.SIGCONT)
    assert caller.wait() == 0
    time.sleep(1.2)  # for a line that must not come
    assert "LDM" not in a.log()
