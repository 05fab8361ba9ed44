"""Git's settings in a sandbox: the user's own arrive, and only harmless ones are recorded."""

import pytest
from harness import write
from routes import SECRET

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


@pytest.mark.parametrize("kind", ["full", "docker"])
@pytest.mark.parametrize(
    "keep", [included, beside_a_token, under_xdg, by_variable, linked_into_the_workspace]
)
def test_identity_and_ignores_are_the_hosts_wherever_they_are_kept(host, kind, keep):
    host.become(kind).commit_all()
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
    run = host.sh(f"git config -l; cat {private} /dev/.toolpen/git-*")
    assert "user.name=Test" in run.stdout and SECRET not in run.stdout
    assert "core.excludesFile" in run.stderr
