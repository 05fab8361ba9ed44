"""Profiles, entries, and `toolpen status`."""

import json

import pytest
from harness import write
from routes import SECRET, leaks

HERMES_CONFIG = """\
model: some/model
terminal:
  backend: local
  cwd: .
  timeout: 77
  docker_volumes: []
  container_memory: 5120
agent: &shared
  max_turns: 90
  ratio: .inf
delegation:
  <<: *shared
channels:
  1234: {prompt: "be brief", on: yes}
"""


def configure(host, text, profile=""):
    folder = host.home / ".toolpen" / (f"profiles/{profile}" if profile else "")
    return write(folder / "config.yaml", text)


def status(host, *flags, **options):
    run = host.toolpen("status", "--json", *flags, **options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_with_no_file_the_defaults_are_the_sandbox_and_the_workspace_policy(host):
    settings = status(host)
    assert settings["backend"] == {"value": "sandbox", "source": "default"}
    assert settings["policy"] == {"value": "workspace", "source": "default"}
    assert settings["cwd"]["value"] == settings["workspace"]["value"] == str(host.workspace)
    assert settings["notes"] == [] and not (host.home / ".toolpen").exists()


def test_each_profile_has_its_own_backend_policy_and_timeout(host):
    write(host.outside / "a", SECRET)
    configure(host, "terminal:\n  backend: local\n  timeout: 1\n", "open")
    config = configure(host, "terminal:\n  policy: p.toml\n", "strict")
    write(config.with_name("p.toml"), 'version = 1\nextends = "read-only"')
    assert leaks(host.call("terminal", "-p", "open", command="cat ../outside/a"))
    assert host.call("terminal", "-p", "open", command="sleep 50")["exit_code"] == 124
    assert host.sh("cat ../outside/a || touch mark", "-p", "strict").returncode == 1
    assert status(host, "-p", "open", "--backend", "sandbox")["backend"]["source"] == "--backend"


def test_a_scripts_timeout_and_the_output_cap_come_from_the_profile(host, backend):
    configure(host, "code_execution:\n  timeout: 1\ntool_output:\n  max_bytes: 1000\n")
    result = host.call("execute_code", code="import time; print('so far'); time.sleep(50)")
    assert result["status"] == "timeout" and result["output"].startswith("so far")
    assert len(host.call("terminal", command="seq 9999")["output"]) <= 1000


def test_create_use_and_list(host):
    assert host.toolpen("profile", "create", "work").returncode == 0
    assert host.toolpen("profile", "use", "work").returncode == 0
    listed = json.loads(host.toolpen("profile", "list", "--json").stdout)
    assert [it["name"] for it in listed["profiles"]] == ["default", "work"]
    assert listed["active"] == status(host)["profile"]["value"] == "work"
    assert "active_profile" in status(host)["profile"]["source"]
    assert host.sh("true").returncode == 0
    for words in ["create work", "create ../x", "create default", "use gone"]:
        assert host.toolpen("profile", *words.split()).returncode == 2
    host.toolpen("profile", "use", "default")
    assert status(host)["profile"]["value"] == "default"


def test_the_home_is_the_flag_then_ours_then_hermes(host):
    (host.root / "h/profiles/w").mkdir(parents=True)
    host.env["HERMES_HOME"] = str(host.root / "h/profiles/w")
    assert status(host)["profile"] == {"value": "w", "source": "HERMES_HOME"}
    host.env["TOOLPEN_HOME"] = str(host.root / "t")
    assert status(host)["home"] == {"value": str(host.root / "t"), "source": "TOOLPEN_HOME"}
    assert status(host, "--home", "~/f")["home"]["value"] == str(host.home / "f")


@pytest.mark.parametrize("route", ["variable", "flag"])
def test_a_hermes_home_opens_as_it_is_and_stays_sandboxed(host, route):
    config = write(host.root / "hermes/config.yaml", HERMES_CONFIG)
    if route == "variable":
        host.env["HERMES_HOME"] = str(config.parent)
        assert status(host, "--home", config.parent)["backend"]["value"] == "sandbox"
    else:
        config.write_text(HERMES_CONFIG + "_config_version: 33\n")
        host.flags += ["--home", str(config.parent)]
    settings = status(host)
    assert (settings["backend"]["value"], settings["timeout"]["value"]) == ("sandbox", 77)
    config.write_text(config.read_text() + "toolpen:\n  backend: local\n  timeout: 5\n")
    settings = status(host)
    assert (settings["backend"]["value"], settings["timeout"]["value"]) == ("local", 5)


def test_a_profile_inside_the_workspace_is_protected(host, mechanism):
    config = host.write("data/config.yaml", "terminal:\n  timeout: 9\n")
    host.write("data/auth.json", SECRET)
    pen = host.session("--home", "data")
    assert "denied" in pen.call("write_file", path="data/SOUL.md", content="x")
    assert not leaks(pen.terminal("cat data/*; echo x > data/config.yaml; mv data old"))
    assert config.read_text() == "terminal:\n  timeout: 9\n"


def test_a_workspace_inside_the_profile_is_writable(host):
    folder = write(host.home / ".hermes/profiles/w/workspace/a").parent
    assert host.sh("touch b", cwd=folder).returncode == 0


def test_a_relative_cwd_is_resolved_once(host, backend):
    host.write("app/app/x")
    config = configure(host, "terminal:\n  cwd: app\n")
    pen = host.session()
    assert [pen.terminal("pwd")["output"] for _ in range(2)] == [str(host.workspace / "app")] * 2
    cwd = status(host)["cwd"]
    assert cwd == {"value": str(host.workspace / "app"), "source": f"{config}:2 (terminal.cwd)"}


def test_the_tilde_is_never_the_profile(host, backend):
    write(host.home / ".toolpen/profiles/work/home/note.txt", "the profile's")
    write(host.home / "note.txt", "mine")
    pen = host.session("-p", "work", *host.policy('[filesystem]\nread = ["~/note.txt"]'))
    assert pen.terminal("cat ~/note.txt")["output"] == "mine"
    assert pen.call("read_file", path="~/note.txt")["content"] == "1|mine"


@pytest.mark.parametrize(
    ("flags", "tools", "context"),
    [
        ("--entry cli", "two", "one"),
        ("--entry gateway", "two", "two"),
        ("--entry cron", "two", None),
        ("--entry cron --workdir ../three", "three", "three"),
        ("--entry gateway --cwd ../three", "three", "three"),
    ],
)
def test_the_entry_decides_where_the_context_comes_from(host, flags, tools, context):
    names = ["one", "two", "three"]
    for name in names:
        host.commit_all(cwd=write(host.root / name / "AGENTS.md", name.upper()).parent)
    configure(host, f"terminal:\n  cwd: {host.root / 'two'}\n")
    launch = {"cwd": host.root / "one"}
    text = host.toolpen("context", *flags.split(), **launch).stdout
    assert [name for name in names if name.upper() in text] == [context] * bool(context)
    assert host.sh("pwd", *flags.split(), **launch).stdout == f"{host.root / tools}\n"
    said = host.toolpen("status", *flags.split(), **launch).stdout
    assert ("but the project context comes from" in said) == (context not in (tools, None))


def test_status_and_context_work_from_home(host):
    write(host.home / ".toolpen/SOUL.md", "SOUL")
    assert "no session would start" in status(host, cwd=host.home)["notes"][0]
    assert "SOUL" in host.toolpen("context", cwd=host.home).stdout


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("terminal:\n  cwd: [a\n  b: c: d", 3, "YAML"),
        ("terminal:\n\tbackend: local", 2, "spaces"),
        ("a: 1\nterminal:\n  backend: docker", 3, "sandbox or local"),
        ("terminal:\n  cwd: gone", 2, "create it"),
        ("terminal:\n  workspace: gone", 2, "create it"),
        ("terminal:\n  policy: gone.toml", 2, "read-only"),
        ("terminal:\n  policy: [a]", 2, "just one"),
        ("terminal:\n  timeout: 5m", 2, "whole number"),
        ("terminal: local", 1, "section"),
        ("toolpen:\n  polcy: read-only", 2, "policy"),
        ("toolpen:\npolicy: read-only", 2, "indent"),
        ("toolpn:\n  policy: read-only", 2, "`toolpen:`"),
        ("toolpen:\n  policy: read-only\nToolpen:\n  timeout: 5", 2, "again on line 4"),
        ("toolpen:\n  policy: read-only\n  policy: online", 2, "again on line 3"),
        ("terminal:\n  policy: read-only\nterminal:\n  cwd: .\n_config_version: 1", 2, "line 4"),
        ("toolpen:\n  version: 2", 2, "upgrade"),
        ("just words", 1, "key: value"),
    ],
)
def test_a_broken_config_stops_the_start(host, text, line, words):
    config = configure(host, text)
    run = host.sh("touch mark")
    assert (run.returncode, host.toolpen("status").returncode) == (125, 2)
    assert f"{config}:{line}" in run.stderr and words in run.stderr
    assert not (host.workspace / "mark").exists()


def test_of_hermes_own_repeated_keys_the_last_wins_as_in_hermes(host):
    configure(host, "_config_version: 1\na: 1\na: 2\nterminal:\n  timeout: 5\n  timeout: 6")
    assert status(host)["timeout"]["value"] == 6


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_config_loads_however_it_was_saved(host, encoding):
    host.write("café/x")
    configure(host, "Terminal:\r\n  Backend: Local\r\n  CWD: café".encode(encoding))
    settings = status(host)
    assert (settings["backend"]["value"], settings["cwd"]["value"][-4:]) == ("local", "café")


def test_an_unknown_profile_lists_the_known_ones(host):
    configure(host, "", "work")
    write(host.home / ".toolpen/active_profile", "gone\r\n")
    for flags, source in [(["-p", "wrok"], "--profile"), ([], "active_profile:1")]:
        run = host.toolpen("status", *flags)
        assert run.returncode == 2 and source in run.stderr and "default, work" in run.stderr
    assert host.toolpen("profile", "use", "work").returncode == 0


def test_workdir_belongs_to_cron(host):
    run = host.toolpen("status", "--workdir", ".")
    assert run.returncode == 2 and "--entry cron" in run.stderr
