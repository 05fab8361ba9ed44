"""Servers for `netns.Network.serve`: `servers.py KIND ADDRESS PORT LOG [ARGUMENT...]`."""

import http.server
import json
import socket
import socketserver
import sys
import threading

KIND, ADDRESS, PORT, LOG, *ARGUMENTS = sys.argv[1:]


def note(**request):
    with open(LOG, "a") as log:
        print(json.dumps(request), file=log)


def body_of(request):
    """Yields the pieces of a request's body as they arrive."""
    if request.headers.get("Transfer-Encoding") != "chunked":
        yield request.rfile.read(int(request.headers.get("Content-Length", 0)))
        return
    while size := int(request.rfile.readline(), 16):
        yield request.rfile.read(size + 2)[:-2]
    request.rfile.readline()


class Web(http.server.BaseHTTPRequestHandler):
    """Answers `page of ADDRESS`, and then the request's own body."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = b"".join(body_of(self))
        note(line=self.requestline, headers=dict(self.headers))
        page = f"page of {ADDRESS}\n".encode() + body
        self.send_response(200)
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    do_POST = do_DELETE = do_GET

    def do_CONNECT(self):
        """As an upstream proxy, it is itself the server at the tunnel's end."""
        note(line=self.requestline, headers=dict(self.headers))
        self.send_response(403 if self.path.startswith("refused.") else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Echo(socketserver.StreamRequestHandler):
    """Speaks first, and echoes only once the client has finished."""

    def handle(self):
        self.wfile.write(b"hello\n")
        self.wfile.write(self.rfile.read())


class Dns(socketserver.BaseRequestHandler):
    """Gives each of ARGUMENTS in turn as the address of any name, and then stays with the last."""

    lock = threading.Lock()

    def handle(self):
        query, line = self.request
        question = query[12 : query.index(0, 12) + 5]
        answer = b""
        if question[-4:-2] == b"\0\1":
            with self.lock:
                address = ARGUMENTS.pop(0) if ARGUMENTS[1:] else ARGUMENTS[0]
                note(answer=address)
            answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address)
        counts = bytes([0, 1, 0, bool(answer), 0, 0, 0, 0])
        line.sendto(query[:2] + b"\x81\x80" + counts + question + answer, self.client_address)


class Tcp(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in ADDRESS else socket.AF_INET
    request_queue_size = 1024


make, handler = {"web": (Tcp, Web), "echo": (Tcp, Echo), "dns": (socketserver.UDPServer, Dns)}[KIND]
server = make((ADDRESS, int(PORT)), handler)
print("ready", flush=True)
server.serve_forever()
