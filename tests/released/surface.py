"""Lists the names that a toolpen offers to programs, one fact to a line.

`PYTHONPATH=python:tests python -m released.surface` prints the list for `TOOLPEN_BIN`. To add a new
release's names, append its new lines to `surface.txt`.
"""

import importlib
import inspect
import json
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

from gateway import Gateway, finish, message
from harness import Host, write

from .files import moved_log

POLICY = '[filesystem]\ndeny = ["*.db"]\nread = ["~/gone"]\n[[test]]\nread = "a"\nexpect = "allow"'
TODOS = [{"id": "1", "content": "Fix it", "status": "pending"}]
# The keys of these objects are data, such as file names.
MAPS = {"counts", "arguments", "guarantees"}


def keys(prefix, value):
    """Each path of keys in a JSON value, with the type that it leads to."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            if key not in MAPS or isinstance(item, list):
                yield from keys(f"{prefix}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from keys(f"{prefix}[]", item)
    elif value is not None:
        kind = {bool: "boolean", str: "string"}.get(type(value), "number")
        yield f"{prefix}: {kind}"


def leaves(facts):
    """Drops each bare path that a longer fact implies."""
    facts = set(facts)
    return facts - {it[: end.start()] for it in facts for end in re.finditer(r"[.:\[]", it)}


def commands(host, *words):
    """The commands, flags and positional arguments, from `--help`."""
    name, position, heading = " ".join(["toolpen", *words]), 0, ""
    for line in host.toolpen(*words, "-h").stdout.splitlines():
        term = re.split(r"\s{2,}", line.strip())[0]
        if not line.startswith(" "):
            heading = line
        elif heading == "Commands:" and term != "help":
            yield f"command {name} {term}"
            yield from commands(host, *words, term)
        elif heading == "Arguments:":
            position += 1
            yield f"command {name} takes argument {position}"
            if term.startswith("<"):
                yield f"required: command {name} argument {position}"
            for values in re.findall(r"\[possible values: (.*?)\]", line):
                yield from (f"command {name} takes {it}" for it in values.split(", "))
        elif term.startswith("-") and (not words or heading != "Global options:"):
            value = " [VALUE]" if "[<" in term else " VALUE" if "<" in term else ""
            for flag in re.findall(r"(?:^|, )(-[\w-]+)", term):
                if flag not in ("-h", "--help"):
                    yield f"flag {name} {flag}{value}"


def printed(host):
    """The keys that `--json` prints."""
    policy, log = host.policy(POLICY)[1], moved_log(host)
    write(host.home / ".npm/kept")
    host.sh("touch ~/.npm/added")
    for name, *arguments in [
        ["status"],
        ["context"],
        ["doctor"],
        ["expand", "@file:a.py:1-1 @file:missing"],
        ["profile create", "work"],
        ["profile list"],
        ["cache list"],
        ["cache clear"],
        ["profile use", "default"],
        ["audit show", log],
        ["audit verify", log],
        ["policy list"],
        ["policy show"],
        ["policy explain", "read", ".env"],
        ["policy explain", "connect", "example.com:443"],
        ["policy check", policy],
        ["policy test", policy],
        ["policy diff", policy, "online"],
        ["policy verify"],
        ["policy suggest", log, "--policy", "workspace"],
        ["policy report"],
    ]:
        run = host.toolpen("--json", *name.split(), *arguments)
        assert run.stdout, run
        yield from keys(f"output {name} $", json.loads(run.stdout))


def arguments_of(prefix, schema):
    for kind in [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", []):
        yield f"{prefix}: {kind}"
    yield from (f"{prefix} = {value}" for value in schema.get("enum", []))
    yield from (f"required: {prefix}.{name}" for name in schema.get("required", []))
    for name, inner in schema.get("properties", {}).items():
        yield from arguments_of(f"{prefix}.{name}", inner)
    if "items" in schema:
        yield from arguments_of(f"{prefix}[]", schema["items"])
    for inner in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from arguments_of(prefix, inner)


def tools(gateway):
    """What the schemas declare, and the keys inside real results."""
    for tool in gateway.request("tools/list")[1]["result"]["tools"]:
        yield from arguments_of(f"argument {tool['name']}", tool["inputSchema"])
        for key in tool.get("outputSchema", {}).get("properties", {}):
            yield f"result {tool['name']}.{key}"
    job = gateway.call("terminal", command="cat", background=True)["session_id"]
    added = "*** Begin Patch\n*** Add File: c.py\n+x\n*** End Patch"
    for tool, arguments in [
        ("terminal", {"command": "echo x >> .env"}),
        ("process", {"action": "list"}),
        ("process", {"action": "submit", "session_id": job, "data": "x"}),
        ("process", {"action": "kill", "session_id": job}),
        ("read_file", {"path": "api/b.py"}),
        ("read_file", {"path": ".env"}),
        ("write_file", {"path": "b.json", "content": "{}"}),
        ("patch", {"path": "b.json", "old_string": "{}", "new_string": "[]"}),
        ("patch", {"mode": "patch", "patch": added}),
        ("search_files", {"pattern": "x", "context": 1}),
        ("search_files", {"pattern": "*.py", "target": "files"}),
        ("execute_code", {"code": "print(1)"}),
        ("todo", {"todos": TODOS}),
    ]:
        result = gateway.call(tool, **arguments)
        # Which result brings a job's news is a matter of timing.
        result.pop("notifications", None)
        yield from keys(f"result {tool}", result)
    opened = gateway.call("session_open")
    yield from keys("result session_open", opened)
    yield from keys(
        "result session_close", gateway.call("session_close", session=opened["session"])
    )


def routes(gateway):
    """MCP's methods, and what HTTP answers."""
    expand = {"message": "@file:a.py"}
    completion = {"name": "message", "value": "@fi"}
    for method, params in [
        ("server/discover", {}),
        ("resources/list", {}),
        ("resources/read", {"uri": "toolpen://context"}),
        ("resources/read", {"uri": "toolpen://todo"}),
        ("prompts/list", {}),
        ("prompts/get", {"name": "expand", "arguments": expand}),
        (
            "completion/complete",
            {"ref": {"type": "ref/prompt", "name": "expand"}, "argument": completion},
        ),
        ("toolpen/expand", expand | {"context_length": 9000}),
        ("toolpen/context", {}),
        ("toolpen/restore_todos", {"todos": TODOS}),
        ("toolpen/compressed", {}),
        ("toolpen/audit", {}),
    ]:
        name = f"method {method} {params.get('uri', '')}".strip()
        response = gateway.request(method, **params)[1]
        if "result" in response:
            yield f"{name} $"
            yield from keys(f"{name} $", response["result"])
    revisions = gateway.request("server/discover")[1]["result"]["supportedVersions"]
    yield from (f"revision {it}" for it in revisions)

    handle = gateway.open()
    gateway.call("todo", todos=[TODOS[0] | {"content": "By handle"}], session=handle)
    for route, headers, meta in [
        ("header Toolpen-Session", {"Toolpen-Session": handle}, {}),
        ("_meta toolpen/session", {}, {"toolpen/session": handle}),
    ]:
        answer = gateway.request("resources/read", headers, uri="toolpen://todo", _meta=meta)
        if "By handle" in str(answer):
            yield f"route {route} chooses the session"
    session = gateway.shake_hands()
    for method, params in [("ping", {}), ("logging/setLevel", {"level": "error"})]:
        if "result" in finish(gateway.send(message(method, params), session))[1]:
            yield f"method {method} $"
    for verb, body in [("POST", message("ping", {})), ("GET", None), ("DELETE", None)]:
        line = gateway.send(body, session, verb)
        yield f"route {verb} /mcp answers {line.getresponse().status}"
        line.close()


def parameters(name, function):
    yield f"python {name}" + (" is awaited" if inspect.iscoroutinefunction(function) else "")
    for position, it in enumerate(inspect.signature(function).parameters.values()):
        if it.name != "self":
            place = f" at {position}" if it.kind == it.POSITIONAL_OR_KEYWORD else ""
            yield f"python {name}({it.name}{place})"
            if it.default is it.empty and it.kind != it.VAR_KEYWORD:
                yield f"required: python {name}({it.name})"


def python():
    """The package's signatures. Ray's are read without Ray, which is too big for every run."""
    ray = mock.Mock(__spec__=mock.Mock())
    with mock.patch.dict(sys.modules, {"ray": ray, "ray.exceptions": ray}):
        names = ["toolpen", "toolpen.ray", "toolpen.hermes", "toolpen.results"]
        package, on_ray, plugin, results = map(importlib.import_module, names)
    for module in (package, on_ray):
        for name in module.__all__:
            yield f"python {module.__name__}.{name}"
    yield from parameters("toolpen.hermes.register", plugin.register)
    classes = {"Session": package.Session, "AsyncSession": package.AsyncSession}
    for name, kind in (classes | {"ray.Session": on_ray.Session}).items():
        yield from parameters(name, kind)
        for method, function in inspect.getmembers(kind, inspect.isfunction):
            if not method.startswith("_"):
                yield from parameters(f"{name}.{method}", function)
    for name, kind in inspect.getmembers(results, inspect.isclass):
        if kind.__module__ == results.__name__:
            yield from (f"python results.{name}[{key}]" for key in kind.__annotations__)


def surface(host):
    for name, text in {"a.py": "x\n", "api/b.py": "w\nx\n", ".env": "KEY=made-up\n"}.items():
        host.write(name, text)
    for name in ("AGENTS.md", "CLAUDE.md", "api/AGENTS.md"):
        host.write(name, f"The rules of {name}.\n")
    facts = {*commands(host), *printed(host), *python()}
    gateway = Gateway(host)
    return facts | {*tools(gateway), *routes(gateway)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
        scratch = Host(Path(root).resolve())
        try:
            found = surface(scratch)
        finally:
            scratch.close()
    outputs = {it for it in found if it.startswith(("output", "method", "result"))}
    print(*sorted(found - outputs | leaves(outputs)), sep="\n")
