"""`toolpen mcp --http`, and a bare client of the stateless revision."""

import http.client
import json
import re
import subprocess

from harness import DEADLINE

REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Gateway:
    def __init__(self, host, *flags, token="made-up-token"):
        host.env["TOOLPEN_TOKEN"] = token
        self.process = host.popen("mcp", "--http", "0", *flags, stderr=subprocess.PIPE, text=True)
        host.on_close(self.close)
        self.said = ""
        while not (found := re.search(r"listening on (http://127.0.0.1:(\d+)/mcp)", self.said)):
            line = self.process.stderr.readline()
            assert line, self.said
            self.said += line
        self.url, self.port = found[1], int(found[2])
        self.token = token or re.search(r"the token is (\S+)", self.said)[1]

    def send(self, body, headers=(), verb="POST", path="/mcp"):
        """Returns the connection, with its response unread. A header that is None is left out."""
        usual = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        headers = {name: it for name, it in (usual | dict(headers)).items() if it is not None}
        line = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        line.request(verb, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        return line

    def start(self, method, params, headers=()):
        routing = {"MCP-Protocol-Version": REVISION, "Mcp-Method": method}
        routing["Mcp-Name"] = params.get("name") or params.get("uri")
        params = params | {"_meta": META | params.get("_meta", {})}
        return self.send(message(method, params), routing | dict(headers))

    def request(self, method, headers=(), /, **params):
        """The HTTP status, and the last message."""
        return finish(self.start(method, params, headers))

    def call(self, tool, /, **arguments):
        _, response = self.request("tools/call", name=tool, arguments=arguments)
        assert "result" in response, response
        return json.loads(response["result"]["content"][0]["text"])

    def open(self, **choice):
        return self.call("session_open", **choice)["session"]

    def shake_hands(self, revision="2025-11-25"):
        """The header of a new session on the `initialize` handshake."""
        client = {"name": "tests", "version": "0"}
        params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": client}
        response = self.send(message("initialize", params)).getresponse()
        header = {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}
        assert b'"result"' in response.read()
        finish(self.send({"jsonrpc": "2.0", "method": "notifications/initialized"}, header))
        return header

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=DEADLINE)


def message(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def finish(line):
    response = line.getresponse()
    text = response.read().decode()
    line.close()
    if "event-stream" in response.headers.get("Content-Type", ""):
        text = re.findall(r"^data: ?(.+)", text, re.MULTILINE)[-1]
    return response.status, json.loads(text) if text.startswith("{") else text
