"""What programs expect of the system around them, and the results that explain what is missing."""

import os
import socket

from harness import write
from routes import SECRET

from matrix.builds import on_host
from matrix.rows import Table, succeed

TASKS = Table()


def remedies(result):
    return " ".join(it["remedy"] for it in result.get("blocked", []))


@TASKS.row("`mktemp -p /var/tmp`, `dpkg -s`, `prlimit` on the shell")
def system_tools(host):
    pen = host.session()
    made = succeed(pen, "mktemp -p /var/tmp")
    assert succeed(pen, "dpkg -s bash") == on_host(host, "dpkg", "-s", "bash").strip()
    assert succeed(pen, "prlimit --pid $$ --nofile=100:; ulimit -n") == "100"
    pen.close()
    assert not os.path.exists(made)


@TASKS.row("An `.npmrc` that the agent wrote, in the next session")
def npmrc(host):
    succeed(host.session(), "echo legacy-peer-deps=true > .npmrc")
    assert succeed(host.session(), "cat .npmrc") == "legacy-peer-deps=true"


@TASKS.row("A link out of the grants, a hidden key, a port of the host: `blocked` has the fix")
def explained(host):
    program = write(host.home / ".local/share/x/bin/x", "#!/bin/sh\n")
    program.chmod(0o755)
    write(host.home / ".local/bin/other").with_name("x").symlink_to(program)
    host.write(".env", f"TEST_DATABASE_URL={SECRET}\n")
    pen = host.session()
    assert 'read = ["~/.local/share/x"]' in remedies(pen.terminal("~/.local/bin/x"))
    needs_key = "python3 -c \"import os; os.environ['TEST_DATABASE_URL']\""
    assert 'reveal = ["TEST_DATABASE_URL"]' in remedies(pen.terminal(needs_key))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert f"host_ports = [{port}]" in remedies(pen.terminal(f": </dev/tcp/127.0.0.1/{port}"))


@TASKS.row("A session starts, with a warning, while its `publish` port is busy")
def busy_port(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        run = host.sh("true", *host.policy(f"[network]\npublish = [{port}]"))
    assert run.returncode == 0 and f"port {port} is in use" in run.stderr
