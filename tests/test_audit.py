"""The audit log: what it records, what it never holds, and what `audit verify` finds."""

import hashlib
import json
import os
import pwd
import shlex
import signal
import stat
import time

import pytest
from harness import BINARY, eventually, write
from mounts import toolpen_after


def logs(host):
    return sorted((host.home / ".toolpen/audit").glob("*.jsonl"))


def records(host, kind=None):
    parsed = [json.loads(line) for line in logs(host)[-1].read_text().splitlines()]
    return [record for record in parsed if kind in (None, record["type"])]


def verify(host, *args):
    run = host.toolpen("--json", "audit", "verify", *args)
    return run.returncode, json.loads(run.stdout)


def digest(text):
    return {"sha256": hashlib.sha256(text.encode()).hexdigest(), "bytes": len(text.encode())}


@pytest.fixture
def log(host):
    """A closed log of three calls: one passes, one is refused, one exits with 3."""
    host.write(".env", "KEY=made-up\n")
    pen = host.session()
    pen.call("write_file", path="a.txt", content="one\n")
    pen.call("read_file", path=".env")
    pen.terminal("exit 3")
    pen.close()
    return logs(host)[-1]


def test_a_session_is_logged_from_its_terms_to_its_end(host, backend):
    host.write("AGENTS.md", "Root rules.\n")
    host.write("lib/AGENTS.md", "Lib rules.\n")
    pen = host.session()
    pen.call("write_file", path="lib/a.txt", content="café\n")
    pen.call("read_file", path=".env")
    pen.close()
    start, call, outcome, _, refused, end = records(host)
    shown = json.loads(host.toolpen("--json", "policy", "show").stdout)
    assert (start["version"], start["backend"]) == (1, backend)
    assert start["policy_hash"] == shown["hash"]
    assert "files" in start["guarantees" if backend == "sandbox" else "missing"]
    assert start["context"]["files"] == [str(host.workspace / "AGENTS.md")]
    assert call["arguments"] == {"path": "lib/a.txt", "content": digest("café\n")}
    assert (outcome["call"], outcome["status"]) == (call["seq"], "ok")
    assert outcome["touched"] == [str(host.workspace / "lib/a.txt")]
    assert [rule["path"].endswith("lib/AGENTS.md") for rule in outcome["rules"]] == [True]
    assert refused["status"] == "refused"
    assert refused["refusals"][0]["target"] == str(host.workspace / ".env")
    assert end["type"] == "end"
    assert stat.S_IMODE(logs(host)[0].stat().st_mode) == 0o600


def test_the_chain_is_as_documented(log):
    previous = "0" * 64
    for line in log.read_text().splitlines():
        body, _, rest = line.rpartition(',"hash":"')
        previous = hashlib.sha256((previous + body).encode()).hexdigest()
        assert rest == previous + '"}'


def test_a_missing_guarantee_is_logged(host):
    host.become("landlock-only").call("todo")
    assert "secrets" in records(host, "start")[0]["missing"]["secret-masks"]["leaves_open"]
    assert "secret-masks" in host.toolpen("audit", "show").stdout


def test_a_call_is_logged_before_it_runs_and_a_cancelled_one_says_so(host, pen):
    waiter = pen.start_call("terminal", command="touch started; sleep 600")
    eventually((host.workspace / "started").exists)
    assert [record["type"] for record in records(host)] == ["start", "call"]
    assert verify(host)[1]["status"] == "open"
    pen.cancel(waiter)
    assert eventually(lambda: records(host, "outcome"))[0]["status"] == "cancelled"


def test_a_scripts_calls_are_logged_under_it(host, backend):
    code = "from hermes_tools import *\nwrite_file('a', 'x')\nread_file('.env')"
    host.call("execute_code", code=code)
    script, *calls = records(host, "call")
    assert [(it["tool"], it["parent"]) for it in calls] == [
        ("write_file", script["seq"]),
        ("read_file", script["seq"]),
    ]
    assert [it["status"] for it in records(host, "outcome")] == ["ok", "refused", "ok"]


def test_run_and_expand_are_logged(host, backend):
    secret = write(host.outside / "data", "x")
    host.toolpen("run", "--", "cat", secret)
    assert records(host, "call")[0]["arguments"] == {"argv": ["cat", str(secret)]}
    assert str(secret) in records(host, "outcome")[0]["touched"]
    refusals = records(host, "outcome")[0].get("refusals", [])
    assert [it["target"] for it in refusals] == ([str(secret)] if backend == "sandbox" else [])
    assert host.sh("kill -TERM $$").returncode == -signal.SIGTERM
    assert records(host, "outcome")[0]["exit_code"] == 143
    assert verify(host, "--closed")[0] == 0
    host.write("a.txt", "x")
    host.toolpen("expand", "see @file:a.txt")
    assert records(host, "outcome")[0]["touched"] == [str(host.workspace / "a.txt")]


def test_no_content_value_or_token_is_logged(host, backend):
    host.env["APP_KEY"] = "hush of a variable"
    host.write("a.txt", "hush of a file\n")
    pen = host.session(*host.policy('[env]\npass = ["APP_KEY"]'))
    assert "hush" in pen.terminal("echo $APP_KEY; cat a.txt")["output"]
    pen.terminal("echo 'hush of a variable'")
    pen.terminal("export MINE=hush-exported; true --password hush-flag ghp_hushHush0123456789")
    pen.terminal("true https://me:hush-login@example.com -H 'Authorization: Bearer hush-header'")
    pen.call("read_file", path="a.txt")
    pen.call("search_files", pattern="of a file")
    pen.call("write_file", path="b.txt", content="hush written", contents="hush misnamed")
    pen.call("write_file", path="b.txt", content=["hush in a list"])
    assert "hush" in str(
        pen.call("patch", path="a.txt", old_string="hush of a fil!", new_string="")
    )
    pen.call("patch", mode="patch", patch="*** Begin Patch\nhush patched\n*** End Patch")
    assert "hush" in str(pen.call("execute_code", code="raise SystemExit(open('a.txt').read())"))
    job = pen.terminal("cat", background=True)["session_id"]
    pen.call("process", action="submit", session_id=job, data="hush typed")
    pen.close()
    host.toolpen("run", "--", "true", "--token", "hush-word")
    for log in logs(host):
        assert "hush" not in log.read_text().lower()
    assert "APP_KEY" in logs(host)[0].read_text()
    assert records(host, "call")[0]["arguments"]["argv"] == ["true", "--token", "[masked]"]


def test_the_log_is_out_of_the_sandboxs_reach(host, mechanism):
    flags = ["--home", host.workspace / "state"]
    host.write("state-control/a.jsonl", "control")
    attack = "cat {0}/*.jsonl; for f in {0}/*.jsonl {0}/new; do echo x >> $f; done; mv {0} moved"
    assert (
        "control" in host.call("terminal", *flags, command=attack.format("state-control"))["output"]
    )
    assert (host.workspace / "moved/new").exists()
    attack = attack.format("state/audit") + "; rm -rf state; ls -l /proc/*/fd/"
    outputs = [
        host.call("terminal", *flags, command=attack)["output"],
        host.sh(attack, *flags).stdout,
    ]
    assert not any("policy_hash" in output or "Z-" in output for output in outputs)
    kept = sorted((host.workspace / "state/audit").glob("[!.]*"))
    assert [verify(host, "--closed", log)[0] for log in kept] == [0, 0, 0]
    assert "denied" in host.call("read_file", *flags, path=str(kept[0]))


@pytest.mark.parametrize(
    ("tamper", "said"),
    [
        (lambda it: [line.replace("exit 3", "exit 4") for line in it], "line 6 was edited"),
        (lambda it: [*it[:-1], it[-1].replace('"time":"2', '"time":"1')], "line 8 was edited"),
        (lambda it: [it[0].replace('"version":1', '"version":2'), *it[1:]], "line 1 was edited"),
        (lambda it: it[:3] + it[5:], "line 4 holds record 6"),
        (lambda it: it[1:], "line 1 holds record 2"),
        (lambda it: [], "no record"),
        (lambda it: [it[0], *it[3:5], *it[1:3], *it[5:]], "line 2 holds record 4"),
        (lambda it: [*it[:2], *it[1:]], "line 3 holds record 2"),
        (lambda it: [*it, it[1]], "line 9 was added after"),
        (lambda it: [it[0], it[1][:40], *it[2:]], "line 2 is not a record"),
    ],
)
def test_verify_finds_an_edit_a_removal_and_a_reordering(host, log, tamper, said):
    assert verify(host, log)[0] == 0
    log.write_text("".join(f"{line}\n" for line in tamper(log.read_text().splitlines())))
    status, verdict = verify(host, log)
    assert (status, verdict["status"]) == (1, "broken")
    assert said in verdict["problem"]
    assert host.toolpen("audit", "show").returncode == 1
    assert "cannot be trusted" in host.toolpen("policy", "suggest").stderr


@pytest.mark.parametrize("torn", [0, 30])
def test_a_cut_log_is_told_from_a_closed_one_and_a_kept_head_proves_the_cut(host, log, torn):
    closed = verify(host)[1]
    assert closed["status"] == "closed"
    assert verify(host, "--closed", "--head", closed["head"].upper() + "\r\n")[0] == 0
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines[:5]) + lines[5][:torn])
    status, verdict = verify(host)
    assert (status, verdict["status"], verdict["records"]) == (0, "cut-short", 5)
    assert verify(host, "--closed")[0] == 1
    assert verify(host, "--head", closed["head"])[0] == 1
    assert verify(host, "--head", json.loads(lines[2])["hash"])[1]["head_at"] == 3


def test_a_killed_session_verifies_up_to_its_last_record(host, pen):
    pen.terminal("true")
    pen.process.kill()
    pen.process.wait()
    status, verdict = verify(host)
    assert (status, verdict["status"], verdict["records"]) == (0, "cut-short", 3)


def test_a_start_that_dies_at_its_first_record_leaves_no_empty_log(host):
    # The first write to a file then brings SIGXFSZ.
    host.launcher = ["prlimit", "--fsize=0", "--core=0"]
    assert host.toolpen("call", "todo").returncode != 0
    assert not logs(host)
    host.launcher = []
    host.call("todo")
    assert len(logs(host)) == 1


def test_a_copy_saved_another_way_verifies_or_names_the_cause(host, log):
    text, copy = log.read_text(), host.outside / "copy.jsonl"
    for saved in (text.replace("\n", "\r\n"), "\ufeff" + text, text.rstrip(), text + "\n"):
        assert verify(host, "--closed", write(copy, saved))[0] == 0
    for name, cause in [(write(copy, text.encode("utf-16")), "UTF-16"), (host.home, "regular")]:
        run = host.toolpen("audit", "verify", name)
        assert run.returncode == 2 and cause in run.stderr


def test_a_later_version_is_refused_by_name(host):
    body = '{"seq":1,"type":"start","version":2'
    sealed = hashlib.sha256(("0" * 64 + body).encode()).hexdigest()
    run = host.toolpen("audit", "show", write(host.outside / "a", f'{body},"hash":"{sealed}"}}\n'))
    assert run.returncode == 2 and "upgrade toolpen" in run.stderr


def test_show_is_a_timeline_with_filters(host, log):
    def tools(*filters):
        shown = json.loads(host.toolpen("--json", "audit", "show", *filters).stdout)
        return [event["tool"] for event in shown["events"]]

    assert tools() == ["write_file", "read_file", "terminal"]
    assert tools("--refused") == ["read_file"]
    assert tools("--failed") == ["read_file", "terminal"]
    assert tools("--failed", "--tool", "terminal", "--tool", "patch") == ["terminal"]
    assert tools("--path", "a.txt") == tools("--path", "./a.txt") == ["write_file"]
    assert "0 of 3 events match" in host.toolpen("audit", "show", "--tool", "read-file").stdout
    shown = host.toolpen("audit", "show").stdout
    assert 'terminal command="exit 3" -> exit 3' in shown and "REFUSED read .env" in shown
    host.call("terminal", command="cat src/../deploy/a")
    assert tools("--path", host.workspace / "deploy") == ["terminal"]


def test_what_the_agent_wrote_stays_on_its_line(host):
    host.call("read_file", path="a\nFORGED \x1b[2J")
    shown = host.toolpen("audit", "show").stdout
    assert "FORGED" in shown and "\nFORGED" not in shown and "\x1b" not in shown


def test_without_a_log_nothing_runs(host, backend):
    blocker = write(host.home / ".toolpen/audit")
    runs = [host.sh("touch ran"), host.toolpen("call", "terminal", '{"command": "touch ran"}')]
    assert [run.returncode for run in runs] == [125, 2]
    assert all("audit log" in run.stderr for run in runs)
    blocker.unlink()
    pen = host.session()
    assert pen.terminal("touch control")["exit_code"] == 0
    logs(host)[0].unlink()
    assert "did not run" in pen.terminal("touch ran")["error"]
    assert sorted(os.listdir(host.workspace)) == ["control"]


@pytest.mark.parametrize(("padding", "runs"), [(0, True), (100_000, False)])
def test_on_a_full_disk_the_call_does_not_run_and_the_log_stays_whole(host, padding, runs):
    arguments = json.dumps({"command": "touch ran # " + "x " * (padding // 2)})
    setup = f"""mount -t tmpfs -o size=64k none {host.outside}
        {BINARY} --home {host.outside} call terminal {shlex.quote(arguments)} || true"""
    run = toolpen_after(host, setup, "--home", str(host.outside), "audit", "verify", "--closed")
    assert (host.workspace / "ran").exists() == runs
    assert ("No space left" in run.stdout) != runs
    assert run.returncode == 0, run.stdout


def test_old_logs_are_pruned_by_age_and_size_but_never_a_live_one(host):
    folder = host.home / ".toolpen/audit"

    def plant(name, days, size=1):
        path = write(folder / name, "x" * size)
        os.utime(path, (time.time() - days * 86400,) * 2)
        return path

    def start(settings):
        write(host.home / ".toolpen/config.yaml", f"toolpen:\n  {settings}\n")
        plant(".pruned", days=1)
        host.call("todo")

    host.session()
    live = logs(host)[0]
    os.utime(live, (0, 0))
    old, middle, recent = (
        plant(f"2020010{day}T000000.000000Z-1.jsonl", days, size=600_000)
        for day, days in [(1, 91), (2, 20), (3, 10)]
    )
    foreign = plant("kept-for-review.jsonl", days=999)
    draft = plant("20200101T000000.000000Z-2.draft", days=91)
    start("audit_keep_days: 0")
    assert old.exists()
    start("")
    assert [it.exists() for it in (draft, old, middle, recent)] == [False, False, True, True]
    start("audit_keep_mb: 1")
    assert [it.exists() for it in (middle, recent)] == [False, True]
    start("audit_keep_days: 5")
    assert [it.exists() for it in (recent, live, foreign)] == [False, True, True]


def test_the_log_names_the_user_and_the_host_and_what_it_cannot_have_seen(host):
    host.sh("true")
    [start] = host.audit("start")
    assert (start["uid"], start["host"]) == (os.geteuid(), os.uname().nodename)
    assert start["user"] == pwd.getpwuid(os.geteuid()).pw_name
    shown = host.toolpen("audit", "show").stdout
    assert f"host {start['host']}" in shown and "The files that commands opened" in shown
    assert "the host's own network" not in shown
    host.sh("true", "--backend", "local")
    unseen = json.loads(host.toolpen("audit", "show", "--json").stdout)["unseen"]
    assert any("the host's own network" in it for it in unseen)
