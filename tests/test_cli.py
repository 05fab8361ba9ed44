"""The habits of the command line: help, completions, colour and closed pipes."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess

import pytest
from harness import BINARY, DEADLINE

COLOUR = re.compile(r"\x1b\[[\d;]*m")
RISKY = '[filesystem]\nwrite = ["~"]\n[[test]]\nread = ".env"\nexpect = "deny"'


def helps(host, *words):
    """Each command's words and help, as found from the help above it."""
    run = host.toolpen(*words, "--help")
    assert (run.returncode, run.stderr) == (0, "")
    yield words, run.stdout
    listing = run.stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (\S+)", listing, re.MULTILINE):
        if name != "help":
            yield from helps(host, *words, name)


def examples(text):
    return re.findall(r"^(?:Example: |  )(toolpen .*)", text, re.MULTILINE)


def test_every_command_has_an_example_that_parses(host):
    found = dict(helps(host))
    assert {("run",), ("policy", "diff"), ("cache", "clear")} < found.keys()
    host.write("head.txt", "0" * 64)
    # A profile that is missing ends most of them right after parsing.
    toolpen = f'toolpen() {{ {shlex.quote(BINARY)} --profile missing "$@"; }}'
    for words, text in found.items():
        assert examples(text), words
        for example in examples(text):
            assert example.split()[1 : len(words) + 1] == list(words)
            # No fixed port is taken.
            script = f"{toolpen}; {example.replace('8750', '0')}"
            run = bash(host, script)
            assert "--help" not in run.stderr, (example, run.stderr)
    assert "--help" in bash(host, f"{toolpen}; toolpen policy diff one").stderr


def bash(host, script):
    options = {"cwd": host.workspace, "env": host.env, "timeout": DEADLINE}
    return subprocess.run(
        ["bash", "-c", script], input="", capture_output=True, text=True, **options
    )


def test_the_help_names_every_shipped_policy(host):
    listed = json.loads(host.toolpen("--json", "policy", "list").stdout)["policies"]
    about = host.toolpen("--help").stdout.partition("--policy <")[2].partition("--workspace")[0]
    assert [policy["name"] in about for policy in listed] == [True] * 5


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pol", {"policy"}),
        ("policy s", {"show", "suggest", "schema"}),
        ("policy explain w", {"write"}),
        ("mcp --allow", {"--allow-host", "--allow-origin"}),
        ("audit show --back", {"--backend"}),
    ],
)
def test_bash_completes(host, typed, offered):
    host.write("toolpen.bash", host.toolpen("completions", "bash").stdout)
    script = f"""
        source toolpen.bash
        [[ $(complete -p toolpen) =~ -F\\ ([^ ]+) ]]
        COMP_WORDS=(toolpen {typed}) COMP_CWORD={len(typed.split())}
        "${{BASH_REMATCH[1]}}" toolpen "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert set(bash(host, script).stdout.split()) == offered


def test_other_shells_have_completions_and_an_unknown_one_is_told_which(host):
    assert host.toolpen("completions", "zsh").stdout.startswith("#compdef toolpen")
    assert "complete -c toolpen" in host.toolpen("completions", "fish").stdout
    unknown = host.toolpen("completions", "csh")
    assert unknown.returncode == 2
    assert "zsh" in unknown.stderr


def on_terminal(host, *args):
    ours, theirs = pty.openpty()
    shown = b""
    with host.popen(*args, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs):
        os.close(theirs)
        # Reading fails once the other side is closed.
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while chunk := screen.read(65536):
                shown += chunk
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize(
    "command",
    ["--help", "nonsense", "doctor", "policy explain read .env", "policy check", "policy test"]
    + ["status --profile missing"],
)
def test_colour_is_only_for_a_terminal_that_wants_it(host, command):
    args = [*host.policy(RISKY), *command.split()]
    host.env["TERM"] = "xterm"
    piped, coloured = host.toolpen(*args), on_terminal(host, *args)
    plain = piped.stderr + piped.stdout
    assert "\x1b" not in plain
    assert COLOUR.search(coloured)
    assert COLOUR.sub("", coloured) == plain
    for refusal in ({"NO_COLOR": "1"}, {"NO_COLOR": "", "TERM": "dumb"}):
        host.env |= refusal
        assert on_terminal(host, *args) == plain


def test_json_is_never_coloured_and_a_name_cannot_bring_its_own_colour(host):
    host.env["TERM"] = "xterm"
    assert "\x1b" not in on_terminal(host, "--json", "policy", "explain", "read", ".env")
    shown = on_terminal(host, *host.policy(RISKY, name="\x1b[35m.toml"), "policy", "check")
    assert "[35m.toml" in shown
    assert "\x1b[35m" not in shown


# The words of each command, and what else it needs.
COMMANDS = {
    "run": ["no-such-program"],
    "call": ["terminal", '{"command": "echo hello"}'],
    "expand": ["@file:AGENTS.md @file:missing"],
    "completions": ["bash"],
    "policy explain": ["read", ".env"],
    "policy diff": ["workspace", "online"],
    "policy suggest": ["--policy", "online"],
    "profile create": ["work"],
    "profile use": ["default"],
}
HELLO = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def into_closed_pipe(host, stream, *args):
    """The exit status, and what the other stream got."""
    reader, writer = os.pipe()
    os.close(reader)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {stream: writer}
    with host.popen(*args, text=True, **pipes) as process:
        os.close(writer)
        stdout, stderr = process.communicate(json.dumps(HELLO) + "\n", timeout=DEADLINE)
    return process.returncode, stdout or stderr or ""


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_no_command_minds_a_closed_pipe(host, backend, stream):
    host.write("AGENTS.md", "Be brief.\n")
    host.call("read_file", path=".env")
    leaves = [words for words, text in helps(host) if "Commands:" not in text]
    for words in [*leaves, ("--help",), ("--version",), ("nonsense",)]:
        args = [*words, *COMMANDS.get(" ".join(words), [])]
        usual = host.toolpen(*args, stdin=json.dumps(HELLO) + "\n")
        if words == ("profile", "create"):
            args[-1] = "play"
        status, other = into_closed_pipe(host, stream, *args)
        assert status == usual.returncode, (args, other)
        if stream == "stdout":
            assert other == usual.stderr, args
        else:
            assert bool(other) == bool(usual.stdout), args


def test_a_program_under_run_meets_the_closed_pipe_itself(host, backend):
    assert into_closed_pipe(host, "stdout", "run", "yes")[0] == -13


def test_output_that_is_lost_to_a_full_disk_is_an_error(host):
    with open("/dev/full", "w") as full:
        process = host.popen("policy", "schema", stdout=full, stderr=subprocess.PIPE, text=True)
    assert "cannot write the output: No space left" in process.communicate(timeout=DEADLINE)[1]
    assert process.returncode == 2
