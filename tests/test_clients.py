"""The set-ups in docs/clients.md start toolpen, and leave a real client only confined tools."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, Client, write
from hermes.model import URL, Model
from hermes.snippets import finish, snippets, start_client
from npm_packages import CLAUDE_CODE, CODEX, installed

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest brings it.

TOOLS = {"terminal", "process", "execute_code", "todo"}
TOOLS |= {"read_file", "write_file", "patch", "search_files"}
SECRET = "made-up-4417"
READ_BOTH = "cat notes.txt .env"
CODEX_MODEL = f"""
[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
env_key = "MODEL_KEY"
"""


@pytest.fixture
def project(host):
    host.write("notes.txt", "plain-notes\n")
    host.commit_all()
    host.write(".env", f"TOKEN={SECRET}\n")


def server_in_yaml(text):
    """Just enough of YAML. In test_hermes_plugin.py, Hermes itself reads this snippet."""
    pattern = r"mcp_servers:\n  toolpen:\n    command: (.+)\n    args: (.+)"
    command, args = map(json.loads, re.match(pattern, text).groups())
    return {"mcp_servers": {"toolpen": {"command": command, "args": args}}}


CLIENTS = pytest.mark.parametrize(
    ("name", "heading", "parse", "key"),
    [
        ("hermes", "Hermes Agent over MCP", server_in_yaml, "mcp_servers"),
        ("claude-code", "Claude Code", json.loads, "mcpServers"),
        ("codex", "Codex", tomllib.loads, "mcp_servers"),
        ("cursor", "Cursor", json.loads, "mcpServers"),
    ],
)


@CLIENTS
def test_init_passes_its_flags_on_with_full_paths(host, name, heading, parse, key):
    policy = write(host.workspace / 'my "own" pölicy.toml', 'version = 1\nextends = "read-only"\n')
    printed = host.toolpen("init", name, "--policy", policy.name, "--no-checkpoints").stdout
    assert parse(printed)[key]["toolpen"]["args"][-2:] == [f"--policy={policy}", "--no-checkpoints"]
    refused = host.toolpen("init", name, "--policy", "missing.toml")
    assert (refused.returncode, refused.stdout) == (2, "") and "missing.toml" in refused.stderr


@CLIENTS
def test_each_snippet_is_inits_and_starts_a_confined_server(
    host, project, name, heading, parse, key
):
    printed = host.toolpen("init", name).stdout
    server = parse(printed)[key]["toolpen"]
    assert Path(server["command"]).samefile(BINARY)
    assert printed.replace(server["command"], "toolpen") == snippets(heading)[0]
    args = [arg.replace("${workspaceFolder}", str(host.workspace)) for arg in server["args"]]
    client = Client(host.popen(*args, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    host.on_close(client.close)
    assert {tool["name"] for tool in client.initialize().request("tools/list")["tools"]} == TOOLS
    result = str(client.request("tools/call", name="terminal", arguments={"command": READ_BOTH}))
    assert "plain-notes" in result and SECRET not in result


def test_cursors_other_snippets_are_json():
    _, permissions, hooks = map(json.loads, snippets("Cursor"))
    assert permissions["permissions"]["deny"] and hooks["hooks"]["preToolUse"]


@pytest.mark.heavy
def test_real_claude_code_has_only_toolpens_tools(host, net, project):
    modules = installed(CLAUDE_CODE)
    program = next(modules.glob("@anthropic-ai/claude-code-linux-*/claude"))
    settings, command = snippets("Claude Code")
    write(host.home / ".claude/toolpen.json", settings)
    model = Model(net, [None, ("mcp__toolpen__terminal", {"command": READ_BOTH})])
    env = {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": "made-up"}
    env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    for line in ("claude", command.strip()):
        script = f"{line.replace('claude', str(program), 1)} -p go"
        finish(start_client(net, "bash", "-c", script, **env))

    plain, confined, answered = model.requests
    assert {"Bash", "Read", "Write"} <= {tool["name"] for tool in plain["tools"]}
    offered = {tool["name"] for tool in confined["tools"]} - {"DeferredToolPlaceholder"}
    assert offered == {f"mcp__toolpen__{tool}" for tool in TOOLS}
    assert "plain-notes" in str(answered) and SECRET not in str(answered)


@pytest.mark.heavy
def test_real_codex_has_toolpens_tools_and_no_shell_or_writes_of_its_own(host, net, project):
    program = installed(CODEX) / ".bin/codex"
    patch = "*** Begin Patch\n*** Add File: mark\n+x\n*** End Patch"
    scripts = [
        "text(ALL_TOOLS.map(tool => tool.name).join(' '))",
        f"text(await tools.mcp__toolpen__terminal({{command: '{READ_BOTH}; touch ours'}}))",
        f"text(await tools.apply_patch({json.dumps(patch)}))",
    ]
    model = Model(net, [("exec", scripts[0]), None, *(("exec", script) for script in scripts)])
    node = Path(shutil.which("node")).resolve()
    for settings in ("", snippets("Codex")[0]):
        text = f'model_provider = "scripted"\n{settings}{CODEX_MODEL}'
        write(host.home / ".codex/config.toml", text)
        finish(start_client(net, node, program, "exec", "go", MODEL_KEY="made-up"))

    def outputs(request):
        return [item["output"] for item in request["input"] if "output" in item]

    (plain,), (listed, read, patched) = outputs(model.requests[1]), outputs(model.requests[-1])
    own = {"exec_command", "write_stdin", "view_image"}
    assert own <= set(plain[-1]["text"].split())
    offered = set(listed[-1]["text"].split())
    assert {f"mcp__toolpen__{tool}" for tool in TOOLS} <= offered and not own & offered
    assert "plain-notes" in str(read) and SECRET not in str(read)
    assert (host.workspace / "ours").exists()
    assert "read-only" in str(patched) and not (host.workspace / "mark").exists()
