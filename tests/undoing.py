"""What the tests of checkpoints share: a project, its exact state, and the three commands."""

import json
import os
import stat
from pathlib import Path

from harness import write


def snapshot(root, without=()):
    """Each path below `root`, with its mode and its bytes or target. No link is followed."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            target = os.readlink(path) if stat.S_ISLNK(mode) else None
            found[str(path.relative_to(root))] = (stat.filemode(mode), content or target)
    return found


def make_project(host):
    """A repository with packed and loose objects, and every kind of work that git does not hold."""
    host.write(".gitignore", "*.log\n")
    # Enough that the first checkpoint takes clean files from git's objects.
    for number in range(70):
        host.write(f"app/lib/{number}.py", f"number = {number}\n")
    host.write("app/main.py", "print('first')\n")
    host.write("app/run.sh", "#!/bin/sh\n").chmod(0o755)
    host.commit_all()
    host.git("repack", "-adq")
    host.write("app/later.py", "later = True\n")
    host.commit_all()
    host.git("branch", "idea")
    host.write("app/staged.py", "staged = True\n")
    host.git("add", "app/staged.py")
    host.write("app/main.py", "print('not committed')\n")
    host.write("app/notes.txt", "untracked\n").chmod(0o600)
    host.write("app/run.log", b"ignored \xff\0")
    write(Path(os.fsdecode(bytes(host.workspace) + b"/app/caf\xe9")), "not UTF-8\n")
    (host.workspace / "app/empty").mkdir(0o750)
    (host.workspace / "app/link").symlink_to("../nowhere")


def report(host, *words, status=0):
    run = host.toolpen("--json", *words)
    assert run.returncode == status, run
    return json.loads(run.stdout)


def listed(host, *flags):
    """What `toolpen changes` lists, as kinds by path."""
    return {it["path"]: it["kind"] for it in report(host, "changes", *flags)["changes"]}


def paths(items):
    return [item["path"] for item in items]


def store(host):
    (folder,) = (host.home / ".toolpen/undo/v1").glob("[!.]*")
    return folder


def stored_bytes(host):
    return b"".join(path.read_bytes() for path in store(host).rglob("*") if path.is_file())


def succeed(pen, command):
    result = pen.terminal(command)
    assert result["exit_code"] == 0, result
    return result


def last_call(host):
    return host.audit("call")[-1]["seq"]
