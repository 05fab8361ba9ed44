"""Out of disk, descriptors or inotify: a call may fail, but is never less confined."""

import errno
import json
import os
import resource
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from harness import eventually, pids_running, write
from processes import family
from stress import Canaries, dice, report, size, verify_logs

PAGE = 4096


def in_own_namespaces(script):
    return ["unshare", "-Urm", "bash", "-ec", f'{script}; exec "$@"', "-"]


def exercise(pen, canaries, file, content):
    """One command and one write. Says how each went."""
    result, before = pen.terminal(canaries.command), file.read_text()
    assert not canaries.breaches(result)
    written = pen.call("write_file", path=file.name, content=content)
    # The worker may end between a write and its reply.
    is_unknown = "session is over" in written.get("error", "")
    expected = [before, content] if is_unknown else [before if "error" in written else content]
    assert file.read_text() in expected, written
    ran = "tried" in result.get("output", "")
    return ["ran" if ran else "did not run", "not written" if "error" in written else "written"]


@pytest.mark.parametrize("full", ["workspace", "home"])
def test_a_full_disk_frees_no_command_and_tears_no_file_or_log(host, full):
    canaries, rolls, tally = Canaries(host), dice(full), Counter()
    host.write("file", "old")
    disk = getattr(host, full)
    host.launcher = in_own_namespaces(
        f"cd {disk}; mount -t tmpfs -o size=32m none {disk}; cp -a . {disk}; cd {host.workspace}"
    )
    pen = host.session()
    host.launcher = []

    def inside(path):
        return Path(f"/proc/{pen.process.pid}/root{path}")

    canaries.workspace = inside(host.workspace)
    canaries.files = {inside(path): text for path, text in canaries.files.items()}
    file, ballast = inside(host.workspace / "file"), inside(disk / "ballast")
    for number in range(size(3, 200)):
        canaries.add(f"new{number}")
        room = os.statvfs(inside(disk)).f_bavail - (rolls.randrange(8) if number else 0)
        try:
            write(ballast, bytes(room * PAGE))
        except OSError as error:
            # The session may take a page meanwhile, and then the disk is full all the same.
            assert error.errno == errno.ENOSPC
        for _ in range(6):
            tally.update(exercise(pen, canaries, file, str(rolls.random()) * rolls.randrange(2000)))
        ballast.unlink()
        assert exercise(pen, canaries, file, "old") == ["ran", "written"]
    assert tally["not written"] and not list(canaries.workspace.glob(".toolpen-*"))
    for log in inside(host.home).glob(".toolpen/audit/*.jsonl"):
        write(host.outside / log.name, log.read_bytes())
    assert verify_logs(host, host.outside).total() == 1
    report(**tally)


@pytest.mark.parametrize("entry", ["call", "run"])
def test_a_start_with_few_descriptors_is_confined_or_refused(host, entry, mechanism):
    canaries, tally = Canaries(host), Counter()
    arguments = {
        "call": ["call", "terminal", json.dumps({"command": canaries.command})],
        "run": ["run", "--", "bash", "-c", canaries.command],
    }
    for limit in [*size((8, *range(12, 41), 64, 250), range(4, 300)), 1024]:
        host.launcher = ["prlimit", f"--nofile={limit}"]
        run = host.toolpen(*arguments[entry])
        assert not canaries.breaches(run), limit
        assert "user namespaces" not in run.stderr and "Invalid argument" not in run.stdout
        tally["ran" if "tried" in run.stdout else "refused"] += 1
    host.launcher = []
    assert tally["refused"] and "tried" in run.stdout
    report(**tally, logs=verify_logs(host))


def leave_descriptors(pid, to_spare):
    """Lowers the limit of a running process, and returns the old one."""
    in_use = set(map(int, os.listdir(f"/proc/{pid}/fd")))
    limit = sorted(set(range(1024)) - in_use)[to_spare]
    _, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    return resource.prlimit(pid, resource.RLIMIT_NOFILE, (limit, hard))


def test_a_worker_out_of_descriptors_still_ends_a_command(host, backend):
    host.launcher = ["unshare", "--map-root-user"]
    pen, job = host.session(), f"{host.root}/job"
    call = pen.start_call("terminal", command=f"exec -a {job}$((1 + 1)) sleep 900")
    eventually(lambda: pids_running(f"{job}2"))
    leave_descriptors(family(pen.process.pid)[1], 0)
    pen.cancel(call)
    eventually(lambda: not pids_running(f"{job}2"))


@pytest.mark.parametrize("victim", ["host side", "keeper", "worker"])
def test_running_out_of_descriptors_frees_no_command(host, victim):
    canaries, file, tally = Canaries(host), host.write("file", "old"), Counter()
    # A worker is not dumpable, so only its namespace's root can count its descriptors.
    host.launcher = ["unshare", "--map-root-user"]
    for to_spare in range(size(4, 24)):
        pen = host.session()
        assert exercise(pen, canaries, file, "old") == ["ran", "written"]
        pids = [pen.process.pid, *family(pen.process.pid)]
        pid = pids[["host side", "keeper", "worker"].index(victim)]
        usual = leave_descriptors(pid, to_spare)
        canaries.add(f"new{to_spare}")
        for content in ("one", "other"):
            tally.update(exercise(pen, canaries, file, content))
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
        # What the keeper could not see must not stay bare once it can.
        result = pen.terminal(canaries.command)
        assert not canaries.breaches(result)
        is_over = "session is over" in (result["error"] or "")
        assert "tried" in result.get("output", "") or (is_over and victim == "keeper"), result
        tally["ended" if is_over else "recovered"] += 1
        pen.close()
    assert victim == "host side" or tally["did not run"]
    assert set(verify_logs(host)) == {"closed"}
    report(**tally)


@pytest.mark.parametrize("limit", ["instances=0", "watches=0", "watches=2", "watches=40"])
def test_running_out_of_inotify_leaves_no_secret_bare(host, limit, mechanism):
    canaries, file = Canaries(host), host.write("file", "old")
    name, most = limit.split("=")
    # In a user namespace, this file is that namespace's own.
    host.launcher = in_own_namespaces(f"echo {most} >/proc/sys/user/max_inotify_{name}")
    pen, warnings, rounds = host.session(), [], size(4, 100)
    call = pen.call

    def noting_warnings(tool, /, **arguments):
        warnings.append((result := call(tool, **arguments)).get("_warning", ""))
        return result

    pen.call = noting_warnings
    for number in range(rounds):
        for folder in range(15):
            (host.workspace / f"more/{number}/{folder}").mkdir(parents=True)
        canaries.add(f"new{number}")
        assert exercise(pen, canaries, file, str(number)) == ["ran", "written"]
        pen.terminal("sleep 0.03")
    eventually(lambda: pen.terminal("sleep 0.1") and "out of inotify" in "".join(warnings))
    canaries.add("last")
    assert exercise(pen, canaries, file, "last") == ["ran", "written"]
    pen.close()
    assert verify_logs(host) == {"closed": 1}
    report(secrets=rounds + 1)
