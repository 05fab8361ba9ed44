"""Random commands and edits of the user's, undone to each call and redone."""

import os
import random
import subprocess

import pytest
from undoing import last_call, report, snapshot

NAMES = ["a", "b", "c", "a/a", "a/b", "b/a", "b/c", "a/b/c", "c/c"]
STEPS = [
    "echo {n} > {p}",
    "echo {n} >> {p}",
    "mkdir -p {p}",
    "mkdir -p {p}; echo {n} > {p}/{n}",
    "rm -rf {p}",
    "rm -rf {p}; echo {n} > {p}",
    "mv -T {p} {q}",
    "cp -a {p} {q}",
    "ln -sT nowhere{n} {p}",
    "ln {p} {q}",
    "chmod {mode} {p}",
    ": > {p}",
]
GIT_STEPS = ["git add -A .", "git add -A .; git commit -m {n}", "git gc", "git clean -fd ."]
SEEDS = range(int(os.environ.get("TOOLPEN_TEST_SEEDS", 3)))


def script(dice, folder, steps):
    def step():
        p, q = dice.sample(NAMES, 2)
        mode = dice.choice([700, 750, 755])
        return dice.choice(steps).format(p=p, q=q, n=dice.randrange(100), mode=mode)

    return f"(cd {folder}; {'; '.join(step() for _ in range(dice.randint(1, 5)))})"


def user_runs(host, command):
    subprocess.run(["bash", "-c", command], cwd=host.workspace, env=host.env, capture_output=True)


def state(host):
    """The agent's files, and what git makes of the repository. Its objects only ever grow."""
    refs = host.git("for-each-ref") + host.git("ls-files", "--stage")
    return snapshot(host.workspace / "agent"), refs


def start(host, seed):
    """Each seed has another of the three ways to run."""
    host.flags += ["--backend", "local"] if seed % 3 == 0 else []
    host.become("docker" if seed % 3 == 1 else "full")
    for folder in ("agent", "user"):
        host.write(f"{folder}/keep")
    host.commit_all()
    return random.Random(seed), host.session()


@pytest.mark.parametrize("seed", SEEDS)
def test_each_call_is_undone_and_redone_and_the_users_edits_stay(host, seed):
    dice, pen = start(host, seed)
    states = {}
    for _ in range(10):
        user_runs(host, script(dice, "user", STEPS))
        before = state(host)
        pen.terminal(script(dice, "agent", STEPS + GIT_STEPS))
        states[last_call(host)] = before
    final, users = state(host), snapshot(host.workspace / "user")
    assert final not in list(states.values())[:1]

    undone = []
    for call, before in reversed(states.items()):
        now = state(host)
        if report(host, "undo", "--to", call)["restored"]:
            undone.append(now)
        assert state(host) == before, call
    assert host.git("fsck", "--no-dangling", "--no-progress") == ""
    for after in reversed(undone):
        while not report(host, "redo")["restored"]:
            pass
        assert state(host) == after
    assert state(host) == final and snapshot(host.workspace / "user") == users


@pytest.mark.parametrize("seed", SEEDS)
def test_where_both_edit_the_same_files_nothing_of_the_users_is_lost(host, seed):
    dice, pen = start(host, seed)
    folder = host.workspace / "agent"
    for number in range(12):
        pen.terminal(script(dice, "agent", STEPS))
        user_runs(host, script(dice, "agent", STEPS))
        user_runs(host, f"cd agent; echo user{number} > {dice.choice(NAMES)}")
        if number % 3 < 2:
            continue
        user_runs(host, f"cd agent; for it in {' '.join(dice.sample(NAMES, 4))}; do "
                  f"echo last{number} >> $it; done")  # fmt: skip
        before = snapshot(folder)
        mine = {path: it for path, it in before.items() if f"last{number}\\n" in str(it)}
        force = ["--force"] * (number % 2)
        run = host.toolpen("undo", *force)
        assert run.returncode in (0, 1), run.stderr
        assert force or mine.items() <= snapshot(folder).items()
        if snapshot(folder) != before:
            report(host, "redo")
            assert snapshot(folder) == before
