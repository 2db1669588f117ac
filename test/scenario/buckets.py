"""A real MinIO on loopback, a client for it, and a proxy that can misbehave on its behalf."""

import contextlib
import hashlib
import hmac
import http.client
import http.server
import itertools
import os
import shutil
import socket
import ssl
import tempfile
import threading
import time
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_plus

import pytest
from harness import SOURCE, Site, until

KEY, SECRET = "tester", "s3cr3t-of-the-tests"
CREDENTIALS = f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
PART = 8 << 20
MINIO = shutil.which("minio", path=f"{SOURCE}/build-tools/bin:{os.environ['PATH']}")


def signed(method, host, path, query, headers, body):
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    digest = hashlib.sha256(body).hexdigest()
    headers = headers | {"host": host, "x-amz-date": now, "x-amz-content-sha256": digest}
    names, scope = ";".join(sorted(headers)), f"{now[:8]}/us-east-1/s3/aws4_request"
    pairs = (f"{name}:{headers[name]}" for name in sorted(headers))
    lines = [method, path, query, *pairs, "", names, digest]
    request = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for text in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request}"):
        key = hmac.digest(key, text.encode(), "sha256")
    claim = f"Credential={KEY}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {claim}"}


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""


def exchange(port, method, target, headers, body):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, target, body, headers)
        reply = connection.getresponse()
        return Reply(reply.status, {n.lower(): v for n, v in reply.getheaders()}, reply.read())


class Bucket:
    """Paths are below the prefix `top`."""

    numbers = itertools.count()

    def __init__(self, server):
        self.server, self.name = server, f"bucket-{next(self.numbers)}"
        self.url, self.endpoint = f"s3://{self.name}/top", f"http://127.0.0.1:{server.port}"

    def call(self, method, path=None, query="", body=b"", headers=None):
        target = quote(f"/{self.name}" if path is None else f"/{self.name}/top/{path}")
        host = f"127.0.0.1:{self.server.port}"
        headers = signed(method, host, target, query, headers or {}, body)
        reply = exchange(self.server.port, method, f"{target}?{query}", headers, body)
        assert reply.status < 300, reply
        return reply

    def create(self):
        self.call("PUT")
        return self

    def paths(self):
        keys, more = [], True
        while more:
            after = f"&start-after={quote(keys[-1], safe='')}" if keys else ""
            reply = self.call("GET", query=f"encoding-type=url&list-type=2{after}")
            page = ET.fromstring(reply.body)
            keys += (unquote_plus(key.text) for key in page.iterfind(".//{*}Key"))
            more = page.findtext("{*}IsTruncated") == "true"
        return sorted(key.removeprefix("top/") for key in keys if key != "top/.pqrelay")

    def files(self):
        return {path: self.call("GET", path).body for path in self.paths()}

    def metadata(self, path):
        headers = self.call("HEAD", path).headers
        return {n[11:]: v for n, v in headers.items() if n.startswith("x-amz-meta-")}

    def put(self, path, content, metadata=None):
        headers = {f"x-amz-meta-{name}": value for name, value in (metadata or {}).items()}
        self.call("PUT", path, body=content, headers=headers)

    def uploads(self):
        """Those unfinished in the whole server, as its disk has them."""
        return set(self.server.data.glob(".minio.sys/multipart/*/*/xl.meta")) - self.server.earlier

    def line(self, site, via=None):
        (site.folder / "keys").write_text(CREDENTIALS)
        return f'STORE ANY ".*" {self.url} endpoint={(via or self).endpoint} credentials=../keys'

    def store(self, site, options="", name="relay", lines="", via=None, **settings):
        """A relay that files here, as yet not started."""
        return site.relay(name, f"{lines}\n{self.line(site, via)} {options}", **settings)


@contextlib.contextmanager
def running_minio(folder):
    server = Site(folder)
    server.port, server.data = server.port(), server.folder / "data"
    settings = {"HOME": str(server.folder), "MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    settings |= {f"MINIO_{name}": "off" for name in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
    words = ("server", "--quiet", "--address", f"127.0.0.1:{server.port}", server.data)

    def is_ready():
        with contextlib.suppress(OSError, AssertionError):
            return Bucket(server).create()

    try:
        server.spawn(*words, program=MINIO, env=settings)
        until(is_ready, "MinIO")
        yield server
    finally:
        server.close()


@pytest.fixture(scope="session")
def minio():
    if not MINIO:
        assert not os.environ.get("PQRELAY_TEST_S3"), "these tests must run, and there is no minio"
        pytest.skip("there is no minio: with micromamba, scripts/test installs it")
    with tempfile.TemporaryDirectory(prefix="pqrelay-minio-") as folder:
        with running_minio(Path(folder)) as server:
            yield server


def callers_settings():
    """No relay should get the keys or proxies of whoever runs the tests."""
    return [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]


@pytest.fixture
def bucket(minio, monkeypatch):
    """A new one."""
    for name in callers_settings():
        monkeypatch.delenv(name)
    minio.earlier = set(minio.data.glob(".minio.sys/multipart/*/*/xl.meta"))
    return Bucket(minio).create()


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    port: int

    def forward(self):
        return exchange(self.port, self.method, self.target, self.headers, self.body)

    def is_part(self):
        return "partNumber=" in self.target and bool(self.body)

    def is_completion(self):
        return self.method == "POST" and "uploadId=" in self.target


def refusal(status, code):
    return Reply(status, {}, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode())


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        size = int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(size), self.server.to)
        self.server.seen.append(request)
        reply = len(request.body) == size and self.server.answer(request)
        if not reply:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        if self.command != "HEAD" or "content-length" not in reply.headers:
            reply.headers["content-length"] = len(reply.body)
        for name in reply.headers.keys() - {"transfer-encoding", "connection"}:
            self.send_header(name, reply.headers[name])
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815


class Proxy(http.server.ThreadingHTTPServer):
    """`answer` takes a Request, and gives a Reply; or None, to hang up."""

    request_queue_size = socket.SOMAXCONN
    block_on_close = False

    def __init__(self, to):
        super().__init__(("127.0.0.1", 0), Handler)
        self.to, self.seen, self.tls = to, [], None
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.mend()

    def mend(self):
        self.answer = Request.forward

    def use_tls(self, certificate, key):
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.endpoint = self.endpoint.replace("http:", "https:")

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):
            secured = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with secured:
                super().finish_request(secured, client_address)

    def part_bytes(self):
        return sum(len(request.body) for request in self.seen if request.is_part())


@pytest.fixture
def new_proxy(minio):
    with contextlib.ExitStack() as stack:

        def start():
            server = stack.enter_context(Proxy(minio.port))
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def proxy(new_proxy):
    return new_proxy()
