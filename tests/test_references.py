"""`@` references: the grammar, the blocks, the budget, the policy, git, and completion."""

import json
import os
import threading
from contextlib import contextmanager

import pytest
from harness import write

pytestmark = pytest.mark.usefixtures("backend")

SECRET = "made-up-secret"
ATTACHED = "\n\n--- Attached Context ---\n\n"
LIFT = '[filesystem]\nexcept = ["**/.env"]'


def expand(host, text, *flags, **options):
    run = host.toolpen("expand", "--json", *flags, stdin=text, **options)
    assert run.returncode in (0, 1), run.stderr
    result = json.loads(run.stdout)
    assert run.returncode == result["blocked"]
    assert result["original_message"] == text
    assert result["message"].startswith(text)
    return result


def attached(result):
    return result["message"].partition(ATTACHED)[2]


def prompt(pen, text, **arguments):
    result = pen.request("prompts/get", name="expand", arguments={"message": text, **arguments})
    return result["messages"][0]["content"]["text"]


def complete(pen, text):
    ref, argument = {"type": "ref/prompt", "name": "expand"}, {"name": "message", "value": text}
    return pen.request("completion/complete", ref=ref, argument=argument)["completion"]["values"]


@contextmanager
def meanwhile(step):
    """Repeats `step` on a thread."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_the_message_stays_intact_above_its_blocks(host):
    host.write("a.py", "one\ntwo\nsix\n")
    text = "  Fix\r\n\n    this (@file:a.py:2-3), and @file:a.py:2-3. \n"
    result = expand(host, text)
    block = "📄 @file:a.py:2-3 (2 tokens)\n```python\ntwo\nsix\n```"
    assert result["message"] == text + ATTACHED + block
    assert (result["expanded"], result["warnings"], result["injected_tokens"]) == (True, [], 13)
    first = result["references"][0]
    assert (first["kind"], first["target"], first["line_start"]) == ("file", "a.py", 2)
    assert text[first["start"] : first["end"]] == first["raw"] == "@file:a.py:2-3"
    assert host.toolpen("expand", "@file:a.py:2-3").stdout.rstrip("\n").endswith(block)


def test_text_without_references_comes_back_unchanged(host):
    text = "add @acme/widgets and @diff-kit/core, mail a@diff.test, keep @property"
    result = expand(host, text)
    assert (result["message"], result["warnings"], result["expanded"]) == (text, [], False)


def test_a_reference_ends_where_a_reader_sees_it_end(host):
    for name in ("a.py", "b.py", "说明", "报告（1）.txt", "a,b", "my notes", "src/x"):
        host.write(name, "text\n")
    cases = {
        "检查@file:a.py，谢谢": "a.py",
        "（@file:a.py）": "a.py",
        "@file:a.pyを直して": "a.py",
        "@file:a.py:1를 고쳐": "a.py",
        "@file:说明を読んで": "说明",
        "看@file:报告（1）.txt。": "报告（1）.txt",
        "@file:a.py,@file:b.py": "a.py b.py",
        "@folder:srcと@file:a,b;@file:b.py": "src a,b b.py",
        "@folder:src/を見て": "src/",
        "**@file:a.py** _@file:b.py_ ~~@file:说明~~": "a.py b.py 说明",
        "[@file:a.py](http://example.com) [b](@file:b.py)": "a.py b.py",
        "|@file:a.py|<b>@file:b.py</b>|": "a.py b.py",
        "`@file:a.py`/`@file:b.py`": "a.py b.py",
        "«@file:a.py» @file:b.py—then @file:a,b's end": "a.py b.py a,b",
        "راجع @file:a.py، @file:“my notes”": "a.py my notes",
    }
    result = expand(host, "\n".join(cases))
    assert " ".join(it["target"] for it in result["references"]) == " ".join(cases.values())
    assert result["warnings"] == []
    # None of these is read as a shorter name that exists.
    result = expand(host, "@file:a.py.bak @file:a.py_old @folder:src/新建 @file:c.pyを")
    assert len(result["warnings"]) == 4 and not attached(result)
    assert result["warnings"][-1] == "@file:c.py: no such file"


def test_content_decides_what_is_text(host):
    host.write("wide one.dat", "café\r\nwide\r\n".encode("utf-16"))
    host.write("old.bin", "déjà".encode("latin-1"))
    host.write("fence.md", "````\n@file:old.bin\n")
    host.write("image.txt", b"\x89PNG\0\0\0\x01" * 4)
    blocks = attached(expand(host, '@file:"wide one.dat":1 @file:old.bin @file:image.txt'))
    assert "```\ncafé\r\n```" in blocks
    assert "```\ndéjà\n```" in blocks
    assert "📎 @file:image.txt (binary, 32 bytes)" in blocks
    blocks = attached(expand(host, "@file:fence.md"))
    assert blocks.endswith("\n`````markdown\n````\n@file:old.bin\n`````")


def test_a_bad_reference_warns_and_the_rest_attach(host):
    host.write("a.txt", "first\nlast")
    os.mkfifo(host.workspace / "pipe")
    causes = {
        "@file:gone": "no such file",
        "@file:.": "folder",
        "@file:pipe": "pipe",
        "@folder:a.txt": "not a folder",
        "@file:a.txt:0": "counted from 1",
        "@file:a.txt:2-1": "ends before it starts",
        "@file:a.txt:3": "has 2 lines",
        "@file:a.txt:2-9": "cut short",
        "@file:a.txt:1-": "not valid",
        "@file:a.txt:" + "9" * 30: "not valid",
        "@file:'open": "not closed",
        "@file:": "names nothing",
        "@git:x": "number of commits",
        "@diff": "not in a git repository",
        "@url:nowhere": "not a URL",
    }
    result = expand(host, "\n".join(causes))
    for (raw, cause), warning in zip(causes.items(), result["warnings"], strict=True):
        assert warning.startswith(f"{raw}: ")
        assert cause in warning
        assert f"\n- {warning}\n" in result["message"]
    assert attached(result) == "📄 @file:a.txt:2-9 (1 tokens)\n```\nlast\n```"
    assert "no such file" in host.toolpen("expand", "@file:gone").stderr


def test_the_budget_warns_then_refuses(host):
    host.write("a.txt", "é" * 4000)
    assert expand(host, "@file:a.txt", "--context-length", 4100)["warnings"] == []
    warned = expand(host, "@file:a.txt", "--context-length", 2100)
    assert "25%" in warned["warnings"][0]
    assert "é" * 4000 in attached(warned)
    refused = expand(host, "@file:a.txt", "--context-length", 2000)
    assert (refused["blocked"], refused["message"]) == (True, "@file:a.txt")
    assert "50%" in refused["warnings"][0]


def test_a_huge_file_is_refused_unread_and_its_ranges_work(host):
    os.truncate(host.write("huge.log", "line\n" * 5000), 1 << 40)
    assert expand(host, "@file:huge.log")["blocked"]
    assert attached(expand(host, "@file:huge.log:4999-5000")).endswith("```\nline\nline\n```")


def test_the_message_and_its_references_are_bounded(host):
    host.write("a", "x")
    assert not expand(host, "@file:a " * 100)["blocked"]
    assert "over 100 references" in expand(host, "@file:a " * 101)["warnings"][0]
    assert "1 MiB" in expand(host, "@file:a " + "x" * (1 << 20))["warnings"][0]


def test_a_folder_is_a_true_tree(host):
    host.git("init", "-q")
    host.write(".gitignore", "*.log\n")
    for name in ("a/deep/x.py", "a/y.py", "b/z\n.py", "top.py", "a/run.log", "b/.env"):
        host.write(f"src/{name}", "one\ntwo\n")
    host.write("src/blob", b"\0\1\2")
    (host.workspace / "src/door").symlink_to("b/.env")
    (host.workspace / "src/loop").symlink_to(".")
    assert attached(expand(host, "@folder:src")).split("\n")[1:] == [
        "src/",
        "- a/",
        "  - deep/",
        "    - x.py (2 lines)",
        "  - y.py (2 lines)",
        "- b/",
        "  - z\\n.py (2 lines)",
        "- blob (3 bytes)",
        "- loop (link)",
        "- top.py (2 lines)",
        "(left out: 2 denied by the policy)",
    ]
    assert "  - .env (2 lines)" in attached(expand(host, "@folder:src", *host.policy(LIFT)))


def test_a_cut_tree_keeps_its_top(host):
    for number in range(250):
        host.write(f"many/{number:03}")
    host.write("top")
    lines = attached(expand(host, "@folder:.")).split("\n")
    assert lines[-3:] == ["  - 197 (0 lines)", "  - ...", "- top (0 lines)"]


def test_no_spelling_reaches_a_blocked_file(host):
    host.write(".env", SECRET)
    host.write("sub/.ENV", SECRET)
    write(host.home / ".ssh/key", SECRET)
    (host.workspace / "door").symlink_to(".env")
    text = "@file:.env @file:sub/../.env @file:door @file:sub/.ENV @file:~/.ssh/key @folder:~/.ssh"
    result = expand(host, text)
    assert attached(result) == ""
    assert ["blocklist" in warning for warning in result["warnings"]] == [True] * 6
    assert SECRET in attached(expand(host, "@file:door", *host.policy(LIFT)))


def test_a_link_swapped_in_gains_nothing(host):
    host.write(".env", SECRET)
    host.write("plain", "harmless")
    door, spare = host.workspace / "door", host.workspace / "spare"

    def swap():
        for target in (".env", "plain"):
            spare.symlink_to(target)
            spare.replace(door)

    pen = host.session()
    with meanwhile(swap):
        assert not any(SECRET in prompt(pen, "@file:door") for _ in range(200))
    assert "harmless" in prompt(pen, "@file:door")


def test_git_references_attach_what_git_prints(host):
    host.write("sub/a.txt", "one\n")
    host.write("touched.txt", "same\n")
    host.git("init", "-q")
    host.git("add", "-A")
    assert host.git("diff", "--staged") in attached(expand(host, "@staged"))
    assert "no commits" in expand(host, "@git:1")["warnings"][0]
    host.commit_all()
    assert "(no output)" in attached(expand(host, "@diff"))
    host.git("mv", "sub/a.txt", "sub/b.txt")
    host.commit_all()
    host.write("new.txt", "staged\n")
    host.git("add", "-A")
    host.write("sub/b.txt", "two\n")
    commands = {"@diff": "diff", "@staged": "diff --staged", "@git:2": "log -2 -p"}
    printed = {raw: host.git(*command.split()) for raw, command in commands.items()}
    os.utime(host.workspace / "touched.txt", (1, 1))
    index = (host.workspace / ".git/index").read_bytes()
    for raw, command in commands.items():
        heading, _, body = attached(expand(host, raw)).partition("\n")
        assert heading.startswith(f"🧾 git {command} (")
        assert body == f"```diff\n{printed[raw]}```"
    assert (host.workspace / ".git/index").read_bytes() == index
    assert "only the last 10" in expand(host, "@git:99")["warnings"][0]


def test_a_conflict_is_screened_too(host):
    def commit(word):
        host.write("a.txt", f"{word}\n")
        host.write(".env", f"{SECRET}-{word}\n")
        host.commit_all()

    commit("base")
    host.git("checkout", "-qb", "other")
    commit("theirs")
    host.git("checkout", "-q", "main")
    commit("ours")
    host.git("read-tree", "-m", "main~", "main", "other")
    host.write("a.txt", "resolved\n")
    host.write(".env", f"{SECRET}-resolved\n")
    result = expand(host, "@diff @staged")
    assert "+resolved" in attached(result)
    assert SECRET not in result["message"]


@pytest.mark.parametrize("raw", ["@diff", "@staged", "@git:2"])
def test_denied_files_are_left_out_of_git_references(host, raw):
    changed = [".env", 'sub/odd "*\n é/.env', "vault/a", "vault/b"]
    for index, name in enumerate([*changed, "gone/.env", "moved/.env", "copied/.env"]):
        host.write(name, f"{SECRET}\n" + f"{index}\n" * 40)
    host.write("sub/ok.txt", "old\n")
    host.commit_all()
    for name in changed:
        host.write(name, f"{SECRET} anew\n")
    host.write("sub/ok.txt", "visible\n")
    (host.workspace / "gone/.env").unlink()
    (host.workspace / "moved/.env").rename(host.workspace / "renamed.txt")
    host.write("copy.txt", (host.workspace / "copied/.env").read_bytes())
    host.git("add", "-N", "renamed.txt", "copy.txt")
    if raw == "@staged":
        host.git("add", "-A")
    elif raw == "@git:2":
        host.commit_all()
    settings = {"diff.noprefix": "true", "diff.relative": "true", "color.ui": "always"}
    for key, value in {**settings, "core.worktree": host.outside}.items():
        host.git("config", key, value)

    deny = host.policy('[filesystem]\ndeny = ["vault"]')
    result = expand(host, raw, *deny, cwd=host.workspace / "sub")
    assert SECRET not in result["message"]
    assert "+++ b/sub/ok.txt\n@@ -1 +1 @@\n-old\n+visible\n" in attached(result)
    warnings = "\n".join(result["warnings"])
    for name in (".env", "gone/.env", "renamed.txt", "copy.txt", "vault"):
        assert f'{raw}: "{name}" is left out' in warnings
    assert 'blocklist "**/.env"' in warnings
    lifted = expand(host, raw, *host.policy(LIFT))
    assert attached(lifted).count(f"+{SECRET} anew") == len(changed)


def test_a_secret_that_changes_while_git_runs_stays_out(host):
    host.write(".env", "A=1\n")
    host.write("a.txt", "old\n")
    host.commit_all()
    host.write("a.txt", "new\n")
    # This git changes the secret between the listing and the patch.
    script = f'case "$*" in *--patch*) echo {SECRET} >.env;; esac\nPATH=${{PATH#*:}} exec git "$@"'
    host.write("bin/git", f"#!/bin/sh\n{script}\n").chmod(0o755)
    host.env["PATH"] = f"{host.workspace}/bin:{host.env['PATH']}"
    result = expand(host, "@diff")
    assert "+new" in attached(result)
    assert SECRET not in result["message"]
    assert SECRET in attached(expand(host, "@diff", *host.policy(LIFT)))


def test_a_repositorys_configuration_runs_nothing(host):
    mark, inner = host.workspace / "ran", host.workspace / "inner"
    spy = host.write("spy", f"#!/bin/sh\necho >>{mark}\nexit 1\n")
    spy.chmod(0o755)
    host.write(".gitattributes", "a diff=x filter=x=y\nb filter=long\n")
    host.write("inner/.gitattributes", "* filter=own\n")
    names = ("a", "b", "inner/c")
    for name in names:
        host.write(name, "old\n")
    host.commit_all(cwd=inner)
    host.commit_all()
    signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n -----END PGP SIGNATURE-----\n\n"
    commit = host.git("cat-file", "commit", "HEAD").replace("\n\n", signature, 1)
    signed = host.git("hash-object", "-wt", "commit", write(host.outside / "commit", commit))
    host.git("update-ref", "HEAD", signed.strip())
    for name in names:
        host.write(name, "new\n")
    (host.workspace / ".git/hooks").mkdir(exist_ok=True)
    (host.workspace / ".git/hooks/post-index-change").symlink_to(spy)
    host.git("config", "filter.own.clean", spy, cwd=inner)
    programs = "diff.external diff.x.command diff.x.textconv core.fsmonitor core.pager gpg.program"
    for key in [*programs.split(), "filter.x=y.clean", "filter.long.process"]:
        host.git("config", key, spy)
    host.git("config", "log.showSignature", "true")
    host.git("config", "filter.long.required", "true")
    host.git("config", "diff.submodule", "diff")

    result = expand(host, "@diff @staged @git:1")
    assert result["warnings"] == []
    assert attached(result).count("-old\n+new\n") == 2
    assert not mark.exists()
    host.sh("git log -1")
    assert mark.exists()


def test_references_follow_cd_but_no_export(host):
    host.write("sub/a.txt", "old\n")
    host.commit_all()
    host.write("sub/a.txt", "new\n")
    host.write("bin/git", "#!/bin/sh\necho impostor\n").chmod(0o755)
    pen = host.session()
    pen.terminal("export PATH=$PWD/bin:$PATH GIT_DIR=/nowhere; cd sub")
    assert "impostor" in pen.terminal("git")["output"]
    text = prompt(pen, "@diff @file:a.txt")
    assert "-old\n+new\n" in text
    assert text.endswith("```\nnew\n```")
    assert pen.terminal("echo @file:a.txt")["output"].strip() == "@file:a.txt"


def test_attachments_bring_their_folders_rules(host):
    host.write("api/AGENTS.md", "Use tabs.")
    host.write("api/a.py", "pass\n")
    for raw in ("@file:api/a.py", "@folder:api"):
        assert "Use tabs." in expand(host, raw)["rules"][0]["content"]


def test_completion_offers_what_can_be_attached(host):
    for name in ("src/a.py", "src/my notes.md", "src/odd:1", "src/sub dir/b", "src/.env.example"):
        host.write(name, "x")
    host.write("src/.env", SECRET)
    write(host.home / ".ssh/key", SECRET)
    (host.workspace / "src/door").symlink_to(".env")
    for number in range(120):
        host.write(f"many/{number}")
    pen = host.session()
    offered = ["@file:src/a.py", '@file:"src/my notes.md"', '@file:"src/odd:1"']
    for typed, completions in {
        "see @f": ["see @file:", "see @folder:"],
        "@file:a and @st": ["@file:a and @staged"],
        "@file:src/": [*offered, '@file:"src/sub dir/"'],
        "@folder:src/": ['@folder:"src/sub dir/"'],
        "@file:'src/my n": ['@file:"src/my notes.md"'],
        '@file:"src/sub dir/"': ['@file:"src/sub dir/b"'],
        "@file:src/.e": ["@file:src/.env.example"],
        "@file:~/.ssh/": [],
        "@file:src/a.py done": [],
        "mail a@f": [],
    }.items():
        assert complete(pen, typed) == completions, typed
    assert prompt(pen, " ".join(offered)).count("📄") == len(offered)
    assert len(complete(pen, "@file:many/")) == 100
    assert complete(host.session(*host.policy(LIFT)), "@file:src/d") == ["@file:src/door"]
