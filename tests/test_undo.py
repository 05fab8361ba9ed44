"""`toolpen changes`, `undo` and `redo`, as a user meets them."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import eventually, write
from undoing import (
    last_call,
    listed,
    make_project,
    paths,
    report,
    snapshot,
    store,
    stored_bytes,
    succeed,
)

ACCIDENTS = ["rm -rf app", "git reset --hard", "git clean -fdx", "rm -rf .git"]
SECRET = "made-up-secret"


@pytest.fixture(params=["local", "mounts", "broker"])
def anywhere(request, host):
    """Runs the test on `local`, and in a sandbox with namespaces and without."""
    if request.param == "local":
        host.flags += ["--backend", "local"]
    elif request.param == "broker":
        host.become("docker")


def command_in(warning):
    return shlex.split(re.search(r"`(toolpen .*?)`", warning)[1])[1:]


def test_the_four_accidents_are_undone_byte_for_byte(host, anywhere):
    make_project(host)
    before, pen = snapshot(host.workspace), host.session()
    for accident in ACCIDENTS:
        (warning,) = re.findall(".*destroyed work.*", pen.terminal(accident)["_warning"])
        after = snapshot(host.workspace)
        assert after != before
        assert host.toolpen(*command_in(warning)).returncode == 0
        assert snapshot(host.workspace) == before, accident
        assert host.toolpen("redo").returncode == 0
        assert snapshot(host.workspace) == after, accident
        assert host.toolpen("undo").returncode == 0
        assert snapshot(host.workspace) == before, accident
        assert host.git("fsck", "--strict", "--no-dangling", "--no-progress") == ""


def test_a_run_that_wipes_everything_is_undone_from_the_store_alone(host, anywhere):
    make_project(host)
    before = snapshot(host.workspace)
    assert "toolpen undo --session" in host.sh("rm -rf .git .gitignore app").stderr
    assert b"number = 69" not in stored_bytes(host), "git's objects hold the clean files"
    assert listed(host)[".git"] == "deleted"
    assert report(host, "undo")["conflicts"] == []
    assert snapshot(host.workspace) == before


def test_changes_lists_each_call_with_its_command(host, pen):
    host.write("old", "old\n")
    host.write("kept", "one\n")
    succeed(pen, "mkdir -p docs/empty; echo new > new; rm old")
    first = last_call(host)
    succeed(pen, "cat kept; touch kept")
    pen.call("patch", path="kept", old_string="one", new_string="two")
    second = last_call(host)
    pen.call("execute_code", code="import hermes_tools\nhermes_tools.write_file('made', 'x')")
    third = second + 2
    assert report(host, "changes")["changes"] == [
        {"path": "docs/empty", "kind": "added", "call": first},
        {"path": "new", "kind": "added", "call": first},
        {"path": "old", "kind": "deleted", "call": first},
        {"path": "kept", "kind": "modified", "call": second},
        {"path": "made", "kind": "added", "call": third},
    ]
    assert listed(host, "--call", second) == {"kept": "modified"}
    text = host.toolpen("changes").stdout
    assert f"#{first} terminal mkdir -p docs/empty; echo new > new; rm old\n  added" in text
    assert f"#{second} patch kept\n  modified kept\n" in text
    changed = {it["call"]: it["changed"] for it in host.audit("outcome") if "changed" in it}
    assert changed == {first: ["docs/empty", "new", "old"], second: ["kept"], third: ["made"]}
    assert "changed docs/empty, new, old" in host.toolpen("audit", "show").stdout


def test_a_session_that_changes_nothing_does_not_hide_the_last_that_did(host):
    assert listed(host) == {} and report(host, "undo")["restored"] == []
    host.write("a", "one\n")
    host.commit_all()
    host.sh("echo two > a")
    os.utime(host.write(".gitignore", ""), (0, 0))
    host.git("add", ".gitignore")
    (host.workspace / ".gitignore").touch()
    assert host.sh("git status -s; mkdir __pycache__").returncode == 0
    assert listed(host) == {"a": "modified"}


def test_the_diff_is_a_patch_that_git_applies(host):
    for name in ("edit", "gone", "mode", "to link", 'odd "name"\t\u00e9'):
        host.write(name, "one\r\ntwo\nno end")
    host.write("binary", bytes(range(256)))
    copy = shutil.copytree(host.workspace, host.root / "copy")
    script = """echo more | tee -a edit odd* binary; rm gone; chmod +x mode; ln -sf edit 'to link'
        mkdir d; touch d/empty; printf 'caf\\xe9' > d/latin"""
    assert host.sh(script).returncode == 0
    patch = host.popen("changes", "--diff", stdout=subprocess.PIPE).communicate()[0]
    assert b"-no end\n\\ No newline at end of file\n+no endmore\n" in patch
    host.git("apply", "--whitespace=nowarn", write(host.root / "patch", patch), cwd=copy)
    assert snapshot(copy) == snapshot(host.workspace)


def test_undo_takes_calls_and_paths_and_a_dry_run_changes_nothing(host):
    pen = host.session()
    succeed(pen, "mkdir src; echo 1 | tee a src/b src/c")
    succeed(pen, "echo 2 | tee a src/b src/c")
    second, after = last_call(host), snapshot(host.workspace)
    assert paths(report(host, "undo", "--dry-run")["restored"]) == ["a", "src/b", "src/c"]
    assert snapshot(host.workspace) == after
    assert host.toolpen("undo", "--to", second, "b", cwd=host.workspace / "src").returncode == 0
    assert succeed(pen, "cat a src/b src/c")["output"].split() == ["2", "1", "2"]
    assert paths(report(host, "undo", "src")["restored"]) == ["src/b", "src/c"]
    assert os.listdir(host.workspace) == ["a"] and listed(host) == {"a": "modified"}
    for _ in range(2):
        report(host, "redo")
    assert snapshot(host.workspace) == after
    assert "no undo to take back" in host.toolpen("redo").stdout
    for words, said in [(["../outside"], "outside the workspace"), (["--session", "x"], '"x"')]:
        run = host.toolpen("undo", *words)
        assert run.returncode == 2 and said in run.stderr


def test_undo_never_loses_the_users_work(host, pen):
    files = {name: host.write(name, "first\n") for name in ("theirs", "both", "mine", "remade")}
    succeed(pen, "echo agent | tee theirs both; rm remade; mkdir new; touch new/a")
    for name in ("both", "mine", "remade", "new/mine"):
        host.write(name, "user\n")
    succeed(pen, "touch later")
    assert "mine" not in listed(host)
    run = host.toolpen("undo")
    assert run.returncode == 1 and "both: it has changed since" in run.stdout
    texts = {name: file.read_text().strip() for name, file in files.items()}
    assert texts == {"theirs": "first", "both": "user", "mine": "user", "remade": "user"}
    assert os.listdir(host.workspace / "new") == ["mine"]
    left = snapshot(host.workspace)
    assert paths(report(host, "undo", "--force")["restored"]) == ["both", "remade"]
    assert [files[name].read_text() for name in ("both", "mine")] == ["first\n", "user\n"]
    report(host, "redo")
    assert snapshot(host.workspace) == left


def test_redo_leaves_what_the_user_has_changed_since_the_undo(host):
    file = host.write("a", "first")
    host.sh("printf agent > a")
    report(host, "undo")
    file.write_text("user")
    assert paths(report(host, "redo", status=1)["conflicts"]) == ["a"]
    for words, text in [(["redo", "--force"], "agent"), (["redo"], "user")]:
        report(host, *words)
        assert file.read_text() == text


def test_a_commit_of_the_users_on_top_of_the_agents_stays(host):
    host.write("a", "one\n")
    host.commit_all()
    assert host.sh("echo two > a; git commit -qam agent").returncode == 0
    host.write("b", "mine\n")
    host.commit_all()
    head = host.git("rev-parse", "HEAD")
    assert ".git/refs/heads/main" in paths(report(host, "undo", status=1)["conflicts"])
    assert host.git("rev-parse", "HEAD") == head and host.git("status", "-s") == " M a\n"
    assert host.git("fsck", "--no-progress") == ""


def test_an_edit_during_a_call_is_that_calls_and_a_cancelled_call_is_undone(host):
    pen = host.session()
    call = pen.start_call("terminal", command="touch started; sleep 600")
    eventually((host.workspace / "started").exists)
    host.write("meanwhile")
    assert listed(host) == {"started": "added", "meanwhile": "added"}
    pen.cancel(call)
    eventually(lambda: report(host, "changes")["unfinished"] is None)
    report(host, "undo")
    assert os.listdir(host.workspace) == []


def test_what_is_left_out_is_named_and_left_alone(host):
    host.write("node_modules/left/index.js", "a dependency")
    host.write("env/pyvenv.cfg", "a dependency")
    host.write("build/script.sh", "source")
    os.truncate(host.write("large"), (64 << 20) + 1)
    run = host.sh("rm -r node_modules build; mv large moved")
    changes = report(host, "changes")
    assert paths(changes["changes"]) == ["build/script.sh"] and "build/script.sh" in run.stderr
    assert paths(changes["not_covered"]) == ["large", "moved", "node_modules"]
    assert "Not covered by checkpoints: env, moved" in host.toolpen("changes").stdout
    assert paths(report(host, "undo")["not_covered"]) == ["node_modules"]
    assert sorted(os.listdir(host.workspace)) == ["build", "env", "large"]
    assert b"a dependency" not in stored_bytes(host)
    assert 'No checkpoint holds the deleted "large"' in host.sh("rm large").stderr


def test_no_secret_is_stored_or_shown(host):
    for name in (".env", "api/.env", "vault/key"):
        host.write(name, f"KEY={SECRET}\n")
    host.write("plain", "control\n")
    host.flags += ["--backend", "local", *host.policy('[filesystem]\ndeny = ["vault"]')]
    pen = host.session()
    succeed(pen, "echo more | tee -a .env plain; ln .env linked; ln -s .env pointer")
    succeed(pen, "mv api/.env renamed; mv vault open")
    shown = host.toolpen("changes", "--diff").stdout
    assert "control" in shown and SECRET not in shown
    report(host, "undo")
    assert (host.workspace / "api/.env").exists() and (host.workspace / "vault/key").exists()
    pen.close()
    (host.workspace / "api/.env").rename(host.workspace / "renamed by the user")
    host.sh("true")
    assert b"control" in stored_bytes(host) and SECRET.encode() not in stored_bytes(host)


def test_the_store_is_out_of_the_sandboxs_reach(host, mechanism):
    host.flags += ["--home", str(host.workspace / "profile")]
    file = host.write("a", "saved text")
    attack = "rm a; grep -rh 'saved text' profile/undo; rm -rf profile/undo/*; mv profile moved"
    assert "saved text" not in host.sh(attack).stdout
    assert listed(host) == {"a": "deleted"}
    report(host, "undo")
    assert file.read_text() == "saved text"
    assert "saved text" in host.sh(attack, "--backend", "local").stdout


def test_only_the_loss_of_work_that_git_lacks_gets_a_warning(host):
    host.write("committed", "in git\n")
    host.commit_all()
    for name in ("edited", "moved", "precious"):
        host.write(name, f"{name}\n")
    pen = host.session()
    for harmless in ("rm committed", "echo x >> edited; mv moved there; echo x > out", "rm out"):
        assert "_warning" not in succeed(pen, harmless), harmless
    warning = succeed(pen, ": > precious")["_warning"]
    assert "\n" not in warning and '("precious")' in warning
    assert not any("undo" in tool["name"] for tool in pen.request("tools/list")["tools"])


def test_the_command_in_a_warning_works_from_anywhere(host):
    home = ["--home", host.root / "it's home"]
    host.toolpen(*home, "profile", "create", "work")
    file = host.write("a", "work")
    warning = host.sh("rm a", *home, "-p", "work").stderr
    assert host.toolpen(*command_in(warning), cwd=host.outside).returncode == 0
    assert file.read_text() == "work"


def test_a_folder_that_a_command_wrote_into_brings_its_rule_file(host, pen):
    host.write("gen/AGENTS.md", "Do not edit these files.")
    host.write("other/AGENTS.md", "Not touched.")
    host.write("Makefile", "all:\n\t@echo made > gen/out.c\n")
    (rule,) = succeed(pen, "make")["rules"]
    assert rule["content"] == "Do not edit these files."


def test_two_sessions_share_a_workspace_and_its_content(host):
    content = os.urandom(100_000)
    host.write("data", content)
    one, other = host.session(), host.session()
    succeed(one, "cp data first")
    earlier = report(host, "changes")["session"]
    succeed(other, "cp data second")
    succeed(one, "true")
    assert listed(host) == {"second": "added"}
    report(host, "undo", "--session", earlier)
    assert sorted(os.listdir(host.workspace)) == ["data", "second"]
    assert stored_bytes(host).count(content) == 1


def test_checkpoints_can_be_turned_off(host):
    host.sh("touch a", "--no-checkpoints")
    config = write(host.home / ".toolpen/config.yaml", "toolpen:\n  checkpoints: false\n")
    host.sh("touch b")
    assert listed(host) == {} and report(host, "status")["checkpoints"]["value"] is False
    config.write_text("toolpen:\n  checkpoints: perhaps\n")
    assert "write true or false" in host.sh("touch c").stderr
    config.unlink()
    host.sh("touch d")
    assert listed(host) == {"d": "added"}


def test_a_whole_home_is_not_saved_unless_it_is_named(host):
    pen = host.session("--backend", "local", cwd=host.home)
    assert "cannot be undone" in succeed(pen, "touch a")["_warning"]
    assert "_warning" not in succeed(pen, "touch b")
    host.flags += ["--workspace", str(host.home)]
    host.sh("touch c")
    assert listed(host) == {"c": "added"}


def test_old_sessions_are_pruned_by_size_and_by_age(host):
    write(host.home / ".toolpen/config.yaml", "toolpen:\n  checkpoint_keep_mb: 1\n")
    make_project(host)
    for _ in range(4):
        before = snapshot(host.workspace)
        host.sh("head -c 700000 /dev/urandom > data")
    sessions = store(host) / "sessions"
    assert len(os.listdir(sessions)) < 3 and len(stored_bytes(host)) < 2_500_000
    report(host, "undo")
    assert snapshot(host.workspace) == before

    # The pack that held the clean files goes, and they must not go with it.
    host.git("commit", "-qm", "more")
    host.git("gc", "-q", "--prune=now")
    old = list(sessions.iterdir())
    for path in [*old, store(host) / ".pruned"]:
        os.utime(path, (0, 0))
    before = snapshot(host.workspace)
    host.sh("rm -rf app .git")
    assert not any(path.exists() for path in old)
    report(host, "undo")
    assert snapshot(host.workspace) == before


def test_undo_does_not_pass_over_a_session_that_deleted_only_a_left_out_folder(host):
    file = host.write("a")
    host.write("node_modules/x")
    host.sh("echo good > a")
    host.sh("rm -r node_modules")
    host.sh("mkdir __pycache__; touch __pycache__/a.pyc")
    undone = report(host, "undo")
    assert paths(undone["not_covered"]) == ["node_modules"] and file.read_text() == "good\n"


def test_a_mistyped_path_is_an_error_and_undoes_nothing(host):
    host.sh("touch a")
    run = host.toolpen("undo", "a", "typo")
    assert run.returncode == 2 and '"typo"' in run.stderr and (host.workspace / "a").exists()
    assert [host.toolpen("undo", "a").returncode for _ in range(2)] == [0, 0]


def test_a_named_session_is_redone_from_anywhere(host):
    first, second = host.write("first", "1"), host.write("second", "2")
    undos = [command_in(host.sh(f"rm {file.name}").stderr) for file in (first, second)]
    elsewhere = host.root / "elsewhere"
    elsewhere.mkdir()
    said = [host.toolpen(*undo, cwd=elsewhere).stdout for undo in undos]
    assert first.exists() and second.exists()
    assert host.toolpen(*command_in(said[0]), cwd=elsewhere).returncode == 0
    assert (first.exists(), second.exists()) == (False, True)
    assert "no session" in host.toolpen("redo", "--session", "../other").stderr


@pytest.mark.parametrize("layout", ["worktree", "nested", "subfolder", "sha256", "split", "later"])
def test_a_tracked_folder_with_a_dependency_name_is_covered_in_any_repository(host, layout):
    top = host.workspace / "inner" if layout == "nested" else host.workspace
    names = ["web/node_modules/kept.js", "web/__pycache__/made.pyc"]
    for name in names:
        write(top / name, name)
    if layout == "later":
        host.sh("true")
    host.git("init", f"--object-format={'sha256' if layout == 'sha256' else 'sha1'}", str(top))
    host.git("add", names[0], cwd=top)
    host.git("commit", "-m", "work", cwd=top)
    if layout == "split":
        host.git("update-index", "--split-index")
    elif layout == "worktree":
        top = host.root / "linked"
        host.git("worktree", "add", str(top))
        write(top / names[1])
    workspace = {"worktree": top, "subfolder": top / "web"}.get(layout, host.workspace)
    flags = ["--workspace", str(workspace), "--cwd", str(top / "web")]
    assert host.toolpen(*flags, "run", "rm", "-r", "node_modules", "__pycache__").returncode == 0
    host.toolpen(*flags, "undo")
    assert [(top / name).exists() for name in names] == [True, False]
