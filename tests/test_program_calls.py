"""`exec`, `read_bytes` and `write_bytes`: the calls for programs, as MCP carries them."""

import errno
import hashlib
import os
from base64 import b64decode, b64encode

import pytest
from harness import eventually, pids_running

PIECE = 4 << 20
EVERY_BYTE = bytes(range(256))


def ask(pen, call, **params):
    """Takes and gives bytes, under the keys without `_base64`."""
    for key in [key for key, value in params.items() if isinstance(value, bytes)]:
        params[f"{key}_base64"] = b64encode(params.pop(key)).decode()
    result = pen.request(f"toolpen/{call}", **params)
    for key in [key for key in result if key.endswith("_base64")]:
        result[key.removesuffix("_base64")] = b64decode(result.pop(key))
    return result


def sh(pen, script, **params):
    return ask(pen, "exec", argv=["sh", "-c", script], **params)


def test_exec_is_literal_and_exact(pen):
    words = ["$HOME", "*", "a b", "", "'", "é\n"]
    done = ask(pen, "exec", argv=["printf", "[%s]", *words])
    assert done["stdout"].decode() == "".join(f"[{word}]" for word in words)
    printed = b" \x1b[1m\r\n" + EVERY_BYTE * 1000 + b"\n\n"
    done = sh(pen, "cat; printf ' e\\377' >&2; exit 3", stdin=printed)
    assert (done["exit_code"], done["stdout"], done["stderr"]) == (3, printed, b" e\xff")
    assert not done["timed_out"] and not done["truncated"]
    merged = sh(pen, "echo 1; echo 2 >&2; echo 3; cat; kill $$", merge_stderr=True)
    assert (merged["exit_code"], merged["stdout"], merged["stderr"]) == (-15, b"1\n2\n3\n", b"")
    large = ask(pen, "exec", argv=["printf", "%s", *["x" * 4096] * 256])
    assert large["stdout"] == b"x" * (1 << 20)


def test_nothing_carries_over_to_exec_or_from_it(host, pen):
    host.write("sub/a", "inner")
    pen.terminal("cd sub; export LEFT=1")
    show = 'echo "$PWD ${LEFT-} ${OWN-} ${LANG-unset}"'
    done = sh(pen, show, cwd="sub", env={"OWN": "a b", "LANG": None})
    assert done["stdout"].decode() == f"{host.workspace}/sub  a b unset\n"
    assert sh(pen, show)["stdout"].decode() == f"{host.workspace}   C.UTF-8\n"
    assert ask(pen, "read_bytes", path="sub/a")["data"] == b"inner"
    assert pen.terminal('echo "$LEFT ${OWN-}."')["output"] == "1 ."


def test_exec_ends_at_its_timeout_its_cap_or_its_childs_exit(pen):
    late = sh(pen, "echo so far; exec sleep 300", timeout=1.5)
    assert (late["timed_out"], late["exit_code"], late["stdout"]) == (True, -15, b"so far\n")
    cut = sh(pen, "head -c 100000 /dev/zero; echo e >&2", max_output=10)
    assert (cut["exit_code"], cut["stdout"], cut["stderr"]) == (0, bytes(10), b"e\n")
    assert cut["truncated"] and cut["stdout_bytes"] == 100000
    assert not sh(pen, "printf 1234", max_output=4)["truncated"]
    flood = ask(pen, "exec", argv=["yes"], max_output=4, end_on_overflow=True)
    assert (flood["stdout"], flood["truncated"], flood["timed_out"]) == (b"y\ny\n", True, False)
    assert sh(pen, "sleep 300 & echo left")["stdout"] == b"left\n"


def test_cancelling_exec_ends_the_program(pen):
    seconds = f"300.{os.getpid()}7"
    waiter = pen.start("toolpen/exec", argv=["sleep", seconds])
    eventually(lambda: pids_running(f"sleep {seconds}"))
    pen.cancel(waiter)
    eventually(lambda: not pids_running(f"sleep {seconds}"))


def test_each_failure_has_its_errno(host, pen):
    host.write("bin/plain", "no program")
    host.write("bin/garbage", b"\0\1").chmod(0o755)
    (host.workspace / "loop").symlink_to("loop")
    with host.write("huge").open("wb") as huge:
        huge.truncate((100 << 20) + 1)
    for call, params, number, path in [
        ("exec", {"argv": ["no-such-program"]}, errno.ENOENT, "no-such-program"),
        ("exec", {"argv": ["plain"], "env": {"PATH": "bin"}}, errno.EACCES, "bin/plain"),
        ("exec", {"argv": ["bin/garbage"]}, errno.ENOEXEC, "bin/garbage"),
        ("exec", {"argv": ["true"], "cwd": "none"}, errno.ENOENT, "none"),
        ("exec", {"argv": ["true"], "cwd": "bin/plain"}, errno.ENOTDIR, "bin/plain"),
        ("exec", {"argv": ["true", "x" * (3 << 20)]}, errno.E2BIG, ""),
        ("exec", {"argv": ["true", "a\0"]}, errno.EINVAL, "true"),
        ("exec", {"argv": []}, errno.EINVAL, ""),
        ("exec", {"argv": ["echo", 1]}, errno.EINVAL, ""),
        ("exec", {"argv": ["true"], "timeout": -1}, errno.EINVAL, ""),
        ("exec", {}, errno.EINVAL, ""),
        ("read_bytes", {"path": "none"}, errno.ENOENT, "none"),
        ("read_bytes", {"path": "bin"}, errno.EISDIR, "bin"),
        ("read_bytes", {"path": "bin/plain/a"}, errno.ENOTDIR, "bin/plain/a"),
        ("read_bytes", {"path": "loop"}, errno.ELOOP, "loop"),
        ("read_bytes", {"path": "huge"}, errno.EFBIG, "huge"),
        ("write_bytes", {"path": "bin"}, errno.EISDIR, "bin"),
        ("write_bytes", {"path": "bin/plain/a"}, errno.ENOTDIR, "bin/plain/a"),
        ("write_bytes", {"path": "bin/plain", "data_base64": "?"}, errno.EINVAL, ""),
        ("write_bytes", {"path": "bin/plain", "upload": 7}, errno.EINVAL, ""),
    ]:
        result = ask(pen, call, **params)
        assert result["errno"] == number and result.get("path", "").endswith(path), result
    assert (host.workspace / "bin/plain").read_text() == "no program"


def test_bytes_are_written_and_read_as_they_are(host, pen):
    old = host.write("old.txt", "a\r\n".encode("utf-16"))
    old.chmod(0o750)
    for name, data in [("old.txt", b"b\n"), ("new/deep/a.bin", EVERY_BYTE), ("empty", b"")]:
        assert ask(pen, "write_bytes", path=name, data=data)["bytes_written"] == len(data)
        assert (host.workspace / name).read_bytes() == data
        assert ask(pen, "read_bytes", path=name)["data"] == data
    assert old.stat().st_mode & 0o777 == 0o750


def test_long_data_travels_in_pieces_and_lands_at_once(host):
    pen, data = host.session(), os.urandom(PIECE + 1000)
    # A file with a second name is written in place.
    os.link(target := host.write("a.bin", "old"), host.workspace / "twin")
    upload = ask(pen, "upload", data=data[:PIECE])["upload"]
    ask(pen, "upload", data=data[PIECE:], upload=upload)
    assert target.read_text() == "old"
    assert ask(pen, "write_bytes", path="a.bin", upload=upload)["bytes_written"] == len(data)
    assert (host.workspace / "twin").read_bytes() == data
    first = ask(pen, "read_bytes", path="a.bin")
    again = {"path": "a.bin", "offset": first["next_offset"], "version": first["version"]}
    last = ask(pen, "read_bytes", **again)
    assert first["data"] + last["data"] == data and "next_offset" not in last
    target.write_bytes(data + b"more")
    assert ask(pen, "read_bytes", **again)["errno"] == errno.ESTALE


def test_the_policy_holds_for_programs(host):
    host.write(".env", "KEY=made-up-secret")
    out = str(host.outside / "a")
    pen = host.session()
    for call, params in [
        ("read_bytes", {"path": ".env"}),
        ("write_bytes", {"path": out}),
        ("exec", {"argv": ["true"], "cwd": str(host.outside)}),
    ]:
        result = ask(pen, call, **params)
        assert result["errno"] == errno.EACCES and result["denied"]["rule"]
    shown = ask(pen, "exec", argv=["cat", ".env"])
    assert b"made-up-secret" not in shown["stdout"] and ".env" in shown["blocked"][0]["target"]
    assert ask(pen, "exec", argv=["touch", out])["exit_code"] == 1
    granted = host.session(*host.policy(f'[filesystem]\nwrite = ["{host.outside}"]'))
    assert ask(granted, "exec", argv=["touch", out], cwd=str(host.outside))["exit_code"] == 0
    assert ask(granted, "write_bytes", path=out, data=b"x")["bytes_written"] == 1


CALLS = {
    "terminal": ("exec", {"argv": ["true"]}),
    "read_file": ("read_bytes", {"path": "a"}),
    "write_file": ("write_bytes", {"path": "a"}),
}


@pytest.mark.parametrize("denied", CALLS)
def test_denying_a_tool_denies_its_twin_and_no_model_can_call_one(host, denied):
    host.write("a")
    pen = host.session(*host.policy(f'[tools]\ndeny = ["{denied}"]'))
    listed = [tool["name"] for tool in pen.request("tools/list")["tools"]]
    for tool, (call, params) in CALLS.items():
        result = ask(pen, call, **params)
        assert result.get("errno") == (errno.EACCES if tool == denied else None)
        assert ("denied" in result) == (tool == denied)
        assert call not in listed and "unknown tool" in pen.call(call, **params)["error"]


def test_the_calls_find_rules_and_are_logged_without_their_data(host, pen):
    for folder in "abcd":
        host.write(f"{folder}/AGENTS.md", f"Rule {folder}.")
    results = [
        ask(pen, "write_bytes", path="a/x", data=b"made-up content"),
        ask(pen, "read_bytes", path="b/none"),
        ask(pen, "exec", argv=["ls", "c"], env={"KEY": "made-up-value"}),
        ask(pen, "exec", argv=["true", "--password", "made-up-word"], cwd="d"),
    ]
    assert [[rule["content"] for rule in it["rules"]] for it in results] == [
        [f"Rule {folder}."] for folder in "abcd"
    ]
    write, _, _, login = host.audit("call")
    digest = hashlib.sha256(b"made-up content").hexdigest()
    assert write["arguments"]["data_base64"] == {"sha256": digest, "bytes": 15}
    assert login["arguments"] == {"argv": ["true", "--password", "[masked]"], "cwd": "d"}
    assert [it["status"] for it in host.audit("outcome")] == ["ok", "failed", "ok", "ok"]
    assert "made-up" not in str(host.audit("call", "outcome"))
