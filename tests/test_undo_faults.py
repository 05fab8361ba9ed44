"""Checkpoints in a hostile tree, and under kills, damage and shortages."""

import os
import pty
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import DEADLINE, eventually, write
from undoing import listed, paths, report, snapshot, store, succeed

SWAP = """
import ctypes, sys
exchange = ctypes.CDLL(None).renameat2
while True:
    exchange(-100, b"app", -100, b"door", 2)
"""


def many_files(host, count):
    for number in range(count):
        host.write(f"app/{number % 10}/{number}", f"{number}\n")


@pytest.mark.parametrize("force", [[], ["--force"]])
@pytest.mark.parametrize("when", ["in the call", "after it"])
def test_undo_follows_no_link_out_of_the_workspace(host, when, force):
    for name in ("app/a", "app/sub/b", "file", "hard"):
        host.write(name, "inside")
    for name in ("a", "new", "sub/b"):
        write(host.outside / name, "outside")
    before, outside = snapshot(host.workspace), snapshot(host.outside)
    plant = "rm -rf app; ln -s ../outside app; ln -sf ../outside/a file; ln -f ../outside/a hard"
    host.flags += ["--backend", "local"]
    host.sh("touch app/new; echo x | tee app/a file hard; chmod 700 app/sub")
    if when == "in the call":
        report(host, "undo")
        assert host.sh(plant).returncode == 0
    else:
        subprocess.run(["bash", "-ec", plant], cwd=host.workspace, check=True)
    is_whole = when == "in the call" or force
    report(host, "undo", *force, status=0 if is_whole else 1)
    assert snapshot(host.outside) == outside
    if is_whole:
        assert snapshot(host.workspace)["app/a"] == before["app/a"]
        assert (host.workspace / "hard").read_text() == "inside"
    host.toolpen("redo", *force)
    assert snapshot(host.outside) == outside


def test_a_folder_swapped_for_a_link_during_an_undo_leads_nowhere(host):
    many_files(host, 100)
    for number in range(10):
        write(host.outside / f"{number}/{number}", "outside")
    outside = snapshot(host.outside)
    (host.workspace / "door").symlink_to(host.outside)
    host.sh("rm app/*/*")
    restored = 0
    with subprocess.Popen(["python3", "-c", SWAP], cwd=host.workspace) as swapper:
        try:
            eventually((host.workspace / "app").is_symlink)
            for words in ["undo", "redo"] * 4:
                run = host.toolpen(words, "--force")
                assert run.returncode in (0, 1), run.stderr
                restored += run.stdout.count("  added ")
        finally:
            swapper.kill()
    assert restored and snapshot(host.outside) == outside


def test_a_hostile_tree_neither_stalls_nor_fools_undo(host):
    host.write("app/a", "work").chmod(0o755)
    before, pen = snapshot(host.workspace), host.session()
    succeed(
        pen,
        r"""chmod u+s app/a; echo x > app/a; mkdir -p app/.toolpen-undo-draft/node_modules
        touch $'line\n  deleted  forged\e[2J'; mkfifo pipe; ln -s loop loop; ln -s /dev/zero zero
        mkdir -p .git/objects/pack; mkfifo .git/index; echo junk > .git/objects/pack/pack-$(
        printf %040d 0).idx; mkdir -p locked/in; touch locked/in/a; chmod 500 locked/in locked
        name=$(printf %0200d 0); (for _ in {1..25}; do mkdir $name; cd $name; done)""",
    )
    text = host.toolpen("changes").stdout
    assert "\n  deleted  forged" not in text and "\x1b" not in text
    undone = report(host, "undo")
    assert {"pipe", ".git/index"} < set(paths(undone["not_covered"]))
    assert snapshot(host.workspace / "app")["a"] == before["app/a"]
    assert set(os.listdir(host.workspace)) == {"app", "pipe", ".git", "0" * 200}
    subprocess.run(["rm", "-rf", "0" * 200], cwd=host.workspace, check=True)


def test_a_damaged_object_is_never_written_out(host):
    for number in range(70):
        host.write(f"tracked/{number}", f"{number}\n")
    host.commit_all()
    blob = host.git("rev-parse", "HEAD:tracked/0").strip()
    host.write("damaged", "precious")
    host.write("missing", "vanishing")
    sound = host.write("sound", "sound")
    host.sh("rm -rf damaged missing sound tracked .git")
    objects = {path.read_bytes(): path for path in (store(host) / "objects").iterdir()}
    objects[b"precious"].write_text("pernicio")
    objects[b"vanishing"].unlink()
    loose = store(host) / "git" / blob[:2] / blob[2:]
    loose.chmod(0o600)
    loose.write_bytes(next(it for it in store(host).glob("git/??/*") if it != loose).read_bytes())
    assert "damaged" in host.toolpen("changes", "--diff").stderr
    conflicts = {it["path"]: it["reason"] for it in report(host, "undo", status=1)["conflicts"]}
    assert conflicts == {
        "damaged": "its saved copy is damaged",
        "missing": "its saved copy is missing",
        "tracked/0": "its saved copy is damaged",
        f".git/objects/{blob[:2]}/{blob[2:]}": "its saved copy is damaged",
    }
    assert sound.exists() and not any((host.workspace / path).exists() for path in conflicts)


def test_a_damaged_journal_is_named_and_a_damaged_store_stops_no_call(host):
    host.write("a", "work")
    host.sh("rm a")
    (journal,) = (store(host) / "sessions").iterdir()
    journal.write_bytes(journal.read_bytes().replace(b"\x01a", b"\x01b"))
    run = host.toolpen("undo")
    assert run.returncode == 2 and str(journal) in run.stderr and not os.listdir(host.workspace)
    for path in (store(host) / "objects").iterdir():
        path.write_text("junk")
    file = host.write("a", "work")
    host.sh("rm a")
    report(host, "undo")
    assert file.read_text() == "work"


def test_an_undo_that_is_killed_can_be_run_again_and_redone(host):
    many_files(host, 300)
    before = snapshot(host.workspace)
    host.sh("rm -r app/[0-4]; sed -i s/$/x/ app/*/*; mkdir new; touch new/{1..50}")
    after, cut = snapshot(host.workspace), 0
    signs = [(host.workspace / it).exists for it in ("app/0", "app/0/0", "app/3/3")]
    for has_begun in [lambda: True, *signs]:
        with host.popen("undo", stdout=subprocess.DEVNULL) as undo:
            while not has_begun() and undo.poll() is None:
                pass
            undo.kill()
        cut += snapshot(host.workspace) not in (before, after)
        report(host, "undo")
        assert snapshot(host.workspace) == before
        report(host, "redo")
        assert snapshot(host.workspace) == after
    assert cut, "no kill fell in the middle of an undo"


def test_a_session_that_is_killed_leaves_a_store_that_opens(host):
    many_files(host, 200)
    before, dice = snapshot(host.workspace), random.Random(16)
    # In the first checkpoint, in the command, and in the checkpoint after it.
    for sign in (None, None, "started", "ended", "ended"):
        pen = host.session()
        pen.start_call("terminal", command="touch started; sed -i s/$/x/ app/*/*; touch ended")
        if sign:
            eventually((host.workspace / sign).exists)
        time.sleep(dice.random() / 50)
        family = Path(f"/proc/{pen.process.pid}/task/{pen.process.pid}/children").read_text()
        pen.process.kill()
        pen.process.wait()
        eventually(lambda family=family: not any(map(is_running, family.split())))
        report(host, "undo", "--force")
        assert snapshot(host.workspace) == before


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_after_a_kill_what_may_be_the_users_is_a_conflict(host):
    gone, mine = host.write("gone", "work"), host.write("mine", "old")
    pen = host.session()
    pen.start_call("terminal", command="rm gone; sleep 600")
    eventually(lambda: not gone.exists())
    pen.process.kill()
    pen.process.wait()
    mine.write_text("new")
    assert paths(report(host, "undo", status=1)["conflicts"]) == ["mine"]
    assert (gone.read_text(), mine.read_text()) == ("work", "new")


def test_on_a_full_disk_the_call_runs_and_says_so_once(host):
    disk = host.home / ".toolpen/undo"
    disk.mkdir(parents=True)
    mount = f'mount -t tmpfs -o size=256k none {disk}; exec "$@"'
    host.launcher = ["unshare", "-Urm", "bash", "-ec", mount, "-"]
    pen = host.session()
    ballast = Path(f"/proc/{pen.process.pid}/root{disk}/ballast")
    with pytest.raises(OSError, match="No space"):
        ballast.write_bytes(bytes(1 << 20))
    assert "cannot be undone" in succeed(pen, "echo 1 > a")["_warning"]
    assert "_warning" not in succeed(pen, "echo 2 > a")
    ballast.unlink()
    mark = pen.request("toolpen/checkpoint")["mark"]
    succeed(pen, "head -c 1000000 /dev/zero > large; echo 3 > a")
    assert paths(pen.request("toolpen/restore", mark=mark)["not_covered"]) == ["large"]
    assert (host.workspace / "a").read_text() == "2\n"


def test_past_the_bound_on_bytes_small_files_are_still_saved(host):
    for number in range(33):
        os.truncate(host.write(f"data/{number}"), 64 << 20)
    file, pen = host.write("a", "work"), host.session()
    assert "more than 2 GiB" in succeed(pen, "echo 1 > a")["_warning"]
    assert "_warning" not in succeed(pen, "echo 2 > a")
    report(host, "undo")
    assert file.read_text() == "work" and len(report(host, "changes")["left_out"]) == 33


@pytest.mark.heavy
def test_past_the_bound_on_files_the_call_runs_and_says_so_once(host):
    for folder in range(10):
        first = host.write(f"{folder}/first")
        for number in range(50_001):
            os.link(first, f"{first}{number}")
    pen = host.session("--backend", "local")
    assert "more than 500000 files" in succeed(pen, "touch a")["_warning"]
    assert "_warning" not in succeed(pen, "touch b")
    assert listed(host) == {}


@pytest.mark.heavy
def test_a_long_first_checkpoint_shows_progress_and_keeps_no_reader_waiting(host):
    for number in range(24):
        os.truncate(host.write(f"data/{number}", str(number)), 64 << 20)
    terminal, screen = pty.openpty()
    pen = host.session(stderr=screen)
    os.close(screen)
    command = pen.start_call("terminal", command="true")
    eventually(lambda: any(host.home.glob(".toolpen/undo/v1/*/objects/*")))
    assert "content" in pen.call("read_file", path=host.write("a", "text").name)
    assert not command.done()
    # However fast this machine is, the checkpoint has now taken long.
    pen.process.send_signal(signal.SIGSTOP)
    time.sleep(1.1)
    pen.process.send_signal(signal.SIGCONT)
    command.result(DEADLINE)
    assert b"saving a checkpoint" in os.read(terminal, 4096)
    os.close(terminal)
