//! Finds what lies inside a grant and yet must be hidden or kept from writes, now and as it appears.
//!
//! The first scan lists every folder. After that inotify names what is new, or, before it is set up
//! and where the user has run out of it, each folder's change time does.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    fs, io, mem,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::sys::inotify::WatchDescriptor;
use rustix::fs::{Access, FileType, access};
use toolpen_git::Stamp;
use toolpen_policy::{
    Rule,
    skipped::{GIT_DATA, NOT_SOURCE},
};

use super::{
    classifier::{Action, Classifier, Inherited, TraversableFolders},
    filesystem::Filesystems,
    listing::{self, Listing, is_gone},
    mask_record::MaskRecord,
    watcher::{Change, Watcher},
};

/// Folders that are followed. Past this the scan stops, and says so.
const MAX_FOLDERS: usize = 200_000;
/// The longest path of a folder whose entries, with the longest names, the kernel still takes.
const MAX_FOLDER_PATH: usize = libc::PATH_MAX as usize - 257;
/// Batches of events taken at once, so that an endless stream of them delays no call for good.
const MAX_BATCHES: usize = 4096;

#[derive(Clone, Copy)]
struct Folder {
    inherited: Inherited,
    /// Searched throughout, not only where a rule points.
    is_whole: bool,
    is_new: bool,
    stamp: Option<Stamp>,
    watch: Option<WatchDescriptor>,
}

pub(super) enum WatchState {
    NotStarted,
    Active(Watcher),
    Unavailable,
}

/// What has happened apart from arrivals, so that nobody has to look at every known path again.
#[derive(Default)]
pub(super) struct Changes {
    /// Files and folders that have gone, or that are no longer followed.
    pub left: Vec<PathBuf>,
    /// Whether any other path may have gone too, since there were no events to go by.
    pub is_partial: bool,
    /// Folders in which a `.git` or `.gitignore` has come or gone.
    pub new_to_git: BTreeSet<PathBuf>,
}

impl Changes {
    /// Those of `paths` that may have gone.
    pub(super) fn among<'a>(
        &'a self,
        paths: &'a BTreeSet<PathBuf>,
    ) -> impl Iterator<Item = &'a PathBuf> {
        let tops = self.left.iter().map(PathBuf::as_path).filter(|_| !self.is_partial);
        tops.chain(self.is_partial.then_some(Path::new("/"))).flat_map(move |top| {
            paths.range(top.to_owned()..).take_while(move |path| path.starts_with(top))
        })
    }
}

pub(super) struct Scan<'p> {
    pub classifier: Classifier<'p>,
    /// The rules that start somewhere of their own, and may lead into folders not searched whole.
    anchored_rules: Vec<&'p Rule>,
    /// By their bytes, which compare faster than paths.
    folders: BTreeMap<OsString, Folder>,
    traversable: TraversableFolders,
    filesystems: Filesystems,
    is_first: bool,
    /// Whether `node_modules` and the like are searched too, since a secret may have been moved there.
    skips_nothing: bool,
    /// Whether a limit or an error has kept the scan from a place that commands can reach.
    pub is_cut_short: bool,
    pub has_untrusted_filesystem: bool,
    pub watching: WatchState,
    pub git_directories: BTreeSet<PathBuf>,
    /// For the caller to take.
    pub found: BTreeMap<PathBuf, Action<'p>>,
    pub changes: Changes,
    pub gaps: BTreeSet<String>,
}

impl<'p> Scan<'p> {
    /// Searches the workspace and the user's grants whole, the rest where a rule points, and each
    /// path in the `record`.
    pub(super) fn first(classifier: Classifier<'p>, record: Option<&MaskRecord>) -> Self {
        let policy = classifier.policy;
        let projects =
            policy.grants().iter().filter(|grant| !grant.is_system_grant()).map(Rule::path);
        let whole = projects.map(|path| if path == Path::new("/") { policy.home() } else { path });
        let whole: BTreeSet<_> = whole.chain([policy.workspace()]).collect();
        let points = |rule: &&Rule| !rule.goes_by_name() && !whole.contains(rule.path());
        let mut scan = Self {
            classifier,
            anchored_rules: policy.restrictions().filter(points).collect(),
            folders: BTreeMap::new(),
            traversable: TraversableFolders::new(),
            filesystems: Filesystems::default(),
            is_first: true,
            skips_nothing: record.is_some_and(MaskRecord::may_be_stale),
            is_cut_short: false,
            has_untrusted_filesystem: false,
            watching: WatchState::NotStarted,
            git_directories: BTreeSet::new(),
            found: BTreeMap::new(),
            changes: Changes::default(),
            gaps: BTreeSet::new(),
        };
        // Each is searched from its own top, even if it lies in a folder that is skipped.
        whole.iter().for_each(|top| scan.start_at(top, true));
        let pointed = scan.anchored_rules.clone().into_iter().map(Rule::path);
        let remembered = record.into_iter().flat_map(|record| &record.masked);
        for path in pointed.chain(remembered.map(PathBuf::as_path)) {
            scan.start_at(path, false);
        }
        (scan.is_first, scan.skips_nothing) = (false, false);
        scan
    }

    /// Searches a new grant at `top` as the first scan would have. `is_new` tells its own paths from
    /// those of older grants inside it. Returns whether masks can cover all of it.
    pub(super) fn add_grant(
        &mut self,
        top: &Path,
        record: Option<&MaskRecord>,
        is_new: impl Fn(&Path) -> bool,
    ) -> bool {
        self.folders.retain(|path, _| !is_new(Path::new(path)));
        let was_cut_short = mem::take(&mut self.is_cut_short);
        let was_untrusted = mem::take(&mut self.has_untrusted_filesystem);
        (self.is_first, self.skips_nothing) = (true, record.is_some_and(MaskRecord::may_be_stale));
        self.search_from(top, record);
        (self.is_first, self.skips_nothing) = (false, false);
        let is_cut_short = mem::replace(&mut self.is_cut_short, was_cut_short);
        !mem::replace(&mut self.has_untrusted_filesystem, was_untrusted) && !is_cut_short
    }

    /// Follows again what lay at `top` before [`Scan::add_grant`].
    pub(super) fn take_grant_back(&mut self, top: &Path) {
        self.forget(top);
        if self.classifier.is_granted(top) {
            self.start_at(top, true);
        }
        self.search_from(top, None);
    }

    /// Searches the user's grants at and inside `top`, and each path there that is pointed at.
    fn search_from(&mut self, top: &Path, record: Option<&MaskRecord>) {
        let projects = self.classifier.policy.grants().iter().filter(|it| !it.is_system_grant());
        let whole: BTreeSet<_> =
            projects.map(Rule::path).filter(|it| it.starts_with(top)).collect();
        whole.iter().for_each(|path| self.start_at(path, true));
        let pointed = self.anchored_rules.clone().into_iter().map(Rule::path);
        let remembered = record.into_iter().flat_map(|record| &record.masked);
        for path in pointed.chain(remembered.map(PathBuf::as_path)).filter(|it| it.starts_with(top))
        {
            self.start_at(path, false);
        }
    }

    /// Looks at what has changed since the last look.
    pub(super) fn catch_up(&mut self) {
        for _ in 0..MAX_BATCHES {
            let WatchState::Active(watcher) = &mut self.watching else {
                return self.rescan_changed();
            };
            let Some(changes) = watcher.changes() else { return };
            for change in changes {
                match change {
                    Change::Arrived { path, is_folder } => self.arrived(&path, is_folder),
                    Change::FolderLeft(path) => self.forget(&path),
                    Change::FileLeft(path) => {
                        if let Some((above, name)) = path.parent().zip(path.file_name()) {
                            self.note_for_git(above, name);
                        }
                        self.changes.left.push(path);
                    }
                    Change::Unknown => self.rescan_changed(),
                }
            }
        }
        self.rescan_changed();
    }

    /// Left until the session is idle or makes a second call: a short run would spend more on closing
    /// inotify than on all else.
    pub(super) fn start_watching(&mut self) {
        match Watcher::new() {
            Ok(watcher) => self.watching = WatchState::Active(watcher),
            Err(_) => return self.give_up_watching(),
        }
        let mut folders = mem::take(&mut self.folders);
        folders
            .iter_mut()
            .for_each(|(path, folder)| folder.watch = self.watch(Path::new(path), true));
        self.folders = folders;
        self.rescan_changed();
    }

    pub(super) fn watch(&mut self, path: &Path, is_folder: bool) -> Option<WatchDescriptor> {
        let WatchState::Active(watcher) = &mut self.watching else { return None };
        watcher.watch(path, is_folder).unwrap_or_else(|_| {
            self.give_up_watching();
            None
        })
    }

    /// Judges `path` again.
    pub(super) fn revisit(&mut self, path: &Path) {
        self.start_at(path, false);
    }

    /// Whether an event would tell if `path`, or any folder above it, went away.
    pub(super) fn would_miss_nothing_of(&self, path: &Path) -> bool {
        let folder = path.parent().and_then(|above| self.folders.get(above.as_os_str()));
        folder.is_some_and(|it| it.is_whole && it.watch.is_some())
    }

    fn note_for_git(&mut self, above: &Path, name: &OsStr) {
        if !self.is_first && (name == ".git" || name == ".gitignore") {
            self.changes.new_to_git.insert(above.to_owned());
        }
    }

    fn give_up_watching(&mut self) {
        self.watching = WatchState::Unavailable;
        let gap = "this user is out of inotify instances or watches, so a new secret is hidden before \
                   the next command, and not at once; raise the sysctls fs.inotify.max_user_*";
        self.gaps.insert(gap.to_owned());
    }

    fn rescan_changed(&mut self) {
        self.changes.is_partial = true;
        let has_changed = |path: &OsString, folder: &Folder| {
            folder.stamp.is_none()
                || fs::symlink_metadata(path).ok().map(|it| Stamp::of(&it)) != folder.stamp
        };
        let changed = self.folders.iter().filter(|(path, folder)| has_changed(path, folder));
        self.search(changed.map(|(path, folder)| (path.into(), *folder)).rev().collect());
    }

    fn arrived(&mut self, path: &Path, is_folder: bool) {
        let Some((above, name)) = path.parent().zip(path.file_name()) else { return };
        let Some(folder) = self.folders.get(above.as_os_str()).copied() else { return };
        self.note_for_git(above, name);
        if folder.is_new && NOT_SOURCE.iter().any(|mark| name == *mark) {
            return self.forget(above);
        }
        let is_of_git = name == "HEAD" || GIT_DATA.iter().any(|data| name == *data);
        if is_of_git && !self.git_directories.contains(above) {
            return self.search(vec![(above.to_owned(), folder)]);
        }
        if is_folder {
            // Another folder may have had this name a moment ago.
            self.forget(path);
        }
        if (is_folder
            || folder.inherited.classify_all
            || self.classifier.policy.may_restrict_name(name))
            && let Some(metadata) = self.look_at(path)
        {
            let inner = self.entry(above, folder, name, FileType::from_raw_mode(metadata.mode()));
            self.search(Vec::from_iter(inner));
        }
    }

    fn forget(&mut self, top: &Path) {
        self.changes.left.push(top.to_owned());
        let bound = |after: &str| [top.as_os_str(), OsStr::new(after)].join(OsStr::new(""));
        // `0` is the byte after `/`.
        let inside = self.folders.range(bound("/")..bound("0")).map(|(path, _)| path.clone());
        for path in inside.chain([top.into()]).collect::<Vec<_>>() {
            let watch = self.folders.remove(&path).and_then(|folder| folder.watch);
            if let (Some(watch), WatchState::Active(watcher)) = (watch, &mut self.watching) {
                watcher.unwatch(watch, Path::new(&path));
            }
        }
    }

    fn start_at(&mut self, path: &Path, is_whole: bool) {
        let too_long = path.ancestors().take_while(|it| it.as_os_str().len() > MAX_FOLDER_PATH);
        let path = too_long.last().unwrap_or(path);
        let above = path.parent().unwrap_or(path);
        let Some(metadata) = self.look_at(path) else {
            return self.follow(above);
        };
        let Some(inherited) = self.classifier.inside(above, &mut self.traversable) else { return };
        let is_top = self.classifier.layout.mount_of(path).0 == path || is_whole;
        // Nothing above a mount has been locked for it.
        let inherited = if is_top || self.is_first { Inherited::default() } else { inherited };
        let inside = self.note(path, FileType::from_raw_mode(metadata.mode()), inherited);
        self.follow(above);
        let is_known =
            self.folders.get(path.as_os_str()).is_some_and(|it| it.is_whole || !is_whole);
        if let Some(inherited) = inside.filter(|_| !is_known) {
            let top = Folder { inherited, is_whole, is_new: false, stamp: None, watch: None };
            self.folders.insert(path.into(), top);
            self.search(vec![(path.to_owned(), top)]);
        }
    }

    fn look_at(&mut self, path: &Path) -> Option<fs::Metadata> {
        match fs::symlink_metadata(path) {
            Ok(metadata) => return Some(metadata),
            // A command cannot get there either.
            Err(error) if is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(_) if !self.classifier.is_granted(path) => {}
            Err(error) => self.cut_short(path, &error),
        }
        None
    }

    fn cut_short(&mut self, path: &Path, error: &io::Error) {
        if !mem::replace(&mut self.is_cut_short, true) {
            self.gaps.insert(format!("the search for secrets failed at {}: {error}", brief(path)));
        }
    }

    /// Lists a folder. One that cannot be listed is closed to commands, or else the scan is cut short.
    fn list(&mut self, path: &Path, folder: Folder) -> Option<Listing> {
        let is_too_long = path.as_os_str().len() > MAX_FOLDER_PATH;
        let too_long = || io::Error::from_raw_os_error(libc::ENAMETOOLONG);
        let error = match if is_too_long { Err(too_long()) } else { listing::list(path) } {
            Ok(listed) => {
                let Listing { folder: handle, metadata, entries } = &listed;
                self.has_untrusted_filesystem |= folder.is_whole
                    && self.classifier.is_granted(path)
                    && !self.filesystems.can_trust(handle, metadata.dev(), entries);
                return Some(listed);
            }
            Err(error) => error,
        };
        let is_closed = error.kind() == io::ErrorKind::PermissionDenied;
        if is_gone(&error) || !self.classifier.is_granted(path) {
            return None;
        }
        // Its owner could make it readable, and find there what we did not.
        let could_be_opened = is_closed && self.classifier.layout.is_writable_grant(path);
        if self.is_first && (is_too_long || could_be_opened) {
            self.found.insert(path.to_owned(), Action::MakeUnreadable);
            self.gaps.extend(is_too_long.then(|| {
                format!(
                    "{} is too deep to search for secrets, so it is closed to commands",
                    brief(path)
                )
            }));
        } else if !is_closed || access(path, Access::EXEC_OK).is_ok() {
            self.cut_short(path, &error);
        }
        None
    }

    /// Follows a folder that is not searched, since a path that a rule names may be saved in it.
    fn follow(&mut self, path: &Path) {
        if !self.folders.contains_key(path.as_os_str())
            && self.classifier.is_granted(path)
            && let Ok(metadata) = fs::symlink_metadata(path)
            && let Some(inherited) = self.classifier.inside(path, &mut self.traversable)
        {
            let (stamp, watch) = (Stamp::of(&metadata).if_settled(), self.watch(path, true));
            self.folders.insert(
                path.into(),
                Folder { inherited, is_whole: false, is_new: false, stamp, watch },
            );
        }
    }

    /// Lists these folders, and the unknown ones below them.
    fn search(&mut self, mut pending: Vec<(PathBuf, Folder)>) {
        while let Some((path, mut folder)) = pending.pop() {
            let is_known = self.folders.contains_key(path.as_os_str());
            // A repository that comes late still gets its hooks and configuration watched.
            let is_of_git = || path.iter().any(|name| name == ".git");
            let count = self.folders.len();
            if !is_known && count >= MAX_FOLDERS && (count >= 2 * MAX_FOLDERS || !is_of_git()) {
                self.is_cut_short = true;
                self.gaps.insert(format!(
                    "the search for secrets stopped after {MAX_FOLDERS} folders; grant less, or deny \
                     the large folders"
                ));
                continue;
            }
            // Watched before it is listed, so that nothing arrives unseen in between.
            folder.watch = self.watch(&path, true);
            let Some(Listing { metadata, entries, .. }) = self.list(&path, folder) else {
                self.forget(&path);
                continue;
            };
            folder.stamp = Stamp::of(&metadata).if_settled();
            self.folders.insert(path.clone().into(), folder);
            let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
            let may_skip = !is_known && !self.skips_nothing && !folder.inherited.classify_all;
            if may_skip && NOT_SOURCE.into_iter().any(has) {
                self.forget(&path);
                continue;
            }
            if has("HEAD") && (has("objects") || has("commondir")) {
                self.git_directories.insert(path.clone());
            }
            pending.extend(
                entries.iter().filter_map(|(name, kind)| self.entry(&path, folder, name, *kind)),
            );
        }
    }

    /// Judges one entry if a rule could concern it. Returns it if it is a folder to list.
    fn entry(
        &mut self,
        above: &Path,
        folder: Folder,
        name: &OsStr,
        kind: FileType,
    ) -> Option<(PathBuf, Folder)> {
        self.note_for_git(above, name);
        let is_classified = folder.inherited.classify_all
            || (kind == FileType::Socket && self.is_first)
            || self.classifier.policy.may_restrict_name(name)
            || (!folder.is_whole
                && kind == FileType::Directory
                && !self.classifier.is_granted(above));
        if !is_classified && kind != FileType::Directory {
            return None;
        }
        let path = above.join(name);
        let inherited = if is_classified {
            self.note(&path, kind, folder.inherited)?
        } else {
            folder.inherited
        };
        let is_git_data =
            GIT_DATA.iter().any(|data| name == *data) && self.git_directories.contains(above);
        let is_skipped = !self.skips_nothing && (name == "node_modules" || is_git_data);
        let is_pointed_at =
            || self.anchored_rules.iter().any(|rule| rule.is_glob() && rule.reaches_into(&path));
        let is_wanted =
            inherited.classify_all || (!is_skipped && (folder.is_whole || is_pointed_at()));
        let is_known =
            || self.folders.get(path.as_os_str()).is_some_and(|it| it.is_whole || !folder.is_whole);
        let inner =
            Folder { inherited, is_new: !self.is_first, stamp: None, watch: None, ..folder };
        (is_wanted && !is_known()).then_some((path, inner))
    }

    fn note(&mut self, path: &Path, kind: FileType, above: Inherited) -> Option<Inherited> {
        let (action, inside) = self.classifier.classify(path, kind, above, &mut self.traversable);
        // A socket that appears later is most likely the agent's own server.
        if let Some(action) =
            action.filter(|action| self.is_first || !matches!(action, Action::MakeUnreadable))
        {
            self.found.insert(path.to_owned(), action);
        }
        inside
    }
}

/// A path for a message. It may be thousands of bytes long.
fn brief(path: &Path) -> String {
    let text = format!("{path:?}");
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}…\"", &text[..end]),
        None => text,
    }
}
