"""The `terminal` tool: results, what carries over between calls, and how output is cleaned."""

import fcntl
import os
import re
import shlex
import shutil
import termios

import pytest
from harness import SYSTEM_PATH, eventually

CAP = 50_000
MARKER = re.compile(
    r"\n\n\.\.\. \[OUTPUT TRUNCATED - ([\d,]+) chars omitted out of ([\d,]+) total\] \.\.\.\n\n"
)


def output(pen, command, **arguments):
    result = pen.terminal(command, **arguments)
    assert (result["exit_code"], result["error"]) == (0, None), result
    return result["output"]


def test_streams_are_merged_in_order_and_trimmed(pen):
    result = pen.terminal("echo; echo out; echo err >&2; echo end; echo; exit 7")
    assert result == {"output": "out\nerr\nend", "exit_code": 7, "error": None}


@pytest.mark.parametrize(
    ("command", "text", "code"),
    [
        ("true\nnope", "bash: line 2: nope: command not found", 127),
        ("kill -9 $$", "", 137),
        ("kill -40 $$", "", 168),
        ("false; exit", "", 1),
        ("(exit 3); echo $?", "3", 0),
        ("echo $# $0", "0 bash", 0),
        ("cat <<EOF\n'a' \\$b\nEOF", "'a' $b", 0),
        ("echo uvicorn # nohup", "uvicorn", 0),
        ("set -x; echo hi", "++ echo hi\nhi", 0),
        ("trap 'echo bye' EXIT; echo hi", "hi\nbye", 0),
        ("trap 'true; exit' EXIT; exit 4", "", 4),
        ("trap 'echo failed' ERR; false", "failed", 1),
        ("set -e; f() { false; echo no; }; f; echo no", "", 1),
        ("yes | head -n 1", "y", 0),
        ("exec echo replaced", "replaced", 0),
    ],
)
def test_a_command_behaves_as_under_plain_bash(host, command, text, code):
    result = host.call("terminal", command=command)
    assert (result["output"], result["exit_code"]) == (text, code)


def test_a_syntax_error_is_reported_and_the_session_goes_on(pen):
    result = pen.terminal("echo 'unclosed")
    assert result["exit_code"] == 2
    assert "unexpected EOF" in result["output"]
    assert output(pen, "echo fine") == "fine"


def test_programs_start_with_default_signals(pen):
    masks = output(pen, "exec grep -E '^Sig(Blk|Ign)' /proc/self/status")
    assert masks.split() == ["SigBlk:", "0" * 16, "SigIgn:", "0" * 16]


def test_exit_codes_that_are_answers_are_explained(pen):
    assert pen.terminal("echo a | grep 'x|y' 2>&1")["exit_code_meaning"] == "Nothing matched"
    assert "exit_code_meaning" not in pen.terminal("grep x /dev/null; false")


@pytest.mark.parametrize(
    "ending",
    [
        "true",
        "exit 3",
        "set -eu; false; echo no",
        "set -u; echo $UNSET",
        "trap 'true' EXIT",
        "trap 'true' EXIT; exit 3",
        "trap 'true' EXIT; set -e; false",
        "set -a -o posix -o noclobber; IFS=x; exec >/dev/null; (cd /; exit 1)",
        "set -e; export SHELLOPTS",
    ],
)
def test_directory_and_exports_carry_over_however_the_shell_ends(pen, ending):
    pen.terminal(f"mkdir s; cd s; export K=1; plain=2; {ending}")
    assert output(pen, 'false; echo "$K:$UNSET$plain:${PWD##*/}"') == "1::s"
    assert "__" not in output(pen, "compgen -e")


def test_any_value_carries_over(pen):
    every_byte = "".join(f"\\x{byte:02x}" for byte in range(1, 256))
    values = [f"$'{every_byte}'", shlex.quote("a \"b\" $c `d` \\ $'e' é"), "$'x\\n\\n'", "''"]
    for value in values:
        output(pen, f"export V={value}; declare -ax LIST=(1 $'\\n')")
        assert output(pen, f'[[ ${{V-unset}} == {value} ]] && echo "same$LIST"') == "same"


def test_unset_and_previous_directory_carry_over(host, pen):
    output(pen, "export GONE=1; mkdir $'odd\\n é'; cd odd*")
    output(pen, "unset GONE")
    assert output(pen, 'echo "${GONE-unset} ${PWD##*/}"') == "unset odd\n é"
    assert output(pen, "cd -") == str(host.workspace)


def test_the_shell_level_does_not_climb(pen):
    assert output(pen, "echo $SHLVL") == output(pen, "echo $SHLVL")


def test_an_export_too_large_for_exec_is_dropped_with_a_warning(pen):
    result = pen.terminal("export BIG=$(printf '%200000s' x) SMALL=1")
    assert "BIG" in result["_warning"]
    assert output(pen, "echo ${#BIG} $SMALL") == "0 1"


def test_a_broken_path_can_be_mended(pen):
    output(pen, "export PATH=/nowhere")
    assert pen.terminal("ls")["exit_code"] == 127
    output(pen, f"export PATH={SYSTEM_PATH}")
    assert output(pen, "ls") == ""


def test_bash_comes_from_the_path_and_reads_no_rc_file(host):
    bash = host.workspace / "bin/bash"
    bash.parent.mkdir()
    shutil.copy(shutil.which("bash"), bash)
    for name in (".bashrc", ".bash_profile", ".profile"):
        (host.home / name).write_text("echo from rc\n")
    host.env["PATH"] = f"{bash.parent}:{SYSTEM_PATH}"
    result = host.call("terminal", "--backend", "local", command="readlink /proc/$$/exe")
    assert result["output"] == str(bash)


def test_a_slow_call_does_not_undo_a_quick_one(host, pen):
    output(pen, "mkdir d; export SHARED=old")
    slow = pen.start_call(
        "terminal", command="touch begun; until [ -e go ]; do sleep 0.02; done; export SLOW=1"
    )
    eventually((host.workspace / "begun").exists)
    output(pen, "cd d; export SHARED=new")
    host.write("go")
    assert pen.finish_call(slow)["exit_code"] == 0
    assert output(pen, "echo $SHARED $SLOW ${PWD##*/}") == "new 1 d"


def test_a_deleted_directory_gives_way_to_its_nearest_ancestor(host, pen):
    output(pen, "mkdir -p d/e && cd d/e")
    output(pen, "rm -r ../../d")
    result = pen.terminal("pwd")
    assert (result["output"], result["exit_code"]) == (str(host.workspace), 0)
    assert "gone" in result["_warning"]
    assert "_warning" not in pen.terminal("pwd")
    pen.call("write_file", path="n.txt", content="x")
    assert os.listdir(host.workspace) == ["n.txt"]


def test_workdir_takes_any_name_and_never_sticks(host, pen):
    name = "dossier é $(x); 'q'"
    host.write(f"{name}/inner/f")
    assert output(pen, "pwd; cd inner; export K=1", workdir=name) == str(host.workspace / name)
    assert output(pen, "echo $PWD $K $OLDPWD") == f"{host.workspace} 1"


def test_a_missing_workdir_runs_nothing(host, pen):
    result = pen.terminal(f"touch {host.workspace}/mark", workdir="absent")
    assert result["exit_code"] == 126
    assert "absent" in result["output"]
    assert "workdir" in result["error"]
    assert os.listdir(host.workspace) == []


def test_a_workdir_needs_a_grant(host):
    arguments = {"command": "pwd", "workdir": str(host.outside)}
    refused = host.call("terminal", **arguments)
    assert (refused["exit_code"], refused["status"]) == (-1, "blocked")
    assert refused["denied"]["target"] == str(host.outside)
    grant = host.policy(f'[filesystem]\nread = ["{host.outside}"]')
    assert host.call("terminal", *grant, **arguments)["output"] == str(host.outside)


@pytest.mark.parametrize("arguments", [{"command": "cd api"}, {"command": ":", "workdir": "api"}])
def test_entering_a_folder_finds_its_rules(host, arguments):
    host.write("api/AGENTS.md", "R")
    assert [rule["content"] for rule in host.call("terminal", **arguments)["rules"]] == ["R"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"timeout": 601}, "600"),
        ({"timeout": -1}, "`timeout` must be at least 0"),
        ({"background": True, "watch_patterns": ["a\nb"]}, "watch_patterns"),
        ({"command": " \n"}, "empty"),
        ({"command": "touch mark\0"}, "NUL"),
        ({"command": "touch mark #" + "x" * 2**22}, "4 MiB"),
    ],
)
def test_bad_input_runs_nothing(host, arguments, named):
    assert named in host.call("terminal", **{"command": "touch mark", **arguments})["error"]
    assert os.listdir(host.workspace) == []


def test_a_command_may_be_longer_than_an_argument(pen):
    assert output(pen, f"wc -c <<'EOF'\n{'é' * 500_000}\nEOF") == "1000001"


def test_the_command_is_not_in_the_shells_arguments(pen):
    assert "needle" not in output(pen, "cat /proc/$$/cmdline # needle")


def test_a_flood_keeps_its_ends_and_true_counts(pen):
    text = output(pen, "head -c 300000000 <(yes); echo LAST")
    head, omitted, total, tail = MARKER.split(text)
    assert len(text) <= CAP
    assert head.startswith("y\ny\n")
    assert tail.endswith("y\nLAST")
    assert total == "300,000,005"
    assert len(head) + int(omitted.replace(",", "")) + len(tail + "\n") == 300_000_005


def test_one_long_line_is_cut_between_characters(pen):
    result = pen.terminal("""python3 -c "print('FIRST' + 'é' * 200000 + 'FAILED'); exit(3)" """)
    head, _, _, tail = MARKER.split(result["output"])
    assert result["exit_code"] == 3
    assert (head.rstrip("é"), tail.lstrip("é")) == ("FIRST", "FAILED")


def test_a_redrawn_line_keeps_only_its_last_frame(pen):
    command = r"for i in $(seq 9000); do printf '\r\033[Kstep %d' $i; done; printf '\nok\r\n'"
    assert output(pen, command) == "step 9000\nok"


def test_nothing_waits_for_the_person_at_toolpens_terminal(host, backend):
    host.commit_all()
    for number in range(40):
        host.git("commit", "-q", "--allow-empty", "-m", f"change {number}")
    host.git("config", "core.editor", "sleep 600 #")
    host.git("config", "core.pager", "sleep 600 #")
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"typed\n")
    pen = host.session(
        start_new_session=True, preexec_fn=lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    )
    assert output(pen, "git log").count("\nDate:") == 41
    assert output(pen, "git log", pty=True).count("\nDate:") == 41
    commit = pen.terminal("git commit --allow-empty")
    assert (commit["exit_code"], "empty commit message" in commit["output"]) == (1, True)
    assert output(pen, "cat") == ""
    assert pen.terminal("read x </dev/tty")["exit_code"] == 1
    assert os.read(terminal, 100) == b"typed\n"
    pen.close()
    os.close(keyboard)
    os.close(terminal)


def test_only_line_ends_are_trimmed(host, pen):
    host.write("a", "1\n\n")
    host.commit_all()
    host.write("a", "2\n\n")
    assert output(pen, "git status -s") == " M a"
    assert output(pen, "git diff").endswith("\n-1\n+2\n ")
    assert output(pen, r"printf '\n\n\ta \n\n'") == "\ta "


FLUSHING = [
    "echo hi > >(cat)",
    "exec > >(tee log) 2>&1; echo hi",
    "echo hi > >(sleep 0.1; cat | cat)",
    "exec > >(cat); sleep 300 & echo hi",
]


def test_output_arrives_through_a_child_that_is_still_flushing(pen):
    for command in FLUSHING:
        assert [output(pen, command) for _ in range(3)] == ["hi"] * 3, command
        job = pen.terminal(command, background=True)["session_id"]
        assert pen.call("process", action="wait", session_id=job)["output"] == "hi\n", command
    code = (
        "import subprocess as s; s.Popen('sleep 0.1; cat', shell=True, stdin=-1).stdin.write(b'hi')"
    )
    assert pen.call("execute_code", code=code)["output"] == "hi"


def test_a_daemon_is_not_waited_for_and_a_filter_that_is_given_up_is_declared(host):
    pen = host.session()
    for daemon in ("sleep 300 &", "sleep 300 | cat &"):
        assert pen.terminal(f"{daemon} echo hi") == {"output": "hi", "exit_code": 0, "error": None}
    assert "dropped" in pen.terminal("echo hi > >(sleep 300; cat)")["_warning"]


def test_a_virtual_environment_can_be_left_again(host, pen):
    output(pen, "python3 -m venv --without-pip .venv; source .venv/bin/activate")
    assert output(pen, "command -v python") == f"{host.workspace}/.venv/bin/python"
    output(pen, "deactivate")
    assert output(pen, 'echo "$PATH${VIRTUAL_ENV-}"') == SYSTEM_PATH
    assert pen.terminal("deactivate")["exit_code"] == 127


def test_functions_carry_over_with_the_variables_that_they_name(pen):
    definitions = r"""
shopt -s extglob; unnamed=1; readonly word=$'it\'s\n\xe9'
declare -A table=([a b]=1); list=(x "y z")
show() { printf '%q ' "$word" "${table[a b]}" "${list[1]}" "$LINENO"; }
my-case() { case $1 in @(a|b)) echo matched;; esac; }
nested() { inner() { cat <<'END'
}
END
}; }
shared() { echo exported; }; export -f shared
eval() { echo hijacked; }
"""
    output(pen, definitions)
    assert output(pen, "show").startswith(r"$'it\'s\n\351' 1 y\ z ")
    assert output(pen, "my-case b; nested; inner; bash -c shared") == "matched\n}\nexported"
    assert output(pen, "word=new; echo ${unnamed-}.") == "."
    assert output(pen, "show").startswith("new ")
    job = pen.terminal("inner", background=True)["session_id"]
    assert pen.call("process", action="wait", session_id=job)["output"] == "}\n"
    output(pen, "unset -f show my-case nested inner shared")
    assert pen.terminal("shopt -q extglob")["exit_code"] == 1
    assert output(pen, "echo ${word-gone}; compgen -A function") == "gone\n__tp\nexit"


def test_a_slow_call_keeps_the_functions_of_a_quick_one(host):
    pen = host.session()
    waiting = "touch begun; until [ -e go ]; do sleep 0.02; done; slow() { echo 1; }"
    slow = pen.start_call("terminal", command=waiting)
    eventually((host.workspace / "begun").exists)
    output(pen, "quick() { echo 2; }")
    host.write("go")
    pen.finish_call(slow)
    assert output(pen, "slow; quick") == "1\n2"


def test_text_is_utf8_unless_the_client_names_a_locale(host, backend):
    command = "echo été | sed 's/^./E/'"
    del host.env["LANG"]
    assert host.call("terminal", command=command)["output"] == "Eté"
    host.env["LC_ALL"] = "C"
    assert host.call("terminal", command=command)["output"] == "E\ufffdté"
