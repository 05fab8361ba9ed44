"""A review that gates a pull request: `diff` against a revision, and `check` on a fresh clone."""

import json

import pytest
from harness import write

HEAD = 'version = 1\nextends = "{}"\n'
WIDER = '[filesystem]\nread = ["/srv/sdk"]\n'
DENY_CASE = '[[test]]\nread = ".env"\nexpect = "deny"\n'


def team(host, parent="../base.toml"):
    """Commits a policy and its parent, and then widens the parent in the work tree."""
    host.write(
        "base.toml", b"\xef\xbb\xbf" + HEAD.format("workspace").replace("\n", "\r\n").encode()
    )
    host.write("policy/agent.toml", HEAD.format(parent))
    host.commit_all()
    host.write("base.toml", HEAD.format("workspace") + WIDER)


def widened(host, old, new, **options):
    run = host.toolpen("policy", "diff", "--json", old, new, **options)
    found = json.loads(run.stdout)["widened"]
    assert run.returncode == bool(found)
    return [(it["access"], it["example"]) for it in found]


@pytest.mark.parametrize("parent", ["../base.toml", "{workspace}/base.toml", "link.toml"])
def test_a_revisions_parents_are_read_from_that_revision(host, parent):
    (host.workspace / "policy").mkdir()
    (host.workspace / "policy/link.toml").symlink_to("../base.toml")
    team(host, parent.format(workspace=host.workspace))
    assert widened(host, "main:policy/agent.toml", "policy/agent.toml") == [("read", "/srv/sdk")]
    inside = host.workspace / "policy"
    assert widened(host, "HEAD:./agent.toml", "agent.toml", cwd=inside) == [("read", "/srv/sdk")]
    host.commit_all()
    assert widened(host, "main:policy/agent.toml", "policy/agent.toml") == []
    assert widened(host, "main~1:policy/agent.toml", "policy/agent.toml") != []


@pytest.mark.parametrize(
    ("old", "why"),
    [
        ("gone:base.toml", "no commit"),
        ("--all:base.toml", "no commit"),
        ("main:new.toml", "no such file; if the policy is new"),
        ("main:policy", "no such file"),
        ("main:../policy.toml", "outside the repository"),
    ],
)
def test_what_a_revision_lacks_is_never_read_from_the_disk(host, old, why):
    team(host)
    host.policy("")
    host.write("new.toml", HEAD.format("workspace"))
    run = host.toolpen("policy", "diff", "--", old, "base.toml")
    assert run.returncode == 2 and why in run.stderr, run.stderr


def test_two_checkouts_that_read_one_parent_are_refused(host):
    team(host, host.workspace / "base.toml")
    host.git("worktree", "add", "-q", "--detach", host.root / "base")
    run = host.toolpen("policy", "diff", "../base/policy/agent.toml", "policy/agent.toml")
    assert (run.returncode, run.stdout) == (2, "") and "base.toml: both checkouts" in run.stderr


def test_a_shared_parent_elsewhere_is_named(host):
    _, company = host.policy("")
    team(host, company)
    run = host.toolpen("policy", "diff", "main:policy/agent.toml", "policy/agent.toml")
    assert run.returncode == 0 and company in run.stdout and "cannot show" in run.stderr
    assert host.toolpen("policy", "diff", company, "policy/agent.toml").stderr == ""


def between(host, old, new):
    return widened(host, host.policy(old, name="a.toml")[1], host.policy(new, name="b.toml")[1])


def test_a_removed_or_reversed_case_is_reported(host):
    assert between(host, DENY_CASE, "") == [("remove", "read .env")]
    assert between(host, DENY_CASE, DENY_CASE.replace("deny", "allow")) == [
        ("reverse", "read .env")
    ]
    assert between(host, "", DENY_CASE) == between(host, DENY_CASE, DENY_CASE) == []


def test_a_changed_acceptance_is_reported(host):
    accept = '[[accept]]\nfinding = "socket"\nreason = "meant"\n'
    one, two = accept + 'hosts = ["a.test"]', accept + 'hosts = ["a.test", "b.test"]'
    assert between(host, accept, accept.replace("meant", "other")) == [("reword", "socket")]
    assert between(host, one, two) == between(host, one, accept) == [("accept", "socket")]
    assert between(host, two, one) == between(host, accept, one) == []


def test_a_floor_hides_nothing_from_the_gate(host):
    text = 'version = 1\n[filesystem]\ndeny = ["/srv"]\n[network]\nmode = "none"'
    host.env["TOOLPEN_FLOOR"] = str(write(host.root / "floor.toml", text))
    assert between(host, "", WIDER) == [("read", "/srv/sdk")]
    assert open_findings(host, *host.policy('[network]\nmode = "host"')) == {
        ("host-network", "host")
    }


def open_findings(host, *flags):
    run = host.toolpen("policy", "check", "--json", *flags)
    found = {
        (it["id"], it["rule"]) for it in json.loads(run.stdout)["findings"] if not it["accepted"]
    }
    assert run.returncode == bool(found)
    return found


def test_a_fresh_clone_passes_and_real_findings_stay(host):
    host.write(".gitignore", "*.db\nsecrets/\nfixtures/\n.env*\n!.env.example\n")
    host.write("deploy/a")
    host.write(".env.example")
    host.commit_all()
    body = '[filesystem]\nread = ["../shared"]\ndeny = ["**/*.db", "secrets", ".env.examples"]\n'
    accept = '[[accept]]\nfinding = "git-credential"\nreason = "on our laptops"\n'
    flags = host.policy(body + accept)
    expected = {("missing-path", "../shared"), ("unused-acceptance", "git-credential")}
    assert open_findings(host, *flags) == expected
    assert open_findings(host, *flags, "--fresh-clone") == set()

    host.write("secrets/prod.key")
    body += 'protect = ["deplyo", "**/*.tf", "secrets/prd.key"]\nexcept = ["fixtures", ".env.test"]'
    assert open_findings(host, *host.policy(body), "--fresh-clone") == {
        ("missing-path", "deplyo"),
        ("missing-path", "secrets/prd.key"),
        ("unmatched-glob", "**/*.tf"),
        ("wide-except", "fixtures"),
        ("blocklist-lifted", ".env.test"),
    }


def test_an_acceptance_does_not_cover_a_host_added_later(host):
    def findings(allowed, hosts):
        accept = '[[accept]]\nreason = "x"\nfinding = "{}"\n'.format
        more = f'[env]\npass = ["GH_TOKEN"]\n{accept("secret-variable")}'
        more += accept("allowlist-with-secrets") + hosts
        return open_findings(host, *host.allowing(*allowed, more=more))

    assert findings(["a.test"], 'hosts = ["a.test"]') == set()
    assert findings(["a.test", "b.test"], "") == set()
    assert findings(["a.test", "b.test"], 'hosts = ["a.test"]') == {
        ("allowlist-with-secrets", "allowlist")
    }
    assert 'review ["b.test"]' in host.toolpen("policy", "check", host.root / "policy.toml").stdout


def test_show_own_has_only_what_the_users_files_add(host):
    host.policy('[env]\npass = ["RUST_LOG"]', name="parent.toml")
    flags = host.policy(WIDER, extends="parent.toml")
    own = json.loads(host.toolpen("policy", "show", "--own", "--json", *flags).stdout)
    assert [it["text"] for it in own["rules"]] == ["/srv/sdk"]
    assert [it["value"] for it in own["settings"]] == ["RUST_LOG"]
    assert len(host.toolpen("policy", "show", "--own", *flags).stdout.splitlines()) == 10
