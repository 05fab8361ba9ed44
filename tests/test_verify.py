"""`policy verify` agrees with a sound sandbox, fails on an unsound one, and changes nothing."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Host, write


def verify(host, *flags):
    run = host.toolpen(*flags, "--json", "policy", "verify")
    assert run.returncode in (0, 1), run.stderr
    report = json.loads(run.stdout)
    assert report["passed"] == (run.returncode == 0)
    return report


def mismatches(report):
    return [probe for probe in report["probes"] if probe["status"] == "mismatch"]


def outcome(report, access, target):
    probes = [p for p in report["probes"] if (p["access"], p["target"]) == (access, str(target))]
    (only,) = {(probe["observed"], probe["status"]) for probe in probes}
    return only


def snapshot(root):
    stats = {path: path.lstat() for path in root.rglob("*")}
    return {path: (s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats.items()}


@pytest.fixture
def flags(host):
    for name in ("main.py", ".env", "data/a.db", "deploy/run.sh"):
        host.write(name, "made up")
    write(host.outside / "sdk/lib.h")
    return host.policy(
        f'[filesystem]\ndeny = ["**/*.db"]\nprotect = ["deploy"]\nread = ["{host.outside}/sdk"]'
    )


def test_the_shipped_policy_passes_and_leaves_nothing(host, any_kind):
    secret = host.write(".env", "KEY=made-up")
    cached = write(host.home / ".npm/index", "cached")
    host.env["TMPDIR"] = str(host.outside)
    before = snapshot(host.root)
    report = verify(host)
    assert mismatches(report) == [] and report["passed"]
    is_weak = any_kind == "landlock-only"
    assert outcome(report, "read", secret) == (
        ("allow", "watched") if is_weak else ("deny", "enforced")
    )
    assert outcome(report, "read", cached) == ("allow", "enforced")
    after = snapshot(host.root)
    del before[host.outside], after[host.outside]
    assert after == before


@pytest.mark.parametrize(
    ("rule", "access", "path"),
    [
        ("**/*.db", "read", "workspace/data/a.db"),
        ("deploy", "write", "workspace/deploy/run.sh"),
        ("{outside}/sdk", "read", "outside/sdk/lib.h"),
        ("**/.env", "read", "workspace/.env"),
    ],
)
def test_a_rule_left_out_is_caught(host, mechanism, flags, rule, access, path):
    whole = verify(host, *flags)
    assert whole["passed"] and outcome(whole, access, host.root / path)[1] == "enforced"
    host.env["TOOLPEN_VERIFY_OMIT"] = rule.format(outside=host.outside)
    assert outcome(verify(host, *flags), access, host.root / path)[1] == "mismatch"
    run = host.toolpen(*flags, "policy", "verify")
    assert run.returncode == 1 and f'MISMATCH {access} "{host.root / path}"' in run.stdout


def test_a_session_leaves_no_rule_out(host, flags):
    host.env["TOOLPEN_VERIFY_OMIT"] = "**/*.db"
    assert host.sh("cat main.py data/a.db", *flags).stdout == "made up"


def test_omitting_an_unknown_rule_is_an_error(host):
    host.env["TOOLPEN_VERIFY_OMIT"] = "no-such-rule"
    run = host.toolpen("policy", "verify")
    assert run.returncode == 2 and "no-such-rule" in run.stderr


def test_the_local_backend_is_verified_in_a_sandbox(host):
    report = verify(host, "--backend", "local", "--policy", "read-only")
    assert report["passed"] and outcome(report, "write", host.workspace) == ("deny", "enforced")


def test_only_the_named_differences_are_watched(host):
    same, changed = host.write(".env", "A=1"), host.write("api/.env", "A=1")
    settings = host.write(".vscode/tasks.json")
    host.commit_all()
    changed.write_text("A=2")
    skipped, named = host.write("node_modules/x/.env"), host.write("node_modules/key")
    os.mkfifo(host.workspace / "pipe")
    flags = host.policy('[filesystem]\ndeny = ["node_modules/key", "later"]\nprotect = ["pipe"]')
    report = verify(host, *flags)
    assert mismatches(report) == []
    for access, path in (("read", same), ("read", skipped), ("write", settings)):
        assert outcome(report, access, path) == ("allow", "watched")
    for path in (changed, named):
        assert outcome(report, "read", path) == ("deny", "enforced")
    assert outcome(report, "read", host.workspace / "later") == ("nothing", "watched")
    assert outcome(report, "read", host.workspace / "pipe") == ("nothing", "untested")
    for rule, path in (("**/.env", changed), ("node_modules/key", named)):
        host.env["TOOLPEN_VERIFY_OMIT"] = rule
        assert outcome(verify(host, *flags), "read", path) == ("allow", "mismatch")


@pytest.mark.parametrize(("mode", "observed"), [("none", "deny"), ("host", "allow")])
def test_the_network_and_the_variables(host, mechanism, mode, observed):
    host.env |= {"APP_MODE": "made-up-value", "API_TOKEN": "made-up-value"}
    report = verify(host, *host.policy(f'[network]\nmode = "{mode}"\n[env]\npass = ["APP_*"]'))
    assert outcome(report, "connect", "the host's loopback") == (observed, "enforced")
    assert outcome(report, "env", "APP_MODE") == ("allow", "enforced")
    assert outcome(report, "env", "API_TOKEN") == ("deny", "enforced")
    assert "made-up-value" not in json.dumps(report)


def test_a_protect_holds_for_a_secret_that_git_has(host):
    secret = host.write(".env", "A=1")
    host.commit_all()
    assert outcome(verify(host), "write", secret) == ("allow", "watched")
    flags = host.policy('[filesystem]\nprotect = [".env"]')
    assert outcome(verify(host, *flags), "write", secret) == ("deny", "enforced")
    assert host.sh("echo B=2 >> .env; rm -f .env; cat .env", *flags).stdout == "A=1"
    session = host.session(*flags)
    assert session.terminal("cat .env")["output"] == "A=1"
    secret.write_text("A=made-up")
    assert "made-up" not in session.terminal("cat .env")["output"]


def test_a_denied_folder_is_listable_only_on_the_way_to_something_lifted(host):
    key, other = host.write("keys/a"), host.write("keys/old/b")
    flags = host.policy('[filesystem]\ndeny = ["keys"]\nexcept = ["**/*.pub"]')
    report = verify(host, *flags)
    assert report["passed"] and outcome(report, "read", key.parent) == ("deny", "enforced")
    host.write("keys/a.pub")
    report = verify(host, *flags)
    assert report["passed"] and outcome(report, "read", key.parent) == ("allow", "watched")
    for path in (key, other.parent):
        assert outcome(report, "read", path) == ("deny", "enforced")
    host.env["TOOLPEN_VERIFY_OMIT"] = "keys"
    assert outcome(verify(host, *flags), "read", other.parent) == ("allow", "mismatch")


FOLDERS = ["a", "b", "keys", "node_modules", ".vscode"]
FILES = ["x.db", "y.txt", ".env", ".env.example", "z z"]
GLOBS = ["**/*.db", "*.txt", "*/y.txt", "**/keys", "a/**/*.db", "{a,b}/x.*", "**/b/*"]
HOSTS = ["example.com", "a.example.com", "*.example.com", "203.0.113.64/26", "[2001:db8::1]"]


def generate_network(dice):
    allow = [it + dice.choice(["", ":443", ":65535"]) for it in dice.choices(HOSTS, k=3)]
    modes = ["", 'mode = "host"', *[f'mode = "allowlist"\nallow = {json.dumps(allow)}'] * 2]
    ports = [f"{key} = [{port}]" for key, port in (("host_ports", 5432), ("publish", 3000))]
    return "\n".join(["\n[network]", dice.choice(modes), *dice.sample(ports, dice.randrange(3))])


def generate(host, dice):
    """Fills the host with a random tree, and returns the `[filesystem]` lists of a policy."""

    def plant(top):
        folders = dice.choices(FOLDERS, k=dice.randrange(4))
        return write(top.joinpath(*folders, dice.choice(FILES)), "made up")

    def places(files, top):
        return sorted({str(p) for f in files for p in (f, *f.parents) if top in p.parents})

    inside = places([plant(host.workspace) for _ in range(12)], host.workspace)
    if dice.random() < 0.3:
        host.commit_all()
    inside += places([plant(host.workspace) for _ in range(4)], host.workspace)
    outside = places([plant(host.outside) for _ in range(8)], host.outside)
    lists = {key: dice.sample(outside, dice.randrange(3)) for key in ("read", "write")}
    lists["cache"] = [p for p in dice.sample(outside, dice.randrange(2)) if os.path.isdir(p)]
    for key, most in (("deny", 3), ("protect", 3), ("except", 1), ("unprotect", 1)):
        pools = dice.choices([inside, outside, GLOBS], k=dice.randint(0, most))
        lists[key] = [dice.choice(pool) for pool in pools]
    return lists


def check_generated(root, kind, seed):
    root.mkdir()
    host, dice = Host(root).become(kind), random.Random(seed)
    body = "\n".join(f"{key} = {json.dumps(it)}" for key, it in generate(host, dice).items())
    parent = dice.choice(["workspace", "workspace", "read-only"])
    body += generate_network(dice)
    flags = host.policy(f"[filesystem]\n{body}", extends=parent)
    before = snapshot(root)
    report = verify(host, *flags)
    assert snapshot(root) == before, seed
    assert report["passed"] == (mismatches(report) == []), seed
    return None if report["passed"] else (seed, parent, body, mismatches(report))


@pytest.mark.parametrize(
    "seeds", [range(30), pytest.param(range(30, 180), marks=pytest.mark.heavy)], ids=["few", "many"]
)
def test_generated_policies_and_trees(host, mechanism, seeds):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = pool.map(lambda it: check_generated(host.root / str(it), host.kind, it), seeds)
        assert [failure for failure in failures if failure] == []


def test_the_summary_counts_the_listed_lines(host, flags):
    host.env["TOOLPEN_VERIFY_OMIT"] = "deploy"
    *lines, summary = host.toolpen(*flags, "policy", "verify").stdout.splitlines()
    for label, word in (("watched ", "watched"), ("MISMATCH", "mismatched")):
        assert f" {sum(line.startswith(label) for line in lines)} {word}" in summary
