"""Python sessions on another machine: through a command, or on an HTTP server."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import toolpen
from gateway import Gateway
from harness import BINARY, DEADLINE, eventually, pids_running, write
from test_python import Awaited, script, sleeper

# A shell would split it, and run part of it.
ODD_NAME = "my 'shop' $(touch ran)"


@pytest.fixture(params=["blocking", "async"])
def connect(request, host):
    def connect(**options):
        is_async = request.param == "async"
        session = Awaited(host, **options) if is_async else toolpen.Session(**options)
        host.on_close(session.close)
        return session

    return connect


@pytest.fixture
def ssh(host, net):
    """The command that logs in to a real sshd, whose one user has the scratch home."""
    sshd = shutil.which("sshd", path=host.env["PATH"])
    assert sshd, "Run 'apt install openssh-server'"
    key = host.outside / "key"
    subprocess.run(["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", key], check=True)
    users = f"root:*:0:0::{host.outside}:/bin/sh\ntester:*:1000:1000::{host.home}:/bin/bash\n"
    assert not net.run("mount", "--bind", write(net.etc / "passwd", users), "/etc/passwd").stderr
    write(host.home / ".bashrc", "printf 'Welcome.\\nA banner'")
    settings = [f"HostKey={key}", f"AuthorizedKeysFile={key}.pub", "StrictModes=no", "PidFile=none"]
    settings += ["ListenAddress=127.0.0.1:2222", "UsePAM=no"]
    # As root it would change users, which this namespace cannot.
    as_tester = ["unshare", "--map-user=1000", "--map-group=1000"]
    options = ["-De", "-f/dev/null", *(f"-o{it}" for it in settings)]
    server = net.start(*as_tester, sshd, *options, stderr=subprocess.STDOUT)
    assert "listening" in server.stdout.readline()
    known = write(host.outside / "known", f"[127.0.0.1]:2222 {key.with_suffix('.pub').read_text()}")
    options = ["-Fnone", f"-i{key}", f"-oUserKnownHostsFile={known}", "-oBatchMode=yes", "-p2222"]
    return [*net.enter, "ssh", *options, "tester@127.0.0.1"]


@pytest.fixture(params=["like docker exec", pytest.param("ssh", marks=pytest.mark.heavy)])
def command(request, host):
    if request.param == "ssh":
        return request.getfixturevalue("ssh")
    # Its words reach the program as they are, and toolpen is not the process that we hold.
    return [script(host.outside / "remote", '"$@" | cat')]


def use(pen):
    data = bytes(range(256)) * 2_000
    pen.write_bytes("api/a.bin", data)
    assert pen.read_bytes("api/a.bin") == data and pen.take_rules()[0]["content"] == "RULE"
    assert pen.terminal("wc -c < api/a.bin")["output"] == str(len(data))
    assert pen.read_file(".env")["denied"]
    assert "unknown tool" in pen.call("a\r\nb: é")["error"]
    assert "session" not in str([tool["name"] for tool in pen.tools("anthropic")])
    assert set(pen.audit()) == {"log", "head"}


def project(folder):
    write(folder / "api/AGENTS.md", "RULE")
    return write(folder / ".env", "KEY=made-up").parent


def test_a_command_starts_toolpen_elsewhere_and_close_waits_for_it(host, connect, command):
    workspace = project(host.workspace / ODD_NAME)
    pen = connect(command=command, binary=BINARY, env=host.env, workspace=workspace)
    use(pen)
    pen.close()
    assert host.audit("end") and not list(host.root.rglob("ran"))
    with pytest.raises(toolpen.Error, match="not found"):
        connect(command=command, binary="no-such-toolpen", env=host.env)


def test_a_command_that_fails_says_why(host, connect):
    refusing = script(host.outside / "refusing", "echo Permission denied >&2; exit 255")
    with pytest.raises(toolpen.Error, match=r"Permission denied\n.*refusing exited with code 255"):
        connect(command=[refusing])
    with pytest.raises(toolpen.Error, match="no-such-ssh"):
        connect(command=["no-such-ssh"])


def start_a_call(host, pen):
    nap, pool = sleeper(), ThreadPoolExecutor()
    call = pool.submit(pen.terminal, f"echo ran >> runs; {nap}")
    pool.shutdown(wait=False)
    eventually(lambda: pids_running(nap) and (host.workspace / "runs").exists())
    return call, nap


def assert_lost_and_ran_once(host, call, nap):
    with pytest.raises(toolpen.Error, match="is lost.*may have run, and was not repeated"):
        call.result(DEADLINE)
    eventually(lambda: not pids_running(nap))
    assert (host.workspace / "runs").read_text() == "ran\n"


@pytest.mark.heavy
def test_a_dropped_ssh_link_is_an_error_and_ends_the_session(host, connect, ssh):
    noting = script(host.outside / "noting", f'echo $$ > {host.outside}/pid; exec "$@"')
    pen = connect(command=[noting, *ssh], binary=BINARY, env=host.env, workspace=host.workspace)
    call, nap = start_a_call(host, pen)
    os.kill(int((host.outside / "pid").read_text()), signal.SIGKILL)
    assert_lost_and_ran_once(host, call, nap)
    with pytest.raises(toolpen.Error, match="is lost"):
        pen.todo()
    eventually(lambda: host.audit("end"))


def test_a_url_opens_a_session_or_attaches_to_one(host, connect):
    gateway = Gateway(host, "--root", host.workspace)
    project(host.workspace / "shop")
    access = {"url": gateway.url, "token": gateway.token}
    own = connect(**access, workspace="shop")
    use(own)
    log = own.audit()["log"]
    own.close()
    assert host.toolpen("audit", "verify", "--closed", log).returncode == 0

    handle = gateway.open(workspace="shop")
    attached = connect(**access, handle=handle)
    attached.terminal("export KEPT=yes")
    attached.close()
    again = connect(**access, handle=handle)
    assert again.terminal("echo $KEPT")["output"] == "yes"
    gateway.call("session_close", session=handle)
    with pytest.raises(toolpen.Error, match="no session has that handle"):
        again.todo()
    for wrong, cause in [
        ({"token": "wrong"}, "TOOLPEN_TOKEN"),
        ({"handle": "wrong"}, "no session has that handle"),
        ({"workspace": "gone"}, "gone"),
        ({"url": f"{gateway.url}/other"}, "served at /mcp"),
        ({"url": "box:8750"}, "must look like"),
    ]:
        with pytest.raises(toolpen.Error, match=cause):
            connect(**access | wrong)
    with pytest.raises(TypeError, match="`policy` would be ignored"):
        connect(**access, policy="read-only")


class Forwarder:
    """Stands between a client and a server on the loopback, and can cut the link."""

    def __init__(self, host, port):
        self.listener, self.lines = socket.create_server(("127.0.0.1", 0)), []
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/mcp"
        host.on_close(lambda: self.cut(self.listener))
        threading.Thread(target=self.serve, args=[port], daemon=True).start()

    def serve(self, port):
        with suppress(OSError):
            while True:
                pair = [self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))]
                self.lines += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source, sink):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                sink.sendall(chunk)

    def cut(self, *more):
        for line in [*self.lines, *more]:
            with suppress(OSError), line:
                line.shutdown(socket.SHUT_RDWR)


def test_a_dropped_http_link_fails_one_call_and_repeats_nothing(host, connect):
    gateway = Gateway(host)
    link = Forwarder(host, gateway.port)
    pen = connect(url=link.url, token=gateway.token)
    call, nap = start_a_call(host, pen)
    link.cut()
    assert_lost_and_ran_once(host, call, nap)
    assert pen.terminal("echo on")["output"] == "on"


def test_a_cancelled_task_ends_its_command_on_the_server(host):
    gateway, nap = Gateway(host), sleeper()

    async def main():
        async with toolpen.AsyncSession(url=gateway.url, token=gateway.token) as pen:
            call = asyncio.create_task(pen.exec(nap.split()))
            await asyncio.to_thread(eventually, lambda: pids_running(nap))
            call.cancel()
            await asyncio.to_thread(eventually, lambda: not pids_running(nap))

    asyncio.run(main())
