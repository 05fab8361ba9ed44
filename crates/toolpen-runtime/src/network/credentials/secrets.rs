//! Reads the credentials' secrets on the host. No error repeats one.

use std::{collections::HashMap, env, path::Path};

use toolpen_net::Secret;
use toolpen_policy::{
    Access, Denial, Guarantee, Reason, Target,
    floor::Feature,
    network::{Credential, SecretSource},
    refusal::Refusal,
    resolve, text,
};
use toolpen_tools::Setup;

use crate::{Error, network::settings::is_writable};

/// By the name of their credentials. It fails if the floor forbids a route.
pub(in crate::network) fn read_secrets(setup: &Setup) -> Result<HashMap<String, Secret>, Error> {
    let named = |it: &Credential| Ok((it.name.clone(), read(it, setup)?));
    setup.policy.network().credentials().iter().map(named).collect()
}

/// Finds the commonest fault before a sandbox is made. It reads no file, which a fork would copy.
pub(crate) fn check_secret_variables(setup: &Setup) -> Result<(), Error> {
    let credentials = setup.policy.network().credentials().iter();
    let mut of_variables = credentials.filter(|it| matches!(it.secret, SecretSource::Env(_)));
    of_variables.try_for_each(|it| read(it, setup).map(drop))
}

fn read(credential: &Credential, setup: &Setup) -> Result<Secret, Error> {
    let (floor, network) = (setup.policy.floor(), setup.policy.network());
    let of_host = || network.refusal(&credential.endpoint()).filter(Refusal::is_by_floor);
    if let Some(refusal) = floor.refusal(Feature::Credentials).or_else(of_host) {
        return Err(Error::Config(format!("{credential}: {}. Nothing ran", Denial::from(refusal))));
    }
    let secret = text_of(&credential.secret, setup).and_then(|text| {
        let secret = Secret::new(credential, &text);
        let secret = secret.map_err(|why| format!("{why}; put just the secret there"))?;
        match copy_inside(text.trim(), setup) {
            Some(name) => Err(format!("commands would see in {name}; take it out of there")),
            None => Ok(secret),
        }
    });
    secret.map_err(|problem| {
        let source = &credential.secret;
        Error::Config(format!(
            "{credential} takes its secret from {source}, which {problem}. Nothing ran"
        ))
    })
}

fn text_of(source: &SecretSource, setup: &Setup) -> Result<String, String> {
    match source {
        SecretSource::Env(name) => {
            let value = env::var_os(name).ok_or("is not set; set it where toolpen starts")?;
            Ok(value.to_string_lossy().into_owned())
        }
        SecretSource::File(path) if is_exposed(path, setup) => {
            Err("commands could reach; move it out of the policy's grants".to_owned())
        }
        SecretSource::File(path) => {
            text::read(path).map_err(|why| format!("cannot be read: {why}; put the secret there"))
        }
    }
}

/// The variable or the carried settings that hold `secret` too, as a mirror's URL may.
fn copy_inside(secret: &str, Setup { env, injected, .. }: &Setup) -> Option<String> {
    let variable = env.iter().find(|(_, value)| value.to_string_lossy().contains(secret));
    let file = || injected.files.iter().find(|file| file.text.contains(secret));
    let variable = variable.map(|(name, _)| name.display().to_string());
    variable.or_else(|| file().map(|file| format!("their copy of {}", file.name)))
}

/// A command that can replace the file could have any other file of the host's sent in its place.
fn is_exposed(path: &Path, Setup { policy, findings, confined, .. }: &Setup) -> bool {
    let real = resolve(path);
    let is_granted =
        matches!(policy.permission(Access::Read, Target::file(&real)), Reason::Granted(_));
    let has_masks = findings.assess(Guarantee::SecretMasks, policy, false).is_ok();
    *confined && (is_writable(policy, path) || (is_granted && !has_masks))
}
