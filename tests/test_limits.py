"""`[limits]` on memory and processes. Each hog is bounded, so that a broken limit harms nothing."""

import json

import pytest

FORKS = """
import os, time
for _ in range(200):
    if os.fork() == 0:
        time.sleep(30)
        os._exit(0)
time.sleep(0.3)
print("survived")
"""
HOG = """
import time
held = [b"x" * (10 << 20) for _ in range(40)]
time.sleep(1)
print("survived")
"""
CASES = {"processes": (FORKS, "processes = 40"), "memory": (HOG, 'memory = "100MiB"')}


def named(result):
    return [entry["target"] for entry in result.get("blocked", []) if entry["access"] == "exceed"]


@pytest.mark.parametrize("kind", ["full", "docker"])
@pytest.mark.parametrize("limit", CASES)
def test_a_hog_ends_with_the_limits_name_and_the_session_lives_on(host, kind, limit):
    code, line = CASES[limit]
    host.become(kind)
    host.write("hog.py", code)
    assert "survived" in host.call("terminal", command="python3 hog.py")["output"]
    pen = host.session(*host.policy(f"[limits]\n{line}"))
    job = pen.terminal("sleep 300", background=True)["session_id"]
    results = [pen.terminal("python3 hog.py"), pen.call("execute_code", code=code)]
    for result in results:
        assert "survived" not in result["output"] and named(result) == [limit]
    assert "policy.toml:4" in results[0]["blocked"][-1]["rule"]
    after = pen.terminal("echo alive")
    assert after["output"] == "alive" and not named(after)
    assert pen.call("process", action="poll", session_id=job)["status"] == "running"


@pytest.mark.parametrize("limit", CASES)
def test_run_names_the_limit_on_stderr(host, limit):
    code, line = CASES[limit]
    run = host.toolpen(*host.policy(f"[limits]\n{line}"), "run", "python3", "-c", code)
    assert run.returncode != 0 and f"limits.{limit}" in run.stderr and "survived" not in run.stdout


def test_a_fork_bomb_is_ended(host):
    pen = host.session(*host.policy("[limits]\nprocesses = 30"))
    # Eight levels deep, so at most 511 shells.
    result = pen.terminal("f() { (($1)) && { f $(($1-1)) & f $(($1-1)) & }; sleep 20; }; f 8")
    assert named(result) == ["processes"]
    assert pen.terminal("pgrep -c sleep")["output"] == "0"


def test_work_within_the_limits_is_left_alone(host):
    flags = host.policy('[limits]\nprocesses = 30\nmemory = "100MiB"')
    shared = (
        "import os, time\nheld = b'x' * (40 << 20)\n"
        "for _ in range(8):\n    if os.fork() == 0: time.sleep(0.3); os._exit(0)\n"
        "while True:\n    try: os.wait()\n    except OSError: break"
    )
    pen = host.session(*flags)
    assert pen.call("execute_code", code=shared)["status"] == "success"
    assert pen.terminal("for n in $(seq 400); do /bin/true; done")["exit_code"] == 0


def test_the_kernel_holds_the_ceiling_where_doctor_says_so(host):
    strength = json.loads(host.toolpen("doctor", "--json").stdout)["limits"]["processes"]
    ceilings = host.sh(
        "ulimit -Hu; cat /proc/sys/kernel/pid_max", *host.policy("[limits]\nprocesses = 40")
    )
    assert bool({"57", "355"} & set(ceilings.stdout.split())) == (strength == "hard")


def test_a_storage_limit_is_refused_where_it_cannot_hold(host):
    host.become("docker")
    run = host.sh("true", *host.policy('[limits]\nstorage = "10MiB"'))
    assert run.returncode == 125 and "policy.toml:4" in run.stderr
