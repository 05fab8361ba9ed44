"""The stored files, moved to a scratch home."""

import hashlib
from pathlib import Path

from harness import write

STORED = Path(__file__).parent / "stored"
THEIR_HOME = "/home/dev"


def digest(path):
    """How the release names the folder that it keeps for a path."""
    return hashlib.sha256(str(path).encode()).hexdigest()[:32]


def stored(host, name):
    """A stored file, as it would be if its user's home were this host's."""
    text = (STORED / name).read_text().replace(THEIR_HOME, str(host.home))
    return text.replace(digest(f"{THEIR_HOME}/.build-cache"), digest(host.home / ".build-cache"))


def moved_log(host):
    """The audit log with this host's paths, and so with a chain that is sealed anew."""
    head, lines = "0" * 64, []
    text = (STORED / "audit.jsonl").read_text().replace(f"{THEIR_HOME}/shop", str(host.workspace))
    for line in text.replace(THEIR_HOME, str(host.home)).splitlines():
        body = line.rpartition(',"hash":')[0]
        head = hashlib.sha256((head + body).encode()).hexdigest()
        lines.append(f'{body},"hash":"{head}"}}\n')
    return write(host.outside / "audit.jsonl", "".join(lines))
