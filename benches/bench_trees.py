"""`terminal` calls with no pause, in a tree of many folders and in one of many secrets."""

from collections.abc import Iterator
from functools import partial

from measure import Row, median_ms
from scratch import CannotMeasure, Host, Session, program

FOLDERS, SECRETS = 10_000, 5_000


def succeed(session: Session, command: str) -> None:
    if (result := session.call("terminal", command=command))["exit_code"] != 0:
        raise CannotMeasure(f"{command} gave {result}")


def back_to_back(host: Host) -> float:
    with host.session() as session:
        return median_ms(partial(succeed, session, "echo hi"), lambda: None, rounds=200)[0]


def run(host: Host) -> Iterator[Row]:
    git = program("git", "git")
    host.spawn(git, "init", "-q")
    empty = back_to_back(host)
    folders = [host.workspace / f"{n // 100}/{n}" for n in range(FOLDERS)]
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "source.txt").write_text("text\n")
    host.spawn(git, "add", "-A")
    work = f"`terminal` back to back, {FOLDERS:,} folders"
    yield Row(work, "an empty tree", back_to_back(host), empty, max_ratio=1.3)

    for folder in folders[:SECRETS]:
        (folder / ".env").write_text("KEY=made-up\n")
    yield Row(f"… and {SECRETS:,} masks", "an empty tree", back_to_back(host), empty, max_ratio=1.3)
    # So that the peer's git lists no more than ours.
    (host.workspace / ".git/info").mkdir(exist_ok=True)
    (host.workspace / ".git/info/exclude").write_text(".env\n")
    with host.session() as ours, host.session("--backend", "local") as theirs:
        calls = (partial(succeed, it, "git status --short >/dev/null") for it in (ours, theirs))
        times = median_ms(*calls, rounds=10)
    yield Row("… `git status` there", "`local` backend", *times, max_ratio=1.2)
