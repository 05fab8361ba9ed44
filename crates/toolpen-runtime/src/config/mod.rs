//! From the flags and the profile to the exact terms of a session.

mod directories;
mod floor;
mod options;
mod status;
mod tuning;

use std::{env, path::PathBuf};

use toolpen_context::{ContextRequest, StartupContext};
use toolpen_policy::{Access, Places, Policy, Reason, Target, floor::Feature, shell_word};
use toolpen_sandbox::{Findings, folder_name_for};
use toolpen_tools::{PolicyFiles, Setup};

pub(crate) use self::directories::{absolute, home_directory};
use self::{
    directories::{Directories, current_directory},
    tuning::Tuning,
};
pub use self::{
    options::{Entry, Options},
    status::{Sourced, Status},
};
use crate::{
    Backend, Error, Profiles, audit::Folder, backend::worker_program, profile::ProfileFile,
    warn::warn_once,
};

/// The terms of a session. Making them needs no sandbox, and starts nothing.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) policy: Policy,
    pub(crate) tuning: Tuning,
    places: Places,
    backend: Backend,
    pub(crate) profile: PathBuf,
    workspace_is_implied: bool,
    pub(crate) status: Status,
    /// Whether `toolpen sessions` and `toolpen allow` can reach the session.
    pub(crate) is_listed: bool,
}

impl Options {
    /// Reads the profile, finds the directories, and loads the policy.
    pub fn resolve(&self) -> Result<Config, Error> {
        let home = home_directory()?;
        let profiles = Profiles::find(self)?;
        let profile = profiles.select(self.profile.as_deref())?;
        let file = ProfileFile::read(&profile.value.path, profiles.is_from_hermes())?;
        let backend = match self.backend {
            Some(backend) => Sourced::new(backend, "--backend"),
            None => file.setting("backend")?.unwrap_or(Sourced::new(Backend::default(), "default")),
        };
        let directories = Directories::choose(self, &file, &home)?;
        let tuning = Tuning::read(self, &file)?;

        let mut places = Places::new(&directories.workspace.value.written, &home);
        places.profile_homes.extend(profiles.roots_to_guard());
        places.variables = env::vars_os().collect();
        places.profile_homes.sort();
        places.profile_homes.dedup();
        places.programs.extend(worker_program().ok().and_then(|path| path.canonicalize().ok()));
        floor::find(&mut places)?;
        let (named, folder) = match &self.policy {
            Some(name) => (Some(Sourced::new(name.clone(), "--policy")), current_directory()?),
            None => (file.setting("policy")?, profile.value.path.clone()),
        };
        let named = named.unwrap_or(Sourced::new("workspace".to_owned(), "default"));
        let policy = Policy::load(&named.value, &folder, &places).map_err(|error| {
            if error.origin.file == named.value && error.origin.line == 0 {
                return Error::Config(format!(
                    "{}: {}; {}",
                    named.source, error.problem, error.remedy
                ));
            }
            error.into()
        })?;
        self.policy_hash.iter().try_for_each(|pinned| floor::check_pin(&policy, pinned))?;

        let entry_source = if self.entry == Entry::default() { "default" } else { "--entry" };
        let status = Status {
            home: profiles.root,
            profile: profile.map(|profile| profile.name.clone()),
            entry: Sourced::new(self.entry.to_string(), entry_source),
            backend: backend.map(ToString::to_string),
            cwd: directories.cwd.map(|cwd| cwd.real.clone()),
            context_directory: directories.context,
            workspace: directories.workspace.map(|workspace| workspace.real.clone()),
            policy: named.map(|_| policy.name().to_owned()),
            policy_hash: Sourced::new(
                policy.hash(),
                if self.policy_hash.is_some() { "--policy-hash" } else { "its files" },
            ),
            floor: floor::status(&policy),
            timeout: tuning.timeout.clone(),
            code_timeout: tuning.code_timeout.clone(),
            context_length: tuning.window.clone(),
            checkpoints: tuning.checkpoints.clone(),
            notes: policy.floor().overrides.clone(),
        };
        Ok(Config {
            policy,
            tuning,
            places,
            backend: backend.value,
            profile: profile.value.path,
            workspace_is_implied: directories.workspace_is_implied,
            status,
            is_listed: true,
        })
    }
}

const LOCAL_WARNING: &str = "the local backend confines nothing: commands run with all your rights";

impl Config {
    /// The policy, anchored on this host.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// What the policy was anchored in, with the floors.
    #[doc(hidden)]
    pub fn places(&self) -> &Places {
        &self.places
    }

    /// The same, for a session that runs no server and must not take a port from one that does.
    pub fn without_published_ports(self) -> Self {
        Self { policy: self.policy.without_published_ports(), ..self }
    }

    /// Whether the workspace was found from the directory, and not named.
    #[doc(hidden)]
    pub fn workspace_is_implied(&self) -> bool {
        self.workspace_is_implied
    }

    /// The same, for a session that ends before anyone could add a grant to it.
    #[doc(hidden)]
    pub fn for_one_call(self) -> Self {
        Self { is_listed: false, ..self }
    }

    /// The same, with remedies that name `toolpen allow`.
    pub(crate) fn offering_grants(&self) -> Self {
        let mut config = self.clone();
        if self.is_listed {
            config.policy.offer_grants(self.command_for_profile());
        }
        config
    }

    /// `toolpen`, with the flags that lead any shell to this profile.
    pub(crate) fn command_for_profile(&self) -> String {
        let Status { home, profile, .. } = &self.status;
        let mut command = "toolpen".to_owned();
        if home.source != "default" {
            command += &format!(" --home {}", shell_word(&home.value.to_string_lossy()));
        }
        if profile.source != "default" {
            command += &format!(" -p {}", profile.value);
        }
        command
    }

    /// Each setting, with where it came from.
    pub fn status(&self) -> Status {
        let mut status = self.status.clone();
        let cwd = &status.cwd.value;
        if let Some(context) = status.context_directory.value.as_ref().filter(|it| *it != cwd) {
            let note =
                format!("tools start in {cwd:?}, but the project context comes from {context:?}");
            status.notes.push(note);
        }
        if self.backend == Backend::Local {
            status.notes.push(LOCAL_WARNING.to_owned());
        }
        let refusal = self.check().err();
        status.notes.extend(refusal.map(|refusal| format!("no session would start: {refusal}")));
        status
    }

    /// Reads the start-up context. It may lie outside the grants, but never under a deny.
    pub fn context(&self) -> StartupContext {
        let request = ContextRequest {
            folder: self.status.context_directory.value.as_deref(),
            profile: &self.profile,
            home: self.policy.home(),
            max_chars: self.tuning.context_max_chars,
            window: self.tuning.window.value,
        };
        StartupContext::load(&request, &PolicyFiles(&self.policy.clone().without_grants()))
    }

    /// Makes the folders for the audit log and for checkpoints, and prunes the first. Call it before
    /// a sandbox starts.
    pub(crate) fn audit_folder(&self) -> Result<Folder, Error> {
        let folder = Folder::of(&self.profile);
        folder.prepare(self.tuning.retention).map_err(|error| Error::no_log(&folder, &error))?;
        // A failure shows when the first checkpoint is due.
        let _ = self.checkpoint_location(self.policy.workspace()).prepare();
        Ok(folder)
    }

    /// What a worker is started with, if the backend can honour these terms.
    pub(crate) fn setup(&self) -> Result<Setup, Error> {
        self.check().map_err(Error::Config)?;
        let mut setup = self.confined_setup()?;
        setup.cwd = self.status.cwd.value.clone();
        if self.backend == Backend::Local {
            warn_once(LOCAL_WARNING);
            (setup.policy, setup.confined) = (setup.policy.without_grants(), false);
        }
        crate::network::settings::carry(&mut setup);
        Ok(setup)
    }

    /// A sandbox for this policy, whatever the backend, that starts in the workspace.
    pub(crate) fn confined_setup(&self) -> Result<Setup, Error> {
        Ok(Setup {
            policy: self.policy.clone(),
            state: self.state_directory(),
            confined: true,
            findings: Findings::new().map_err(Error::Config)?,
            cwd: self.policy.workspace().to_owned(),
            env: self.policy.environment(env::vars_os()),
            settings: self.tuning.settings.clone(),
            known_rules: Vec::new(),
            proxy_port: None,
            relays: Vec::new(),
            direct: None,
            route_ports: Vec::new(),
            open_files: crate::descriptors::original_limit(),
            injected: Default::default(),
        })
    }

    /// Where the profile keeps this workspace's caches, and the list of its secrets.
    pub(crate) fn state_directory(&self) -> PathBuf {
        self.profile.join("workspaces").join(folder_name_for(self.policy.workspace()))
    }

    fn check(&self) -> Result<(), String> {
        match self.backend {
            Backend::Sandbox => self.check_for_sandbox(),
            Backend::Local => self.check_for_local(),
        }
    }

    fn check_for_sandbox(&self) -> Result<(), String> {
        let (policy, workspace) = (&self.policy, self.policy.workspace());
        if self.workspace_is_implied && policy.home().starts_with(workspace) {
            return Err(format!(
                "the workspace would be {workspace:?}, which holds your whole home directory; start \
                 in a project's folder, or say that you mean it with --workspace"
            ));
        }
        if !policy.grants_programs() {
            let remedy = "add `extends = \"workspace\"` or `extends = \"read-only\"` at its top";
            return Err(format!("{} grants no programs to run; {remedy}", policy.name()));
        }
        let Sourced { value: cwd, source } = &self.status.cwd;
        let refuse = |why: String| {
            format!("{source}: tools cannot start there: {why}; or choose another --cwd")
        };
        policy
            .check(Access::Read, Target::folder(cwd))
            .map_err(|denial| refuse(denial.to_string()))?;
        match policy.decide(Access::Read, Target::folder(cwd)).reason {
            Reason::PrivateTmp => {
                Err(refuse(format!("the sandbox has its own /tmp, so grant {cwd:?}")))
            }
            _ => Ok(()),
        }
    }

    fn check_for_local(&self) -> Result<(), String> {
        if let Some(refusal) = self.policy.floor().refusal(Feature::Local) {
            let (source, cause) = (&self.status.backend.source, refusal.cause);
            return Err(format!(
                "{source}: `local` is ruled out by {cause}; use the sandbox backend"
            ));
        }
        match self.policy.decide(Access::Write, Target::folder(self.policy.workspace())).reason {
            Reason::Granted(_) => Ok(()),
            _ => Err(format!(
                "the policy {} keeps the workspace read-only, and the local backend cannot enforce \
                 that; use --backend sandbox, or a policy that writes the workspace",
                self.policy.name()
            )),
        }
    }
}
