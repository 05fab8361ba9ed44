"""Where a scan or a filesystem cannot be trusted, the broker takes over from the mounts."""

import os
import subprocess

import pytest
from harness import write
from routes import SECRET

pytestmark = pytest.mark.heavy
BIG_TREE = f"""
import os
for n in range(201_000):
    os.makedirs(folder := f"big/{{n // 500}}/{{n}}")
    if n % 5_000 == 0:
        open(f"{{folder}}/.env", "w").write("{SECRET}")
os.system("git init -q big/401/repo")
"""


def mount_workspace(host, mount, fill="true"):
    """From now on each toolpen has the workspace freshly mounted so. Both end together."""
    script = f"""{mount} {host.workspace} </dev/null >/dev/null &
        for _ in $(seq 1000); do mountpoint -q {host.workspace} && break; sleep 0.01; done
        mountpoint -q {host.workspace}; cd {host.workspace}
        ({fill}) </dev/null >/dev/null; exec "$@" """
    alone = ["unshare", "-Urmpf", "--kill-child", "--mount-proc", "sh", "-ec", script, "sh"]
    host.launcher[:0] = alone


def test_a_tree_past_the_scans_limit_keeps_its_secrets_and_hooks(host):
    mount_workspace(host, "mount -t tmpfs -o nr_inodes=300k none", f"python3 -c '{BIG_TREE}'")
    secrets = [f"big/{n // 500}/{n}/.env" for n in range(0, 201_000, 5_000)]
    pen = host.session()
    read = pen.terminal(f"cat {' '.join(secrets)}")["output"]
    assert read.count("#") == len(secrets) and SECRET not in read
    for name in ("hooks/pre-commit", "config"):
        assert pen.terminal(f"echo x >> big/401/repo/.git/{name}")["exit_code"] == 1
    assert pen.terminal("echo x >> big/401/repo/a")["exit_code"] == 0
    # With no broker to take over, a user's own rule stops every command.
    run = host.become("no-listener").sh("echo ran", *host.policy("[filesystem]\ndeny = ['*.db']"))
    assert (run.returncode, run.stdout) == (125, "") and "lacks secret-masks" in run.stderr


def test_another_letter_case_opens_nothing_where_the_filesystem_folds_it(host, mechanism):
    image = write(host.outside / "disk")
    os.truncate(image, 16 << 20)
    subprocess.run(["mkntfs", "-FfQq", image], env=host.env, check=True, capture_output=True)
    fill = f"echo {SECRET} > .env; echo open > notes; git init -q"
    # The driver insists on a call that a user namespace refuses.
    stub, source = host.outside / "stub.so", b"int setgroups() { return 0; }"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", stub], input=source, check=True)
    mount_workspace(host, f"LD_PRELOAD={stub} lowntfs-3g -o no_detach,ignore_case {image}", fill)
    pen = host.session()
    assert pen.terminal("cat NOTES && echo more >> Notes")["output"] == "open"
    assert SECRET not in pen.terminal("cat .ENV .Env; mv .ENV a; ln .ENV b; cat a b")["output"]
    for path in (".git/CONFIG", ".GIT/config", ".git/Hooks/pre-commit"):
        assert pen.terminal(f"echo x >> {path}")["exit_code"] == 1
        assert pen.call("write_file", path=path, content="x")["denied"]


def test_a_secret_saved_on_the_far_side_of_a_mount_is_hidden(host, mechanism):
    write(host.outside / "app/notes", "open\n")
    mount_workspace(host, f"bindfs -f --no-allow-other {host.outside}")
    pen = host.session()
    for name in (".env", "app/.env", "new/.env", ".env"):
        assert pen.terminal("cat app/notes")["output"] == "open"
        write(host.outside / "draft", SECRET).rename(write(host.outside / name))
        assert pen.terminal(f"cat {name}")["output"].startswith("#")
