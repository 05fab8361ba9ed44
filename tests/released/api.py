"""A program on all of the Python API of 0.1.0. It runs in a folder that holds `workspace/`."""

import asyncio
import inspect
import json
import os
from pathlib import Path

import toolpen
from toolpen import results

WORKSPACE = Path("workspace").resolve()
KEYWORDS = {
    "home": "profiles",
    "profile": "default",
    "backend": "sandbox",
    "policy": "workspace",
    "workspace": WORKSPACE,
    "cwd": WORKSPACE,
    "entry": "cron",
    "workdir": WORKSPACE,
    "context_length": 64000,
    "binary": toolpen.find_binary(),
    "env": dict(os.environ),
}


async def use(pen, answer):
    """Calls every method with every argument. `answer` awaits a call, or takes its value."""
    written: results.WriteFileResult = await answer(pen.write_file("api/a.py", "x = 1\ny = 1\n"))
    assert written["bytes_written"] == 12
    assert written["rules"] == [{"path": "api/AGENTS.md", "content": "Use tabs."}]
    page: results.ReadFileResult = await answer(pen.read_file(Path("api/a.py"), offset=2, limit=1))
    assert page["content"] == "2|y = 1"
    denial: results.Denial = (await answer(pen.read_file(".env")))["denied"]
    assert denial["access"] == "read" and denial["rule"] and denial["remedy"]

    edit = pen.patch("api/a.py", "1", "2", replace_all=True, mode="replace")
    assert (await answer(edit))["replacements"] == 2
    patch = "*** Begin Patch\n*** Update File: api/a.py\n-y = 2\n+y = 3\n*** End Patch"
    assert (await answer(pen.patch(mode="patch", patch=patch)))["success"]
    search = pen.search_files(
        "y = 3",
        target="content",
        path="api",
        file_glob="*.py",
        limit=5,
        offset=0,
        output_mode="content",
        context=0,
    )
    assert [it["line"] for it in (await answer(search))["matches"]] == [2]

    ran: results.TerminalResult = await answer(pen.terminal("pwd", timeout=60, workdir="api"))
    assert (ran["output"], ran["exit_code"], ran["error"]) == (str(WORKSPACE / "api"), 0, None)
    started = pen.terminal(
        "head -1", background=True, pty=False, notify_on_complete=True, watch_patterns=["never"]
    )
    job = (await answer(started))["session_id"]
    await answer(pen.process("submit", session_id=job, data="hello"))
    assert (await answer(pen.process("wait", session_id=job, timeout=60)))["exit_code"] == 0
    log = await answer(pen.process("log", session_id=job, offset=0, limit=5))
    assert log["output"].strip() == "hello"
    assert (await answer(pen.execute_code("print(6 * 7)")))["output"].strip() == "42"

    task = {"id": "1", "content": "Fix it", "status": "pending"}
    todos: results.TodoResult = await answer(pen.todo([task], merge=False))
    await answer(pen.todo([]))
    assert await answer(pen.compressed()) is None
    await answer(pen.restore_todos(todos))
    await answer(pen.restore_todos(json.dumps(todos)))
    assert "Fix it" in await answer(pen.compressed())

    assert (await answer(pen.call("terminal", '{"command": "exit 3"}')))["exit_code"] == 3
    assert (await answer(pen.call("terminal", {})))["error"]
    assert "terminal" in [it["function"]["name"] for it in await answer(pen.tools("openai"))]
    assert all(it["input_schema"] for it in await answer(pen.tools("anthropic")))
    context: results.Context = await answer(pen.context())
    assert "Run make." in context["text"] and context["warnings"] == []
    expansion: results.Expansion = await answer(pen.expand("@file:AGENTS.md", context_length=9000))
    assert "Run make." in expansion["message"]
    audit: results.Audit = await answer(pen.audit())
    assert audit["head"] in Path(audit["log"]).read_text()

    await answer(pen.close())
    try:
        await answer(pen.terminal("true"))
    except toolpen.Error:
        print(type(pen).__name__, "passed")


async def value(returned):
    assert not inspect.isawaitable(returned)
    return returned


async def main():
    (WORKSPACE / "api").mkdir()
    (WORKSPACE / "api/AGENTS.md").write_text("Use tabs.\n")
    (WORKSPACE / "AGENTS.md").write_text("Run make.\n")
    (WORKSPACE / ".env").write_text("KEY=made-up\n")
    with toolpen.Session(**KEYWORDS) as pen:
        await use(pen, value)
    async with toolpen.AsyncSession(**KEYWORDS) as pen:
        await use(pen, lambda awaitable: awaitable)


asyncio.run(main())
