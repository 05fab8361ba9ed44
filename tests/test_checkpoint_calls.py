"""`checkpoint`, `changes` and `restore`, with which a program resets a workspace."""

import asyncio

import pytest
import toolpen
from harness import BINARY, DEADLINE
from undoing import listed, make_project, report, snapshot, succeed


def options(host):
    return {"binary": BINARY, "env": host.env, "workspace": host.workspace}


def test_an_evaluation_resets_between_episodes(host, backend):
    make_project(host)
    before = snapshot(host.workspace)
    with toolpen.Session(backend=backend, **options(host)) as pen:
        mark = pen.checkpoint()
        for episode in ("git add -A; git commit -m x; git gc", "rm -rf app; echo x > app"):
            assert pen.terminal(episode)["exit_code"] == 0
            pen.write_file("answer", "42")
            host.write("by the harness")
            calls = {it["path"]: it["call"] for it in pen.changes(since=mark)}
            assert calls["answer"] and calls["by the harness"] is None
            after = snapshot(host.workspace)
            assert pen.restore(mark)["conflicts"] == []
            assert snapshot(host.workspace) == before
            assert pen.changes(since=mark) == pen.changes() == []
            assert pen.terminal("cat app/notes.txt")["output"] == "untracked"
    assert listed(host) == {}
    report(host, "redo")
    assert snapshot(host.workspace) == after


def test_a_mark_outlasts_its_session(host):
    file = host.write("a", "first")

    async def work():
        async with toolpen.AsyncSession(**options(host)) as pen:
            mark = await pen.checkpoint()
        file.write_text("second")
        async with toolpen.AsyncSession(**options(host)) as pen:
            return await pen.restore(mark)

    assert asyncio.run(work())["restored"] == [{"path": "a", "kind": "modified", "call": None}]
    assert file.read_text() == "first"


def test_a_bad_mark_is_an_error_and_the_session_goes_on(host):
    pen = host.session()
    for mark in ("0" * 64, "../latest", 7, None):
        assert (
            "mark" in pen.start("toolpen/restore", mark=mark).result(DEADLINE)["error"]["message"]
        )
    succeed(pen, "touch a")
    assert [it["path"] for it in pen.request("toolpen/changes")["changes"]] == ["a"]
    with (
        toolpen.Session(checkpoints=False, **options(host)) as off,
        pytest.raises(toolpen.Error, match="checkpoints are off"),
    ):
        off.checkpoint()
