"""`toolpen doctor`, and what a start says of the guarantees that a host does not give."""

import json
import os
import re

import pytest
from hosts import WITHOUT_NAMESPACES, landlock_abi

NEED_NAMESPACES = {"private-root", "private-proc"}
NEED_A_BROKER = {"secret-masks", "protected-paths", "private-storage", "loopback"}
LOST = {
    "full": set(),
    "ubuntu": NEED_NAMESPACES,
    "docker": NEED_NAMESPACES,
    "landlock-only": NEED_NAMESPACES | NEED_A_BROKER,
    "masked-proc": {"private-proc"},
    "no-landlock": {"signals"},
}
SCOPES = 6


def doctor(host):
    run = host.toolpen("doctor", "--json", cwd=host.home)
    report = json.loads(run.stdout)
    assert run.returncode == (0 if report["sandbox"] else 1)
    assert len(report["guarantees"]) == 12
    assert all(bool(row["met_by"]) != bool(row["missing"]) for row in report["guarantees"])
    return report, {row["name"]: row["missing"] for row in report["guarantees"] if row["missing"]}


def named_in(text, report):
    return {row["name"] for row in report["guarantees"] if f" {row['name']} (" in text}


def test_doctor_and_run_name_the_same_missing_guarantees(host, any_kind):
    kind = any_kind
    report, missing = doctor(host)
    assert set(missing) == LOST[kind] | ({"signals"} if landlock_abi() < SCOPES else set())
    assert report["landlock_abi"] == (None if kind == "no-landlock" else landlock_abi())
    run = host.toolpen("run", "touch", "mark")
    assert run.returncode == 0 and (host.workspace / "mark").exists()
    assert named_in(run.stderr, report) == set(missing)
    table = host.toolpen("doctor").stdout
    for name, gap in missing.items():
        assert re.search(rf"{name} +missing +{re.escape(gap['leaves_open'])}", table)
        # With a broker, what is missing changes no work, so a start only points to `doctor`.
        for text in [table] if kind in WITHOUT_NAMESPACES else [table, run.stderr]:
            assert gap["cause"] in text and gap["remedy"] in text


@pytest.mark.parametrize(
    ("lesser", "step"),
    [("ubuntu", "mount, pid"), ("docker", "user namespace"), ("masked-proc", "private /proc")],
)
def test_doctor_names_the_step_that_failed(host, lesser, step):
    assert step in doctor(host.become(lesser))[1]["private-proc"]["cause"]


@pytest.mark.parametrize(
    ("lesser", "required"),
    [
        ("landlock-only", "secret-masks"),
        ("ubuntu", "private-root"),
        ("masked-proc", "private-proc"),
    ],
)
def test_a_required_guarantee_stops_the_start(host, lesser, required):
    strict = host.policy("[sandbox]\noptional = ['signals']")
    mark = host.workspace / "mark"
    assert host.toolpen(*strict, "run", "touch", "mark").returncode == 0
    mark.unlink()
    host.become(lesser)
    run = host.toolpen(*strict, "run", "touch", "mark")
    assert run.returncode == 125 and required in run.stderr and "--security-opt" in run.stderr
    call = host.toolpen(*strict, "call", "terminal", '{"command": ">mark"}')
    assert call.returncode == 2 and required in call.stderr
    assert not mark.exists()


def test_with_neither_namespaces_nor_landlock_nothing_runs(host):
    host.become("docker").become("no-landlock")
    run = host.toolpen("run", "touch", "mark")
    assert run.returncode == 125 and "files (" in run.stderr and "Linux 6.2" in run.stderr
    assert not (host.workspace / "mark").exists()
    report, missing = doctor(host)
    assert not report["sandbox"] and missing["files"]["needs_linux"] == "6.2"


def test_a_host_that_allows_no_user_namespace_gets_the_lesser_sandbox(host):
    script = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    host.launcher = ["unshare", "--map-root-user", "sh", "-c", script, "sh"]
    report, missing = doctor(host)
    assert report["sandbox"] and set(missing) >= NEED_NAMESPACES


def test_only_the_first_result_names_what_is_missing(host):
    pen = host.become("docker").session()
    warning = pen.call("write_file", path="a", content="1")["_warning"]
    assert all(name in warning for name in NEED_NAMESPACES)
    assert len(warning) < 200
    assert "private-root" not in json.dumps(pen.terminal("true"))


@pytest.mark.parametrize("abi", range(landlock_abi() + 1))
@pytest.mark.parametrize("lesser", ["full", "docker", "landlock-only"])
def test_each_landlock_abi(host, lesser, abi):
    host.become(lesser).env["TOOLPEN_LANDLOCK_ABI"] = str(abi)
    report, missing = doctor(host)
    assert report["landlock_abi"] == (abi or None)
    assert ("signals" in missing) == (abi < SCOPES)
    assert abi >= SCOPES or missing["signals"]["needs_linux"] == "6.12"
    kept = host.outside / "kept"
    kept.write_text("kept")
    # `ln` has no fall-back to copying, as `mv` has.
    run = host.sh(f"mkdir a b; touch a/x; ln a/x b/x; cat {kept}; truncate -s0 {kept}")
    assert run.stdout == "" and kept.read_text() == "kept"
    starts = abi >= {"full": 0, "docker": 2, "landlock-only": 3}[lesser]
    assert report["sandbox"] == (host.workspace / "b/x").exists() == starts
    assert starts or (run.returncode == 125 and "files" in missing)


def test_the_cap_only_lowers_and_must_be_a_number(host):
    host.env["TOOLPEN_LANDLOCK_ABI"] = "999"
    assert doctor(host)[0]["landlock_abi"] == landlock_abi()
    host.env["TOOLPEN_LANDLOCK_ABI"] = "new"
    run = host.toolpen("run", "true")
    assert run.returncode == 125 and "TOOLPEN_LANDLOCK_ABI" in run.stderr


def test_landlock_is_found_without_the_list_of_security_modules(host):
    script = 'mount -t tmpfs none /sys/kernel; exec "$@"'
    host.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    report, missing = doctor(host)
    assert report["landlock_abi"] == landlock_abi() and set(missing) <= {"signals"}
    assert host.toolpen("run", "echo", "ok").stdout == "ok\n"


def test_the_hosts_network_needs_landlock_for_abstract_sockets(host):
    host.env["TOOLPEN_LANDLOCK_ABI"] = str(SCOPES - 1)
    shared = "[network]\nmode = 'host'\n"
    run = host.sh("true", *host.policy(shared))
    assert run.returncode == 125 and "abstract sockets" in run.stderr
    run = host.sh(
        "true", *host.policy(shared + "[sandbox]\noptional = ['host-sockets', 'signals']")
    )
    assert run.returncode == 0 and "abstract sockets" in run.stderr


def test_a_grant_that_will_not_mount_never_weakens_the_sandbox(host):
    run = host.sh("touch mark", *host.policy(f"[filesystem]\nwrite = ['{host.outside}/absent']"))
    assert run.returncode == 125 and "lacks" not in run.stderr
    assert not (host.workspace / "mark").exists()


@pytest.mark.parametrize("mode", [0o755, 0o700, 0o777], ids=oct)
def test_root_is_told_why_another_users_workspace_is_closed(host, mechanism, mode):
    host.workspace.chmod(mode)
    is_root = os.geteuid() == 0
    if is_root:
        os.chown(host.workspace, 1000, 1001)
    is_closed, remedy = is_root and mode != 0o777, "docker run --user 1000:1001"
    run = host.sh("touch mark")
    assert (run.returncode != 0) == (remedy in run.stderr) == is_closed
    assert (remedy in host.toolpen("doctor").stdout) == is_closed
