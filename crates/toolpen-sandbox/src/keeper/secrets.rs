//! Follows each denied file through the session, and keeps the right view of it in place.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs, io, mem,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::fs::{FileType, OFlags};
use toolpen_git::{Indexes, Input, Inputs, Stamp};
use toolpen_policy::{
    Access, Author, Rule, Target,
    git::{read_small, read_small_from},
    text::short_list,
};

use super::{
    classifier::Classifier, listing, masks::Masks, messages::HiddenKeys, read_only, scan::Changes,
};
use crate::secret_view::{STAND_IN_MARK, SecretView};

/// Those whose keys are told to the worker, so that the message stays small.
const MAX_DOTENV_FILES: usize = 16;

/// Who may have written a file that has appeared or changed. inotify does not say.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    /// No call is running, or none has had a way to the file.
    User,
    /// A call is running.
    Agent,
    /// `run`'s one program is running, as it does throughout.
    Either,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Masked. Without mounts, that is left to the broker.
    Hidden { is_tracked: bool },
    /// Readable, since git holds the same content.
    SameAsGit,
    /// Readable, so that `cp .env.example .env` does not lock the agent out of its own file.
    AgentsOwn { is_reported: bool },
}

struct Secret<'p> {
    rule: &'p Rule,
    state: State,
    /// The file as it was before `state` was decided.
    stamp: Option<Stamp>,
    /// Its keys that `reveal` could show.
    hidden_keys: Vec<String>,
}

pub(super) struct Secrets<'p> {
    pub classifier: Classifier<'p>,
    /// `None` on a host without namespaces.
    pub masks: Option<Masks<'p>>,
    pub indexes: Indexes,
    known: BTreeMap<PathBuf, Secret<'p>>,
    /// Those that are readable or tracked. The rest may be thousands, and no call looks at them all.
    active: BTreeSet<PathBuf>,
    /// Masks whose content depends on the file beneath, of whose changes no event tells.
    partly_shown: BTreeSet<PathBuf>,
    git_inputs: Inputs,
    changed_inputs: BTreeSet<Input>,
    /// Grows with each verdict.
    verdicts: u64,
    /// A file that has been masked is never the agent's own, whenever it is saved again.
    ever_masked: BTreeSet<PathBuf>,
    maybe_deleted: BTreeSet<PathBuf>,
    /// Readable files, for the caller to watch.
    pub to_watch: Vec<PathBuf>,
    pub warnings: Vec<String>,
    warned: HashSet<String>,
    keys_have_changed: bool,
}

impl<'p> Secrets<'p> {
    pub(super) fn new(classifier: Classifier<'p>, masks: Option<Masks<'p>>) -> Self {
        Self {
            classifier,
            masks,
            indexes: Indexes::default(),
            known: BTreeMap::new(),
            active: BTreeSet::new(),
            partly_shown: BTreeSet::new(),
            git_inputs: Inputs::default(),
            changed_inputs: BTreeSet::new(),
            verdicts: 0,
            ever_masked: BTreeSet::new(),
            maybe_deleted: BTreeSet::new(),
            to_watch: Vec::new(),
            warnings: Vec::new(),
            warned: HashSet::new(),
            keys_have_changed: false,
        }
    }

    /// Grows whenever [`Secrets::to_exclude`] may have changed.
    pub(super) fn version(&self) -> u64 {
        self.verdicts + self.masks.as_ref().map_or(0, |masks| masks.version)
    }

    /// What git must not stage.
    pub(super) fn to_exclude(&self) -> impl Iterator<Item = &PathBuf> {
        let known = self.known.iter().filter(|(_, secret)| secret.state != State::SameAsGit);
        let masked = self.masks.iter().flat_map(|masks| &masks.current);
        known.map(|(path, _)| path).chain(masked).filter(|path| !path.starts_with("/etc"))
    }

    pub(super) fn readable(&self) -> impl Iterator<Item = &PathBuf> {
        self.active.iter().filter(|path| !matches!(self.known[*path].state, State::Hidden { .. }))
    }

    pub(super) fn take_note_of(&mut self, changes: Changes) {
        self.maybe_deleted.extend(changes.among(&self.ever_masked).cloned());
        self.changed_inputs.extend(changes.new_to_git.into_iter().map(Input::Patterns));
    }

    /// The user has deleted these, so the agent may make its own.
    pub(super) fn forget_deleted(&mut self) {
        for path in mem::take(&mut self.maybe_deleted) {
            if path.symlink_metadata().is_err_and(|error| listing::is_gone(&error)) {
                self.ever_masked.remove(&path);
            }
        }
    }

    /// Judges again each file that has changed, or whose standing with git has. Between a call's
    /// start and end, an untracked mask is left alone: git's filter covers it.
    pub(super) fn recheck(&mut self, writer: Writer, is_start_or_end: bool) -> io::Result<()> {
        let has_changed = |path: &&PathBuf| {
            self.known[*path].stamp.is_none_or(|stamp| Stamp::at(path) != Some(stamp))
        };
        let mut stale: BTreeSet<_> = self.readable().filter(has_changed).cloned().collect();
        stale.extend(self.partly_shown.iter().filter(|_| is_start_or_end).cloned());
        if is_start_or_end || !self.active.is_empty() {
            for input in self.git_inputs.changed() {
                let (Input::Index(top) | Input::Patterns(top)) = &input;
                stale.extend(self.active.iter().filter(|path| path.starts_with(top)).cloned());
                self.changed_inputs.insert(input);
            }
        }
        for input in self.changed_inputs.extract_if(.., |_| is_start_or_end) {
            let (Input::Index(top) | Input::Patterns(top)) = &input;
            let below = self.known.range(top.clone()..).take_while(|(it, _)| it.starts_with(top));
            let below = below.filter(|(_, it)| it.rule.author == Author::Blocklist).map(|it| it.0);
            match input {
                Input::Index(_) => {
                    stale.extend(self.indexes.named_among(top, below).into_iter().cloned())
                }
                Input::Patterns(_) => stale.extend(below.cloned()),
            }
        }
        stale.iter().try_for_each(|path| self.judge(path, self.known[path].rule, writer))
    }

    /// Decides what commands see at `path`, which `rule` denies, and makes it so.
    pub(super) fn judge(&mut self, path: &Path, rule: &'p Rule, writer: Writer) -> io::Result<()> {
        let before = self.known.remove(path);
        self.active.remove(path);
        self.partly_shown.remove(path);
        self.verdicts += 1;
        let metadata = match fs::symlink_metadata(path) {
            Err(error) if listing::is_gone(&error) => return Ok(()),
            metadata => metadata.map_err(crate::error::at(path))?,
        };
        let stamp = Stamp::of(&metadata);
        self.git_inputs.follow(path);
        let was_masked = self.masks.as_mut().is_some_and(|masks| masks.has(path));
        let view = self.view(path, rule, was_masked);
        let mut secret =
            Secret { rule, state: State::SameAsGit, stamp: Some(stamp), hidden_keys: Vec::new() };
        let unchanged = before.as_ref().filter(|before| before.stamp == Some(stamp));
        match unchanged.map(|before| before.state) {
            // A second write within the clock's tick would leave the stamp as it is.
            _ if view == SecretView::Itself => secret.stamp = stamp.if_settled(),
            Some(own @ State::AgentsOwn { .. }) => secret.state = own,
            _ if !was_masked && self.may_be_agents_own(path, rule, writer) => {
                let state = before.as_ref().map(|before| before.state);
                let is_reported = state == Some(State::AgentsOwn { is_reported: true });
                secret.state = State::AgentsOwn { is_reported };
            }
            _ => {
                let is_tracked = !matches!(self.indexes.entry(path), Ok(None));
                secret.state = State::Hidden { is_tracked };
                if !is_tracked && metadata.is_file() && view != SecretView::Unreadable {
                    let read = || read_beneath(path, was_masked);
                    secret.hidden_keys = self.classifier.policy.keys_to_reveal(path, read);
                }
                self.warn_of(path, rule, &view, is_tracked);
                if !was_masked && metadata.is_file() && metadata.nlink() > 1 {
                    self.warn(
                        path,
                        &format!("is hidden by {rule}, but it has other hard links, which are not"),
                    );
                }
            }
        }
        match secret.state {
            State::Hidden { .. } => self.hide(path, rule, &view, metadata.is_dir())?,
            _ => self.leave_readable(path, was_masked)?,
        }
        self.keys_have_changed |=
            secret.hidden_keys != before.map(|it| it.hidden_keys).unwrap_or_default();
        if secret.state != (State::Hidden { is_tracked: false }) && rule.author == Author::Blocklist
        {
            self.active.insert(path.to_owned());
        }
        if matches!(secret.state, State::Hidden { .. })
            && self.classifier.policy.may_show_part_of(path)
        {
            self.partly_shown.insert(path.to_owned());
        }
        self.known.insert(path.to_owned(), secret);
        Ok(())
    }

    /// The hidden keys of each dotenv file, if they have changed since this was last asked.
    pub(super) fn new_hidden_keys(&mut self) -> Option<HiddenKeys> {
        let files = self
            .known
            .iter()
            .filter(|(path, secret)| !secret.hidden_keys.is_empty() && path.to_str().is_some());
        let keys = files.map(|(path, it)| (path.clone(), it.hidden_keys.clone()));
        std::mem::take(&mut self.keys_have_changed).then(|| keys.take(MAX_DOTENV_FILES).collect())
    }

    /// Names the files that have been left readable because they came during a call.
    pub(super) fn report_agents_own(&mut self) {
        let (mut names, policy) = (Vec::new(), self.classifier.policy);
        for path in &self.active {
            let is_new = |it: &&mut Secret| it.state == State::AgentsOwn { is_reported: false };
            let Some(secret) = self.known.get_mut(path).filter(is_new) else { continue };
            // A checkout writes the file before the index.
            if SecretView::of(policy, path, secret.rule, &mut self.indexes) == SecretView::Itself {
                (secret.state, secret.stamp) = (State::SameAsGit, None);
                self.verdicts += 1;
            } else {
                secret.state = State::AgentsOwn { is_reported: true };
                names.push(format!("{path:?}"));
            }
        }
        self.warnings.extend(short_list(&names).map(|names| {
            format!(
                "on the blocklist, but written during this call, so commands can read it as their \
                 own: {names}; if the user wrote it, saving it again between calls hides it"
            )
        }));
    }

    fn view(&mut self, path: &Path, rule: &Rule, is_masked: bool) -> SecretView {
        let policy = self.classifier.policy;
        if !is_masked {
            return SecretView::of(policy, path, rule, &mut self.indexes);
        }
        let read = || read_beneath(path, true);
        SecretView::of_content(policy, path, rule, &mut self.indexes, read)
    }

    fn may_be_agents_own(&self, path: &Path, rule: &Rule, writer: Writer) -> bool {
        let can_be_written = self.masks.is_some() && self.classifier.takes_writes(path);
        if !can_be_written || !rule.goes_by_name() || self.ever_masked.contains(path) {
            return false;
        }
        match writer {
            Writer::User => false,
            Writer::Agent => true,
            Writer::Either => self.copies_a_readable_file(path),
        }
    }

    /// Or the start of one: the copy may still be under way.
    fn copies_a_readable_file(&self, path: &Path) -> bool {
        let (Ok(content), Some(folder)) = (read_small(path), path.parent()) else { return false };
        let entries = listing::list(folder).map(|it| it.entries).unwrap_or_default();
        let files = entries.into_iter().filter(|(_, kind)| *kind == FileType::RegularFile);
        let mut readable = (files.map(|(name, _)| folder.join(name))).filter(|other| {
            self.classifier.policy.decide(Access::Read, Target::file(other)).is_allowed()
        });
        content.is_empty()
            || readable.any(|other| read_small(&other).is_ok_and(|it| it.starts_with(&content)))
    }

    fn hide(
        &mut self,
        path: &Path,
        rule: &Rule,
        view: &SecretView,
        is_folder: bool,
    ) -> io::Result<()> {
        let Some(masks) = &mut self.masks else { return Ok(()) };
        self.ever_masked.insert(path.to_owned());
        match view {
            SecretView::Content(content) => masks.show(path, Some(content)),
            _ if rule.author == Author::Blocklist && !is_folder => masks.show(path, None),
            _ => masks.make_unreadable(path),
        }
    }

    /// Waives the blocklist for `path`, but no protect of the user's that lies under it.
    fn leave_readable(&mut self, path: &Path, was_masked: bool) -> io::Result<()> {
        let Some(masks) = &mut self.masks else { return Ok(()) };
        if was_masked {
            masks.remove(path)?;
        }
        let mut protects =
            self.classifier.policy.restrictions_on(Access::Write, Target::file(path));
        if protects.any(|rule| matches!(rule.author, Author::User | Author::Toolpen))
            && self.classifier.takes_writes(path)
        {
            read_only::set_read_only(path, true)?;
        }
        self.to_watch.push(path.to_owned());
        Ok(())
    }

    fn warn_of(&mut self, path: &Path, rule: &Rule, view: &SecretView, is_tracked: bool) {
        let text = match view {
            SecretView::Content(copy) if is_tracked && copy.starts_with(STAND_IN_MARK.as_bytes()) => {
                "is hidden, and git's index holds its stand-in, which a checkout would write over the \
                 real file; remove it with `git rm --cached`, and from any commit"
                    .to_owned()
            }
            SecretView::Content(_) if is_tracked => format!(
                "is tracked by git and on the {rule}, so commands see git's copy, read-only, and \
                 not the changes on the host"
            ),
            SecretView::Unreadable if is_tracked => format!(
                "is tracked by git and denied by {rule}: `git add -A`, stash and checkout may fail on \
                 it, so name the files to add"
            ),
            SecretView::Unreadable if rule.goes_by_name() && !path.starts_with("/etc") => format!(
                "is on the {rule}, and a `!` pattern keeps git from ignoring it, so it is unreadable: \
                 `git add -A` stages the rest, and exits with 1"
            ),
            _ => return,
        };
        self.warn(path, &text);
    }

    fn warn(&mut self, path: &Path, text: &str) {
        let warning = format!("{path:?} {text}");
        if self.warned.insert(warning.clone()) {
            self.warnings.push(warning);
        }
    }
}

/// The real content of the file at `path`.
fn read_beneath(path: &Path, is_masked: bool) -> io::Result<Vec<u8>> {
    if is_masked {
        read_small_from(read_only::open_covered(path, OFlags::RDONLY)?)
    } else {
        read_small(path)
    }
}
