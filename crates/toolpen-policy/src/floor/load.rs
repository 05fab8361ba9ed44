//! Reads a floor's TOML, and binds a policy to it.

use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::{Feature, Floor, FloorSetting, LAYER};
use crate::{
    Access, Guarantee, Limits, Origin, Places, Policy, PolicyError, Rule, Target,
    document::{self, Filesystem, List},
    load::parse_guarantee,
    network::{CeilingTable, SecretSource},
    paths::Resolver,
    places::Anchorer,
    provenance::hash_of,
    resolve,
    source::Source,
};

/// Without these, a policy could make a sandbox that holds none of a floor's rules.
const ALWAYS_REQUIRED: [Guarantee; 4] =
    [Guarantee::Files, Guarantee::Network, Guarantee::HostSockets, Guarantee::SystemCalls];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    filesystem: Restrictions,
    #[serde(default)]
    network: CeilingTable,
    #[serde(default)]
    limits: document::Limits,
    #[serde(default)]
    sandbox: Sandbox,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Restrictions {
    deny: List,
    protect: List,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sandbox {
    required: List,
    local: Option<Spanned<bool>>,
    live_grants: Option<Spanned<bool>>,
    credentials: Option<Spanned<bool>>,
}

impl Policy {
    #[doc(hidden)]
    pub fn floor(&self) -> &Floor {
        &self.floor
    }

    /// Whether a deny or protect of the floor refuses `access` to `target`.
    #[doc(hidden)]
    pub fn floor_refuses(&self, access: Access, target: Target<'_>) -> bool {
        self.restrictions_on(access, target).any(Rule::is_from_floor)
    }

    /// Applies each floor in turn. None can undo another, since each only takes away.
    pub(crate) fn bind_to_floors(&mut self, anchorer: &mut Anchorer) -> Result<(), PolicyError> {
        let mut files = Vec::new();
        for floor in &anchorer.places.floors {
            let source = floor.source();
            self.bind_to(&source, anchorer).map_err(|error| PolicyError {
                problem: format!("the floor is broken: {}", error.problem),
                remedy: error.remedy.replace("docs/policies.md", "docs/floor.md"),
                ..error
            })?;
            self.floor.files.push(source.name.clone());
            files.push(source.file());
        }
        self.floor.hash = (!files.is_empty()).then(|| hash_of(&files));
        Ok(())
    }

    /// A route asks no rule when it connects or reads its secret, so the floor is asked here.
    pub(crate) fn check_routes_against_the_floor(&self) -> Result<(), PolicyError> {
        for route in self.network.credentials() {
            let of_secret = || {
                let SecretSource::File(file) = &route.secret else { return None };
                let refusal = |path: &Path| self.refusal(Access::Read, Target::file(path));
                [refusal(file), refusal(&resolve(file))]
                    .into_iter()
                    .flatten()
                    .find(|it| it.is_by_floor())
            };
            let of_host = || self.network.refusal(&route.endpoint()).filter(|it| it.is_by_floor());
            if let Some(refusal) =
                self.floor.refusal(Feature::Credentials).or_else(of_host).or_else(of_secret)
            {
                let problem =
                    format!("the credential {:?} is ruled out by {}", route.name, refusal.cause);
                return Err(route.origin.error(problem, "use a policy without that credential"));
            }
        }
        Ok(())
    }

    /// The last rule decides, and a sandbox is lenient with some of the built-in ones.
    pub(crate) fn put_the_floor_last(&mut self) {
        for list in [&mut self.denies, &mut self.protects] {
            list.sort_by_key(Rule::is_from_floor);
        }
    }

    fn bind_to(&mut self, source: &Source, anchorer: &mut Anchorer) -> Result<(), PolicyError> {
        let Document { filesystem, network, limits, sandbox, .. } = source.parse()?;
        self.restrict(filesystem, source, anchorer)?;
        for ceiling in network.parse(source)? {
            if ceiling.bounds_hosts() {
                self.require(Guarantee::NetworkAddresses, ceiling.origin.clone());
            }
            self.floor.settings.extend(ceiling.settings());
            self.floor.overrides.extend(self.network.lower_to(ceiling));
        }
        let mut most = Limits::default();
        most.merge(limits, source)?;
        self.floor.settings.extend(most.as_floor_settings());
        self.floor.overrides.extend(self.limits.lower_to(most));
        self.bind_sandbox(sandbox, source)
    }

    fn restrict(
        &mut self,
        Restrictions { deny, protect }: Restrictions,
        source: &Source,
        anchorer: &mut Anchorer,
    ) -> Result<(), PolicyError> {
        // Whoever starts toolpen chooses HOME, so `~` also stands for the account's own home.
        let places = anchorer.places;
        if let Some(home) = places.account_home.clone().filter(|home| *home != places.home) {
            let under_home = |list: &List| {
                let is_under_home = |entry: &&Spanned<String>| {
                    matches!(entry.get_ref().split('/').next(), Some("~" | "$HOME" | "${HOME}"))
                };
                list.iter().filter(is_under_home).cloned().collect()
            };
            let (deny, protect) = (under_home(&deny), under_home(&protect));
            let places = &Places { home, ..places.clone() };
            let mut anchorer = Anchorer { places, resolver: Resolver::default() };
            let lists = Filesystem { deny, protect, ..Filesystem::default() };
            self.merge_filesystem(lists, source, LAYER, &mut anchorer)?;
        }
        let lists = Filesystem { deny, protect, ..Filesystem::default() };
        self.merge_filesystem(lists, source, LAYER, anchorer)
    }

    fn bind_sandbox(&mut self, sandbox: Sandbox, source: &Source) -> Result<(), PolicyError> {
        let whole = Origin::whole(source.name.clone());
        if let Some(local) = sandbox.local.as_ref().filter(|local| *local.get_ref())
            && !sandbox.required.is_empty()
        {
            let problem = "the local backend keeps none of the `required` guarantees";
            return Err(source.origin(local.span()).error(problem, "remove one of the two keys"));
        }
        for name in &sandbox.required {
            self.require(parse_guarantee(name, source)?, source.origin(name.span()));
        }
        ALWAYS_REQUIRED.into_iter().for_each(|guarantee| self.require(guarantee, whole.clone()));
        // On `local` no rule binds a command, so a floor has to allow it in so many words.
        for (feature, written, by_default) in [
            (Feature::Local, sandbox.local, false),
            (Feature::LiveGrants, sandbox.live_grants, true),
            (Feature::Credentials, sandbox.credentials, true),
        ] {
            let origin = written.as_ref().map_or(whole.clone(), |it| source.origin(it.span()));
            let is_allowed = written.map_or(by_default, Spanned::into_inner);
            if !is_allowed {
                self.floor.forbidden.push((feature, origin.clone()));
            }
            let (name, value) = (feature.key().to_owned(), is_allowed.to_string());
            self.floor.settings.push(FloorSetting { name, value, origin });
        }
        Ok(())
    }

    fn require(&mut self, guarantee: Guarantee, origin: Origin) {
        if self.floor.requires(guarantee).is_none() {
            self.optional.retain(|optional| *optional != guarantee);
            let (name, value) = ("sandbox.required".to_owned(), guarantee.name().to_owned());
            self.floor.settings.push(FloorSetting { name, value, origin: origin.clone() });
            self.floor.required.push((guarantee, origin));
        }
    }
}
