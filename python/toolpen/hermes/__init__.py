"""The Hermes Agent plugin: its terminal, file and code tools run in toolpen.

Hermes runs its own tool whenever a plugin fails to load or a middleware raises, and later versions
also drop all that a failed plugin has registered. So `register` never raises. The work is done by
replaced handlers, whose exceptions Hermes turns into errors, and a guard refuses any of these tools
whose handler is not ours.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from .._errors import Error
from . import _asking
from ._schemas import described, unsupported
from ._tasks import Tasks, Work

# Each name that a version of Hermes has for one of toolpen's tools.
_TOOLS = {
    "terminal": "terminal",
    "process": "process",
    "process_manage": "process",
    "read_file": "read_file",
    "write_file": "write_file",
    "patch": "patch",
    "search_files": "search_files",
    "execute_code": "execute_code",
}
_MODULES = ("terminal_tool", "process_registry", "file_tools", "code_execution_tool")
# A tool in one of these is refused unless it is ours, whatever a later Hermes may call it.
_TOOLSETS = ("terminal", "file", "code_execution")
# They work on a pane of Hermes' desktop app, and run nothing.
_LEFT_TO_HERMES = ("read_terminal", "close_terminal")
_NOT_REPLACED = (
    "not run: the toolpen plugin is enabled but has not replaced this tool. The user must set "
    "plugins.entries.toolpen.allow_tool_override to true in Hermes' config.yaml and restart "
    "Hermes. If it is set, this version of Hermes may need a newer toolpen, and Hermes' "
    "logs/errors.log has the cause"
)

_tasks = Tasks()


def register(ctx: Any) -> None:
    """Hermes calls this with its plugin context."""
    # Either guard is enough, and Hermes accepts in silence a kind that it no longer calls.
    with _attempt("guard the tools by middleware"):
        ctx.register_middleware("tool_execution", _guard)
    with _attempt("guard the tools by a hook"):
        ctx.register_hook("pre_tool_call", _veto)
    with _attempt("close sessions when Hermes ends them"):
        ctx.register_hook("on_session_end", _tasks.end_turn)
        ctx.register_hook("on_session_finalize", _tasks.end_conversation)
    for module in _MODULES:
        # Hermes may not have imported it yet, and would then register its own handler over ours.
        with _attempt(f"import tools.{module}"):
            import_module(f"tools.{module}")
    with _attempt("turn off Hermes' subdirectory hints, and so replaces no tool"):
        _turn_off_hints()
        for name in _TOOLS:
            with _attempt(f"replace the tool {name}"):
                _replace(ctx, name)
    with _attempt("add the tool request_access"):
        if _asking.is_enabled():
            ctx.register_tool("request_access", "toolpen", _asking.SCHEMA, _request_access)


@contextmanager
def _attempt(step: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        logging.getLogger("toolpen").error("the toolpen plugin cannot %s: %r", step, error)


def _turn_off_hints() -> None:
    """Hermes has no setting for this.

    Its hints would repeat toolpen's rules, and are read on the host, through any symlink that the
    agent has made.
    """
    hints = import_module("agent.subdirectory_hints").SubdirectoryHintTracker
    if not hasattr(hints, "check_tool_call"):
        raise AttributeError("SubdirectoryHintTracker has no check_tool_call")
    hints.check_tool_call = lambda *_args, **_keywords: None


def _replace(ctx: Any, name: str) -> None:
    if own := _registered(name):
        schema, emoji = described(_TOOLS[name], own.schema), getattr(own, "emoji", "")
        ctx.register_tool(name, own.toolset, schema, _HANDLERS[name], emoji=emoji, override=True)


def _registered(name: str) -> Any:
    return import_module("tools.registry").registry.get_entry(name)


def _may_run(name: str) -> bool:
    try:
        entry = _registered(name)
        if name in _TOOLS:
            return entry.handler is _HANDLERS[name]
        return entry is None or entry.toolset not in _TOOLSETS or name in _LEFT_TO_HERMES
    except Exception:
        # Without the registry, there is no telling which tools reach the host.
        return False


def _guard(*, tool_name: str, args: Any, next_call: Callable[[Any], Any], **_: Any) -> Any:
    return next_call(args) if _may_run(tool_name) else json.dumps({"error": _NOT_REPLACED})


def _veto(tool_name: str = "", **_: Any) -> dict[str, str] | None:
    return None if _may_run(tool_name) else {"action": "block", "message": _NOT_REPLACED}


def _handle(name: str, arguments: dict[str, Any], **context: Any) -> str:
    tool = _TOOLS[name]
    if refusal := unsupported(tool, _registered(name).schema, arguments):
        return json.dumps({"error": refusal})
    if tool == "execute_code":
        # Every script starts afresh.
        arguments = {key: value for key, value in arguments.items() if key != "reset"}
    result = _run(context, lambda session: session.call(tool, arguments))
    # Hermes would pass it on as text.
    if result.pop("base64_content", None):
        result["hint"] = "This is an image, which read_file cannot show here."
    return json.dumps(result, ensure_ascii=False)


def _request_access(arguments: dict[str, Any], **context: Any) -> str:
    result = _run(context, lambda session: session._request("toolpen/request_access", arguments))
    if request := result.get("request"):
        # On Hermes' own thread, which decides where its prompt appears.
        answer = {"id": request["id"], "approved": _asking.is_approved(request["prompt"])}
        result = _run(context, lambda session: session._request("toolpen/answer", answer))
    return json.dumps(result, ensure_ascii=False)


def _run(context: dict[str, Any], work: Work) -> dict[str, Any]:
    try:
        return _tasks.run(context.get("task_id") or "default", context.get("session_id"), work)
    except Error as error:
        return {"error": f"toolpen failed, and nothing runs without it: {error}"}


_HANDLERS = {name: partial(_handle, name) for name in _TOOLS}
