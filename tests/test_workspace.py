"""Where a workspace may be, and how it is chosen."""

import tempfile
from pathlib import Path

import pytest
from harness import write


@pytest.fixture(params=["tmp", "home", "link", "odd name"])
def project(request, host):
    """A repository in an awkward place, by the name that its user knows."""
    with tempfile.TemporaryDirectory(dir="/tmp") as tmp:
        folder = {
            "tmp": Path(tmp) / "shop",
            "home": host.home / "work/shop",
            "link": host.outside / "real",
            "odd name": host.root / "my café [1] *",
        }[request.param]
        write(folder / "src/a.txt", "one\n")
        host.commit_all(cwd=folder)
        write(folder / ".env", "KEY=made-up")
        if request.param == "link":
            (host.root / "link").symlink_to(folder)
            folder = host.root / "link"
        host.env["PWD"] = str(folder)
        yield folder


def test_work_lands_in_a_workspace_anywhere(host, backend, project):
    pen = host.session(cwd=project)
    assert pen.call("patch", path=f"{project}/src/a.txt", old_string="one", new_string="two")
    assert pen.terminal("cd src && git commit -qam two && pwd -P")["output"] == str(
        project.resolve() / "src"
    )
    pen.call("write_file", path="b.txt", content="two")
    assert pen.call("search_files", pattern="two")["total_count"] == 2
    assert pen.call("execute_code", code="print(open('b.txt').read())")["output"] == "two\n"
    assert "denied" in pen.call("read_file", path="../.env")
    assert host.git("show", "HEAD:src/a.txt", cwd=project) == "two\n"


def test_nothing_beside_a_workspace_seems_saved(host, project):
    pen = host.session("--workspace", project)
    assert "denied" in pen.call("write_file", path="../beside", content="x")
    assert "made-up" not in pen.terminal("cat .env")["output"]


def test_the_workspace_is_the_git_root_and_the_cwd_is_no_boundary(host):
    host.write("top.txt", "top")
    start = host.write("a/b/c").parent
    assert host.sh("cat ../../top.txt", cwd=start).returncode == 1
    host.commit_all()
    assert host.sh("cat ../../top.txt", cwd=start).stdout == "top"


def test_home_and_root_are_never_implied(host):
    for start in (host.home, "/"):
        run = host.sh("true", cwd=start)
        assert run.returncode == 125 and "--workspace" in run.stderr
    assert host.sh("touch mark", "--workspace", ".", cwd=host.home).returncode == 0
    assert (host.home / "mark").exists()


@pytest.mark.parametrize(("cwd", "words"), [("../outside", "read = "), ("gone", "--cwd")])
def test_a_start_directory_must_exist_and_be_granted(host, cwd, words):
    run = host.sh("true", "--workspace", ".", "--cwd", cwd)
    assert run.returncode == 125 and words in run.stderr


def test_a_workspace_that_is_replaced_ends_the_sessions_work(host, kind):
    pen = host.session()
    old = host.workspace.rename(host.root / "old")
    host.workspace.mkdir()
    for result in (pen.call("write_file", path="a", content="x"), pen.terminal("touch a")):
        assert "start a new session" in result["error"]
    assert not [*old.iterdir(), *host.workspace.iterdir()]
    old.rename(host.workspace)
    assert pen.terminal("touch a")["exit_code"] == 0
