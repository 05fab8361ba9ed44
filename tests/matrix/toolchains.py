"""Gives a scratch host the toolchains and downloads that a user's machine would have."""

import importlib.metadata
import os
import shutil
import zipfile
from pathlib import Path

from harness import SYSTEM_PATH
from mcp_scenes import npm_packages

# pytest, python-dotenv and all that they need under any Python. Each is pure Python.
WHEELS = {"pytest", "iniconfig", "packaging", "pluggy", "pygments", "python_dotenv"}
WHEELS |= {"exceptiongroup", "tomli", "typing_extensions"}
# Each program's file among those that scripts/lib.sh installs.
PROGRAMS = {
    "bun": "node_modules/@oven/*/bin/bun",
    "deno": "node_modules/@deno/*/deno",
    "pnpm10": "node_modules/pnpm10/bin/pnpm.cjs",
    "pnpm12": "node_modules/@pnpm/exe.*/pnpm",
    "uv": "venv/bin/uv",
    "yarn": "node_modules/yarn/bin/yarn.js",
}


def require(program, package):
    assert shutil.which(program, path=SYSTEM_PATH), f"{program} is missing; install {package}"


def install(host, name, version=None):
    """Puts a program on PATH, from a folder that the shipped policies grant."""
    toolchains = npm_packages().with_name("toolchains")
    found = sorted(toolchains.glob(PROGRAMS[version or name]))
    assert found, f"{name} is missing; run scripts/test --full"
    (host.home / "sdk").symlink_to(toolchains)
    (host.home / "bin").mkdir()
    (host.home / "bin" / name).symlink_to(found[0])
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"


def install_rust(host):
    """Links the real rustup into the scratch home. A system's own cargo needs nothing."""
    cargo = shutil.which("cargo")
    assert cargo, "cargo is not on PATH"
    rustup = Path(os.environ.get("RUSTUP_HOME", Path.home() / ".rustup"))
    if rustup.is_dir():
        (host.home / ".rustup").symlink_to(rustup)
    (host.home / ".cargo").mkdir()
    (host.home / ".cargo/bin").symlink_to(Path(cargo).parent)
    host.env["PATH"] = f"{host.home}/.cargo/bin:{host.env['PATH']}"


def pack_wheels(folder):
    """Packs the test run's own packages into wheels, so that pip needs no network."""
    folder.mkdir()
    for package in importlib.metadata.distributions():
        name = package.name.lower().replace("-", "_")
        if name not in WHEELS:
            continue
        with zipfile.ZipFile(folder / f"{name}-{package.version}-py3-none-any.whl", "w") as wheel:
            for file in package.files:
                if file.parts[0] != ".." and file.suffix != ".pyc":
                    wheel.write(file.locate(), file)
