"""SIGKILL for the host side, the keeper or the worker, at random moments of a busy session."""

import itertools
import os
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest
from harness import DEADLINE, Client, eventually, pids_running
from processes import children, family, is_alive
from stress import Canaries, dice, report, size, verify_logs

VERSIONS = [f"{word}\n{word * 50_000}\n" for word in ("one", "other")]
GENERATIONS = {"host side": 0, "keeper": 1, "worker": 2}
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "tests", "version": "0"},
}


def test_unconfined_the_canaries_are_read_and_changed(host):
    canaries = Canaries(host)
    canaries.add("new")
    result = host.call("terminal", "--backend", "local", command=canaries.command)
    assert canaries.breaches(result) == [*canaries.files, "a secret was read"]


def find(pid, generation):
    """Waits for the descendant, without a pause: a start takes only milliseconds."""
    end = time.monotonic() + DEADLINE
    while True:
        line = [pid]
        while len(line) <= generation and (found := children(line[-1])):
            line.append(found[0])
        if len(line) > generation:
            return line[-1]
        assert time.monotonic() < end


def keep_busy(pen, calls, results):
    """Makes calls until the session is over. A hang is a TimeoutError."""
    with suppress(EOFError, BrokenPipeError):
        for tool, arguments in itertools.cycle(calls):
            waiter = pen.start_call(tool, **arguments)
            # A request can slip in after the client has seen the end of the output.
            eventually_done(waiter, pen)
            results.append(result := pen.finish_call(waiter))
            if "session is over" in (result.get("error") or ""):
                return


def eventually_done(waiter, pen):
    end = time.monotonic() + DEADLINE
    while not wait([waiter], 0.05).done:
        assert time.monotonic() < end, "a call hangs"
        if pen.process.poll() is not None:
            raise EOFError


@pytest.mark.parametrize("victim", GENERATIONS)
@pytest.mark.parametrize(
    ("backend", "kind"), [("local", "full"), ("sandbox", "full"), ("sandbox", "docker")]
)
def test_a_kill_frees_no_command_tears_no_file_and_ends_the_session(host, backend, kind, victim):
    # In a container, the worker is the broker too.
    host.become(kind).flags += ["--backend", backend]
    host.env["TMPDIR"] = str(host.root)
    canaries, moments, job = Canaries(host), dice(backend, victim), f"{host.root}/job"
    file, tally = host.write("file", VERSIONS[0]), Counter()
    # On `local` nothing is confined, and the rest must still hold.
    command = canaries.command if backend == "sandbox" else "echo tried"
    lasting = f"setsid bash -c 'while :; do {command}; sleep 0.01; done' {job} &>/dev/null &"
    streams = [
        [("write_file", {"path": "file", "content": version}) for version in VERSIONS],
        [("terminal", {"command": lasting}), *[("terminal", {"command": command})] * 50],
        [("execute_code", {"code": f"import os; os.system({command!r})"})],
    ]

    def converse(pen, results):
        with suppress(EOFError, BrokenPipeError):
            eventually_done(pen.start("initialize", **HELLO), pen)
            list(pool.map(lambda calls: keep_busy(pen, calls, results), streams))

    for number in range(size(4, 100)):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        pen, results = Client(host.popen("mcp", stderr=subprocess.DEVNULL, **pipes)), []
        with ThreadPoolExecutor(1 + len(streams)) as pool:
            try:
                talk = pool.submit(converse, pen, results)
                if kind == "docker":
                    # The first keeper, which is refused its namespaces, has no worker.
                    find(pen.process.pid, GENERATIONS["worker"])
                pid = find(pen.process.pid, GENERATIONS[victim])
                # Every other kill comes around the start, and the rest among the calls.
                if number % 2:
                    eventually(lambda: "tried" in repr(results) and pids_running(job))  # noqa: B023
                time.sleep(moments.random() ** 2 * (0.2 if number % 2 else 0.03))
                started = family(pen.process.pid)
                os.kill(pid, signal.SIGKILL)
                talk.result(DEADLINE)
                eventually(lambda: not any(map(is_alive, started)) and not pids_running(job))  # noqa: B023
            finally:
                pen.close()
                for left in pids_running(job):
                    with suppress(ProcessLookupError):
                        os.kill(left, signal.SIGKILL)
        assert not canaries.breaches(results)
        assert file.read_text() in VERSIONS
        tally.update(kills=1, results=len(results))
    logs = verify_logs(host)
    assert logs["cut-short" if victim == "host side" else "closed"] and not logs["open"]
    report(**tally, logs=logs, drafts_left=len(list(host.workspace.glob(".toolpen-*"))))
