//! Where each toolchain keeps its per-user folders, and the variables that move them.
//!
//! The table grants nothing: the shipped policies and the blocklist name the usual places.

pub(super) struct Folder {
    /// Its place under home when no variable is set.
    pub usual: &'static str,
    /// The variables that move it, strongest first. `NAME/more` is a folder inside the one named.
    pub moved_by: &'static str,
    /// With one of these on `PATH`, a cache in the folder is kept though the host has none yet.
    pub programs: &'static str,
    /// The variable that points the toolchain at a copy of the folder, or nothing. Text after a `=`
    /// goes before the path.
    pub pointer: &'static str,
}

/// In place of programs: the cache is kept on every host, since a project often installs the tool.
pub(super) const ALWAYS: &str = "*";

/// Downloads or build results, which work from any place.
const fn store(
    usual: &'static str,
    moved_by: &'static str,
    programs: &'static str,
    pointer: &'static str,
) -> Folder {
    Folder { usual, moved_by, programs, pointer }
}

/// Programs or settings. Other files record their paths, so a copy would not do.
const fn fixed(usual: &'static str, moved_by: &'static str) -> Folder {
    Folder { usual, moved_by, programs: "", pointer: "" }
}

/// The folders that many programs share.
pub(super) const XDG: [Folder; 4] = [
    store(".cache", "XDG_CACHE_HOME", "", "XDG_CACHE_HOME"),
    fixed(".config", "XDG_CONFIG_HOME"),
    fixed(".local/share", "XDG_DATA_HOME"),
    fixed(".local/state", "XDG_STATE_HOME"),
];

pub(super) const TOOLCHAINS: &[Folder] = &[
    // Rust, and compiler caches.
    store(".cargo", "CARGO_HOME", ALWAYS, "CARGO_HOME"),
    fixed(".rustup", "RUSTUP_HOME"),
    store(".cache/sccache", "SCCACHE_DIR", "sccache", "SCCACHE_DIR"),
    store(".cache/ccache", "", "ccache", ""),
    // ccache prefers this one only if it exists.
    store(".ccache", "CCACHE_DIR", "", "CCACHE_DIR"),
    // Python.
    store(".cache/pip", "PIP_CACHE_DIR", ALWAYS, "PIP_CACHE_DIR"),
    store(".cache/uv", "UV_CACHE_DIR", ALWAYS, "UV_CACHE_DIR"),
    store(".cache/pre-commit", "PRE_COMMIT_HOME", ALWAYS, "PRE_COMMIT_HOME"),
    store(".cache/pypoetry", "POETRY_CACHE_DIR", "poetry", "POETRY_CACHE_DIR"),
    store(".cache/rattler", "PIXI_CACHE_DIR RATTLER_CACHE_DIR", "pixi", "PIXI_CACHE_DIR"),
    store(".conda/pkgs", "CONDA_PKGS_DIRS", "conda mamba micromamba", "CONDA_PKGS_DIRS"),
    Folder { programs: "uv", ..fixed(".local/share/uv/python", "UV_PYTHON_INSTALL_DIR") },
    fixed(".local/share/uv/tools", "UV_TOOL_DIR"),
    fixed(".local/share/uv/credentials", "UV_CREDENTIALS_DIR"),
    fixed(".local/share/pipx", "PIPX_HOME"),
    fixed(".local/share/pypoetry", "POETRY_HOME"),
    fixed(".config/pypoetry", "POETRY_CONFIG_DIR"),
    fixed(".pyenv", "PYENV_ROOT"),
    fixed(".virtualenvs", "WORKON_HOME"),
    fixed("micromamba", "MAMBA_ROOT_PREFIX"),
    fixed(".pixi", "PIXI_HOME"),
    // JavaScript.
    store(".npm", "npm_config_cache NPM_CONFIG_CACHE", ALWAYS, "npm_config_cache"),
    store(".cache/node/corepack", "COREPACK_HOME", "corepack", "COREPACK_HOME"),
    store(".cache/pnpm", "", "pnpm", ""),
    Folder { programs: "pnpm", ..fixed(".local/share/pnpm", "PNPM_HOME") },
    fixed(".config/pnpm", "PNPM_CONFIG_HOME"),
    store(".cache/yarn", "YARN_CACHE_FOLDER", "yarn", "YARN_CACHE_FOLDER"),
    store(
        ".yarn/berry",
        "YARN_GLOBAL_FOLDER XDG_DATA_HOME/yarn/berry",
        "yarn",
        "YARN_GLOBAL_FOLDER",
    ),
    fixed(".bun", "BUN_INSTALL"),
    store(
        ".bun/install/cache",
        "BUN_INSTALL_CACHE_DIR BUN_INSTALL/install/cache XDG_CACHE_HOME/.bun/install/cache",
        "bun",
        "BUN_INSTALL_CACHE_DIR",
    ),
    store(".cache/deno", "DENO_DIR", "deno", "DENO_DIR"),
    fixed(".deno", "DENO_INSTALL"),
    fixed(".nvm", "NVM_DIR"),
    fixed(".nodenv", "NODENV_ROOT"),
    fixed(".volta", "VOLTA_HOME"),
    fixed(".local/share/fnm", "FNM_DIR"),
    fixed(".local/state/fnm_multishells", "XDG_RUNTIME_DIR/fnm_multishells"),
    // Browsers for tests.
    store(".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", "", "PLAYWRIGHT_BROWSERS_PATH"),
    store(".cache/puppeteer", "PUPPETEER_CACHE_DIR", "", "PUPPETEER_CACHE_DIR"),
    store(".cache/Cypress", "CYPRESS_CACHE_FOLDER", "", "CYPRESS_CACHE_FOLDER"),
    store(".cache/selenium", "SE_CACHE_PATH", "", "SE_CACHE_PATH"),
    // Go.
    fixed("go", "GOPATH"),
    store("go/pkg/mod", "GOMODCACHE", ALWAYS, "GOMODCACHE"),
    store(".cache/go-build", "GOCACHE", "go", "GOCACHE"),
    fixed(".goenv", "GOENV_ROOT"),
    // Java. Projects bring Maven and Gradle along as wrappers.
    store(".m2/repository", "", ALWAYS, "MAVEN_OPTS=-Dmaven.repo.local="),
    store(".m2/wrapper", "MAVEN_USER_HOME/wrapper", "java", ""),
    store(".gradle", "GRADLE_USER_HOME", "java", "GRADLE_USER_HOME"),
    fixed(".gradle/jdks", ""),
    fixed(".sdkman", "SDKMAN_DIR"),
    // .NET.
    store(".nuget/packages", "NUGET_PACKAGES", "dotnet", "NUGET_PACKAGES"),
    fixed(".dotnet", "DOTNET_CLI_HOME/.dotnet"),
    // Ruby.
    fixed(".rbenv", "RBENV_ROOT"),
    fixed(".gem/ruby", "GEM_HOME"),
    Folder { programs: "gem", ..fixed(".local/share/gem/ruby", "") },
    store(".bundle/cache", "BUNDLE_USER_CACHE", "bundle", "BUNDLE_USER_CACHE"),
    // Managers of many languages.
    fixed(".asdf", "ASDF_DATA_DIR"),
    fixed(".local/share/mise", "MISE_DATA_DIR"),
    fixed(".local/state/mise", "MISE_STATE_DIR"),
    store(".cache/mise", "MISE_CACHE_DIR", "", "MISE_CACHE_DIR"),
];
