"""A TLS server that notes what kubectl and the gate's commands send to it, so that the two can be compared."""
import contextlib
import http.client
import os
import socket
import subprocess
import threading

from gates import BINARY


class Listener:
    """Answers every request with 403. Set `context` before each call."""

    def __init__(self, cluster):
        self.kubectl = cluster.state / "bin/kubectl"
        self.cache = cluster.state / "kubectl-cache"
        self.context, self.heard = None, None
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self.thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()

    def _serve(self):
        while True:
            try:
                plain = self.socket.accept()[0]
            except OSError:
                return
            plain.settimeout(30)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(OSError), plain, self.context.wrap_socket(plain, True) as tls, \
                    tls.makefile("rb") as request:
                if request.readline():
                    self.heard = http.client.parse_headers(request).get("Authorization", "anonymous")
                    tls.sendall(b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")

    def _call(self, command, kubeconfigs):
        self.heard = None
        env = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "KUBECACHEDIR": str(self.cache),
               "KUBECONFIG": ":".join(map(str, kubeconfigs))}
        result = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1 and "Sanitizer" not in result.stderr, result.stderr
        self.complaint = result.stderr
        return self.heard

    def hear_kubectl(self, *kubeconfigs):
        """The Authorization header that came, "anonymous", or None if no request did."""
        return self._call([self.kubectl, "get", "--raw", "/version"], kubeconfigs)

    def hear_gate(self, *kubeconfigs):
        return self._call([BINARY, "rbac", "scan"], kubeconfigs)
