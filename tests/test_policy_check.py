"""`toolpen policy check`: each finding, beside a policy that is clean."""

import json
import re
import socket
import subprocess

import pytest
from harness import REPO, write

FS = "[filesystem]\n"
OPEN = '[network]\nmode = "host"\n'
TOKEN = '[env]\npass = ["GH_TOKEN"]\n'


@pytest.fixture(autouse=True)
def project(host):
    for name in ("deploy/a.toml", "data/a.db", "data/b.db", ".env", ".vscode/tasks.json"):
        host.write(name)
    for name in ("notes/a", "tools/a", ".config/autostart/a", ".kshrc", ".aws/config", ".claude/a"):
        write(host.home / name)
    host.env["PATH"] += f":{host.home}/tools"


def check(host, body="", **options):
    run = host.toolpen(*host.policy(body, **options), "policy", "check", "--json")
    assert run.returncode in (0, 1), run.stderr
    findings = json.loads(run.stdout)["findings"]
    assert run.returncode == any(finding["accepted"] is None for finding in findings)
    return findings


def ids(host, body="", **options):
    return {finding["id"] for finding in check(host, body, **options)}


@pytest.mark.parametrize("name", ["workspace", "read-only"])
def test_shipped_policies_pass(host, name):
    host.write(".gitignore", ".env\n")
    host.write(".env.example")
    host.commit_all()
    run = host.toolpen("policy", "check", name)
    assert (run.returncode, run.stdout) == (0, f"{name}: no findings\n")


DB = 'deny = ["**/*.db"]\n'
RULES = [
    ("writes-what-host-runs", 'write = ["~/tools"]', 'read = ["~/tools"]'),
    ("writes-what-host-runs", 'write = ["~/.kshrc"]', 'write = ["~/notes"]'),
    ("writes-what-host-runs", 'write = ["~/.config/autostart/a"]', 'write = ["~/notes/a"]'),
    ("writes-what-host-runs", 'write = ["~/.claude"]', 'read = ["~/.claude"]'),
    ("shipped-protect-lifted", 'unprotect = [".vscode/tasks.json"]', ""),
    ("blocklist-lifted", 'except = [".env"]', DB + 'except = ["data/a.db"]'),
    ("blocklist-lifted", 'except = ["**/.e*"]', DB + 'except = ["**/a.*b"]'),
    ("blocklist-lifted", 'except = ["~/.aws/config"]', ""),
    ("wide-except", DB + 'except = ["data"]', DB + 'except = ["data/a.db"]'),
    ("whole-home", 'read = ["~"]', 'read = ["~/notes"]'),
    ("device", 'read = ["/dev/zero"]', ""),
    ("missing-path", 'protect = ["deplyo"]', 'protect = ["deploy"]'),
    ("unmatched-glob", 'deny = ["*.db"]', DB),
    ("lifts-nothing", 'except = ["data/a.db"]', DB + 'except = ["data/a.db"]'),
    ("shadowed-rule", 'read = ["~/.aws/config"]', 'read = ["~/notes"]'),
    ("shadowed-rule", 'read = ["~/notes", "~/notes/a"]', 'read = ["~/notes/a"]'),
    ("shadowed-rule", 'read = ["deploy"]', 'protect = ["deploy"]'),
    ("shadowed-rule", DB + 'except = ["**/*.db"]', DB),
]
SETTINGS = [
    ("secret-variable", TOKEN, '[env]\npass = ["TOKENIZERS_PARALLELISM"]'),
    ("secret-variable", '[env]\npass = ["*KEN"]', '[env]\npass = ["MY_APP_*"]'),
    ("variable-chooses-code", '[env]\nset.BASH_ENV = "a"', '[env]\nset.APP_ENV = "a"'),
    ("variable-chooses-code", '[env]\npass = ["PIP_*"]', '[env]\npass = ["PIP_QUIET"]'),
    ("host-network", OPEN, '[network]\nmode = "allowlist"'),
    ("secret-variable", '[env]\npass = ["AWS_*"]', '[env]\npass = ["AWS_REGION"]'),
    ("optional-guarantee", '[sandbox]\noptional = ["files"]', '[sandbox]\noptional = ["signals"]'),
    ("unknown-acceptance", '[[accept]]\nfinding = "sockt"\nreason = "x"', ""),
    ("unused-acceptance", '[[accept]]\nfinding = "socket"\nreason = "x"', ""),
]


@pytest.mark.parametrize(
    ("expected", "risky", "clean"), [(id, FS + a, FS + b) for id, a, b in RULES] + SETTINGS
)
def test_a_finding_and_its_control(host, expected, risky, clean):
    assert ids(host, risky) == {expected}
    assert ids(host, clean) == set()


def test_a_misspelt_path_gets_its_place_and_the_nearest_name(host):
    [finding] = check(host, FS + 'protect = ["$WORKSPACE/deplyo"]')
    assert (finding["file"], finding["line"]) == (str(host.root / "policy.toml"), 4)
    assert str(host.workspace / "deploy") in finding["fix"]


def test_a_writable_workspace_needs_the_git_protects(host):
    body = FS + 'write = ["$WORKSPACE"]\n'
    assert ids(host, body, extends="read-only") == {"git-unprotected"}
    body += 'protect = ["**/.git/hooks", "**/.git/config"]'
    assert ids(host, body, extends="read-only") == set()


def test_a_socket(host):
    body = FS + f'read = ["{host.outside}/s"]'
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(host.outside / "s"))
        assert ids(host, body) == {"socket"}
    (host.outside / "s").unlink()
    write(host.outside / "s")
    assert ids(host, body) == set()


@pytest.mark.parametrize("secret", [TOKEN, FS + 'read = ["~"]', FS + 'except = [".env"]'])
def test_an_open_network_counts_only_with_secrets(host, secret):
    assert ids(host, OPEN + secret) - ids(host, secret) == {"host-network", "network-with-secrets"}


@pytest.mark.parametrize("form", [[], ["--json"], ["--sarif"]])
def test_a_value_is_never_printed(host, form):
    flags = host.policy('[env]\nset = { DB_PASSWORD = "made-up", CI = "1" }')
    run = host.toolpen(*flags, "policy", "check", *form)
    assert run.returncode == 1
    assert "DB_PASSWORD" in run.stdout
    assert "made-up" not in run.stdout + run.stderr


@pytest.mark.parametrize("packed", [False, True])
def test_a_denied_file_that_only_history_holds(host, packed):
    assert ids(host) == set()
    host.commit_all()
    (host.workspace / ".env").unlink()
    host.commit_all()
    if packed:
        host.git("gc", "-q")
    [finding] = check(host)
    assert finding["id"] == "denied-in-git"
    assert '".env"' in finding["message"]
    assert ids(host, FS + 'deny = [".git"]') == set()


def test_a_secret_far_back_in_history_counts_with_an_open_network(host):
    host.git("init", "-q")
    commit = "commit refs/heads/main\ncommitter T <t@example.com> 1 +0000\ndata 0\n"
    stream = commit + "M 644 inline old/.env\ndata 0\n" + commit + "D old\n"
    stream += "".join(f"{commit}M 644 inline f{n % 9}\ndata 4\n{n:04}\n" for n in range(600))
    importer = ["git", "fast-import", "--quiet"]
    subprocess.run(importer, input=stream, text=True, cwd=host.workspace, env=host.env, check=True)
    assert ids(host, OPEN) == {"denied-in-git", "host-network", "network-with-secrets"}


@pytest.mark.parametrize("mark", ["pyvenv.cfg", "CACHEDIR.TAG"])
def test_a_glob_that_matches_only_where_the_scan_does_not_look(host, mark):
    assert ids(host, FS + DB) == set()
    host.write(f"data/{mark}")
    assert ids(host, FS + DB) == {"unmatched-glob"}
    assert ids(host, FS + 'deny = ["data/*.db"]') == set()


@pytest.mark.parametrize(
    "glob",
    ["**/" * 30 + "x", "*a" * 500, "{a,b}" * 16, "{" * 16 + "a" + "}" * 16, "[[]" * 300, "[]]]["],
    ids=lambda glob: glob[:6],
)
def test_a_pathological_glob_gets_an_answer(host, glob):
    host.write("a" * 255)
    run = host.toolpen(
        *host.policy(FS + f'deny = ["{glob}"]\nexcept = ["**/{glob}"]'), "policy", "check"
    )
    assert run.returncode in (1, 2)
    assert re.search(r"policy.toml:[45]: ", run.stdout + run.stderr)


def test_a_policy_near_the_size_limit_is_checked(host):
    """Comparing each lift with each deny would run past the harness's deadline."""
    denies, lifts = (json.dumps([f"{name}{n}" for n in range(45_000)]) for name in "ab")
    found = check(host, FS + f"deny = {denies}\nexcept = {lifts}")
    assert sum(finding["id"] == "lifts-nothing" for finding in found) == 45_000


def test_a_reason_is_shown_as_written_and_stays_text(host):
    accept = '[[accept]]\nfinding = "secret-variable"\nreason = "cafe\u0301 \\u001b[2J"'
    run = host.toolpen("policy", "check", *host.policy(TOKEN + accept))
    assert "accepted: cafe\u0301 \\u{1b}[2J" in run.stdout


def test_a_staged_file_and_a_broken_index(host):
    host.git("init", "-q")
    assert ids(host, FS + DB) == set()
    host.git("add", "data")
    assert ids(host, FS + DB) == {"denied-in-git"}
    host.write(".git/index", "x" * 100)
    assert ids(host) == {"git-unread"}


def test_a_profile_on_local(host):
    assert ids(host) == set()
    profile = write(host.home / ".toolpen/config.yaml", "terminal:\n  backend: local\n")
    [finding] = check(host)
    assert (finding["id"], finding["file"], finding["line"]) == ("local-backend", str(profile), 2)


def test_an_acceptance_covers_only_its_rule(host):
    accept = '[[accept]]\nfinding = "secret-variable"\nrule = "GH_TOKEN"\nreason = "read-only"'
    assert [it["accepted"] for it in check(host, TOKEN + accept)] == ["read-only"]
    both = '[env]\npass = ["GH_TOKEN", "HF_TOKEN"]\n'
    assert [it["accepted"] for it in check(host, both + accept)] == ["read-only", None]


def test_sarif(host):
    accept = '[[accept]]\nfinding = "secret-variable"\nreason = "read-only"'
    flags = host.policy(TOKEN + accept, name="workspace/my policy.toml")
    log = json.loads(host.toolpen(*flags, "policy", "check", "--sarif").stdout)
    [result] = log["runs"][0]["results"]
    assert (log["version"], result["level"]) == ("2.1.0", "error")
    assert result["suppressions"][0]["justification"] == "read-only"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20policy.toml"},
        "region": {"startLine": 4, "startColumn": 9, "endColumn": 19},
    }
    page = (REPO / "docs/review.md").read_text()
    documented = re.findall(r"^\| `([a-z-]+)` \| (?:high|medium|low) \|", page, re.M)
    assert documented == [rule["id"] for rule in log["runs"][0]["tool"]["driver"]["rules"]]


def test_a_policy_that_cannot_start(host):
    run = host.toolpen("policy", "check", write(host.root / "bare.toml", "version = 1"))
    assert run.returncode == 1 and "[no-programs]" in run.stdout and "extends" in run.stdout


def test_a_flag_is_no_file_in_sarif(host):
    log = json.loads(host.toolpen("--backend", "local", "policy", "check", "--sarif").stdout)
    [result] = log["runs"][0]["results"]
    assert result["locations"] == [{"logicalLocations": [{"name": "--backend"}]}]


def test_among_many_globs_each_lift_finds_its_deny(host):
    denies = [f"**/d{n}/*.x{n}" for n in range(300)]
    lifts = {"**/d7/a.x7": True, "**/d8/*8": True, "**/d9": True, "**/e1/*.y1": False}
    host.write("e1/a.y1")
    found = check(host, FS + f"deny = {json.dumps(denies)}\nexcept = {json.dumps(list(lifts))}")
    idle = [finding["rule"] for finding in found if finding["id"] == "lifts-nothing"]
    assert idle == [lift for lift, meets in lifts.items() if not meets]


def test_a_lift_names_the_rule_that_it_really_lifts(host):
    host.write(".github/workflows/ci.yml")
    host.policy(FS + 'protect = [".github/workflows"]\n' + DB, name="parent.toml")
    [finding] = check(host, FS + 'unprotect = [".github"]', extends="parent.toml")
    assert finding["id"] == "parent-rule-lifted" and ".github/workflows" in finding["message"]
    assert ids(host, FS + 'except = ["data/a.db"]', extends="parent.toml") == {"parent-rule-lifted"}


@pytest.mark.parametrize("folder", ["vendor", "vendor/lib/.git"])
def test_an_unprotect_of_a_folder_lifts_a_shipped_rule_that_matches_in_it(host, folder):
    host.write("vendor/lib/a")
    assert ids(host, FS + 'unprotect = ["vendor"]') == {"lifts-nothing"}
    host.write("vendor/lib/.git/hooks/a")
    assert ids(host, FS + f'unprotect = ["{folder}"]') == {"shipped-protect-lifted"}


@pytest.mark.parametrize(
    ("risky", "clean"),
    [
        (
            '[remote "a"]\nurl = https://me:made-up@example.com/a',
            '[remote "a"]\nurl = ssh://git@example.com:22/a',
        ),
        ('[url "https://ghp_made-up@example.com/"]', '[url "https://me@example.com/"]'),
        ("[http]\n\textraHeader = Authorization: Basic made-up", "[http]\nextraHeader = X-Team: a"),
        ("[github]\r\ntoken = made-up\r\n", "[core]\naskPass = ask"),
        (
            '[credential]\nhelper = "!echo password=made-up"',
            '[credential]\nhelper = "!echo password=$A"',
        ),
    ],
)
def test_a_token_in_readable_settings_of_git(host, risky, clean):
    host.git("init", "-q")
    host.write(".git/config", clean)
    assert ids(host) == set()
    host.write(".git/config", risky)
    [finding] = check(host)
    assert finding["id"] == "git-credential" and "made-up" not in json.dumps(finding)
    assert ids(host, FS + 'deny = [".git"]') == set()
