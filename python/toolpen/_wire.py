"""MCP's messages, with no input or output, so that every client reads them alike."""

import binascii
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal

from ._errors import BadRequest, Denied, Error

Json = dict[str, Any]
Arguments = Mapping[str, Any] | str | None
Shape = Literal["openai", "anthropic"]

HELLO: Json = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "toolpen-python", "version": "1"},
}
# Results carry the same news, and nobody reads between calls.
QUIET: Json = {"level": "error"}

_MAX_REQUEST_BYTES = 64 << 20
_BAD_REQUEST_CODES = (-32700, -32600, -32602)


def _path(value: object) -> str:
    if not isinstance(value, os.PathLike):
        raise BadRequest(f"an argument is of the type {type(value).__name__}; send text or a path")
    return os.fsdecode(value)


_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=_path)


def encode(method: str, params: Mapping[str, Any], id: int | None = None) -> bytes:
    """A request, or with no `id` a notification."""
    head = {"jsonrpc": "2.0"} if id is None else {"jsonrpc": "2.0", "id": id}
    try:
        line = _ENCODER.encode({**head, "method": method, "params": params}).encode()
    except UnicodeEncodeError:
        raise BadRequest("the text is not valid Unicode: it holds a lone surrogate") from None
    if len(line) >= _MAX_REQUEST_BYTES:
        raise BadRequest(f"a request may be {_MAX_REQUEST_BYTES >> 20} MiB at most")
    # The first newline ends whatever an interrupted write left behind.
    return b"\n%b\n" % line


def cancellation(id: int) -> bytes:
    return encode("notifications/cancelled", {"requestId": id})


INITIALIZED = encode("notifications/initialized", {})


class Inbox:
    """Cuts a stream into messages. After an interrupt one may come twice, but none is lost."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def deliver(self, receive: Callable[[Json], None]) -> None:
        """Call it after each new chunk."""
        if not self.chunks or b"\n" not in self.chunks[-1]:
            return
        *lines, rest = b"".join(self.chunks).split(b"\n")
        for line in lines:
            try:
                message = json.loads(line)
            except ValueError:
                message = None
            if not isinstance(message, dict):
                raise Error(f"the program is not toolpen: it printed {line[:200]!r}")
            receive(message)
        self.chunks = [rest] if rest else []


def result_of(response: Json) -> Any:
    if error := response.get("error"):
        raise (BadRequest if error["code"] in _BAD_REQUEST_CODES else Error)(error["message"])
    return response["result"]


def failure(result: Json) -> Exception:
    """What a failed call for programs raises."""
    if "errno" not in result:
        return Error(result["error"])
    number = result["errno"]
    details = (number, f"{os.strerror(number)}: {result['error']}", result.get("path"))
    if "denied" not in result:
        return OSError(*details)
    error = Denied(*details)
    error.denied = result["denied"]
    return error


def base64(data: memoryview) -> str:
    return binascii.b2a_base64(data, newline=False).decode("ascii")


def given(parameters: Mapping[str, Any]) -> Json:
    """The arguments that a method's caller has set, from its `locals()`."""
    return {key: value for key, value in parameters.items() if value is not None and key != "self"}


def tool_call(name: str, arguments: Arguments) -> Json:
    """The parameters of `tools/call`."""
    # The server has these for gateways. Here a model must stay in the one session.
    if name in ("session_open", "session_close"):
        raise BadRequest(f"unknown tool {name!r}")
    parsed: object = {} if arguments is None else arguments
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise BadRequest(f"the arguments are not valid JSON: {error}") from None
    if not isinstance(parsed, Mapping):
        raise BadRequest("the arguments must be a JSON object")
    return {"name": name, "arguments": dict(parsed)}


def tool_result(reply: Json) -> Json:
    """The result object, with what MCP moves to further blocks put back."""
    first, *others = reply["content"]
    result: Json = json.loads(first["text"])
    rules = iter(result.get("rules", ()))
    for block in others:
        if block["type"] == "image":
            result["base64_content"] = block["data"]
        elif rule := next(rules, None):
            heading = f"[Subdirectory context discovered: {rule['path']}]\n"
            rule["content"] = block["text"].removeprefix(heading)
    return result


def schemas(listing: Json, shape: Shape) -> list[Json]:
    """The answer to `tools/list`, as a model's API takes it."""
    if shape not in ("openai", "anthropic"):
        raise ValueError(f"the shape is 'openai' or 'anthropic', not {shape!r}")
    key = "parameters" if shape == "openai" else "input_schema"
    tools = [
        {"name": tool["name"], "description": tool["description"], key: tool["inputSchema"]}
        for tool in listing["tools"]
    ]
    return [{"type": "function", "function": it} for it in tools] if shape == "openai" else tools
