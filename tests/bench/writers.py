"""A simulation of a server whose connections, and not its cores, limit a load: a relay holds each to a fixed rate."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

from contender import LONGSHORE, Bench, Contender
from loading import loader, longshore_load
from server import Server

BYTES_PER_SECOND = 10_000_000
PIECE_BYTES = 64 << 10
# A connection may catch up by this much after a sleep that ended late. Longer pauses earn it nothing.
SLACK_SECONDS = 0.02


def forward(source: socket.socket, target: socket.socket, bytes_per_second: float) -> None:
    due = 0.0
    with suppress(OSError):
        while piece := source.recv(PIECE_BYTES):
            target.sendall(piece)
            due = max(due, time.monotonic() - SLACK_SECONDS) + len(piece) / bytes_per_second
            time.sleep(max(0.0, due - time.monotonic()))
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def relay_connection(client: socket.socket, port: int) -> None:
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        for end in [client, server]:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=forward, args=(server, client, float("inf")), daemon=True)
        answers.start()
        forward(client, server, BYTES_PER_SECOND)
        answers.join()


def behind_relay(server: Server) -> Server:
    """The same server at another loopback port. The relay ends with the benchmark."""
    port = urlsplit(server.url).port or 5432
    listener = socket.create_server(("127.0.0.1", 0))
    # Otherwise the kernel takes megabytes at once that the relay has yet to pass on.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * PIECE_BYTES)

    def accept() -> None:
        while True:
            threading.Thread(target=relay_connection, args=(listener.accept()[0], port), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return Server(server.url.replace(f":{port}/", f":{listener.getsockname()[1]}/"))


def writers(whole: Bench) -> list[Contender]:
    """A simulation: CSV into an empty table, each connection held to 10 MB/s"""
    bench = replace(whole, scale=whole.scale / 5)
    command = longshore_load(replace(bench, server=behind_relay(bench.server)))

    def with_writers(count: int) -> Contender:
        flag = f"--writers={count}"
        return replace(loader(bench, LONGSHORE, [*command, flag]), variant=flag, is_baseline=count == 1)

    return [with_writers(4), with_writers(1)]
