//! The input is a rule file, with its front matter and imports, in Claude Code's and Cursor's layouts.
#![no_main]

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use toolpen_context::{ContextRequest, Files, OpenError, Opened, StartupContext};

const SECRET: &str = "made-up-7391";
const LAYOUTS: [(&str, &str); 3] =
    [("main", "CLAUDE.md"), ("claude", ".claude/rules/a.md"), ("cursor", ".cursor/rules/a.mdc")];

static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home =
        toolpen_fuzz::scratch_with(&["main", "claude/.claude/rules", "cursor/.cursor/rules"]);
    fs::write(home.join("secret.md"), SECRET).unwrap();
    for project in LAYOUTS.map(|(project, _)| home.join(project)) {
        fs::create_dir(project.join(".git")).unwrap();
        fs::write(project.join(".git/config"), SECRET).unwrap();
        fs::write(project.join("notes.md"), "imported @CLAUDE.md @notes.md").unwrap();
        symlink("../secret.md", project.join("link.md")).unwrap();
    }
    home
});

/// No policy stands behind it, so only the reader's own checks keep the secret out.
struct AnyFile;

impl Files for AnyFile {
    fn open(&self, path: &Path) -> Result<Opened, OpenError> {
        let real_path = path.canonicalize().ok().filter(|it| it.is_file());
        let real_path = real_path.ok_or(OpenError::NotFound)?;
        let file = File::open(&real_path).unwrap();
        Ok(Opened { metadata: file.metadata().unwrap(), file, real_path })
    }
}

/// The context in each layout, when `rule` is its file.
fn contexts(rule: &[u8]) -> [String; 3] {
    LAYOUTS.map(|(project, name)| {
        let (home, project) = (HOME.as_path(), HOME.join(project));
        fs::write(project.join(name), rule).unwrap();
        let (folder, max_chars) = (Some(project.as_path()), Some(2000));
        let request = ContextRequest { folder, profile: home, home, max_chars, window: 0 };
        StartupContext::load(&request, &AnyFile).text
    })
}

libfuzzer_sys::fuzz_target!(
    init: assert!(contexts(b"@notes.md")[0].contains("imported")),
    |rule: &[u8]| {
        // Without a 7, the rule cannot spell the secret in any encoding.
        assert!(rule.contains(&b'7') || contexts(rule).iter().all(|it| !it.contains(SECRET)));
    }
);
