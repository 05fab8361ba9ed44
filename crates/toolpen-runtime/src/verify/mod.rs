//! Starts the real sandbox, probes both sides of every rule, and compares with the policy's verdicts.

mod network;
mod proxy;
mod sandbox;
mod variables;

use std::env;

use toolpen_policy::{Guarantee, Policy};
use toolpen_review::verify::{Confinement, Samples, compare};
pub use toolpen_review::verify::{Probe, Status, Verification};
use toolpen_sandbox::{Mechanism, resolver_files};

use self::sandbox::Sandbox;
use crate::{Config, Error};

/// Names a rule to leave out of the sandbox. Nothing but this module reads it.
const OMIT: &str = "TOOLPEN_VERIFY_OMIT";

/// Probes the policy of `config` in a sandbox, whichever backend it names.
pub async fn verify(config: &Config) -> Result<Verification, Error> {
    let omitted = env::var_os(OMIT).filter(|text| !text.is_empty());
    let omitted = omitted.map(|text| text.to_string_lossy().into_owned());
    let built_from = match &omitted {
        None => config.policy.clone(),
        Some(text) => config.policy.omitting(text).ok_or_else(|| {
            Error::Config(format!(
                "{OMIT} is {text:?}, and no rule is written so; copy one from \
                 `toolpen policy show`, or unset it"
            ))
        })?,
    };
    let samples = Samples::gather(&config.policy);
    let sandbox = Sandbox::start(config, built_from).await?;
    let outcome = probe(&config.policy, &samples, &sandbox).await;
    let mut warnings = sandbox.findings.warnings(&config.policy, false);
    sandbox.close().await;
    let (paths, others) = outcome?;
    warnings.extend(samples.warnings);
    Ok(Verification::new(paths, others, omitted, warnings))
}

/// The probes of paths, and those of the network and the variables.
async fn probe(
    policy: &Policy,
    samples: &Samples<'_>,
    sandbox: &Sandbox,
) -> Result<(Vec<Probe>, Vec<Probe>), Error> {
    let sights = sandbox.look_at(samples.paths()).await?;
    let is_missing = |it: &Guarantee| sandbox.findings.assess(*it, policy, false).is_err();
    let confinement = Confinement {
        has_mounts: sandbox.findings.mechanism() == Mechanism::Mounts,
        has_broker: sandbox.findings.mechanism() == Mechanism::Broker,
        missing: Guarantee::ALL.into_iter().filter(is_missing).collect(),
    };
    let mut probes = compare(policy, &confinement, samples, &sights);
    if sandbox.findings.mechanism() != Mechanism::Landlock {
        // The sandbox has its own versions of these, so the host's are not there to be read.
        let replaced = resolver_files(policy);
        probes
            .retain(|probe| replaced.iter().all(|path| path.as_os_str() != probe.target.as_str()));
    }
    let mut others = network::probes(policy.network(), sandbox).await?;
    others.extend(variables::variables(policy, sandbox).await?);
    Ok((probes, others))
}
