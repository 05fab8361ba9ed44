"""`toolpen policy list`, `show`, `explain`, `test` and `schema`, and bad policy files."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from harness import write

try:
    import tomllib
except ImportError:
    import tomli as tomllib

REPOSITORY = Path(__file__).parent.parent


def ask(host, *args, status=0):
    run = host.toolpen("--json", "policy", *args)
    assert run.returncode == status, run.stdout + run.stderr
    return json.loads(run.stdout)


def case(access, target, expect):
    return f'[[test]]\n{access} = "{target}"\nexpect = "{expect}"\n'


def test_list_goes_on_past_a_broken_policy(host):
    write(host.home / ".toolpen/a.toml", "version = ")
    write(host.home / ".toolpen/b.toml", "#:schema s.json\r\n# For\r\n# CI.\r\nversion = 1\r\n")
    listed = {Path(it["name"]).name: it for it in ask(host, "list", status=1)["policies"]}
    assert list(listed) == [
        "read-only",
        "workspace",
        "online",
        "codex",
        "claude-code",
        "a.toml",
        "b.toml",
    ]
    assert "a.toml:1" in listed["a.toml"]["error"]
    assert (listed["b.toml"]["description"], listed["b.toml"]["error"]) == ("For CI.", None)


def test_show_gives_places_and_no_values(host):
    flags = host.policy(
        '[filesystem]\ndeny = ["keys"]\n[env]\nset = { A = "made-up" }\n[limits]\nmemory = "4G"'
    )
    shown = ask(host, "show", *flags)
    rule = {"kind": "deny", "text": "keys", "path": str(host.workspace / "keys"), "author": "user"}
    assert {**rule, "file": flags[1], "line": 4} in shown["rules"]
    own = [
        (it["name"], it["value"], it["line"]) for it in shown["settings"] if it["file"] == flags[1]
    ]
    assert own == [("env.set", "A", 6), ("limits.memory", "4GiB", 8)]
    text = host.toolpen("policy", "show", *flags).stdout
    assert shown["hash"] in text and f"{flags[1]}:4" in text
    assert "made-up" not in text + json.dumps(shown)


def test_explain_names_what_decides_and_what_lost(host):
    write(host.home / "data/a"), write(host.home / "data/private/a")
    host.policy('[filesystem]\nwrite = ["~/data"]', name="base.toml")
    flags = host.policy('[filesystem]\ndeny = ["~/data/private"]', "child.toml", "base.toml")
    assert "base.toml:4" in ask(host, "explain", "read", "~/data/a", *flags)["rule"]
    answer = ask(host, "explain", "read", "~/data/private/a", *flags, status=1)
    denied = host.call("read_file", *flags, path="~/data/private/a")["denied"]
    assert (answer["rule"], answer["remedy"]) == (denied["rule"], denied["remedy"])
    assert [it["text"] for it in answer["overrode"]] == ["~/data"]


def test_explain_names_a_lift(host):
    ask(host, "explain", "read", "$WORKSPACE/.env", status=1)
    answer = ask(host, "explain", "read", ".env", *host.policy('[filesystem]\nexcept = [".env"]'))
    assert [it["text"] for it in answer["overrode"] + answer["lifts"]] == ["**/.env", ".env"]


@pytest.mark.parametrize(
    ("name", "target", "status"),
    [("notes", ".env", 1), (".envrc", "plain", 1), ("notes", "plain", 0)],
)
def test_explain_judges_both_names_of_a_link(host, name, target, status):
    real = host.write(target, "x\n")
    (host.workspace / name).symlink_to(target)
    assert ask(host, "explain", "read", name, status=status)["real_path"] == str(real)
    assert ("denied" in host.call("read_file", path=name)) == bool(status)


@pytest.mark.parametrize(
    ("path", "enforcement"),
    [
        (".git/hooks/pre-commit", "enforced"),
        (".idea/a.xml", "enforced"),
        ("app/.env", "enforced"),
        (".vscode/tasks.json", "watched"),
        (".mcp.json", "watched"),
        ("node_modules/a/.env", "watched"),
        ("venv/lib/.env", "watched"),
    ],
)
def test_enforced_and_watched_match_the_sandbox(host, path, enforcement):
    host.write(".vscode/tasks.json", "{}")
    host.commit_all()
    for name in (
        ".idea/a.xml",
        "app/.env",
        "node_modules/a/.env",
        "venv/lib/.env",
        "venv/pyvenv.cfg",
    ):
        host.write(name, "A=1\n")
    assert ask(host, "explain", "write", path, status=1)["commands"]["enforcement"] == enforcement
    assert (host.sh(f"echo x >> {path}").returncode == 0) == (enforcement == "watched")


def test_explain_connect_follows_the_mode(host):
    assert "allowlist" in ask(host, "explain", "connect", "example.com:443", status=1)["remedy"]
    for target in ("localhost:80", "127.0.0.1", "[::1]:80", "::1"):
        assert "own loopback" in ask(host, "explain", "connect", target)["commands"]["detail"]
    flags = host.policy('[network]\nmode = "host"')
    assert "policy.toml:4" in ask(host, "explain", "connect", "example.com", *flags)["rule"]
    assert host.toolpen("policy", "explain", "connect", "https://example.com/").returncode == 2


@pytest.mark.parametrize("name", ["read-only", "workspace"])
def test_shipped_policies_pass_their_own_cases(host, name):
    text = (REPOSITORY / f"policies/{name}.toml").read_text()
    assert ask(host, "test", name)["passed"] == text.count("[[test]]") > 0


def test_a_parents_case_holds_until_the_child_restates_it(host):
    host.policy(case("write", "a", "allow"), name="base.toml")
    body = '[filesystem]\nprotect = ["a", "src"]\n'
    run = host.toolpen("policy", "test", *host.policy(body, extends="base.toml"))
    assert run.returncode == 1
    assert "base.toml:4: write" in run.stdout and "0 passed, 1 failed" in run.stdout
    flags = host.policy(body + case("write", "a", "deny"), extends="base.toml")
    assert ask(host, "test", *flags)["passed"] == 1


def test_the_schema_is_current_and_fits_real_policies(host):
    schema = ask(host, "schema")
    committed = json.loads((REPOSITORY / "policies/schema.json").read_text())
    assert schema == committed, "run: toolpen policy schema > policies/schema.json"
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    example = re.search(r"```toml\n(.*?)```", (REPOSITORY / "docs/policies.md").read_text(), re.S)[
        1
    ]
    shipped = [
        (REPOSITORY / f"policies/{it}.toml").read_text() for it in ("read-only", "workspace")
    ]
    for text in (example, *shipped):
        validator.validate(tomllib.loads(text))
    for bad in ("[filesystem]\nreed = []", '[tools]\ndeny = ["x"]', '[[test]]\nexpect = "deny"'):
        assert not validator.is_valid(tomllib.loads(f"version = 1\n{bad}"))


BAD = {
    "deep arrays": "[filesystem]\nread = " + "[" * 200_000 + "]" * 200_000,
    "deep tables": "[env]\nset = " + "{a=" * 100_000 + "1" + "}" * 100_000,
    "deep keys": "[env]\n" + "a." * 200_000 + "a = 1",
    "deep header": "\n[" + "a." * 200_000 + "a]",
    "nested braces": '[filesystem]\ndeny = ["' + "{a," * 250 + "b" + "}" * 250 + '"]',
    "nested braces in a variable": '[env]\npass = ["' + "{a," * 50_000 + "}" * 50_000 + '"]',
    "long variable glob": '[env]\npass = ["' + "?" * 500_000 + '"]',
    "open class": '[filesystem]\ndeny = ["a[b"]',
    "unknown variable in a case": case("read", "$WORKSPCE/a", "deny"),
    "URL in a case": case("connect", "https://example.com/", "deny"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_is_refused_with_its_place(host, name):
    run = host.toolpen("policy", "show", *host.policy(BAD[name]))
    assert run.returncode == 2
    assert "policy.toml:4: " in run.stderr and len(run.stderr) < 1000


def test_a_cycle_and_a_huge_file_are_refused(host):
    host.policy("", name="b.toml", extends="policy.toml")
    for flags, words in (
        (host.policy("", extends="b.toml"), "b.toml:2: `extends` leads back"),
        (host.policy("#" * 2**20, name="huge.toml"), "larger than 1 MiB"),
    ):
        run = host.toolpen("policy", "show", *flags)
        assert run.returncode == 2 and words in run.stderr


@pytest.mark.parametrize(
    ("glob", "match"),
    [("{a," * 16 + "b" + "}" * 16, "b"), ("*a" * 500, "a" * 500), ("?" * 1000, "a" * 1000)],
    ids=["braces", "stars", "marks"],
)
def test_the_worst_globs_that_load_still_match(host, glob, match):
    flags = host.policy(f'[filesystem]\ndeny = ["{glob}"]')
    ask(host, "explain", "read", match, *flags, status=1)
    ask(host, "explain", "read", "a" * 200 + "c", *flags)


def test_the_policy_as_an_argument(host):
    _, path = host.policy('[filesystem]\ndeny = ["a"]')
    assert f"({path}:4)" in ask(host, "explain", "read", "a", "../policy.toml", status=1)["rule"]
    missing = host.toolpen("policy", "check", "tem.toml")
    assert "tem.toml" in missing.stderr and "--policy" not in missing.stderr
    both = host.toolpen("policy", "check", path, "--policy", "workspace")
    assert both.returncode == 2 and "leave --policy out" in both.stderr
