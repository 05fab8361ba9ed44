"""Policy files that are wrong, or saved oddly, and the words of a refusal."""

import re

import pytest
from harness import write

HEAD = 'version = 1\nextends = "workspace"\n'


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (HEAD + '[filesystem]\ndeny = ["$WORKSPCE/keys"]', 4, "$WORKSPACE"),
        (HEAD + '[filesystem]\ndeny = [\n"a",\n"~keys"]', 6, "~/keys"),
        (HEAD + '[filesystem]\ndeny = ["a[b"]', 4, "not a valid glob"),
        (HEAD + '[filesystem]\ndeny = ["!a"]', 4, "except"),
        (HEAD + '[filesystem]\nread = ["/opt/*"]', 4, "name the folder"),
        (HEAD + '[filesystem]\nread = "/opt"', 4, "expected a sequence"),
        (HEAD + "[filesystem]\nraed = []", 4, "`read`"),
        (HEAD + "[filesystem\n", 3, "TOML"),
        (HEAD + '[tools]\ndeny = ["termnal"]', 4, "terminal"),
        (HEAD + '[env]\npass = ["A=1"]', 4, "`set`"),
        (HEAD + '[network]\nallow = ["example.com"]', 4, "no effect"),
        (HEAD + "[network]\nhost_ports = [0]", 4, "not a port"),
        (HEAD + '[limits]\nmemory = "lots"', 4, "4GiB"),
        (HEAD + "[limits]\nprocesses = 0", 4, "from 8"),
        (HEAD + '[sandbox]\noptional = ["masks"]', 4, "secret-masks"),
        ('version = 1\nextends = "p.toml"', 2, "leads back"),
        ('version = 1\nextends = "worksapce"', 2, "read-only, workspace"),
        ("version = 2\n[future]", 1, "version = 1"),
        ("```toml\n" + HEAD + "```", 1, "Markdown fence"),
        ("version =\u00a01", 1, "no-break"),
        ('version = "1"', 1, "not a plain number"),
        (HEAD + '[[accept]]\nfinding = "socket"', 3, "`reason`; add it"),
        ("", 1, "version = 1"),
    ],
)
def test_a_broken_policy_names_file_line_and_remedy(host, text, line, words):
    flags = ["--policy", write(host.root / "p.toml", text)]
    run, call = host.sh("touch mark", *flags), host.toolpen(*flags, "call", "terminal")
    assert (run.returncode, call.returncode) == (125, 2)
    assert f"p.toml:{line}: " in run.stderr and words in run.stderr
    assert not (host.workspace / "mark").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_policy_loads_however_it_was_saved(host, encoding):
    host.write("café", "x")
    text = (HEAD + '[filesystem]\ndeny = ["café"]').replace("\n", "\r\n")
    policy = write(host.root / "p.toml", text.encode(encoding))
    assert "p.toml:4" in host.call("read_file", "--policy", policy, path="café")["denied"]["rule"]


@pytest.mark.parametrize(
    ("tool", "path"),
    [
        ("read_file", "../outside/a"),
        ("read_file", ".env"),
        ("read_file", "~/.aws/config"),
        ("write_file", ".git/config"),
        ("write_file", "../outside/new"),
    ],
)
def test_the_line_in_a_refusal_allows_the_call(host, tool, path):
    for name in ["outside/a", "workspace/.env", "home/.aws/config", "workspace/.git/config"]:
        write(host.root / name, "x")
    refused = host.call(tool, path=path, content="y")
    assert refused["denied"]["target"] in refused["error"]
    assert refused["denied"]["rule"] in refused["error"]
    lines = "\n".join(re.findall("`(.*?)`", refused["denied"]["remedy"]))
    assert "error" not in host.call(
        tool, *host.policy(f"[filesystem]\n{lines}"), path=path, content="y"
    )


def test_a_denied_tool_is_neither_listed_nor_run(host, backend):
    pen = host.session(*host.policy('[tools]\ndeny = ["terminal"]'))
    assert "terminal" not in [tool["name"] for tool in pen.request("tools/list")["tools"]]
    assert "policy.toml:4" in pen.terminal("touch mark")["denied"]["rule"]
    assert not (host.workspace / "mark").exists()


def test_variables_are_set(host, backend):
    assert host.sh("echo $CI", *host.policy('[env]\nset = { CI = "1" }')).stdout == "1\n"


def test_a_link_in_the_workspace_cannot_widen_a_rule(host):
    key = write(host.home / ".ssh/key", "x")
    (host.workspace / "out").symlink_to(host.home)
    (host.workspace / ".env.test").symlink_to(key)
    granted = host.sh("true", *host.policy('[filesystem]\nwrite = ["$WORKSPACE/out"]'))
    assert granted.returncode == 125 and "leads through the link" in granted.stderr
    lifted = host.policy('[filesystem]\nread = ["~"]\nexcept = [".env.test"]')
    assert "denied" in host.call("read_file", *lifted, path=str(key))


def test_a_write_grant_that_does_not_exist_stops_the_start(host):
    run = host.sh("true", *host.policy('[filesystem]\nwrite = ["~/scratch"]'))
    assert run.returncode == 125 and "policy.toml:4" in run.stderr and "create" in run.stderr


def test_a_read_grant_that_does_not_exist_is_warned_of(host):
    run = host.sh("true", *host.policy('[filesystem]\nread = ["~/dtaa"]'))
    assert run.returncode == 0 and "policy.toml:4) grants nothing" in run.stderr


def test_local_says_that_it_confines_nothing_and_refuses_read_only(host):
    assert "confines nothing" in host.sh("true", "--backend", "local").stderr
    run = host.sh("touch mark", "--backend", "local", "--policy", "read-only")
    assert run.returncode == 125 and "read-only" in run.stderr
