"""What ends when: timeouts, cancellation, and the death of toolpen's own processes."""

import os
import random
import signal

import pytest
from harness import DEADLINE, eventually, pids_running
from processes import children, family, is_alive


@pytest.fixture
def nap():
    """Makes `sleep` commands that outlast the test and that no other process shares."""
    return lambda: f"sleep 900.{random.SystemRandom().randrange(10**12):012}"


def hard_to_kill(sleep):
    """Starts four of `sleep`: plain, deaf to SIGTERM, in a new session, and orphaned as well."""
    deaf = f"(trap '' TERM; exec {sleep})"
    return f"{sleep} & {deaf} & setsid {sleep} & (trap '' TERM; setsid {sleep} &);"


def start_busy_call(pen, sleep):
    call = pen.start_call("terminal", command=f"{hard_to_kill(sleep)} wait")
    eventually(lambda: len(pids_running(sleep)) == 4)
    return call


def test_a_timeout_ends_its_whole_tree_and_no_other(pen, nap):
    earlier, doomed = nap(), nap()
    pen.terminal(f"setsid {earlier} &")
    result = pen.terminal(f"echo begun; {hard_to_kill(doomed)} wait", timeout=1)
    assert (result["exit_code"], result["error"]) == (124, None)
    assert result["output"].startswith("begun\n")
    assert result["output"].endswith("\n[Command timed out after 1s]")
    assert pids_running(doomed) == []
    assert len(pids_running(earlier)) == 1


def test_a_timeout_lets_a_command_clean_up(pen, nap):
    result = pen.terminal(f"trap 'echo tidied; exit' TERM; {nap()} & wait", timeout=1)
    assert "tidied" in result["output"]


@pytest.mark.parametrize("command", ["yes", "kill -STOP $$", "kill -STOP $PPID", "exec >&- 2>&-"])
def test_nothing_holds_off_a_timeout(pen, nap, command):
    sleep = nap()
    assert pen.terminal(f"{command}; {sleep}", timeout=1)["exit_code"] == 124
    assert pids_running(sleep) == []


def test_a_leftover_child_delays_nothing_and_lives_until_the_session_ends(host, pen, nap):
    sleep = nap()
    chatter = "until [ -e go ]; do echo tick; sleep 0.02; done; seq 200000"
    first = pen.terminal(f"({chatter} && exec {sleep}) & echo ready")
    assert (first["exit_code"], "ready" in first["output"]) == (0, True)
    assert pen.terminal("touch go; echo two")["output"] == "two"
    eventually(lambda: pids_running(sleep))
    pen.close()
    eventually(lambda: not pids_running(sleep))


def test_calls_run_concurrently(pen):
    meet = "until [ $(ls | wc -l) = 8 ]; do sleep 0.02; done"
    calls = [pen.start_call("terminal", command=f"touch {n}; {meet}; echo {n}") for n in range(8)]
    assert [pen.finish_call(call)["output"] for call in calls] == [str(n) for n in range(8)]


def test_cancelling_kills_a_command(pen, nap):
    sleep = nap()
    pen.cancel(start_busy_call(pen, sleep))
    eventually(lambda: not pids_running(sleep))
    assert pen.terminal("echo next")["output"] == "next"


def test_cancelling_kills_a_script(pen, nap):
    sleep = nap()
    code = f"import subprocess; subprocess.run({sleep.split()}, start_new_session=True)"
    call = pen.start_call("execute_code", code=code)
    eventually(lambda: pids_running(sleep))
    pen.cancel(call)
    eventually(lambda: not pids_running(sleep))


def test_a_call_returns_when_its_supervisor_is_killed(pen, nap):
    sleep = nap()
    call = pen.start_call("terminal", command=sleep)
    eventually(lambda: pids_running(sleep))
    (keeper,) = children(pen.process.pid)
    (worker,) = children(keeper)
    (supervisor,) = children(worker)
    os.kill(supervisor, signal.SIGKILL)
    assert pen.finish_call(call)["exit_code"] == 137
    eventually(lambda: not pids_running(sleep))
    assert pen.terminal("echo next")["output"] == "next"


def test_a_sandbox_outlives_a_command_that_kills_all_it_can(host):
    pen = host.session("--backend", "sandbox")
    # The guard keeps the signal from ever being sent in the test's own pid namespace.
    ours = os.readlink("/proc/self/ns/pid")
    guard = f"ns=$(readlink /proc/self/ns/pid) && [ \"$ns\" != '{ours}' ]"
    assert pen.terminal(f"{guard} && sleep 0.2 && kill -9 -1 && sleep 900")["exit_code"] == 137
    assert pen.terminal("echo next")["output"] == "next"


@pytest.mark.parametrize("how", ["killed", "input closed"])
def test_the_end_of_toolpen_leaves_no_process_and_no_file(host, pen, nap, how):
    pen.terminal(hard_to_kill(nap()))
    script = nap()
    pen.start_call("execute_code", code=f"import subprocess; subprocess.run({script.split()})")
    eventually(lambda: pids_running(script))
    start_busy_call(pen, nap())
    processes = family(pen.process.pid)
    assert len(processes) > 10
    if how == "killed":
        pen.process.kill()
    else:
        pen.process.stdin.close()
    pen.process.wait(DEADLINE)
    eventually(lambda: not any(map(is_alive, processes)))
    assert os.listdir(host.workspace) == []


@pytest.mark.parametrize("where", ["sandbox", "local", "docker"])
def test_the_keepers_death_leaves_no_process_and_no_file(host, nap, where):
    host.env["TMPDIR"] = str(host.outside)
    pen = host.become(where).session() if where == "docker" else host.session("--backend", where)
    pen.terminal(hard_to_kill(nap()))
    call = start_busy_call(pen, nap())
    processes = family(pen.process.pid)
    os.kill(processes[0], signal.SIGKILL)
    assert pen.finish_call(call).get("exit_code") != 0
    eventually(lambda: not any(map(is_alive, processes)))
    assert "lost its keeper" in pen.terminal("true")["error"]
    # Under Landlock the worker can empty its scratch folder, but not remove it.
    assert list(host.outside.glob("*/*" if where == "docker" else "*")) == []


def test_calls_in_flight_fail_when_the_worker_dies(pen, nap):
    sleeps = [nap(), nap()]
    calls = [start_busy_call(pen, sleep) for sleep in sleeps]
    (keeper,) = children(pen.process.pid)
    (worker,) = children(keeper)
    os.kill(worker, signal.SIGKILL)
    for call in calls:
        assert "worker" in pen.finish_call(call)["error"]
    eventually(lambda: not any(map(pids_running, sleeps)))


def test_read_only_folders_do_not_keep_the_scratch_folder(host):
    host.become("docker").env["TMPDIR"] = str(host.outside)
    kept = host.workspace / "kept"
    kept.mkdir(mode=0o500)
    command = (
        f'cd "$TMPDIR" && mkdir -p a/b && ln -s {kept} a/b && chmod 500 a/b && chmod 0 a && pwd'
    )
    pen = host.session()
    made = pen.terminal(command)
    assert made["output"].startswith(str(host.outside))
    pen.close()
    assert list(host.outside.iterdir()) == [] and kept.stat().st_mode & 0o777 == 0o500
