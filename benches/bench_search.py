"""`search_files` on 11,000 files, beside ripgrep.

The tree is a repository with a `.gitignore`: 550 folders of 20 files, 1 to 16 kB each, all in the
page cache. toolpen is timed over MCP in a warm session, and `rg --hidden -n` from spawn to exit.
For the common word, both find every match, but rg prints counts and toolpen a page of 50.
The last row is for the same tree with compiled files in it: two `.pyc` and one `.so` a folder.
"""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import AGENT_PAUSE, Row, median_ms
from scratch import CannotMeasure, Host, program

FILES = 11_000
WORDS = ["let", "value", "return", "self", "index", "buffer", "if", "else", "result", "=", "{", "}"]


def make_tree(root: Path) -> None:
    chance = random.Random(1)
    lines = [" ".join(chance.choices(WORDS, k=8)) + "\n" for _ in range(1000)]
    (root / ".git").mkdir()
    (root / ".gitignore").write_text("target/\n*.log\n")
    for n in range(FILES):
        path = root / f"crate{n // 400}/module{n // 20}/file{n}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = "".join(chance.choices(lines, k=chance.randint(25, 400)))
        path.write_text(text + ("needle_42\n" if n % 250 == 0 else ""))


def add_binaries(root: Path) -> None:
    chance = random.Random(2)
    for folder in root.glob("crate*/module*"):
        for name, most in [("a.pyc", 40_000), ("b.pyc", 40_000), ("c.so", 250_000)]:
            (folder / name).write_bytes(bytes(16) + chance.randbytes(chance.randint(2000, most)))


def run(host: Host) -> Iterator[Row]:
    rg = program("rg", "ripgrep")
    make_tree(host.workspace)
    with host.session() as session:
        for name, pattern, flag in [
            ("a rare word", "needle", "-n"),
            ("a regex", r"\w+_\d+$", "-n"),
            ("a common word", "buffer index", "-c"),
            ("among binary files", "needle", "-n"),
        ]:
            if "binary" in name:
                add_binaries(host.workspace)
            ours = partial(session.call, "search_files", pattern=pattern)
            theirs = partial(host.spawn, rg, "--hidden", flag, pattern, ".")
            if ours()["total_count"] != host.spawn(rg, "--hidden", pattern, ".").count(b"\n"):
                raise CannotMeasure(f"toolpen and rg disagree on {pattern!r}")
            times = median_ms(ours, theirs, rounds=30, pause=AGENT_PAUSE)
            yield Row(
                f"`search_files`, {FILES:,} files, {name}", f"`rg {flag}`", *times, max_ratio=1
            )
