//! Each tool's file of user-level settings: where it is, and how it is written.

use super::{
    formats::{self, Format},
    keys::{self, Keys},
};

pub(super) struct Tool {
    /// Its usual places under home. Of several the last wins, and the copy goes there.
    pub places: &'static [&'static str],
    pub format: Format,
    pub keys: Keys,
    /// Tells the tool where the file is.
    pub variable: Option<&'static str>,
    /// Overrides the certificates that the file names.
    pub certificates_variable: Option<&'static str>,
}

const fn tool(places: &'static [&'static str], format: Format, keys: Keys) -> Tool {
    Tool { places, format, keys, variable: None, certificates_variable: None }
}

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        variable: Some("PIP_CONFIG_FILE"),
        certificates_variable: Some("PIP_CERT"),
        ..tool(&[".pip/pip.conf", ".config/pip/pip.conf"], formats::pip, keys::PIP)
    },
    Tool {
        variable: Some("UV_CONFIG_FILE"),
        ..tool(&[".config/uv/uv.toml"], formats::toml, keys::UV)
    },
    tool(&[".config/pypoetry/config.toml"], formats::toml, keys::POETRY),
    Tool { variable: Some("CONDARC"), ..tool(&[".condarc"], formats::yaml, keys::CONDA) },
    Tool {
        variable: Some("npm_config_userconfig"),
        certificates_variable: Some("npm_config_cafile"),
        ..tool(&[".npmrc"], formats::npm, keys::NPM)
    },
    tool(&[PNPM_INI], formats::npm, keys::NPM),
    tool(&[PNPM_YAML], formats::yaml, keys::PNPM),
    tool(&[".config/pnpm/auth.ini"], formats::npm, keys::NPM),
    tool(&[".yarnrc"], formats::yarn, keys::NPM),
    tool(&[".yarnrc.yml"], formats::yaml, keys::YARN),
    tool(&[".bunfig.toml"], formats::toml, keys::BUN),
    Tool { variable: Some("GOENV"), ..tool(&[".config/go/env"], formats::properties, keys::GO) },
    tool(&[".m2/settings.xml"], formats::xml, keys::MAVEN),
    tool(&[".gradle/gradle.properties"], formats::properties, keys::GRADLE),
    tool(&[".nuget/NuGet/NuGet.Config"], formats::xml, keys::NUGET),
    Tool { variable: Some("GEMRC"), ..tool(&[".gemrc"], formats::yaml, keys::GEM) },
    Tool {
        variable: Some("BUNDLE_USER_CONFIG"),
        ..tool(&[".bundle/config"], formats::yaml, keys::BUNDLER)
    },
    Tool {
        variable: Some("MISE_GLOBAL_CONFIG_FILE"),
        ..tool(&[".config/mise/config.toml"], formats::toml, keys::MISE)
    },
];

/// pnpm reads the first up to version 10, and the second from then on.
pub(super) const PNPM_INI: &str = ".config/pnpm/rc";
pub(super) const PNPM_YAML: &str = ".config/pnpm/config.yaml";

pub(super) const CARGO: Tool = Tool {
    certificates_variable: Some("CARGO_HTTP_CAINFO"),
    ..tool(&[".cargo/config.toml"], formats::toml, keys::CARGO)
};

/// Gradle's mirrors are set in scripts, which have no keys to choose from.
pub(super) const GRADLE_SCRIPT: Tool = tool(&[], formats::script, keys::SCRIPT);
