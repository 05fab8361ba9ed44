"""Real package managers fetch through the proxy, with the settings that the host has for them."""

import json
import sys

import mirror
import pytest
from harness import eventually, write
from matrix.toolchains import install_rust, require
from mirror import GREETING, NAME, URL
from netns import PUBLIC

TOKEN = "made-up-token"
LOGIN_URL = f"https://me:{TOKEN}@{NAME}"
FETCH = {
    "curl": f"curl -fsS {URL}/greeting",
    "git": f"git clone -q {URL}/tiny.git && cat tiny/greeting",
    "pip": "/usr/bin/python3 -m pip install -q --retries 0 --target . tiny && python3 -m tiny",
    "npm": "npm install --no-audit --fetch-retries 0 tiny @work/tiny && node -r tiny -e 0",
    "cargo": "cargo init -q --name app --vcs none && echo 'tiny = \"1\"' >>Cargo.toml"
    " && CARGO_NET_RETRY=0 cargo vendor -q --respect-source-config && cat vendor/tiny/src/lib.rs",
}
TOOLS = [pytest.param(it, marks=[pytest.mark.heavy] * (it == "npm")) for it in FETCH]


@pytest.fixture
def requests(host, net):
    """Starts the mirror. Its CA is `outside/ca.pem`, and this is the log of its requests."""
    site, log = host.root / "site", write(host.root / "requests.log")
    for path, content in mirror.packages().items():
        write(site / path, content)
    source = write(host.root / "source/greeting", GREETING).parent
    host.commit_all(source)
    host.git("clone", "-q", "--bare", source, site / "tiny.git")
    host.git("update-server-info", cwd=site / "tiny.git")
    mirror.make_certificates(host.outside)
    identity = [host.outside / name for name in ("server.pem", "server.key")]
    server = net.start(sys.executable, "-I", mirror.__file__, PUBLIC, site, *identity, log)
    assert server.stdout.readline() == "ready\n"
    return log


def configure(host, tool):
    """Sets the tool up for the mirror, as its user would."""
    ca = host.outside / "ca.pem"
    if tool == "curl":
        host.env["CURL_CA_BUNDLE"] = str(ca)
    elif tool == "git":
        host.git("config", "--global", f"http.{URL}.sslCAInfo", ca)
    elif tool == "pip":
        settings = f"[global]\nindex-url = {LOGIN_URL}/simple\ncert = {ca}\n"
        write(host.home / ".config/pip/pip.conf", settings)
    elif tool == "npm":
        settings = f"registry={LOGIN_URL}/npm/\n@work:registry={URL}/scoped/\ncafile={ca}\n"
        write(host.home / ".npmrc", f"{settings}//{NAME}/:_authToken={TOKEN}\n")
    else:
        install_rust(host)
        settings = f"""
            source.crates-io.replace-with = "work"
            http.cainfo = "{ca}"
            [registries.work]
            index = "sparse+{LOGIN_URL}/index/"
            token = "{TOKEN}"
        """
        write(host.home / ".cargo/config.toml", settings)


def targets(result):
    return {it["target"] for it in result.get("blocked", []) if it["access"] == "connect"}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_fetches_from_the_hosts_mirror_only_while_a_rule_allows_it(host, requests, tool):
    configure(host, tool)
    command = f"cd $(mktemp -d) && mkdir app && cd app && {FETCH[tool]}"
    refused = host.call("terminal", *host.allowing("other.example.net"), command=command)
    assert refused["exit_code"] != 0 and targets(refused) == {f"{NAME}:443"}, refused
    assert requests.read_text() == ""
    fetched = host.call("terminal", *host.allowing(NAME), command=command)
    assert GREETING in fetched["output"] and "blocked" not in fetched, fetched
    assert "GET" in requests.read_text() and "authorization" not in requests.read_text().lower()


@pytest.mark.heavy
def test_npm_gives_up_on_a_refused_host_with_more_downloads_than_sockets(host, net, mechanism):
    wanted = {f"part-{number}": "1.0.0" for number in range(40)}
    locked = {
        f"node_modules/{name}": {"version": version, "resolved": f"{URL}/{name}.tgz"}
        for name, version in wanted.items()
    }
    host.write("package.json", json.dumps({"dependencies": wanted}))
    packages = {"": {"dependencies": wanted}, **locked}
    host.write("package-lock.json", json.dumps({"lockfileVersion": 3, "packages": packages}))
    command = f"npm ci --no-audit --fetch-retries 0 --registry {URL}"
    result = host.call("terminal", *host.allowing("other.example.net"), command=command, timeout=50)
    assert result["exit_code"] == 1 and targets(result) == {f"{NAME}:443"}, result


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_fetches_without_namespaces(host, requests, tool):
    configure(host, tool)
    before = sorted(host.home.iterdir())
    run = host.become("docker").sh(FETCH[tool], "--policy", "online")
    assert GREETING in run.stdout, run.stderr
    assert sorted(host.home.iterdir()) == sorted([*before, host.home / ".toolpen"])


def test_cargo_has_somewhere_to_download_to_without_namespaces(host, requests):
    configure(host, "cargo")
    settings = host.home / ".cargo/config.toml"
    text = settings.read_text().replace(LOGIN_URL, URL).replace(str(host.outside), ".")
    host.write(".cargo/config.toml", text)
    host.write("ca.pem", (host.outside / "ca.pem").read_text())
    settings.unlink()
    assert host.sh("echo $CARGO_HOME", "--policy", "online").stdout == "\n"
    run = host.become("docker").sh(FETCH["cargo"], "--policy", "online")
    assert GREETING in run.stdout, run.stderr
    assert not (host.home / ".cargo/registry").exists()


def test_the_mirror_is_trusted_only_through_the_hosts_settings(host, requests):
    flags = host.allowing(NAME)
    assert host.sh(f"curl -fsS http://{NAME}/greeting", *flags).stdout == GREETING
    assert host.sh(FETCH["curl"], *flags).returncode == 60
    assert "certificate" in host.sh(FETCH["git"], *flags).stderr


def test_variables_alone_set_pip_up(host, requests):
    host.env["PIP_INDEX_URL"] = f"{LOGIN_URL}/simple"
    host.env["PIP_CERT"] = str(host.outside / "ca.pem")
    assert GREETING in host.sh(FETCH["pip"], *host.allowing(NAME)).stdout


def test_a_projects_own_settings_still_override_the_users(host, requests):
    configure(host, "cargo")
    host.write(".cargo/config.toml", 'registries.work.index = "sparse+https://other.example.net/"')
    result = host.call("terminal", *host.allowing(NAME), command=FETCH["cargo"])
    assert targets(result) == {"other.example.net:443"}


@pytest.mark.heavy
def test_redis_is_reached_through_host_ports(host, net):
    require("redis-server", "redis-server")
    net.start("redis-server", "--bind", "127.0.0.1", "--save", "", "--dir", host.outside)
    eventually(lambda: "PONG" in net.run("redis-cli", "ping").stdout)
    assert host.sh("redis-cli set from inside").returncode == 1
    assert net.run("redis-cli", "exists", "from").stdout == "0\n"
    flags = host.policy("[network]\nhost_ports = [6379]")
    assert host.sh("redis-cli set from inside", *flags).stdout == "OK\n"
    assert net.run("redis-cli", "get", "from").stdout == "inside\n"
