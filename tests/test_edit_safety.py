"""What an edit warns of, and what a full disk or a kill leaves behind."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from harness import BINARY, DEADLINE
from processes import family


def test_breaking_a_file_is_written_with_a_warning(host, pen):
    for name, good, bad in [
        ("a.json", "[1]", "[1,"),
        ("a.yml", "a: !Ref b\n---\n- .inf", "a: [1"),
        ("a.toml", "a = 1", "a ="),
    ]:
        assert pen.call("write_file", path=name, content=good)["lint"]["status"] == "ok"
        result = pen.call("patch", path=name, old_string=good, new_string=bad)
        assert result["lint"]["status"] == "error" and "not valid" in result["_warning"]
        assert (host.workspace / name).read_text() == bad
        assert "_warning" not in pen.call("write_file", path=name, content=bad + " ")
        assert pen.call("write_file", path=name, content="[" * 500_000)["bytes_written"]


def test_a_change_by_another_hand_is_reported(host, pen):
    pen.call("write_file", path="f", content="a\n")
    assert "_warning" not in pen.call("patch", path="f", old_string="a", new_string="b")
    host.write("f", "b\nmore\n")
    assert "had changed" in pen.call("patch", patch="*** Update File: f\n-b\n+c")["_warning"]
    assert "Only part" in pen.call("write_file", path="f", content="d\n")["_warning"]


def test_a_full_disk_leaves_every_file_as_it_was(host, backend):
    script = """
        mount -t tmpfs -o size=256k none "$PWD" && cd "$PWD" || exit
        for name in a gone linked plain; do echo old > $name; done; ln linked twin
        "$@" call patch; echo; grep -r '' . | sort"""
    command = ["unshare", "-Urm", "sh", "-c", script, "sh", BINARY, *host.flags]
    for name in ("plain", "linked"):
        patch = "*** Delete File: gone\n*** Update File: a\n+more\n"
        patch += f"*** Update File: {name}\n-old\n+{'x' * 500_000}"
        options = {"cwd": host.workspace, "env": host.env, "timeout": DEADLINE, "text": True}
        output = subprocess.check_output(command, input=json.dumps({"patch": patch}), **options)
        result, end = json.JSONDecoder().raw_decode(output)
        assert "No space left" in result["error"]
        assert output[end:].split() == [
            f"./{n}:old" for n in ["a", "gone", "linked", "plain", "twin"]
        ]


def test_a_kill_in_mid_write_leaves_the_old_content_or_the_new(host, backend):
    def holds_a_draft(pid):
        with suppress(OSError):
            links = [os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]
            return any(link.startswith(f"{host.workspace}/#") for link in links)

    path, new = host.write("f", "old"), "x" * (4 << 20)
    pen = host.session()
    pen.call("read_file", path="f")
    pids = [pen.process.pid, *family(pen.process.pid)]
    call = pen.start_call("write_file", path="f", content=new)
    while not call.done() and not any(map(holds_a_draft, pids)):
        pass
    for pid in reversed(pids):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    pen.process.wait(DEADLINE)
    assert path.read_text() in ("old", new)
    # A draft gets a name only once it is whole, just before it takes the file's.
    assert all(it == path or it.read_text() == new for it in host.workspace.iterdir())
