"""The `toolpen mcp` process: starts it, ends it, and says why it is gone."""

import logging
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress

from ._binary import find_binary
from ._errors import Error

StrPath = str | os.PathLike[str]
Socket = socket.socket

_SECONDS_TO_STOP = 10
_LAST_WORDS_BYTES = 16 << 10


class Server:
    """Its standard input and output are the other end of `socket`, which the caller closes."""

    def __init__(
        self,
        binary: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        checkpoints: bool = True,
        ask: bool = False,
        **flags: StrPath | int,
    ) -> None:
        program = find_binary() if binary is None else os.fspath(binary)
        given = [_flag(name, value) for name, value in flags.items()]
        given += [] if checkpoints else ["--no-checkpoints"]
        argv = [program, *given, "mcp", "--text-only", *(["--ask"] if ask else [])]
        self._owner = os.getpid()
        self._stopping = threading.RLock()
        self._why_gone: str | None = None
        # A file, since a pipe that nobody reads would fill and stall the server.
        self._stderr = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.socket, theirs = socket.socketpair()
        # Whatever `socket.setdefaulttimeout` says.
        self.socket.setblocking(True)
        try:
            with theirs:
                self._process = self._spawn(argv, theirs, env)
        except (OSError, ValueError) as error:
            self.socket.close()
            self._stderr.close()
            name = getattr(error, "filename", None) or program
            raise Error(f"cannot start {name!r}: {error}") from error

    def _spawn(
        self, argv: list[str], theirs: Socket, env: Mapping[str, str] | None
    ) -> "subprocess.Popen[bytes]":
        return self._popen(argv, theirs.fileno(), env)

    def _popen(
        self, argv: list[str], streams: int, env: Mapping[str, str] | None
    ) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            argv,
            stdin=streams,
            stdout=streams,
            stderr=self._stderr,
            env=env,
            # Ctrl-C on the terminal must cancel a call, not end the session.
            start_new_session=True,
        )

    def _ask_to_stop(self) -> None:
        self._process.terminate()

    def _ending(self, how: str) -> str:
        return f"toolpen {how}"

    def check(self) -> None:
        """Raises unless this process may send a request."""
        if not self.is_ours():
            raise Error("a session cannot be used after a fork; open a new one in this process")
        if self._why_gone:
            raise Error(self._why_gone)

    def log_warnings(self) -> None:
        """Passes on what toolpen said as it started."""
        if warnings := self._last_words():
            logging.getLogger("toolpen").warning("%s", warnings)

    def is_ours(self) -> bool:
        """False in a forked child, whose exit must leave its parent's session alone."""
        return os.getpid() == self._owner

    def stop(self) -> None:
        """Ends the session's processes and closes its audit log."""
        if not self.is_ours():
            return
        with self._stopping:
            self._why_gone = self._why_gone or "the session is closed"
            self._ask_to_stop()
            self._reap()
            self._stderr.close()

    def gone(self) -> Error:
        """The error to raise once the server has hung up."""
        with self._stopping:
            if not self._why_gone:
                code = self._reap()
                how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                self._why_gone = f"{self._last_words()}\n({self._ending(how)})".strip()
            return Error(self._why_gone)

    def _reap(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(_SECONDS_TO_STOP)
        self._process.kill()
        return self._process.wait()

    def _last_words(self) -> str:
        # The file is open for appending, so seeking does not disturb the server's writes.
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        return self._stderr.read().decode(errors="replace").strip()


def _flag(name: str, value: StrPath | int) -> str:
    # One word, so that a value which starts with `-` stays a value.
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    return f"--{name.replace('_', '-')}={text}"
