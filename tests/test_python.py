"""The Python package, on the real binary. Most tests run on both of its clients."""

import asyncio
import base64
import gc
import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import toolpen
from harness import BINARY, DEADLINE, REPO, eventually, pids_running, write

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


class Awaited:
    """An `AsyncSession` on a loop of its own, behind the methods of a `Session`."""

    def __init__(self, host, **options):
        self.loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        thread.start()
        host.on_close(self.loop.close)
        host.on_close(thread.join)
        host.on_close(lambda: self.loop.call_soon_threadsafe(self.loop.stop))
        self.session = toolpen.AsyncSession(**options)
        self.wait(self.session.__aenter__())

    def wait(self, call):
        return asyncio.run_coroutine_threadsafe(call, self.loop).result(DEADLINE)

    def __getattr__(self, name):
        return lambda *args, **options: self.wait(getattr(self.session, name)(*args, **options))


def usual(host):
    return {"binary": BINARY, "env": host.env, "workspace": host.workspace}


@pytest.fixture(params=["blocking", "async"])
def start(request, host):
    def start(**options):
        options = usual(host) | options
        is_async = request.param == "async"
        session = Awaited(host, **options) if is_async else toolpen.Session(**options)
        host.on_close(session.close)
        return session

    return start


def sleeper():
    """A command that outlasts the test, and that no other test runs."""
    return f"sleep 600.{uuid.uuid4().int % 10**12}"


def servers(host):
    return pids_running(f"--workspace={host.workspace} ")


def program(host, code, packages=REPO / "python", path=None, **options):
    """Starts a user's program, in a process group of its own as a terminal would."""
    path = path or f"{Path(BINARY).parent}:{host.env['PATH']}"
    env = host.env | {"PYTHONPATH": str(packages), "PATH": path}
    # With no site packages: the package needs none.
    command = [sys.executable, "-BSu", "-c", f"import toolpen\n{code}"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options |= {"cwd": host.workspace, "env": env, "text": True, "start_new_session": True}
    process = subprocess.Popen(command, **pipes, **options)
    host.on_close(process.kill)
    return process


def script(path, body):
    write(path, f"#!/bin/sh\n{body}\n").chmod(0o755)
    return path


def test_each_tool_has_a_method(host, start):
    pen = start()
    assert pen.write_file(Path("a.py"), "x = 1\n")["bytes_written"] == 6
    assert pen.patch("a.py", "1", "2")["success"]
    assert pen.read_file("a.py", limit=1)["content"] == "1|x = 2"
    assert pen.search_files("x = 2", output_mode="count")["total_count"] == 1
    assert pen.terminal("cat a.py; exit 3")["exit_code"] == 3
    assert pen.execute_code("print(6 * 7)")["output"].strip() == "42"
    job = pen.terminal("echo é", background=True, notify_on_complete=True)["session_id"]
    assert pen.process("wait", session_id=job)["output"].strip() == "é"
    assert pen.todo()["todos"] == []


@pytest.mark.parametrize("client", [toolpen.Session, toolpen.AsyncSession])
def test_methods_and_result_types_match_the_schemas(host, client):
    for tool in host.session().request("tools/list")["tools"]:
        signature = inspect.signature(getattr(client, tool["name"]))
        assert set(signature.parameters) - {"self"} == set(tool["inputSchema"]["properties"])
        keys = set(signature.return_annotation.__annotations__) - {"base64_content"}
        assert keys == set(tool["outputSchema"]["properties"]), tool["name"]


def test_the_two_clients_have_the_same_methods():
    def surface(client):
        names = [name for name in dir(client) if name[0] != "_"] + ["__init__"]
        return {name: inspect.signature(getattr(client, name)) for name in names}

    assert surface(toolpen.Session) == surface(toolpen.AsyncSession)


@pytest.mark.parametrize("path", ["api/v]\n1/dot.png", "api/AGENTS.md", "missing", ".env"])
def test_a_result_is_what_toolpen_call_prints(host, start, path):
    host.write("api/AGENTS.md", "Use [tabs]\nhere.")
    host.write("api/v]\n1/AGENTS.md", "Frozen.")
    host.write("api/v]\n1/dot.png", PNG)
    host.write(".env", "KEY=made-up")
    result = start().read_file(path)
    assert result == host.call("read_file", path=path)
    if path.endswith(".png"):
        assert base64.b64decode(result["base64_content"]) == PNG
        assert [rule["content"] for rule in result["rules"]] == ["Use [tabs]\nhere.", "Frozen."]


def test_a_models_mistakes_are_results(start):
    pen = start()
    for name, arguments, cause in [
        ("terminal", '{"command": "ls', "not valid JSON"),
        ("terminal", "[1]", "JSON object"),
        ("terminal", '{"command": "\\ud800"}', "surrogate"),
        ("terminal", '{"command": "ls", "timeout": NaN}', "not valid JSON"),
        ("terminal", "{}", "command"),
        ("terminal", {"command": "x" * (64 << 20)}, "64 MiB"),
        ("terminal", {"command": "ls", "session": "other"}, "session"),
        ("session_open", {}, "unknown tool"),
        ("fly", None, "fly"),
    ]:
        assert cause in pen.call(name, arguments)["error"]
    assert pen.call("terminal", '{"command": "echo on"}')["output"] == "on"
    assert pen.call("todo", "")["todos"] == []


def test_schemas_come_in_both_shapes(host, start):
    pen, listed = start(), host.session().request("tools/list")["tools"]
    shaped = zip(listed, pen.tools("openai"), pen.tools("anthropic"), strict=True)
    for tool, openai, anthropic in shaped:
        named = {"name": tool["name"], "description": tool["description"]}
        function = named | {"parameters": tool["inputSchema"]}
        assert openai == {"type": "function", "function": function}
        assert anthropic == named | {"input_schema": tool["inputSchema"]}
    with pytest.raises(ValueError, match="anthropic"):
        pen.tools("other")


def test_context_references_and_the_task_list(host, start):
    host.write("AGENTS.md", "Be brief.")
    host.write("notes.txt", "a note " * 200)
    pen = start(entry="gateway")
    assert "Be brief." in pen.context()["text"]
    assert "a note" in pen.expand("see @file:notes.txt")["message"]
    assert pen.expand("see @file:notes.txt", context_length=100)["blocked"]
    assert pen.compressed() is None
    saved = pen.todo([{"id": "1", "content": "Fix the cart", "status": "pending"}])
    resumed = start()
    resumed.restore_todos(saved)
    assert "Fix the cart" in resumed.compressed()
    with pytest.raises(toolpen.Error, match="todos"):
        resumed.restore_todos({"other": 1})


def test_closing_ends_calls_and_jobs_and_finishes_the_log(host, start):
    pen, job, command = start(), sleeper(), sleeper()
    pen.terminal(job, background=True)
    audit = pen.audit()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(pen.terminal, command)
        eventually(lambda: pids_running(job) and pids_running(command))
        pen.close()
        assert isinstance(call.exception(DEADLINE), toolpen.Error) or call.result()["error"]
    assert not (servers(host) or pids_running(job) or pids_running(command))
    verified = host.toolpen("audit", "verify", "--closed", "--head", audit["head"], audit["log"])
    assert verified.returncode == 0, verified
    with pytest.raises(toolpen.Error, match="closed"):
        pen.terminal("true")


def test_keywords_are_the_global_flags(host, start, monkeypatch):
    monkeypatch.chdir(host.workspace)
    (host.workspace / "--json").mkdir()
    pen = start(cwd="--json", home=host.outside, policy="read-only", context_length=1_000_000)
    assert pen.terminal("pwd")["output"] == str(host.workspace / "--json")
    assert pen.write_file("a", "")["denied"]
    assert Path(pen.audit()["log"]).is_relative_to(host.outside)
    control = start()
    assert pen.context()["max_chars"] > control.context()["max_chars"]
    assert not control.write_file("a", "").get("error")


def test_a_failure_to_start_raises_with_the_cause(host, start):
    for options, cause in [
        ({"policy": "-missing"}, "cannot read the policy .*-missing"),
        ({"backend": "docker"}, "docker"),
        ({"binary": host.outside / "none"}, "No such file"),
        ({"binary": script(host.outside / "other", "echo hello; exec cat")}, "not toolpen"),
    ]:
        with pytest.raises(toolpen.Error, match=cause):
            start(**options)
    assert not servers(host)


def test_a_dead_server_fails_every_call(host, start):
    pen, commands = start(), [sleeper(), sleeper()]
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(pen.terminal, command) for command in commands]
        eventually(lambda: all(map(pids_running, commands)))
        for pid in servers(host):
            os.kill(pid, signal.SIGKILL)
        for call in calls:
            with pytest.raises(toolpen.Error, match="killed by signal 9"):
                call.result(DEADLINE)
    with pytest.raises(toolpen.Error, match="killed by signal 9"):
        pen.terminal("touch ran")
    assert not (host.workspace / "ran").exists()
    eventually(lambda: not any(map(pids_running, commands)))


def test_calls_overlap_and_each_gets_its_own_answer(host, start):
    pen = start()
    with ThreadPoolExecutor(16) as pool:
        slow = pool.submit(pen.terminal, "touch began; until [ -e go ]; do sleep 0.05; done")
        eventually((host.workspace / "began").exists)
        outputs = pool.map(lambda n: pen.terminal(f"echo {n}")["output"], range(200))
        assert list(outputs) == [str(n) for n in range(200)]
        assert not slow.done()
        host.write("go")
        assert slow.result(DEADLINE)["exit_code"] == 0


def test_many_megabytes_go_both_ways(host, start):
    pen, image, text = start(), PNG + os.urandom(3_700_000), "é" * (4 << 20)
    host.write("big.png", image)
    with ThreadPoolExecutor() as pool:
        reads = [pool.submit(pen.read_file, "big.png") for _ in range(2)]
        assert pen.write_file("big.txt", text)["bytes_written"] == 8 << 20
        assert all(base64.b64decode(it.result()["base64_content"]) == image for it in reads)


def test_warnings_at_the_start_are_logged(host, start, caplog):
    start(entry="gateway")
    assert not caplog.text
    host.write("AGENTS.md", "A rule.\n" * 10_000)
    (warning,) = start(entry="gateway").context()["warnings"]
    assert warning in caplog.text


def test_a_flood_on_stderr_stalls_nothing(host, start):
    noisy = script(host.outside / "noisy", f'yes | head -c 5000000 >&2; exec {BINARY} "$@"')
    assert start(binary=noisy).terminal("echo on")["output"] == "on"


def test_ctrl_c_ends_the_command_and_not_the_session(host):
    command = sleeper()
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with toolpen.Session() as pen:
    pen.terminal("export KEPT=yes")
    try:
        pen.terminal(input())
    except KeyboardInterrupt:
        input()
        print(pen.terminal("echo $KEPT")["output"])
"""
    process = program(host, code)
    print(command, file=process.stdin, flush=True)
    eventually(lambda: pids_running(command))
    os.killpg(process.pid, signal.SIGINT)
    eventually(lambda: not pids_running(command))
    assert process.communicate("\n", DEADLINE) == ("yes\n", "")


def test_interrupts_at_any_moment_lose_no_other_threads_answer(host):
    host.write("long.txt", ("x" * 150 + "\n") * 500)
    code = """
import random, signal, threading
def interrupt(*_):
    raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
pen, done, lines = toolpen.Session(), threading.Event(), set()
def read():
    while not done.is_set():
        lines.add(pen.read_file("long.txt")["total_lines"])
other = threading.Thread(target=read)
other.start()
random.seed(1)
for _ in range(200):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.01))
        while True:
            pen.call("todo", {"padding": "x" * random.choice([1, 400_000])})
    except KeyboardInterrupt:
        pass
done.set()
other.join()
print(lines, pen.terminal("echo on")["output"])
"""
    assert program(host, code).communicate(timeout=DEADLINE) == ("{500} on\n", "")


def test_cancelling_a_task_ends_the_command_and_not_the_session(host):
    async def main(command):
        async with toolpen.AsyncSession(**usual(host)) as pen:
            task = asyncio.create_task(pen.terminal(command))
            await asyncio.to_thread(eventually, lambda: pids_running(command))
            task.cancel()
            await asyncio.to_thread(eventually, lambda: not pids_running(command))
            assert task.cancelled()
            assert (await pen.terminal("echo on"))["output"] == "on"

    asyncio.run(main(sleeper()))


def test_a_forgotten_session_is_closed(host):
    async def main():
        pen = toolpen.AsyncSession(**usual(host))
        await pen.todo()
        blocking = toolpen.Session(**usual(host))
        assert len(servers(host)) >= 2
        del pen, blocking
        gc.collect()
        assert not servers(host)

    asyncio.run(main())


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
@pytest.mark.parametrize(
    "opening",
    [
        "pen = toolpen.Session(); pen.terminal(input(), background=True)",
        "pen = toolpen.AsyncSession(); asyncio.run(pen.terminal(input(), background=True))",
    ],
)
def test_no_process_outlives_the_interpreter(host, opening, ending):
    job, process = sleeper(), program(host, f"import asyncio, os\n{opening}\ninput()\n{ending}")
    print(job, file=process.stdin, flush=True)
    eventually(lambda: pids_running(job))
    assert process.communicate("\n", DEADLINE) == ("", "")
    eventually(lambda: not pids_running(job))
    eventually(lambda: host.toolpen("audit", "verify", "--closed").returncode == 0)


def test_a_forked_child_leaves_the_session_to_its_parent(host):
    code = """
import os, sys
pen = toolpen.Session()
if os.fork() == 0:
    try:
        pen.todo()
    except toolpen.Error as error:
        sys.exit(str(error))
os.wait()
print(pen.terminal("echo on")["output"])
"""
    output, complaint = program(host, code).communicate(timeout=DEADLINE)
    assert output == "on\n" and "after a fork" in complaint


def test_the_packaged_binary_comes_before_the_one_on_path(host):
    site = host.outside / "lib/python3/site-packages"
    shutil.copytree(REPO / "python/toolpen", site / "toolpen")

    def found(path):
        finder = program(host, "print(toolpen.find_binary())", packages=site, path=path)
        return "".join(finder.communicate(timeout=DEADLINE)).strip()

    assert "not on PATH" in found(str(host.home))
    on_path = script(host.home / "toolpen", "")
    assert found(str(host.home)) == str(on_path)
    packaged = script(host.outside / "bin/toolpen", "")
    write(site / "toolpen-1.dist-info/METADATA", "Name: toolpen\nVersion: 1\n")
    write(site / "toolpen-1.dist-info/RECORD", "../../../bin/toolpen,,\n")
    assert found(str(host.home)) == str(packaged)


def test_the_manuals_first_example_runs(host):
    example = (REPO / "docs/libraries.md").read_text().split("```python\n")[1].split("```")[0]
    host.write("shop/Makefile", "test:\n\t@true\n")
    host.write("shop/.env", "KEY=made-up")
    output, complaint = program(host, example).communicate(timeout=DEADLINE)
    assert (output.split(), complaint) == (["0", "read"], "")


def test_bytes_are_an_error_and_saved_todos_may_be_text(host):
    with toolpen.Session(binary=BINARY, env=host.env, workspace=host.workspace) as pen:
        assert "bytes" in pen.write_file("a", b"x")["error"]
        saved = json.dumps(pen.todo(todos=[{"id": "1", "content": "Go", "status": "pending"}]))
        pen.todo(todos=[])
        pen.restore_todos(saved)
        assert "Go" in pen.compressed()
