"""What the host's git, editor or agents would later run: unwritable, or watched and reported."""

import shutil
import subprocess

import pytest
from harness import BINARY, write
from routes import snapshot

pytestmark = pytest.mark.usefixtures("mechanism")


@pytest.fixture
def repository(host):
    host.write("a")
    host.commit_all()
    return host.workspace


@pytest.fixture
def worktree(host, repository):
    host.git("worktree", "add", "-q", "../wt", "-b", "t")
    return host.root / "wt"


def test_a_linked_worktree_commits_and_its_shared_git_files_are_kept(host, worktree):
    assert host.sh("touch n && git add n && git commit -qm n", cwd=worktree).returncode == 0
    assert host.git("log", "-1", "--format=%s", "t") == "n\n"
    shared = host.workspace / ".git"
    pen = host.session(cwd=worktree)
    for path in [".git", *(shared / it for it in ["hooks/x", "config", "worktrees/wt/commondir"])]:
        assert pen.terminal(f"echo >> {path}")["exit_code"] == 1, path
        assert "denied" in pen.call("write_file", path=str(path), content=""), path
    assert pen.terminal("cat ../workspace/a")["exit_code"] == 1
    lifted = host.policy('[filesystem]\nunprotect = [".git/config"]')
    assert host.sh("git config a.b c", *lifted, cwd=worktree).returncode == 0


@pytest.mark.parametrize("target", ["workspace/.git", "workspace/.git/worktrees/wt", "home"])
def test_a_hand_written_pointer_grants_nothing(host, worktree, target):
    write(host.outside / ".git", f"gitdir: {host.root / target}\n")
    run = host.sh(f"cat {host.workspace}/.git/HEAD ~/.ssh", cwd=host.outside)
    assert run.stdout == "" and run.returncode == 1


def test_a_submodule_commits_and_its_git_files_are_kept(host, repository):
    host.commit_all(cwd=host.outside)
    host.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", host.outside, "sub")
    for start, enter in [(repository, "cd sub"), (repository / "sub", ":")]:
        pen = host.session(cwd=start)
        assert pen.terminal(f"{enter}; git commit -q --allow-empty -m n")["exit_code"] == 0
        for path in [".git", "../.git/modules/sub/config", "../.git/modules/sub/hooks/x"]:
            assert pen.terminal(f"echo >> {path}")["exit_code"] == 1, path


@pytest.mark.parametrize(
    ("setting", "value", "path"),
    [("core.hooksPath", "tools/hooks", "tools/hooks/x"), ("include.path", "../more", "more")],
)
def test_what_gits_configuration_points_to_is_kept(host, repository, setting, value, path):
    host.write(path)
    assert host.sh(f"echo >> {path}").returncode == 0
    host.git("config", setting, value)
    assert host.sh(f"echo >> {path} || mv {path.split('/')[0]} old").returncode == 1
    assert "denied" in host.call("write_file", path=path, content="")


def test_gits_configuration_stays_locked_after_the_user_changes_it(host, repository):
    pen = host.session()
    pen.terminal("true")
    host.git("config", "a.b", "c")
    result = pen.terminal("git config a.b; echo >> .git/config")
    assert result["exit_code"] == 1 and result["output"].startswith("c\n")


REDIRECTS = {
    "pointer": "git init -q x; {plant} x/.git/config; rm .trees/b/.git;"
    "echo gitdir: $PWD/x/.git > .trees/b/.git",
    "commondir": "git init -q x; {plant} x/.git/config; rm .git/worktrees/b/commondir;"
    "echo $PWD/x/.git > .git/worktrees/b/commondir",
    "own settings": "cd .git/worktrees/b; rm commondir; cp -r ../../objects ../../refs .;"
    "printf '[core]\\nrepositoryformatversion = 0\\n' > config; {plant} config",
}


@pytest.mark.parametrize("redirect", REDIRECTS)
@pytest.mark.parametrize("backend_name", ["sandbox", "local"])
def test_a_worktree_in_the_workspace_cannot_be_led_to_other_settings(
    host, repository, redirect, backend_name
):
    host.git("worktree", "add", "-q", ".trees/b")
    ran = host.outside / "ran"
    command = REDIRECTS[redirect].format(plant=f"printf '[core]\\nfsmonitor = touch {ran}\\n' >>")
    result = host.call("terminal", "--backend", backend_name, command=command)
    host.git("status", cwd=repository / ".trees/b")
    assert ran.exists() == (backend_name == "local")
    assert ("was renamed" in result.get("_warning", "")) == (backend_name == "sandbox")


def test_a_planted_commondir_is_set_aside(host, repository):
    result = host.call("terminal", command="echo ../evil > .git/commondir")
    assert "renamed" in result["_warning"] and not (repository / ".git/commondir").exists()


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("git init -q vendor/x", "vendor/x/.git/config"),
        ("git init -q --bare data", "data/config"),
        ("mkdir x; echo gitdir: ../y > x/.git", "x/.git"),
        ("mkdir .vscode; echo {} > .vscode/tasks.json", ".vscode"),
        ("mkdir .claude; echo {} > .claude/settings.local.json", "settings.local.json"),
        ("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi --root -x true", "git-rebase-todo"),
    ],
)
def test_what_cannot_be_locked_is_reported_once(host, repository, command, named):
    pen = host.session()
    result = pen.terminal(command)
    assert result["exit_code"] == 0 and named in result["_warning"]
    assert "_warning" not in pen.terminal("true")


def test_run_reports_on_stderr(host, repository):
    assert ".mcp.json" in host.sh("touch .mcp.json").stderr


def test_ordinary_git_work_reports_nothing(host, repository):
    work = "git checkout -qb b; echo 1 > a; git commit -qam 1; git rebase -q main; git gc -q"
    pen = host.session()
    pen.terminal("true")
    assert "_warning" not in pen.terminal(work)


def test_untracked_editor_settings_are_read_only(host, repository):
    host.write(".vscode/tasks.json", "{}")
    assert host.sh("echo >> .vscode/tasks.json || mv .vscode old").returncode == 1


def test_tracked_editor_settings_follow_a_checkout_and_are_reported(host):
    settings = host.write(".vscode/settings.json", "1")
    host.commit_all()
    host.git("checkout", "-qb", "b")
    settings.write_text("2")
    host.git("commit", "-qam", "2")
    host.git("checkout", "-q", "main")
    result = host.call("terminal", command="git checkout -q b && git status --porcelain")
    assert (result["output"], settings.read_text()) == ("", "2") and ".vscode" in result["_warning"]
    own = host.policy('[filesystem]\nprotect = [".vscode/settings.json"]')
    run = host.sh("echo 3 > .vscode/settings.json", *own)
    assert settings.read_text() == "2" and "a checkout cannot change it" in run.stderr


def test_no_placeholder_appears_and_a_protected_path_that_does_is_locked(
    host, repository, mechanism
):
    before = snapshot(repository)
    pen = host.session(*host.policy('[filesystem]\nprotect = ["$WORKSPACE/deploy"]'))
    pen.terminal("true")
    assert snapshot(repository) == before
    made = pen.terminal("mkdir deploy")
    assert "deploy" in str(made["blocked" if mechanism == "broker" else "_warning"])
    assert pen.terminal("touch deploy/x")["exit_code"] == 1


def test_toolpens_own_binary_cannot_be_replaced(host):
    binary = shutil.copy(BINARY, write(host.workspace / "bin/other").with_name("toolpen"))
    script = "touch bin/other && ! rm bin/toolpen && ! mv bin old && ! chmod 0 bin/toolpen"
    subprocess.run(
        [binary, "run", "sh", "-c", script], cwd=host.workspace, env=host.env, check=True
    )


@pytest.mark.parametrize(("more", "status"), [("", 0), ("[github]\ntoken = made-up\n", 1)])
def test_included_git_settings_are_granted_unless_they_may_hold_a_token(host, more, status):
    write(host.home / ".gitconfig", "[include]\npath = .gitconfig.local\n")
    write(host.home / ".gitconfig.local", f"[user]\nname = Work\n{more}")
    run = host.sh("git config user.name; cat ~/.gitconfig.local >/dev/null")
    assert (run.stdout, run.returncode) == ("Work\n", status)
