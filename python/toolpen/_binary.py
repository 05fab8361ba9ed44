"""Finds the `toolpen` program."""

import os
import shutil
from functools import cache

from ._errors import Error


def find_binary() -> str:
    """The path of the program that came with this package, or else of the one on PATH."""
    if path := _installed_with_package() or shutil.which("toolpen"):
        return os.path.abspath(path)
    raise Error(
        "cannot find the toolpen program: it did not come with this package and is not on PATH. "
        "Install toolpen's wheel, or pass its path as `binary=`. "
        "To use another machine, pass `command=` or `url=`"
    )


@cache
def _installed_with_package() -> str | None:
    # Imported late, since it takes longer than starting a sandbox.
    from importlib.metadata import distributions

    # The record says where the script went: in a venv, with `--user` or with `--prefix`.
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installs = [*distributions(name="toolpen", path=[site])] or [*distributions(name="toolpen")]
    for install in installs:
        for file in install.files or []:
            path = os.path.realpath(str(file.locate())) if file.name == "toolpen" else ""
            if _is_program(path):
                return path
    # `pip install --target` moves scripts after it has written the record.
    moved = os.path.join(site, "bin", "toolpen")
    return moved if installs and _is_program(moved) else None


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
