"""What a session can be asked, wherever it runs.

Each method is written once, here, and may await nothing but requests. `_methods` makes it block.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, cast

from . import _wire, results
from ._errors import BadRequest
from ._server import StrPath
from ._wire import Arguments, Shape, given


class AsyncMethods(ABC):
    @abstractmethod
    async def _request(self, method: str, params: Mapping[str, Any]) -> Any:
        """One MCP request, and its result."""

    async def call(self, name: str, arguments: Arguments = None) -> dict[str, Any]:
        """Calls a tool as a model asked. `arguments` is a mapping, or the JSON text of one."""
        try:
            reply = await self._request("tools/call", _wire.tool_call(name, arguments))
        except BadRequest as error:
            return {"error": str(error)}
        return _wire.tool_result(reply)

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
