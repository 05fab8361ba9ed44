"""Credential routes and `fixed`, as the review and the floor see them. Nothing here connects."""

import json

import pytest
from harness import write

URL = "https://api.example.com/v1"


def route(url=URL, secret='env = "MODEL_KEY"', allow=("POST /chat/*",)):
    rules = "" if allow is None else f"allow = {json.dumps(allow)}\n"
    return f'[[credential]]\nname = "model"\nurl = "{url}"\nsecret = {{ {secret} }}\n{rules}'


def ask(host, *words):
    run = host.toolpen("policy", *words, "--json")
    assert run.returncode in (0, 1), run.stderr
    return json.loads(run.stdout)


def test_show_and_the_report_name_the_route_and_never_its_secret(host):
    host.env["MODEL_KEY"] = "made-up-secret"
    host.flags += host.policy(route() + "[sandbox]\nfixed = true")
    assert {(it["name"], it["value"]) for it in ask(host, "show", "--own")["settings"]} == {
        ("credential.secret", "model: the variable MODEL_KEY"),
        ("credential.allow", f"model: POST {URL}/chat/*"),
        ("sandbox.fixed", "true"),
    }
    page = host.toolpen("policy", "report").stdout
    assert f"POST {URL}/chat/*" in page and "sandbox.fixed" in page and "made-up" not in page


def test_explain_judges_a_request_and_names_the_route_to_a_host(host):
    host.flags += host.policy(route())
    asked = [
        f"post {URL}/chat/a?b",
        f"{URL}/chat/a",
        f"POST {URL}/files",
        "POST https://example.org/v1/chat/a",
    ]
    verdicts = [ask(host, "explain", "request", it)["allowed"] for it in asked]
    assert verdicts == [True, False, False, False]
    assert host.toolpen("policy", "explain", "request", "api.example.com").returncode == 2
    connection = ask(host, "explain", "connect", "api.example.com")
    assert not connection["allowed"] and f"POST {URL}/chat/*" in connection["routes"][0]


def test_check_finds_an_unbounded_route_and_counts_a_route_as_a_way_out(host):
    def ids(body):
        return {it["id"] for it in ask(host, "check", *host.policy(body))["findings"]}

    assert ids(route()) == set()
    assert ids(route(allow=None)) == {"unbounded-credential"}
    assert ids(route() + '[env]\npass = ["GH_TOKEN"]') == {
        "secret-variable",
        "allowlist-with-secrets",
    }


PASS = '[env]\npass = ["MODEL_*"]\n'


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", route(), [f"POST {URL}/chat/*"]),
        (route(), route(allow=["POST /chat/a", "POST /chat/*/b"]), []),
        (route(), route(url=f"{URL}/chat", allow=["POST /*"]), []),
        (route(allow=None), route(), []),
        (route(), route(allow=["* /chat/*"]), [f"* {URL}/chat/*"]),
        (route(), route(allow=None), [f"* {URL}/*"]),
        (route(), route(secret='env = "OTHER"'), [f"POST {URL}/chat/*"]),
        (route(), route(url="https://example.org/v1"), ["POST https://example.org/v1/chat/*"]),
        (route() + PASS, PASS, ["MODEL_KEY"]),
        ("sandbox.fixed = true", "", ["more to a running session"]),
        ("", "sandbox.fixed = true", []),
    ],
)
def test_diff_compares_what_routes_carry(host, old, new, expected):
    files = host.policy(old, name="a.toml")[1], host.policy(new, name="b.toml")[1]
    assert [it["example"] for it in ask(host, "diff", *files)["widened"]] == expected


@pytest.mark.parametrize(
    ("forbidding", "allowing"),
    [
        ("sandbox.credentials = false", "sandbox.credentials = true"),
        ('network.allow = ["example.org"]', 'network.allow = ["*.example.com:443"]'),
        ('network.mode = "none"', 'network.mode = "allowlist"'),
        ('filesystem.deny = ["~/keys"]', 'filesystem.protect = ["~/keys"]'),
    ],
)
def test_a_floor_rules_out_a_route(host, forbidding, allowing):
    write(host.home / "keys/model", "made-up-secret")
    host.flags += host.policy(route(secret='file = "~/keys/model"'))
    for body, status in [(allowing, 0), (forbidding, 125)]:
        host.env["TOOLPEN_FLOOR"] = str(write(host.root / "floor.toml", f"version = 1\n{body}"))
        run = host.sh("true")
        assert run.returncode == status, run.stderr
    assert "is ruled out by the floor's" in run.stderr
