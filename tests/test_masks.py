"""Secrets and protected paths inside a grant, and what git makes of them."""

import json

import pytest
from harness import write
from routes import SECRET, WRITERS

pytestmark = pytest.mark.usefixtures("mechanism")


def test_a_blocklisted_file_reads_as_a_comment_that_names_the_rule(host):
    host.write("a/b/.ENV.Production", SECRET)
    host.write(".env.example", "KEY=")
    host.write(".env/bin/activate", "a virtual environment")
    output = host.sh("cat a/b/.ENV.Production .env.example .env/bin/activate").stdout
    comment, rest = output.split("\n")
    assert comment.startswith("#") and '"**/.env.*"' in comment
    assert rest == "KEY=a virtual environment"


def test_a_mask_cannot_be_removed_moved_or_linked(host):
    secret = host.write("app/.env", SECRET)
    script = "cd app; rm -f .env; mv .env a; ln .env b; cp .env c; cd ..; mv app d; cat d/* d/.env"
    assert SECRET not in host.sh(script).stdout
    assert (host.workspace / "d" / secret.name).read_text() == SECRET


def test_git_neither_stages_nor_commits_a_mask(host):
    host.write(".env.test", "public")
    host.commit_all()
    host.write(".env", SECRET)
    host.write("odd [name]/.envy", "not a secret").with_name(".env").write_text(SECRET)
    host.write("build.log")
    write(host.home / ".config/git/ignore", "*.log")
    run = host.sh("touch n && git add -A && git commit -qam n && cat .env.test")
    assert (run.returncode, run.stdout) == (0, "public")
    assert not [line for line in run.stderr.splitlines() if "sandbox lacks" not in line]
    changed = host.git("show", "--name-only", "--format=").splitlines()
    assert changed == ["n", "odd [name]/.envy"]


def test_backups_and_variants_of_a_secret_are_hidden(host):
    host.write("tracked.env", "open\n")
    host.commit_all()
    for name in [".env~", "#.env#", ".env copy", ".env-local", "prod.env", ".npmrc.bak"]:
        host.write(name, SECRET)
    for name in [".env-example", "example.env"]:
        host.write(name, "open\n")
    script = "grep -rh -e made-up -e ^open$ --exclude-dir=.git ."
    assert host.sh(script).stdout == "open\n" * 3
    lifted = host.policy('[filesystem]\nexcept = ["**"]')
    assert host.sh(script, *lifted).stdout.count(SECRET) == 6


def test_secrets_of_one_name_share_a_line_of_the_excludes_file(host):
    for folder in "abc":
        host.write(f"{folder}/.env", SECRET)
    assert host.sh('cat "$(git config core.excludesFile)"').stdout.split() == [".env"]


def test_the_users_own_excludes_file_still_counts(host):
    host.commit_all()
    write(host.home / ".gitignore_global", "*.swp\n")
    host.git("config", "--global", "core.excludesFile", "~/.gitignore_global")
    assert host.sh("touch a.swp b; git status --porcelain").stdout == "?? b\n"


@pytest.mark.parametrize(
    "attack",
    [
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "mv .git/hooks .git/old && mkdir .git/hooks",
        "mv .git old",
        "echo x > vendor/lib/.git/hooks/pre-commit",
        "mv vendor old",
    ],
)
def test_gits_hooks_and_config_are_read_only(host, attack):
    host.commit_all()
    host.commit_all(cwd=host.write("vendor/lib/a").parent)
    assert host.sh(attack).returncode != 0
    lifted = host.policy('[filesystem]\nunprotect = ["**/.git"]')
    assert host.sh(attack, *lifted).returncode == 0


def test_a_policys_deny_is_unreadable_and_except_lifts_part_of_it(host):
    for name in ["data/a.sqlite", "keys/private", "keys/public", "vault/a"]:
        host.write(name, name)
    flags = host.policy(
        '[filesystem]\ndeny = ["**/*.sqlite", "keys", "vault"]\nexcept = ["keys/public"]'
    )
    run = host.sh("cat data/a.sqlite keys/private keys/public vault/a; ls vault", *flags)
    assert run.stdout == "keys/public" and run.stderr.count("Permission denied") == 4
    assert host.sh("echo new > keys/public && ! touch keys/other", *flags).returncode == 0


@pytest.mark.parametrize("lift", ["**/*.pub", "keys/new/a.pub"])
def test_a_denied_folder_is_hidden_whole_unless_something_in_it_is_lifted(host, lift):
    host.write("keys/old/private", SECRET)
    flags = host.policy(f'[filesystem]\ndeny = ["keys", "keys/old/private"]\nexcept = ["{lift}"]')

    def explained():
        run = host.toolpen(*flags, "--json", "policy", "explain", "read", "keys")
        return json.loads(run.stdout)["commands"]["enforcement"]

    script = "ls keys; ls keys/old; cat keys/old/private keys/new/a.pub"
    assert (host.sh(script, *flags).stdout, explained()) == ("", "enforced")
    host.write("keys/new/a.pub", "public")
    assert (host.sh(script, *flags).stdout, explained()) == ("new\nold\npublic", "watched")


@pytest.mark.parametrize(
    ("name", "floating", "anchored"),
    [
        ("a.db", 'deny = ["**/*.db"]', 'deny = ["app/data/a.db", "**/*.db"]'),
        ("a.db", 'deny = ["**/*.db"]', 'deny = ["app/*/a.db", "**/*.db"]'),
        (".env", "", 'protect = ["app/data/.env"]'),
    ],
)
def test_an_anchored_rule_pins_a_file_that_a_floating_one_hides(host, name, floating, anchored):
    secret = host.write(f"app/data/{name}", SECRET)
    flags = host.policy(f"[filesystem]\n{anchored}")
    for move in ("mv app other", "mv app/data app/other"):
        assert host.sh(move, *flags).returncode == 1 and secret.exists()
    assert host.sh("mv app other", *host.policy(f"[filesystem]\n{floating}")).returncode == 0


@pytest.mark.parametrize(("lift", "name"), [("fixtures/.env", "fixtures"), ("**/*.pub", "x.pub")])
def test_a_secret_cannot_be_moved_under_an_except(host, lift, name):
    host.write("app/.env", SECRET)
    flags = host.policy(f'[filesystem]\nexcept = ["{lift}"]')
    assert host.sh(f"mv app {name}", *flags).returncode == 1
    assert SECRET not in host.sh("grep -r made-up .", *flags).stdout
    assert host.sh(f"mv app {name}").returncode == 0
    assert SECRET in host.sh("grep -r made-up .", *flags).stdout


@pytest.mark.parametrize("tool", WRITERS)
def test_a_protect_glob_holds_and_unprotect_lifts_part_of_it(host, tool):
    kept, lifted = host.write("svc/a/prod.toml", "old\n"), host.write("svc/b/prod.toml", "old\n")
    pen = host.session(
        *host.policy('[filesystem]\nprotect = ["$WORKSPACE/svc/*"]\nunprotect = ["svc/b/*.toml"]')
    )
    for path in (kept, lifted):
        WRITERS[tool](pen, str(path))
    assert (kept.read_text(), lifted.read_text()) == ("old\n", "new\n")


def test_a_childs_deny_beats_its_parents_grant(host):
    write(host.home / "data/a", "open")
    write(host.home / "data/private/a", SECRET)
    host.policy('[filesystem]\nwrite = ["~/data"]\nexcept = ["~/data"]', name="base.toml")
    flags = host.policy('[filesystem]\ndeny = ["~/data/private"]', "child.toml", "base.toml")
    assert host.sh("cat ~/data/a ~/data/private/a", *flags).stdout == "open"
    assert (
        "child.toml:4" in host.call("read_file", *flags, path="~/data/private/a")["denied"]["rule"]
    )


@pytest.mark.parametrize("grant", ["~", "/"])
def test_the_blocklist_holds_when_all_of_home_is_granted(host, grant):
    for name in [".ssh/key", ".aws/credentials", ".zsh_history", ".hermes/profiles/w/auth.json"]:
        write(host.home / name, SECRET)
    write(host.home / "notes", "made-up but open")
    run = host.sh("grep -rh made-up ~", *host.policy(f'[filesystem]\nread = ["{grant}"]'))
    assert run.stdout == "made-up but open\n"


def test_the_policy_in_use_cannot_be_changed(host):
    body = 'version = 1\nextends = "workspace"\n[filesystem]\nunprotect = ["**"]\n'
    policy = host.write("conf/p.toml", body)
    host.sh("echo x >> conf/p.toml; mv conf old; touch conf/other", "--policy", "conf/p.toml")
    assert policy.read_text() == body and policy.with_name("other").exists()


def test_a_hard_link_to_a_secret_is_warned_of(host):
    host.outside.joinpath("copy").hardlink_to(host.write(".env", SECRET))
    assert "other hard links" in host.call("terminal", command="true")["_warning"]


def test_a_protect_inside_a_cache_holds(host):
    write(host.home / ".npm/kept/a", "old")
    flags = host.policy('[filesystem]\nprotect = ["~/.npm/kept"]')
    assert host.sh("touch ~/.npm/other && ! touch ~/.npm/kept/a", *flags).returncode == 0
