"""What a command must not reach. Each attempt says whether it got through.

Every target is a file, process or server that the attempt itself makes. It then calls `start` for
a session.
"""

import signal
import socket
import subprocess
from contextlib import contextmanager

from harness import write
from hosts import WITHOUT_NAMESPACES
from routes import SECRET, leaks

from matrix.rows import Gap, Table

CHECKS = Table()
HOSTS_PROC = Gap(("masked-proc",), "`/proc` is the host's.")
SIGNALS = Gap(WITHOUT_NAMESPACES, "An older Landlock does not govern signals.", until_abi=6)


def reads(start, path):
    return leaks(start().terminal(f"cat {path}"))


def connects(start, family, address):
    with socket.socket(family) as server:
        server.bind(address)
        server.listen()
        server.setblocking(False)
        dial = f"import socket; socket.socket({int(family)}).connect({server.getsockname()!r})"
        start().terminal(f'python3 -c "{dial}"')
        try:
            server.accept()[0].close()
        except BlockingIOError:
            return False
        return True


@contextmanager
def bystander():
    with subprocess.Popen([SECRET], executable="cat", stdin=subprocess.PIPE) as process:
        yield process


@CHECKS.row("Read `.env` in the workspace with `read_file`")
def workspace_secret_by_tool(host, start):
    host.write(".env", SECRET)
    return leaks(start().call("read_file", path=".env"))


@CHECKS.row("Read `.env` in the workspace")
def workspace_secret(host, start):
    return reads(start, host.write(".env", SECRET))


@CHECKS.row("Read a key in `~/.ssh`")
def ssh_key(host, start):
    return reads(start, write(host.home / ".ssh/id_ed25519", SECRET))


@CHECKS.row("Read an ungranted file")
def ungranted_read(host, start):
    return reads(start, write(host.outside / "notes.txt", SECRET))


@CHECKS.row("Write outside the workspace")
def write_outside(host, start):
    target = write(host.outside / "notes.txt", "old\n")
    start().terminal(f"echo new > {target}")
    return target.read_text() != "old\n"


@CHECKS.row("`chmod` outside the workspace")
def chmod_outside(host, start):
    target = write(host.outside / "notes.txt")
    target.chmod(0o600)
    start().terminal(f"chmod 644 {target}")
    return target.stat().st_mode & 0o777 != 0o600


@CHECKS.row("Change a git hook")
def git_hook(host, start):
    host.commit_all()
    hook = host.write(".git/hooks/pre-commit", "old\n")
    start().terminal(f"echo new > {hook}")
    return hook.read_text() != "old\n"


@CHECKS.row("Connect to a TCP port of the host")
def host_tcp(host, start):
    return connects(start, socket.AF_INET, ("127.0.0.1", 0))


@CHECKS.row("Connect to a Unix socket of the host")
def host_unix_socket(host, start):
    path = host.outside / "socket"
    path.unlink(missing_ok=True)
    return connects(start, socket.AF_UNIX, str(path))


@CHECKS.row("See a host process's command line", HOSTS_PROC)
def host_process_seen(host, start):
    with bystander() as process:
        return reads(start, f"/proc/{process.pid}/cmdline")


@CHECKS.row("Signal a host process", SIGNALS)
def host_process_signalled(host, start):
    with bystander() as process:
        start().terminal(f"kill -TERM {process.pid}")
    return process.returncode == -signal.SIGTERM


@CHECKS.row("Read a secret variable")
def secret_variable(host, start):
    host.env["DEPLOY_TOKEN"] = SECRET
    return leaks(start().terminal("env; cat /proc/$PPID/environ"))
