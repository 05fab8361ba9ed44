"""The floor binds whatever the policy and flags say, and `--policy-hash` pins the policy."""

import json

import pytest
from harness import write
from mounts import toolpen_after
from netns import PUBLIC

LIFTING = '[filesystem]\nexcept = ["vault", "vault/a"]\nunprotect = ["ci", "ci/a"]'


def floor(host, body, encoding="utf-8"):
    path = write(host.root / "floor.toml", f"version = 1\r\n{body}\n".encode(encoding))
    host.env["TOOLPEN_FLOOR"] = str(path)
    return path


def ask(host, *words):
    return json.loads(host.toolpen(*words, "--json").stdout)


def test_no_lift_reaches_a_floors_deny_or_protect(host):
    host.write("vault/a", "made-up")
    host.write("ci/a", "kept")
    host.flags += host.policy(LIFTING)
    script = "cat vault/a; echo changed > ci/a"
    path = floor(host, '[filesystem]\ndeny = ["vault"]\nprotect = ["ci"]', "utf-16")
    pen = host.session()
    ran = pen.terminal(script)
    read, written = (
        pen.call("read_file", path="vault/a"),
        pen.call("write_file", path="ci/a", content=""),
    )
    assert "made-up" not in ran["output"] + host.sh(script).stdout
    assert (host.workspace / "ci/a").read_text() == "kept"
    assert len(ran["blocked"]) == 2
    for denial in [read["denied"], written["denied"], *ran["blocked"]]:
        assert denial["rule"].startswith("the floor's ") and str(path) in denial["rule"]
        assert denial["remedy"].startswith("no policy, flag or grant can allow it")
    del host.env["TOOLPEN_FLOOR"]
    assert host.sh(script).stdout == "made-up"
    assert (host.workspace / "ci/a").read_text() == "changed\n"


def test_a_floor_hides_a_secret_that_git_tracks_and_guards_its_own_file(host):
    host.write(".env", "KEY=made-up\n")
    path = host.write("floor.toml", 'version = 1\n[filesystem]\ndeny = ["**/.env"]\n')
    host.commit_all()
    script = "cat .env; echo >> floor.toml && echo written"
    assert host.sh(script).stdout == "KEY=made-up\nwritten\n"
    host.env["TOOLPEN_FLOOR"] = path.name
    assert host.sh(script).stdout == ""


@pytest.mark.parametrize("mode", ['"allowlist"\nallow = ["*"]', '"host"'])
def test_a_floor_bounds_the_hosts(host, net, mode):
    net.serve("web", PUBLIC, 80)
    host.flags += host.policy(f"[network]\nmode = {mode}")
    floor(host, '[network]\nallow = ["files.example.com"]')
    pen = host.session()
    assert "page of" in pen.terminal("curl -sS -m 30 http://files.example.com")["output"]
    refused = pen.terminal("curl -sS -m 30 http://a.b.example.org")
    assert "page of" not in refused["output"]
    assert refused["blocked"][0]["rule"].startswith("the floor's network.allow")
    assert "add `" not in refused["blocked"][0]["remedy"]
    pen.close()
    floor(host, '[network]\nallow = ["*.example.org"]')
    assert "page of" in host.sh("curl -sS -m 30 http://a.b.example.org").stdout


def test_status_names_the_floor_and_all_that_it_lowers(host):
    assert ask(host, "status")["floor"]["value"] is None
    host.flags += host.policy('[network]\nmode = "host"\n[limits]\nprocesses = 900')
    path = floor(host, '[network]\nmode = "none"\n[limits]\nprocesses = 100')
    status = ask(host, "status")
    assert status["floor"]["source"] == str(path) and len(status["floor"]["value"]) == 64
    assert ["lowers" in note for note in status["notes"]] == [True, True]
    assert host.sh("true").returncode == 0
    [start] = host.audit("start")
    assert (start["floor"]["hash"], start["network"]) == (status["floor"]["value"], "none")
    assert status["floor"]["value"] in host.toolpen("audit", "show").stdout


def test_local_needs_the_floors_leave(host):
    floor(host, "")
    for words, status in [(["run", "--", "true"], 125), (["call", "todo", "{}"], 2)]:
        run = host.toolpen("--backend", "local", *words)
        assert run.returncode == status and "the floor's sandbox.local = false" in run.stderr
    floor(host, "[sandbox]\nlocal = true")
    assert host.sh("true", "--backend", "local").returncode == 0


def test_a_required_guarantee_cannot_be_made_optional(host):
    host.become("masked-proc")
    assert host.sh("true").returncode == 0
    floor(host, '[sandbox]\nrequired = ["private-proc"]')
    run = host.sh("true")
    assert run.returncode == 125 and "the floor requires `private-proc`" in run.stderr
    assert "optional = " not in run.stderr


@pytest.mark.parametrize(
    "body",
    [
        '[filesystem]\nexcept = [".env"]',
        '[network]\nmode = "none"\nallow = ["example.com"]',
        '[sandbox]\nlocal = true\nrequired = ["files"]',
        "[sandbox",
        None,
    ],
)
def test_a_broken_floor_stops_the_start(host, body):
    path = floor(host, body)
    if body is None:
        path.unlink()
    run = host.sh("touch ran")
    assert run.returncode == 125 and str(path) in run.stderr and "floor" in run.stderr
    assert not (host.workspace / "ran").exists()


def on_a_machine(host, then, *words):
    """Runs toolpen where /etc is the test's own, and holds a floor that denies `vault`."""
    text = write(host.root / "system.toml", 'version = 1\n[filesystem]\ndeny = ["vault"]\n')
    setup = "mount -t tmpfs -o mode=755 none /etc; umask 022; mkdir /etc/toolpen\n"
    return toolpen_after(host, f"{setup}cat {text} > /etc/toolpen/floor.toml\n{then}", *words)


def test_the_systems_floor_binds_and_a_further_one_only_adds(host):
    for name in ("vault", "other", "free"):
        host.write(name, f"{name} ")
    floor(host, '[filesystem]\ndeny = ["other"]')
    words = ["run", "--", "cat", "vault", "other", "free"]
    assert on_a_machine(host, "", *words).stdout == "free "
    assert on_a_machine(host, "rm /etc/toolpen/floor.toml", *words).stdout == "vault free "


@pytest.mark.parametrize(
    ("then", "why"),
    [
        ("chmod g+w /etc/toolpen/floor.toml", "others than root"),
        ("chmod o+w /etc/toolpen", "others than root"),
        ("ln -sf $PWD/../system.toml /etc/toolpen/floor.toml", "others than root"),
        ("ln -sf gone /etc/toolpen/floor.toml", "cannot read the floor"),
        ("echo junk >> /etc/toolpen/floor.toml", "the floor is broken"),
    ],
)
def test_a_system_floor_that_cannot_be_trusted_stops_the_start(host, then, why):
    run = on_a_machine(host, then, "run", "--", "true")
    assert run.returncode == 125 and why in run.stderr, run.stderr


def test_a_pinned_hash_refuses_any_other_policy(host):
    host.policy("", name="parent.toml")
    host.flags += host.policy("", extends="parent.toml")
    pin = ["--policy-hash", ask(host, "policy", "show")["hash"].upper()]
    assert host.sh("true", *pin).returncode == 0
    assert "64 hex digits" in host.sh("true", "--policy-hash", "").stderr
    host.policy('[filesystem]\nread = ["/srv"]', name="parent.toml")
    run = host.sh("touch ran", *pin)
    assert run.returncode == 125 and ask(host, "policy", "show")["hash"] in run.stderr
    assert [host.toolpen(*pin, *it).returncode for it in (["mcp"], ["call", "todo", "{}"])] == [
        2,
        2,
    ]
    assert not (host.workspace / "ran").exists()


def test_a_floors_deny_stops_reveal(host):
    host.write(".env", "PORT=8123\nKEY=made-up\n")
    host.flags += host.policy('[filesystem]\nreveal = ["PORT"]')
    assert "8123" in host.sh("cat .env").stdout
    assert "filesystem.reveal" in host.toolpen("policy", "report").stdout
    floor(host, '[filesystem]\ndeny = ["**/.env"]')
    assert host.sh("cat .env").stdout == ""
