//! Files that a sandbox starts with. They are written from inside, and only to its own storage.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toolpen_policy::{
    git::config::{counted_variables, numbered_variables},
    resolve,
};

use crate::{
    Mechanism, broker,
    root::{Layout, Node},
};

/// What the host hands to a new sandbox.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct InjectedFiles {
    /// The files.
    pub files: Vec<InjectedFile>,
    /// Variables that name them.
    pub variables: Vec<(String, String)>,
    /// More of them, for a host with neither namespaces nor a broker.
    pub variables_in_place: Vec<(String, String)>,
    /// Git settings that name them.
    pub git: Vec<(String, String)>,
}

/// One file.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct InjectedFile {
    /// Its path within [`InjectedFiles::FOLDER`], where it goes unless it can go to `place`.
    pub name: String,
    /// What it holds.
    pub text: String,
    /// Where its program looks. It is used only if it lies in the sandbox's private storage.
    pub place: Option<PathBuf>,
    /// A variable to name the file, if it is not at `place`.
    pub file_variable: Option<String>,
    /// A variable to name its folder, wherever that is.
    pub folder_variable: Option<String>,
}

impl InjectedFiles {
    /// Stands, in any text or value, for a folder whose path is known only once the sandbox is up.
    pub const FOLDER: &str = "@TOOLPEN_SETTINGS@";

    /// For a sandbox that is up: writes the files into a new folder in `scratch`, and returns their
    /// variables. Git has `taken` settings in its variables already.
    pub fn install_later(
        &self,
        scratch: &Path,
        taken: usize,
    ) -> io::Result<Vec<(OsString, OsString)>> {
        let folder = tempfile::Builder::new().prefix("settings-").tempdir_in(scratch)?.keep();
        let fill = |text: &str| text.replace(Self::FOLDER, &folder.to_string_lossy());
        let named = self.variables.iter().map(|(name, value)| (name.into(), fill(value).into()));
        let mut variables: Vec<(OsString, OsString)> = named.collect();
        for file in &self.files {
            let path = folder.join(&file.name);
            create(&path, &fill(&file.text))?;
            variables.extend(file.file_variable.iter().map(|it| (it.into(), (&path).into())));
        }
        let git = self.git.iter().map(|(key, value)| (key, fill(value)));
        variables.extend(counted_variables::<OsString>(taken, git));
        Ok(variables)
    }

    /// Writes the files, and returns their variables.
    pub(crate) fn install(
        &self,
        mechanism: Mechanism,
        layout: &Layout,
        scratch: &Path,
    ) -> io::Result<Vec<(OsString, OsString)>> {
        let folder = scratch.join("settings");
        let fill = |text: &str| text.replace(Self::FOLDER, &folder.to_string_lossy());
        // Where a file must be written for commands to find it at `place`.
        let in_private_storage = |place: &Path| match (layout.mount_of(place).1, mechanism) {
            (Node::Private { .. }, Mechanism::Mounts) => Some(place.to_owned()),
            (Node::Private { .. }, Mechanism::Broker) => broker::mirrored_path(place),
            _ => None,
        };
        let in_place = self.variables_in_place.iter().filter(|_| mechanism == Mechanism::Landlock);
        let named = self.variables.iter().chain(in_place);
        let mut variables: Vec<(OsString, OsString)> =
            named.map(|(name, value)| (name.into(), fill(value).into())).collect();
        for file in &self.files {
            let (text, mut path) = (fill(&file.text), folder.join(&file.name));
            match file.place.as_deref().and_then(|place| in_private_storage(&resolve(place))) {
                Some(place) if create(&place, &text).is_ok() => path = place,
                _ => {
                    create(&path, &text)?;
                    variables
                        .extend(file.file_variable.iter().map(|it| (it.into(), (&path).into())));
                }
            }
            path.pop();
            variables.extend(file.folder_variable.iter().map(|it| (it.into(), (&path).into())));
        }
        // The keeper's settings are numbered after these, and its count must stand.
        let git = self.git.iter().map(|(key, value)| (key, fill(value)));
        variables.extend(numbered_variables::<OsString>(0, git));
        Ok(variables)
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::create_new(path)?.write_all(text.as_bytes())
}
