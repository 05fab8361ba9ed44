"""write_file: what a write keeps, and what it refuses."""

import os
import resource
import stat
import time

import pytest
from harness import write


def test_a_new_file_honours_the_umask(host, backend):
    pen = host.session(umask=0o027)
    path = host.workspace / "a/b/é.txt"
    result = pen.call("write_file", path="a/b/é.txt", content="é\n")
    assert (result["bytes_written"], result["dirs_created"]) == (3, True)
    assert result["files_modified"] == [result["resolved_path"]] == [str(path)]
    assert path.read_bytes() == "é\n".encode()
    assert [stat.S_IMODE(it.stat().st_mode) for it in (path, path.parent)] == [0o640, 0o750]
    assert not pen.call("write_file", path="a/b/é.txt", content="")["dirs_created"]
    assert os.listdir(path.parent) == ["é.txt"] and path.read_bytes() == b""


def test_a_file_keeps_its_encoding_and_line_endings(host, pen):
    for before, after in [
        (b"a\r\nb\r\n", "a\r\né\r\nc\r\n".encode()),
        (b"a\r\nb\nc\r\n", "a\r\né\nc\r\n".encode()),
        (b"\xef\xbb\xbfa\n", "\ufeffa\né\nc\n".encode()),
        (b"\xe0 la\n", b"a\n\xe9\nc\n"),
        ("x\r\n".encode("utf-16"), "a\r\né\r\nc\r\n".encode("utf-16")),
        (b"\0\0\0\1", "a\né\nc\n".encode()),
    ]:
        path = host.write("f.txt", before)
        assert pen.call("write_file", path="f.txt", content="a\né\nc\n")["bytes_written"] == len(
            after
        )
        assert path.read_bytes() == after


def test_warnings(host, pen):
    path = host.write("f.txt", b"\xe0 la\n")
    assert "UTF-8" in pen.call("write_file", path="f.txt", content="→\n")["_warning"]
    assert path.read_bytes() == "→\n".encode()
    assert "prefixes" in pen.call("write_file", path="f.txt", content="1|a\n2|b\n")["_warning"]


def test_mode_group_attributes_and_links_are_kept(host, pen):
    # In a sandbox, only the file that keeps root's own group is replaced by a rename.
    for name, is_linked, group in [("a.sh", True, 1234), ("c.sh", False, 1234), ("d.sh", False, 0)]:
        path = host.write(name, "v1\n")
        path.chmod(0o750)
        os.setxattr(path, "user.tag", b"t")
        if os.getuid() == 0:
            os.chown(path, -1, group)
        if is_linked:
            os.link(path, host.workspace / "b.sh")
        before = path.stat()
        for tool, arguments, text in [
            ("patch", {"old_string": "v1", "new_string": "v2 longer"}, "v2 longer\n"),
            ("write_file", {"content": "v3\n"}, "v3\n"),
        ]:
            assert "error" not in pen.call(tool, path=name, **arguments)
            assert path.read_text() == text and os.getxattr(path, "user.tag") == b"t"
            assert (path.stat().st_mode, path.stat().st_gid) == (before.st_mode, before.st_gid)
            assert path.samefile(host.workspace / "b.sh") == is_linked


def test_a_reader_never_sees_half_a_write(host, pen):
    with host.write("f.txt", "old").open() as reader:
        pen.call("write_file", path="f.txt", content="new")
        assert reader.read() == "old"
    assert (host.workspace / "f.txt").read_text() == "new"


def test_a_write_that_runs_out_of_room_leaves_the_old_content(host, backend):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    # Python ignores SIGXFSZ, and so then does toolpen: the limit shows as a failed write.
    pen = host.session(preexec_fn=limit_file_size, restore_signals=False)
    os.link(host.write("linked", "old"), host.workspace / "twin")
    host.write("plain", "old")
    for name in ("plain", "linked", "new"):
        assert pen.call("write_file", path=name, content="x" * (2 << 20))["error"]
    left = {path.name: path.read_text() for path in host.workspace.iterdir()}
    assert left == dict.fromkeys(("plain", "linked", "twin"), "old")


def test_symlinks_are_written_through(host, pen):
    host.write("there.txt", "old")
    for link, target in [("one", "there.txt"), ("two", "sub/absent.txt")]:
        os.symlink(target, host.workspace / link)
        result = pen.call("write_file", path=link, content="new")
        assert result["resolved_path"] == str(host.workspace / target)
        assert (host.workspace / link).is_symlink()
        assert (host.workspace / target).read_text() == "new"


def test_a_single_file_grant_is_writable(host):
    path = write(host.outside / "notes.txt", "old text")
    assert host.call("write_file", path=str(path), content="new")["denied"]
    granted = host.policy(f'[filesystem]\nwrite = ["{path}"]')
    assert "error" not in host.call("write_file", *granted, path=str(path), content="new")
    assert path.read_text() == "new" and os.listdir(host.outside) == ["notes.txt"]


def test_what_is_not_a_file_is_left_alone(host, pen):
    (host.workspace / "d").mkdir()
    os.mkfifo(host.workspace / "pipe")
    for path in ("d", "new/", "pipe", "pipe/below", "a\0b"):
        result = pen.call("write_file", path=path, content="x")
        assert result["error"] and result["bytes_written"] == 0, path
    assert "`path` is missing" in pen.call("write_file", path="", content="x")["error"]
    assert sorted(path.name for path in host.workspace.rglob("*")) == ["d", "pipe"]


def test_a_refused_write_makes_no_folder(host, pen):
    os.symlink("made/.env", host.workspace / "alias")
    for path in ("made/.env", "alias"):
        assert pen.call("write_file", path=path, content="x")["denied"]["access"] == "write"
    assert os.listdir(host.workspace) == ["alias"]
    lifted = host.policy('[filesystem]\nexcept = ["**/.env"]')
    assert host.call("write_file", *lifted, path="alias", content="x")["dirs_created"]


def test_sessions_may_race_to_create_a_file(host, backend):
    pens = [host.session(), host.session()]
    calls = [
        (pen, pen.start_call("write_file", path=f"d{n}/f", content=str(who) * 1000))
        for n in range(10)
        for who, pen in enumerate(pens)
    ]
    assert [pen.finish_call(call).get("error") for pen, call in calls] == [None] * 20
    texts = [path.read_text() for path in host.workspace.glob("*/*")]
    assert len(texts) == 10 and set(texts) <= {"0" * 1000, "1" * 1000}


@pytest.mark.parametrize("mode", ["write", "replace", "patch"])
def test_python_runs_the_new_code_after_a_quick_edit_of_the_same_length(host, pen, mode):
    run = "env -u PYTHONDONTWRITEBYTECODE python3 -c 'import calc, calcs; print(calc.N)'"
    host.write("calcs.py", "")
    source, cache = host.write("calc.py", "N = 0\n"), host.workspace / "__pycache__"
    assert pen.terminal(run)["output"] == "0"
    for number in range(1, 4):
        old, new = f"N = {number - 1}", f"N = {number}"
        # As on a machine so quick that everything falls within the second of the edit.
        for path in [cache, *cache.iterdir()]:
            os.utime(path, (time.time() + 3600,) * 2)
        times = source.stat()
        if mode == "write":
            pen.call("write_file", path="calc.py", content=f"{new}\n")
        elif mode == "replace":
            pen.call("patch", path="calc.py", old_string=old, new_string=new)
        else:
            text = f"*** Begin Patch\n*** Update File: calc.py\n-{old}\n+{new}\n*** End Patch"
            pen.call("patch", mode="patch", patch=text)
        os.utime(source, (times.st_atime, times.st_mtime))
        assert [path.name.split(".")[0] for path in cache.iterdir()] == ["calcs"]
        assert pen.terminal(run)["output"] == str(number)
