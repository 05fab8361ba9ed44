//! Git reads the host's own settings inside, so only the certificates that they name are carried.

use std::path::Path;

use toolpen_sandbox::InjectedFiles;

use super::{Porter, reach};

const MAX_INCLUDE_DEPTH: u32 = 2;

impl Porter<'_> {
    /// A repository's own settings are never followed: they may be the agent's work.
    pub(super) fn git(&mut self) {
        let home = self.setup.policy.home().to_owned();
        for file in
            ["/etc/gitconfig".into(), home.join(".config/git/config"), home.join(".gitconfig")]
        {
            self.git_file(&file, 0);
        }
    }

    fn git_file(&mut self, file: &Path, depth: u32) {
        let Ok(text) = reach::read(&self.setup.policy, file) else { return };
        let metadata = gix_config::file::Metadata::default();
        let parsed =
            gix_config::File::from_bytes_no_includes(text.as_bytes(), metadata, Default::default());
        let Ok(config) = parsed else { return };
        let sections = |name| config.sections_by_name(name).into_iter().flatten();
        for path in sections("include").flat_map(|it| it.values("path")) {
            if depth < MAX_INCLUDE_DEPTH {
                self.git_file(&file.with_file_name(self.expand(&path.to_string())), depth + 1);
            }
        }
        for section in sections("http") {
            let url = section.header().subsection_name().map(|url| format!("{url}."));
            // A login in the URL would be carried along.
            let Some(url) =
                Some(url.unwrap_or_default()).filter(|it| !it.contains(['@', '?', '\0']))
            else {
                continue;
            };
            for name in ["sslCAInfo", "sslCAPath"] {
                let Some(path) = section.value(name) else { continue };
                let (key, path) =
                    (format!("http.{url}{name}"), self.certificates(&path.to_string()));
                let settings = &mut self.setup.injected.git;
                settings.retain(|(earlier, _)| *earlier != key);
                settings.extend(path.contains(InjectedFiles::FOLDER).then_some((key, path)));
            }
        }
    }
}
