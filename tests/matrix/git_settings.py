"""Git work that changes a repository's settings or layout, or leans on the host's set-up."""

import shutil

from harness import eventually, write

from matrix.builds import on_host
from matrix.git import repository, subjects
from matrix.rows import Table, succeed
from matrix.toolchains import require

TASKS = Table()
FROM_A_FOLDER = ("-c", "protocol.file.allow=always")


def settings(host):
    return host.git("config", "--local", "--list").splitlines()


def bare_remote(host):
    """A remote inside the workspace, where commands can push."""
    host.write(".git/info/exclude", "remote.git\n")
    host.git("clone", "-q", "--bare", ".", "remote.git")
    return host.workspace / "remote.git"


@TASKS.row("git: `remote add`, `push -u`, `switch --track`, `branch -m` and `-d`, an identity")
def git_tracking(host):
    repository(host)
    host.git("branch", "shared", cwd=bare_remote(host))
    output = succeed(
        host.session(),
        """git remote add origin ./remote.git; git fetch -q; git config user.email me@example.com
        git switch --track origin/shared; git branch -m ours
        git switch -c gone; git push -u origin gone; git switch ours; git branch -d gone""",
    )
    recorded = [line for line in settings(host) if not line.startswith("core.")]
    assert "error" not in output and recorded == [
        "remote.origin.url=./remote.git",
        "remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*",
        "user.email=me@example.com",
        "branch.ours.remote=origin",
        "branch.ours.merge=refs/heads/shared",
    ]


@TASKS.row("git: `submodule update --init`")
def git_submodule_init(host):
    repository(host)
    host.git(*FROM_A_FOLDER, "submodule", "-q", "add", bare_remote(host), "lib")
    host.commit_all()
    host.git("submodule", "-q", "deinit", "lib")
    shutil.rmtree(host.workspace / ".git/modules")
    succeed(host.session(), f"git {' '.join(FROM_A_FOLDER)} submodule update --init")
    assert host.git("submodule", "status").startswith(" ")
    assert (host.workspace / "lib/a.txt").exists()


@TASKS.row("git: `sparse-checkout set`, by the agent and by you during a call")
def git_sparse(host):
    files = [host.write(f"{folder}/file") for folder in "abc"]
    repository(host)
    pen = host.session()
    succeed(pen, "git sparse-checkout set a")
    assert [it.exists() for it in files] == [True, False, False]
    call = pen.start_call("terminal", command="touch ready; until test -e go; do sleep .02; done")
    eventually((host.workspace / "ready").exists)
    host.git("sparse-checkout", "set", "b")
    host.write("go")
    assert "_warning" not in pen.finish_call(call)
    succeed(host.session(), "git sparse-checkout add c")
    assert host.git("sparse-checkout", "list") == "b\nc\n"
    assert [it.exists() for it in files] == [False, True, True]


@TASKS.row("git: `worktree add`, and `worktree remove` in the next session")
def git_worktree_remove(host):
    repository(host)
    for command in ("add", "remove"):
        pen = host.session()
        succeed(pen, f"git worktree {command} .trees/b")
        pen.close()
    assert not (host.workspace / ".trees/b").exists()
    assert not (host.workspace / ".git/worktrees").exists()


@TASKS.row("git: your own ignore file, wherever it lies")
def git_ignores(host):
    repository(host)
    write(host.home / "dotfiles/gitignore", "*.private\n")
    host.git("config", "--global", "core.excludesFile", "~/dotfiles/gitignore")
    assert succeed(host.session(), "touch a.private b; git add -A; git ls-files") == "a.txt\nb"


@TASKS.row("git-lfs without its hooks: the result says how to upload, and that works", heavy=True)
def git_lfs(host):
    require("git-lfs", "git-lfs")
    repository(host)
    host.git("lfs", "install", "--skip-repo")
    remote = bare_remote(host)
    host.git("remote", "add", "origin", remote.as_uri())
    pen = host.session()
    work = "git lfs track '*.bin'; echo 1 > a.bin; git add -A; git commit -m large"
    result = pen.terminal(f"(set -e; {work}; git push origin main)")
    assert result["exit_code"] == 0 and "git lfs push --all" in result["_warning"], result
    succeed(pen, "git lfs push --all origin")
    assert [it.read_text() for it in remote.glob("lfs/objects/*/*/*")] == ["1\n"]


@TASKS.row("git: pre-commit's hooks, from the host's cache", heavy=True)
def git_pre_commit(host):
    require("pre-commit", "pre-commit")
    hook = "- {id: todo, name: todo, entry: check, language: script, files: txt}"
    write(host.outside / ".pre-commit-hooks.yaml", hook)
    write(host.outside / "check", '#!/bin/sh\n! grep TODO "$@"\n').chmod(0o755)
    host.commit_all(cwd=host.outside)
    revision = host.git("rev-parse", "HEAD", cwd=host.outside).strip()
    used = f"repos:\n- repo: {host.outside}\n  rev: {revision}\n  hooks: [id: todo]\n"
    host.write(".pre-commit-config.yaml", used)
    repository(host)
    on_host(host, "pre-commit", "install", "--install-hooks")
    shutil.rmtree(host.outside)
    pen = host.session()
    refused = pen.terminal("echo TODO > a.txt; git commit -am refused")
    assert refused["exit_code"] == 1 and "TODO" in refused["output"], refused
    succeed(pen, "echo done > a.txt; git commit -am accepted")
    assert subjects(host) == ["accepted", "work"]
