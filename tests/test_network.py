"""The allow list, `host_ports` and `publish`, in a network of the test's own."""

import base64
import shlex

import pytest
from harness import eventually
from netns import OTHER_PUBLIC, PUBLIC

CURL = "curl -sS -m 30"
DIRECT = f"{CURL} --noproxy '*'"
PAGE = f"page of {PUBLIC}"
UPSTREAM = "127.0.0.2"
# Run inside: `ask(bytes)` sends them to the proxy, and returns the first line of its answer.
RAW = """
import base64, os, socket
login = os.environ["HTTPS_PROXY"].removeprefix("http://").rpartition("@")[0].encode()
header = b"\\r\\nProxy-Authorization: Basic %b\\r\\n" % base64.b64encode(login)
proxy = ("127.0.0.1", int(os.environ["HTTPS_PROXY"].rpartition(":")[2]))
def ask(request):
    with socket.create_connection(proxy) as line:
        line.sendall(request.replace(b"\\r\\n", header, 1) if login else request)
        return line.makefile("rb").readline().decode()
"""


def python(source):
    return f"python3 -c {shlex.quote(source)}"


def targets(result):
    return [it["target"] for it in result.get("blocked", []) if it["access"] == "connect"]


@pytest.mark.parametrize("curl", [CURL, f"{CURL} --proxytunnel"])
def test_only_the_named_hosts_and_ports_are_reached(host, net, mechanism, curl):
    for address, port in [(PUBLIC, 80), (PUBLIC, 81)]:
        net.serve("web", address, port)
    requests = net.serve("web", OTHER_PUBLIC, 80)
    pen = host.session(*host.allowing("files.example.com", "*.example.org:80"))
    for url in ["files.example.com", "FILES.Example.com.:81", "a.b.example.org"]:
        result = pen.terminal(f"{curl} http://{url}/")
        assert (result["output"], targets(result)) == (PAGE, [])
    for target in ["other.example.net:80", "a.b.example.org:81", f"{PUBLIC}:80"]:
        result = pen.terminal(f"{curl} -v http://{target}/")
        assert "page of" not in result["output"] and targets(result) == [target]
        assert "policy.toml:4" in result["output"]
        assert f'allow = ["{target}"]' in result["blocked"][0]["remedy"]
    assert requests() == []
    assert OTHER_PUBLIC in host.sh(f"{curl} other.example.net", "--policy", "online").stdout


def test_a_program_that_ignores_the_proxy_meets_the_same_rules(host, net, mechanism):
    pages, others = net.serve("web", PUBLIC, 80), net.serve("web", OTHER_PUBLIC, 80)
    unlisted_port, local = net.serve("web", PUBLIC, 81), net.serve("web", "127.0.0.1", 80)
    net.serve("dns", "127.0.0.1", 53, "127.0.0.1")
    pen = host.session(*host.allowing("files.example.com:80", "back.example.com", f"{PUBLIC}:80"))
    for allowed in ["files.example.com", PUBLIC]:
        result = pen.terminal(f"{DIRECT} {allowed}")
        assert (result["output"], targets(result)) == (PAGE, [])
    for refused in ["files.example.com:81", f"{PUBLIC}:81", "back.example.com:80", OTHER_PUBLIC]:
        result = pen.terminal(f"{DIRECT} {refused}")
        assert result["exit_code"] != 0 and targets(result) == [refused]
    assert (len(pages()), others(), unlisted_port(), local()) == (2, [], [], [])
    pen.close()
    first, *_ = host.audit("connect")
    assert (first["via"], first["target"]) == ("direct", "files.example.com:80")
    assert host.audit("disconnect")[0]["address"] == PUBLIC


def test_a_refused_name_is_looked_up_nowhere(host, net, mechanism):
    pages, lookups = net.serve("web", PUBLIC, 80), net.serve("dns", "127.0.0.1", 53, PUBLIC)
    pen = host.session(*host.allowing("listed.example.com"))
    for command, target in [(CURL, "unlisted.example.com:80"), (DIRECT, "unlisted.example.com")]:
        assert targets(pen.terminal(f"{command} unlisted.example.com")) == [target]
    assert pen.terminal("getent hosts listed.example.com")["output"].startswith("198.18.")
    assert (pages(), lookups()) == ([], [])
    assert pen.terminal(f"{DIRECT} listed.example.com")["output"] == PAGE
    assert lookups() == [{"answer": PUBLIC}]
    pen.close()
    assert "unlisted.example.com:443" in host.toolpen("policy", "suggest").stdout


def test_a_server_inside_keeps_its_port_beside_an_allowed_hosts(host, net):
    net.serve("web", PUBLIC, 8080)
    host.write("index.html", "from inside")
    pen = host.session("--policy", "online")
    pen.terminal("python3 -m http.server 8080", background=True)
    assert pen.terminal(f"until {DIRECT} localhost:8080; do sleep 0.02; done")["exit_code"] == 0
    assert pen.terminal(f"{DIRECT} $(hostname):8080")["output"] == "from inside"
    assert pen.terminal(f"{DIRECT} files.example.com:8080")["output"] == PAGE


@pytest.mark.parametrize("method", ["GET", "DELETE", "POST"])
def test_a_chunked_body_arrives_with_any_method(host, net, method):
    net.serve("web", PUBLIC, 80)
    command = f"echo sent | {CURL} -X {method} -T - -H Expect: files.example.com"
    assert host.sh(command, *host.allowing("files.example.com")).stdout == f"{PAGE}\nsent\n"


def test_the_hosts_proxy_variables_are_read_as_curl_and_go_read_them(host, net):
    upstream = net.serve("web", UPSTREAM, 3128)
    net.serve("web", PUBLIC, 80)
    host.env |= {"HTTP_PROXY": "", "http_proxy": rf"http://CORP\me:made-up@{UPSTREAM}:3128"}
    host.env["no_proxy"] = "*.example.org,files.example.com:443,<local>"
    run = host.sh(f"{CURL} files.example.com a.b.example.org", "--policy", "online")
    assert run.stdout.splitlines() == [f"page of {UPSTREAM}", PAGE]
    assert '["<local>"] in NO_PROXY' in run.stderr
    [request] = upstream()
    assert "Basic " + base64.b64encode(rb"CORP\me:made-up").decode() in request["headers"].values()


def test_a_name_is_resolved_once_and_that_address_is_used(host, net, mechanism):
    lookups = net.serve("dns", "127.0.0.1", 53, PUBLIC, "127.0.0.1")
    net.serve("web", PUBLIC, 80)
    local = net.serve("web", "127.0.0.1", 80)
    pen = host.session(*host.allowing("*"))
    assert pen.terminal(f"{CURL} shifty.example.com")["output"] == PAGE
    assert lookups() == [{"answer": PUBLIC}]
    assert "loopback address" in pen.terminal(f"{CURL} shifty.example.com")["output"]
    assert local() == []


def test_the_hosts_loopback_is_reached_by_host_ports_alone(host, net, mechanism):
    requests = net.serve("web", "127.0.0.1", 8080)
    run = host.sh("true", *host.allowing("localhost:8080"))
    assert run.returncode == 125 and "host_ports = [8080]" in run.stderr
    pen = host.session(*host.allowing("*", "0.0.0.0/0", "::/0"))
    for name in ["localhost", "127.1", "2130706433", "0", "[::ffff:7f00:1]", "loop.example.com"]:
        request = f"GET http://{name}:8080/ HTTP/1.1\r\n\r\n".encode()
        assert " 403 " in pen.terminal(python(f"{RAW}print(ask({request}))"))["output"], name
    assert pen.terminal(f"{CURL} localhost:8080")["exit_code"] == 7
    assert requests() == []
    granted = host.sh(f"{CURL} localhost:8080", *host.allowing(more="host_ports = [8080]"))
    assert "page of 127.0.0.1" in granted.stdout


def test_a_request_goes_on_as_it_came_but_to_the_judged_host(host, net):
    requests = net.serve("web", PUBLIC, 80)
    host.write("body", "x" * 3_000_000)
    headers = "-H 'Host: other.example.net' -H 'X-Kept: 1' -H 'Connection: X-Hop' -H 'X-Hop: 1'"
    script = (
        f"{CURL} {headers} --data-binary @body 'files.example.com/a?b' | tail -n+2 | cmp - body"
    )
    assert host.sh(script, *host.allowing("files.example.com")).returncode == 0
    [request] = requests()
    assert request["line"] == "POST /a?b HTTP/1.1"
    assert (request["headers"]["Host"], request["headers"]["X-Kept"]) == ("files.example.com", "1")
    assert not {"X-Hop", "Proxy-Connection"} & set(request["headers"])


def test_connections_are_logged_with_their_bytes(host, net):
    net.serve("echo", PUBLIC, 7)
    script = f"""{RAW}
ask(b"CONNECT other.example.net:7 HTTP/1.1\\r\\n\\r\\n")
line = socket.create_connection(proxy)
line.sendall(b"CONNECT files.example.com:7 HTTP/1.1\\r\\n\\r\\n" + b"x" * 1_000_000)
line.shutdown(socket.SHUT_WR)
assert line.makefile("rb").read().endswith(b"hello\\n" + b"x" * 1_000_000)
"""
    run = host.sh(python(script), *host.allowing("files.example.com"))
    assert run.returncode == 0, run.stderr
    assert 'cannot connect "other.example.net:7"' in run.stderr
    refused, opened, closed = host.audit("connect", "disconnect")
    assert (refused["status"], refused["target"]) == ("refused", "other.example.net:7")
    assert (opened["target"], closed["connect"]) == ("files.example.com:7", opened["seq"])
    assert (closed["address"], closed["sent"], closed["received"]) == (PUBLIC, 10**6, 10**6 + 6)
    shown = host.toolpen("audit", "show", "--tool", "connect").stdout
    assert "files.example.com:7 via proxy -> ok, 1000000 bytes out" in shown


def test_no_connection_is_made_that_cannot_be_logged(host, net):
    requests = net.serve("web", PUBLIC, 80)
    pen = host.session(*host.allowing("*"))
    fetch = f"{CURL} files.example.com"
    waiter = pen.start_call("terminal", command=f"{fetch}; until [ -e go ]; do :; done; {fetch}")
    eventually(requests)
    next((host.home / ".toolpen/audit").glob("*.jsonl")).unlink()
    host.write("go")
    assert "no connection was made" in pen.finish_call(waiter)["output"]
    assert len(requests()) == 1


def test_a_refusal_goes_to_the_call_that_met_it(host, net):
    pen = host.session(*host.allowing())
    command = f"{CURL} one.example.com; touch tried; until [ -e go ]; do sleep 0.01; done"
    waiter = pen.start_call("terminal", command=command)
    assert targets(pen.terminal("until [ -e tried ]; do sleep 0.01; done")) == []
    host.write("go")
    assert targets(pen.finish_call(waiter)) == ["one.example.com:80"]
    code = "import urllib.request as it\nit.urlopen('https://two.example.com')"
    assert targets(pen.call("execute_code", code=code)) == ["two.example.com:443"]
    job = f"until [ -e later ]; do sleep 0.01; done; {CURL} three.example.com"
    job = pen.terminal(job, background=True)["session_id"]
    host.write("later")
    assert targets(pen.call("process", action="wait", session_id=job)) == ["three.example.com:80"]
    assert targets(pen.terminal("true")) == []


def test_a_scripts_command_learns_of_its_own_refusal(host, net):
    commands = [f"{CURL} one.example.com", "true"]
    code = f"""from hermes_tools import terminal
for command in {commands!r}:
    print([it["target"] for it in terminal(command).get("blocked", [])])"""
    result = host.call("execute_code", *host.allowing(), code=code)
    assert result["output"] == "['one.example.com:80']\n[]\n"
    assert targets(result) == ["one.example.com:80"]


def test_bad_requests_get_an_error_and_starve_nothing(host, net):
    net.serve("web", PUBLIC, 80)
    script = f"""{RAW}
stalled = [socket.create_connection(proxy) for _ in range(600)]
for line in stalled[::2]:
    line.sendall(b"GET http://files.exa")
for request in [
    b"\\x16\\x03\\x01 nonsense\\r\\n\\r\\n",
    b"GET / HTTP/1.1\\r\\nHost: files.example.com\\r\\n\\r\\n",
    b"GET ftp://files.example.com/ HTTP/1.1\\r\\n\\r\\n",
    b"CONNECT files.example.com:99999 HTTP/1.1\\r\\n\\r\\n",
    b"GET http://files.example.com/ HTTP/1.1\\r\\nA: " + b"a" * 70_000,
    b"GET http://files.example.com@other.example.net/ HTTP/1.1\\r\\n\\r\\n",
    b"CONNECT files.example.com:1 HTTP/1.1\\r\\n\\r\\n",
    b"GET http://files.example.com HTTP/1.0\\r\\n\\r\\n",
]:
    print(ask(request).split()[1])
for line in stalled:
    line.makefile("rb").read()
"""
    run = host.sh(python(script), *host.allowing("files.example.com"))
    assert run.stdout.split() == ["400"] * 4 + ["431", "403", "502", "200"], run.stderr
    assert run.returncode == 0


def test_the_hosts_own_proxy_is_used_and_its_login_stays_outside(host, net):
    upstream = net.serve("web", UPSTREAM, 3128)
    net.serve("web", PUBLIC, 80)
    url = f"http://me:made-up@{UPSTREAM}:3128"
    host.env |= {"http_proxy": url, "HTTPS_PROXY": url, "NO_PROXY": "files.example.com"}
    pen = host.session(*host.allowing("*.example.com", more='[env]\npass = ["*_PROXY", "*_proxy"]'))
    assert UPSTREAM in pen.terminal(f"{CURL} unknown.example.com/a")["output"]
    assert UPSTREAM in pen.terminal(f"{CURL} --proxytunnel unknown.example.com/b")["output"]
    assert pen.terminal(f"{CURL} files.example.com")["output"] == PAGE
    assert targets(pen.terminal(f"{CURL} other.example.net")) == ["other.example.net:80"]
    assert "status 403" in pen.terminal(f"{CURL} https://refused.example.com")["_warning"]
    plain, connect, inner, _ = upstream()
    assert plain["line"] == "GET http://unknown.example.com/a HTTP/1.1"
    assert connect["line"] == "CONNECT unknown.example.com:80 HTTP/1.1"
    login = "Basic " + base64.b64encode(b"me:made-up").decode()
    assert all(login in request["headers"].values() for request in (plain, connect))
    assert login not in inner["headers"].values()
    assert "made-up" not in pen.terminal("env")["output"]
    said = host.toolpen("doctor").stdout
    assert "only names are checked" in said and "made-up" not in said
    host.env["HTTPS_PROXY"] = f"socks5://{UPSTREAM}:3128"
    assert "will FAIL" in host.toolpen("doctor").stdout


@pytest.mark.parametrize("mode", ["none", "allowlist"])
@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_ports_are_joined_both_ways(host, net, mechanism, mode, address):
    net.serve("web", address, 80)
    net.serve("web", address, 81)
    host.write("index.html", "from inside")
    pen = host.session(*host.policy(f'[network]\nmode="{mode}"\nhost_ports=[80]\npublish=[3000]'))
    for name in ["localhost", "127.0.0.1", "[::1]"]:
        assert pen.terminal(f"{CURL} {name}:80")["output"] == f"page of {address}"
    assert pen.terminal(f"{CURL} localhost:81")["exit_code"] == 7
    for port in (3000, 3001):
        pen.terminal(f"python3 -m http.server -b {address} {port}", background=True)
        assert pen.terminal(f"until {CURL} localhost:{port}; do sleep 0.02; done")["exit_code"] == 0
    for name in ["127.0.0.1", "[::1]"]:
        assert net.run("curl", "-s", f"{name}:3000").stdout == "from inside"
    assert [net.run("curl", it).returncode for it in ("localhost:3001", f"{PUBLIC}:3000")] == [7, 7]
    pen.close()
    assert {it["via"] for it in host.audit("connect")} == {"host_ports", "publish"}
    assert net.run("curl", "localhost:3000").returncode == 7


def test_a_port_in_use_is_left_out_with_a_warning(host, net):
    flags = host.policy("[network]\npublish = [3000, 3001]")
    assert host.sh("true", *flags).stderr == ""
    net.serve("web", "127.0.0.1", 3000)
    run = host.sh("true", *flags)
    assert run.returncode == 0 and "policy.toml:4: port 3000 is in use" in run.stderr
    host.write("index.html", "from inside")
    pen = host.session(*flags)
    assert "port 3000 is in use" in pen.terminal("true")["_warning"]
    pen.terminal("python3 -m http.server 3001", background=True)
    eventually(lambda: net.run("curl", "-s", "localhost:3001").stdout == "from inside")
    assert host.toolpen(*flags, "expand", "hello").stdout == "hello\n"


def test_under_run_a_failed_fetch_names_the_mode(host, net):
    assert "network.mode" in host.toolpen("run", "curl", "https://files.example.com").stderr
    assert "files.example.com:443" in host.toolpen("policy", "suggest").stdout
    assert host.toolpen("run", "grep", "https://files.example.com", "/dev/null").stderr == ""
    assert "nothing to add" in host.toolpen("policy", "suggest").stdout


def test_verify_expects_the_carried_mirror_settings(host, net):
    host.env |= {"PIP_INDEX_URL": "https://files.example.com/simple"}
    assert host.toolpen("policy", "verify", "online").returncode == 0


def test_mode_none_has_no_proxy(host):
    assert "proxy" not in host.sh("env").stdout.lower()
    assert "proxy" in host.sh("env", "--policy", "online").stdout.lower()


def test_with_landlock_alone_only_ports_are_enforced_and_that_is_said(host, net):
    requests, lookups = net.serve("web", PUBLIC, 80), net.serve("dns", "127.0.0.1", 53, PUBLIC)
    net.serve("web", "127.0.0.1", 8080)
    host.become("landlock-only")
    run = host.sh("true", *host.allowing("files.example.com"))
    assert run.returncode == 125 and '"network-addresses"' in run.stderr
    flags = host.policy("[network]\nhost_ports = [8080]", extends="online")
    pen = host.session(*flags)
    assert "network-addresses" in pen.terminal("true")["_warning"]
    attempts = [
        f"socket.create_connection(('{PUBLIC}', 80))",
        f"socket.socket().sendto(b'GET /', socket.MSG_FASTOPEN, ('{PUBLIC}', 80))",
        "socket.socket(type=socket.SOCK_DGRAM)",
        "socket.socket(proto=262)",
        "socket.socket().listen()",
        "socket.socket().bind(('', 3000))",
    ]
    for attempt in attempts:
        assert "PermissionError" in pen.terminal(python(f"import socket; {attempt}"))["output"]
    assert (
        " 407 " in pen.terminal(python(f"{RAW}print(ask(b'CONNECT a:1 HTTP/1.1\\n\\n'))"))["output"]
    )
    assert (requests(), lookups()) == ([], [])
    assert pen.terminal(f"{CURL} files.example.com")["output"] == PAGE
    assert pen.terminal(f"{CURL} localhost:8080")["output"] == "page of 127.0.0.1"
    control = python("import socket\n" + "\n".join(attempts[:1] + attempts[2:3] + attempts[4:]))
    assert host.sh(control, *host.policy('[network]\nmode = "host"')).returncode == 0
    host.env["TOOLPEN_LANDLOCK_ABI"] = "3"
    assert "Linux 6.7" in host.sh("true", "--policy", "online").stderr


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('allow = ["example.com"]', 'set `mode = "allowlist"`'),
        ('mode = "allowlist"\nallow = ["https://example.com/"]', "not a URL"),
        ("host_ports = [70000]", "70000 is not a port"),
        ("host_ports = [1]\npublish = [1]", "in both"),
    ],
)
def test_a_rule_without_effect_is_an_error(host, body, said):
    run = host.sh("true", *host.policy(f"[network]\n{body}"))
    assert run.returncode == 125 and said in run.stderr and "policy.toml:" in run.stderr
