//! `patch` in patch mode: a V4A patch, applied to all of its files or to none.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod parse;
mod place;
mod update;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use toolpen_policy::resolve;
use toolpen_protocol::tools::patch::Patched;

use self::parse::{Action, Operation};
use super::{diff, lacks, unreadable};
use crate::{
    call::Call,
    files::{AccessError, Batch, ChangeKind, Document, NOT_TEXT, lint, real_name},
    outcome::Failure,
};

const MAX_PATCH_BYTES: usize = 8 << 20;
/// Each is held open, and a process may often have only 1,024 descriptors.
const MAX_PATHS: usize = 500;

pub(super) fn run(
    call: &Call,
    patch: &str,
    touched: &mut Vec<PathBuf>,
) -> Result<Patched, Failure> {
    if patch.len() > MAX_PATCH_BYTES || parse::paths(patch).nth(MAX_PATHS).is_some() {
        return Err(Failure::new(format!(
            "the patch is over the limit of {} MiB or {MAX_PATHS} paths; send it in parts",
            MAX_PATCH_BYTES >> 20
        )));
    }
    // Once for each path, since a command may change the directory meanwhile.
    let absolute: BTreeMap<_, _> = parse::paths(patch).map(|it| (it, call.absolute(it))).collect();
    let absolute = |path: &str| absolute.get(path).cloned().unwrap_or_else(|| call.absolute(path));
    touched.extend(parse::paths(patch).map(|path| resolve(&absolute(path))));
    let operations = parse::parse(patch)
        .map_err(|cause| Failure::new(format!("cannot read the patch: {cause}")))?;
    if parse::is_unfinished(patch) {
        call.warn("The patch has no `*** End Patch`; if it was cut off, the edit is incomplete.");
    }
    let uses: Vec<_> =
        operations.iter().flat_map(uses).map(|(it, how)| (absolute(it), how)).collect();
    let batch = Batch::begin(call, &uses)?;
    let mut draft = Draft { call, batch, spellings: BTreeMap::new(), output: Patched::default() };
    for operation in &operations {
        draft.apply(operation, &absolute(operation.path), operation.move_to.map(absolute))?;
    }
    draft.commit()
}

fn uses<'a>(operation: &Operation<'a>) -> impl Iterator<Item = (&'a str, ChangeKind)> {
    let edits = matches!(&operation.action, Action::Update(hunks) if !hunks.is_empty());
    let content = edits.then_some((operation.path, ChangeKind::Content));
    let name =
        (!edits || operation.move_to.is_some()).then_some((operation.path, ChangeKind::Name));
    [content, name, operation.move_to.map(|to| (to, ChangeKind::Name))].into_iter().flatten()
}

/// The patch so far, in memory.
struct Draft<'a> {
    call: &'a Call<'a>,
    batch: Batch<'a>,
    /// How the patch writes each real path.
    spellings: BTreeMap<PathBuf, &'a str>,
    output: Patched,
}

impl<'a> Draft<'a> {
    fn apply(
        &mut self,
        operation: &Operation<'a>,
        path: &Path,
        move_to: Option<PathBuf>,
    ) -> Result<(), Failure> {
        let written = operation.path;
        if self.call.cancel.is_requested() {
            return Err(Failure::new("the call was cancelled"));
        }
        match &operation.action {
            Action::Add(content) => {
                let added = self.batch.add(path, content.clone().into_bytes());
                added.map_err(|error| error.into_failure("add", path))?;
                self.show(|| diff::between("/dev/null", &format!("b/{written}"), "", content));
                self.output.files_created.push(written.into());
                self.name(real_name(path), written);
            }
            Action::Delete => {
                let stored = self.batch.read(&real_name(path)).map(<[u8]>::to_vec);
                self.batch.relocate(path, None).map_err(|it| it.into_failure("delete", path))?;
                self.show(|| match stored.ok().and_then(Document::decode) {
                    Some(old) => {
                        diff::between(&format!("a/{written}"), "/dev/null", old.text(), "")
                    }
                    None => format!("# Deleted: {written}\n"),
                });
                self.output.files_deleted.push(written.into());
                self.name(real_name(path), written);
            }
            Action::Update(hunks) if hunks.is_empty() => {}
            Action::Update(hunks) => self.update(path, written, hunks)?,
        }
        if let Some((to, to_written)) = move_to.zip(operation.move_to)
            && real_name(&to) != real_name(path)
        {
            self.batch.relocate(path, Some(&to)).map_err(|it| it.into_failure("move", path))?;
            self.show(|| format!("# Moved: {written} -> {to_written}\n"));
            self.name(real_name(path), written);
            self.name(real_name(&to), to_written);
        }
        Ok(())
    }

    fn update(
        &mut self,
        path: &Path,
        written: &'a str,
        hunks: &[parse::Hunk],
    ) -> Result<(), Failure> {
        let failed = |cause: &str| Failure::new(format!("cannot patch {path:?}: {cause}"));
        let (call, real_path) = (self.call, self.batch.target(path));
        let missing = |error: AccessError| unreadable(call, error, path, written);
        let stored = self.batch.read(&real_path).map_err(missing)?.to_vec();
        let document = Document::decode(stored).ok_or_else(|| failed(NOT_TEXT))?;
        let text = document.text();
        let (strategy, splices) =
            update::splices(text, hunks, |warning| call.warn(format!("{path:?}: {warning}")))
                .map_err(|cause| failed(&cause))?;
        self.batch.write(&real_path, document.spliced(&splices).map_err(|it| failed(&lacks(it)))?);
        self.show(|| diff::unified(written, text, &splices));
        self.output.strategy = self.output.strategy.max(Some(strategy));
        self.name(real_path, written);
        Ok(())
    }

    fn name(&mut self, real_path: PathBuf, written: &'a str) {
        let shown = real_path.to_string_lossy().into_owned();
        if self.spellings.insert(real_path, written).is_none() {
            self.output.files_modified.push(shown);
        }
    }

    /// Adds to the diff, unless that is sure to be cut before here.
    fn show(&mut self, part: impl FnOnce() -> String) {
        if self.output.diff.len() / char::MAX.len_utf8()
            <= self.call.session.settings.max_output_chars
        {
            self.output.diff.push_str(&part());
        }
    }

    fn commit(self) -> Result<Patched, Failure> {
        let Self { call, batch, spellings, mut output } = self;
        batch.commit()?;
        for (path, old, new) in batch.writes() {
            let old = old.map(<[u8]>::to_vec).and_then(Document::decode);
            let lint = lint(call, path, old.as_ref().map(Document::text), new);
            let key = spellings.get(path).map_or_else(|| path.to_string_lossy(), |&it| it.into());
            output.lint.insert(key.into_owned(), lint);
        }
        if let [only] = &output.files_modified[..] {
            output.resolved_path = Some(only.clone());
        }
        let diff = diff::capped(output.diff, call.session.settings.max_output_chars);
        Ok(Patched { success: true, diff, ..output })
    }
}
