"""patch in replace mode: what it forgives, and that it changes nothing else."""

import os

import pytest

# The file, old_string, new_string, the strategy, and the file afterwards.
EDITS = [
    ("a\r\nb\r\nc\r\n", "b", "x\ny", "exact", "a\r\nx\r\ny\r\nc\r\n"),
    ("a\r\nb\r\n", "\nb", "\nx\ny", "exact", "a\r\nx\r\ny\r\n"),
    ("a\r\nb\r\n", "a\r\nb\r\n", "a\nb\n", "exact", "a\nb\n"),
    ("a\tb\n", "a\tb", "a\\tb", "exact", "a\\tb\n"),
    ("a\nb\nc", "b\n", "", "exact", "a\nc"),
    ("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", "line_endings", "a\r\nB\nc\r\nd\n"),
    ("a\nb\n", "a\r\nb", "a\r\nx\r\nb", "line_endings", "a\nx\nb\n"),
    ("a  \nb\nc", "a\nb\nc\n", "a\nb\nC\n", "line_trimmed", "a  \nb\nC"),
    ("x\n  a\n  b\ny\n", "a\nb\n", "", "line_trimmed", "x\ny\n"),
    (
        "    if a:\n        b\n",
        "if a:\n    b",
        "if a:\n    if c:\n        b\nd",
        "line_trimmed",
        "    if a:\n        if c:\n            b\n    d\n",
    ),
    (
        "\tif a {\n\t}\n",
        "  if a {\n  }",
        "  if a {\n    b\n  }",
        "line_trimmed",
        "\tif a {\n\t\tb\n\t}\n",
    ),
    ("  x  =  1\n", "x = 1", "x = 2", "whitespace_normalized", "  x = 2\n"),
    ("f(a,   b) # c\n", "a, b", "b, a", "whitespace_normalized", "f(b, a) # c\n"),
    (
        "It’s “old” — ok\n",
        'It\'s "old" --',
        'It\'s "new" --',
        "unicode_normalized",
        "It’s “new” — ok\n",
    ),
]


def test_edits(host, pen):
    for before, old, new, strategy, after in EDITS:
        path = host.write("f.txt", before)
        result = pen.call("patch", path="f.txt", old_string=old, new_string=new)
        assert (result.get("strategy"), path.read_bytes().decode()) == (strategy, after), result


def test_the_result_holds_a_diff(host, pen):
    path = host.write("f.txt", "a\nb\nc\n")
    result = pen.call("patch", mode="replace", path="f.txt", old_string="b", new_string="x")
    assert result["success"] and result["files_modified"] == [str(path)]
    assert result["diff"] == f"--- a/{path}\n+++ b/{path}\n@@ -1,3 +1,3 @@\n a\n-b\n+x\n c\n"


def test_other_bytes_stay_as_they_are(host, pen):
    for encoding, bom in [
        ("latin-1", ""),
        ("utf-8", "\ufeff"),
        ("utf-16-be", "\ufeff"),
        ("utf-16-le", ""),
    ]:
        path = host.write("f.txt", f"{bom}à\r\ncafé\nü".encode(encoding))
        assert pen.call("patch", path="f.txt", old_string="café", new_string="thé ñ")["success"]
        assert path.read_bytes() == f"{bom}à\r\nthé ñ\nü".encode(encoding)
    path = host.write("f.txt", b"\xff \xc3\xa9 old \x81\n")
    pen.call("patch", path="f.txt", old_string="old", new_string="new")
    assert path.read_bytes() == b"\xff \xc3\xa9 new \x81\n"


def test_a_failure_says_why_and_changes_nothing(host, pen):
    stored = b"caf\xe9\ntimeout = 30\nif a: return x\nsame\nsame\n"
    path = host.write("f.txt", stored)
    for arguments, cause in [
        ({"old_string": "timeout = 60"}, "\n2|timeout = 30"),
        ({"old_string": "timeout = 30\nwrong"}, "\n2|timeout = 30"),
        ({"old_string": "    return x"}, "not in the file"),
        ({"old_string": "same"}, "2 matches (lines 4, 5)"),
        ({"old_string": ""}, "empty"),
        ({"old_string": "new"}, "equals"),
        ({}, "`old_string` is missing"),
        ({"old_string": "caf", "new_string": "→"}, "Latin-1"),
        ({"old_string": "caf", "path": "d/f.txt"}, "no such file"),
        ({"mode": "patch", "patch": "*** Begin Patch"}, "names no file"),
    ]:
        result = pen.call("patch", **{"path": "f.txt", "new_string": "new", **arguments})
        assert cause in result["error"] and result["success"] is False
        assert path.read_bytes() == stored and os.listdir(host.workspace) == ["f.txt"]


def test_replace_all(host, pen):
    path = host.write("f.txt", "  a\n  b\n    a\n    b\n")
    result = pen.call("patch", path="f.txt", old_string="a\nb", new_string="c", replace_all=True)
    assert result["replacements"] == 2 and path.read_text() == "  c\n    c\n"


@pytest.mark.parametrize("sessions", [1, 2])
@pytest.mark.parametrize("is_linked", [False, True])
def test_concurrent_edits_all_land(host, backend, sessions, is_linked):
    path = host.write("f.txt", "".join(f"k{n:02}=0\n" for n in range(20)))
    if is_linked:
        os.link(path, host.workspace / "g.txt")
    names = ["f.txt", "g.txt" if is_linked else "./f.txt"]
    pens = [host.session() for _ in range(sessions)]
    calls = []
    for n in range(20):
        pen = pens[n // 2 % sessions]
        change = {"old_string": f"k{n:02}=0", "new_string": f"k{n:02}=1"}
        calls.append((pen, pen.start_call("patch", path=names[n % 2], **change)))
    assert [pen.finish_call(call).get("error") for pen, call in calls] == [None] * 20
    assert path.read_text() == "".join(f"k{n:02}=1\n" for n in range(20))
    assert len(os.listdir(host.workspace)) == 1 + is_linked


def test_a_denied_file_is_neither_edited_nor_shown(host, backend):
    path = host.write(".env", "KEY=made-up\n")
    change = {"path": ".env", "old_string": "KEY", "new_string": "NAME"}
    result = host.call("patch", **change)
    assert result["denied"] and "made-up" not in str(result)
    assert path.read_text() == "KEY=made-up\n"
    assert host.call("patch", *host.policy('[filesystem]\nexcept = ["**/.env"]'), **change)[
        "success"
    ]


def test_matches_that_overlap_are_several_under_every_strategy(host, pen):
    for text, old in [
        ("step()\n" * 3, "step()\nstep()"),
        ("step()\r\n" * 3, "step()\nstep()"),
        ("  step()\n" * 3, "step()\nstep()\n"),
        ("a  b\n" * 3, "a b\na b"),
        ("x a  a  a y", "a a"),
        ("it’s\n" * 3, "it's\nit's"),
    ]:
        path = host.write("a.py", text)
        edit = {"path": "a.py", "old_string": old, "new_string": "new\n"}
        assert "2 matches" in pen.call("patch", **edit)["error"], text
        assert path.read_bytes() == text.encode()
        assert pen.call("patch", **edit, replace_all=True)["replacements"] == 1
