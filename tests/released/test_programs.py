"""Programs that were written against the release still run. `cargo test` runs `rust/`."""

import re
import subprocess
import sys
from pathlib import Path

from harness import BINARY, DEADLINE, REPO

from .surface import surface

HERE = Path(__file__).parent


def test_every_released_name_is_still_offered(host):
    released, offered = set((HERE / "surface.txt").read_text().splitlines()), surface(host)
    promised = {it for it in released if not it.startswith("required: ")}
    assert sorted(promised - offered) == []

    def was_released(requirement):
        """Whether the command, tool or function that has this requirement is an old one."""
        owner = re.fullmatch(r"required: (.*)(?: argument \d+|\.\w+|\(\w+\))", requirement)[1]
        return any(re.match(rf"{re.escape(owner)}($|:|\()", it) for it in promised)

    added = [it for it in offered - released if it.startswith("required: ")]
    assert list(filter(was_released, added)) == []


def test_the_python_program_runs(host):
    env = host.env | {"PYTHONPATH": str(REPO / "python")}
    env["PATH"] = f"{Path(BINARY).parent}:{env['PATH']}"
    command = [sys.executable, HERE / "api.py"]
    printed = subprocess.check_output(command, cwd=host.root, env=env, timeout=DEADLINE, text=True)
    assert printed == "Session passed\nAsyncSession passed\n"
