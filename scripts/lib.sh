# Set-up shared by the scripts, the benches and CI. Source it from the repository's root.
# shellcheck shell=bash

PYTHON=${PYTHON:-python3}
TARGET=$(realpath -m "${CARGO_TARGET_DIR:-target}")
# One more than there are cores, since many tests wait.
export WORKERS=$(($(nproc) + 1))

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Stops at the first missing prerequisite, and says how to get it.
check_prerequisites() {
    [[ $(uname -s) == Linux ]] || die "toolpen needs Linux. Use WSL2 or a virtual machine."

    # A rustup installed a moment ago is not yet on this shell's PATH.
    have cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    have cargo || die "Rust is missing. Install it with rustup: https://rustup.rs"
    local needed found
    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(cargo --version | cut -d' ' -f2)
    printf '%s\n' "$needed" "$found" | sort --check=quiet --version-sort ||
        die "Rust $found is older than $needed. Run 'rustup update', or see https://rustup.rs"

    have cc || die "A C linker is missing. Run 'apt install build-essential' or 'dnf install gcc'."
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
        die "Python 3.10 or later is missing. Run 'apt install python3' or 'dnf install python3'," \
            "or set PYTHON to its path."
}

# Usage: build_binary PROFILE
build_binary() {
    cargo build --profile "$1" --locked
    export TOOLPEN_BIN=$TARGET/$1/toolpen
}

# Usage: make_venv FOLDER REQUIREMENTS. Does nothing if FOLDER is up to date.
make_venv() {
    local venv=$1 requirements=$2
    if cmp -s "$requirements" "$venv/installed.txt" && [[ -x $venv/bin/python ]]; then
        return
    fi
    "$PYTHON" -m venv --clear --without-pip "$venv"
    "$venv/bin/python" -m ensurepip >/dev/null 2>&1 || install_pip "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    cp "$requirements" "$venv/installed.txt"
}

# Hermes Agent is the peer in tests/test_hermes.py. Its many packages get a venv of their own.
install_hermes() {
    have rg || die "Hermes needs ripgrep. Run 'apt install ripgrep' or 'cargo install ripgrep'."
    "$PYTHON" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' ||
        die "Hermes needs Python 3.11, 3.12 or 3.13. Set PYTHON to the path of one."
    make_venv "$TARGET/hermes-venv" tests/hermes/requirements.txt
    export HERMES_PYTHON=$TARGET/hermes-venv/bin/python
}

# Usage: install_node_packages SOURCE FOLDER. Does nothing if FOLDER is up to date.
install_node_packages() {
    have npm || die "The heavy tests need Node.js 20 or later, and npm. See https://nodejs.org"
    if ! cmp -s "$1/package-lock.json" "$2/installed.json"; then
        install -D -m 644 -t "$2" "$1"/package{,-lock}.json
        (cd "$2" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
        cp "$1/package-lock.json" "$2/installed.json"
    fi
}

# The official TypeScript client and the conformance suite, for tests/test_mcp_*.py.
install_mcp_packages() {
    export MCP_PACKAGES=$TARGET/mcp-packages
    install_node_packages tests/node "$MCP_PACKAGES"
}

# The package managers of tests/matrix/packages.py that no system package provides.
install_toolchains() {
    install_node_packages tests/matrix/node "$TARGET/toolchains"
    make_venv "$TARGET/toolchains/venv" tests/matrix/requirements.txt
}

# Ray runs the cluster in tests/test_ray.py.
install_ray() {
    make_venv "$TARGET/ray-venv" tests/ray_cluster/requirements.txt
    export RAY_PYTHON=$TARGET/ray-venv/bin/python
}

# The four agent frameworks of tests/test_frameworks.py, with their own test suites.
install_frameworks() {
    make_venv "$TARGET/frameworks-venv" tests/frameworks/requirements.txt
    export FRAMEWORKS_PYTHON=$TARGET/frameworks-venv/bin/python
}

# Debian and Ubuntu ship Python without ensurepip. pip's wheel can install itself, and either
# the host's pip or apt can fetch that wheel without root.
install_pip() {
    local venv=$1 downloads=$1/downloads wheel
    mkdir "$downloads"
    "$PYTHON" -m pip download --quiet --no-deps --dest "$downloads" pip 2>/dev/null ||
        (cd "$downloads" && apt-get download -qq python3-pip-whl && dpkg-deb -x ./*.deb .) ||
        die "$PYTHON has neither ensurepip nor pip. Run 'apt install python3-venv'."
    wheel=$(find "$downloads" -name 'pip-*.whl' -print -quit)
    "$venv/bin/python" "$wheel/pip" install --quiet --no-index "$wheel"
    rm -r "$downloads"
}
