"""Each file that the release stored still opens, whole."""

import base64
import json
import os
import stat
import time

import pytest
from harness import write
from undoing import snapshot

from .files import STORED, digest, moved_log, stored


def printed(host, *words):
    return json.loads(host.toolpen("--json", *words).stdout)


@pytest.fixture
def state(host):
    """Lays out that user's home, and returns the profile's folder for their workspace."""
    host.workspace = host.home / "shop"
    for folder in ("shop/src", "datasets", "scratch"):
        (host.home / folder).mkdir(parents=True)
    return host.home / ".toolpen/workspaces" / digest(host.workspace)


@pytest.fixture
def policy(host, state):
    return write(host.home / ".toolpen/policy.toml", stored(host, "policy.toml"))


def test_a_policy_keeps_every_key(host, policy):
    shown = printed(host, "policy", "show", policy)
    rules = {it["kind"]: it["text"] for it in shown["rules"] if it["file"] == str(policy)}
    assert rules == {
        "read": "~/datasets",
        "write": "$HOME/scratch",
        "protect": "deploy",
        "deny": "**/*.{sqlite,db}",
        "cache": "~/.build-cache",
        "except": "$WORKSPACE/**/.env.test",
        "unprotect": ".git/config",
    }
    settings = {}
    for setting in (it for it in shown["settings"] if it["file"] == str(policy)):
        settings.setdefault(setting["name"], []).append(setting["value"])
    assert settings == {
        "network.mode": ["allowlist"],
        "network.allow": ["example.com", "*.example.org:443", "10.1.0.0/16"],
        "network.host_ports": ["5432"],
        "network.publish": ["3000"],
        "env.pass": ["RUST_LOG", "SHOP_*"],
        "env.set": ["CI"],
        "tools.deny": ["todo"],
        "limits.memory": ["4GiB"],
        "limits.processes": ["512"],
        "limits.storage": ["2GiB"],
        "sandbox.optional": ["private-proc", "signals"],
    }
    assert "workspace.toml" in shown["files"]
    tested = printed(host, "policy", "test", policy)
    assert (tested["passed"], tested["failed"]) == (3, 0)
    findings = printed(host, "policy", "check", policy)["findings"]
    accepted = {it["id"]: it["accepted"] for it in findings if it["accepted"]}
    assert accepted == {"blocklist-lifted": "It holds made-up values."}


def test_a_profile_keeps_every_key(host, policy, net):
    write(policy.with_name("config.yaml"), stored(host, "config.yaml"))
    status = printed(host, "status")
    expected = {
        "backend": "sandbox",
        "policy": str(policy),
        "cwd": str(host.workspace / "src"),
        "workspace": str(host.workspace),
        "timeout": 77,
        "code_timeout": 66,
        "context_length": 64000,
    }
    assert {key: status[key]["value"] for key in expected} == expected
    assert all("config.yaml" in status[key]["source"] for key in expected)
    assert printed(host, "context")["max_chars"] == 5000

    logs = policy.with_name("audit")
    old = write(logs / "20200103T000000.000000Z-1.jsonl")
    os.utime(old, (0, time.time() - 4 * 86400))
    large = write(logs / "20200101T000000.000000Z-1.jsonl", "x" * (2 << 20))
    os.utime(large, (0, time.time() - 5 * 3600))
    kept = write(logs / "20200102T000000.000000Z-1.jsonl")
    pen = host.session()
    assert [it.exists() for it in (old, large, kept)] == [False, False, True]

    host.write("src/short", "a\n" * 20)
    host.write("src/long", ("b" * 100 + "\n") * 7)
    assert pen.call("read_file", path="short")["next_offset"] == 8
    page = pen.call("read_file", path="long")
    assert "b" * 31 not in page["content"] and 1 < page["next_offset"] < 7
    assert len(pen.terminal("seq 1000")["output"]) < 1500
    assert pen.terminal("echo $CI")["output"] == "1"
    code = "import os, hermes_tools\nprint(os.getcwd())\n" + "hermes_tools.terminal(':')\n" * 3
    script = pen.call("execute_code", code=code)
    assert script["tool_calls_made"] == 2 and str(host.workspace) not in script["output"]


@pytest.mark.parametrize("name", ["audit.jsonl", "audit-script.jsonl"])
def test_an_audit_log_verifies_and_shows_every_call(host, name):
    records = [json.loads(line) for line in (STORED / name).read_text().splitlines()]
    verdict = printed(host, "audit", "verify", "--closed", STORED / name)
    assert verdict["status"] == "closed"
    assert (verdict["records"], verdict["head"]) == (len(records), records[-1]["hash"])
    events = json.dumps(printed(host, "audit", "show", STORED / name)["events"])
    for record in records[1:-1]:
        for key in record.keys() - {"seq", "time", "hash", "type", "call", "connect", "status"}:
            assert json.dumps(record[key]).strip("[]") in events, (key, record)
    assert "REFUSED read .env" in host.toolpen("audit", "show", STORED / name).stdout


def test_the_refusals_in_an_audit_log_still_lead_to_suggestions(host, policy):
    host.flags += ["--policy", str(policy)]
    suggested = host.toolpen("policy", "suggest", moved_log(host)).stdout
    assert '"refused.example.net:80"' in suggested and "api/.env" in suggested


def test_a_record_of_masks_hides_a_secret_where_no_scan_looks(host, state):
    host.write("api/CACHEDIR.TAG")
    host.write("api/.env", "KEY=made-up\n")
    host.write(".env", "KEY=made-up\n")
    assert host.sh("cat .env api/.env").stdout.count("made-up") == 1
    write(state / "secrets.json", stored(host, "secrets.json"))
    for _ in ("as stored", "as this version has saved it"):
        run = host.sh("cat .env api/.env")
        assert run.returncode == 0 and "made-up" not in run.stdout, run.stderr


def test_a_saved_cache_keeps_changes_removals_and_links(host, state):
    for name in ("pkg/changed", "pkg/removed", "pkg/untouched", "replaced/old"):
        write(host.home / ".build-cache" / name, "host\n")
    state.mkdir(parents=True)
    for entry in map(json.loads, stored(host, "cache.jsonl").splitlines()):
        path = state / entry["path"]
        match entry["mode"][0]:
            case "d":
                path.mkdir(parents=True)
            case "-":
                write(path, entry["text"])
            case "l":
                path.symlink_to(entry["target"])
            case "c":
                # An overlay's mark for a removed file.
                os.mknod(path, stat.S_IFCHR, 0)
        for name, value in entry.get("attributes", {}).items():
            os.setxattr(path, name, value.encode("latin-1"))
    (saved,) = printed(host, "cache", "list")["caches"]
    assert saved["workspace"] == str(host.workspace) and saved["bytes"] > 0
    flags = host.policy('[filesystem]\ncache = ["~/.build-cache"]')
    assert host.sh("cd ~/.build-cache; grep . */*", *flags).stdout.split() == [
        "pkg/changed:host",
        "pkg/changed:agent",
        "pkg/link:host",
        "pkg/link:agent",
        "pkg/untouched:host",
        "replaced/new:agent",
    ]


def test_a_store_of_checkpoints_brings_back_files_and_the_repository(host, state):
    """Its session removed the files, then the repository. Its third call was undone."""
    store = host.home / ".toolpen/undo/v1" / state.name
    write(store / "workspace", str(host.workspace))
    for entry in map(json.loads, stored(host, "checkpoints.jsonl").splitlines()):
        write(store / entry["path"], base64.b64decode(entry["base64"]))
    (host.workspace / ".git").mkdir()

    assert printed(host, "redo")["conflicts"] == []
    assert (host.workspace / "new.txt").read_text() == "agent\n"
    assert printed(host, "undo")["conflicts"] == []
    assert snapshot(host.workspace, without=[".git", "src"]) == {
        "empty": ("drwxr-x---", None),
        "lib": ("drwxr-xr-x", None),
        **{f"lib/{number}.py": ("-rw-r--r--", b"pass\n") for number in range(70)},
        "link": ("lrwxrwxrwx", "main.py"),
        "main.py": ("-rw-r--r--", b"print('not committed')\n"),
        "run.sh": ("-rwxr-xr-x", b"#!/bin/sh\n"),
    }
    assert host.git("fsck", "--strict") == ""
    assert host.git("show", "main:main.py") == "print('committed')\n"
