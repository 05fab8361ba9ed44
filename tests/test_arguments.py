"""What clients really send: blanks, other spellings, and far too much."""

import json

import pytest

NEEDED = {
    "terminal": {"command": "echo hi"},
    "process": {"action": "list"},
    "read_file": {"path": "a.txt"},
    "write_file": {"path": "b.txt", "content": "b"},
    "search_files": {"pattern": "one"},
    "todo": {},
}


@pytest.mark.parametrize("blank", [None, "", " "])
def test_blanks_count_as_absent(host, pen, blank):
    host.write("a.txt", "one\none\n")
    schemas = {tool["name"]: tool["inputSchema"] for tool in pen.request("tools/list")["tools"]}
    for tool, needed in NEEDED.items():
        blanks = dict.fromkeys([*schemas[tool]["properties"], "session"], blank)
        assert pen.call(tool, **blanks | needed) == pen.call(tool, **needed), tool
    edit = {"path": "b.txt", "old_string": "b", "new_string": ""}
    assert pen.call("patch", mode=blank, patch=blank, replace_all=blank, **edit)["success"]
    added = "*** Add File: c.txt\n+c\n"
    assert pen.call("patch", mode=blank, path=blank, old_string="", new_string="", patch=added)[
        "success"
    ]
    assert "missing" in pen.call("read_file", path=blank)["error"]


def test_a_zero_limit_or_timeout_and_empty_patterns_count_as_absent(host, pen):
    host.write("a.txt", "one\none\n")
    assert pen.call("read_file", path="a.txt", limit=0, offset=0)["content"] == "1|one\n2|one"
    assert len(pen.call("search_files", pattern="one", limit=0)["matches"]) == 2
    result = pen.terminal("cat a.txt", timeout=0, watch_patterns=["", None])
    assert result == {"output": "one\none", "exit_code": 0, "error": None}
    job = pen.terminal("cat a.txt", background=True)["session_id"]
    assert pen.call("process", action="wait", session_id=job, timeout=0)["status"] == "exited"
    assert pen.call("process", action="log", session_id=job, limit=0)["output"] == "one\none"


def test_spaces_are_content_where_they_can_be(host, pen):
    path = host.write("a.txt", "a b")
    assert pen.call("patch", path="a.txt", old_string=" ", new_string="  ")["success"]
    assert path.read_text() == "a  b"
    pen.call("write_file", path="a.txt", content="")
    assert path.read_text() == ""


def test_json_content_that_a_client_has_parsed_is_written_as_json(host, pen):
    content = {"name": "é", "list": [1, None, ""]}
    assert pen.call("write_file", path="a.json", content=content)["lint"]["status"] == "ok"
    assert json.loads((host.workspace / "a.json").read_text()) == content
    assert "must be a string" in pen.call("write_file", path="a.py", content=content)["error"]


def test_an_error_never_repeats_much_of_its_input(pen):
    long, lines = "x" * 8000, "(x\n" * 2500
    for tool, arguments in [
        ("read_file", {"path": "x" * (10 << 20)}),
        ("write_file", {"path": "x" * 100_000, "content": ""}),
        ("read_file", {"path": long}),
        ("terminal", {"command": "true", "workdir": long * 2}),
        ("process", {"action": lines}),
        ("patch", {"mode": long}),
        ("patch", {"patch": f"*** Delete File: {long * 100}\n"}),
        ("patch", {"patch": long * 100}),
        ("search_files", {"pattern": lines}),
        ("search_files", {"pattern": "x", "file_glob": "{" + lines}),
        ("search_files", {"pattern": "x", "output_mode": long}),
    ]:
        result = pen.call(tool, **arguments)
        assert result["error"] and len(json.dumps(result)) < 1200, (tool, list(arguments))


def test_newer_hermes_arguments(host, pen):
    def start(notify):
        return pen.terminal("cat", background=True, notify=notify)

    assert start(True)["notify_on_complete"] and start("true")["notify_on_complete"]
    assert start(["ready"])["watch_patterns"] == start('["ready"]')["watch_patterns"] == ["ready"]
    assert start(False).keys() == start([]).keys() == start(None).keys()
    assert not pen.call("write_file", path="a", content="1", create_only=True).get("error")
    assert "exists" in pen.call("write_file", path="a", content="2", create_only="true")["error"]
    assert (host.workspace / "a").read_text() == "1"
    for order in ("discovery", "modified"):
        found = pen.call("search_files", pattern="*", target="files", order=order)
        assert found["files"] == ["./a"] and "_warning" not in found
    code = "from hermes_tools import *; print(write_file('a', '3', create_only=True)['error'])"
    result = pen.call("execute_code", code=code, reset=True)
    assert "exists" in result["output"] and "_warning" not in result
