"""Git's settings in a sandbox: the user's own arrive, and only harmless ones are recorded."""

import pytest
from harness import eventually, write
from matrix.rows import succeed
from routes import SECRET

pytestmark = pytest.mark.usefixtures("mechanism")

OWN = "[user]\nemail = work@example.com\n[core]\nexcludesFile = ~/dotfiles/ignore\n"


def included(host):
    write(host.home / "dotfiles/first", "[include]\npath = second\n")
    write(host.home / "dotfiles/second", OWN)
    host.git("config", "--global", "include.path", "dotfiles/first")


def beside_a_token(host):
    write(host.home / "work", f"{OWN}[github]\ntoken = {SECRET}\n")
    write(host.home / "play", "[user]\nemail = play@example.com\n[core]\nexcludesFile = ~/none\n")
    host.git("config", "--global", "includeIf.gitdir:workspace/.path", "~/work")
    host.git("config", "--global", "includeIf.gitdir:~/play/.path", "~/play")


def under_xdg(host):
    host.env["XDG_CONFIG_HOME"] = str(host.home / "settings")
    write(host.home / ".gitconfig")
    write(host.home / "settings/git/config", OWN)


def by_variable(host):
    host.env["GIT_CONFIG_GLOBAL"] = str(write(host.outside / "git", OWN))


def linked_into_the_workspace(host):
    (host.home / ".gitconfig").unlink()
    own = OWN.replace("~/dotfiles/ignore", str(host.write(".git/ignore", "*.private\n")))
    (host.home / ".gitconfig").symlink_to(host.write(".git/gitconfig", own))


@pytest.mark.parametrize(
    "keep", [included, beside_a_token, under_xdg, by_variable, linked_into_the_workspace]
)
def test_identity_and_ignores_are_the_hosts_wherever_they_are_kept(host, keep):
    host.commit_all()
    write(host.home / "dotfiles/ignore", "\ufeff*.private\r\n")
    keep(host)
    host.write("notes.private")
    host.write("a")
    assert host.git("status", "--porcelain") == "?? a\n"
    run = host.sh("git add -A; git ls-files; git config user.email; git config -l >&2")
    assert run.stdout == "a\nwork@example.com\n" and SECRET not in run.stderr


def test_settings_that_the_agent_can_write_do_not_choose_what_it_reads(host):
    host.commit_all()
    private = write(host.outside / "private", f"[user]\nname = {SECRET}\n")
    host.write("more", f"[include]\npath = {private}\n[core]\nexcludesFile = {private}\n")
    host.git("config", "--global", "include.path", host.workspace / "more")
    run = host.sh(f"git config -l; cat {private} $(git config core.excludesFile)")
    assert "user.name=Test" in run.stdout and SECRET not in run.stdout
    assert "core.excludesFile" in run.stderr


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("config core.fsmonitor x", "core.fsmonitor"),
        ("config --unset core.pager", "core.pager"),
        ("remote add o ext::x", "remote.o.url"),
        ("config --rename-section core user", "user.repositoryformatversion"),
    ],
)
def test_a_setting_that_could_run_a_program_is_refused_by_name(host, command, key):
    host.commit_all()
    host.git("config", "core.pager", "cat")
    settings = host.workspace / ".git/config"
    before = settings.read_text()
    result = host.call("terminal", command=f"git {command}; true")
    assert [(it["access"], it["target"]) for it in result["blocked"]] == [("set", key)]
    assert key in host.sh(f"git {command}").stderr.partition("toolpen:")[2]
    assert settings.read_text() == before and not settings.with_suffix(".lock").exists()
    assert host.sh(f"git {command}", "--backend", "local").returncode == 0


def test_the_file_stays_read_only_after_a_setting_is_recorded(host):
    host.commit_all()
    pen, other = host.session(), host.session()
    for session in (pen, other):
        succeed(session, "true")
    result = pen.terminal("git config user.name Zoë && git config core.bare false")
    assert result["exit_code"] == 0 and not {"_warning", "blocked"} & set(result)
    assert host.git("config", "user.name") == "Zoë\n"
    for session in (pen, other):
        assert session.terminal("echo >> .git/config || rm .git/config")["exit_code"] == 1


def test_a_users_own_protect_takes_no_setting(host):
    host.commit_all()
    own = host.policy('[filesystem]\nprotect = [".git/config"]')
    for flags in (own, ["--policy", "read-only"]):
        assert host.sh("git config user.name Other", *flags).returncode != 0
    assert host.git("config", "user.name") == "Test\n"


def test_settings_are_not_rewritten_under_a_reader(host):
    host.commit_all()
    pen, settings = host.session(), host.workspace / ".git/config"
    before = settings.read_text()
    with settings.open() as reader:
        call = pen.start_call("terminal", command="until git config user.name Other; do :; done")
        eventually(settings.with_suffix(".lock").exists)
        assert pen.terminal("sleep 0.1")["exit_code"] == 0 and reader.read() == before
    assert pen.finish_call(call)["exit_code"] == 0
    assert host.git("config", "user.name") == "Other\n"
