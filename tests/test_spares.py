"""A bash or Python that was started ahead of its call must be just like a fresh one."""

import os
import signal
import subprocess
import time

import pytest
from harness import eventually, write

# When this process started, in ticks since the boot.
BORN = "int(open('/proc/self/stat').read().split()[21])"
SHELL_BORN = "cut -d' ' -f22 /proc/$$/stat"


def ticks():
    return time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK")


def spares(pen, name):
    """The host's pids of the session's processes of that name."""
    table = subprocess.check_output(["ps", "-eo", "pid,ppid,comm"], text=True).splitlines()[1:]
    rows, ours = [row.split(maxsplit=2) for row in table], {str(pen.process.pid)}
    for _ in range(5):
        ours |= {pid for pid, parent, _ in rows if parent in ours}
    return [int(pid) for pid, _, command in rows if pid in ours and command.startswith(name)]


def warm(pen, name):
    """Waits until a spare is up, and older than anything that starts from now on."""
    time.sleep(0.05)
    pen.terminal("true") if name == "bash" else pen.call("execute_code", code="pass")
    [pid] = eventually(lambda: spares(pen, name))
    time.sleep(0.3)
    return pid


def python(pen, code):
    return pen.call("execute_code", code=code)["output"].strip()


def test_spares_are_used(pen):
    warm(pen, "bash")
    before = ticks()
    assert int(pen.terminal(SHELL_BORN)["output"]) < before - 5
    warm(pen, "python")
    before = ticks()
    assert int(python(pen, f"print({BORN})")) < before - 5


def test_a_spare_has_what_a_fresh_one_has(pen):
    command = "echo $SECONDS $- $_; ls /proc/$$/fd; trap; grep ^Sig[BIC] /proc/$$/status; env; nope"
    code = """import os, sys
print(sorted(sys.modules), len(sys.argv), sys.path[0], sorted(os.listdir('/proc/self/fd')))
import signal
print(signal.alarm(0), sorted(os.environ))"""
    fresh = pen.terminal(command), python(pen, code)
    warm(pen, "bash")
    time.sleep(1)
    assert pen.terminal(command) == fresh[0]
    warm(pen, "python")
    assert python(pen, code) == fresh[1]


def test_exports_and_the_directory_of_a_moment_ago_hold(host, pen):
    host.write("sub/old")
    warm(pen, "python")
    pen.terminal("cd sub; export A=1")
    assert pen.terminal("echo $A; ls")["output"] == "1\nold"
    assert python(pen, "import os; print(os.environ['A'], os.listdir())") == "1 ['old']"
    for name, listing in [
        ("bash", lambda: pen.terminal("ls")["output"]),
        ("python", lambda: python(pen, "import os; print(*os.listdir())")),
    ]:
        warm(pen, name)
        (host.workspace / "sub").rename(host.workspace / f"before-{name}")
        host.write(f"sub/{name}")
        assert listing() == name


def test_a_start_up_file_is_read_by_each_command(host, pen):
    host.write("rc", "A=old")
    pen.terminal("export BASH_ENV=$PWD/rc")
    time.sleep(0.3)
    host.write("rc", "A=new")
    assert pen.terminal("echo $A")["output"] == "new"


@pytest.mark.parametrize(
    "change",
    [
        {"mine.py": "value = 'new'"},
        {"early.py": "value = 'old'; import mine; mine.value = 'new'"},
        {"early.pth": "import mine; mine.value = 'new'"},
        {"zz.pth": "import mine; mine.value = 'new'"},
        {"../late/mine2.py": "", "early.py": "import mine, mine2; mine.value = 'new'"},
    ],
)
def test_a_module_or_environment_changed_a_moment_ago_is_seen(host, pen, change):
    venv = host.workspace / ".venv"
    subprocess.run(["python3", "-m", "venv", "--without-pip", venv], env=host.env, check=True)
    [site] = venv.glob("lib/*/site-packages")
    write(site / "mine.py", "value = 'old'")
    write(site / "early.py")
    write(site / "early.pth", "../late\nimport early\n")
    code = f"import mine; print(mine.value, {BORN})"
    warm(pen, "python")
    before = ticks()
    value, born = python(pen, code).split()
    assert value == "old" and int(born) < before - 5
    warm(pen, "python")
    for name, text in change.items():
        write(site / name, text)
    assert python(pen, code).split()[0] == "new"


def test_a_new_secret_is_hidden_from_a_spare(host):
    pen = host.session()
    warm(pen, "bash")
    host.write(".env", "made-up")
    host.write("control", "plain")
    assert [it in pen.terminal("cat .env control")["output"] for it in ("made-up", "plain")] == [
        False,
        True,
    ]
    warm(pen, "python")
    host.write(".env.local", "made-up")
    assert "made-up" not in python(pen, "print(open('.env.local').read())")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_stopped_spare_fails_no_call(pen, blow):
    os.kill(warm(pen, "bash"), blow)
    time.sleep(0.1)
    assert pen.terminal("echo hi")["output"] == "hi"
    os.kill(warm(pen, "python"), blow)
    time.sleep(0.1)
    assert python(pen, "print('hi')") == "hi"


def test_a_command_finds_no_spare_python(host):
    pen = host.session()
    warm(pen, "python")
    assert pen.terminal("pgrep python")["exit_code"] == 1


def test_spares_go_away_when_idle(host):
    pen = host.session()
    warm(pen, "bash")
    warm(pen, "python")
    eventually(lambda: not spares(pen, "bash") + spares(pen, "python") + spares(pen, "supervisor"))
    assert (pen.terminal("echo hi")["output"], python(pen, "print('hi')")) == ("hi", "hi")


def test_calls_back_to_back_each_see_what_the_last_one_left(pen):
    for number in range(1, 25):
        assert pen.terminal("echo >> lines; wc -l < lines")["output"] == str(number)
    pen.terminal("export A=1; f() { echo $A; }")
    assert pen.terminal("f")["output"] == "1"
    for number in range(12):
        code = f"import os; print(len(os.listdir())); open('{number}', 'x')"
        assert python(pen, code) == str(number + 1)
