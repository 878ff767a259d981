"""HTTP calls, and waiting for conditions."""
import errno
import http.client
import json
import socket
import ssl
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

PORTS_GIVEN = set()


def wait_for(what, condition, timeout=60):
    """Returns the first true result of condition(). A connection that fails counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = condition()
            if last:
                return last
        except OSError as error:
            # Until kube-proxy has made its rules, a Service's address leads nowhere.
            if not isinstance(error, ConnectionError) and error.errno != errno.EHOSTUNREACH:
                raise
            last = error
        assert time.monotonic() < deadline, f"gave up after {timeout} s waiting for {what}; last result: {last!r}"
        time.sleep(0.1)


def free_port():
    """Never the same twice, since a port may be asked for before the previous one is in use."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in PORTS_GIVEN:
            PORTS_GIVEN.add(port)
            return port


@dataclass(frozen=True)
class Caller:
    """A user and its credential: a bearer token, or the paths of a certificate and its key."""
    user: str
    token: str = None
    certificate: tuple = None

    def __repr__(self):
        return self.user


@dataclass(repr=False)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode(errors="replace")

    def json(self):
        return json.loads(self.body)

    def __repr__(self):
        return f"<{self.status} {self.body[:600]!r}>"


class Server:
    """Something to call at an https://, http:// or unix: address. TLS is always verified."""

    def __init__(self, url, ca=None, server_name=None):
        self.url, self.ca, self.server_name = url, ca, server_name

    def connect(self, caller=None, timeout=30):
        address = urlsplit(self.url)
        if address.scheme == "unix":
            sock = socket.socket(socket.AF_UNIX)
            sock.settimeout(timeout)
            sock.connect(address.path)
            return sock
        sock = socket.create_connection((address.hostname, address.port), timeout)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.scheme == "http":
            return sock
        # Not the default context, which from Python 3.13 on refuses certificates that Kubernetes accepts.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca)
        if caller and caller.certificate:
            context.load_cert_chain(*caller.certificate)
        return context.wrap_socket(sock, server_hostname=self.server_name or address.hostname)

    def open(self, method, path, caller=None, headers=None, body=None):
        """Sends a request, and returns the response with its body unread."""
        headers = {"Host": urlsplit(self.url).netloc or "localhost", **(headers or {})}
        if caller and caller.token:
            headers["Authorization"] = f"Bearer {caller.token}"
        connection = http.client.HTTPConnection("localhost")
        with self.connect(caller) as connection.sock:  # the response keeps the socket open
            connection.request(method, path, body, headers)
            response = http.client.HTTPResponse(connection.sock, method=method)
            response.begin()
            return response

    def request(self, method, path, caller=None, headers=None, body=None):
        with self.open(method, path, caller, headers, body) as response:
            return Response(response.status, response.headers, response.read())

    def get(self, path, caller=None, headers=None):
        return self.request("GET", path, caller, headers)
