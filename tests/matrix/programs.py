"""Everyday programs that lean on the kernel: pools, debuggers, terminals, servers, a browser."""

from harness import DEADLINE, eventually

from matrix.rows import Gap, Table, succeed
from matrix.toolchains import require

TASKS = Table()
READ_ONLY_PROC = Gap(
    ("masked-proc",),
    "`/proc` is the host's and read-only, so gdb cannot set a breakpoint.",
    "Cannot insert breakpoint",
)

POOLS = """
import concurrent.futures, multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(sum(pool.map(abs, [-1, -2])))
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        print(sum(pool.map(abs, [-3, -4])))
"""

ASYNCIO = """
import asyncio
async def main():
    child = await asyncio.create_subprocess_exec("echo", "hi", stdout=asyncio.subprocess.PIPE)
    print(await asyncio.to_thread(lambda: 7), (await child.communicate())[0].decode())
asyncio.run(main())
"""

UNIX_SOCKET = """
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("fork").Manager() as manager:
        print(manager.list([1, 2])[1])
"""

SERVER = """
import http.server, os, pathlib
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
pathlib.Path("address.new").write_text(f"http://127.0.0.1:{server.server_port}/")
os.rename("address.new", "address")
server.serve_forever()
"""

FETCH = "python3 -c 'import sys, urllib.request as r; print(r.urlopen(input()).read())' < address"

CHROMIUM = (
    "chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run"
    " --disable-background-networking --disable-component-update --disable-sync"
    " --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --user-data-dir=$(mktemp -d)"
)


def python(host, script):
    host.write("main.py", script)
    return succeed(host.session(), "python3 main.py")


def serve(host, pen):
    """Starts a server as a background job, and returns the job's id once it listens."""
    host.write("serve.py", SERVER)
    job = pen.terminal("python3 serve.py", background=True)["session_id"]

    def listening():
        if pen.call("process", action="poll", session_id=job)["status"] != "running":
            raise AssertionError(pen.call("process", action="log", session_id=job))
        return (host.workspace / "address").exists()

    eventually(listening)
    return job


@TASKS.row("Python: process pools")
def python_pools(host):
    assert python(host, POOLS) == "3\n7"


@TASKS.row("Python: asyncio, with a thread and a child")
def python_asyncio(host):
    assert python(host, ASYNCIO) == "7 hi"


@TASKS.row("Python: a `Manager`, over a Unix socket")
def python_manager(host):
    assert python(host, UNIX_SOCKET) == "2"


@TASKS.row("`gdb` and `strace` on the agent's program", READ_ONLY_PROC, heavy=True)
def debuggers(host):
    require("gdb", "gdb")
    require("strace", "strace")
    host.write(
        "main.c", "int twice(int n) { return 2 * n; }\nint main() { return twice(21) - 42; }"
    )
    pen = host.session()
    gdb = "cc -g main.c; gdb -batch -ex 'break twice' -ex run -ex 'print n' ./a.out"
    assert "$1 = 21" in succeed(pen, gdb)
    assert "exit_group(0)" in succeed(pen, "strace ./a.out")


@TASKS.row("A prompt answered on a pty")
def pty_prompt(host):
    host.write("ask.py", "import os\nprint('hello', input('name? '), os.isatty(0))\n")
    pen = host.session()
    job = {"session_id": pen.terminal("python3 ask.py", background=True, pty=True)["session_id"]}
    eventually(lambda: "name?" in pen.call("process", action="log", **job)["output"])
    pen.call("process", action="submit", data="pen", **job)
    ended = pen.call("process", action="wait", timeout=DEADLINE, **job)
    assert ended["exit_code"] == 0 and "hello pen True" in ended["output"]


@TASKS.row("A program that opens its own pty, as tmux does")
def own_pty(host):
    assert python(host, "import pty; pty.spawn('tty')").startswith("/dev/pts/")


@TASKS.row("A dev server: started, used and killed in three calls")
def dev_server(host):
    host.write("index.html", "served")
    pen = host.session()
    job = serve(host, pen)
    assert succeed(pen, FETCH) == "b'served'"
    pen.call("process", action="kill", session_id=job)
    assert "Connection refused" in pen.terminal(FETCH)["output"]


@TASKS.row("Headless Chromium on a page served inside", heavy=True)
def chromium(host):
    require("chromium", "chromium")
    host.write("index.html", "<body><script>document.body.append('answer ', 6 * 7)</script>")
    pen = host.session()
    serve(host, pen)
    assert "answer 42" in succeed(pen, f"{CHROMIUM} --dump-dom $(cat address)")
