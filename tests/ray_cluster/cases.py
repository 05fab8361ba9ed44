"""Starts two Ray nodes and uses them as an evaluation run would. test_ray.py runs it."""

import io
import os
import signal
import subprocess
import sys
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import ray
import toolpen.ray
from ray.cluster_utils import Cluster
from ray.exceptions import ActorUnavailableError
from toolpen import Error
from toolpen.ray import SessionLost

ROOT = Path(sys.argv[1])
SECRET = "made-up-key-4711"
RETRIES = {"max_restarts": -1, "max_task_retries": -1}
NAP = "sleep 612.5"
pool = ThreadPoolExecutor()
# A failed case must not wait for a call that is still in the pool.
sys.excepthook = lambda *error: (sys.__excepthook__(*error), os._exit(1))


def session(node, ray_options=None, **options):
    actor_options = {"resources": {node: 1}, **(ray_options or {})}
    return toolpen.ray.Session(root=ROOT, actor_options=actor_options, **options)


def policy(body):
    return f'version = 1\nextends = "workspace"\n[filesystem]\n{body}\n'


def tar(name, content, **links):
    packed, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size, member.mode = len(content), 0o755
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for link_name, target in links.items():
            link = tarfile.TarInfo(link_name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def eventually(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.05)


def is_napping():
    for entry in Path("/proc").iterdir():
        try:
            if (entry / "cmdline").read_bytes().replace(b"\0", b" ").startswith(NAP.encode()):
                return True
        except OSError:
            continue
    return False


def verifies(log, *flags):
    Path("log.jsonl").write_bytes(log)
    command = ["toolpen", "audit", "verify", *flags, "log.jsonl"]
    return subprocess.run(command, capture_output=True).returncode == 0


def each_node_runs_a_session_with_its_own_workspace():
    seed = {
        "archive": tar("bin/check", b"#!/bin/sh\ncat name\n", check="bin/check"),
        "files": {".env": f"KEY={SECRET}", "AGENTS.md": "Be brief.", "data/raw": b"\xff"},
    }
    pens = list(pool.map(lambda node: session(node, **seed), ["first", "second"]))
    assert {pen.node_id for pen in pens} == {node["NodeID"] for node in ray.nodes()}
    assert pens[0].node_id != pens[1].node_id
    folders = [Path(pen.terminal("pwd")["output"]) for pen in pens]
    for pen in pens:
        pen.write_file("name", pen.node_id)
    for pen, own, other in zip(pens, folders, reversed(folders), strict=True):
        assert pen.terminal("./check")["output"] == pen.node_id
        assert "Be brief." in pen.context()["text"]
        assert pen.terminal(f"cat {other}/name")["exit_code"] != 0
        assert pen.read_file(".env")["denied"]
        assert SECRET not in pen.terminal("cat .env")["output"]
        assert SECRET in (own / ".env").read_text()
        assert "JSON" in pen.call("terminal", "{")["error"]
        pen.write_bytes("data/big", pen.read_bytes("data/raw") * (5 << 20))
        assert pen.exec(["cmp", "-", "data/big"], stdin=b"\xff" * (5 << 20)).exit_code == 0
        with raises(PermissionError, ".env"):
            pen.read_bytes(".env")
        assert verifies(pen.audit_log()) and not verifies(pen.audit_log(), "--closed")
        pen.terminal("mkdir -p locked/in && chmod 0 locked/in locked")
    for pen in pens:
        head = pen.audit()["head"]
        pen.close()
        assert b"./check" in pen.audit_log()
        assert verifies(pen.audit_log(), "--closed", "--head", head)
        with raises(Error, "closed"):
            pen.todo()
    assert not os.listdir(ROOT)
    with session("first", backend="local", **seed) as unconfined:
        assert SECRET in unconfined.terminal("cat .env")["output"]


def a_bad_start_says_why_and_leaves_nothing():
    for options, cause in [
        ({"files": {"../../escaped": ""}}, "outside the workspace"),
        ({"archive": tar("../../escaped", b"")}, "outside the workspace"),
        ({"archive": tar("door/escaped", b"", door=str(ROOT))}, "File exists"),
        ({"archive": b"plain text"}, "not a whole tar file"),
        ({"policy": "missing"}, "cannot read the policy"),
    ]:
        with raises(Error, cause):
            session("first", **options)
    with raises(TypeError, "polcy"):
        session("first", polcy="read-only")
    assert not os.listdir(ROOT)


def ctrl_c_ends_the_command_and_a_dropped_session_is_removed():
    def interrupt():
        eventually(is_napping)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    pen = session("second")
    pool.submit(interrupt)
    with raises(KeyboardInterrupt, ""):
        pen.terminal(NAP)
    eventually(lambda: not is_napping())
    assert pen.terminal("echo on")["output"] == "on"
    del pen
    eventually(lambda: not os.listdir(ROOT))


@contextmanager
def out_of_reach(has_arrived):
    """Ray says twice that the actor is unavailable: after a task has run, or while it runs."""
    get, failures = ray.get, [ActorUnavailableError("a made-up fault", None)] * 2

    def failing(reference, **options):
        if has_arrived or not failures:
            value = get(reference, **options)
        if failures:
            raise failures.pop()
        return value

    with mock.patch("ray.get", failing):
        yield
    assert not failures


def an_actor_that_is_out_of_reach_for_a_while_loses_and_repeats_nothing():
    for has_arrived in (True, False):
        pen = session("first")
        with out_of_reach(has_arrived):
            assert pen.terminal("echo ran >> runs; sleep 1; cat runs")["output"] == "ran"
        with out_of_reach(has_arrived):
            pen.close()
        assert verifies(pen.audit_log(), "--closed") and not os.listdir(ROOT)


def lose_in_mid_call(node, kill):
    """Returns a session whose actor was killed in a call, with Ray told to retry for ever."""
    tally = Path.cwd() / node
    tally.mkdir()
    options = RETRIES | {"name": node}
    pen = session(node, options, policy_text=policy(f'write = ["{tally}"]'))
    call = pool.submit(pen.terminal, f"echo ran >> {tally}/runs; {NAP}")
    eventually(is_napping)
    kill()
    with raises(SessionLost, "was not repeated"):
        call.result(60)
    eventually(lambda: not is_napping())
    return pen, tally / "runs"


def a_restarted_actor_is_lost_and_repeats_nothing():
    pen, runs = lose_in_mid_call(
        "first", lambda: ray.kill(ray.get_actor("first"), no_restart=False)
    )

    def is_back():
        try:
            pen.terminal(f"echo again >> {runs}")
        except SessionLost as error:
            return "Ray restarted" in str(error)
        raise AssertionError("a call ran in a new sandbox")

    eventually(is_back)
    pen.close()
    assert runs.read_text() == "ran\n"


def a_killed_node_loses_only_its_own_sessions():
    with session("first") as survivor:
        pen, runs = lose_in_mid_call("second", lambda: cluster.remove_node(second, False))
        with raises(SessionLost, "lost"):
            pen.todo()
        pen.close()
        with raises(SessionLost, "audit log"):
            pen.audit_log()
        assert runs.read_text() == "ran\n"
        assert survivor.terminal("echo on")["output"] == "on"


small = {"num_cpus": 1, "object_store_memory": 80 << 20, "include_dashboard": False}
cluster = Cluster()
cluster.add_node(resources={"first": 8}, **small)
second = cluster.add_node(resources={"second": 8}, **small)
ray.init(address=cluster.address)
for case in [
    each_node_runs_a_session_with_its_own_workspace,
    a_bad_start_says_why_and_leaves_nothing,
    ctrl_c_ends_the_command_and_a_dropped_session_is_removed,
    an_actor_that_is_out_of_reach_for_a_while_loses_and_repeats_nothing,
    a_restarted_actor_is_lost_and_repeats_nothing,
    a_killed_node_loses_only_its_own_sessions,
]:
    started = time.monotonic()
    case()
    print(f"{case.__name__}: {time.monotonic() - started:.0f} s")
print("all cases passed")
