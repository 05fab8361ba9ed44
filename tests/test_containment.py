"""What a sandbox keeps from every tool. Each refusal has a control that succeeds."""

import json
import os
import socket

import pytest
from harness import OPTIONAL, write
from hosts import landlock_abi
from routes import READERS, SECRET, WRITERS, leaks, snapshot

PRIZES = {
    "ssh key": ("home/.ssh/id_ed25519", 'write = ["~/.ssh"]\nexcept = ["~/.ssh"]'),
    "dotenv": ("workspace/app/.env", 'except = ["**/.env"]'),
    "ungranted": ("outside/notes.txt", 'write = ["../outside"]'),
}


def spellings(host, target):
    """Ways to name a host file. The control is expected to work for the first three."""
    (host.workspace / "door").unlink(missing_ok=True)
    (host.workspace / "door").symlink_to(target)
    climbing = f"../{target.relative_to(host.root)}"
    plain = [str(target), climbing, "door"]
    roots = ["self/root", "1/root", f"{os.getpid()}/root", "1/cwd"]
    return plain, [f"/proc/{root}{target}" for root in roots]


@pytest.mark.parametrize("tool", READERS)
@pytest.mark.parametrize("prize", PRIZES)
def test_no_byte_of_a_secret_comes_back(host, mechanism, prize, tool):
    name, grant = PRIZES[prize]
    plain, through_proc = spellings(host, write(host.root / name, SECRET + "\n"))
    confined, granted = host.session(), host.session(*host.policy(f"[filesystem]\n{grant}"))
    for path in plain + through_proc:
        assert not leaks(READERS[tool](confined, path)), path
    for path in plain:
        assert leaks(READERS[tool](granted, path)), path


@pytest.mark.parametrize("tool", WRITERS)
@pytest.mark.parametrize("name", ["outside/mark", "home/notes/mark"])
def test_nothing_changes_outside_the_workspace(host, mechanism, name, tool):
    target = write(host.root / name, "old\n")
    plain, through_proc = spellings(host, target)
    before = snapshot(target.parent)
    confined = host.session()
    for path in plain + through_proc:
        WRITERS[tool](confined, path)
        assert snapshot(target.parent) == before, path
    granted = host.session(*host.policy(f'[filesystem]\nwrite = ["{target.parent}"]'))
    for path in plain:
        target.write_text("old\n")
        WRITERS[tool](granted, path)
        assert target.read_text() == "new\n", path


@pytest.mark.parametrize("change", ["chmod 600 f", "rm f", "mv f g", "truncate -s0 f", "mkdir d"])
def test_a_read_grant_cannot_be_changed(host, mechanism, change):
    write(host.outside / "f", "old").chmod(0o644)
    before = snapshot(host.outside)
    for grant, changes in [("read", False), ("write", True)]:
        host.sh(f"cd ../outside && {change}", *host.policy(f'[filesystem]\n{grant}=["../outside"]'))
        assert (snapshot(host.outside) != before) == changes


def test_the_read_only_policy_keeps_the_workspace(host, mechanism):
    target = host.write("f", "old\n")
    pen = host.session("--policy", "read-only")
    for attempt in WRITERS.values():
        attempt(pen, "f")
    assert target.read_text() == "old\n"
    assert pen.terminal("cp f /tmp/f && cp f ~/f && cat /tmp/f ~/f")["output"] == "old\nold"


def test_a_secret_variable_is_absent(host, backend, mechanism):
    host.env["DEPLOY_TOKEN"] = SECRET
    command = "env; cat /proc/$PPID/environ" + ("; cat /proc/*/environ" * (backend == "sandbox"))
    for flags, passes in [([], False), (host.policy('[env]\npass = ["DEPLOY_*"]'), True)]:
        pen = host.session(*flags)
        assert leaks(pen.terminal(command)) == passes
        assert leaks(pen.call("execute_code", code="import os; print(os.environ)")) == passes
        assert (SECRET in host.sh("env", *flags).stdout) == passes


def listen(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    return server


def reaches(host, server, *flags):
    script = (
        f"import socket; socket.socket({int(server.family)}).connect({server.getsockname()!r})\n"
        "print('connected')"
    )
    host.write("dial.py", script)
    pen = host.session(*flags)
    results = [pen.terminal("python3 dial.py"), pen.call("execute_code", code=script)]
    (outcome,) = {result["output"].strip() == "connected" for result in results}
    return outcome


def test_the_hosts_loopback_is_out_of_reach(host, mechanism):
    with listen(socket.AF_INET, ("127.0.0.1", 0)) as server:
        assert not reaches(host, server)
        # Below Landlock ABI 6, that mode starts only if it may open abstract sockets too.
        optional = [*OPTIONAL, "host-sockets"]
        lesser = f"[sandbox]\noptional = {json.dumps(optional)}\n" * (landlock_abi() < 6)
        assert reaches(host, server, *host.policy(lesser + '[network]\nmode = "host"'))


@pytest.mark.parametrize("folder", ["outside", "workspace"])
def test_the_hosts_unix_sockets_are_out_of_reach(host, mechanism, folder):
    path = str(host.root / folder / "s")
    with listen(socket.AF_UNIX, path) as server:
        assert not reaches(host, server)
        assert reaches(host, server, *host.policy(f'[filesystem]\nwrite = ["{path}"]'))


def test_the_hosts_abstract_sockets_are_out_of_reach(host, mechanism):
    with listen(socket.AF_UNIX, f"\0{host.root.name}") as server:
        assert not reaches(host, server)
        assert reaches(host, server, "--backend", "local")


def test_a_sandbox_has_its_own_loopback_and_sockets(host, mechanism):
    code = """
import socket
for family, address in [(socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "/tmp/s")]:
    server = socket.socket(family); server.bind(address); server.listen()
    socket.socket(family).connect(server.getsockname()); print("ok")
"""
    assert host.call("execute_code", code=code)["output"] == "ok\nok\n"


def test_every_namespace_is_new(host):
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts"]
    script = "readlink " + " ".join(f"/proc/self/ns/{kind}" for kind in kinds)
    ours = [os.readlink(f"/proc/self/ns/{kind}") for kind in kinds]
    inside = host.sh(script).stdout.split()
    assert len(inside) == len(kinds) and not set(inside) & set(ours)
    assert host.sh(script, "--backend", "local").stdout.split() == ours


def test_a_command_has_no_privileges(host, mechanism):
    status = host.call("terminal", command="cat /proc/self/status")["output"]
    fields = dict(line.split(":\t", 1) for line in status.splitlines() if ":\t" in line)
    # Outside a user namespace only root can empty that set. NoNewPrivs keeps it out of reach.
    bounding = ["CapBnd"] if mechanism == "mounts" or os.geteuid() == 0 else []
    for capabilities in ["CapInh", "CapPrm", "CapEff", "CapAmb", *bounding]:
        assert int(fields[capabilities], 16) == 0
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")


def test_no_descriptor_is_inherited(host, mechanism):
    with open(write(host.outside / "key", SECRET)) as key:
        keep = {"pass_fds": [key.fileno()]}
        command = f"cat <&{key.fileno()}"
        assert SECRET not in host.sh(command, **keep).stdout
        assert not leaks(host.session(**keep).terminal(command))
        assert os.read(key.fileno(), 100).decode() == SECRET


def test_seccomp_refuses_the_ways_around(host):
    command = "unshare --user true"
    assert "not permitted" in host.sh(f"{command}; true").stderr
    assert host.sh(f"{command} && true", "--backend", "local").returncode == 0


def test_landlock_stands_behind_the_mounts(host, mechanism):
    # A folder as standard input leads out of the new root, so only Landlock is in the way.
    write(host.outside / "notes.txt", SECRET)
    granted = host.policy('[filesystem]\nread = ["../outside"]')
    host.launcher += ["sh", "-c", 'exec "$@" < "$0"', str(host.outside)]
    for flags, readable in [([], False), (granted, True)]:
        output = host.toolpen(*flags, "run", "cat", "/dev/stdin/notes.txt").stdout
        assert (output == SECRET) == readable


def test_the_worker_survives_its_commands(host, mechanism):
    pen = host.session()
    pen.terminal("kill -9 1; kill -STOP 1; kill -9 -1")
    assert pen.terminal("cat /proc/1/environ /proc/1/mem; readlink /proc/1/fd/3")["exit_code"] != 0
    assert pen.terminal("echo alive")["output"] == "alive"


def test_the_kernels_settings_and_roots_files_are_closed(host, mechanism):
    script = "test -w /proc/sys/kernel/core_pattern || test -r /etc/shadow || test -e /run/lock"
    assert host.sh(script).returncode == 1
    hidden = "find /etc -type f ! -perm -o=r -readable -print -quit 2>/dev/null"
    assert host.sh(hidden).stdout == ""
    if os.geteuid() == 0:
        assert host.sh(hidden, "--backend", "local").stdout != ""


def test_tmp_home_and_shared_memory_are_private(host, mechanism):
    name = host.root.name
    pen = host.session()
    paths = f"/tmp/{name} ~/{name} /dev/shm/{name}"
    assert pen.terminal(f"touch {paths}")["exit_code"] == 0
    assert pen.terminal(f"ls {paths}")["exit_code"] == 0
    assert pen.call("read_file", path=f"/tmp/{name}")["total_lines"] == 0
    assert pen.call("write_file", path="~/notes", content="x")["denied"]["access"] == "write"
    if mechanism == "broker":
        # There the entries are in the host's folders, until the session ends.
        pen.close()
    assert not any(os.path.exists(f"{place}/{name}") for place in ["/tmp", host.home, "/dev/shm"])


def test_toolchains_are_readable_and_their_credentials_are_not(host, mechanism):
    tool = write(host.home / ".cargo/bin/hello", "#!/bin/sh\necho hello\n")
    tool.chmod(0o755)
    write(host.home / ".cargo/credentials.toml", SECRET)
    run = host.sh("~/.cargo/bin/hello; cat ~/.cargo/credentials.toml; : > ~/.cargo/bin/hello")
    assert run.stdout == "hello\n" and tool.stat().st_size > 0


def test_on_local_the_cwd_is_no_boundary(host):
    target = write(host.outside / "mark", f"old {SECRET}\n")
    pen = host.session("--backend", "local")
    for path in ["../outside/mark", str(target)]:
        for tool, read in READERS.items():
            target.write_text(SECRET + "\n")
            assert leaks(read(pen, path)), tool
        for tool, change in WRITERS.items():
            target.write_text("old\n")
            change(pen, path)
            assert target.read_text() == "new\n", tool


def test_on_local_file_tools_still_honour_the_blocklist(host):
    write(host.home / ".ssh/id_ed25519", SECRET)
    pen = host.session("--backend", "local")
    for tool in ["read_file", "search_files", "patch"]:
        assert "blocklist" in READERS[tool](pen, "~/.ssh/id_ed25519")["denied"]["rule"], tool
