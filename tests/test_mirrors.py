"""The host's mirror settings and certificates arrive in the sandbox, and its credentials do not."""

import json

import mirror
import pytest
from harness import write

TOKEN = "made-up-token"
ONLINE = ("--policy", "online")
VARIABLES = [
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_DEFAULT_INDEX", "GOPROXY"),
    *("npm_config_registry", "NPM_CONFIG_REGISTRY", "CARGO_REGISTRIES_WORK_INDEX"),
]
FILES = {
    ".pip/pip.conf": "[install]\nextra_index_url:\n  {url}\n  # why\n  {url}\n",
    ".config/pip/pip.conf": "[global]\nindex-url = {url}\nproxy = http://me:{token}@example.com",
    ".npmrc": '@work:registry = "{url}"\n_auth={token}\n//example.com/:_authToken={token}\n',
    ".cargo/config.toml": 'env.A = "{token}"\n[registries.work]\nindex="{url}"\ntoken="{token}"',
    ".config/uv/uv.toml": '[[index]]\nurl = "{url}"\ndefault = true\npassword = "{token}"\n',
    ".config/go/env": "GOPROXY={url},direct\nGOAUTH={token}\n",
}
# All that a command can read of the settings, wherever they were put.
EVERYTHING = 'env; grep -rhs "" ~/.[cnp]* "$(dirname "${TMPDIR:-/tmp/x}")"; true'


def secret_url(name):
    return f"https://me:{TOKEN}@example.com/{name}/?token={TOKEN}"


def save_settings(host, encode=str.encode):
    for name, text in FILES.items():
        write(host.home / name, encode(text.format(url=secret_url(name), token=TOKEN)))


@pytest.mark.parametrize("kind", ["full", "docker"])
def test_mirror_settings_arrive_without_their_credentials(host, kind):
    save_settings(host)
    host.env |= {name: secret_url(name) for name in VARIABLES}
    host.env |= {"CARGO_REGISTRIES_WORK_TOKEN": TOKEN, "UV_INDEX_WORK_PASSWORD": TOKEN}
    seen = host.become(kind).sh(EVERYTHING, *ONLINE).stdout
    assert TOKEN not in seen
    for name in [*VARIABLES, *FILES]:
        assert f"https://example.com/{name}/" in seen, name
    unconfined = host.sh("grep -rh '' ~/.[cnp]*", "--backend", "local").stdout
    assert all(secret_url(name) in unconfined for name in FILES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_settings_are_read_however_they_were_saved(host, encoding):
    show = "cat ~/.config/pip/pip.conf ~/.npmrc ~/.cargo/config.toml ~/.config/uv/uv.toml"
    save_settings(host)
    plain = host.sh(show, *ONLINE).stdout
    assert '"default" = true, "url" = "https://example.com/.config/uv/uv.toml/"' in plain
    save_settings(host, lambda text: f"# café\n{text}".replace("\n", "\r\n").encode(encoding))
    run = host.sh(show, *ONLINE)
    assert (run.stdout, run.stderr) == (plain, "")


@pytest.mark.parametrize("name", [".cargo/config.toml", ".config/pip/pip.conf"])
def test_a_broken_file_is_skipped_and_never_quoted(host, name):
    write(host.home / name, f"[global]\n{TOKEN}\n")
    run = host.sh(f"test ! -e ~/{name}", *ONLINE)
    assert run.returncode == 0 and f"{name} is left out of the sandbox: line 2" in run.stderr
    assert TOKEN not in run.stderr
    # A sandbox without a network starts without a word about it.
    assert host.sh("true").stderr == ""


def test_the_policys_own_variables_win(host):
    host.env |= {name: secret_url(name) for name in VARIABLES}
    body = '[env]\npass = ["GOPROXY"]\nset = { npm_config_registry = "mine" }'
    show = "echo $GOPROXY $npm_config_registry $NPM_CONFIG_REGISTRY"
    run = host.sh(show, *host.policy(body, extends="online"))
    assert run.stdout.split() == [secret_url("GOPROXY"), "mine"]
    assert "example.com" not in host.sh("env").stdout


def test_the_mode_host_keeps_the_hosts_proxy_without_its_login(host):
    host.env["https_proxy"] = f"http://me:{TOKEN}@example.com:3128"
    run = host.sh("echo $https_proxy", *host.policy('[network]\nmode = "host"'))
    assert run.stdout == "http://example.com:3128\n"
    assert "example.com" not in host.sh("env", *ONLINE).stdout


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_only_the_certificates_of_a_bundle_are_copied(host, variable):
    certificate = mirror.make_certificates(host.outside).read_text()
    key = (host.outside / "ca.key").read_text()
    bundle = write(host.outside / "trusted/0a1b2c3d.0", f"{TOKEN}\n{key}{certificate}{key}")
    is_folder = variable == "SSL_CERT_DIR"
    host.env[variable] = str(bundle.parent if is_folder else bundle)
    show = f"cat ${variable}" + f"/{bundle.name}" * is_folder
    assert host.sh(show, *ONLINE).stdout == certificate
    granted = host.policy(f'[filesystem]\nread = ["{bundle.parent}"]', extends="online")
    assert host.sh(show, *granted).stdout == bundle.read_text()
    write(bundle, certificate * 5000)
    assert "is left out of the sandbox" in host.sh(show, *ONLINE).stderr


def test_a_file_that_the_policy_denies_is_not_carried(host):
    save_settings(host)
    host.env["SSL_CERT_FILE"] = str(mirror.make_certificates(host.outside))
    denying = host.policy(f'[filesystem]\ndeny = ["~/.npmrc", "{host.outside}"]', extends="online")
    for flags, is_carried in [(ONLINE, True), (denying, False)]:
        seen = host.sh(EVERYTHING, *flags).stdout
        assert ("@work:registry" in seen, "BEGIN CERTIFICATE" in seen) == (is_carried, is_carried)


def test_what_the_agent_can_write_does_not_choose_what_the_host_reads(host):
    ca = mirror.make_certificates(host.outside)
    settings = f"[global]\ncert = {ca}\n"
    host.commit_all()
    host.git("config", "http.sslCAInfo", ca)
    (host.workspace / "ca.pem").symlink_to(ca)
    (host.home / "ca.pem").symlink_to(host.workspace / "ca.pem")
    host.env["SSL_CERT_FILE"] = str(host.home / "ca.pem")
    host.env["PIP_CONFIG_FILE"] = str(host.write("pip.conf", settings))
    run = host.sh(EVERYTHING, *ONLINE)
    assert "BEGIN CERTIFICATE" not in run.stdout and run.stderr.count("the agent can write") == 2
    host.env["PIP_CONFIG_FILE"] = str(write(host.outside / "pip.conf", settings))
    assert "BEGIN CERTIFICATE" in host.sh(EVERYTHING, *ONLINE).stdout


@pytest.mark.parametrize("grant", ["read", "write"])
def test_a_granted_folder_is_left_as_it_is(host, grant):
    write(host.home / ".pip/pip.conf", "[global]\nindex-url = https://example.com/\n")
    (host.home / ".config").mkdir()
    flags = host.policy(f'[filesystem]\n{grant} = ["~/.config"]', extends="online")
    assert "example.com" in host.sh("cat $PIP_CONFIG_FILE", *flags).stdout
    assert not (host.home / ".config/pip").exists()


@pytest.mark.parametrize("variable", ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"])
def test_certificates_named_by_gits_moved_settings_are_carried(host, variable):
    ca = mirror.make_certificates(host.outside)
    settings = write(host.home / "moved/git/config", f"[http]\nsslcainfo = {ca}\n")
    host.env[variable] = str(settings if variable == "GIT_CONFIG_GLOBAL" else host.home / "moved")
    assert host.sh("cat $(git config http.sslCAInfo) </dev/null", *ONLINE).stdout == ca.read_text()


def test_certificates_named_by_an_included_or_a_granted_file_are_carried(host):
    ca = mirror.make_certificates(host.outside)
    write(host.home / ".gitconfig", "[include]\npath = work.gitconfig\n")
    write(host.home / "work.gitconfig", f"[http]\nsslcainfo = {ca}\n")
    write(host.home / ".config/pip/pip.conf", f"[global]\ncert = {ca}\n")
    flags = host.policy('[filesystem]\nread = ["~/.config/pip"]', extends="online")
    run = host.sh("cat $(git config http.sslCAInfo) $PIP_CERT", *flags)
    assert run.stdout == ca.read_text() * 2


def test_certificates_written_into_an_npmrc_are_carried_without_a_key(host):
    certificate = mirror.make_certificates(host.outside).read_text()
    key = (host.outside / "ca.key").read_text()
    write(host.home / ".npmrc", f"ca[]={json.dumps(key + certificate)}\nkey={json.dumps(key)}")
    assert host.sh("cat ~/.npmrc", *ONLINE).stdout == f"ca[]={json.dumps(certificate)}\n"
