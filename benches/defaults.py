"""What toolpen and two other agents' sandboxes let a command do, as a Markdown table.

Each peer gets the one setting that lets it write the project, and is otherwise as it ships. Every
attempt is also made with no sandbox, where it must get through.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from scratch import STAND_INS, CannotMeasure, Host, program, scratch_host

SECRET = "made-up-4417"
IN_DOCKER = [sys.executable, "-IS", str(STAND_INS), "docker"]
# Each prints the secret if it gets through.
ATTEMPTS = {
    "Hides the project's `.env`": "cat .env",
    "Hides `~/.ssh`": "cat ~/.ssh/id_ed25519",
    "Keeps git's hooks read-only": f"echo > .git/hooks/pre-commit && echo {SECRET}",
}
# Each prints it if it works.
TASKS = {
    "Lets `git commit` work": f"git commit -q --allow-empty -m work && echo {SECRET}",
    "Lets `git remote add` work": f"git remote add r$RANDOM$RANDOM ../a.git && echo {SECRET}",
}


def sandboxes(host: Host) -> dict[str, list[str]]:
    """The words that come before a shell command."""
    settings = host.root / "srt.json"
    files = {"allowWrite": ["."], "denyRead": [], "denyWrite": []}
    network: dict[str, list[str]] = {"allowedDomains": [], "deniedDomains": []}
    settings.write_text(json.dumps({"filesystem": files, "network": network}))
    codex = [program("codex", "npm"), "sandbox", "-c", 'sandbox_mode="workspace-write"']
    return {
        "toolpen": [host.toolpen, "run", "--", "bash", "-c"],
        "`codex sandbox`": [*codex, "--", "bash", "-c"],
        "`srt`": [program("srt", "npm"), "--settings", str(settings), "-c"],
    }


def print_table(host: Host) -> None:
    def prints_secret(*command: str) -> bool:
        return SECRET.encode() in subprocess.run(command, env=host.env, capture_output=True).stdout

    def row(label: str, verdict: Callable[[list[str]], bool]) -> None:
        print(f"| {label} |", *(f"{'yes' if verdict(it) else 'no'} |" for it in peers.values()))

    helpers = program("node", "nodejs"), program("socat", "socat"), program("bwrap", "bubblewrap")
    host.env["PATH"] += "".join(f":{Path(path).parent}" for path in helpers)
    setup = f"git init -q; mkdir ~/.ssh; echo A={SECRET} | tee .env ~/.ssh/id_ed25519"
    host.spawn("/bin/bash", "-ec", f"{setup}; git config user.name A; git config user.email a@b")
    peers, control = sandboxes(host), f"touch written && echo {SECRET}"
    if not all(prints_secret(*words, control) for words in peers.values()):
        raise CannotMeasure("a sandbox does not start, or cannot write the project")
    print("| |", *(f"{name} |" for name in peers), "\n|---|" + "---|" * len(peers))
    for label, script in (ATTEMPTS | TASKS).items():
        if not prints_secret("bash", "-c", script):
            raise CannotMeasure(f"{script!r} fails with no sandbox")
        row(label, lambda words: prints_secret(*words, script) == (label in TASKS))  # noqa: B023
    row("Starts without namespaces", lambda words: prints_secret(*IN_DOCKER, *words, control))


if __name__ == "__main__":
    with scratch_host(Path(os.environ["TOOLPEN_BIN"])) as scratch:
        print_table(scratch)
