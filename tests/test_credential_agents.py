"""The makers' SDKs and whole agents, inside a sandbox, with a scripted model behind a route."""

import json

import pytest
from harness import write
from hermes.model import Model
from npm_packages import CLAUDE_CODE, CODEX, installed
from service import SECRET

pytestmark = [pytest.mark.heavy, pytest.mark.parametrize("kind", ["full", "docker"])]

OPENAI = """
const client = new (require("openai"))({ maxRetries: 0 });
client.responses.create({ model: "m", input: "go", stream: true }).then(async (events) => {
  for await (const event of events) if (event.item) console.log(event.item.content[0].text);
});
"""
ANTHROPIC = """
const client = new (require("@anthropic-ai/sdk"))({ maxRetries: 0 });
const stream = client.messages.stream({ model: "m", max_tokens: 9, messages: [] });
stream.finalText().then(console.log);
"""
LOOK = "echo ours > made; cat notes.txt ~/own.txt; env"


def install(host, net, package):
    """Shows the package where a user's own `npm install --global` would put it."""
    modules = host.home / ".npm-global/lib/node_modules"
    modules.mkdir(parents=True)
    assert net.run("mount", "--bind", installed(package), modules).returncode == 0
    return modules


def put_on_path(host, name, program):
    folder = host.home / ".npm-global/bin"
    folder.mkdir()
    (folder / name).symlink_to(program)
    host.env["PATH"] += f":{folder}"


def converse(host, model, own_settings, *command):
    """Runs an agent whose model calls for LOOK, and checks what both could see and change."""
    host.write("notes.txt", "plain-notes\n")
    host.commit_all()
    write(host.home / "own.txt", "private-notes")
    own = [write(host.home / name, "the user's own") for name in own_settings]
    run = host.toolpen(*command)
    assert run.returncode == 0 and "Done." in run.stdout, run.stdout + run.stderr
    told = str(model.requests[-1])
    assert "plain-notes" in told and "toolpen-" in told, told[-2000:]
    assert "private-notes" not in told and SECRET not in told
    assert (host.workspace / "made").read_text() == "ours\n"
    assert [path.read_text() for path in own] == ["the user's own"] * len(own)
    assert [*own[0].parent.iterdir()] == own[:1]


@pytest.mark.parametrize(
    ("package", "script", "policy", "key"),
    [
        pytest.param("openai@6.49.0", OPENAI, "codex", "OPENAI_API_KEY", id="openai"),
        pytest.param(
            "@anthropic-ai/sdk@1.25.0",
            ANTHROPIC,
            "claude-code",
            "ANTHROPIC_API_KEY",
            id="anthropic",
        ),
    ],
)
def test_an_sdk_streams_through_a_route(host, net, service, kind, package, script, policy, key):
    Model(net, [])
    host.env |= {"NODE_PATH": str(install(host, net, package)), key: SECRET}
    run = host.become(kind).toolpen("--policy", policy, "run", "--", "node", "-e", script)
    assert run.stdout == "Done.\n", run.stderr


def test_codex_works_inside_at_the_first_try(host, net, service, kind):
    put_on_path(host, "codex", install(host, net, CODEX) / "@openai/codex/bin/codex.js")
    model = Model(net, [("exec", f"text(await tools.exec_command({json.dumps({'cmd': LOOK})}))")])
    host.become(kind).env["OPENAI_API_KEY"] = SECRET
    command = ["--policy", "codex", "run", "--", "codex", "exec", "go"]
    converse(host, model, [".codex/config.toml"], *command)


def test_claude_code_works_inside_at_the_first_try(host, net, service, kind):
    program = next(installed(CLAUDE_CODE).glob("@anthropic-ai/claude-code-linux-*/claude"))
    modules = install(host, net, CLAUDE_CODE)
    put_on_path(host, "claude", modules / program.relative_to(installed(CLAUDE_CODE)))
    model = Model(net, [("Bash", {"command": LOOK})])
    host.become(kind).env["ANTHROPIC_API_KEY"] = SECRET
    command = [
        "--policy",
        "claude-code",
        "run",
        "--",
        "claude",
        "-p",
        "go",
        "--allowedTools",
        "Bash",
    ]
    converse(host, model, [".claude/settings.json", ".claude.json"], *command)


def test_codexs_own_sandbox_is_explained_with_its_flag(host, net, kind):
    put_on_path(host, "codex", install(host, net, CODEX) / "@openai/codex/bin/codex.js")
    host.become(kind).env["OPENAI_API_KEY"] = SECRET
    command = "codex sandbox -c sandbox_mode=read-only -- true"
    result = host.call("terminal", "--policy", "codex", command=command)
    assert "`--sandbox danger-full-access`" in str(result.get("blocked")), result
    assert "`--sandbox danger-full-access`" in host.sh(command, "--policy", "codex").stderr


def test_an_older_npm_finds_its_downloads_through_a_route(host, net, service, kind):
    put_on_path(host, "npm-10", install(host, net, "npm@10.9.2") / "npm/bin/npm-cli.js")
    host.write(".npmrc", "registry=https://files.example.com/npm/")
    flags = host.routing("https://files.example.com", '[filesystem]\nread = ["~/.npm-global"]')
    script = "npm-10 install --no-audit --no-update-notifier --fetch-retries 0 tiny"
    run = host.become(kind).sh(script, *flags)
    assert run.returncode == 0, run.stderr
    assert "https://files.example.com/npm/" in (host.workspace / "package-lock.json").read_text()
