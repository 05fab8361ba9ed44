"""What checkpoints add to a call and to a start, in a small repository and in a large one."""

import itertools
import random
import shutil
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import AGENT_PAUSE, Row, median_ms
from scratch import Host, Session, program

SMALL, LARGE = 100, 100_000
OFF = "--no-checkpoints"
PEER = f"`{OFF}`"


def grow(host: Host, files: range) -> None:
    """Adds source files of 1 to 12 kB, and leaves their repo clean and packed, like a clone."""
    dice = random.Random(files.start)
    text = dice.randbytes(20_000).hex()
    for number in files:
        file = host.workspace / f"{number // 1000}/{number // 20}/{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{number}\n{text[: dice.randrange(1000, 12_000)]}")
    # Git does not trust what its index says of a file that is as new as the index.
    time.sleep(1)
    git = [program("git", "git"), "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    git += ["-c", "core.bigFileThreshold=1", "-c", "core.compression=1", "-c", "gc.auto=0"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "work"], ["prune-packed"]):
        host.spawn(*git, *words)


def calls(host: Host, files: int) -> Iterator[Row]:
    counter = itertools.count()

    def write(session: Session) -> None:
        session.call("terminal", command=f"echo {next(counter)} > 0/0/0.txt")

    with host.session() as ours, host.session(OFF) as theirs:
        idle = (partial(it.call, "terminal", command="true") for it in (ours, theirs))
        times = median_ms(*idle, rounds=200, pause=AGENT_PAUSE)
        yield Row(f"A command that changes nothing, {files:,} files", PEER, *times, max_ratio=1.05)
    # One at a time, or the peer's writes would be changes for toolpen to save.
    figures = []
    for flags in ([], [OFF]):
        with host.session(*flags) as session:
            action = partial(write, session)
            figures.append(median_ms(action, lambda: None, rounds=100, pause=AGENT_PAUSE / 2)[0])
    on, off = figures
    yield Row(
        "… what is added to one that changes a file", "the command", on - off, off, max_figure=1
    )


def first_command_ms(host: Host, *flags: str) -> float:
    with host.session(*flags) as session:
        start = time.perf_counter()
        session.call("terminal", command="true")
        return (time.perf_counter() - start) * 1000


def megabytes(folder: Path) -> float:
    """The disk space of the files that have no other name. Git's linked objects take none."""
    files = (path.lstat() for path in folder.rglob("*") if ".git" not in path.parts)
    return sum(it.st_blocks * 512 for it in files if it.st_nlink == 1) / 1e6


def first_commands(host: Host) -> Iterator[Row]:
    store = host.root / "home/.toolpen/undo"
    status = partial(host.spawn, program("git", "git"), "status")
    peer = median_ms(status, lambda: None, rounds=5)[0]
    new, kept = [], []
    for _ in range(5):
        shutil.rmtree(store, ignore_errors=True)
        without = first_command_ms(host, OFF)
        new.append(first_command_ms(host) - without)
        kept.append(first_command_ms(host) - without)
    work = f"The first command's added wait, {LARGE:,} files"
    yield Row(work, "`git status`", statistics.median(new), peer, max_ratio=2)
    yield Row("… in a later session", "`git status`", statistics.median(kept), peer, max_ratio=2)
    sizes = megabytes(store), megabytes(host.workspace)
    yield Row("… the store's size", "the tree", *sizes, unit="MB", max_ratio=0.05)


def run(host: Host) -> Iterator[Row]:
    grow(host, range(SMALL))
    starts = (partial(host.spawn, host.toolpen, *it, "run", "--", "true") for it in ([], [OFF]))
    yield Row(f"A cold `run -- true`, {SMALL} files", PEER, *median_ms(*starts, rounds=100))
    yield from calls(host, SMALL)
    grow(host, range(SMALL, LARGE))
    yield from first_commands(host)
    yield from calls(host, LARGE)
