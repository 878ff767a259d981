"""Addresses that are a test's own: a network namespace with no way out, or a reserved port."""
import contextlib
import ctypes
import os
import socket
import subprocess

CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def private_network(*addresses):
    """Moves this thread there, and with it the threads and processes that it starts. Raises OSError if it cannot."""
    with open("/proc/thread-self/ns/net") as home:
        _check(_libc.unshare(CLONE_NEWNET))
        try:
            commands = ["link set lo up", *(f"address add {address} dev lo" for address in addresses)]
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)
            yield
        finally:
            _check(_libc.setns(home.fileno(), CLONE_NEWNET))


@contextlib.contextmanager
def reserved_port():
    """For a flag that cannot take port 0. The gate may listen on it, and the kernel gives it to no other test."""
    with socket.socket(socket.AF_INET6) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        holder.bind(("::", 0))
        yield holder.getsockname()[1]
