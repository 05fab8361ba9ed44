"""What a session can be asked, wherever it runs.

Each method is written once, here, and may await nothing but requests. `_methods` makes it block.
"""

import errno
import inspect
import json
import logging
import os
from abc import ABC, abstractmethod
from binascii import a2b_base64
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, cast

from . import _wire, results
from ._errors import BadRequest, Error
from ._server import StrPath
from ._wire import Arguments, Shape, given

Ask = Callable[[results.AccessRequest], bool | Awaitable[bool]]

_CHUNK_BYTES = 4 << 20
_MAX_UPLOAD_BYTES = 100 << 20


class AsyncMethods(ABC):
    _unread: deque[tuple[str, Any]]
    """The rules and notifications that calls for programs have brought, each under its key."""
    _ask: Ask | None

    @abstractmethod
    async def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        """One MCP request, and its result."""

    async def call(self, name: str, arguments: Arguments = None) -> dict[str, Any]:
        """Calls a tool as a model asked. `arguments` is a mapping, or the JSON text of one."""
        try:
            params = _wire.tool_call(name, arguments)
            if name == "request_access" and self._ask:
                return await self._request_access(self._ask, params["arguments"])
            reply = await self._request("tools/call", params)
        except BadRequest as error:
            return {"error": str(error)}
        result = _wire.tool_result(reply)
        # The server sends each only once, and the model has not seen these.
        for key, item in reversed(self._take_unread()):
            result.setdefault(key, []).insert(0, item)
        return result

    async def _request_access(self, ask: Ask, arguments: _wire.Json) -> dict[str, Any]:
        result: dict[str, Any] = await self._request("toolpen/request_access", arguments)
        if request := result.get("request"):
            # If this raises, the request stays refused.
            answer = ask(request)
            is_yes = (await answer if inspect.isawaitable(answer) else answer) is True
            result = await self._request(
                "toolpen/answer", {"id": request["id"], "approved": is_yes}
            )
        return result

    async def terminal(
        self,
        command: str,
        *,
        timeout: int | None = None,
        workdir: StrPath | None = None,
        background: bool | None = None,
        pty: bool | None = None,
        notify_on_complete: bool | None = None,
        watch_patterns: list[str] | None = None,
    ) -> results.TerminalResult:
        """Runs a shell command. The directory and exported variables carry over."""
        return cast(results.TerminalResult, await self.call("terminal", given(locals())))

    async def process(
        self,
        action: Literal["list", "poll", "log", "wait", "kill", "write", "submit", "close"],
        *,
        session_id: str | None = None,
        data: str | None = None,
        timeout: int | None = None,
        offset: int | None = None,
        limit: int | None = None,
    ) -> results.ProcessResult:
        """Looks after the background jobs that `terminal` started."""
        return cast(results.ProcessResult, await self.call("process", given(locals())))

    async def read_file(
        self, path: StrPath, *, offset: int | None = None, limit: int | None = None
    ) -> results.ReadFileResult:
        """Reads numbered lines, a document or an image."""
        return cast(results.ReadFileResult, await self.call("read_file", given(locals())))

    async def write_file(
        self, path: StrPath, content: str, *, create_only: bool | None = None
    ) -> results.WriteFileResult:
        """Writes a whole file, and makes the folders above it."""
        return cast(results.WriteFileResult, await self.call("write_file", given(locals())))

    async def patch(
        self,
        path: StrPath | None = None,
        old_string: str | None = None,
        new_string: str | None = None,
        *,
        replace_all: bool | None = None,
        mode: Literal["replace", "patch"] | None = None,
        patch: str | None = None,
    ) -> results.PatchResult:
        """Replaces text in a file, or with `mode="patch"` applies a V4A patch."""
        return cast(results.PatchResult, await self.call("patch", given(locals())))

    async def search_files(
        self,
        pattern: str,
        *,
        target: Literal["content", "files"] | None = None,
        path: StrPath | None = None,
        file_glob: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
        output_mode: Literal["content", "files_only", "count"] | None = None,
        context: int | None = None,
    ) -> results.SearchFilesResult:
        """Searches inside files by regular expression, or for files by glob."""
        return cast(results.SearchFilesResult, await self.call("search_files", given(locals())))

    async def execute_code(self, code: str) -> results.ExecuteCodeResult:
        """Runs a Python script that can call the other tools."""
        return cast(results.ExecuteCodeResult, await self.call("execute_code", given(locals())))

    async def todo(
        self, todos: list[dict[str, Any]] | None = None, *, merge: bool | None = None
    ) -> results.TodoResult:
        """Writes the task list, or with no argument reads it."""
        return cast(results.TodoResult, await self.call("todo", given(locals())))

    async def exec(
        self,
        argv: Sequence[StrPath],
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str | None] | None = None,
        stdin: bytes = b"",
        timeout: float | None = None,
        max_output: int | None = None,
        merge_stderr: bool = False,
    ) -> results.Completed:
        """Runs a program, with no shell and no carried state. A failed start raises `OSError`."""
        if isinstance(argv, str | bytes):
            raise TypeError('`argv` is a list of words; for a shell, use ["sh", "-c", command]')
        params = given(locals()) | {"argv": list(argv), "env": dict(env or {})}
        del params["stdin"]
        params |= await self._input("stdin_base64", stdin, None)
        done = await self._for_program("toolpen/exec", params)
        return results.Completed(
            exit_code=done["exit_code"],
            stdout=a2b_base64(done["stdout_base64"]),
            stderr=a2b_base64(done["stderr_base64"]),
            timed_out=done["timed_out"],
            truncated=done["truncated"],
            blocked=done.get("blocked", []),
        )

    async def read_bytes(self, path: StrPath) -> bytes:
        """A file's exact content, of up to 100 MiB. Raises `OSError`."""
        pieces, params = [], dict[str, Any](path=path)
        while True:
            piece = await self._for_program("toolpen/read_bytes", params)
            pieces.append(a2b_base64(piece["data_base64"]))
            if piece.get("next_offset") is None:
                return b"".join(pieces)
            params = {"version": piece["version"]} | params | {"offset": piece["next_offset"]}

    async def write_bytes(self, path: StrPath, data: bytes) -> None:
        """Replaces a file with up to 100 MiB, and makes the folders above it. Raises `OSError`."""
        content = await self._input("data_base64", data, path)
        await self._for_program("toolpen/write_bytes", {"path": path, **content})

    async def take_rules(self) -> list[results.Rule]:
        """The nested rules that `exec`, `read_bytes` and `write_bytes` have brought, each once."""
        unread = self._take_unread()
        self._unread.extend((key, item) for key, item in unread if key != "rules")
        return [item for key, item in unread if key == "rules"]

    def _take_unread(self) -> list[tuple[str, Any]]:
        taken = []
        # Another thread may take the last one at any moment.
        with suppress(IndexError):
            while self._unread:
                taken.append(self._unread.popleft())
        return taken

    async def _input(self, key: str, data: bytes, path: StrPath | None) -> dict[str, Any]:
        """The parameters that stand for `data`. Much of it is sent ahead, in pieces."""
        view = memoryview(data).cast("B")
        if len(view) <= _CHUNK_BYTES:
            return {key: _wire.base64(view)} if view else {}
        if len(view) > _MAX_UPLOAD_BYTES:
            raise OSError(errno.EFBIG, "at most 100 MiB can be sent", path and os.fspath(path))
        upload: dict[str, Any] = {}
        for start in range(0, len(view), _CHUNK_BYTES):
            params = upload | {"data_base64": _wire.base64(view[start : start + _CHUNK_BYTES])}
            upload = {"upload": (await self._for_program("toolpen/upload", params))["upload"]}
        return upload

    async def _for_program(self, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = await self._request(method, params)
        for key in ("rules", "notifications"):
            self._unread.extend((key, item) for item in result.get(key, ()))
        if warning := result.get("_warning"):
            logging.getLogger("toolpen").warning("%s", warning)
        if result.get("error"):
            raise _wire.failure(result)
        return result

    async def tools(self, shape: Shape) -> list[dict[str, Any]]:
        """The tools' schemas, for `tools=` in OpenAI's chat API or Anthropic's messages API."""
        return _wire.schemas(await self._request("tools/list", {}), shape)

    async def context(self) -> results.Context:
        """The project's rules and the profile's SOUL.md, as loaded at the start."""
        return cast(results.Context, await self._request("toolpen/context", {}))

    async def expand(self, message: str, *, context_length: int | None = None) -> results.Expansion:
        """Attaches what a user's message names with `@file:`, `@diff` and the like."""
        return cast(results.Expansion, await self._request("toolpen/expand", given(locals())))

    async def compressed(self) -> str | None:
        """Call it after compressing the conversation. Returns the task list to re-inject."""
        reply = await self._request("toolpen/compressed", {})
        return cast(str | None, reply["todo"])

    async def restore_todos(self, result: Mapping[str, Any] | str) -> None:
        """Resumes the task list of an earlier `todo` result, or of its JSON text."""
        earlier = json.loads(result) if isinstance(result, str) else result
        await self._request("toolpen/restore_todos", dict(earlier))

    async def audit(self) -> results.Audit:
        """Where the audit log is, and its latest hash."""
        return cast(results.Audit, await self._request("toolpen/audit", {}))

    async def allow(
        self, access: Literal["host", "port", "read", "write"], target: StrPath | int
    ) -> results.Granted:
        """Adds a grant to this session. Raises `Error` if the policy or the floor forbids it."""
        reply = await self._request("toolpen/allow", given(locals()))
        if reply.get("error"):
            raise Error(reply["error"])
        return cast(results.Granted, reply)

    async def checkpoint(self) -> str:
        """Saves the workspace as it is. Returns a mark for `changes` and `restore`."""
        return cast(str, (await self._request("toolpen/checkpoint", {}))["mark"])

    async def changes(self, since: str | None = None) -> list[results.Change]:
        """How the workspace differs from a mark, or with none what this session has changed."""
        reply = await self._request("toolpen/changes", given(locals()))
        return cast(list[results.Change], reply["changes"])

    async def restore(self, mark: str) -> results.Restored:
        """Puts the workspace back as it was at a mark, whoever has changed it since."""
        return cast(results.Restored, await self._request("toolpen/restore", given(locals())))
