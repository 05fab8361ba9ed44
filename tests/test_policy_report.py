"""`toolpen policy suggest` and `report`."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime
from html.parser import HTMLParser

import pytest
from harness import DEADLINE, write

MARKUP = "<img src=x onerror=alert(1)>"


def suggestion(host, calls, *flags):
    """Makes the calls in a session. Returns the flags of the suggested policy, and its JSON."""
    pen = host.session(*flags)
    for tool, arguments in calls:
        pen.call(tool, **arguments)
    pen.close()
    text = host.toolpen("policy", "suggest", *flags).stdout
    suggested = json.loads(host.toolpen("policy", "suggest", "--json", *flags).stdout)
    return ["--policy", str(host.write("suggested.toml", text))], suggested


def test_the_suggested_policy_lets_the_session_pass_and_is_minimal(host):
    host.commit_all()
    host.write("data.sqlite", "x")
    for name in ["outside/a", "outside/b", "home/notes/c"]:
        write(host.root / name, "x")
    calls = [
        ("read_file", {"path": "../outside/a"}),
        ("write_file", {"path": "../outside/new/d", "content": "x"}),
        ("terminal", {"command": "cat ~/notes/c"}),
        ("terminal", {"command": "echo >> .git/config"}),
        ("read_file", {"path": "data.sqlite"}),
    ]
    flags, suggested = suggestion(host, calls, *host.policy('[filesystem]\ndeny = ["*.sqlite"]'))
    assert suggested["filesystem"] == {
        "read": ["~/notes/c"],
        "unprotect": ["$WORKSPACE/.git/config"],
        "write": [str(host.outside)],
    }
    assert suggested["commented_out"] == {"except": ["$WORKSPACE/data.sqlite"]}
    assert "denied" in host.call("read_file", *flags, path="data.sqlite")
    host.write("suggested.toml", suggested["toml"].replace("# except", "except"))
    for tool, arguments in calls:
        result = host.call(tool, *flags, **arguments)
        assert not result.get("error") and not result.get("exit_code"), result


def test_no_refusal_leads_past_the_blocklist_to_a_wildcard_or_to_all_of_home(host):
    host.write("vault/.env", "x")
    write(host.home / ".ssh/key", "x")
    reads = ["vault/.env", "~/.ssh/key", "vault/**", "~/a\nread = ['/']"]
    calls = [("read_file", {"path": path}) for path in reads]
    calls += [("search_files", {"pattern": "x", "path": path}) for path in ["vault", "~"]]
    calls += [("write_file", {"path": "~/new", "content": ""})]
    flags, suggested = suggestion(host, calls, *host.policy('[filesystem]\ndeny = ["vault"]'))
    assert suggested["filesystem"] == {} and len(suggested["left_out"]) >= 6
    assert host.toolpen("policy", "diff", host.root / "policy.toml", flags[1]).returncode == 0


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag} | {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def risky(host):
    host.write(MARKUP)
    return host.policy(f'[filesystem]\nread = ["~"]\ndeny = ["{MARKUP}"]')


def test_the_report_has_every_part_and_keeps_paths_as_text(host, risky):
    run = host.toolpen("policy", "report", *risky)
    report = json.loads(host.toolpen("policy", "report", "--json", *risky).stdout)
    page = Page(run.stdout)
    assert run.returncode == 1 and report["verify"]["passed"] and not report["passed"]
    parts = [report["hash"], report["findings"][0]["id"], MARKUP, "secret-masks", "not confined"]
    assert all(part in page.text for part in parts)
    assert not page.tags & {"img", "script", "link", "src", "href", "onerror"}


def test_a_shipped_policy_is_reported_clean(host):
    assert host.toolpen("policy", "report", "workspace").returncode == 0


@pytest.mark.heavy
def test_a_browser_shows_the_path_as_text(host, risky):
    page = write(host.root / "report.html", host.toolpen("policy", "report", *risky).stdout)
    flags = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --disable-quic --dump-dom"
    command = [shutil.which("chromium"), *flags.split(), page.as_uri()]
    dom = subprocess.check_output(command, env=host.env, text=True, timeout=DEADLINE)
    assert "&lt;img src=x" in dom and "<img" not in dom


@pytest.mark.parametrize(("expect", "failed"), [("allow", 0), ("deny", 1)])
def test_a_failing_case_fails_the_report(host, expect, failed):
    flags = host.policy(f'[[test]]\nwrite = "a-tested-path"\nexpect = "{expect}"')
    run = host.toolpen("policy", "report", *flags)
    report = json.loads(host.toolpen("policy", "report", "--json", *flags).stdout)
    assert (run.returncode, report["tests"]["failed"]) == (failed, failed)
    assert f"{failed} failed" in run.stdout and "a-tested-path" in run.stdout


def test_a_suggestion_extends_the_policy_of_its_log(host):
    host.write("a.db")
    host.policy('[filesystem]\ndeny = ["*.db"]')
    host.call("read_file", "--policy", "../policy.toml", path="a.db")
    run = host.toolpen("policy", "suggest", cwd=host.outside)
    assert 'extends = "../policy.toml"' in run.stdout and '"$WORKSPACE/a.db"' in run.stdout
    assert run.stderr == ""
    other = host.toolpen("policy", "suggest", "--policy", "workspace")
    assert 'extends = "workspace"' in other.stdout and "differs" in other.stderr
    host.policy("")
    assert "differs" in host.toolpen("policy", "suggest").stderr


def test_nothing_is_suggested_against_the_floor(host):
    text = 'version = 1\n[filesystem]\ndeny = ["*.db"]\n[network]\nallow = ["a.test"]'
    host.env["TOOLPEN_FLOOR"] = str(write(host.root / "floor.toml", text))
    host.write("a.db")
    curl = {"command": "curl -sS -m 30 http://b.test"}
    calls = [("read_file", {"path": "a.db"}), ("terminal", curl)]
    _, suggested = suggestion(host, calls, *host.allowing())
    assert [it.endswith("the floor rules it out") for it in suggested["left_out"]] == [True, True]
    assert "\n[" not in suggested["toml"]


def test_the_report_has_its_date_commit_floor_and_difference(host):
    host.write("team.toml", 'version = 1\nextends = "workspace"\n')
    host.commit_all()
    host.env["TOOLPEN_FLOOR"] = str(write(host.root / "floor.toml", "version = 1"))
    words = ["policy", "report", "team.toml", "--against", "main:team.toml"]
    clean = json.loads(host.toolpen(*words, "--json").stdout)
    assert clean["passed"] and clean["commit"]["differing"] == []
    assert abs(datetime.fromisoformat(clean["date"]) - datetime.now(UTC)).total_seconds() < 3600

    rules = f'[filesystem]\nread = ["{host.outside}"]\ndeny = ["*.db"]\n'
    host.write("team.toml", f'version = 1\nextends = "workspace"\n{rules}')
    run = host.toolpen(*words)
    text, in_view = (
        Page(run.stdout).text,
        Page(re.sub("(?s)<details>.*?</details>", "", run.stdout)).text,
    )
    assert run.returncode == 1 and "1 widened" in in_view and f"read {host.outside}" in in_view
    assert host.git("rev-parse", "HEAD").strip() + ", which does NOT hold" in in_view
    assert clean["floor"]["hash"] in in_view
    assert "untestedread*.db" in in_view and "start without: private-root" in in_view
    assert "team.toml:4" in text and text.count(str(host.workspace / "team.toml")) == 0
    verified = host.toolpen("policy", "verify", "team.toml").stdout
    assert re.search(r"\d+ enforced.*? mismatched", verified)[0] in in_view
