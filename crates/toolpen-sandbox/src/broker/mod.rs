//! The broker: it is handed a command's system calls, asks the policy, and makes the calls itself.
//!
//! It holds denies and protects where mounts cannot: on a host without namespaces, and where the
//! keeper's masks are not complete. Without namespaces it also gives private storage and a loopback.
//! Where mounts do hold, it takes only git's rename of its settings, and changes to a process's limits.
//!
//! It is a set of threads in the worker, one for each command. So it is under the commands' own
//! Landlock rules, it is their ancestor, as Yama demands, and they cannot outlive it and carry on.
//! It copies each argument once, resolves it to a handle, judges that, and acts on the handle.

mod caller;
mod calls;
mod change;
mod filter;
mod git_settings;
mod handle;
mod judge;
mod kernel;
mod lookup;
mod made;
mod mirror;
mod names;
mod open;
mod processes;
mod refusals;
mod resolve;
mod saved_caches;
mod serve;
mod sockets;
mod stand_ins;
mod start;
mod temporary;
mod terminals;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsString,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use rustix::{
    fs::{MemfdFlags, Mode, OFlags, fcntl_getfl, fstat, memfd_create, stat},
    process::umask,
};
use toolpen_git::Indexes;
use toolpen_policy::Policy;

use self::{
    handle::{Handle, Identity, if_present},
    made::MadeFiles,
    mirror::Mirror,
    processes::Processes,
    sockets::Sockets,
    stand_ins::StandIns,
    temporary::TemporaryEntries,
    terminals::Terminals,
};
pub use self::{
    refusals::{Effect, Refusals, Refused},
    sockets::{DirectRelay, SessionAddress},
    start::{as_a_command, is_engaged},
};
pub(crate) use self::{
    saved_caches::SavedCaches,
    start::{Handover, back_up_masks, check_host, prepare_exec},
    temporary::TemporaryJournal,
};
use crate::{
    KEEPER_FOLDER, Latest, Spec,
    keeper::SettingsRecorder,
    lock,
    root::{Layout, resolver_texts},
};

static BROKER: OnceLock<Broker> = OnceLock::new();

struct Broker {
    policy: Latest<Policy>,
    layout: Latest<Layout>,
    scratch: PathBuf,
    /// What cannot be moved: the layout's nodes, the links to a rule's path, and the folders above.
    pinned: HashSet<PathBuf>,
    /// The protected paths that the keeper found at the start, by real path, each with its own name.
    locked: Mutex<BTreeMap<PathBuf, PathBuf>>,
    /// Those that it does not lock against removal.
    removable: Mutex<HashSet<PathBuf>>,
    settings: SettingsRecorder,
    /// The system's files that commands read another text of.
    replaced: Vec<(PathBuf, String)>,
    /// Held while a name is given or taken.
    names: Mutex<()>,
    made: MadeFiles,
    stand_ins: StandIns,
    indexes: Mutex<Indexes>,
    /// For each denied folder, whether something in it is lifted.
    ways_through: Mutex<HashMap<PathBuf, bool>>,
    processes: Processes,
    /// `run`'s standard streams, each with whether it is open for writing.
    streams: Vec<(Identity, bool)>,
    umask: u32,
    /// The filesystem of files in memory, and that of the keeper's masks.
    memory_device: u64,
    mask_device: Option<u64>,
    /// Both are `None` where there are namespaces.
    storage: Option<Storage>,
    sockets: Option<Sockets>,
}

/// What stands in for a new root's own folders.
struct Storage {
    mirror: Mirror,
    temporary: TemporaryEntries,
    terminals: Terminals,
}

impl Broker {
    fn mirror(&self) -> Option<&Mirror> {
        self.storage.as_ref().map(|storage| &storage.mirror)
    }
}

/// Makes this process's broker. `journal` is `None` where there are namespaces, and there the broker
/// judges nothing until masks fall short. The caller must have no other thread.
pub(crate) fn install(
    spec: Spec,
    mut layout: Layout,
    scratch: &Path,
    journal: Option<Arc<TemporaryJournal>>,
    settings: SettingsRecorder,
) -> io::Result<()> {
    let policy = spec.policy;
    let storage = journal.map(|journal| {
        layout.add_scratch(scratch);
        let mirror = Mirror::build(&layout, policy.home(), scratch)?;
        let temporary = TemporaryEntries::new(journal);
        io::Result::Ok(Storage { mirror, temporary, terminals: Terminals::default() })
    });
    let storage = storage.transpose()?;
    let mut streams = Vec::new();
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    for stream in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()].iter().filter(|_| spec.foreground)
    {
        let Ok(file) = stream.try_clone_to_owned().map(Handle::new) else { continue };
        let (file, flags) = (file?, fcntl_getfl(stream)?);
        streams.push((file.identity(), flags.intersects(OFlags::WRONLY | OFlags::RDWR)));
        if let Some(storage) = storage.as_ref().filter(|_| rustix::termios::isatty(stream)) {
            storage.terminals.add(file.renewed()?);
        }
    }
    let links = policy.restrictions().flat_map(|rule| &rule.links).map(|link| &*link.path);
    let held = layout.nodes().map(|(path, _)| path).chain(links);
    let held = held.chain(storage.as_ref().map(|storage| storage.mirror.root_path()));
    let own_tmp = scratch.join("tmp");
    let held = held.chain(storage.as_ref().map(|_| &*own_tmp));
    let own_umask = umask(Mode::empty());
    umask(own_umask);
    let broker = Broker {
        policy: policy.clone().into(),
        pinned: held.flat_map(Path::ancestors).map(Path::to_owned).collect(),
        layout: layout.into(),
        scratch: scratch.to_owned(),
        locked: Mutex::default(),
        removable: Mutex::default(),
        settings,
        replaced: if spec.direct.is_some() { resolver_texts(policy, true)? } else { Vec::new() },
        names: Mutex::default(),
        made: MadeFiles::default(),
        stand_ins: StandIns::default(),
        indexes: Mutex::default(),
        ways_through: Mutex::default(),
        processes: Processes::open()?,
        streams,
        umask: own_umask.bits(),
        memory_device: fstat(memfd_create("probe", MemfdFlags::CLOEXEC)?)?.st_dev,
        mask_device: storage
            .is_none()
            .then(|| stat(KEEPER_FOLDER))
            .transpose()?
            .map(|it| it.st_dev),
        sockets: storage.is_some().then(|| Sockets::new(spec)),
        storage,
    };
    if broker.storage.is_some() {
        start::engage();
    }
    BROKER.set(broker).map_err(|_| io::Error::other("this process has a broker already"))
}

/// Takes on a grant: a path that the keeper has `mounted`, for writing or not, or `relays` for ports.
pub fn widen(policy: &Policy, mounted: Option<(&Path, bool)>, relays: &[(u16, u16)]) {
    let Some(broker) = BROKER.get() else { return };
    if let Some((path, writable)) = mounted {
        use rustix::fs::FileType::{Directory, RegularFile};
        let kind = if path.is_file() { RegularFile } else { Directory };
        broker.policy.set(policy.clone());
        broker.layout.set(broker.layout.with_grant(path, kind, writable));
    }
    broker.sockets.iter().for_each(|sockets| sockets.add_relays(relays));
}

/// Where the session's private copy of `path` really is, if the broker keeps one.
pub fn mirrored_path(path: &Path) -> Option<PathBuf> {
    let broker = BROKER.get()?;
    let is_at_or_above_one = mirror::is_mirrored(broker.layout.mount_of(path).1);
    broker.mirror().filter(|_| is_at_or_above_one).map(|mirror| mirror.path_of(path))
}

/// Whether `path` lies in the scratch, or in an entry of a temporary folder that is the session's
/// or does not exist.
pub fn is_own_temporary(path: &Path) -> bool {
    let Some((broker, storage)) = BROKER.get().and_then(|it| Some((it, it.storage.as_ref()?)))
    else {
        return false;
    };
    let is_own = |top| match if_present(Handle::at(top)) {
        Ok(Some(file)) => storage.temporary.owns(top, &file),
        Ok(None) => storage.mirror.open(top).is_err(),
        Err(_) => false,
    };
    path.starts_with(&broker.scratch)
        || (broker.layout.mount_of(path).1.is_temporary_folder()
            && storage.temporary.top_of(path).is_some_and(is_own))
}

/// Tells the broker of a file or folder that the worker itself has just made.
pub fn note_made(path: &Path) {
    if let Some(storage) = BROKER.get().and_then(|broker| broker.storage.as_ref())
        && storage.temporary.top_of(path) == Some(path)
        && let Ok(file) = Handle::at(path)
    {
        storage.temporary.claim(path, &file);
    }
}

/// The same for a terminal, by its controlling end.
pub(crate) fn note_terminal(controller: BorrowedFd) -> io::Result<()> {
    let storage = BROKER.get().and_then(|broker| broker.storage.as_ref());
    Ok(storage.map_or(Ok(()), |storage| storage.terminals.claim(controller))?)
}

/// Both are protected paths that the keeper has not named before.
pub(crate) fn begin_call(locked: Vec<(OsString, OsString)>, removable: Vec<OsString>) {
    if let Some(broker) = BROKER.get() {
        lock(&broker.locked)
            .extend(locked.into_iter().map(|(real, name)| (real.into(), name.into())));
        lock(&broker.removable).extend(removable.into_iter().map(PathBuf::from));
        broker.made.begin_call();
    }
}

pub(crate) fn end_call() {
    BROKER.get().inspect(|broker| broker.made.end_call());
}
