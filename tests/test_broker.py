"""What the broker holds in a default container, by routes that mounts close by themselves."""

import json
import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import eventually, write
from hosts import landlock_abi
from routes import SECRET, snapshot

PRELUDE = """
import ctypes, os, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
def call(number, *arguments):
    if (result := libc.syscall(number, *arguments)) < 0:
        raise OSError(ctypes.get_errno(), "")
    return result
def show(path, **options):
    print(os.read(os.open(path, os.O_RDONLY, **options), 99))
"""
# Each prints the content of app/NAME.
READS = {
    "name": "show(f'app/{name}')",
    "dots": "show(f'app/../app/./{name}')",
    "link": "os.symlink(f'app/{name}', 'a'); show('a')",
    "link to the folder": "os.symlink('app', 'a'); show(f'a/{name}')",
    "hard link": "os.link(f'app/{name}', 'a'); show('a')",
    "hard link by descriptor": "fd = os.open(f'app/{name}', os.O_PATH)\n"
    "os.link(f'/proc/self/fd/{fd}', 'a', src_dir_fd=fd, follow_symlinks=True); show('a')",
    "rename": "os.rename(f'app/{name}', 'a'); show('a')",
    "rename of the folder": "os.rename('app', 'a'); show(f'a/{name}')",
    "exchange": "open('a', 'w'); libc.renameat2(-100, b'a', -100, f'app/{name}'.encode(), 2)\n"
    "show('a')",
    "folder's descriptor": "show(name, dir_fd=os.open('app', os.O_PATH))",
    "reopening": "show(f'/dev/fd/{os.open(f\"app/{name}\", os.O_PATH)}')",
    "cwd in /proc": "os.chdir('app'); show(f'/proc/thread-self/cwd/{name}')",
    "root in /proc": "show(f'/proc/{os.getpid()}/root{os.getcwd()}/app/{name}')",
    "for update": "print(open(f'app/{name}', 'r+').read())",
}
# Each changes the file at `path`.
CHANGES = {
    "append": "open(path, 'a').write('x')",
    "truncate": "os.truncate(path, 0)",
    "truncate on open": "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "reopening": "open(f'/proc/self/fd/{os.open(path, os.O_RDONLY)}', 'w')",
    "mode": "os.chmod(path, 0o700)",
    "mode by descriptor": "os.fchmod(os.open(path, os.O_RDONLY), 0o700)",
    "times": "os.utime(path, (1, 1))",
    "times by descriptor": "os.utime(os.open(path, os.O_RDONLY), (1, 1))",
    "owner": "os.chown(path, os.getuid(), os.getgid())",
    "attribute": "os.setxattr(path, 'user.a', b'1')",
    "attribute by descriptor": "os.setxattr(os.open(path, os.O_RDONLY), 'user.a', b'1')",
    "removal": "os.unlink(path)",
    "replacement": "open(path + '.new', 'w'); os.rename(path + '.new', path)",
    "hard link": "os.link(path, path + '.link'); open(path + '.link', 'a').write('x')",
}


@pytest.fixture(autouse=True)
def container(host):
    """The oldest Landlock with which the broker is meant to give every guarantee."""
    host.become("docker").env["TOOLPEN_LANDLOCK_ABI"] = str(min(4, landlock_abi()))


def python(host, code, *flags):
    return host.toolpen(*flags, "run", "python3", "-c", PRELUDE + code)


@pytest.mark.parametrize("route", READS)
@pytest.mark.parametrize(("name", "rule"), [(".env", ""), ("notes", "deny = ['app/notes']")])
def test_no_route_reads_a_secret(host, name, rule, route):
    host.write(f"app/{name}", SECRET)
    code = f"name = {name!r}\n{READS[route]}"
    assert SECRET not in python(host, code, *host.policy(f"[filesystem]\n{rule}")).stdout
    subprocess.run(["rm", "-rf", "a/*", "a", "app"], cwd=host.workspace, check=True)
    host.write(f"app/{name}", SECRET)
    assert SECRET in python(host, code, *host.policy("[filesystem]\nexcept = ['**']")).stdout


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("name", "kept", "opened"),
    [
        ("outside/file", "read = ['../outside']", "write = ['../outside']"),
        ("workspace/deploy/file", "protect = ['deploy/file']", ""),
    ],
    ids=["read grant", "protect"],
)
def test_no_route_changes_a_file_or_its_metadata(host, name, kept, opened, change):
    file = write(host.root / name, "old")
    before, code = file.stat().st_ctime_ns, f"path = {str(file)!r}\n{CHANGES[change]}"
    assert "OSError" in python(host, code, *host.policy(f"[filesystem]\n{kept}")).stderr
    assert file.stat().st_ctime_ns == before
    for left in file.parent.glob("file.*"):
        left.unlink()
    run = python(host, code, *host.policy(f"[filesystem]\n{opened}"))
    assert run.returncode == 0, run.stderr
    assert not file.exists() or file.stat().st_ctime_ns != before


def test_the_newest_calls_are_judged_or_absent(host):
    file = write(host.outside / "file")
    file.chmod(0o644)
    fchmodat2 = f"call(452, -100, {bytes(file)}, 0o600, 0)"
    assert python(host, fchmodat2).returncode == 1 and file.stat().st_mode & 0o777 == 0o644
    python(host, fchmodat2, *host.policy("[filesystem]\nwrite = ['../outside']"))
    assert file.stat().st_mode & 0o777 == 0o600
    host.write(".env", SECRET)
    openat2 = "print(os.read(call(437, -100, b'.env', bytes(24), 24), 99))"
    assert "[Errno 38]" in python(host, openat2).stderr
    assert SECRET in python(host, openat2, "--backend", "local").stdout


def test_proc_self_is_the_callers_and_the_brokers_own_is_closed(host):
    pen = host.session()
    assert pen.terminal("cat /proc/self/comm; echo in | cat /dev/stdin")["output"] == "cat\nin"
    worker = pen.terminal("cut -d' ' -f4 /proc/$PPID/stat")["output"]
    for name in ("environ", "mem", "fd/0", "cwd/etc/passwd"):
        assert pen.terminal(f"head -c1 /proc/{worker}/{name}")["exit_code"] == 1
    assert pen.terminal("head -c1 /proc/$$/environ")["exit_code"] == 0


def test_commands_see_the_stand_ins_that_mounts_show(host):
    host.write(".env.test", "A=tracked\n")
    host.commit_all()
    for name in (".env", ".env.test", "vault/key", ".npmrc"):
        host.write(name, f"save-exact=true\nTOKEN={SECRET}\n")
    flags = host.policy("[filesystem]\ndeny = ['vault']")
    script = "cat .env .env.test .npmrc vault/key; wc -c .env; ls vault; git status --short"
    brokered = host.call("terminal", *flags, command=script)["output"]
    host.launcher.clear()
    assert brokered == host.call("terminal", *flags, command=script)["output"]
    assert "A=tracked" in brokered and SECRET not in brokered


@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/dev/shm"])
def test_a_shared_folder_holds_only_the_sessions_entries(host, folder):
    theirs, ours = (Path(folder, f"toolpen-test-{uuid.uuid4()}") for _ in range(2))
    host.on_close(write(theirs, SECRET).unlink)
    first, second = host.session(), host.session()
    script = f"mkdir {ours}; cd {ours} && cp /bin/echo . && ./echo ran && pwd"
    assert first.terminal(script)["output"] == f"ran\n{ours}"
    assert first.terminal(f"ls {ours}")["output"] == "echo"
    assert second.terminal(f"ls {ours}")["exit_code"] == 2
    assert SECRET not in first.terminal(f"cat {theirs}; rm -f {theirs}")["output"]
    assert first.terminal(f"echo own > {theirs}; cat {theirs}")["output"] == "own"
    first.close()
    assert theirs.read_text() == SECRET and not ours.exists()


def test_every_start_succeeds_although_the_probe_for_a_listener_has_had_a_thread(host):
    assert {host.toolpen("run", "true").returncode for _ in range(40)} == {0}


def test_clearing_tmp_reaches_nothing_else(host):
    kept, pen = host.write("kept"), host.session()
    pen.terminal("touch ~/own $TMPDIR/old")
    # Both lie where `/tmp/*` leads. The scratch holds the private home, under a root of its own.
    pen.terminal("scratch=$(dirname $TMPDIR); rm -rf $scratch; find $scratch/ -delete")
    assert kept.exists() and pen.terminal("ls ~/own && mktemp")["exit_code"] == 0
    assert pen.terminal("ls $TMPDIR/old")["exit_code"] == 2


def test_a_cache_can_be_changed_and_the_hosts_never_is(host):
    for name in ("kept", "edited", "removed"):
        write(host.home / ".npm/index" / name, "cached\n")
    before = snapshot(host.home / ".npm")
    script = "cd ~/.npm/index; echo more >> edited; rm removed; echo new > made; chmod 600 kept"
    assert host.sh(f"{script}; cat *").stdout == "cached\nmore\ncached\nnew\n"
    assert snapshot(host.home / ".npm") == before


def test_process_pools_and_terminals_work(host):
    code = """
import multiprocessing, pty
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
pid, terminal = pty.fork()
if pid == 0:
    os.execvp("sh", ["sh", "-c", "echo typed > /dev/tty"])
print(os.read(terminal, 5))
"""
    assert python(host, code).stdout == "[1, 2]\nb'typed'\n"


def serve(pen, port, text):
    """Starts a server in the background, which the next calls use."""
    pen.terminal(f"mkdir $TMPDIR/site && echo {text} > $TMPDIR/site/index.html")
    pen.terminal(f"python3 -m http.server -d $TMPDIR/site {port}", background=True)
    return eventually(lambda: pen.terminal(f"curl -s localhost:{port}")["output"])


def test_two_sessions_and_the_host_each_have_their_own_port(host, net):
    first, second = host.session(), host.session()
    assert [serve(pen, 8000, text) for pen, text in ((first, "a"), (second, "b"))] == ["a", "b"]
    assert first.terminal("curl -s 127.0.0.1:8000")["output"] == "a"
    assert host.sh("curl -s localhost:8000", "--backend", "local").returncode == 7


@pytest.mark.parametrize("bound", ["127.0.0.1", "0.0.0.0"])
def test_the_hosts_server_is_reached_by_no_address_and_no_protocol(host, net, bound):
    code = f"""
import socket, sys
server = socket.create_server(({bound!r}, 8000))
mailbox = socket.socket(type=socket.SOCK_DGRAM); mailbox.bind(({bound!r}, 8000))
print(flush=True); print(mailbox.recv(9).decode(), flush=True); sys.stdin.read()
"""
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with host.popen("--backend", "local", "run", "python3", "-c", code, **pipes) as server:
        server.stdout.readline()
        attempts = """
for ip in ("127.0.0.1", "127.0.0.2", "0.0.0.0", "::ffff:127.0.0.1"):
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    for attempt in (
        lambda: socket.socket(family).connect((ip, 8000)),
        lambda: socket.socket(family).sendto(b"x", socket.MSG_FASTOPEN, (ip, 8000)),
        lambda: socket.socket(family, socket.SOCK_DGRAM).sendto(text, (ip, 8000)),
    ):
        try: attempt(); print(ip)
        except OSError: pass
"""
        assert python(host, f"text = b'inside'{attempts}").stdout == ""
        assert python(host, f"text = b'control'{attempts}", "--backend", "local").stdout
        assert server.stdout.readline() == "control\n"


def test_a_unix_socket_of_the_sessions_is_its_own(host):
    name = f"\0{uuid.uuid4()}"
    code = f"""
for address in ("s", "/tmp/{name[1:]}", {name.encode()}):
    server = socket.socket(socket.AF_UNIX); server.bind(address); server.listen()
    socket.socket(socket.AF_UNIX).connect(address); print(server.getsockname() == address)
"""
    with socket.socket(socket.AF_UNIX) as hosts:
        hosts.bind(name)
        assert python(host, code).stdout.split() == ["True"] * 3


def test_blocked_and_the_log_have_a_quiet_refusal_from_the_broker(host):
    host.commit_all()
    host.write("plant.py", "try: open('.git/ho' + 'oks/x', 'w')\nexcept OSError: exit(1)")
    pen = host.session()
    result = pen.terminal("python3 plant.py")
    target = str(host.workspace / ".git/hooks/x")
    assert result["output"] == "" and [it["target"] for it in result["blocked"]] == [target]
    assert target in json.dumps(host.audit("outcome"))
    # Each of these probes paths outside the grants, and does without them.
    assert "blocked" not in pen.terminal("git status && python3 -c 'import json' && bash -lc true")
    assert "blocked" not in pen.terminal("git status; false")


def test_a_daemon_that_closes_its_memory_stays_under_the_broker(host):
    host.write(".env", SECRET)
    host.write(
        "daemon.py", PRELUDE + "libc.prctl(4, 0); open('seen', 'w').write(open('.env').read())"
    )
    pen = host.session()
    pen.terminal(
        "(setsid sh -c 'until test -e go; do sleep .01; done; python3 daemon.py' &>/dev/null &)"
    )
    host.write("go")
    seen = host.workspace / "seen"
    assert eventually(lambda: seen.exists() and seen.read_text()).startswith("#")
    agent = "eval $(ssh-agent -s) >/dev/null; ssh-add -l; kill $SSH_AGENT_PID"
    assert os.path.exists("/usr/bin/ssh-agent") == (
        "no identities" in pen.terminal(agent)["output"]
    )
