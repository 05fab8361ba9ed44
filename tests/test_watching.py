"""Secrets that are saved, made or moved while a session runs."""

import subprocess

import pytest
from harness import BINARY, Client, eventually, write
from routes import SECRET, leaks


@pytest.fixture(params=["inotify", "no inotify"])
def start(request, host):
    """Starts a session that has had time to watch, or one that can get no inotify instance."""

    def start(*flags):
        if request.param == "inotify":
            pen = host.session(*flags)
        else:
            script = 'echo 0 > /proc/sys/user/max_inotify_instances && exec "$@"'
            command = ["unshare", "--map-root-user", "sh", "-c", script, "-", BINARY, *flags, "mcp"]
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            process = subprocess.Popen(command, cwd=host.workspace, env=host.env, **pipes)
            pen = Client(process).initialize()
            request.addfinalizer(pen.close)
            eventually(lambda: "out of inotify" in pen.terminal("sleep 0.1").get("_warning", ""))
        pen.terminal("sleep 0.1")
        return pen

    return start


def save_by_rename(path, text):
    write(path.with_name("draft"), text).rename(path)


def test_a_secret_that_the_user_saves_or_creates_stays_hidden(host, start, mechanism):
    saved = host.write("app/.env", "old")
    host.commit_all(cwd=write(host.workspace / "repo/a").parent)
    pen = start()
    save_by_rename(saved, SECRET)
    host.write("repo/new/deep/.env.local", SECRET)
    write(host.outside / "folder/.env", SECRET).parent.rename(host.workspace / "moved")
    host.write("plain", "made-up but open")
    assert pen.terminal("grep -rh made-up .")["output"] == "made-up but open"
    assert pen.terminal("cd repo; git add -A; git status --porcelain")["output"] == ""


def test_a_known_secret_is_hidden_even_if_saved_during_a_call(host, start):
    saved = host.write(".env", "old")
    pen = start()
    call = pen.start_call("terminal", command="touch ready; until test -e go; do sleep .02; done")
    eventually((host.workspace / "ready").exists)
    save_by_rename(saved, SECRET)
    host.write("go")
    pen.finish_call(call)
    assert not leaks(pen.terminal("cat .env"))


def test_a_new_secret_is_hidden_from_a_running_job_with_no_call(host):
    pen = host.session()
    wait = "until mountpoint -q .env; do sleep .02; done; cat .env > seen; mv seen done"
    pen.terminal(wait, background=True)
    host.write(".env", SECRET)
    eventually((host.workspace / "done").exists)
    assert (host.workspace / "done").read_text().startswith("# Hidden")


def test_the_agents_own_file_is_open_until_the_user_changes_it(host, start):
    host.write(".env.example", "KEY=\n")
    pen = start()
    pen.terminal("cp .env.example .env")
    assert pen.terminal("echo A=1 >> .env; cat .env")["output"] == "KEY=\nA=1"
    with open(host.workspace / ".env", "a") as file:
        file.write(SECRET)
    assert not leaks(pen.terminal("cat .env"))


def test_a_secret_that_the_user_deleted_may_be_made_by_the_agent(host, start):
    secret = host.write(".env", SECRET)
    pen = start()
    secret.unlink()
    pen.terminal("echo own > .env")
    assert pen.terminal("cat .env")["output"] == "own"


def test_a_tracked_file_is_hidden_once_the_user_puts_a_secret_in_it(host, start):
    tracked = host.write(".env.test", "public")
    host.commit_all()
    pen = start()
    assert pen.terminal("cat .env.test")["output"] == "public"
    tracked.write_text(SECRET)
    assert not leaks(pen.terminal("cat .env.test; git diff"))


def test_under_run_only_a_copy_of_a_readable_file_is_the_programs_own(host):
    host.write(".env.example", "KEY=\n")
    script = (
        "cp .env.example .env; touch ready;"
        "until mountpoint -q .env.local; do sleep .02; done; cat .env .env.local"
    )
    with host.popen("run", "sh", "-c", script, stdout=subprocess.PIPE, text=True) as run:
        eventually((host.workspace / "ready").exists)
        host.write(".env.local", SECRET)
        assert run.communicate()[0].startswith("KEY=\n# Hidden")


@pytest.mark.parametrize(
    "trick", ["mkdir node_modules; mv 'my app' node_modules/x", "touch 'my app/CACHEDIR.TAG'"]
)
def test_a_secret_moved_out_of_the_scans_sight_is_hidden_in_the_next_session(host, start, trick):
    host.commit_all()
    host.write("my app/.env", SECRET)
    pen = start()
    assert ".env" not in pen.terminal(f"{trick}; git add -A; git status --porcelain")["output"]
    pen.close()
    for _ in range(2):
        assert SECRET not in host.sh("grep -r made-up .").stdout
    assert SECRET in host.sh("grep -r made-up .", "--home", host.root / "forgetful").stdout


def test_a_denied_path_that_appears_is_hidden_whoever_made_it(host, start):
    pen = start(*host.policy('[filesystem]\ndeny = ["**/*.sqlite", "keys/*.pem"]'))
    pen.terminal(f"mkdir keys; echo {SECRET} | tee a.sqlite keys/a.pem")
    assert not leaks(pen.terminal("cat a.sqlite keys/a.pem"))


def test_a_folder_that_a_glob_names_cannot_be_renamed_away(host):
    host.write("a/keys/k.pem", SECRET)
    flags = host.policy('[filesystem]\ndeny = ["**/keys/*.pem"]')
    assert host.sh("mv a/keys a/other", *flags).returncode == 1


def test_a_denied_folder_stays_open_or_closed_as_it_was_first_seen(host, start):
    host.write("closed/keys/private", SECRET)
    lifted = host.write("open/keys/a.pub", "old")
    pen = start(*host.policy('[filesystem]\ndeny = ["**/keys"]\nexcept = ["**/*.pub"]'))
    write(host.outside / "new/keys/private", SECRET).parents[1].rename(host.workspace / "new")
    host.write("closed/keys/a.pub", "late")
    lifted.unlink()
    host.write("open/other")
    assert pen.terminal("ls open/keys && echo listed")["output"] == "listed"
    lifted.write_text("saved")
    host.write("open/keys/private", SECRET)
    script = "exec 2>/dev/null; ls closed/keys; ls new/keys; cat */keys/private */keys/a.pub"
    assert pen.terminal(script)["output"] == "saved"
