"""The review commands on `[network]`."""

import json

import pytest
from netns import PUBLIC

TOKEN = '[env]\npass = ["GH_TOKEN"]\n'
PORTS = "host_ports = [5432]\npublish = [3000]\n"


def ask(host, *arguments):
    run = host.toolpen("policy", *arguments, "--json")
    assert run.returncode in (0, 1), run.stderr
    return json.loads(run.stdout)


def allow(*hosts, more=""):
    return f'[network]\nmode = "allowlist"\nallow = {json.dumps(hosts)}\n{more}'


def test_show_and_the_report_list_every_entry(host, net):
    flags = host.allowing("example.com:443", more=PORTS)
    entries = [("mode", "allowlist"), ("allow", "example.com:443")]
    entries += [("host_ports", "5432"), ("publish", "3000")]
    wanted = [(f"network.{key}", value, line) for line, (key, value) in enumerate(entries, 4)]
    for rows in (ask(host, "show", *flags)["settings"], ask(host, "report", *flags)["network"]):
        listed = [(it["name"], it["value"], it["line"]) for it in rows]
        assert [it for it in listed if it[0].startswith("network.")] == wanted
    section = host.toolpen("policy", "report", *flags).stdout.split("<h2>Network</h2>")[1]
    assert all(value in section.split("<h2>")[0] for _, value in entries)


@pytest.mark.parametrize(
    ("target", "line", "words"),
    [
        ("A.example.com", 5, "at connection time"),
        ("localhost:5432", 6, "leads to this port on the host's"),
        ("localhost:3000", 7, "also shown"),
        ("localhost:80", 4, "only the sandbox's own loopback"),
        ("a.example.com:80", 4, "the proxy refuses"),
    ],
)
def test_explain_names_the_deciding_line(host, target, line, words):
    answer = ask(
        host, "explain", "connect", target, *host.allowing("*.example.com:443", more=PORTS)
    )
    assert f"policy.toml:{line})" in answer["rule"] and words in answer["commands"]["detail"]
    assert answer["allowed"] == ("refuses" not in words)
    assert answer["allowed"] or f'allow = ["{target}"]' in answer["remedy"]
    assert "no sandbox starts" in answer["without_namespaces"]


def test_a_case_without_a_port_means_443(host):
    case = '[[test]]\nconnect = "example.com"\nexpect = "allow"'
    for port, failed in ((443, 0), (80, 1)):
        assert (
            ask(host, "test", *host.allowing(f"example.com:{port}", more=case))["failed"] == failed
        )


def test_online_passes_its_review(host, net):
    for command in ("check", "test", "verify", "report"):
        assert host.toolpen("policy", command, "online").returncode == 0, command


@pytest.mark.parametrize(
    ("body", "found"),
    [
        (allow("example.com", "*.example.org", "203.0.113.0/24", "[2001:db8::/32]"), []),
        (allow("*", "10.1.0.0/16"), ["private-address"]),
        (allow("192.0.0.0/8"), ["metadata-address"]),
        (allow("172.0.0.0/8", "fe80::1"), ["private-address"] * 2),
        (allow("*.com", "*.co.uk", "*.github.io", "*.example.uk"), ["wide-suffix"] * 3),
        (allow("a.example.com:443", "*.example.com", "example.com"), ["shadowed-rule"]),
        (allow("*:443", "203.0.113.0/24:443", "example.com"), ["shadowed-rule"]),
        (allow("example.com", "EXAMPLE.com."), ["shadowed-rule"]),
        (allow(more=PORTS), ["host-port"]),
        (allow(more=TOKEN), ["secret-variable"]),
        (allow("*", more=TOKEN), ["network-with-secrets", "secret-variable"]),
        (allow("example.com", more=TOKEN), ["secret-variable", "allowlist-with-secrets"]),
    ],
)
def test_findings(host, body, found):
    assert [it["id"] for it in ask(host, "check", *host.policy(body))["findings"]] == found


def test_a_list_under_online_narrows_nothing(host):
    [finding] = ask(host, "check", *host.policy(allow("example.com"), extends="online"))["findings"]
    assert "online.toml" in finding["message"] and 'extend "workspace"' in finding["fix"]


@pytest.mark.parametrize(
    ("narrow", "wide", "examples"),
    [
        ("", allow(), []),
        (allow("*"), allow("*", "example.com", "203.0.113.0/24"), []),
        (allow("10.0.0.0/9", "10.128.0.0/9"), allow("10.0.0.0/8"), []),
        ("", allow("example.com:8443"), ["example.com:8443"]),
        (allow("example.com:443"), allow("example.com"), ["example.com:80"]),
        (allow("any.example.com"), allow("*.example.com"), ["any1.example.com:443"]),
        (allow("10.0.0.0/9"), allow("10.0.0.0/8"), ["10.128.0.0:443"]),
        (allow("*"), allow("*", "172.0.0.0/8"), ["172.16.0.0:443"]),
        ("", "[network]\n" + PORTS, ["localhost:5432", "localhost:3000"]),
        (allow("*", more=PORTS), '[network]\nmode = "host"', ["localhost:22"]),
    ],
)
def test_diff_gives_an_example_host(host, narrow, wide, examples):
    paths = [host.policy(body, name=f"{at}.toml")[1] for at, body in enumerate((narrow, wide))]
    for order, side, other in ((1, "widened", "narrowed"), (-1, "narrowed", "widened")):
        found = ask(host, "diff", *paths[::order])
        assert ([it["example"] for it in found[side]], found[other]) == (examples, [])


def network_probes(report):
    probes = [it for it in report["probes"] if it["access"] in ("connect", "publish")]
    return {it["target"]: (it["observed"], it["status"]) for it in probes}


@pytest.mark.parametrize("kind", ["full", "docker", "landlock-only"])
def test_verify_asks_the_real_proxy_and_reaches_no_server(host, net, kind):
    servers = [net.serve("dns", "127.0.0.1", 53, PUBLIC), net.serve("web", PUBLIC, 80)]
    servers += [net.serve("web", "127.0.0.1", port) for port in (5432, 3000)]
    host.become(kind)
    host.env["HTTPS_PROXY"] = "http://127.0.0.1:3000"
    optional = [
        it["value"]
        for it in ask(host, "show", "online")["settings"]
        if it["name"] == "sandbox.optional"
    ]
    more = f"{PORTS}[sandbox]\noptional = {json.dumps(optional)}"
    flags = host.allowing("*.example.com:80", f"{PUBLIC}:80", more=more)
    report = ask(host, "verify", *flags)
    seen, untested = network_probes(report), ("nothing", "untested")
    assert report["passed"], seen
    assert seen["www.example.com:80"] == seen[f"{PUBLIC}:80"] == ("allow", "enforced")
    for target in ("www.example.com:81", "example.com:80", "203.0.113.9:80", "the host's loopback"):
        assert seen[target] == ("deny", "enforced")
    assert seen["localhost:5432"] == (
        ("allow", "enforced") if kind != "landlock-only" else untested
    )
    assert seen["localhost:3000"] == untested
    assert [server() for server in servers] == [[]] * 4
    del host.env["HTTPS_PROXY"]
    control = host.sh("curl -sS -m 30 www.example.com", "--policy", "online")
    assert control.stdout.strip() == f"page of {PUBLIC}", control
    assert servers[0]() and servers[1]()


@pytest.mark.parametrize("rule", ["example.com:443", "5432"])
def test_verify_catches_a_network_rule_left_out(host, net, rule):
    flags = host.allowing("example.com:443", more=PORTS)
    host.env["TOOLPEN_VERIFY_OMIT"] = rule
    report = ask(host, "verify", *flags)
    [wrong] = [it for it in report["probes"] if it["status"] == "mismatch"]
    assert wrong["target"].endswith(rule) and not report["passed"]


def save_suggestion(host):
    saved = host.workspace / "suggested.toml"
    saved.write_text(host.toolpen("policy", "suggest").stdout)
    return ["--policy", str(saved)]


@pytest.mark.parametrize(("body", "ports"), [("", [443, 80]), (allow(), [80])])
def test_a_refused_download_passes_under_the_suggestion(host, net, body, ports):
    net.serve("web", PUBLIC, 80)
    command = "curl -fsS -m 30 http://files.example.com/"
    assert host.call("terminal", *host.policy(body), command=command)["exit_code"] != 0
    assert ask(host, "suggest")["network"]["allow"] == [f"files.example.com:{it}" for it in ports]
    result = host.call("terminal", *save_suggestion(host), command=command)
    assert result["output"] == f"page of {PUBLIC}"


def test_no_suggestion_leads_into_the_hosts_network(host, net):
    net.serve("web", "127.0.0.1", 8080)
    refused = {"10.0.0.1": "private", "169.254.0.1": "link-local", "loop.example.com": "not public"}
    urls = " ".join(f"http://{it}/" for it in [*refused, "localhost:8080"])
    flags = host.allowing("loop.example.com")
    host.call("terminal", *flags, command=f"curl -sS -m 30 --noproxy '' {urls}")
    suggested = ask(host, "suggest")
    assert (suggested["network"]["allow"], suggested["network"]["host_ports"]) == ([], [8080])
    for target, why in refused.items():
        assert any(target in it and why in it for it in suggested["left_out"])
    assert "page of" in host.sh("curl -sS -m 30 localhost:8080", *save_suggestion(host)).stdout
