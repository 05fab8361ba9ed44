"""The HTTP server: who gets in, sessions by handle, and how they end."""

import json
import signal
import uuid

import pytest
from gateway import Gateway, finish, message
from harness import DEADLINE, eventually, pids_running, write


@pytest.fixture
def sleeper():
    """A command that lasts, and that no other test runs."""
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


def terminal(command, **more):
    return {"name": "terminal", "arguments": {"command": command, **more}}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Authorization": "bearer made-up-token"}, 200),
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer made-up-toke"}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "pens.example.com"}, 200),
        ({"Host": "other.example.com"}, 403),
        ({"Origin": "https://app.example.com"}, 200),
        ({"Origin": "https://app.example.com:8443"}, 403),
        ({"Origin": "http://other.example.com"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_the_token_the_host_and_the_origin_are_checked(host, headers, status):
    allowed = ["--allow-host", "pens.example.com", "--allow-origin", "https://app.example.com"]
    gateway = Gateway(host, *allowed)
    assert gateway.request("tools/call", headers, **terminal("touch ran"))[0] == status
    assert (host.workspace / "ran").exists() == (status == 200)


def test_a_token_is_made_if_there_is_none_and_no_command_gets_it(host):
    assert len(Gateway(host, token="").token) == 32
    host.env["OTHER"] = "control"
    variables = Gateway(host, *host.policy('[env]\npass = ["*"]')).call("terminal", command="env")
    assert "control" in variables["output"] and "made-up-token" not in variables["output"]


def test_each_handle_has_its_own_sandbox_cwd_jobs_and_tasks(host, sleeper):
    (host.workspace / "sub").mkdir()
    gateway = Gateway(host)
    one, two = gateway.open(), gateway.open()
    gateway.call("terminal", session=one, command="cd sub; touch /tmp/mine")
    gateway.call("terminal", session=one, command=sleeper, background=True)
    gateway.call("todo", session=one, todos=[{"id": "1", "content": "a", "status": "pending"}])
    for session, count in [(one, 1), (two, 0), (None, 0)]:
        seen = gateway.call("terminal", session=session, command="pwd; ls /tmp")["output"]
        assert (seen.count("/sub"), seen.count("mine")) == (count, count)
        assert len(gateway.call("process", session=session, action="list")["processes"]) == count
        assert len(gateway.call("todo", session=session)["todos"]) == count
    pinned = gateway.request("tools/call", {"Toolpen-Session": one}, **terminal("pwd", session=two))
    assert "/sub" in str(pinned)
    for call in [
        {"name": "session_open"},
        {"name": "session_close", "arguments": {"session": two}},
    ]:
        assert "pinned" in str(gateway.request("tools/call", {"Toolpen-Session": one}, **call))
    assert "session_open" not in str(gateway.request("tools/list", {"Toolpen-Session": one}))
    tasks = gateway.request("resources/read", uri="toolpen://todo", _meta={"toolpen/session": one})
    assert "⏳ a" in str(tasks)

    assert pids_running(sleeper)
    assert gateway.call("session_close", session=one) == {"closed": True}
    assert not pids_running(sleeper)
    for handle in (one, "guess", 7):
        _, response = gateway.request("tools/call", **terminal("touch ran", session=handle))
        assert response["error"]["code"] == -32602
    assert not (host.workspace / "ran").exists()
    assert "error" in gateway.call("session_close")


def test_a_handshake_gets_a_session_of_its_own(host, sleeper):
    gateway = Gateway(host)
    one, two = gateway.shake_hands(), gateway.shake_hands()

    def run(header, command):
        return finish(gateway.send(message("tools/call", terminal(command)), header))

    run(one, f"touch /tmp/mine; {sleeper} &")
    assert ["mine" in str(run(it, "ls /tmp")) for it in (one, two)] == [True, False]
    assert pids_running(sleeper)
    assert finish(gateway.send(None, one, verb="DELETE"))[0] == 204
    eventually(lambda: not pids_running(sleeper))
    assert [run(it, "true")[0] for it in (one, two)] == [404, 200]


def test_sessions_are_capped_and_idle_out_but_not_during_a_call(host, sleeper):
    gateway = Gateway(host, "--max-sessions", "2", "--idle-timeout", "3")
    busy = gateway.open()
    line = gateway.start(
        "tools/call", terminal("until [ -e go ]; do sleep .05; done", session=busy)
    )
    idle = gateway.shake_hands()
    assert "--max-sessions" in gateway.call("session_open")["error"]
    finish(gateway.send(message("tools/call", terminal(f"{sleeper} &")), idle))
    eventually(lambda: "session" in gateway.call("session_open"))
    assert not pids_running(sleeper)
    assert finish(gateway.send(message("ping", {}), idle))[0] == 404
    host.write("go")
    assert finish(line)[1]["result"]["structuredContent"]["exit_code"] == 0


def test_a_client_cannot_widen_its_terms(host):
    root = host.root / "projects"
    write(root / "shop/keys/a", "made-up")
    write(root / "shop/AGENTS.md", "Shop rules.")
    (root / "link").symlink_to(host.outside)
    (root / "shop/door").symlink_to(host.outside)
    (root / ".hidden").mkdir()
    policy = host.policy('[filesystem]\ndeny = ["keys"]')
    assert "--root" in Gateway(host, *policy).call("session_open", workspace="shop")["error"]
    gateway = Gateway(host, "--root", root, *policy)
    outside = [
        ".",
        "..",
        "../outside",
        "shop/..",
        str(host.outside),
        "link",
        "shop/keys",
        ".hidden",
    ]
    choices = [{"workspace": it, "create": True} for it in outside] + [{"workspace": "absent"}]
    choices += [{"workspace": "shop", "cwd": it} for it in ("..", "door", "/etc")]
    for choice in [*choices, {"policy": "online"}, {"backend": "local"}, {"home": "/"}]:
        assert gateway.call("session_open", **choice).keys() == {"error"}, choice
    opened = gateway.call("session_open", workspace=str(root / "shop"))
    assert "Shop rules." in opened["context"]
    assert "denied" in gateway.call("read_file", session=opened["session"], path="keys/a")
    assert gateway.call("terminal", command="pwd; ls ..")["output"] == str(root / ".default")
    new = gateway.open(workspace="new", create=True)
    gateway.call("terminal", session=new, command="touch here ../shop/there")
    assert (root / "new/here").exists() and not (root / "shop/there").exists()


def test_bad_requests_get_the_protocols_error_and_disturb_nobody(host):
    gateway = Gateway(host)
    line = gateway.start("tools/call", terminal("until [ -e go ]; do sleep .05; done"))
    stalled = gateway.send(b"{", {"Content-Length": "100"})
    for body, code in [(b'{"id": 1, "jsonrpc": ', -32700), (b"\xff", -32700), (b"[1]", -32600)]:
        status, response = finish(gateway.send(body))
        assert (status, response["error"]["code"]) == (400, code)
    assert finish(gateway.send(b"{", {"Content-Length": str(65 << 20)}))[0] == 413
    assert finish(gateway.send(b"{}", path="/"))[0] == 404
    assert gateway.request("no/such")[1]["error"]["code"] == -32601
    host.write("go")
    assert finish(line)[1]["result"]["structuredContent"]["exit_code"] == 0
    stalled.close()


@pytest.mark.parametrize("how", ["stateless", "with progress", "notification", "delete"])
def test_a_client_that_vanishes_or_cancels_leaves_no_process(host, sleeper, how):
    gateway = Gateway(host)
    if how == "stateless":
        line = gateway.start("tools/call", terminal(sleeper))
    elif how == "with progress":
        line = gateway.start("tools/call", terminal(sleeper) | {"_meta": {"progressToken": 1}})
        response = line.getresponse()
        assert response.readline()
        response.close()
    else:
        header = gateway.shake_hands()
        line = gateway.send(message("tools/call", terminal(sleeper)), header)
    eventually(lambda: pids_running(sleeper))
    if how == "notification":
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        finish(gateway.send(cancel, header))
    elif how == "delete":
        finish(gateway.send(None, header, verb="DELETE"))
    else:
        line.close()
    eventually(lambda: not pids_running(sleeper))


def test_after_a_handshake_a_dropped_connection_cancels_nothing(host, backend):
    gateway = Gateway(host)
    header = gateway.shake_hands()
    call = terminal("touch started; until [ -e go ]; do sleep .05; done; touch finished")
    line = gateway.send(message("tools/call", call), header)
    eventually((host.workspace / "started").exists)
    line.close()
    later = message("tools/call", terminal("sleep .5; touch go")) | {"id": 2}
    assert finish(gateway.send(later, header))[0] == 200
    eventually((host.workspace / "finished").exists)


@pytest.mark.parametrize("origin", ["https://app.example.com", "https://other.example.com"])
def test_only_a_page_of_an_allowed_origin_passes_the_browsers_checks(host, origin):
    gateway = Gateway(host, "--allow-origin", "https://app.example.com")
    allowed = origin if "app" in origin else None
    asked = {"Origin": origin, "Authorization": None, "Access-Control-Request-Method": "POST"}
    asked["Access-Control-Request-Headers"] = "authorization,mcp-method"
    preflight = gateway.send(None, asked, verb="OPTIONS").getresponse()
    call = gateway.start("tools/list", {}, {"Origin": origin}).getresponse()
    no_token = gateway.start("tools/list", {}, asked).getresponse()
    replies = [preflight, call, no_token]
    assert [it.status for it in replies] == ([204, 200, 401] if allowed else [403, 403, 401])
    assert [it.headers["Access-Control-Allow-Origin"] for it in replies] == [allowed] * 3
    if allowed:
        assert preflight.headers["Access-Control-Allow-Headers"] == "authorization,mcp-method"
        assert "DELETE" in preflight.headers["Access-Control-Allow-Methods"]
        assert "Mcp-Session-Id" in call.headers["Access-Control-Expose-Headers"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_every_session_cleanly(host, backend, sleeper, stop):
    gateway = Gateway(host)
    gateway.shake_hands()
    lines = [
        gateway.start("tools/call", terminal(sleeper, session=it)) for it in (None, gateway.open())
    ]
    eventually(lambda: len(pids_running(sleeper)) == len(lines))
    gateway.process.send_signal(stop)
    assert gateway.process.wait(DEADLINE) == 0
    assert not pids_running(sleeper)
    logs = (host.home / ".toolpen/audit").glob("*.jsonl")
    assert [host.toolpen("audit", "verify", "--closed", it).returncode for it in logs] == [0] * 3


def test_a_port_in_use_is_named(host):
    run = host.toolpen("mcp", "--http", Gateway(host).port)
    assert run.returncode == 2 and "in use" in run.stderr


def test_tools_have_hints_and_handles_are_listed_only_for_gateways(host):
    def listed(*flags):
        return {it["name"]: it for it in host.session(*flags).request("tools/list")["tools"]}

    tools = listed()
    assert [name for name, it in tools.items() if it["annotations"]["readOnlyHint"]] == [
        "read_file",
        "search_files",
    ]
    assert not tools["terminal"]["annotations"]["openWorldHint"]
    assert listed("--policy", "online")["terminal"]["annotations"]["openWorldHint"]
    assert "session_open" not in json.dumps(tools)
    assert "session_open" in str(Gateway(host).request("tools/list"))


def test_soft_errors_and_text_only(host):
    def read(*flags):
        call = {"name": "read_file", "arguments": {"path": "absent"}}
        return Gateway(host, *flags).request("tools/call", **call)[1]["result"]

    usual, soft = read(), read("--soft-errors", "--text-only")
    assert usual["isError"] and "absent" in usual["structuredContent"]["error"]
    assert not soft["isError"] and "structuredContent" not in soft
    assert soft["content"] == usual["content"]


def test_a_long_call_reports_progress_and_sigterm_closes_stdio_too(host):
    pen = host.session()
    command = terminal("until [ -e go ]; do sleep .05; done")
    waiter = pen.start("tools/call", **command, _meta={"progressToken": "p"})
    first, second = eventually(lambda: pen.unsolicited[1:] and pen.unsolicited[:2])
    assert (first["method"], first["params"]["progressToken"]) == ("notifications/progress", "p")
    assert first["params"]["progress"] < second["params"]["progress"]
    host.write("go")
    assert not waiter.result(DEADLINE)["result"]["isError"]
    pen.process.terminate()
    assert pen.process.wait(DEADLINE) == 0
    assert host.audit("end")
