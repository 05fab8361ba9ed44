"""Claude Code's and Cursor's layouts: imports, their folders, and rules for matching paths."""

import json

import pytest
from harness import write
from test_context import context, files, headings

SECRET = "made-up-secret"


def rule(text, **front_matter):
    lines = "".join(f"{key}: {value}\n" for key, value in front_matter.items())
    return f"---\n{lines}---\n{text}\n"


def statuses(host, report):
    return {name: file["status"] for name, file in files(host, report).items()}


def delivered(result):
    return [rule["content"] for rule in result.get("rules", [])]


def touch(pen, path):
    return delivered(pen.call("read_file", path=path))


def test_all_of_claudes_files_load_as_one_kind_from_the_git_root_down(host):
    names = ["CLAUDE.md", "docs/style.md", "docs/my names.md", ".claude/CLAUDE.md"]
    names += [".claude/rules/web/ui.md", "CLAUDE.local.md", "api/CLAUDE.md"]
    for name in [*names, ".claude/rules/notes.txt", ".cursorrules"]:
        host.write(name, name)
    host.write("CLAUDE.md", "Follow **@docs/style.md**.")
    host.write("docs/style.md", "见@my\\ names.md，谢谢")
    host.git("init", "-q")
    report = context(host, cwd=host.workspace / "api")
    assert headings(report) == [f"../{name}" for name in names[:-1]] + ["CLAUDE.md"]
    assert statuses(host, report) == dict.fromkeys(names, "loaded") | {".cursorrules": "outranked"}
    assert files(host, report)["docs/style.md"]["imported_by"] == str(host.workspace / "CLAUDE.md")
    assert report["warnings"] == []
    assert touch(host.session(), "a.py") == []
    host.write("AGENTS.md", "FIRST")
    assert headings(context(host)) == ["AGENTS.md"]
    assert touch(host.session(), "a.py") == []


def test_what_only_looks_like_an_import_is_left_alone(host):
    host.write("a.md", "IMPORTED")
    host.write("src/b.py")
    text = "`@a.md` ``x ` @a.md`` me@a.md @someone @types/node @/ui/Button @src/\n"
    host.write("CLAUDE.md", text + "```\n@a.md\n```\n<!--\n@a.md\n-->\n~~~\n@a.md\n")
    report = context(host)
    assert (headings(report), report["warnings"]) == (["CLAUDE.md"], [])


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("./.env", "denied"),
        ("link.md", "denied"),
        (".git/config", "links out"),
        ("../outside/notes.md", "outside the project"),
        ("~/notes.md", "outside the project"),
        ("out.md", ""),
        ("logo.png", "not text"),
        ("gone.md", "no such file"),
    ],
)
def test_an_import_that_is_not_read_says_why(host, backend, target, cause):
    for path in (host.workspace / ".env", host.workspace / ".git/config", host.home / "notes.md"):
        write(path, SECRET)
    (host.workspace / "link.md").symlink_to(".env")
    (host.workspace / "out.md").symlink_to(write(host.outside / "notes.md", SECRET))
    host.write("logo.png", b"\x89PNG\0\0\0\x01" + SECRET.encode())
    host.write("fine.md", "FINE")
    host.write("CLAUDE.md", f"@{target}\n@fine.md")
    report = context(host)
    [warning] = report["warnings"]
    assert cause in warning and "imports" in warning and "FINE" in report["text"]
    # This entry has no start-up context, so the same files come as nested rules.
    result = host.call("read_file", "--entry", "cron", path="a.py")
    assert delivered(result)[1:] == ["FINE"] and "imports" in json.dumps(result)
    assert SECRET not in json.dumps([report, result])


def test_imports_are_bounded_in_depth_number_and_size_and_cannot_loop(host):
    host.write("CLAUDE.md", "@1.md")
    for hop in range(1, 8):
        host.write(f"{hop}.md", f"@CLAUDE.md @{hop}.md @{hop + 1}.md")
    report = context(host)
    assert headings(report) == ["CLAUDE.md", *(f"{hop}.md" for hop in range(1, 6))]
    assert "5 deep" in files(host, report)["6.md"]["reason"]
    host.write("CLAUDE.md", " ".join(f"@many/{number}.md" for number in range(300)))
    for number in range(300):
        host.write(f"many/{number}.md", f"{number} " * 1000)
    report = context(host)
    assert len(headings(report)) == 200 and "first 200" in report["warnings"][-1]
    assert len(report["text"]) < 2 * report["max_chars"]


def test_a_nested_folders_files_and_imports_come_once_and_again_when_changed(host, pen):
    host.write("api/.claude/CLAUDE.md", "@../../style.md")
    host.write("web/CLAUDE.md", "See @../style.md")
    host.write("style.md", "ONE")
    assert touch(pen, "api/a.py") == ["@../../style.md", "ONE"]
    assert touch(pen, "web/a.py") == ["See @../style.md"]
    assert touch(pen, "api/.claude/settings.json") == []
    host.write("style.md", "TWO")
    host.write("api/.claude/rules/deep/new.md", "NEW")
    assert touch(pen, "api/a.py") == ["TWO", "NEW"]


def test_cursors_front_matter_decides_when_a_rule_comes(host, backend):
    host.write(".cursor/rules/server/a.mdc", rule("ALWAYS", globs="*.md", alwaysApply="true"))
    host.write(".cursor/rules/ts.mdc", rule("TS @t.ts", globs="*.ts,*.tsx", alwaysApply="false"))
    host.write(".cursor/rules/manual.mdc", rule("MANUAL", globs="", alwaysApply="false"))
    host.write(".cursor/rules/broken.mdc", rule("BROKEN", globs="{a"))
    host.write("t.ts", "@a.md TEMPLATE")
    host.write("api/.cursor/rules/a.mdc", "API")
    host.write("api/.cursor/rules/b.mdc", rule("VIEWS", globs="views/*.py"))
    report = context(host)
    assert report["text"].endswith("## .cursor/rules/server/a.mdc\n\nALWAYS")
    assert [*statuses(host, report).items()] == [
        (".cursor/rules/broken.mdc", "refused"),
        (".cursor/rules/manual.mdc", "on_request"),
        (".cursor/rules/server/a.mdc", "loaded"),
        (".cursor/rules/ts.mdc", "scoped"),
        ("t.ts", "scoped"),
    ]
    assert files(host, report)[".cursor/rules/ts.mdc"]["paths"] == ["*.ts", "*.tsx"]
    pen = host.session()
    assert touch(pen, "views/a.py") == []
    assert touch(pen, "api/a.py") == ["API"]
    assert touch(pen, "api/views/a.py") == ["VIEWS"]
    assert touch(pen, "web/deep/a.tsx") == ["TS @t.ts", "@a.md TEMPLATE"]
    assert touch(pen, "a.ts") == []
    pen.request("toolpen/compressed")
    assert len(touch(pen, "a.ts")) == 2


def test_a_scoped_rule_comes_by_every_route_whatever_kind_won_at_the_start(host, backend):
    host.write("AGENTS.md", "FIRST")
    paths = '\n  - "src/**/*.{py,pyi}"\n  - "!src/old/**"'
    host.write(
        ".claude/rules/py.md", rule("PY", paths=paths).replace("\n", "\r\n").encode("utf-16")
    )
    host.write(".cursor/rules/py.mdc", rule("PY", globs="src/**/*.py"))
    host.write("src/a.py", "x = 1\n")
    (host.workspace / "door").symlink_to("src")
    assert statuses(host, context(host))[".claude/rules/py.md"] == "scoped"
    pen = host.session()
    assert touch(pen, "src/a.txt") == touch(pen, "a.py") == touch(pen, "src/old/a.pyi") == []
    for route in [
        lambda: pen.call("read_file", path="door/a.py"),
        lambda: pen.call("write_file", path="src/new/b.pyi", content=""),
        lambda: pen.call("patch", path="src/a.py", old_string="1", new_string="2"),
        lambda: pen.call("search_files", pattern="x", path="src/a.py"),
        lambda: pen.terminal("cd src; cat *.py; cd .."),
        lambda: pen.terminal("cat src/a.py"),
        lambda: pen.call("execute_code", code="open('src/a.py')"),
        lambda: pen.request("toolpen/expand", message="@file:src/a.py"),
    ]:
        assert delivered(route()) == ["PY"]
        assert "PY" not in json.dumps(route())
        pen.request("toolpen/compressed")


def test_a_rules_folder_may_link_within_the_project_but_not_out_or_round(host):
    host.write("shared/a.md", "SHARED")
    write(host.outside / "b.md", SECRET)
    folder = host.write(".claude/rules/own.md", "OWN").parent
    for name, target in [("in", "../../shared"), ("out", host.outside), ("loop", ".")]:
        (folder / name).symlink_to(target)
    report = context(host)
    assert headings(report) == [".claude/rules/in/a.md", ".claude/rules/own.md"]
    assert "links out" in files(host, report)[".claude/rules/out"]["reason"]


def test_a_stray_byte_garbles_nothing_else(host):
    host.write("AGENTS.md", "café 检查 ".encode() + b"d\xe9j\xe0")
    assert context(host)["text"].endswith(host.call("read_file", path="AGENTS.md")["content"][2:])
    assert context(host)["text"].endswith("café 检查 déjà")
