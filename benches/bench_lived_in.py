"""The `terminal` and `start` benches again, in a home with caches and a project with folders.

The project is a clone of this repository, with a `.env`. The home has a git identity, an ssh key
and seven caches. A sandbox mounts a cache without reading it, so each holds one file.
"""

from collections.abc import Iterator
from pathlib import Path

import bench_start
import bench_terminal
from measure import Row
from scratch import Host, program

REPOSITORY = Path(__file__).resolve().parent.parent
CACHES = (
    ".cargo/registry",
    ".npm/_cacache",
    ".cache/pip",
    ".cache/uv",
    ".cache/pre-commit",
    ".m2/repository",
    "go/pkg/mod",
)


def run(host: Host) -> Iterator[Row]:
    host.spawn(program("git", "git"), "clone", "--no-local", str(REPOSITORY), str(host.workspace))
    (host.workspace / ".env").write_text("KEY=made-up\n")
    files = {f"{cache}/entry": "" for cache in CACHES}
    files |= {".gitconfig": "[user]\nname = Test\n", ".ssh/id_ed25519": "made-up"}
    for name, text in files.items():
        path = Path(host.env["HOME"], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    yield from bench_terminal.run(host)
    yield from bench_start.run(host)
