"""A host with neither namespaces nor a broker keeps what Landlock can, and names the rest."""

import socket
from pathlib import Path

import pytest
from harness import write
from test_hosts import ABIS, SECRET, grant, python


@pytest.fixture
def lesser(host):
    return host.become("landlock-only")


@pytest.fixture(params=ABIS)
def abi(request, lesser):
    lesser.env["TOOLPEN_LANDLOCK_ABI"] = str(request.param)
    return request.param


def test_commands_have_sockets_of_their_own(host, abi):
    pair = "a, b = socket.socketpair(); a.send(b'x'); print(b.recv(1))"
    assert python(host, pair).stdout == "b'x'\n"
    named = (
        "path = os.environ['TMPDIR'] + '/s'; server = socket.socket(socket.AF_UNIX)\n"
        "server.bind(path); server.listen(); socket.socket(socket.AF_UNIX).connect(path)"
    )
    assert (python(host, named).returncode == 0) == (abi >= 9)


def test_a_granted_socket_works_or_is_said_not_to(host, abi):
    path = str(host.outside / "agent")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        server.listen()
        code = f"socket.socket(socket.AF_UNIX).connect({path!r})"
        run = python(host, code, *grant(host, write=path))
    assert (run.returncode == 0) == ("has no effect" not in run.stderr) == (abi >= 9)


def test_the_temporary_folder_is_private_and_is_removed(lesser):
    first, second = lesser.session(), lesser.session()
    made = first.terminal('cd "$TMPDIR" && mkfifo pipe && echo x > "$XDG_CACHE_HOME/a" > a && pwd')
    tmp = Path(made["output"].strip())
    assert first.terminal(f"cat {tmp}/a")["exit_code"] == 0
    assert second.terminal(f"cat {tmp}/a")["exit_code"] == 1
    assert second.call("read_file", path=f"{tmp}/a")["error"]
    assert first.terminal("touch ~/a")["exit_code"] == 1
    first.close()
    assert not tmp.parent.exists()


@pytest.mark.parametrize(
    "rule", ["deny = ['$WORKSPACE/private']", "deny = ['**/*.db']", "protect = ['$WORKSPACE']"]
)
def test_a_users_rule_inside_a_grant_stops_the_start(host, rule):
    flags = host.policy(f"[filesystem]\n{rule}")
    assert host.sh("true", *flags).returncode == 0
    run = host.become("landlock-only").sh("touch mark", *flags)
    assert run.returncode == 125 and "policy.toml:4" in run.stderr
    assert not (host.workspace / "mark").exists()


def test_a_users_rule_that_the_grants_already_keep_is_accepted(lesser):
    assert lesser.sh("true", *grant(lesser, deny=lesser.outside, protect="/usr")).returncode == 0


def test_a_policy_that_commands_could_change_is_named(lesser):
    run = lesser.sh("true", *lesser.policy("", name="workspace/policy.toml"))
    assert f'commands can change "{lesser.workspace}/policy.toml"' in run.stderr


def test_closing_a_folder_does_not_get_its_secret_granted(lesser):
    write(lesser.home / ".config/gh/hosts.yml", SECRET)
    (lesser.home / ".config").chmod(0)
    run = lesser.sh("chmod 700 ~/.config && cat ~/.config/gh/hosts.yml", *grant(lesser, read="~"))
    assert run.stdout == "" and "hosts.yml: Permission denied" in run.stderr
