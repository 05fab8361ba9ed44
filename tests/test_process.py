"""Background jobs, ptys, notices, and the files that keep long output."""

import re
import time

import pytest
from harness import eventually, pids_running

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


def start(pen, command, **arguments):
    """Starts a job, and returns a function that calls `process` on it."""
    started = pen.terminal(command, background=True, **arguments)
    assert re.fullmatch("proc_[0-9a-f]{12}", started["session_id"])

    def job(action, **more):
        return pen.call("process", action=action, session_id=job.id, **more)

    job.id = started["session_id"]
    return job


def notices(pen):
    messages = [m for m in pen.unsolicited if m.get("method") == "notifications/message"]
    return [message["params"]["data"]["text"] for message in messages]


def test_a_job_gets_the_sessions_state_and_leaves_it_alone(host, pen):
    pen.terminal("mkdir s; cd s; export K=1")
    done = start(pen, "echo $K ${PWD##*/}; export K=2; cd ..; exit 3")("wait")
    assert (done["status"], done["output"], done["exit_code"]) == ("exited", "1 s\n", 3)
    assert pen.terminal("echo $K ${PWD##*/}")["output"] == "1 s"
    [entry] = pen.call("process", action="list")["processes"]
    assert (entry["cwd"], entry["exit_code"]) == (str(host.workspace / "s"), 3)


@pytest.mark.parametrize("pty", [False, True])
def test_stdin_works_and_poll_gives_only_new_output(pen, pty):
    job = start(pen, "stty -echo 2>&-; printf 'name? '; read x; echo hi $x; wc -c", pty=pty)
    assert eventually(lambda: job("poll")["output_preview"]) == "name? "
    assert job("poll")["output_preview"] == ""
    assert job("submit", data="é") == {"status": "ok", "bytes_written": 3}
    job("write", data="abc")
    job("close")
    assert job("wait")["output"] == "name? hi é\n3\n"
    assert job("write", data="late")["status"] == "already_exited"


def test_a_write_that_nobody_reads_gives_up(pen):
    result = start(pen, "sleep 900")("write", data="x" * 2**20)
    assert "not reading" in result["error"]
    assert 0 < result["bytes_written"] < 2**20


def test_a_pty_is_the_controlling_terminal(pen):
    command = "stty size </dev/tty; [[ -t 0 && -t 1 && -t 2 ]] && echo yes"
    assert pen.terminal(command, pty=True)["output"] == "30 120\nyes"
    assert start(pen, command, pty=True)("wait")["output"] == "30 120\nyes\n"
    assert pen.terminal("cat; cat; echo end", pty=True)["output"] == "end"
    job = start(pen, "echo up; exec sleep 900", pty=True)
    eventually(lambda: job("poll")["output_preview"])
    job("write", data="\x03")
    assert job("wait")["exit_code"] == -2


def test_log_pages_make_the_whole(pen):
    job = start(pen, "seq 60000")
    job("wait")
    last = job("log", limit=2)
    assert (last["output"], last["total_lines"]) == ("59999\n60000", 60000)
    lines, offset = [], 0
    while offset is not None:
        page = job("log", offset=offset, limit=9000)
        lines += page["output"].split("\n")
        offset = page.get("next_offset")
    assert lines == [str(number) for number in range(1, 60001)]


def test_a_cut_result_names_a_file_with_the_whole(pen):
    assert "full_output_path" not in pen.terminal("seq 100")
    command = r"printf '%300000s\r' x; seq 100000"
    for result in pen.terminal(command), start(pen, command)("wait"):
        path = result["full_output_path"]
        assert "50000" in pen.call("read_file", path=path, offset=50000, limit=1)["content"]
        assert pen.terminal(f"seq 100000 | cmp - {path}")["exit_code"] == 0


def test_a_flood_in_the_background_is_capped(pen):
    done = start(pen, "head -c 300000000 <(yes); echo LAST")("wait")
    assert (done["exit_code"], done["output"][-7:]) == (0, "y\nLAST\n")
    assert len(done["output"]) <= 50_000
    assert "OUTPUT TRUNCATED" in done["output"]
    assert pen.terminal(f"wc -c <{done['full_output_path']}")["output"] == str(32 * 2**20)


def test_only_kill_ends_a_job_and_it_ends_the_whole_tree(host, pen):
    sleep = f"sleep 900.{host.root.stat().st_ino}{pen.process.pid}"
    job = start(pen, f"{sleep} & (setsid {sleep} &); wait")
    eventually(lambda: len(pids_running(sleep)) == 2)
    waiting = pen.start_call("process", action="wait", session_id=job.id)
    assert pen.terminal("sleep 900", timeout=1)["exit_code"] == 124
    pen.cancel(waiting)
    assert job("wait", timeout=1)["status"] == "timeout"
    assert job("kill")["status"] == "killed"
    assert pids_running(sleep) == []
    assert (job("poll")["exit_code"], job("kill")["status"]) == (-15, "already_exited")


def test_jobs_end_when_toolpen_is_killed(pen):
    sleep = f"sleep 901.{pen.process.pid}"
    start(pen, sleep)
    eventually(lambda: pids_running(sleep))
    pen.process.kill()
    eventually(lambda: not pids_running(sleep))


def test_an_exit_is_announced_unless_the_caller_saw_to_it(host, pen):
    start(pen, "sleep 900", notify_on_complete=True)("kill")
    job = start(pen, f"{UNTIL_GO}; echo bye; exit 4", notify_on_complete=True)
    host.write("go")
    [text] = eventually(lambda: notices(pen))
    assert text.startswith(f"[IMPORTANT: Background process {job.id} completed (exit code 4)")
    assert pen.terminal("true")["notifications"] == [text]


def test_a_pattern_matches_across_reads_and_notices_are_paced(host, pen):
    command = f"printf 'is REA'; {UNTIL_GO}; echo DY; read; yes READY | head -n 99999; read"
    job = start(pen, command, watch_patterns=["READY"])
    eventually(lambda: job("poll")["output_preview"])
    host.write("go")
    assert eventually(lambda: notices(pen))[0].endswith("\nis READY]")
    job("close")
    job("wait")
    eventually(lambda: len(notices(pen)) == 2)


def test_running_jobs_are_capped_and_finished_ones_pruned(host):
    pen = host.session()
    first, *_ = [start(pen, "read") for _ in range(32)]
    assert "limit" in pen.terminal("true", background=True)["error"]
    first("kill")
    for _ in range(33):
        start(pen, "true")("wait")
    assert len(pen.call("process", action="list")["processes"]) == 64
    assert first("poll")["status"] == "not_found"


def test_bad_input_is_named(host):
    pen = host.session()
    job = start(pen, "read")
    assert "session_id" in pen.call("process", action="poll")["error"]
    assert "submit" in job("dance")["error"]
    assert "timeout" in job("wait", timeout=-1)["error"]
    assert "limit" in job("log", limit=-1)["error"]
    assert "1 MiB" in job("submit", data="x" * (2**20 + 1))["error"]
    assert job("poll")["status"] == "running"


@pytest.mark.heavy
def test_a_job_outlasts_idle_threads(pen):
    job = start(pen, "sleep 300")
    time.sleep(15)
    assert job("poll")["status"] == "running"
    assert pen.terminal("echo fine")["output"] == "fine"
