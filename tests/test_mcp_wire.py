"""The server's standard streams, and the corners of the protocol."""

import json
import os
import re
import socket
import subprocess
import time

import pytest
from gateway import Gateway, finish, message
from harness import DEADLINE, Client, eventually

PIPES = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def hello(revision="2025-06-18"):
    client = {"name": "tests", "version": "0"}
    params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": client}
    return message("initialize", params)


def call(id, tool, **arguments):
    return message("tools/call", {"name": tool, "arguments": arguments}) | {"id": id}


def line(value):
    return json.dumps(value).encode() + b"\n"


def start(host, revision, *flags):
    """A server after its handshake, whose output only the test reads."""
    server = host.popen("mcp", *flags, bufsize=0, **PIPES)
    host.on_close(server.kill)
    server.stdin.write(line(hello(revision)) + line(INITIALIZED))
    assert revision.encode() in server.stdout.readline()
    return server


@pytest.mark.parametrize("is_read_later", [False, True])
def test_warnings_on_an_unread_stderr_stall_nothing(host, backend, is_read_later):
    for number in range(100):
        host.write(f".cursor/rules/{number}.mdc", f"{number}\u202e\n" * 10)
    pen = Client(host.popen("mcp", stderr=subprocess.PIPE, **PIPES))
    host.on_close(pen.close)
    assert pen.initialize().terminal("echo alive")["output"] == "alive"
    pen.process.terminate()
    if is_read_later:
        said = pen.process.stderr.read()
        assert len(said) > 1 << 16 and said.count(b"invisible character") == 1000
    assert pen.process.wait(DEADLINE) == 0 and host.audit("end")


def test_a_client_that_stops_reading_is_made_to_wait_and_loses_nothing(host, backend):
    host.write("a", "filler\n" * 500)
    server = start(host, "2025-06-18", "--max-sessions", "1")
    os.set_blocking(server.stdin.fileno(), False)
    sent, refusals = 0, 0
    while refusals < 10:
        request = line(call(sent + 2, "read_file", path="a"))
        # Padded, so that few requests fit into the pipe. A write of this size is never split.
        if server.stdin.write(request.rjust(4000)):
            sent, refusals = sent + 1, 0
        else:
            refusals += 1
            time.sleep(0.05)
        assert sent < 300, "the server reads on"
    with open(server.stdout.fileno(), "rb", closefd=False) as output:
        answered = {json.loads(output.readline())["id"] for _ in range(sent)}
    assert answered == set(range(2, sent + 2))

    for id in range(30):
        server.stdin.write(line(call(f"more-{id}", "read_file", path="a")))
    eventually(lambda: len(host.audit("outcome")) == sent + 30)
    server.terminate()
    assert server.wait(DEADLINE) == 0 and host.audit("end")


def test_cancelled_requests_give_their_room_back_and_an_id_in_use_is_refused(host):
    pen = host.session()
    waiting = pen.start_call("terminal", command="until [ -e go ]; do sleep .05; done")
    job = pen.terminal("sleep 600", background=True)["session_id"]
    for _ in range(400):
        pen.cancel(pen.start_call("process", action="wait", session_id=job))
    assert pen.terminal("echo alive")["output"] == "alive"
    pen.send_raw(line(call(waiting.id, "terminal", command="touch twice")))
    assert waiting.result(DEADLINE)["error"]["code"] == -32600
    assert not (host.workspace / "twice").exists()


@pytest.mark.parametrize("kind", ["pipe", "socket", "fifo"])
def test_inherited_streams_keep_their_flags(host, kind):
    def ends(name):
        if kind == "fifo":
            os.mkfifo(path := host.outside / name)
            reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            os.set_blocking(reader, True)
            return reader, os.open(path, os.O_WRONLY)
        return os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]

    (stdin, requests), (answers, stdout) = ends("in"), ends("out")
    # The input has ended before the server starts.
    os.write(requests, line(hello()))
    os.close(requests)
    with host.popen("mcp", stdin=stdin, stdout=stdout) as server:
        assert b"serverInfo" in os.read(answers, 1 << 16)
        assert server.wait(DEADLINE) == 0
    assert os.get_blocking(stdin) and os.get_blocking(stdout)
    for end in (stdin, answers, stdout):
        os.close(end)


def test_every_stateless_result_has_its_type(host):
    gateway = Gateway(host)
    for method in ("context", "audit", "compressed", "expand", "restore_todos"):
        response = gateway.request(f"toolpen/{method}", message="hello", todos=[])[1]
        assert response["result"]["resultType"] == "complete", method
    assert "resultType" not in host.session().request("toolpen/audit")


def test_bad_parameters_are_not_taken_for_an_unknown_method(host):
    pen = host.session()
    for method, params, cause in [
        ("resources/read", {}, "uri"),
        ("tools/call", {"arguments": {}}, "name"),
        ("prompts/get", {"name": "expand", "arguments": "x" * 100_000}, "invalid type"),
        ("prompts/get", {}, "name"),
        ("completion/complete", {}, "ref"),
        ("logging/setLevel", {"level": "loud"}, "level"),
    ]:
        error = pen.start(method, **params).result(DEADLINE)["error"]
        assert error["code"] == -32602 and cause in str(error), error
        assert len(str(error)) < 400
    assert Gateway(host).request("resources/read")[1]["error"]["code"] == -32602


BATCH = [
    call("waits", "terminal", command="until [ -e go ]; do sleep .05; done"),
    INITIALIZED,
    call("goes", "terminal", command="touch go"),
    7,
]


def outcomes(answers):
    return {it["id"]: it["error"]["code"] if "error" in it else "result" for it in answers}


def test_a_batch_on_stdio_gets_one_array_under_its_revision_only(host, backend):
    server = start(host, "2025-03-26")
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 9}}
    server.stdin.write(line([INITIALIZED]) + line(BATCH))
    expected = {"waits": "result", "goes": "result", None: -32600}
    assert outcomes(json.loads(server.stdout.readline())) == expected
    server.stdin.write(line([call(9, "terminal", command="sleep 600"), message("ping", {})]))
    server.stdin.write(line(cancel))
    assert outcomes(json.loads(server.stdout.readline())) == {1: "result"}
    later = start(host, "2025-06-18")
    for refusing, batch in [(server, []), (server, [INITIALIZED] * 101), (later, BATCH)]:
        refusing.stdin.write(line(batch))
        assert json.loads(refusing.stdout.readline())["error"]["code"] == -32600


def test_a_batch_over_http_gets_one_stream_under_its_revision_only(host):
    gateway = Gateway(host)
    session = gateway.shake_hands("2025-03-26")
    events = gateway.send(line(BATCH), session).getresponse().read().decode()
    answers = map(json.loads, re.findall(r"^data: ?(.+)", events, re.MULTILINE))
    assert outcomes(answers) == {"waits": "result", "goes": "result", None: -32600}
    assert finish(gateway.send(line([INITIALIZED]), session))[0] == 202
    assert finish(gateway.send(line(BATCH), {"Mcp-Session-Id": "unknown"}))[0] == 404
    later = gateway.shake_hands() | {"MCP-Protocol-Version": "2025-11-25"}
    assert finish(gateway.send(line(BATCH), later))[0] == 400
