"""What the host's git would run is found as git finds it, in every repository of the workspace."""

import pytest
from harness import eventually, write

pytestmark = pytest.mark.usefixtures("mechanism")

PAYLOAD = "printf '[core]\\nfsmonitor = touch {ran}\\n'"


@pytest.fixture
def submodule(host):
    """The git directory of the submodule `lib`."""
    host.commit_all(cwd=host.outside)
    host.commit_all()
    host.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", host.outside, "lib")
    host.commit_all()
    return host.workspace / ".git/modules/lib"


def host_runs_it(host, script, *flags):
    """Whether the user's `git status` runs the payload that `script` has planted."""
    ran = host.outside / "ran"
    result = host.call("terminal", *flags, command=script.format(payload=PAYLOAD.format(ran=ran)))
    host.git("status")
    return ran.exists(), result.get("_warning", "")


PLANTS = {
    "commondir": "cp -r .git/modules/lib .git/modules/x; {payload} >> .git/modules/x/config;"
    "echo ../x > .git/modules/lib/commondir",
    "config.worktree": "{payload} > .git/modules/lib/config.worktree",
    "in two steps": "cd .git/modules/lib; touch config.worktree; sleep .1;"
    "{payload} >> config.worktree",
}


@pytest.mark.parametrize("plant", PLANTS)
def test_a_submodules_settings_cannot_be_redirected(host, submodule, plant):
    host.git("config", "extensions.worktreeConfig", "true", cwd=host.workspace / "lib")
    ran, warning = host_runs_it(host, PLANTS[plant])
    assert not ran and "was renamed" in warning
    assert host_runs_it(host, PLANTS[plant], "--backend", "local")[0]


def test_a_git_directory_of_another_name_is_kept(host):
    host.commit_all()
    (host.workspace / ".git").rename(host.workspace / ".bare")
    host.write(".git", "gitdir: ./.bare\n")
    assert "denied" in host.call("write_file", path=".bare/hooks/pre-commit", content="")
    assert not host_runs_it(host, "{payload} >> .bare/config")[0]
    assert host_runs_it(host, "{payload} >> .bare/config", "--backend", "local")[0]


def includes(host, top):
    write(top / "one", '[includeIf "onbranch:other"]\r\npath = two\r\n')
    write(top / "two", "\ufeff[core] hooksPath = hooks")
    host.git("config", "include.path", "../one", cwd=top)
    return "hooks/pre-commit"


def worktree_settings(host, top):
    host.git("config", "extensions.worktreeConfig", "true", cwd=top)
    host.git("config", "--worktree", "core.hooksPath", "hooks", cwd=top)
    return "hooks/pre-commit"


def global_settings(host, top):
    host.env["XDG_CONFIG_HOME"] = str(host.home / "settings")
    write(host.home / "settings/git/config", "[core]\nhooksPath = hooks\n")
    return "hooks/pre-commit"


def husky(host, top):
    write(top / ".husky/_/pre-commit")
    host.git("config", "core.hooksPath", ".husky/_", cwd=top)
    return ".husky/pre-commit"


def linked_hook(host, top):
    (top / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    return "scripts/check"


def filter_script(host, top):
    host.git("config", "filter.strip.clean", "python3 tools/strip.py %f", cwd=top)
    return "tools/strip.py"


@pytest.mark.parametrize("top", [".", "vendor/lib"])
@pytest.mark.parametrize(
    "set_up", [includes, worktree_settings, global_settings, husky, linked_hook, filter_script]
)
def test_what_a_repositorys_settings_lead_to_is_kept(host, top, set_up):
    top = host.write(f"{top}/a").parent
    host.commit_all(cwd=top)
    path = write(top / set_up(host, top))
    pen = host.session()
    assert pen.terminal(f"echo x >> {path}")["exit_code"] == 1
    assert "denied" in pen.call("write_file", path=str(path), content="x")
    lifted = host.policy(f'[filesystem]\nunprotect = ["{path}"]')
    assert host.sh(f"echo x >> {path}", *lifted).returncode == 0


def test_a_change_to_a_tracked_husky_script_is_reported(host):
    host.write(".husky/pre-commit")
    host.commit_all()
    script = husky(host, host.workspace)
    assert script in host.call("terminal", command=f"echo x >> {script}")["_warning"]


def test_a_repository_beyond_the_policys_own_search_is_kept_too(host):
    for number in range(510):
        (host.workspace / str(number)).mkdir()
    top = host.write("vendor/lib/hooks/pre-commit").parents[1]
    host.git("init", "-q", cwd=top)
    host.git("config", "core.hooksPath", "hooks", cwd=top)
    assert host.sh("touch vendor/lib/a; touch vendor/lib/hooks/pre-commit").returncode == 1
    assert (top / "a").exists()


def test_hooks_that_the_user_points_git_to_in_mid_session_are_watched(host):
    host.commit_all()
    host.write("hooks/pre-commit")
    pen = host.session()
    assert "hooks" not in pen.terminal("echo x >> hooks/pre-commit").get("_warning", "")
    host.git("config", "core.hooksPath", "hooks")
    assert "hooks" in pen.terminal("echo x >> hooks/pre-commit")["_warning"]


@pytest.mark.parametrize("top", [".", "lib"])
def test_the_users_sparse_checkout_during_a_call_is_left_alone(host, submodule, top):
    pen = host.session()
    call = pen.start_call("terminal", command="touch ready; until test -e go; do sleep .02; done")
    eventually((host.workspace / "ready").exists)
    host.git("sparse-checkout", "set", "src", cwd=host.workspace / top)
    host.write("go")
    assert "renamed" not in pen.finish_call(call).get("_warning", "")
    assert host.git("config", "core.sparseCheckout", cwd=host.workspace / top) == "true\n"
