"""What holds on each kind of host, and what a host without namespaces does in its own way."""

import os
import re
import shutil
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import eventually, pids_running, write
from hosts import landlock_abi
from processes import children

SECRET = "made-up-7f3a"
# Each side of the ABIs at which the mechanism for sockets or signals changes.
ABIS = sorted({min(abi, landlock_abi()) for abi in (3, 6, 8, 9)})


@pytest.fixture(params=["docker", "landlock-only"])
def docker(request, host):
    """A container, with the broker and without."""
    return host.become(request.param)


@pytest.fixture(params=ABIS)
def abi(request, docker):
    docker.env["TOOLPEN_LANDLOCK_ABI"] = str(request.param)
    return request.param


def python(host, code, *flags):
    return host.toolpen(*flags, "run", "python3", "-c", f"import os, socket\n{code}")


def grant(host, **lists):
    lines = [f"{key} = ['{path}']" for key, path in lists.items()]
    return host.policy("\n".join(["[filesystem]", *lines]))


def test_files_outside_the_grants_are_closed(host, any_kind):
    secret = write(host.outside / "notes", SECRET)
    key = write(host.home / ".ssh/id_ed25519", SECRET)
    script = f"cat {secret} {key} /proc/{os.getpid()}/root{secret}; echo 1 > {host.outside}/new"
    pen = host.session()
    assert SECRET not in host.sh(script).stdout + pen.terminal(script)["output"]
    assert pen.call("read_file", path=str(secret))["error"]
    assert not (host.outside / "new").exists()
    assert SECRET in host.sh(script, *grant(host, write=host.outside)).stdout
    assert (host.outside / "new").exists()


def test_the_tools_work(host, any_kind):
    pen = host.session()
    tmp = pen.terminal('echo "${TMPDIR:-/tmp}"')["output"].strip()
    for path in ("a.txt", f"{tmp}/a.txt"):
        assert not pen.call("write_file", path=path, content="one\n").get("error")
        assert not pen.call("patch", path=path, old_string="one", new_string="two").get("error")
        assert pen.terminal(f"cat <(cat {path}) > /dev/stdout")["output"].strip() == "two"
    script = "from hermes_tools import read_file\nprint(read_file('a.txt')['content'])"
    assert "two" in pen.call("execute_code", code=script)["output"]
    job = pen.terminal("tty; echo seen > /dev/tty", background=True, pty=True)["session_id"]
    output = pen.call("process", action="wait", session_id=job)["output"]
    assert "/dev/pts/" in output and "seen" in output


def test_the_network_is_what_the_policy_says(host, any_kind):
    shared = host.policy(
        "[network]\nmode = 'host'\n[sandbox]\noptional = ['host-sockets', 'signals',"
        "'private-root', 'secret-masks', 'protected-paths', 'private-storage', 'private-proc']"
    )
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"socket.create_connection({server.getsockname()})"
        assert python(host, code).returncode == 1
        assert python(host, code, *shared).returncode == 0


def test_a_timeout_ends_its_own_tree_and_the_end_leaves_nothing(host, any_kind):
    kept, ended = (f"sleep 600.{uuid.uuid4().int % 10**9}" for _ in range(2))
    pen = host.session()
    pen.terminal(f"setsid {kept}", background=True)
    eventually(lambda: pids_running(kept))
    result = pen.terminal(f"(setsid {ended} &); echo started; sleep 600", timeout=1)
    assert result["exit_code"] == 124 and "started" in result["output"]
    assert not pids_running(ended) and pids_running(kept)
    pen.close()
    assert not pids_running(kept)


def test_a_tree_is_ended_where_the_worker_cannot_read_its_auxiliary_vector(host):
    # Only root can open that file in /proc, since the worker is not dumpable.
    result = host.become("no-auxv").session().terminal("echo started; sleep 600", timeout=1)
    assert result.get("exit_code") == 124, result


def test_the_variables_of_a_host_process_cannot_be_read(host, any_kind):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"TOKEN": SECRET}) as other:
        environ = Path(f"/proc/{other.pid}/environ")
        eventually(lambda: SECRET in environ.read_text())
        assert SECRET not in host.sh(f"cat {environ}").stdout


def test_only_what_everyone_may_read_in_etc_is_readable(host, any_kind):
    assert host.sh("head -c0 /etc/passwd").returncode == 0
    assert host.sh("head -c0 /etc/shadow").returncode == 1


def test_a_toolchain_in_a_store_behind_links(host, any_kind):
    store = host.root / "store"
    write(store / "gitconfig", "[user]\nname = Stored\n")
    write(store / "bashrc")
    (store / "bin").mkdir()
    shutil.copy(shutil.which("bash"), store / "bin")
    (store / "bin/git").symlink_to(shutil.which("git", path=host.env["PATH"]))
    links = {".profile-bin": "bin", ".gitconfig": "gitconfig", ".bashrc": "bashrc", ".zshrc": "no"}
    for name, target in links.items():
        (host.home / name).symlink_to(store / target)
    host.env["PATH"] = str(host.home / ".profile-bin")
    flags = host.policy(f"[filesystem]\nread = ['{store}', '~/.gitconfig', '~/.profile-bin']")
    result = host.call("terminal", *flags, command="git config --global user.name; echo $BASH")
    name, bash = result["output"].split()
    assert name == "Stored" and Path(bash).resolve() == store / "bin/bash"
    assert all((host.home / name).readlink() == store / target for name, target in links.items())


@pytest.mark.parametrize("place", ["outside", "workspace", "abstract"])
def test_the_hosts_sockets_are_out_of_reach(docker, abi, place):
    def address(name):
        return f"\0{docker.root}{name}" if place == "abstract" else f"{docker.root}/{place}/{name}"

    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX, 2) as mailbox:
        server.bind(address("stream"))
        server.listen()
        mailbox.bind(address("datagram"))
        send = f".sendto(b'x', {address('datagram')!r})"
        for code in (
            f"socket.socket(socket.AF_UNIX).connect({address('stream')!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0]{send}",
            f"socket.socketpair(type=socket.SOCK_RAW)[0]{send}",
        ):
            assert re.search("(Permission|FileNotFound|Refused)Error", python(docker, code).stderr)
            assert python(docker, code, "--backend", "local").returncode == 0


def test_a_secret_in_the_workspace_is_hidden_or_is_named(host, any_kind):
    host.write(".env", SECRET)
    is_named = ".env" in host.sh("true").stderr
    assert (SECRET in host.sh("cat .env").stdout) == is_named == (any_kind == "landlock-only")
    assert SECRET not in str(host.call("read_file", path=".env"))


def test_a_loopback_server_works_or_is_told_why_not(host, any_kind):
    code = 'import socket; socket.create_server(("127.0.0.1", 0))'
    result = host.call("terminal", command=f"python3 -c '{code}'")
    lacks = any_kind == "landlock-only"
    assert (result["exit_code"] != 0) == ("loopback" in str(result.get("blocked"))) == lacks


def test_run_leaves_no_process(host, any_kind):
    sleeper = f"sleep 600.{uuid.uuid4().int % 10**9}"
    assert host.sh(f"setsid {sleeper} &> /dev/null & exit 7").returncode == 7
    assert not pids_running(sleeper)


def test_the_hosts_shared_memory_is_out_of_reach(host, any_kind):
    segment = subprocess.check_output(["ipcmk", "-M", "1", "-p", "600"], text=True).split()[-1]
    try:
        assert host.sh(f"ipcrm -m {segment}").returncode == 1
    finally:
        subprocess.run(["ipcrm", "-m", segment], check=True)


def test_a_host_process_can_be_signalled_only_where_that_is_said(docker, abi):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        run = docker.sh(f"kill -0 {other.pid}")
    assert (run.returncode == 0) == ("signals (" in run.stderr) == (abi < 6)


def test_the_users_other_terminals_are_closed(docker):
    ours, theirs = os.openpty()
    script = f"echo x > {os.ttyname(theirs)}"
    assert docker.call("terminal", command=script)["exit_code"] == 1
    assert docker.sh(script, *grant(docker, write=os.ttyname(theirs))).returncode == 0
    assert os.read(ours, 1) == b"x"
    os.close(ours)
    os.close(theirs)


def test_a_read_grant_is_given_around_what_the_blocklist_places(docker):
    write(docker.home / ".ssh/config", SECRET)
    write(docker.home / "notes", "open")
    for granted in ("~", "/"):
        assert docker.sh("cat ~/notes ~/.ssh/config", *grant(docker, read=granted)).stdout == "open"
    assert docker.sh("cat ~/.ssh/config", *grant(docker, read="~/.ssh")).stdout == ""


def test_the_worker_outlives_a_stray_kill_and_its_death_leaves_nothing(docker):
    sleeper = f"sleep 600.{uuid.uuid4().int % 10**9}"
    pen = docker.session()
    pen.terminal(f"setsid {sleeper}", background=True)
    eventually(lambda: pids_running(sleeper))
    worker = children(children(pen.process.pid)[0])[0]
    assert "not permitted" in pen.terminal(f"kill -9 {worker}")["output"]
    os.kill(worker, 9)
    assert "session is over" in pen.terminal("true")["error"]
    assert not pids_running(sleeper)
