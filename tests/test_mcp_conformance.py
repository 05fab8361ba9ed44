"""The protocol's conformance suite, in the scenarios that apply to any server."""

import json
import subprocess

import mcp_scenes as scenes
import pytest
from gateway import Gateway
from harness import DEADLINE

pytestmark = pytest.mark.heavy

IN_BOTH = [
    "completion-complete",
    "dns-rebinding-protection",
    "prompts-list",
    "resources-list",
    "server-sse-multiple-streams",
    "tools-list",
]
SCENARIOS = {
    "2025-11-25": ["logging-set-level", "ping", "server-initialize", "server-session-lifecycle"],
    "2026-07-28": [
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
        "server-stateless",
    ],
}
# These two checks of `server-stateless` call the fixture tool `test_missing_capability`.
NEED_A_FIXTURE = {
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
}


@pytest.fixture
def url(host):
    gateway = Gateway(host)
    command = [
        scenes.NODE,
        scenes.NODE_SCRIPTS / "with-token.mjs",
        str(gateway.port),
        gateway.token,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as relay:
        try:
            yield f"http://127.0.0.1:{int(relay.stdout.readline())}/mcp"
        finally:
            relay.kill()


@pytest.mark.parametrize(
    ("revision", "scenario"),
    [(revision, name) for revision, own in SCENARIOS.items() for name in IN_BOTH + own],
)
def test_the_server_conforms(host, url, revision, scenario):
    suite = scenes.npm_packages() / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
    command = [scenes.NODE, "--import", scenes.NODE_SCRIPTS / "older-node.mjs", suite, "server"]
    command += ["--url", url, "--scenario", scenario, "--spec-version", revision]
    command += ["--output-dir", host.outside]
    run = subprocess.run(command, env=host.env, capture_output=True, text=True, timeout=DEADLINE)
    reports = list(host.outside.glob("*/checks.json"))
    assert len(reports) == 1, run.stderr[-2000:]
    checks = [it for it in json.loads(reports[0].read_text()) if it["id"] not in NEED_A_FIXTURE]
    assert not (bad := [it for it in checks if it["status"] in ("FAILURE", "WARNING")]), str(bad)
    assert any(it["status"] == "SUCCESS" for it in checks)
