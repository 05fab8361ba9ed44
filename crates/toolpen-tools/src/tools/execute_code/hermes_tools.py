"""The agent's tools, for a script that `execute_code` runs.

Each returns the tool's result as a dict. A failure is not raised: the dict has `error`. They may
be called from any thread or child process. `mailbox.rs` describes the exchange.
"""

from __future__ import annotations

import os
import sys

# The project comes first on the path, and may have a `types.py` or `select.py` of its own.
_scripts_path, _standard = sys.path, os.path.dirname(os.__file__)
sys.path = sorted(sys.path, key=lambda entry: not str(entry).startswith(_standard))
try:
    import json
    import select
    import shlex
    import time
    from collections.abc import Callable
    from contextlib import ExitStack, suppress
finally:
    sys.path = _scripts_path

# `typing` is slow to import, and only a type checker needs it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")
    Result = dict[str, Any]

__all__ = [
    "json_parse",
    "patch",
    "read_file",
    "retry",
    "search_files",
    "shell_quote",
    "terminal",
    "write_file",
]

_MAILBOX = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "mailbox")


def terminal(command: str, timeout: int | None = None, workdir: str | None = None) -> Result:
    """Runs a command in the foreground. The result has `output` and `exit_code`."""
    return _call("terminal", command=command, timeout=timeout, workdir=workdir)


def read_file(path: str, offset: int = 1, limit: int = 500) -> Result:
    """Reads a page. The result has `content`, as `NUMBER|text` lines, and `total_lines`."""
    return _call("read_file", path=path, offset=offset, limit=limit)


def write_file(
    path: str, content: str, cross_profile: bool = False, create_only: bool = False
) -> Result:
    """Writes a whole file. `cross_profile` has no effect: the policy decides."""
    return _call("write_file", path=path, content=content, create_only=create_only or None)


def search_files(
    pattern: str,
    target: str = "content",
    path: str = ".",
    file_glob: str | None = None,
    limit: int = 50,
    offset: int = 0,
    output_mode: str = "content",
    context: int = 0,
    order: str | None = None,
) -> Result:
    """Finds lines by regex (`matches`), or files by glob (`files`)."""
    return _call(
        "search_files",
        pattern=pattern,
        target=target,
        path=path,
        file_glob=file_glob,
        limit=limit,
        offset=offset,
        output_mode=output_mode,
        context=context,
        order=order,
    )


def patch(
    path: str | None = None,
    old_string: str | None = None,
    new_string: str | None = None,
    replace_all: bool = False,
    mode: str = "replace",
    patch: str | None = None,
    cross_profile: bool = False,
) -> Result:
    """Replaces text in a file, or applies a V4A `patch`. `cross_profile` has no effect."""
    return _call(
        "patch",
        path=path,
        old_string=old_string,
        new_string=new_string,
        replace_all=replace_all,
        mode=mode,
        patch=patch,
    )


def json_parse(text: str) -> Any:
    """Parses JSON that may start with a BOM, or hold raw control characters in its strings."""
    return json.loads(text.lstrip("\ufeff"), strict=False)


def shell_quote(s: str) -> str:
    """Makes `s` one word of a shell command."""
    return shlex.quote(os.fspath(s))


def retry(fn: Callable[[], T], max_attempts: int = 3, delay: float = 2) -> T:
    """Calls `fn` until it does not raise. The wait starts at `delay` seconds, and doubles."""
    for attempt in range(max_attempts - 1):
        with suppress(Exception):
            return fn()
        time.sleep(delay * 2**attempt)
    return fn()


def _call(tool: str, **arguments: object) -> Result:
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        text = json.dumps({"tool": tool, "arguments": given}, ensure_ascii=False, default=os.fspath)
        request = text.encode()
    except (TypeError, ValueError) as error:
        return {"error": f"{tool} takes Unicode text, paths, numbers and booleans: {error}"}
    try:
        result: Result = json.loads(_exchange(request))
    except (OSError, ValueError) as error:
        return {"error": f"{tool} got no answer; tools work only while the script runs: {error}"}
    return result


def _exchange(request: bytes) -> bytes:
    """Shares nothing with other calls, so neither threads nor forks need a lock."""
    name = os.urandom(8).hex()
    stem = f"{_MAILBOX}/{name}"
    with ExitStack() as cleanup:
        bell = os.open(f"{_MAILBOX}/bell", os.O_WRONLY | os.O_NONBLOCK)
        cleanup.callback(os.close, bell)
        cleanup.callback(_remove_files, stem)
        with open(f"{stem}.request", "xb") as file:
            file.write(request)
        os.mkfifo(f"{stem}.done", 0o600)
        done = os.open(f"{stem}.done", os.O_RDONLY | os.O_NONBLOCK)
        cleanup.callback(os.close, done)

        os.set_blocking(bell, True)
        # The first newline parts the name from anything that was left unfinished.
        os.write(bell, f"\n{name}\n".encode())
        waiting = select.poll()
        waiting.register(done, select.POLLIN)
        # The bell reports an error once nobody listens.
        waiting.register(bell, 0)
        waiting.poll()
        with open(f"{stem}.answer", "rb") as answer:
            return answer.read()


def _remove_files(stem: str) -> None:
    for ending in ("request", "done", "answer"):
        with suppress(OSError):
            os.unlink(f"{stem}.{ending}")
