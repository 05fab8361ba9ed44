//! The settings that are carried. In a name, `*` stands for any text, and a last `?` for one
//! more key of a dotted path.

use self::Kind::{Certificates, Channels, Plain, Text, Urls};

/// What a value holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Kind {
    /// No credential and no path to follow.
    Plain,
    /// One URL or several.
    Urls,
    /// A name, or a URL that may have conda's token in its path.
    Channels,
    /// Free text, such as a program's flags. It is left out if it may hold a credential.
    Text,
    /// The path of a file or folder of certificates.
    Certificates,
}

pub(super) type Keys = &'static [(Kind, &'static str)];

const VARIABLES: Keys = &[
    (Urls, "PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS PIP_TRUSTED_HOST"),
    (Urls, "UV_INDEX UV_DEFAULT_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL UV_FIND_LINKS"),
    (Urls, "UV_INSECURE_HOST UV_PYTHON_INSTALL_MIRROR"),
    (Plain, "UV_INDEX_STRATEGY UV_NATIVE_TLS UV_SYSTEM_CERTS NODE_USE_SYSTEM_CA"),
    (Urls, "NPM_CONFIG_REGISTRY NPM_CONFIG_@*:REGISTRY COREPACK_NPM_REGISTRY"),
    (Urls, "YARN_REGISTRY YARN_NPM_REGISTRY_SERVER PNPM_CONFIG_REGISTRY"),
    (Urls, "BUN_CONFIG_REGISTRY JSR_URL NVM_NODEJS_ORG_MIRROR FNM_NODE_DIST_MIRROR"),
    (Urls, "PLAYWRIGHT_DOWNLOAD_HOST PUPPETEER_DOWNLOAD_BASE_URL CYPRESS_DOWNLOAD_MIRROR"),
    (Urls, "MVNW_REPOURL"),
    (Urls, "CARGO_REGISTRIES_*_INDEX RUSTUP_DIST_SERVER RUSTUP_UPDATE_ROOT"),
    (Plain, "CARGO_REGISTRY_DEFAULT CARGO_REGISTRIES_CRATES_IO_PROTOCOL"),
    (Plain, "CARGO_NET_GIT_FETCH_WITH_CLI"),
    (Urls, "GOPROXY GOSUMDB"),
    (Plain, "GOPRIVATE GONOPROXY GONOSUMDB"),
    (Certificates, "SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE REQUESTS_CA_BUNDLE"),
    (Certificates, "CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT NPM_CONFIG_CAFILE"),
    (Certificates, "CARGO_HTTP_CAINFO GIT_SSL_CAINFO GIT_SSL_CAPATH"),
];
const PROXIES: Keys = &[(Urls, "HTTP_PROXY HTTPS_PROXY ALL_PROXY"), (Plain, "NO_PROXY")];

pub(super) const PIP: Keys =
    &[(Urls, "index-url extra-index-url index find-links trusted-host"), (Certificates, "cert")];
pub(super) const NPM: Keys = &[(Urls, "registry @*:registry"), (Certificates, "cafile")];
pub(super) const GO: Keys = &[
    (Urls, "GOPROXY GOSUMDB"),
    (Plain, "GOPRIVATE GONOPROXY GONOSUMDB GOTOOLCHAIN CGO_ENABLED"),
    (Text, "GOFLAGS"),
];
pub(super) const CARGO: Keys = &[
    (Urls, "source.*.registry source.*.git registries.*.index"),
    (Plain, "source.*.replace-with source.*.directory source.*.local-registry"),
    (Plain, "source.*.branch source.*.tag source.*.rev"),
    (Plain, "registry.default registries.crates-io.protocol net.git-fetch-with-cli"),
    (Certificates, "http.cainfo"),
    // With other flags than the host's, cargo would build everything anew on each side.
    (Text, "alias.* build.rustflags build.rustdocflags target.*.rustflags target.*.runner"),
    (Plain, "build.jobs build.target build.incremental build.rustc-wrapper target.*.linker"),
    (Plain, "profile.* term.* resolver.* net.retry net.offline"),
];
pub(super) const UV: Keys = &[
    (Urls, "index.url index-url extra-index-url find-links allow-insecure-host"),
    (Urls, "pip.index-url pip.extra-index-url pip.find-links python-install-mirror"),
    (Plain, "index.name index.default index.explicit index.format index-strategy"),
    (Plain, "pip.index-strategy native-tls system-certs"),
];
pub(super) const POETRY: Keys = &[
    (Urls, "repositories.*.url"),
    (Plain, "virtualenvs.create virtualenvs.in-project virtualenvs.options.*"),
];
pub(super) const CONDA: Keys = &[
    (Channels, "channels default_channels channel_alias custom_channels.* custom_multichannels.*"),
    (Plain, "channel_priority solver"),
];
pub(super) const PNPM: Keys = &[
    (Urls, "registry registries.*"),
    (Plain, "ignoreScripts minimumReleaseAge minimumReleaseAgeExclude saveExact"),
];
pub(super) const YARN: Keys = &[
    (Urls, "npmRegistryServer npmScopes.*.npmRegistryServer unsafeHttpWhitelist"),
    (Plain, "enableGlobalCache enableScripts enableTelemetry nodeLinker"),
    (Certificates, "httpsCaFilePath"),
];
pub(super) const BUN: Keys = &[
    (Urls, "install.registry install.registry.url install.scopes.*.url install.scopes.?"),
    (Plain, "install.exact install.linker install.minimumReleaseAge"),
    (Certificates, "install.cafile"),
];
/// A `<server>` holds the logins, and `<properties>` often do.
pub(super) const MAVEN: Keys = &[
    (Urls, "settings.mirrors.mirror.url settings.profiles.profile.*epository.url"),
    (Plain, "settings.mirrors.mirror.id settings.mirrors.mirror.mirrorOf"),
    (Plain, "settings.mirrors.mirror.blocked settings.offline settings.pluginGroups.pluginGroup"),
    (Plain, "settings.activeProfiles.activeProfile settings.profiles.profile.id"),
    (Plain, "settings.profiles.profile.activation.activeByDefault"),
    (Plain, "settings.profiles.profile.*epository.id"),
    (Plain, "settings.profiles.profile.*epository.releases.enabled"),
    (Plain, "settings.profiles.profile.*epository.snapshots.enabled"),
];
pub(super) const GRADLE: Keys = &[
    (Plain, "org.gradle.caching org.gradle.configuration-cache org.gradle.daemon"),
    (Plain, "org.gradle.parallel org.gradle.workers.max org.gradle.java.*"),
    (Text, "org.gradle.jvmargs"),
];
pub(super) const NUGET: Keys = &[
    (Urls, "configuration.packageSources.add.value"),
    (Plain, "configuration.packageSources.add.key configuration.packageSources.clear"),
    (Plain, "configuration.packageSources.add.protocolVersion"),
    (Plain, "configuration.packageSources.add.allowInsecureConnections"),
    (Plain, "configuration.disabledPackageSources.* configuration.packageSourceMapping.*"),
];
pub(super) const GEM: Keys = &[(Urls, ":sources"), (Text, "gem install update")];
pub(super) const BUNDLER: Keys = &[(Urls, "BUNDLE_MIRROR__*"), (Plain, "BUNDLE_JOBS BUNDLE_PATH")];
pub(super) const MISE: Keys = &[(Plain, "tools.? tools.*.version")];
pub(super) const SCRIPT: Keys = &[(Text, "*")];

pub(super) fn find(keys: Keys, name: &str) -> Option<Kind> {
    let matches = |pattern: &str| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => match pattern.strip_suffix('?') {
            Some(start) => name.strip_prefix(start).is_some_and(|rest| !rest.contains('.')),
            None => pattern == name,
        },
    };
    keys.iter().find(|(_, patterns)| patterns.split(' ').any(matches)).map(|(kind, _)| *kind)
}

/// Behind toolpen's own proxy, the host's is of no use.
pub(super) fn of_variable(name: &str, with_proxies: bool) -> Option<Kind> {
    let name = name.to_uppercase();
    find(VARIABLES, &name).or_else(|| find(PROXIES, &name).filter(|_| with_proxies))
}

/// npm reads its variables in any letter case.
pub(super) fn same_variable(one: &str, other: &str) -> bool {
    one == other || (one.eq_ignore_ascii_case(other) && one.to_lowercase().starts_with("npm_"))
}
