"""The server and the client of `bench_routes.py`: `serve`, or `ask URL TOKEN`."""

import socket
import statistics
import sys
import threading
import time
import urllib.parse

REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n" + b"x" * 999 + b"\n"
REQUESTS = 1000


def answer(line: socket.socket) -> None:
    with line:
        while line.recv(4096):
            line.sendall(REPLY)


def serve() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)

    def accept() -> None:
        while True:
            threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    sys.stdin.read()


def median_seconds(url: str, token: str) -> float:
    """Of one request, on a connection that is kept."""
    request = f"GET /models HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
    times = []
    with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port)) as line:
        for _ in range(REQUESTS):
            start = time.perf_counter()
            line.sendall(request)
            reply = line.recv(4096)
            assert reply.startswith(b"HTTP/1.1 200 "), reply
            while not reply.endswith(b"x\n"):
                reply += line.recv(4096)
            times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        print(median_seconds(*sys.argv[2:]))
