"""A remedy leads to the fix, says what it opens, and is cheap to read."""

import re
import socket
import subprocess

import pytest
from harness import eventually, write
from test_blocked import blocks, following

pytestmark = pytest.mark.usefixtures("mechanism")

GREET = "#!/bin/sh\necho hello\n"


def offers(result):
    entries = result.get("blocked", [])
    return [line for it in entries for line in re.findall(r"`(\w+ = .*?)`", it["remedy"])]


def test_a_read_only_toolchain_is_offered_whole_and_as_a_cache(host):
    for shard in ("ab", "cd"):
        write(host.home / f".nvm/.cache/{shard}/old")
    command = "touch ~/.nvm/.cache/{ab,cd}/new"
    result = host.call("terminal", command=command)
    assert offers(result) == ['cache = ["~/.nvm"]']
    assert host.call("terminal", *following(host, result), command=command)["exit_code"] == 0
    assert not (host.home / ".nvm/.cache/ab/new").exists()


@pytest.mark.parametrize(
    ("command", "offer"),
    [
        ("cat ~/.cache/tool/v2/ab/file", 'cache = ["~/.cache/tool"]'),
        ("cat ~/.local/share/tool/lib/file", 'read = ["~/.local/share/tool"]'),
        ("cat ~/.config/tool/file", 'read = ["~/.config/tool/file"]'),
        ("touch /srv/build-cache/v2/ab/file", 'cache = ["/srv/build-cache"]'),
        ("touch /srv/objects/ab/.tmpX1y2/file", 'write = ["/srv/objects"]'),
        ("touch /srv/reports/file", 'write = ["/srv/reports"]'),
    ],
)
def test_the_store_is_named_and_not_a_shard(host, command, offer):
    assert offers(host.call("terminal", command=command)) == [offer]


def test_a_remedy_says_what_else_it_opens(host):
    host.env["PATH"] += f":{host.outside}/bin"
    pen = host.session()
    for tool, path, caution in [
        ("write_file", f"{host.outside}/bin/x", "on PATH"),
        ("read_file", "~/.cargo/config.toml", "any token"),
        ("read_file", "~/.netrc", "every secret"),
        ("write_file", f"{host.outside}/data/x", ""),
    ]:
        content = {"content": ""} if tool == "write_file" else {}
        said = pen.call(tool, path=path, **content)["denied"]["remedy"].partition("; that ")[2]
        assert caution in said and bool(said) == bool(caution)


def test_a_program_that_is_not_installed_gets_no_guess(host):
    write(host.outside / "other", GREET).chmod(0o755)
    host.env["PATH"] += f":{host.outside}"
    pen = host.session()
    assert blocks(pen.terminal("greet")) == []
    assert blocks(pen.terminal("env other")) == [("read", str(host.outside))]


@pytest.mark.parametrize("command", ["greet", "~/.local/bin/greet", "wrapped"])
def test_a_link_or_an_interpreter_that_leads_out_of_the_grants(host, command):
    program = write(host.home / ".local/share/greet/bin/greet", GREET)
    wrapper = write(host.home / ".local/bin/wrapped", f"#!{program}\n")
    for file in (program, wrapper):
        file.chmod(0o755)
    (host.home / ".local/bin/greet").symlink_to(program)
    host.env["PATH"] += f":{host.home}/.local/bin"
    result = host.call("terminal", command=command)
    assert offers(result) == ['read = ["~/.local/share/greet"]'], result
    assert host.call("terminal", *following(host, result), command=command)["output"] == "hello"


def test_a_32_bit_program_is_told_why_it_was_ended(host):
    host.write("old.s", ".globl _start\n_start: mov $1, %eax\nxor %ebx, %ebx\nint $0x80\n")
    # The old way into the kernel is what marks such a program, and it needs no 32-bit libraries.
    build = "cc -nostdlib -static old.s -o old && ./old"
    subprocess.run(build, shell=True, cwd=host.workspace, check=True)
    assert blocks(host.call("terminal", command="./old")) == [("run", "./old")]
    assert "32-bit" in host.toolpen("run", "--", "./old").stderr


def test_a_port_where_only_the_host_listens_is_offered(host):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        port, closed = server.getsockname()[1], idle.getsockname()[1]
        client = "python3 -c \"import socket; socket.create_connection(('127.0.0.1', {}))\""
        pen = host.session()
        assert offers(pen.terminal(client.format(port))) == [f"host_ports = [{port}]"]
        assert offers(pen.terminal(client.format(closed))) == []
        followed = host.policy(f"[network]\nhost_ports = [{port}]")
        assert host.call("terminal", *followed, command=client.format(port))["exit_code"] == 0


def test_a_remedy_is_said_once_and_logged_each_time(host):
    pen = host.session()
    first, second = (pen.terminal("cat /srv/a")["blocked"] for _ in range(2))
    assert second == [first[0] | {"rule": "as before", "remedy": "as before"}]
    assert pen.terminal("cat /srv/b")["blocked"][0]["remedy"] != "as before"
    refused = pen.call("read_file", path="/srv/a")
    assert refused["denied"] == first[0] and "/srv/a" in refused["error"]
    assert "can add" not in refused["error"]
    pen.close()
    assert "as before" not in max((host.home / ".toolpen/audit").glob("*.jsonl")).read_text()


def test_what_the_user_should_review_reaches_the_user(host):
    host.commit_all()
    with open(host.root / "stderr", "w") as stderr:
        pen = host.session(stderr=stderr)
    assert ".mcp.json" in pen.terminal("echo {} > .mcp.json")["_warning"]
    [message] = eventually(lambda: pen.unsolicited)
    assert message["params"]["level"] == "warning"
    pen.close()
    log = max((host.home / ".toolpen/audit").glob("*.jsonl")).read_text()
    text = message["params"]["data"]["text"]
    assert ".mcp.json" in text and text in (host.root / "stderr").read_text()
    assert text.rsplit('"', 1)[1] in log


def test_a_write_to_the_users_git_settings_says_what_it_would_open(host):
    host.commit_all()
    (blocked,) = host.call("terminal", command="git config --global user.name A")["blocked"]
    assert "programs that the user's git runs" in blocked["remedy"]
