"""What git, inside the sandbox and on the host, makes of a hidden file."""

import random
import re
import subprocess

import pytest
from harness import eventually
from routes import SECRET

pytestmark = pytest.mark.usefixtures("mechanism")

MARK = "Hidden by toolpen"


def history(host):
    """The content of every object in the workspace's repository."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(command, cwd=host.workspace).decode(errors="replace")


def watching(host):
    """A session that has had time to set up inotify."""
    pen = host.session()
    pen.terminal("sleep 0.05")
    return pen


def test_a_secret_that_gitignore_takes_back_in_is_never_staged(host):
    host.write(".gitignore", ".env*\n!.env.test\n")
    host.commit_all()
    secret = host.write(".env.test", SECRET)
    result = host.call("terminal", command="touch new; git add -A; git commit -qm all")
    assert "a `!` pattern" in result["_warning"]
    host.git("checkout", "--", ".")
    assert secret.read_text() == SECRET
    assert host.git("ls-files").split() == [".gitignore", "new"]


@pytest.mark.parametrize(
    "command", ["echo '!.env' > .gitignore; git add -A", "git add -f .env", "git stash -a"]
)
def test_git_refuses_to_store_a_stand_in(host, command):
    host.commit_all()
    host.write(".env", SECRET)
    result = host.call("terminal", command=command)
    # Once toolpen has seen the `!` pattern, the file is unreadable.
    assert result["exit_code"] != 0 and re.search("is a hidden secret|denied", result["output"])
    assert ".env" not in host.git("ls-files")
    assert MARK not in history(host) and SECRET not in history(host)


def test_a_stand_in_that_reaches_the_index_anyway_is_reported(host):
    host.commit_all()
    host.write(".env", SECRET)
    result = host.call("terminal", command="GIT_CONFIG_COUNT=0 git add -A")
    assert "git's index holds its stand-in" in result["_warning"]


def test_a_changed_tracked_secret_reads_as_gits_copy(host):
    secret = host.write(".env", "KEY=\n")
    host.write("a")
    host.commit_all()
    host.git("gc", "-q")
    secret.write_text(SECRET)
    work = "echo 1 > a; git stash -q; git stash pop -q; git add -A; git commit -qam all; cat .env"
    run = host.sh(f"set -e; {work}")
    assert (run.returncode, run.stdout) == (0, "KEY=\n") and "git's copy" in run.stderr
    assert SECRET not in history(host) and secret.read_text() == SECRET


def test_gits_copy_is_not_shown_if_the_policy_denies_its_objects(host):
    secret = host.write(".env", "KEY=committed\n")
    host.commit_all()
    secret.write_text(SECRET)
    run = host.sh("cat .env", *host.policy('[filesystem]\ndeny = [".git/objects"]'))
    assert run.stdout == "" and "Permission denied" in run.stderr


def test_copies_and_backups_of_a_dotenv_file_are_hidden(host):
    host.write("test.env", "KEY=shared\n")
    host.commit_all()
    for name in (".env~", "#.env#", ".env copy", ".env-local", "prod.env"):
        host.write(name, SECRET)
    output = host.sh("cat .env* ./#* *.env").stdout
    assert output.count(MARK) == 5 and "KEY=shared" in output and SECRET not in output


def test_the_users_stash_and_pop_leave_a_tracked_secret_hidden(host):
    secret = host.write(".env", "KEY=\n")
    host.commit_all()
    secret.write_text(SECRET)
    pen = watching(host)
    for _ in range(15):
        host.git("stash", "-q")
        host.git("stash", "pop", "-q")
        assert pen.terminal("cat .env")["output"] == "KEY="
    assert secret.read_text() == SECRET


@pytest.mark.parametrize("autocrlf", ["false", "true"])
def test_a_tracked_secret_follows_the_users_checkouts_and_commits(host, autocrlf):
    host.git("init", "-q")
    host.git("config", "core.autocrlf", autocrlf)
    end = "\r\n" if autocrlf == "true" else "\n"
    host.write("a")
    host.write(".npmrc", f"a=1{end}")
    host.commit_all()
    host.git("checkout", "-qb", "other")
    host.write(".npmrc", f"a=2{end}")
    host.commit_all()
    pen = watching(host)

    def works_and_reads(text):
        git = "echo -n . >> a; git stash -q; git stash pop -q; git add -A; git commit -qam more"
        result = pen.terminal(f"(set -e; {git}; cat .npmrc)")
        assert (result["exit_code"], result["output"].strip()) == (0, text)

    works_and_reads("a=2")
    host.git("checkout", "-q", "main")
    works_and_reads("a=1")
    host.write(".npmrc", f"a=333{end}")
    works_and_reads("a=1")
    host.git("commit", "-qam", "three")
    works_and_reads("a=333")
    assert pen.terminal("git checkout -q other")["exit_code"] == 0
    works_and_reads("a=2")
    assert (host.workspace / ".npmrc").read_bytes() == f"a=2{end}".encode()


def test_a_secret_that_the_user_creates_during_a_call_is_hidden_or_reported_and_never_staged(
    host, mechanism
):
    host.commit_all()
    pen = watching(host)
    wait = "touch ready; until git check-ignore -q .env; do sleep .02; done"
    call = pen.start_call("terminal", command=f"{wait}; git add -A; cat .env")
    eventually((host.workspace / "ready").exists)
    host.write(".env", SECRET)
    result = pen.finish_call(call)
    if mechanism == "broker":
        assert MARK in result["output"]
    else:
        assert "written during this call" in result["_warning"]
    assert host.git("ls-files") == "ready\n"


def test_a_later_secret_is_not_staged(host):
    host.commit_all()
    pen = watching(host)
    host.write("api/.env", SECRET)
    assert pen.terminal("touch new; git add -A; git ls-files")["output"] == "new"


AGENTS_COMMANDS = [
    "git add -A; git commit -qm all",
    "date +%N > a; git commit -qam a",
    "date +%N > a; git stash -q; git stash pop -q",
    "git stash -qu; git stash pop -q",
    "git checkout -q -- .",
    "git reset -q --hard",
    "git clean -fdxq",
    "git add -f .env.local api/.env .env.test",
    "git checkout -q main || git checkout -q other",
    "git checkout -q other",
    "rm -f .env.local .env.test; mv api moved; mv moved api",
]


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_the_users_and_the_agents_work_shows_or_loses_a_secret(host, seed):
    chance = random.Random(seed)
    host.write(".gitignore", ".env.local\n!.env.test\n")
    host.write("a")
    host.write(".env", "KEY=main\n")
    host.commit_all()
    host.git("checkout", "-qb", "other")
    host.write(".env", "KEY=other\n")
    host.commit_all()
    saved = {}

    def try_git(*arguments):
        command = ["git", *arguments]
        subprocess.run(command, cwd=host.workspace, env=host.env, capture_output=True, check=False)

    def save():
        name = chance.choice([".env", ".env", ".env.local", ".env.test", "api/.env"])
        saved[name] = f"KEY={SECRET}-{chance.random()}\n"
        if chance.random() < 0.5:
            host.write(name, saved[name])
        else:
            host.write(f"{name}.example", saved[name]).rename(host.workspace / name)

    def stash_and_pop():
        if ".env" in saved:
            host.git("stash", "-q", "--", ".env")
            host.git("stash", "pop", "-q")

    def discard_and_switch():
        saved.pop(".env", None)
        host.git("checkout", "-qf", chance.choice(["main", "other"]))

    def restore_all_but_the_secret():
        try_git("checkout", "--", ".", ":!/.env")

    users_actions = [
        save,
        save,
        save,
        stash_and_pop,
        discard_and_switch,
        restore_all_but_the_secret,
    ]
    pen = watching(host)
    for _ in range(25):
        for action in chance.choices(users_actions, k=chance.randrange(3)):
            action()
        command = chance.choice(AGENTS_COMMANDS)
        result = pen.terminal(f"{command}; grep -rh KEY --exclude-dir=.git .; git diff; git log -p")
        assert SECRET not in result["output"], command
        assert {name: (host.workspace / name).read_text() for name in saved} == saved, command
    assert MARK not in history(host)
