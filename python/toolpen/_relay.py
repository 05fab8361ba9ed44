"""A `toolpen mcp` on another machine, behind a command such as `ssh host`.

ssh hands its arguments to a shell, and `docker exec` does not, so no quoting suits both. The
command is therefore only asked for `sh`, which reads from its input what to start.
"""

import os
import shlex
import socket
import subprocess
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

from ._server import Server, StrPath

_CHUNK_BYTES = 256 << 10


def start(command: Sequence[StrPath] | None = None, **options: Any) -> Server:
    return Server(**options) if command is None else RelayedServer(command, **options)


class RelayedServer(Server):
    """Two threads copy between the command's pipes and the socket, as any system allows."""

    def __init__(
        self, command: Sequence[StrPath], binary: StrPath = "toolpen", **options: Any
    ) -> None:
        self._command = [os.fspath(word) for word in command]
        self._has_started = False
        self._may_send = threading.Event()
        super().__init__(binary, **options)

    def _spawn(
        self, argv: list[str], theirs: socket.socket, env: Mapping[str, str] | None
    ) -> "subprocess.Popen[bytes]":
        marker = uuid.uuid4().hex.encode()
        script = b"echo %b; exec %b\n" % (marker, shlex.join(argv).encode())
        process = self._popen([*self._command, "sh"], subprocess.PIPE, env)
        for copy, arguments in [
            (self._copy_requests, (theirs.dup(), process.stdin, script)),
            (self._copy_answers, (theirs.dup(), process.stdout, marker)),
        ]:
            threading.Thread(target=copy, args=arguments, daemon=True).start()
        return process

    def _copy_requests(self, ours: socket.socket, pipe: IO[bytes], script: bytes) -> None:
        with suppress(OSError), ours, pipe:
            ours.setblocking(True)
            pipe.write(script)
            pipe.flush()
            # Until then, the shell could read ahead and swallow a request.
            self._may_send.wait()
            while chunk := ours.recv(_CHUNK_BYTES):
                pipe.write(chunk)
                pipe.flush()

    def _copy_answers(self, ours: socket.socket, pipe: Any, marker: bytes) -> None:
        with ours, pipe:
            ours.setblocking(True)
            with suppress(OSError):
                # A login may print a banner first.
                self._has_started = any(marker in line for line in pipe)
                self._may_send.set()
                while chunk := pipe.read1(_CHUNK_BYTES):
                    ours.sendall(chunk)
            self._may_send.set()
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)

    def _ask_to_stop(self) -> None:
        # A signal would end only the command, and leave toolpen to finish unobserved.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
        if not self._has_started:
            self._process.terminate()

    def _ending(self, how: str) -> str:
        if not self._has_started:
            return f"{self._command[0]} {how}"
        return (
            f"the link to toolpen is lost: {self._command[0]} {how}. "
            "A call in flight may have run, and was not repeated"
        )
