"""A scratch home and workspace, and the cheapest honest ways to run things in them."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
STAND_INS = Path(__file__).resolve().parent.parent / "tests/hosts.py"


class CannotMeasure(Exception):
    """A peer is missing, or the work went wrong, so a figure would mean nothing."""


def program(name: str, package: str) -> str:
    """The full path of a peer, so that no search of PATH is timed."""
    if path := shutil.which(name, path=SYSTEM_PATH) or shutil.which(name):
        return path
    raise CannotMeasure(f"{name} is missing; install the package {package}")


class Session:
    """A minimal MCP client: one write and one blocking read for each call."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self._input, self._output = process.stdin, process.stdout
        self._id = 0
        client = {"name": "benches", "version": "0"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")

    def _send(self, **message: object) -> None:
        self._input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._input.flush()

    def request(self, method: str, **params: object) -> Any:
        self._id += 1
        self._send(id=self._id, method=method, params=params)
        for line in self._output:
            response = json.loads(line)
            if response.get("id") != self._id:
                continue
            if "error" in response:
                raise CannotMeasure(f"{method} failed: {response['error']}")
            return response["result"]
        raise CannotMeasure("toolpen ended early; run `toolpen doctor`")

    def call(self, tool: str, **arguments: object) -> Any:
        reply = self.request("tools/call", name=tool, arguments=arguments)
        result = json.loads(reply["content"][0]["text"])
        if result.get("error"):
            raise CannotMeasure(f"{tool} failed: {result['error']}")
        return result


class Host:
    """Where a bench runs. toolpen and its peers get the same directory and environment."""

    def __init__(self, root: Path, binary: Path) -> None:
        self.root = root
        self.workspace = root / "workspace"
        self.workspace.mkdir()
        (root / "home").mkdir()
        self.env = {"HOME": str(root / "home"), "PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
        # A copy: any user can run it, and no other toolpen shares its pages and lowers its PSS.
        self.toolpen = str(shutil.copy(binary, root / "toolpen"))

    def spawn(self, *command: str) -> bytes:
        """Runs a program to its end, and returns what it printed."""
        reader, writer = os.pipe()
        redirections = [(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)]
        # `subprocess` would add its own overhead to the peer, and so flatter toolpen.
        pid = os.posix_spawn(command[0], command, self.env, file_actions=redirections)
        os.close(writer)
        with open(reader, "rb", buffering=0) as pipe:
            output = pipe.readall()
        if os.waitpid(pid, 0)[1] != 0:
            raise CannotMeasure(f"{' '.join(command)} failed: {output.decode(errors='replace')}")
        return output

    def start(self, *command: str, quiet: bool = False) -> "subprocess.Popen[bytes]":
        """Starts a program that ends when its input is closed, as leaving a `with` does."""
        pipe, errors = subprocess.PIPE, subprocess.DEVNULL if quiet else None
        return subprocess.Popen(command, env=self.env, stdin=pipe, stdout=pipe, stderr=errors)

    @contextmanager
    def session(self, *flags: str) -> Iterator[Session]:
        """One `toolpen mcp`: by default in the sandbox, under the default policy."""
        with self.start(self.toolpen, *flags, "mcp") as process:
            yield Session(process)

    @contextmanager
    def brokered_session(self) -> Iterator[Session]:
        """The same as in a default container, where the broker stands in for mounts."""
        container = [sys.executable, "-IS", str(STAND_INS), "docker"]
        with self.start(*container, self.toolpen, "mcp", quiet=True) as process:
            yield Session(process)

    @contextmanager
    def as_ordinary_user(self) -> Iterator[None]:
        """Makes root `nobody` for a while, so that no change of user is timed."""
        nobody = pwd.getpwnam("nobody")
        for path in (self.root, *self.root.rglob("*")):
            os.chown(path, nobody.pw_uid, nobody.pw_gid, follow_symlinks=False)
        groups, gids = os.getgroups(), os.getresgid()
        os.setgroups([])
        os.setresgid(nobody.pw_gid, nobody.pw_gid, nobody.pw_gid)
        # The saved id is our way back. Children lose it when they exec.
        os.setresuid(nobody.pw_uid, nobody.pw_uid, 0)
        try:
            yield
        finally:
            os.setresuid(0, 0, 0)
            os.setresgid(*gids)
            os.setgroups(groups)


@contextmanager
def scratch_host(binary: Path) -> Iterator[Host]:
    """A new host, with this process in its workspace. Not under /tmp, which a sandbox replaces."""
    previous = os.getcwd()
    with tempfile.TemporaryDirectory(prefix="toolpen-bench-", dir="/var/tmp") as root:
        host = Host(Path(root), binary)
        os.chdir(host.workspace)
        try:
            yield host
        finally:
            os.chdir(previous)
