"""Credential routes, to a service in the test's own network."""

import base64
import hashlib
import json
import random
import shlex

import mirror
import pytest
from harness import write
from netns import OTHER_PUBLIC
from service import SECRET

SITE = "https://files.example.com"
API = f"{SITE}/v1"
TOKEN = 'token_variable = "EXAMPLE_KEY"\n'
BASIC = 'header = "Authorization: Basic me:{}"\n'
CURL = 'curl -sS -m 30 --path-as-is -H "X-Key: $EXAMPLE_KEY"'
KINDS = ["full", "docker"]
DUPLEX = """
import os, socket, urllib.parse
url = urllib.parse.urlsplit(os.environ["EXAMPLE_URL"])
line = socket.create_connection((url.hostname, url.port))
head = "PUT /v1/duplex HTTP/1.1\\r\\nTransfer-Encoding: chunked\\r\\nX-Key: %s\\r\\n\\r\\n"
line.sendall((head % os.environ["EXAMPLE_KEY"]).encode())
for piece in b"first\\n", b"second":
    line.sendall(b"6\\r\\n%s\\r\\n" % piece)
    heard = b""
    while piece.upper() not in heard:
        heard += line.recv(4096)
print("both came back")
"""


def lines(service):
    return [request["line"] for request in service.requests]


@pytest.mark.parametrize("mode", ["none", "allowlist", "host"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_secret_is_added_on_the_way(host, service, kind, mode):
    pen = host.become(kind).session(*host.routing(API, f'{TOKEN}[network]\nmode = "{mode}"'))
    twice = f"{CURL} -H 'Host: other.example.net' $EXAMPLE_URL/hello?a=b $EXAMPLE_URL/hello"
    assert pen.terminal(twice)["output"] == "hellohello"
    first, second = service.requests
    assert (first["line"], first["headers"]["Host"]) == ("GET /v1/hello?a=b", "files.example.com")
    assert "toolpen" not in str(first) and first["port"] == second["port"]
    assert "stand-in" in pen.terminal("curl -sS -H 'X-Key: guess' $EXAMPLE_URL/hello")["output"]
    assert len(service.requests) == 2
    pen.close()
    assert [it["via"] for it in host.audit("connect")] == ["credential"]


def test_without_a_token_variable_the_url_holds_the_stand_in(host, service, backend):
    assert host.sh("curl -sS $EXAMPLE_URL/hello", *host.routing(API)).stdout == "hello"


def test_the_route_opens_no_other_way_to_its_host(host, service):
    direct = f"curl -sSk -m 30 {API}/hello"
    assert host.sh(direct, *host.routing(API)).returncode == 7
    allowing = host.routing(API, '[network]\nmode = "allowlist"\nallow = ["files.example.com"]')
    assert host.sh(direct, *allowing).stdout == "who are you?"


@pytest.mark.parametrize("source", ["env", "file"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_secret_is_in_no_variable_file_or_log(host, service, kind, source):
    file = write(host.home / "keys/example", SECRET)
    secret = '{ env = "EXAMPLE_KEY" }' if source == "env" else '{ file = "~/keys/example" }'
    host.env["EXAMPLE_COPY"] = f"https://me:{SECRET}@example.com"
    opened = '[env]\npass = ["EXAMPLE_*"]' if source == "env" else ""
    look = f"env; cat {file} /proc/*/environ; grep -rs '' ~ ${{TMPDIR:-/tmp}}"
    flags = host.become(kind).routing(API, TOKEN + opened, secret)
    script = f"{CURL} $EXAMPLE_URL/hello $EXAMPLE_URL/echo; ({look}) 2>&1 | tr -d '\\0'"
    for seen in [host.sh(script, *flags).stdout, host.call("terminal", *flags, command=script)]:
        assert "helloBearer" in str(seen) and SECRET not in str(seen)
    kept = [it.read_bytes() for it in (host.home / ".toolpen").rglob("*.json*")]
    assert kept and not any(SECRET.encode() in it for it in kept)
    plain = host.policy('[env]\npass = ["EXAMPLE_*"]\n[filesystem]\nread = ["~/keys"]')
    assert host.sh(look, *plain).stdout.count(SECRET) >= 3


def test_a_secrets_file_in_a_grant_is_hidden_or_stops_the_start(host, service, mechanism):
    write(host.outside / "key", f"\ufeff{SECRET}\r\n".encode("utf-16-le"))
    secret, script = f'{{ file = "{host.outside}/key" }}', "curl -sS $EXAMPLE_URL/hello"
    readable = host.routing(API, f'[filesystem]\nread = ["{host.outside}"]', secret)
    assert host.sh(f"{script}; wc -c < {host.outside}/key", *readable).stdout in (
        "hello",
        "hello0\n",
    )
    writable = host.routing(API, f'[filesystem]\nwrite = ["{host.outside}"]', secret)
    assert "move it out of the policy's grants" in host.sh(script, *writable).stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_or_unfit_secret_stops_the_start_by_name(host, kind):
    host.become(kind)
    for value, said in [(None, "is not set"), ("", "is empty"), ("made-up-1\nA: b", "one line")]:
        host.env |= {} if value is None else {"EXAMPLE_KEY": value}
        run = host.sh("touch ran", *host.routing(API))
        assert run.returncode == 125 and "made-up" not in run.stderr
        assert all(it in run.stderr for it in ('credential "example"', "EXAMPLE_KEY", said))
    run = host.toolpen(*host.routing(API, secret='{ file = "~/key" }'), "call", "todo", stdin="{}")
    assert run.returncode == 2 and f'"{host.home}/key", which cannot be read' in run.stderr
    assert not (host.workspace / "ran").exists()


def test_a_copy_of_the_secret_that_commands_would_see_stops_the_start(host):
    host.env["EXAMPLE_KEY"] = SECRET
    assert host.sh("true", *host.routing(API)).returncode == 0
    write(host.home / ".npmrc", f"registry={SITE}/{SECRET}/")
    run = host.sh("true", *host.routing(API))
    assert run.returncode == 125 and "npmrc" in run.stderr and SECRET not in run.stderr


def test_a_floor_bounds_the_routes(host):
    host.env |= {"EXAMPLE_KEY": SECRET, "TOOLPEN_FLOOR": str(host.root / "floor.toml")}
    for floor, starts in [
        ('network.allow = ["files.example.com:443"]', True),
        ('network.allow = ["other.example.net"]', False),
        ('network.mode = "none"', False),
        ("sandbox.credentials = false", False),
    ]:
        write(host.root / "floor.toml", f"version = 1\n{floor}")
        run = host.sh("true", *host.routing(API))
        assert (run.returncode == 0, "the floor's" in run.stderr) == (starts, not starts), floor


def test_methods_and_paths_are_judged_after_normalising(host, service):
    pen = host.session(*host.routing(API, TOKEN + 'allow = ["GET /open/*"]'))
    override = "-H 'X-HTTP-Method-Override: DELETE'"
    assert pen.terminal(f"{CURL} {override} $EXAMPLE_URL/a/..//open/hello")["output"] == "hello"
    for request in [
        "$EXAMPLE_URL/hello",
        "-X DELETE $EXAMPLE_URL/open/hello",
        "$EXAMPLE_URL/open/../hello",
        "$EXAMPLE_URL/open/%2e%2e%2fhello",
        "$EXAMPLE_URL/../open/hello",
    ]:
        result = pen.terminal(f"{CURL} {request}")
        [blocked] = result["blocked"]
        assert blocked["access"] == "request" and blocked["rule"] in result["output"]
    assert '"GET /hello"' in pen.terminal(f"{CURL} $EXAMPLE_URL/hello")["output"]
    assert lines(service) == ["GET /v1/open/hello"] and "DELETE" not in str(service.requests)


def test_the_secret_follows_no_redirect_to_another_origin(host, net, service):
    elsewhere = net.serve("web", OTHER_PUBLIC, 80)
    network = '[network]\nmode = "allowlist"\nallow = ["other.example.net"]'
    pen = host.session(*host.routing(API, TOKEN + network))
    follow = f"{CURL} --location-trusted $EXAMPLE_URL/moved?"
    assert OTHER_PUBLIC in pen.terminal(f"{follow}http://other.example.net/")["output"]
    assert len(elsewhere()) == 1 and SECRET not in str(elsewhere())
    assert pen.terminal(f"{follow}{API}/hello")["output"] == "hello"


def test_the_secret_goes_only_to_a_server_that_proves_its_name(host, service):
    host.env["SSL_CERT_FILE"] = str(mirror.make_certificates(host.outside))
    assert "TLS with" in host.sh("curl -sS $EXAMPLE_URL/hello", *host.routing(API)).stdout
    assert service.requests == []


@pytest.mark.parametrize("header", ["", BASIC])
def test_an_echo_of_the_secret_is_masked(host, service, header):
    pen = host.session(*host.routing(API, TOKEN + header))
    seen = pen.terminal(f"{CURL} -i $EXAMPLE_URL/echo")["output"]
    encoded = base64.b64encode(f"me:{SECRET}".encode()).decode()[:20]
    assert f" {'*' * len(SECRET)} " in seen and "x-sent: b" in seen.lower()
    assert "made-up" not in seen and encoded not in seen
    assert pen.terminal(f"{CURL} $EXAMPLE_URL/drip")["output"] == f"<{'*' * len(SECRET)}>"
    assert "is compressed" in pen.terminal(f"{CURL} --compressed $EXAMPLE_URL/gzip")["output"]
    assert service.requests[-1]["headers"]["Accept-Encoding"] == "identity"


def test_bodies_pass_as_they_come_both_ways(host, service):
    pen = host.session(*host.routing(API, TOKEN))
    assert pen.terminal(f"python3 -c {shlex.quote(DUPLEX)}")["output"] == "both came back"
    large = host.write("large", random.Random(0).randbytes(20_000_000)).read_bytes()
    for upload in ["-T large", "-T - < large"]:
        result = pen.terminal(f"{CURL} $EXAMPLE_URL/digest {upload}")
        assert result["output"] == hashlib.sha256(large).hexdigest()


def test_a_service_on_the_hosts_loopback_takes_plain_http(host, net):
    requests = net.serve("web", "127.0.0.1", 8080)
    host.env["EXAMPLE_KEY"] = SECRET
    flags = host.routing("http://localhost:8080", 'header = "X-Api-Key: {}"')
    assert "page of" in host.sh("curl -sS $EXAMPLE_URL", *flags).stdout
    [request] = requests()
    assert SECRET in request["headers"].values() and "Authorization" not in request["headers"]


def test_verify_needs_no_secret_and_expects_the_routes_variables(host):
    host.env["EXAMPLE_URL"] = API
    run = host.toolpen("policy", "verify", host.routing(API, TOKEN)[1])
    assert run.returncode == 0, run.stdout


@pytest.mark.parametrize(
    ("kind", "backend"), [*((it, "sandbox") for it in KINDS), ("full", "local")]
)
def test_git_pushes_and_clones_over_https(host, service, kind, backend):
    served, remote = service.folder / "work/shop.git", f"{SITE}/work/shop.git"
    host.git("init", "-q", "--bare", served)
    # Over git's buffer, so that it is sent in chunks.
    host.write("large", random.Random(0).randbytes(2_000_000))
    host.commit_all()
    host.git("remote", "add", "origin", remote)
    script = f"git push -q origin main && git clone -q {remote} copy"
    run = host.become(kind).sh(script, "--backend", backend, *host.routing(f"{SITE}/work/", BASIC))
    assert run.returncode == 0, run.stderr
    assert host.git("rev-parse", "main", cwd=served) == host.git("rev-parse", "HEAD")
    assert host.git("config", "remote.origin.url", cwd=host.workspace / "copy").strip() == remote


@pytest.mark.heavy
@pytest.mark.parametrize("kind", KINDS)
def test_pip_installs_from_a_private_index(host, service, kind):
    write(host.home / ".config/pip/pip.conf", f"[global]\nindex-url = {SITE}/simple\n")
    script = "/usr/bin/python3 -m pip install -q --target lib tiny && cd lib && python3 -m tiny"
    run = host.become(kind).sh(script, *host.routing(SITE))
    assert run.stdout == f"{mirror.GREETING}\n", run.stderr


@pytest.mark.heavy
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("package", "setting"),
    [("tiny", f"registry={SITE}/npm/"), ("@work/tiny", f"@work:registry={SITE}/scoped/")],
)
def test_npm_installs_from_a_private_registry(host, service, kind, package, setting):
    write(host.home / ".npmrc", f"{setting}\n//files.example.com/:_authToken={SECRET}\n")
    host.write("package.json", json.dumps({"dependencies": {package: "1.0.0"}}))
    pen = host.become(kind).session(*host.routing(SITE))
    for verb in ["install", "ci"]:
        quiet = "--no-audit --no-update-notifier --cache $(mktemp -d) --fetch-retries 0"
        result = pen.terminal(f"npm {verb} {quiet} && node -e 'require(\"{package}\")'")
        assert result["output"].endswith(mirror.GREETING), result
    assert "127.0.0.1" not in (host.workspace / "package-lock.json").read_text()
