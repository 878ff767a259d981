"""Well-behaved callers whose requests are timed, each in a process of its own, beside whatever else is going on."""
import http.client
import itertools
import multiprocessing
import os
import socket
import ssl
import statistics
import threading
import time
import traceback
from dataclasses import dataclass, field
from urllib.parse import urlsplit

FORK = multiprocessing.get_context("fork")
PATIENCE = 10  # seconds, which is Prometheus' default timeout
LONGEST_RUN = 150


class Child:
    """Runs function(stop) in a new process, for use in a `with` block. `stop` is an event that finish() sets."""

    def __init__(self, function, niceness=0):
        def run():
            os.nice(niceness)
            try:
                sender.send((function(self.stop), None))
            except Exception:
                sender.send((None, traceback.format_exc()))
        self.stop = FORK.Event()
        self.receiver, sender = FORK.Pipe(duplex=False)
        self.process = FORK.Process(target=run)
        self.process.start()
        sender.close()

    def finish(self):
        self.stop.set()
        assert self.receiver.poll(LONGEST_RUN), "the run is void: the machine is too busy"
        result, error = self.receiver.recv()
        assert not error, error
        return result

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.process.join(PATIENCE)
        self.process.kill()
        self.process.join()


@dataclass
class Timings:
    delays: list = field(default_factory=list)
    failures: list = field(default_factory=list)

    @property
    def p99_ms(self):
        return statistics.quantiles(self.delays, n=100, method="inclusive")[98] * 1e3


@dataclass
class Bystander:
    """It calls from an address of its own, as a pod would, and on a new connection each time."""
    name: str
    address: str
    path: str
    tokens: list  # used in turn
    expected: bytes  # part of every good answer
    method: str = "GET"
    interval: float = 0.05

    def ask(self, gate, tls, token):
        """What went wrong, or None."""
        url = urlsplit(gate.url)
        connection = http.client.HTTPConnection("localhost")
        try:
            with socket.create_connection((url.hostname, url.port), PATIENCE, (self.address, 0)) as sock:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with tls.wrap_socket(sock, server_hostname=url.hostname) as connection.sock:
                    connection.request(self.method, self.path, headers={"Authorization": f"Bearer {token}"})
                    response = connection.getresponse()
                    body = response.read()
        except (OSError, http.client.HTTPException) as error:
            return repr(error)
        return None if response.status == 200 and self.expected in body else f"{response.status} {body[:120]!r}"

    def keep_asking(self, gate, stop):
        """Starts each request on time, whether or not the last has ended, so that a stall counts in full."""
        def timed(token):
            start = time.perf_counter()
            failure = self.ask(gate, tls, token)
            timings.delays.append(time.perf_counter() - start)
            timings.failures.extend([failure] if failure else [])
        tls, timings, threads = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), Timings(), []
        tls.load_verify_locations(gate.ca)
        tokens = itertools.cycle(self.tokens)
        timed(next(tokens))
        timings.delays.clear()  # the first request warms this process and the gate's caches
        while not stop.wait(self.interval):
            threads.append(threading.Thread(target=timed, args=[next(tokens)]))
            threads[-1].start()
        for thread in threads:
            thread.join()
        return timings
