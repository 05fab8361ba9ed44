"""`toolpen run` passes streams, signals, the terminal and the exit status through."""

import os
import pty
import select
import shlex
import signal
import subprocess

import pytest
from harness import BINARY, DEADLINE, eventually, pids_running


def test_streams_and_status_pass_through(host, backend):
    run = host.sh("tr a-z A-Z; echo oops >&2; exit 7", stdin="hello")
    assert (run.returncode, run.stdout) == (7, "HELLO") and run.stderr.endswith("oops\n")


def test_a_redirected_stream_can_be_reopened(host):
    with open(host.outside / "log", "w") as log:
        host.popen("run", "sh", "-c", "echo hi > /dev/stdout", stdout=log).wait(DEADLINE)
    assert (host.outside / "log").read_text() == "hi\n"


def test_a_program_that_cannot_start_has_the_shells_status(host, backend):
    host.write("plain")
    assert host.toolpen("run", "--", "no-such-program").returncode == 127
    assert host.toolpen("run", "--", "./plain").returncode == 126
    assert host.toolpen("run").returncode == 125


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1"])
def test_a_signal_reaches_the_program_and_comes_back(host, backend, name):
    number = getattr(signal, name)
    caught = f"trap 'exit 9' {name}; echo ready; sleep 20 & wait"
    for command, status in [(caught, 9), ("echo ready; exec sleep 20", -number)]:
        with host.popen("run", "bash", "-c", command, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"ready\n"
            process.send_signal(number)
            assert process.wait(DEADLINE) == status


def test_a_hangup_stays_ignored_under_nohup(host, backend):
    script = "kill -HUP $$; echo alive"
    assert host.sh(script).returncode == -signal.SIGHUP
    host.launcher = ["nohup", *host.launcher]
    assert host.sh(script).stdout == "alive\n"


@pytest.mark.parametrize("killed", [False, True])
def test_nothing_outlives_the_run(host, backend, killed):
    marker = f"sleep 300.{os.getpid()}"
    script = f"setsid sleep 300.$(echo {os.getpid()}) & read line"
    with host.popen("run", "bash", "-c", script, stdin=subprocess.PIPE) as process:
        eventually(lambda: pids_running(marker))
        process.kill() if killed else process.stdin.close()
        eventually(lambda: not pids_running(marker))


class Terminal:
    """An interactive bash on a pty of its own."""

    def __init__(self, host):
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            os.chdir(host.workspace)
            os.execvpe("bash", ["bash", "--norc", "--noediting"], {**host.env, "PS1": "outer> "})
        self.toolpen = shlex.join([BINARY, *host.flags, "run"])
        self.seen = b""

    def type(self, keys, then):
        os.write(self.fd, keys.encode())
        while then.encode() not in self.seen:
            assert select.select([self.fd], [], [], DEADLINE)[0], self.seen
            self.seen += os.read(self.fd, 4096)
        self.seen = self.seen.partition(then.encode())[2]


@pytest.fixture
def terminal(host):
    opened = []
    yield lambda: opened.append(Terminal(host)) or opened[0]
    os.close(opened[0].fd)
    os.waitpid(opened[0].pid, 0)


def test_the_terminal_and_job_control_pass_through(backend, terminal):
    shell = terminal()
    script = "tty -s && stty size </dev/tty && echo $((6*7)); exec sed -u s/^/got-/"
    shell.type(f"{shell.toolpen} bash -c {shlex.quote(script)}\n", then="42\r\n")
    shell.type("one\n", then="got-one")
    shell.type("\x1a", then="Stopped")
    shell.type("fg\ntwo\n", then="got-two")
    shell.type("\x03", then="outer> ")
    shell.type("echo status=$?\n", then="status=130")


def test_an_interactive_shell_has_its_own_job_control(backend, terminal):
    shell = terminal()
    shell.type(f"{shell.toolpen} env PS1='in''ner> ' bash --norc\n", then="inner> ")
    shell.type("sh -c 'echo $((6*7)); exec cat'\n", then="42\r\n")
    shell.type("\x1a", then="Stopped")
    shell.type("exit 3\n", then="stopped jobs")
    shell.type("exit 3\n", then="outer> ")
    shell.type("echo status=$?\n", then="status=3")


def test_a_program_cannot_type_into_the_terminal(host, terminal, mechanism):
    host.write(
        "type.py",
        "import fcntl, termios\n"
        "fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)); print('other requests work')\n"
        "fcntl.ioctl(0, termios.TIOCSTI, b'x')",
    )
    shell = terminal()
    shell.type(f"{shell.toolpen} python3 type.py\n", then="other requests work")
    shell.type("", then="Operation not permitted")
    # Until toolpen has ended, it may write to the profile that the test is about to remove.
    shell.type("", then="outer> ")
