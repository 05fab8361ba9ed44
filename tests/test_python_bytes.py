"""`exec`, `read_bytes` and `write_bytes` in Python."""

import errno
import random

import pytest
import toolpen
from test_python import start  # noqa: F401


@pytest.fixture
def pen(start):  # noqa: F811
    return start()


def test_exec_gives_exact_bytes_and_says_how_it_ended(host, pen):
    host.write("api/a")
    script = 'cat; printf "$A ${PWD##*/}\\377" >&2; exit 3'
    done = pen.exec(("sh", "-c", script), cwd="api", env={"A": "é"}, stdin=b"\0 \r\n")
    assert done == toolpen.results.Completed(3, b"\0 \r\n", b"\xc3\xa9 api\xff", False, False, [])
    script = "echo one >&2; echo two; sleep 600"
    done = pen.exec(["sh", "-c", script], timeout=1.5, max_output=5, merge_stderr=True)
    assert (done.stdout, done.stderr, done.timed_out, done.truncated) == (
        b"one\nt",
        b"",
        True,
        True,
    )
    with pytest.raises(TypeError, match="list of words"):
        pen.exec("ls")


@pytest.mark.parametrize("size", [0, (4 << 20) + 1])
def test_bytes_travel_whole_in_any_number_of_pieces(host, pen, size):
    data = random.Random(size).randbytes(size)
    pen.write_bytes(host.workspace / "new/a.bin", data)
    assert (host.workspace / "new/a.bin").read_bytes() == data == pen.read_bytes("new/a.bin")
    assert pen.exec(["cmp", "-", "new/a.bin"], stdin=data).exit_code == 0


def test_a_failure_is_the_os_error_that_it_would_be_on_the_host(host, pen):
    host.write(".env", "KEY=made-up")
    for call, number, name in [
        (lambda: pen.read_bytes("gone"), errno.ENOENT, "gone"),
        (lambda: pen.exec(["no-such-program"]), errno.ENOENT, "no-such-program"),
        (lambda: pen.write_bytes(host.workspace, b""), errno.EISDIR, "workspace"),
        (lambda: pen.write_bytes("big", bytes((100 << 20) + 1)), errno.EFBIG, "big"),
        (lambda: pen.read_bytes(".env"), errno.EACCES, ".env"),
    ]:
        with pytest.raises(type(OSError(number, ""))) as caught:
            call()
        assert caught.value.errno == number and caught.value.filename.endswith(name)
    assert isinstance(caught.value, toolpen.Denied) and caught.value.denied["rule"]


def test_no_rule_is_lost_to_a_call_for_programs(host, pen):
    for folder in "abc":
        host.write(f"{folder}/AGENTS.md", folder)
    pen.write_bytes("a/x", b"")
    assert pen.take_rules() == [{"path": "a/AGENTS.md", "content": "a"}]
    assert pen.take_rules() == []
    with pytest.raises(FileNotFoundError):
        pen.read_bytes("b/gone")
    assert [rule["content"] for rule in pen.write_file("c/x", "")["rules"]] == ["b", "c"]
    assert pen.take_rules() == []
