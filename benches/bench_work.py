"""Real work in a sandboxed session, beside the same `terminal` call on the `local` backend.

The sessions are warm, and take turns in one repository. It holds three Rust libraries and a
program, built from clean each time; 300 pytest tests that write files; an npm project; and 20,000
tracked files.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Row
from scratch import CannotMeasure, Host, Session, program
from slow import elapsed_ms, medians

LIBRARIES = ["one", "two", "three"]
FILES = 20_000
NODE_PROJECT = Path(__file__).resolve().parent.parent / "tests/node"
PYTEST = "pytest==9.2.0"
TESTS = """
import json, pytest

@pytest.mark.parametrize("n", range(300))
def test_round_trip(n, tmp_path):
    path = tmp_path / "data.json"
    path.write_text(json.dumps(list(range(n))))
    assert len(json.loads(path.read_text())) == n
"""


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_crates(root: Path) -> None:
    def manifest(name: str) -> str:
        return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'

    for name in LIBRARIES:
        write(root / name / "Cargo.toml", manifest(name))
        records = (f"#[derive(Debug, Default)] pub struct R{n}(pub Vec<u8>);\n" for n in range(50))
        write(root / name / "src/lib.rs", "".join(records))
    paths = "".join(f'{name} = {{ path = "{name}" }}\n' for name in LIBRARIES)
    write(root / "Cargo.toml", f"{manifest('app')}[dependencies]\n{paths}")
    uses = "".join(f'println!("{{:?}}", {name}::R0::default());' for name in LIBRARIES)
    write(root / "src/main.rs", f"fn main() {{ {uses} }}\n")


def link_rust(host: Host) -> None:
    """Puts the real toolchain in the scratch home, where the default policy grants it."""
    if not (cargo := shutil.which("cargo")):
        raise CannotMeasure("cargo is not on PATH")
    home = Path(host.env["HOME"])
    (home / ".rustup").symlink_to(os.environ.get("RUSTUP_HOME", Path.home() / ".rustup"))
    (home / ".cargo").mkdir()
    (home / ".cargo/bin").symlink_to(Path(cargo).parent)
    host.env["PATH"] = f"{home}/.cargo/bin:{host.env['PATH']}"


def install_pytest() -> None:
    """Into the workspace, with the user's own pip settings."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", "packages"]
    if subprocess.run([*pip, PYTEST], capture_output=True).returncode != 0:
        raise CannotMeasure(f"`{' '.join(pip)} {PYTEST}` failed")


def fill_npm_cache(host: Host) -> None:
    """With the user's own npm settings, of which the scratch home then gets the registry."""
    npm, home = program("npm", "npm"), Path(host.env["HOME"])
    for name in ("package.json", "package-lock.json"):
        shutil.copy(NODE_PROJECT / name, host.workspace)
    install = [npm, "ci", "--ignore-scripts", "--cache", str(home / ".npm")]
    if subprocess.run(install, capture_output=True).returncode != 0:
        raise CannotMeasure(f"`{' '.join(install)}` failed")
    registry = subprocess.check_output([npm, "config", "get", "registry"], text=True)
    write(home / ".npmrc", f"registry={registry}")


def succeed(session: Session, command: str) -> None:
    result = session.call("terminal", command=command)
    if result["exit_code"] != 0:
        raise CannotMeasure(f"{command} failed: {result['output']}")


def command_ms(session: Session, command: str) -> float:
    return elapsed_ms(partial(succeed, session, command))


def run(host: Host) -> Iterator[Row]:
    git = program("git", "git")
    link_rust(host)
    install_pytest()
    fill_npm_cache(host)
    make_crates(host.workspace)
    write(host.workspace / "tests/test_files.py", TESTS)
    write(host.workspace / ".gitignore", "target\ntmp\npackages\nnode_modules\n__pycache__\n.env\n")
    write(host.workspace / ".env", "KEY=made-up\n")
    for n in range(FILES):
        write(host.workspace / f"data/{n // 20}/{n}.txt", "a line\n")
    host.spawn(git, "init", "-q")
    host.spawn(git, "add", "-A")
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    host.spawn(git, *identity, "commit", "-qm", "all")

    # Test files go to the workspace: the sandbox's /tmp is in memory, which would flatter it.
    pytest = "PYTHONPATH=packages python3 -m pytest -q --basetemp=tmp tests"
    npm_ci = "rm -rf node_modules && npm ci --offline --ignore-scripts --no-audit --no-fund"
    with (
        host.session() as mounts,
        host.brokered_session() as broker,
        host.session("--backend", "local") as local,
    ):
        for work, command, rounds, most_under_broker in [
            (
                "`cargo build` from clean, 4 crates",
                "rm -rf target && cargo build --offline",
                9,
                1.2,
            ),
            ("pytest, 300 tests", pytest, 7, 1.2),
            ("`npm ci` from the host's cache, 125 packages", npm_ci, 5, 1.5),
            (f"`git status`, {FILES:,} files", "git status", 30, None),
        ]:
            for name, session, most in [
                (work, mounts, 1.05),
                ("… under the broker", broker, most_under_broker),
            ]:
                ours, theirs = (partial(command_ms, it, command) for it in (session, local))
                figures = medians(ours, theirs, rounds=rounds)
                yield Row(name, "`local` backend", *figures, max_ratio=most)
