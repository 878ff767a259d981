"""cluster_tunnel.py SOCKET ADDRESS: the API server's way out of a cluster that is like k3s.

As there, the API server asks a proxy for each connection, and one to this node's ADDRESS is made on loopback.
"""
import asyncio
import contextlib
import sys


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()


async def tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    host, _, port = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().rpartition(":")
    try:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1" if host == sys.argv[2] else host, port)
    except OSError:
        writer.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
        writer.close()
        return
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main() -> None:
    await (await asyncio.start_unix_server(tunnel, sys.argv[1])).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
