"""A client of NGAS's API, and a stand-in for its server."""

import http.client
import http.server
import json
import socket
import threading
import zlib
from urllib.parse import parse_qsl, urlencode, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from harness import PATIENCE

OPEN = 'ACCEPT ANY ".*" 127.0.0.1\nALLOW ANY 127.0.0.1 archive=yes\n'
STORE = 'STORE ANY ".*" archive'
SOUND = "NGAMS_INFO_FILE_OK"


class Reply:
    def __init__(self, response):
        self.code, self.headers, self.body = response.status, response.headers, response.read()

    def element(self, name):
        return next(ElementTree.fromstring(self.body).iter(name)).attrib

    @property
    def message(self):
        return self.element("Status")["Message"]

    @property
    def file(self):
        assert (self.code, self.element("Status")["Status"]) == (200, "SUCCESS"), self.body
        return self.element("FileStatus")

    @property
    def version(self):
        return int(self.file["FileVersion"])

    @property
    def refusal(self):
        assert (self.code, self.element("Status")["Status"]) == (400, "FAILURE"), self.body
        return self.message


class Client:
    def __init__(self, port, source="127.0.0.1", **headers):
        self.port, self.source, self.headers = port, source, headers

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE, (self.source, 0))

    def __call__(self, command, body=None, headers=(), **parameters):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.sock = self.connect()
        method = "GET" if body is None else "POST"
        target = f"/{command}?{urlencode(parameters)}"
        connection.request(method, target, body, self.headers | dict(headers))
        try:
            return Reply(connection.getresponse())
        finally:
            connection.close()

    def raw(self, request):
        with self.connect() as connection:
            connection.sendall(request)
            response = http.client.HTTPResponse(connection)
            response.begin()
            return Reply(response)

    def archive(self, file_id, content, **parameters):
        return self("QARCHIVE", content, filename="upload", file_id=file_id, **parameters)

    def retrieve(self, file_id, **parameters):
        reply = self("RETRIEVE", file_id=file_id, **parameters)
        assert reply.code == 200, reply.body
        return reply.body

    def query(self, name="files_list", **parameters):
        return json.loads(self("QUERY", query=name, format="json", **parameters).body)


def server(site, lines=OPEN + STORE, listen="", name="hub", **options):
    """A relay, not yet started, with an NGAS listener. Its .ngas is a client."""
    port = site.port()
    head = f"LISTEN 127.0.0.1:{port} protocol=ngas {listen}\n"
    relay = site.relay(name, head + lines, **options)
    relay.head, relay.ngas, relay.archive = head, Client(port), relay.folder / "archive"
    relay.archive.mkdir()
    return relay


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, code, message="", file_id=None):
        text = f'<?xml version="1.0" ?><NgamsStatus><Status Message={quoteattr(message)} '
        text += f'Status="{"FAILURE" if message else "SUCCESS"}"/>'
        if file_id:
            content = dict(self.server.files)[file_id]
            text += f'<DiskStatus Checksum=""><FileStatus FileId={quoteattr(file_id)} '
            text += f'FileSize="{len(content)}" Checksum="{zlib.crc32(content)}"/></DiskStatus>'
        self.send_response(code)
        self.end_headers()
        self.wfile.write(f"{text}</NgamsStatus>".encode())

    def do_GET(self):
        file_id = dict(parse_qsl(urlsplit(self.path).query)).get("file_id")
        if file_id and file_id not in dict(self.server.files):
            self.answer(400, "NGAMS_ER_UNAVAIL_FILE:4019:ERROR: not here")
        else:
            self.answer(200, file_id=file_id)

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        assert int(self.headers["NGAS-File-CRC"]) == zlib.crc32(content)
        self.server.posts.append((urlsplit(self.path).path, parameters))
        trouble = self.server.troubles.pop(0) if self.server.troubles else self.server.refusal
        if isinstance(trouble, tuple):
            self.answer(*trouble)
        elif trouble != "lose the request":
            self.server.files.append((parameters["file_id"], content))
            self.server.before_reply()
            if trouble != "lose the reply":
                self.answer(200, file_id=parameters["file_id"])


class Ngas(http.server.HTTPServer):
    """Like the real one, it makes a version of every upload. Each of .troubles befalls one upload,
    and .refusal all the rest: a code and a message, "lose the request" or "lose the reply"."""

    def __init__(self, site, troubles=()):
        super().__init__(("127.0.0.1", site.port()), Handler)
        self.at = f"127.0.0.1:{self.server_port}"
        self.files, self.posts, self.troubles, self.refusal = [], [], list(troubles), None
        self.before_reply = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        site.claims.append(self)

    def close(self):
        self.shutdown()
        self.server_close()
