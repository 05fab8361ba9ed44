//! Set-up, top to bottom: one process becomes a keeper and a worker.

use std::{
    ffi::OsString,
    fs, io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::{
    sys::{
        prctl,
        signal::{SigSet, Signal},
    },
    unistd::{ForkResult, chdir, geteuid, setsid, ttyname},
};
use toolpen_policy::{Guarantee, NetworkMode, Policy};

use crate::{
    Findings, ForeignFolder, KEEPER_FOLDER, Keeper, Mechanism, SetupError, Spec, Step,
    broker::{self, SavedCaches, TemporaryJournal},
    confine,
    error::During,
    gate,
    keeper::{self, KeeperConfig, MaskFiles},
    limits::{self, Watchdog},
    root::{Layout, Root},
    sys,
};

/// What the child has once set-up is done.
pub struct Inside {
    /// The line to the keeper.
    pub keeper: Keeper,
    /// Holds the policy's limits, if it has any.
    pub watchdog: Option<Watchdog>,
    /// A private folder that is removed when the session ends.
    pub scratch: PathBuf,
    /// Variables that commands need in the sandbox, beside the policy's.
    pub variables: Vec<(OsString, OsString)>,
    /// The optional guarantees that this host cannot give.
    pub missing: Vec<Guarantee>,
    /// What is known of this host, now that every step has been tried.
    pub findings: Findings,
}

/// Returns in a child process, confined as `spec` says. The caller must have no other thread.
///
/// The calling process stays behind as the keeper. It ends the child's whole tree, and exits, when
/// the child ends or the other end of the socket `lifeline` is closed. An error can be returned in
/// either process, and never in both. If [`Findings::learn_from`] accepts it, launch again from a
/// fresh process, since a namespace cannot be left. The keeper answers at `gate`, the other end of a
/// [`Gate`](crate::Gate).
pub fn launch(
    spec: Spec,
    lifeline: BorrowedFd,
    gate: Option<OwnedFd>,
) -> Result<Inside, SetupError> {
    let Spec { policy, foreground, .. } = spec;
    let has_mounts = spec.mechanism() == Some(Mechanism::Mounts);
    let foreign = ForeignFolder::at(policy.workspace()).filter(|_| spec.confined);
    if let Some(closed) = foreign.as_ref().filter(|it| !it.can_be_entered) {
        return Err(Step::Privileges.refused(closed.cause(), closed.remedy()));
    }
    let (to_worker, to_keeper) = prepare_process(foreground).during(Step::Processes)?;
    let sandbox = spec.confined.then(|| Sandbox::prepare(spec)).transpose()?;
    let brokered = sandbox.as_ref().filter(|_| spec.mechanism() == Some(Mechanism::Broker));
    let journal = brokered.map(|sandbox| TemporaryJournal::create(&sandbox.layout).map(Arc::new));
    let journal = journal.transpose().during(Step::Broker)?;
    let caches = brokered.and_then(|sandbox| SavedCaches::claim(&sandbox.layout));

    if let ForkResult::Parent { child } = sys::fork_alone().during(Step::Processes)? {
        drop(to_keeper);
        let gate = gate.filter(|it| gate::answer(it.as_fd()) != gate::Waiting::Closed);
        let config = sandbox.map(|Sandbox { layout, mounts }| KeeperConfig {
            policy,
            layout,
            mounts,
            temporary: journal,
            caches,
            is_one_program: foreground,
            gate,
        });
        keeper::keep(child, to_worker, lifeline, config, has_mounts);
    }

    drop((to_worker, gate));
    prctl::set_pdeathsig(Signal::SIGKILL).during(Step::Processes)?;
    if let Some(mechanism) = spec.mechanism() {
        limits::apply(policy.limits(), mechanism)?;
    }
    let mut findings = spec.findings.clone();
    findings.foreign_workspace = foreign.as_ref().map(ForeignFolder::warning);
    let layout = sandbox.map(|sandbox| sandbox.enter(&mut findings)).transpose()?;
    let missing = if spec.confined { findings.check(policy, foreground)? } else { Vec::new() };
    let scratch = make_scratch(has_mounts).during(Step::Processes)?;
    let mut keeper = Keeper::greet(to_keeper, &scratch).during(Step::Processes)?;
    caches.into_iter().for_each(|caches| caches.restore(&scratch));
    let mut variables = Vec::new();
    if let Some(layout) = layout {
        if findings.mechanism() != Mechanism::Landlock {
            let settings = keeper.settings_recorder();
            broker::install(spec, layout.clone(), &scratch, journal.clone(), settings)
                .during(Step::Broker)?;
        }
        variables = sandbox_variables(spec, &scratch).during(Step::Processes)?;
        confine::give_up_rights(spec, &layout, &scratch)?;
        let installed = spec.injected.install(findings.mechanism(), &layout, &scratch);
        variables.extend(installed.during(Step::Processes)?);
    }
    keeper.wait_for_release().during(Step::Processes)?;
    if !foreground {
        // Each command has a supervisor to report its status, so nothing else needs waiting for.
        sys::reap_automatically(true).during(Step::Processes)?;
        if !has_mounts {
            keeper.start_fallback_reaper(&scratch, journal).during(Step::Processes)?;
        }
        SigSet::empty().thread_set_mask().during(Step::Processes)?;
    }
    let watchdog = spec.confined.then(|| Watchdog::start(policy.limits(), !foreground));
    let watchdog = watchdog.transpose().during(Step::Processes)?.flatten();
    Ok(Inside { keeper, watchdog, scratch, variables, missing, findings })
}

/// What is made before the fork, for both processes.
struct Sandbox {
    layout: Layout,
    /// `None` on a host without namespaces.
    mounts: Option<(Root, MaskFiles)>,
}

impl Sandbox {
    fn prepare(spec: Spec) -> Result<Self, SetupError> {
        let Spec { policy, state, foreground, findings, .. } = spec;
        let terminal = foreground.then(own_terminal).flatten();
        if findings.mechanism() == Mechanism::Broker {
            return Ok(Self { layout: Layout::plan(policy, state, terminal)?, mounts: None });
        } else if let Some(no_namespaces) = &findings.no_namespaces {
            let in_place = policy.clone().without_namespaces(std::env::temp_dir());
            let layout = Layout::plan(&in_place, state, terminal)?;
            confine::check_restrictions(policy, &layout, no_namespaces)?;
            return Ok(Self { layout, mounts: None });
        }
        let layout = Layout::plan(policy, state, terminal)?;
        let host_sockets = keeper::HostSockets::open().during(Step::Masks)?;
        confine::enter_namespaces(policy.network().mode())?;
        let root = Root::build(&layout, policy.home()).during(Step::Root)?;
        root.cover_resolver_files(policy).during(Step::Root)?;
        let mask_files = MaskFiles::create(&root.dev, state, host_sockets).during(Step::Root)?;
        Ok(Self { layout, mounts: Some((root, mask_files)) })
    }

    fn enter(mut self, findings: &mut Findings) -> Result<Layout, SetupError> {
        if let Some((mut root, _)) = self.mounts {
            self.layout.spare_folders = std::mem::take(&mut root.spares).into();
            findings.no_proc = root.enter()?;
        }
        Ok(self.layout)
    }
}

fn prepare_process(foreground: bool) -> io::Result<(UnixStream, UnixStream)> {
    // The keeper must outlive whatever ends the rest, in order to clean up.
    SigSet::all().thread_block()?;
    sys::reap_automatically(false)?;
    sys::close_inherited_on_exec()?;
    prctl::set_child_subreaper(true)?;
    chdir("/")?;
    if !foreground {
        setsid()?;
    }
    UnixStream::pair()
}

fn own_terminal() -> Option<PathBuf> {
    ttyname(io::stdin()).or_else(|_| ttyname(io::stdout())).or_else(|_| ttyname(io::stderr())).ok()
}

fn make_scratch(has_own_tmp: bool) -> io::Result<PathBuf> {
    let make = |parent: PathBuf| {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        tempfile::Builder::new().prefix("toolpen-").permissions(mode).tempdir_in(parent)
    };
    let preferred = if has_own_tmp { "/tmp".into() } else { std::env::temp_dir() };
    // A policy may have put the host's /tmp there, read-only.
    make(preferred).or_else(|_| make("/dev/shm".into()))?.keep().canonicalize()
}

fn sandbox_variables(spec: Spec, scratch: &Path) -> io::Result<Vec<(OsString, OsString)>> {
    let mut variables: Vec<(&str, OsString)> = Vec::new();
    if spec.findings.mechanism() != Mechanism::Mounts {
        // The host's /tmp may already have the names that programs take there.
        fs::create_dir(scratch.join("tmp"))?;
        variables.push(("TMPDIR", scratch.join("tmp").into()));
    }
    match spec.findings.mechanism() {
        Mechanism::Mounts => {}
        Mechanism::Broker => variables.extend(mirrored_stores(spec.policy)),
        Mechanism::Landlock => {
            // Home cannot be replaced, so programs are pointed away from it.
            let cache = scratch.join("cache");
            fs::create_dir(&cache)?;
            variables.extend([
                ("npm_config_cache", cache.join("npm").into()),
                ("PIP_CACHE_DIR", cache.join("pip").into()),
                ("XDG_CACHE_HOME", cache.into()),
            ]);
        }
    }
    if geteuid().is_root() {
        // As root, tar gives files to the owners in the archive, and a sandbox has only one user.
        variables.push(("TAR_OPTIONS", "--no-same-owner".into()));
    }
    let own_folder = match spec.findings.mechanism() {
        Mechanism::Mounts => Path::new(KEEPER_FOLDER),
        _ => scratch,
    };
    let git = keeper::git_variables(spec.policy, own_folder, spec.injected.git.len());
    Ok(variables.into_iter().map(|(name, value)| (name.into(), value)).chain(git).collect())
}

/// Points toolchains at the real paths of the caches' private copies, from which programs can be run.
fn mirrored_stores(policy: &Policy) -> impl Iterator<Item = (&'static str, OsString)> {
    // Cargo builds every crate anew when their path changes, so it moves only if it can download.
    let can_download = policy.network().mode() != NetworkMode::None;
    let stores = policy.store_variables().into_iter();
    stores.filter(move |store| can_download || store.name != "CARGO_HOME").filter_map(|store| {
        let mut value = OsString::from(store.prefix);
        value.push(broker::mirrored_path(&store.folder)?);
        Some((store.name, value))
    })
}
