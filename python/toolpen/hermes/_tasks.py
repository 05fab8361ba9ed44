"""One toolpen session for each of Hermes' tasks."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from .._async_session import AsyncSession
from .._errors import Error

T = TypeVar("T")
Work = Callable[[AsyncSession], Coroutine[Any, Any, dict[str, Any]]]

# Hermes' interrupt is a flag for each thread, so it has to be polled.
_POLL_SECONDS = 0.05


@dataclass
class _Task:
    session: AsyncSession
    # Hermes names a conversation's task after its session. Any other task lasts for one turn.
    is_conversation: bool


class Tasks:
    """Hermes' threads wait here, while the calls run on an event loop that can cancel them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: dict[str, _Task] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, task_id: str, session_id: str | None, work: Work) -> dict[str, Any]:
        is_interrupted = import_module("tools.interrupt").is_interrupted
        with self._lock:
            if task_id not in self._tasks:
                self._tasks[task_id] = _Task(_session_for(task_id), task_id == session_id)
            task = self._tasks[task_id]
        reply = self._start(work(task.session))
        try:
            while not wait([reply], _POLL_SECONDS).done:
                if is_interrupted():
                    return {"error": "interrupted by the user", "status": "interrupted"}
            return reply.result()
        except Error:
            # The next call starts afresh, unless a parallel one has already done so.
            if self._tasks.get(task_id) is task:
                self._close(task_id)
            raise
        finally:
            reply.cancel()

    def end_turn(self, task_id: str = "", session_id: str = "", **_: Any) -> None:
        """Hermes' `on_session_end`, which comes after every turn."""
        if not (task := self._tasks.get(task_id)):
            return
        if not task.is_conversation:
            self._close(task_id)
        elif session_id and session_id != task_id:
            # Compression has renamed the conversation. Its directory and jobs go on.
            self._close(session_id)
            with self._lock:
                self._tasks[session_id] = self._tasks.pop(task_id)
            self._start(task.session.compressed()).result()

    def end_conversation(self, session_id: str = "", **_: Any) -> None:
        """Hermes' `on_session_finalize`."""
        self._close(session_id)

    def _close(self, task_id: str) -> None:
        with self._lock:
            task = self._tasks.pop(task_id, None)
        # Python starts no threads once it is exiting. The session's finalizer then ends it.
        with suppress(RuntimeError):
            if task:
                self._start(task.session.close()).result()

    def _start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="toolpen", daemon=True).start()
            return asyncio.run_coroutine_threadsafe(work, self._loop)


def _session_for(task_id: str) -> AsyncSession:
    """A session, not yet started, in the profile and the directory that Hermes would use."""
    home = import_module("hermes_constants").get_hermes_home()
    cwd = import_module("tools.terminal_tool").get_session_cwd(task_id)
    return AsyncSession(
        home=home,
        # Hermes has chosen already, perhaps against `active_profile`.
        profile=home.name if home.parent.name == "profiles" else "default",
        cwd=cwd or import_module("agent.runtime_cwd").resolve_agent_cwd(),
        # Rules above that directory count as start-up context, wherever Hermes was launched.
        entry="gateway",
        # It tells toolpen that `terminal.backend` in this home is Hermes' own setting.
        env={**os.environ, "HERMES_HOME": str(home)},
    )
