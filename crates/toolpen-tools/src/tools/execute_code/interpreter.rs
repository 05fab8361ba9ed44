//! Chooses the Python that a script runs on: the project's own, or the system's.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use crate::{
    call::Call,
    shell::{Context, find_program, is_executable},
};

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Finds the system's interpreter, and drops from `context` what would lead it to the project.
pub(super) fn of_system(context: &mut Context, call: &Call) -> Option<PathBuf> {
    for name in ["VIRTUAL_ENV", "PYTHONHOME", "PYTHONPATH"] {
        context.env.remove(OsStr::new(name));
    }
    let find = |path| find_program("python3", path, Path::new("/"));
    find(Some(SYSTEM_PATH.as_ref())).or_else(|| find(call.session.shell.initial_path()))
}

/// Finds the project's interpreter. A virtual environment is also activated in `context`, so that
/// the programs that the script starts come from it too.
pub(super) fn of_project(context: &mut Context, call: &Call) -> Option<PathBuf> {
    for environment in virtual_environments(context, call.session.shell.workspace()) {
        let python = environment.join("bin/python");
        if is_executable(&python) {
            activate(environment, context);
            return Some(python);
        }
        call.warn(format!(
            "The virtual environment {environment:?} was not used: its bin/python is missing, \
             or leads to a file that cannot be run here."
        ));
    }
    find_program("python3", context.var("PATH"), &context.cwd)
}

/// The exported one, then those from the working directory up to the workspace.
fn virtual_environments(context: &Context, workspace: &Path) -> Vec<PathBuf> {
    let exported = context.var("VIRTUAL_ENV").filter(|path| !path.is_empty());
    let (cwd, workspace) =
        (toolpen_policy::resolve(&context.cwd), toolpen_policy::resolve(workspace));
    let nearby = cwd
        .ancestors()
        .take_while(|folder| *folder == cwd || folder.starts_with(&workspace))
        .flat_map(|folder| [folder.join(".venv"), folder.join("venv")])
        .filter(|candidate| candidate.join("pyvenv.cfg").is_file());
    exported.map(|path| cwd.join(path)).into_iter().chain(nearby).collect()
}

fn activate(environment: PathBuf, context: &mut Context) {
    let mut path = environment.join("bin").into_os_string();
    if let Some(rest) = context.var("PATH") {
        path.push(":");
        path.push(rest);
    }
    context.env.insert("PATH".into(), path);
    context.env.insert("VIRTUAL_ENV".into(), environment.into());
}
