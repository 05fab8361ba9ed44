"""search_files: one shape, a stable order, honest paging, and what it leaves out."""

import os
import random
import subprocess
from functools import partial

import pytest
from harness import write


def rows(result):
    return [(row["path"], row["line"], row["content"]) for row in result["matches"]]


def paths(result):
    return [row["path"] for row in result["matches"]]


def test_pages_give_every_match_once_in_order(host, pen):
    for n in range(12):
        host.write(f"d{n % 3}/f {n:02}.txt", "--flag\nother\n" * 3)
    names = sorted(f"./d{n % 3}/f {n:02}.txt" for n in range(12))
    for mode, key, total, whole in [
        (
            "content",
            "matches",
            36,
            [{"path": p, "line": n, "content": "--flag"} for p in names for n in (1, 3, 5)],
        ),
        ("files_only", "files", 12, names),
        ("count", "counts", 36, names),
    ]:
        found, offset = [], 0
        while offset is not None:
            page = pen.call(
                "search_files", pattern="--flag", output_mode=mode, limit=4, offset=offset
            )
            found += page[key]
            offset = page.get("next_offset")
            assert page["total_count"] == total and "matches" in page
            assert page["truncated"] == (len(found) < len(whole))
        assert found == whole
    assert set(page["counts"].values()) == {3}


def test_a_page_has_a_size_cap(host, pen):
    host.write("f.txt", ("x" * 400 + "\n") * 1000)
    page = pen.call("search_files", pattern="x", limit=10**9)
    assert page["truncated"] and page["next_offset"] == len(page["matches"]) < 300


def test_context_is_marked_and_does_not_count(host, pen):
    host.write("f.txt", "a\nb\nhit\nc\nd\ne\nhit\nf\ng\n")
    for offset, lines in [(0, [2, 3, 4]), (1, [6, 7, 8])]:
        page = pen.call("search_files", pattern="hit", context=1, limit=1, offset=offset)
        assert [row["line"] for row in page["matches"]] == lines and page["total_count"] == 2
        assert [row.get("context") for row in page["matches"]] == [True, None, True]


def test_hidden_files_are_searched_and_ignored_ones_are_not(host, backend):
    root = host.workspace / ".work/project"
    for name in (".ci/job.yml", "build/out.txt", "run.log"):
        write(root / name, "needle\n")
    write(root / ".gitignore", "build/\n*.log\n")
    host.git("init", "-q", cwd=root)
    write(root / ".git/note", "needle\n")
    pen = host.session(cwd=root)
    for arguments, found in [
        ({}, "./.ci/job.yml"),
        ({"file_glob": "*"}, "./.ci/job.yml"),
        ({"path": ".ci"}, ".ci/job.yml"),
        ({"path": "build"}, "build/out.txt"),
        ({"path": "run.log"}, "run.log"),
        ({"file_glob": "*.log"}, "./run.log"),
    ]:
        assert paths(pen.call("search_files", pattern="needle", **arguments)) == [found]
    assert "ignored" in pen.call("search_files", pattern="absent")["hint"]


def test_a_long_line_is_cut_around_its_match(host, pen):
    host.write("min.js", "x" * 100_000 + "needle" + "x" * 100_000)
    host.write("b.js", "needle\n")
    short, long = pen.call("search_files", pattern="needle")["matches"]
    assert short["content"] == "needle"
    assert "needle" in long["content"] and len(long["content"]) <= 500


def test_path_is_a_name_and_never_a_pattern(host, pen):
    wanted = "r/[slug]/(g)/a.ts"
    for name in (wanted, "r/s/(g)/a.ts"):
        host.write(name, "needle\n")
    assert paths(pen.call("search_files", pattern="needle", path="r/[slug]/(g)")) == [wanted]
    listed = pen.call("search_files", pattern="*.ts", target="files", path="r/[slug]/(g)")
    assert listed["files"] == [wanted]
    assert pen.call("read_file", path=wanted)["content"] == "1|needle"


def test_files_come_newest_first_and_a_glob_keeps_its_folder(host, pen):
    for age, name in enumerate(["zz/a.py", "a.py", "deep/zz/a.py", "b.txt"]):
        os.utime(host.write(name), (0, 1000 - age))
    for glob, found in [
        (".py", ["./zz/a.py", "./a.py", "./deep/zz/a.py"]),
        ("zz/a.py", ["./zz/a.py", "./deep/zz/a.py"]),
        ("./zz/*", ["./zz/a.py"]),
        ("*.{txt,md}", ["./b.txt"]),
    ]:
        result = pen.call("search_files", pattern=glob, target="files", limit=3)
        assert (result["files"], result["truncated"]) == (found, False)


def test_text_is_found_however_it_is_stored(host, pen):
    encodings = ["latin-1", "utf-16", "utf-16-be", "utf-8", "utf-8-sig"]
    for name in encodings:
        host.write(name, "café\r\nend\r\n".encode(name))
    host.write("binary", "café\n\0\0\0".encode())
    os.mkfifo(host.workspace / "pipe")
    found = rows(pen.call("search_files", pattern="^café$"))
    assert found == [(f"./{name}", 1, "café") for name in encodings]


def test_bad_input(host, pen):
    os.mkfifo(host.workspace / "pipe")
    for arguments, cause in [
        ({"pattern": "f("}, "regex"),
        ({"pattern": "a\\nb"}, "one-line"),
        ({"pattern": "a" * 20_000}, "limit"),
        ({"pattern": "a", "file_glob": "*.{a"}, "glob"),
        ({"pattern": "a", "path": "absent"}, "no such file"),
        ({"pattern": "a", "path": "pipe"}, "regular files"),
    ]:
        result = pen.call("search_files", **arguments)
        assert cause in result["error"] and (result["total_count"], result["matches"]) == (0, [])
        assert result["truncated"] is False


def test_denied_files_are_counted_and_never_searched(host, pen):
    for name in (".env", "a.txt"):
        host.write(name, "needle\n")
    os.symlink(".env", host.workspace / "alias")
    result = pen.call("search_files", pattern="needle")
    assert paths(result) == ["./a.txt"] and "1 denied" in result["_omitted"]
    assert pen.call("search_files", pattern="absent")["_omitted"] == result["_omitted"]
    assert pen.call("search_files", pattern="*", target="files")["files"] == ["./a.txt"]
    assert pen.call("search_files", pattern="needle", path="alias")["denied"]
    lifted = host.policy('[filesystem]\nexcept = ["**/.env"]')
    assert paths(host.call("search_files", *lifted, pattern="needle")) == ["./.env", "./a.txt"]


def test_nested_ignore_rules(host, pen):
    for name in ("a.gen", "sub/b.gen", "sub/keep.gen", "sub/own.txt", "inner/c.gen", "local.txt"):
        host.write(name, "needle\n")
    host.write(".gitignore", "*.gen\r\n")
    host.write("sub/.gitignore", "!keep.gen\n")
    host.write(".ignore", "own.txt\n")
    host.write(".git/info/exclude", "/local.txt\n")
    (host.workspace / "inner/.git").mkdir()
    assert paths(pen.call("search_files", pattern="needle")) == ["./inner/c.gen", "./sub/keep.gen"]
    for arguments, found in [({"path": "sub"}, "sub"), ({"file_glob": "!inner"}, "./sub")]:
        result = pen.call("search_files", pattern="needle", **arguments)
        assert paths(result) == [f"{found}/keep.gen"]


def test_a_linked_worktree_has_its_repositorys_excludes(host):
    host.write("kept.txt", "needle\n")
    host.commit_all()
    host.git("worktree", "add", "linked")
    host.write("linked/local.txt", "needle\n")
    search = partial(host.session().call, "search_files", pattern="needle", path="linked")
    assert paths(search()) == ["linked/kept.txt", "linked/local.txt"]
    host.write(".git/info/exclude", "/local.txt\n")
    assert paths(search()) == ["linked/kept.txt"]


def test_an_ignore_file_is_opened_like_any_other(host, pen):
    for folder in ("denied", "pipe", "plain"):
        host.write(f"{folder}/a.txt", "needle\n")
    os.symlink(host.write(".env", "a.txt\n"), host.workspace / "denied/.ignore")
    os.symlink(host.write("rules", "a.txt\n"), host.workspace / "plain/.ignore")
    os.mkfifo(host.workspace / "pipe/.ignore")
    assert paths(pen.call("search_files", pattern="needle")) == ["./denied/a.txt", "./pipe/a.txt"]


@pytest.mark.parametrize("seed", range(8))
def test_any_pages_put_together_give_the_whole(host, seed):
    chance = random.Random(seed)
    files = {}
    for n in range(chance.randint(3, 10)):
        name = f"./{chance.choice(['', 'a/', 'a-b/', 'a/b/'])}f{n}"
        files[name] = chance.choices(["hit", "a hit é", "miss", ""], k=chance.randint(0, 9))
        host.write(name, chance.choice(["\n", "\r\n"]).join(files[name]))
    whole = [
        (name, number, line)
        for name in sorted(files)
        for number, line in enumerate(files[name], 1)
        if "hit" in line
    ]
    pen = host.session()
    found, offset = [], 0
    while offset is not None:
        limit, context = chance.randint(1, 5), chance.randint(0, 2)
        page = pen.call("search_files", pattern="hit", offset=offset, limit=limit, context=context)
        assert all(files[name][number - 1] == line for name, number, line in rows(page))
        found += rows({"matches": [row for row in page["matches"] if "context" not in row]})
        assert (page["total_count"], page["truncated"]) == (len(whole), len(found) < len(whole))
        offset = page.get("next_offset")
    assert found == whole


def test_what_is_named_or_tracked_beats_ignore_rules(host, pen):
    names = ["jobs/a.txt", "jobs/deep/b.txt", "dist/c.txt", "dist/kept/d.txt", "env/e.txt", "t.log"]
    for name in [*names, "src/f.txt", "src/g.log", "jobs/tracked.txt", "dist/kept/untracked.txt"]:
        host.write(name, "needle\n")
    host.write(".gitignore", "jobs/*\ndist/\n*.log\n")
    host.write("env/.gitignore", "*\n")
    host.git("init", "-q")
    host.git("add", "-f", "jobs/tracked.txt", "dist/kept/d.txt", "t.log")
    jobs = ["a.txt", "b.txt", "tracked.txt"]
    for arguments, found in [
        ({}, ["d.txt", "tracked.txt", "f.txt", "t.log"]),
        ({"path": "jobs"}, jobs),
        ({"file_glob": "jobs/**"}, jobs),
        ({"path": "dist/kept"}, ["d.txt", "untracked.txt"]),
        ({"file_glob": "{dist,env}/*"}, ["c.txt", "e.txt"]),
        ({"path": "env"}, ["e.txt"]),
        ({"path": "src"}, ["f.txt"]),
    ]:
        result = pen.call("search_files", pattern="needle", **arguments)
        assert [os.path.basename(path) for path in paths(result)] == found, arguments
    assert pen.call("search_files", pattern="dist/*.txt", target="files")["files"] == [
        "./dist/c.txt"
    ]
    both = pen.call("search_files", pattern="*.txt", target="files", file_glob="src/*")
    assert both["files"] == ["./src/f.txt"]
    assert "b.txt" in pen.request("toolpen/expand", message="@folder:jobs")["message"]


def test_a_glob_may_start_at_the_working_directory_or_at_the_path(host, pen):
    for name in ("src/a.ts", "src/ui/b.ts", "src/ui/c.js", "lib/d.ts"):
        host.write(name, "needle\n")
    for path, glob, found in [
        ("src", "src/**/*.ts", ["src/a.ts", "src/ui/b.ts"]),
        ("src/ui", "src/ui/*.js", ["src/ui/c.js"]),
        ("src", "ui/*.ts", ["src/ui/b.ts"]),
        ("src", "!src/ui/**", ["src/a.ts"]),
        ("src", "lib/*.ts", []),
    ]:
        assert paths(pen.call("search_files", pattern="needle", path=path, file_glob=glob)) == found


@pytest.mark.parametrize("seed", range(6))
def test_generated_trees_give_what_ripgrep_gives(host, backend, seed):
    """Where a folder is named or a glob has a `/`, toolpen may find more, but never less."""
    chance = random.Random(seed)
    folders = ["", "src/", "src/ui/", "src/ui/gen/", "gen/", "gen/src/", "doc/", ".hid/"]
    rules = [
        "*.log",
        "!a.log",
        "gen/",
        "/gen",
        "ui/*",
        "!ui/b.*",
        "**/gen/*.ts",
        "[ab].js",
        "/*.ts",
    ]
    for folder in folders:
        for name in chance.sample(["a.ts", "b.ts", "a.js", "b.js", "a.log", "b.log"], 4):
            host.write(folder + name, "".join(chance.choices(["hit\n", "a hit\n", "miss\n"], k=4)))
    for name in [
        ".git/info/exclude",
        ".gitignore",
        "src/.gitignore",
        "src/.ignore",
        "gen/.rgignore",
    ]:
        host.write(name, "\n".join(chance.sample(rules, 2)))
    pen = host.session()
    for path in (".", "src", "src/ui", "doc"):
        for glob in (
            None,
            "*.ts",
            "*.{js,log}",
            "!*.js",
            "!ui",
            "src/**/*.ts",
            "**/ui/*",
            "!src/ui/**",
        ):
            flags = [f"--glob={glob}"] if glob else []
            command = ["rg", "--hidden", "-n", *flags, "--glob=!.git", "^hit", path]
            printed = subprocess.run(command, cwd=host.workspace, env=host.env, capture_output=True)
            assert printed.returncode < 2 or b"No files were searched" in printed.stderr
            theirs = set(printed.stdout.decode().splitlines())
            result = pen.call("search_files", pattern="^hit", path=path, file_glob=glob, limit=999)
            ours = {":".join(map(str, row)) for row in rows(result)}
            may_be_more = path == "src/ui" or glob in ("src/**/*.ts", "**/ui/*")
            assert ours >= theirs if may_be_more else ours == theirs, (path, glob)


def test_a_costly_pattern_is_refused_or_given_only_shorter_lines(host, pen):
    host.write("long.txt", "a" * (2 << 20))
    host.write("short.txt", "b" * 2000)
    assert "limit" in pen.call("search_files", pattern="(a{1000}){1000}")["error"]
    result = pen.call("search_files", pattern="(b{100}){20}")
    assert paths(result) == ["./short.txt"] and "1 with a line too long" in result["_omitted"]
    assert paths(pen.call("search_files", pattern="a{3}")) == ["./long.txt"]


def test_files_around_the_size_of_the_first_read_are_searched_whole(host):
    sizes = [8191, 8192, 8193, 20_000, 256 << 10]
    for size in sizes:
        host.write(str(size), "needle".rjust(size, "\n"))
    host.write("a.pyc", b"\xa7\r\r\n\0\0\0\0needle" * 2000)
    found = rows(host.call("search_files", pattern="needle"))
    assert sorted(line for _, line, _ in found) == [size - 5 for size in sizes]
