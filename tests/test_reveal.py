"""Parts of secret files: the keys that `reveal` names, and the harmless settings of an `.npmrc`."""

import json

import pytest
from harness import write
from routes import SECRET

pytestmark = pytest.mark.usefixtures("mechanism")

DOTENV = f"""# was {SECRET}
export TEST_URL="db://café/test" # was {SECRET}
API_TOKEN="{SECRET}
VITE_INSIDE={SECRET}"
VITE_NAME='two
lines'
"""
SHOWN = ['export TEST_URL="db://café/test"', "VITE_NAME='two", "lines'"]
REVEAL = '[filesystem]\nreveal = ["TEST_URL", "VITE_*"]\n'
SETTING = "legacy-peer-deps=true\n"
TOKEN_LINE = f"//example.com/:_authToken={SECRET}\n"


def lines_seen(pen, name=".env"):
    output = pen.terminal(f"cat {name}")["output"]
    return [line for line in output.splitlines() if not line.startswith("# Hidden by toolpen")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_commands_see_the_named_keys_and_no_others(host, encoding):
    host.write("api/.env.test", DOTENV.replace("\n", "\r\n").encode(encoding))
    assert lines_seen(host.session(), "api/.env.test") == []
    assert lines_seen(host.session(*host.policy(REVEAL)), "api/.env.test") == SHOWN


def test_a_revealed_file_stays_out_of_the_file_tools_references_and_git(host):
    host.commit_all()
    host.write(".env", DOTENV)
    flags = host.policy(REVEAL)
    pen = host.session(*flags)
    assert pen.call("read_file", path=".env")["denied"]
    assert "db://" not in host.toolpen(*flags, "expand", "@file:.env").stdout
    assert pen.terminal("echo A=b >> .env")["exit_code"] != 0
    assert pen.terminal("git add -A; git status -s")["output"] == ""
    assert lines_seen(pen) == SHOWN and (host.workspace / ".env").read_text() == DOTENV


def test_the_view_follows_the_file_and_shows_nothing_while_it_does_not_parse(host):
    dotenv = host.write(".env", "TEST_URL=one\n")
    pen = host.session(*host.policy(REVEAL))
    assert lines_seen(pen) == ["TEST_URL=one"]
    for text, seen in [
        (f'TEST_URL="one\nAPI_TOKEN={SECRET}\n', []),
        (f"TEST_URL=one\n{SECRET}\n", []),
        ("TEST_URL=two", ["TEST_URL=two"]),
    ]:
        dotenv.write_text(text)
        assert lines_seen(pen) == seen


def test_only_the_blocklists_name_gives_way_to_reveal(host):
    for name in (".env", "own/.env", ".envrc"):
        host.write(name, "TEST_URL=shown\n")
    run = host.sh(
        "grep -s shown .env own/.env .envrc", *host.policy(f'{REVEAL}deny = ["own/.env"]')
    )
    assert run.stdout == ".env:TEST_URL=shown\n"


@pytest.mark.parametrize("entry", ["", "A=b", ".env", "api/.env", "[A"])
def test_an_entry_that_is_no_key_is_an_error(host, entry):
    run = host.sh("true", *host.policy(f'[filesystem]\nreveal = ["{entry}"]'))
    assert run.returncode == 125 and "is not a key's name" in run.stderr


def test_the_review_commands_cover_reveal(host):
    def ask(*args):
        return json.loads(host.toolpen(*args, "--json").stdout)

    host.write(".env", DOTENV)
    flags = host.policy(REVEAL)
    wider = host.policy('[filesystem]\nreveal = ["*"]', "wider.toml")[1]
    closed = host.policy(f'{REVEAL}deny = [".env"]', "closed.toml")[1]
    settings = ask(*flags, "policy", "show")["settings"]
    revealed = [it["value"] for it in settings if it["name"] == "filesystem.reveal"]
    assert revealed == ["TEST_URL", "VITE_*"]
    assert "`reveal` names" in json.dumps(ask(*flags, "policy", "explain", "read", ".env"))
    for old, new, count in [
        ("workspace", flags[1], 2),
        (wider, flags[1], 0),
        (closed, flags[1], 1),
    ]:
        widened = ask("policy", "diff", old, new)["widened"]
        assert [it["area"] for it in widened].count("secrets") == count
    for policy, is_risky in [(flags[1], False), (wider, True)]:
        found = [it["id"] for it in ask("policy", "check", policy)["findings"]]
        assert ("secret-revealed" in found) == is_risky
    host.write(".npmrc", SETTING)
    assert host.toolpen(*flags, "policy", "verify").returncode == 0


def test_a_missing_key_of_a_masked_file_is_offered(host):
    host.write(".env", f"TEST_DATABASE_URL=db://test\nAPI_TOKEN={SECRET}\n")
    command = """set -a; . ./.env; python3 -c 'import os; print(os.environ["TEST_DATABASE_URL"])'"""
    pen = host.session()
    [offer] = [it for it in pen.terminal(command)["blocked"] if it["access"] == "reveal"]
    assert '`reveal = ["TEST_DATABASE_URL"]`' in offer["remedy"] and ".env" in offer["rule"]
    for other in ["echo \"KeyError: 'OTHER'\"; false", "echo API_TOKEN is required"]:
        assert "blocked" not in pen.terminal(other)
    followed = host.policy('[filesystem]\nreveal = ["TEST_DATABASE_URL"]')
    result = host.call("terminal", *followed, command=command)
    assert (result["output"], result.get("blocked")) == ("db://test", None)


def test_an_npmrc_of_harmless_settings_holds_in_the_next_session(host):
    host.commit_all()
    host.call("terminal", command=f"printf '{SETTING}' > .npmrc")
    pen = host.session()
    result = pen.terminal("cat .npmrc; git status -s")
    assert result["output"] == f"{SETTING}?? .npmrc" and "blocked" not in result
    with open(host.workspace / ".npmrc", "a") as file:
        file.write(TOKEN_LINE)
    assert lines_seen(pen, ".npmrc") == [SETTING.strip()]
    assert pen.terminal("git status -s")["output"] == ""


def test_the_file_tools_use_an_npmrc_only_while_it_holds_no_secret(host, pen):
    def outcomes():
        hunk = "*** Update File: .npmrc\n-legacy-peer-deps=false\n+legacy-peer-deps=true\n"
        return [
            pen.call("read_file", path=".npmrc"),
            pen.call("search_files", pattern="=", path=".npmrc"),
            pen.call("patch", path=".npmrc", old_string="true", new_string="false"),
            pen.call("patch", mode="patch", patch=f"*** Begin Patch\n{hunk}*** End Patch"),
            pen.call("write_file", path=".npmrc", content=f"# For old plugins.\n{SETTING}"),
        ]

    assert not pen.call("write_file", path=".npmrc", content=SETTING).get("error")
    assert [it for it in outcomes() if it.get("error")] == []
    assert pen.call("search_files", pattern="legacy")["total_count"] == 1
    assert pen.call("write_file", path=".npmrc", content="script-shell=./run")["denied"]
    assert pen.call("patch", path=".npmrc", old_string="legacy", new_string="_auth")["denied"]
    npmrc = host.write(".npmrc", SETTING + TOKEN_LINE)
    assert all(it["denied"] and SECRET not in str(it) for it in outcomes())
    assert pen.call("search_files", pattern="legacy")["total_count"] == 0
    assert npmrc.read_text() == SETTING + TOKEN_LINE


def test_a_harmless_npmrc_needs_a_grant_and_obeys_a_deny(host):
    outside = write(host.outside / ".npmrc", SETTING)
    host.write(".npmrc", SETTING)
    assert host.call("read_file", path=str(outside))["denied"]
    assert host.call("write_file", "--policy", "read-only", path=".npmrc", content="")["denied"]
    denying = host.policy('[filesystem]\ndeny = [".npmrc"]')
    assert host.call("read_file", *denying, path=".npmrc")["denied"]
    assert host.sh("cat .npmrc", *denying).stdout == ""
