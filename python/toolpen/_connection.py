"""Blocking requests from any number of threads.

There is no reader thread, whose hand-over would cost more than a call. One of the callers reads
for all, and when its own answer has come another takes its place.
"""

import itertools
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from . import _wire
from ._errors import Error
from ._server import Server
from ._wire import Json

_CHUNK_BYTES = 64 << 10
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class Connection:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._socket = server.socket
        self._ids = itertools.count(1)
        self._inbox = _wire.Inbox()
        self._writing = threading.Lock()
        # A `Condition` is written in Python, so Ctrl-C can leave it half released.
        self._state = threading.Lock()
        # Guarded by `_state`: each awaited id's answer and bell, and the id whose caller reads.
        self._answers: dict[int, Json | None] = {}
        self._bells: dict[int, SimpleQueue[None]] = {}
        self._reader: int | None = None

    def greet(self) -> None:
        self.request("initialize", _wire.HELLO)
        self._send(_wire.INITIALIZED)
        self.request("logging/setLevel", _wire.QUIET)
        self._server.log_warnings()

    def request(self, method: str, params: Mapping[str, Any]) -> Any:
        self._server.check()
        id = next(self._ids)
        message = _wire.encode(method, params, id)
        try:
            with self._state:
                self._bells[id] = SimpleQueue()
                self._answers[id] = None
            self._send(message)
            response = self._await_answer(id)
            # Not in a `finally`: if this is interrupted, it must be done again.
            self._leave(id)
        except Error:
            self._leave(id)
            raise
        except BaseException:
            # Ctrl-C, or whatever else a signal handler raised.
            self._leave(id)
            with suppress(Error):
                self._send(_wire.cancellation(id))
            raise
        return _wire.result_of(response)

    def close(self) -> None:
        self._server.stop()
        if self._server.is_ours():
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _send(self, message: bytes) -> None:
        try:
            with self._writing:
                self._socket.sendall(message, _NO_SIGPIPE)
        except OSError as error:
            raise self._explain(error) from None

    def _await_answer(self, id: int) -> Json:
        while True:
            with self._state:
                if (answer := self._answers[id]) is not None:
                    return answer
                if self._reader is None:
                    self._reader = id
                    break
            self._bells[id].get()
        while True:
            self._inbox.deliver(self._receive)
            if (answer := self._answers[id]) is not None:
                return answer
            self._read_chunk()

    def _read_chunk(self) -> None:
        chunks = self._inbox.chunks
        try:
            # No bytecode runs between reading and keeping, so Ctrl-C cannot lose a chunk.
            chunks.extend(map(self._socket.recv, (_CHUNK_BYTES,)))
        except OSError as error:
            raise self._explain(error) from None
        if not chunks[-1]:
            raise self._server.gone()

    def _explain(self, error: OSError) -> Exception:
        # With no errno it is not the socket's: an alarm's handler may raise TimeoutError.
        return error if error.errno is None else self._server.gone()

    def _receive(self, message: Json) -> None:
        with self._state:
            if message.get("id") in self._answers and "method" not in message:
                self._answers[message["id"]] = message
                self._bells[message["id"]].put(None)

    def _leave(self, id: int) -> None:
        with self._state:
            self._answers.pop(id, None)
            self._bells.pop(id, None)
            if self._reader in (id, None):
                self._reader = None
                for bell in self._bells.values():
                    bell.put(None)
