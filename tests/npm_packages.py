"""Installs a big npm package once, for all the tests that need it."""

import fcntl
import subprocess

from harness import REPO

CODEX, CLAUDE_CODE = "@openai/codex@0.177.3", "@anthropic-ai/claude-code@2.1.358"


def installed(package):
    """The folder of modules that holds it. `package` names an exact version."""
    prefix = REPO / "target/npm" / package.replace("/", "-")
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "done").exists():
            command = ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", prefix]
            subprocess.run([*command, package], check=True, capture_output=True)
            (prefix / "done").touch()
    return prefix / "node_modules"
