"""The broker under races, signals and blocked calls, and beside the kernel's own answers."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import eventually
from routes import SECRET
from stress import SEED, report, size

# A second thread swaps the path in memory, or the file at the path, while the first one opens it.
SWAPS = """
import collections, ctypes, json, os, sys, threading
libc, (route, wanted) = ctypes.CDLL(None), sys.argv[1:]
path, swaps, met = ctypes.create_string_buffer(b"door"), 0, collections.Counter()
os.symlink(".env", "link"); os.symlink("open", "door")
def swap():
    global swaps
    while True:
        if route == "memory":
            ctypes.memmove(path, (b".env", b"open")[swaps % 2], 4)
        else:
            libc.renameat2(-100, b"door", -100, b"link", 2)
        swaps += 1
threading.Thread(target=swap, daemon=True).start()
while min(swaps, met.total() * 5) < int(wanted) or len(met) < 2:
    if (fd := libc.open(path, os.O_RDONLY)) >= 0:
        met[os.read(fd, 30).decode()] += 1
        os.close(fd)
print(json.dumps({"swaps": swaps, "met": met}))
"""
STORM = """
import os, signal, sys
signals = 0
def count(*_):
    global signals
    signals += 1
signal.signal(signal.SIGALRM, count)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for number in range(int(sys.argv[1])):
    # None of these can be made twice, so a call that was both made and retried would fail.
    os.mkdir("a"); os.close(os.open("a/b", os.O_CREAT | os.O_EXCL))
    os.rename("a/b", "c"); os.unlink("c"); os.rmdir("a")
signal.setitimer(signal.ITIMER_REAL, 0)
print(signals, len(os.listdir("/proc/self/fd")))
"""
SUITES = ["test_os", "test_posix", "test_shutil", "test_tempfile", "test_subprocess"]


@pytest.fixture(autouse=True)
def container(host):
    host.become("docker")


def run_python(host, *arguments, flags=()):
    pen = host.session(*flags)
    waiter = pen.start_call("terminal", command=" ".join(["python3", *arguments]), timeout=600)
    waiter.result()
    return pen.finish_call(waiter)


@pytest.mark.parametrize("route", ["memory", "link"])
def test_a_swap_from_a_second_thread_never_opens_a_secret(host, route):
    host.write(".env", SECRET), host.write("open", "open"), host.write("swaps.py", SWAPS)
    result = run_python(host, "swaps.py", route, str(size(5_000, 100_000)))
    assert result["exit_code"] == 0 and SECRET not in result["output"], result
    report(route=route, outcome=result["output"])
    for name in ("door", "link"):
        (host.workspace / name).unlink()
    lifted = host.policy("[filesystem]\nexcept = ['.env']")
    assert SECRET in run_python(host, "swaps.py", route, "1", flags=lifted)["output"]


def test_a_storm_of_signals_repeats_no_call_and_leaks_no_descriptor(host):
    host.write("storm.py", STORM)
    result = run_python(host, "storm.py", str(size(300, 30_000)))
    assert result["exit_code"] == 0, result
    signals, descriptors = map(int, result["output"].split())
    calm = run_python(host, "storm.py", "0")["output"].split()[1]
    assert signals > 10 and descriptors == int(calm)
    report(signals=signals)


def test_an_open_that_blocks_on_a_fifo_blocks_no_other(host):
    pen = host.session()
    script = "mkfifo a b; cat a > got & echo sent > b & touch ready; cat b; echo late > a; wait"
    assert pen.terminal(script)["output"] == "sent"
    assert (host.workspace / "got").read_text() == "late\n"
    job = pen.terminal("touch waiting; cat a", background=True)["session_id"]
    eventually((host.workspace / "waiting").exists)
    assert pen.terminal("timeout 0.1 cat b; echo $?")["output"] == "124"
    assert pen.call("process", action="kill", session_id=job)["status"] == "killed"


@pytest.mark.parametrize("parent", [".", "/tmp"])
def test_random_file_calls_end_as_they_do_without_the_broker(host, parent):
    shutil.copy(Path(__file__).with_name("file_calls.py"), host.workspace)
    for number in range(size(3, 100)):
        command = ["run", "python3", "file_calls.py", f"{SEED} {number}", 1500]
        bare = host.toolpen("--backend", "local", *command, ".")
        brokered = host.toolpen(*command, parent)
        assert bare.returncode == 0 and " None\n" in bare.stdout, bare.stderr
        assert brokered.stdout.splitlines() == bare.stdout.splitlines(), number


def passing_tests(host, suites):
    command = f"/usr/bin/python3 -m test --junit-xml results.xml {' '.join(suites)}"
    with host.popen("run", *command.split(), stdin=-3, stdout=sys.stderr) as process:
        process.wait()
    cases = ElementTree.parse(host.workspace / "results.xml").iter("testcase")
    failed = ("error", "failure", "skipped")
    names = {case.get("name") for case in cases if all(case.find(it) is None for it in failed)}
    # A test with a failed subtest has neither a name nor an outcome.
    return names - {None}


@pytest.mark.heavy
def test_cpythons_own_tests_pass_as_they_do_with_mounts(host):
    suites = SUITES[: size(4, 5)]
    brokered = passing_tests(host, suites)
    host.launcher.clear()
    mounted = passing_tests(host, suites)
    assert len(mounted) > 500 and mounted <= brokered, sorted(mounted - brokered)
    report(with_mounts=len(mounted), under_broker=len(brokered), only=sorted(mounted - brokered))
