//! Git reads the host's own settings inside, so only the certificates that they name are carried.

use std::path::Path;

use toolpen_policy::git::config::parse;
use toolpen_sandbox::InjectedFiles;

use super::{Porter, reach};

const MAX_INCLUDE_DEPTH: u32 = 2;

impl Porter<'_> {
    /// A repository's own settings are never followed: they may be the agent's work.
    pub(super) fn git(&mut self) {
        for file in self.setup.policy.git_global_files() {
            self.git_file(&file, 0);
        }
    }

    fn git_file(&mut self, file: &Path, depth: u32) {
        let Ok(text) = reach::read(&self.setup.policy, file) else { return };
        for setting in parse(text.as_bytes()).unwrap_or_default() {
            let Some(value) = setting.value.as_deref().map(String::from_utf8_lossy) else {
                continue;
            };
            let key = String::from_utf8_lossy(&setting.key).into_owned();
            match setting.parts() {
                (b"include", None, b"path") if depth < MAX_INCLUDE_DEPTH => {
                    self.git_file(&file.with_file_name(self.expand(&value)), depth + 1);
                }
                // A login in the URL would be carried along.
                (b"http", _, b"sslcainfo" | b"sslcapath") if !key.contains(['@', '?']) => {
                    let path = self.certificates(&value);
                    let settings = &mut self.setup.injected.git;
                    settings.retain(|(earlier, _)| *earlier != key);
                    settings.extend(path.contains(InjectedFiles::FOLDER).then_some((key, path)));
                }
                _ => {}
            }
        }
    }
}
