//! Copies the certificates out of files that the sandbox cannot see.

use std::{fs, io, path::Path};

use toolpen_sandbox::{InjectedFile, InjectedFiles};

use super::{Porter, reach};

/// For all copies together. A bundle of every public authority is a fifth of 1 MiB.
const MAX_BYTES: usize = 4 << 20;
const MAX_FOLDER_ENTRIES: usize = 2000;

impl Porter<'_> {
    /// `paths`, separated by colons, with a copy in the place of each that needs one.
    pub(super) fn certificates(&mut self, paths: &str) -> String {
        let inside = paths.split(':').map(|written| {
            let path = self.expand(written);
            // A relative path means another file in each directory.
            if path.is_relative() || reach::is_visible(&self.setup.policy, &path) {
                return written.to_owned();
            }
            if !self.copies.contains_key(&path) {
                let copy = self.copy(&path).inspect_err(|error| self.warn(path.display(), error));
                self.copies.insert(path.clone(), copy.ok());
            }
            self.copies[&path].clone().unwrap_or_else(|| written.to_owned())
        });
        inside.collect::<Vec<_>>().join(":")
    }

    fn copy(&mut self, path: &Path) -> io::Result<String> {
        let name = format!("certificates-{}", self.copies.len());
        let inside = format!("{}/{name}", InjectedFiles::FOLDER);
        if !path.is_dir() {
            return self.copy_file(path, name).map(|()| inside);
        }
        let entries: Vec<_> = fs::read_dir(path)?.flatten().take(MAX_FOLDER_ENTRIES + 1).collect();
        if entries.len() > MAX_FOLDER_ENTRIES {
            return Err(too_much(&format!("it has more than {MAX_FOLDER_ENTRIES} entries")));
        }
        let mut outcome = Err(io::Error::other("it holds no certificate that may be copied"));
        // Each keeps its name, which is how OpenSSL finds it.
        for entry in entries {
            let Ok(entry_name) = entry.file_name().into_string() else { continue };
            match self.copy_file(&entry.path(), format!("{name}/{entry_name}")) {
                Ok(()) => outcome = Ok(inside.clone()),
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error),
                Err(_) => {}
            }
        }
        outcome
    }

    fn copy_file(&mut self, path: &Path, name: String) -> io::Result<()> {
        let text = blocks(&reach::read(&self.setup.policy, path)?);
        if text.is_empty() {
            return Err(io::Error::other("it holds no certificate in PEM form"));
        }
        self.copied_bytes += text.len();
        if self.copied_bytes > MAX_BYTES {
            return Err(too_much(&format!("certificates come to over {} MiB", MAX_BYTES >> 20)));
        }
        self.setup.injected.files.push(InjectedFile { name, text, ..InjectedFile::default() });
        Ok(())
    }
}

fn too_much(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("{problem}; grant `read` on it instead"))
}

/// The whole certificate blocks of a PEM text, and nothing that stands between or within them.
pub(super) fn blocks(text: &str) -> String {
    let is_base64 = |it: char| it.is_ascii_alphanumeric() || "+/=".contains(it);
    let block = |part: &str| {
        let (label, rest) = part.split_once("-----")?;
        let (body, _) = rest.split_once(&format!("-----END {label}-----"))?;
        let lines: Vec<_> = body.split_whitespace().collect();
        let is_sound = matches!(label, "CERTIFICATE" | "TRUSTED CERTIFICATE")
            && lines.iter().all(|line| line.chars().all(is_base64));
        is_sound.then(|| {
            format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
        })
    };
    text.split("-----BEGIN ").skip(1).filter_map(block).collect()
}
