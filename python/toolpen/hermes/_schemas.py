"""The model sees Hermes' schemas, which may promise more than toolpen's tools do."""

import inspect
from typing import Any

from .._async_session import AsyncSession

_READ_ONLY = ("read_file", "search_files")
# Beside the keywords of a session's methods: what toolpen takes too, or has no need of.
_ALSO_KNOWN = {
    "terminal": {"notify"},
    "write_file": {"create_only", "cross_profile"},
    "patch": {"cross_profile"},
    "execute_code": {"reset"},
}
_NO_STATE = "In this sandbox each script starts afresh: nothing is kept in memory between calls."


def described(tool: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Hermes' schema, corrected where it says that scripts share their variables."""
    if tool == "execute_code" and "reset" in _declared(schema):
        return schema | {"description": f"{schema.get('description', '')}\n\n{_NO_STATE}"}
    return schema


def unsupported(tool: str, schema: dict[str, Any], arguments: dict[str, Any]) -> str | None:
    """Refuses an argument that only Hermes knows, since it might be a `dry_run` or an `append`."""
    if tool in _READ_ONLY:
        return None
    known = {*inspect.signature(getattr(AsyncSession, tool)).parameters, *_ALSO_KNOWN.get(tool, ())}
    for name, declared in _declared(schema).items():
        if name not in known and arguments.get(name) not in (None, declared.get("default")):
            return (
                f"not run: toolpen's {tool} does not support the argument `{name}`, and ignoring "
                "it could change more than you intend. Call it without that argument"
            )
    return None


def _declared(schema: dict[str, Any]) -> dict[str, Any]:
    return dict(schema.get("parameters", {}).get("properties", {}))
