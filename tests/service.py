"""A service behind a made-up CA in the test's network, which answers only to a made-up secret.

It is a package index, a git server, a front for the scripted model, and a few odd pages.
"""

import base64
import gzip
import hashlib
import http.client
import http.server
import json
import os
import ssl
import subprocess
import sys
import time
import urllib.parse

import mirror
import netns
from harness import write
from netns import PUBLIC

SECRET = "made-up/secret-7391"
NAMES = ("files.example.com", "api.openai.com", "api.anthropic.com")
LOGINS = {SECRET, f"Bearer {SECRET}", "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()}


class Service:
    """Starts it, and has the host trust it and hold its secret in EXAMPLE_KEY."""

    def __init__(self, host, net):
        self.folder = host.root / "service"
        self._log = write(self.folder / "log")
        net.resolve(netns.NAMES | dict.fromkeys(NAMES, PUBLIC))
        host.env["SSL_CERT_FILE"] = str(mirror.make_certificates(self.folder, NAMES))
        host.env["EXAMPLE_KEY"] = SECRET
        assert net.start(sys.executable, __file__, PUBLIC, self.folder).stdout.readline()

    @property
    def requests(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        note = {"line": f"{self.command} {self.path}", "headers": dict(self.headers)}
        with open("log", "a") as log:
            print(json.dumps(note | {"port": self.client_address[1]}), file=log)
        page = getattr(self, f"page_{url.path.rpartition('/')[2]}", None)
        if not LOGINS & set(self.headers.values()):
            self.reply(b"who are you?", 401)
        elif page:
            page(urllib.parse.unquote(url.query))
        elif ".git/" in url.path:
            self.git(url)
        elif self.command == "POST":
            self.model()
        else:
            self.package(urllib.parse.unquote(url.path))

    do_POST = do_PUT = do_DELETE = do_GET

    def pieces(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def start(self, status, headers, reason=None):
        self.send_response(status, reason)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, headers=None, reason=None):
        self.start(status, (headers or {}) | {"Content-Length": len(body)}, reason)
        self.wfile.write(body)

    def stream(self, pieces):
        self.start(200, {"Transfer-Encoding": "chunked"})
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def page_hello(self, _):
        self.reply(b"hello")

    def page_echo(self, _):
        sent = self.headers["Authorization"]
        forms = f"{sent} {SECRET} {urllib.parse.quote(SECRET, safe='')}".encode()
        self.reply(forms, headers={"X-Sent": sent, "Set-Cookie": "session=made-up"}, reason=sent)

    def page_drip(self, _):
        self.stream(time.sleep(0.01) or bytes([byte]) for byte in f"<{SECRET}>".encode())

    def page_gzip(self, _):
        self.reply(gzip.compress(SECRET.encode()), headers={"Content-Encoding": "gzip"})

    def page_moved(self, location):
        self.reply(b"", 302, {"Location": location})

    def page_duplex(self, _):
        self.stream(piece.upper() for piece in self.pieces())

    def page_digest(self, _):
        self.reply(hashlib.sha256(b"".join(self.pieces())).hexdigest().encode())

    def git(self, url):
        variables = {"GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
        variables |= {"REQUEST_METHOD": self.command, "PATH_INFO": url.path}
        variables |= {"QUERY_STRING": url.query, "CONTENT_TYPE": self.headers["Content-Type"] or ""}
        variables |= {"GIT_PROJECT_ROOT": os.getcwd(), "PATH": os.environ["PATH"]}
        body = b"".join(self.pieces())
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, body = output.partition(b"\r\n\r\n")
        self.reply(body, headers=dict(it.split(": ", 1) for it in head.decode().splitlines()))

    def model(self):
        model = http.client.HTTPConnection("127.0.0.1", 8000)
        model.request("POST", self.path, b"".join(self.pieces()))
        answer = model.getresponse()
        self.reply(answer.read(), answer.status, {"Content-Type": answer.headers["Content-Type"]})

    def package(self, path):
        name = path.lstrip("/") + "index.html" * path.endswith("/")
        body = PACKAGES.get(name)
        if isinstance(body, str):
            kind = "text/html" if name.endswith("html") else "application/json"
            # Many indexes link to their files by whole URLs.
            body = body.replace('href="/', f'href="https://{NAMES[0]}/').encode()
            return self.reply(body, headers={"Content-Type": kind})
        self.reply(body or b"", 200 if body else 404)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    PACKAGES = mirror.packages()
    os.chdir(sys.argv[2])
    server = http.server.ThreadingHTTPServer((sys.argv[1], 443), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print("ready", flush=True)
    server.serve_forever()
