"""A relay's HTTP line, as its clients see it."""

import http.client
import json
import re


class Web:
    def __init__(self, site):
        self.port = site.port()
        self.address = f"127.0.0.1:{self.port}"
        self.line = f"HTTP {self.address}"

    def get(self, path, method="GET"):
        """The response, with its body as .text."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def json(self, path="/status.json"):
        return json.loads(self.get(path).text)

    def health(self):
        return self.get("/healthz").status

    def metrics(self):
        """Values by name and labels, as they are written."""
        samples = re.findall(r"^([^#].*) (\S+)$", self.get("/metrics").text, re.MULTILINE)
        assert len(dict(samples)) == len(samples), "a series is repeated"
        return {series: float(value) for series, value in samples}


def pair(site, upstream="", downstream="", allow="hold-for=b"):
    """Relays a and b, not yet started; b subscribes to a. Each has a .web."""
    port, webs = site.port(), (Web(site), Web(site))
    serve = f"LISTEN 127.0.0.1:{port}\nALLOW ANY 127.0.0.1 {allow}"
    a = site.relay("a", f"{serve}\n{webs[0].line}\n{upstream}")
    b = site.relay("b", f'REQUEST ANY ".*" 127.0.0.1:{port}\n{webs[1].line}\n{downstream}')
    a.web, b.web = webs
    a.address = f"127.0.0.1:{port}"
    return a, b
