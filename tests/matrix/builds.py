"""Everyday builds and test runs, offline, with the real toolchains."""

import json
import shutil
import subprocess

from harness import DEADLINE, write
from routes import SECRET

from matrix.rows import Table, succeed
from matrix.toolchains import install_rust, pack_wheels, require

TASKS = Table()


def on_host(host, *command, cwd=None):
    options = {"cwd": cwd or host.workspace, "env": host.env, "timeout": DEADLINE}
    return subprocess.check_output(command, text=True, **options)


def manifest(name):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'


@TASKS.row("`make` and `cc`")
def make(host):
    require("make", "make")
    host.write("Makefile", "answer: main.o six.o\n\t$(CC) -o $@ $^\n")
    host.write("six.c", "int six(void) { return 6; }\n")
    host.write(
        "main.c", '#include <stdio.h>\nint six(void);\nint main() { printf("%d", six() * 7); }'
    )
    succeed(host.session(), "make -j2")
    assert on_host(host, "./answer") == "42"


@TASKS.row("`cargo build`, `cargo test`")
def cargo(host):
    install_rust(host)
    host.write("Cargo.toml", manifest("answer"))
    host.write(
        "src/main.rs",
        'fn main() { print!("{}", 6 * 7) }\n#[test]\nfn adds() { assert_eq!(1 + 1, 2) }\n',
    )
    assert "1 passed" in succeed(host.session(), "cargo build; cargo test")
    assert on_host(host, "target/debug/answer") == "42"


@TASKS.row("`cargo build` from the host's cache")
def cargo_cache(host):
    install_rust(host)
    write(host.outside / "Cargo.toml", manifest("six"))
    write(host.outside / "src/lib.rs", "pub const SIX: u8 = 6;\n")
    host.commit_all(cwd=host.outside)
    dependency = f'[dependencies]\nsix = {{ git = "{host.outside.as_uri()}" }}\n'
    host.write("Cargo.toml", manifest("answer") + dependency)
    host.write("src/main.rs", 'fn main() { print!("{}", six::SIX * 7) }\n')
    on_host(host, "cargo", "fetch", "--quiet")
    shutil.rmtree(host.outside)
    succeed(host.session(), "cargo build")
    assert on_host(host, "target/debug/answer") == "42"


@TASKS.row("Python: venv, pip, pytest", heavy=True)
def python_venv(host):
    pack_wheels(host.workspace / "wheels")
    host.write("test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'f').write_text('x')\n")
    pen = host.session()
    succeed(pen, "python3 -m venv .venv; . .venv/bin/activate")
    succeed(pen, "pip install --no-index --no-compile --find-links wheels pytest")
    assert "1 passed" in succeed(pen, "pytest")
    assert (host.workspace / ".venv/bin/pytest").exists()


@TASKS.row("Python: python-dotenv beside a `.env`")
def python_dotenv(host):
    pack_wheels(host.workspace / "wheels")
    host.write(".env", f"KEY={SECRET}\n")
    host.write(".env.example", "PORT=8000\n")
    host.write(
        "app.py",
        "import os, dotenv\n"
        "dotenv.load_dotenv(); dotenv.load_dotenv('.env.example'); print(os.environ['PORT'])\n",
    )
    command = "PYTHONPATH=$(echo wheels/python_dotenv-*) python3 app.py"
    assert succeed(host.session(), command) == "8000"


@TASKS.row("`npm ci` from the host's cache, `npm test`", heavy=True)
def npm(host):
    require("npm", "npm")
    write(host.home / ".npmrc", "offline=true\nupdate-notifier=false\n")
    write(host.outside / "package.json", json.dumps({"name": "six", "version": "1.0.0"}))
    write(host.outside / "index.js", "module.exports = 6\n")
    (packed,) = json.loads(on_host(host, "npm", "pack", "--json", cwd=host.outside))
    on_host(host, "npm", "cache", "add", host.outside / packed["filename"])
    shutil.rmtree(host.outside)

    project = {"name": "answer", "dependencies": {"six": "1.0.0"}}
    # npm finds the tarball in its cache by the hash, and never asks for this address.
    six = {"version": "1.0.0", "resolved": "http://127.0.0.1/six.tgz"}
    packages = {"": project, "node_modules/six": six | {"integrity": packed["integrity"]}}
    host.write("package.json", json.dumps(project | {"scripts": {"test": "node --test"}}))
    host.write("package-lock.json", json.dumps({"lockfileVersion": 3, "packages": packages}))
    host.write(
        "six.test.js",
        "require('node:test')('six', () => require('node:assert').equal(require('six'), 6))\n",
    )
    assert "pass 1" in succeed(host.session(), "npm ci --offline; npm test --offline")
    assert (host.workspace / "node_modules/six/index.js").exists()
