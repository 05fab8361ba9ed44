"""A company's mirror in the test's network: one tiny package for each tool, behind a made-up CA.

Run as a program, it is the server: `mirror.py ADDRESS FOLDER CERTIFICATE KEY LOG`.
"""

import base64
import functools
import hashlib
import http.server
import io
import json
import ssl
import subprocess
import sys
import tarfile
import threading
import zipfile

NAME = "files.example.com"
URL = f"https://{NAME}"
GREETING = "hello from the mirror"


def make_certificates(folder, names=(NAME,)):
    """Leaves `ca.pem`, `ca.key`, `server.pem` and `server.key` in the folder."""
    alternatives = ",".join(f"DNS:{name}" for name in names)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for rest in [
        "-subj /CN=made-up -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        f"-subj /CN={NAME} -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        f" -addext subjectAltName={alternatives} -addext basicConstraints=CA:FALSE",
    ]:
        subprocess.run(f"{new} {rest}".split(), cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def python_index():
    packed, info = io.BytesIO(), "tiny-1.0.dist-info"
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr("tiny.py", f"print({GREETING!r})")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    name = "tiny-1.0-py3-none-any.whl"
    link = f'<!DOCTYPE html><a href="/{name}">{name}</a>'
    return {name: packed.getvalue(), "simple/tiny/index.html": link}


def npm_registry(name, path):
    manifest = {"name": name, "version": "1.0.0"}
    files = {"package/package.json": json.dumps(manifest)}
    files["package/index.js"] = f"console.log({GREETING!r})"
    packed = tarball(files)
    dist = {"tarball": f"{URL}/{path}.tgz", "shasum": hashlib.sha1(packed).hexdigest()}
    dist["integrity"] = f"sha512-{base64.b64encode(hashlib.sha512(packed).digest()).decode()}"
    versions = {"1.0.0": manifest | {"dist": dist}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    listing["time"] = dict.fromkeys(("modified", "1.0.0"), "2020-01-01T00:00:00.000Z")
    return {path: json.dumps(listing), f"{path}.tgz": packed}


def cargo_registry():
    manifest = '[package]\nname = "tiny"\nversion = "1.0.0"\n'
    source = f'pub const GREETING: &str = "{GREETING}";'
    crate = tarball({"tiny-1.0.0/Cargo.toml": manifest, "tiny-1.0.0/src/lib.rs": source})
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "index/config.json": json.dumps({"dl": f"{URL}/crates"}),
        "index/ti/ny/tiny": json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}),
        "crates/tiny/1.0.0/download": crate,
    }


def packages():
    """The mirror's files, by path."""
    npm = npm_registry("tiny", "npm/tiny") | npm_registry("@work/tiny", "scoped/@work/tiny")
    return {"greeting": GREETING} | python_index() | npm | cargo_registry()


def serve(address, folder, certificate, key, log):
    class Files(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            with open(log, "a") as file:
                print(self.requestline, self.headers, file=file)

        def log_message(self, *_):
            pass

    handler = functools.partial(Files, directory=folder)
    plain, secure = (http.server.ThreadingHTTPServer((address, it), handler) for it in (80, 443))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    threading.Thread(target=plain.serve_forever).start()
    print("ready", flush=True)
    secure.serve_forever()


if __name__ == "__main__":
    serve(*sys.argv[1:])
