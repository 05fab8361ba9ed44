//! Grants that reach too far: what the host runs, all of home, sockets and devices.

use std::{
    env, fs,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use super::{Finding, HostSettings, Kind};
use toolpen_policy::{Access, Author, Origin, Policy, Rule, RuleKind, Target, resolve};

/// What each place is, and its paths: absolute, or under home.
const RUN_BY_THE_HOST: [(&str, &str); 5] = [
    (
        "a shell reads when it starts",
        ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bashrc.d .profile .zshrc \
         .zshenv .zprofile .zlogin .zlogout .oh-my-zsh .config/fish .cshrc .tcshrc .kshrc \
         .cargo/env /etc/profile /etc/profile.d /etc/bash.bashrc /etc/zsh /etc/environment",
    ),
    (
        "starts services or programs at login",
        ".config/systemd .local/share/systemd .config/autostart .config/environment.d .xprofile \
         .xinitrc .xsession .xsessionrc .local/share/applications .local/share/dbus-1 \
         /etc/systemd /usr/lib/systemd /etc/xdg/autostart /etc/crontab /etc/cron.d /var/spool/cron",
    ),
    (
        "names programs for the host's tools to run",
        ".gitconfig .config/git/config .config/git/hooks .githooks .git-hooks .ssh/config .ssh/rc \
         .ssh/authorized_keys .cargo/config.toml .vimrc .vim .config/nvim .emacs.d .tmux.conf \
         /etc/gitconfig /etc/ld.so.preload",
    ),
    (
        "holds another agent's or an editor's settings, hooks or MCP servers",
        ".claude .claude.json .codex .cursor .gemini .copilot .continue .codeium .kiro .qwen \
         .aider.conf.yml .config/Claude .config/opencode .config/goose .config/zed \
         .config/Code/User .config/Cursor/User .vscode/extensions .vscode-server",
    ),
    ("is usually on PATH", "bin .local/bin .cargo/bin go/bin"),
];

pub(super) fn findings(policy: &Policy, host: &HostSettings) -> Vec<Finding> {
    let places = run_by_the_host(policy, host);
    let mut found = Vec::new();
    if !policy.grants_programs() {
        found.push(Kind::NO_PROGRAMS.at(
            &Origin::whole(policy.name()),
            "extends",
            "the policy grants no programs to run, so no sandbox would start".to_owned(),
            "add `extends = \"workspace\"` or `extends = \"read-only\"` at its top",
        ));
    }
    for grant in policy.grants().iter().filter(|grant| !grant.is_system_grant()) {
        let holds_home = policy.home().starts_with(grant.path());
        if holds_home {
            found.push(Kind::WHOLE_HOME.about(
                grant,
                "covers all of home, where the blocklist knows only the usual secrets",
                "grant only the folders that the work needs",
            ));
        }
        if grant.kind == RuleKind::Write && (holds_home || grant.author == Author::User) {
            found.extend(writes_what_is_run(policy, grant, &places));
            found.extend(unprotected_repository(policy, grant));
        }
        found.extend(special_file(grant));
    }
    found
}

fn run_by_the_host(policy: &Policy, host: &HostSettings) -> Vec<(PathBuf, &'static str)> {
    let path = host.variables.iter().filter(|(name, _)| name == "PATH");
    let on_path = path.flat_map(|(_, value)| env::split_paths(value));
    let on_path = on_path.filter(|folder| folder.is_absolute()).map(|it| (it, "is on PATH"));
    let usual = RUN_BY_THE_HOST.iter().flat_map(|(what, paths)| {
        paths.split_whitespace().map(|path| (policy.home().join(path), *what))
    });
    on_path.chain(usual).map(|(path, what)| (resolve(&path), what)).collect()
}

fn may_write(policy: &Policy, path: &Path) -> bool {
    policy.decide(Access::Write, Target::file(path)).is_allowed()
}

fn writes_what_is_run(
    policy: &Policy,
    grant: &Rule,
    places: &[(PathBuf, &str)],
) -> Option<Finding> {
    let (path, what) = places.iter().find(|(place, _)| {
        (place.starts_with(grant.path()) && may_write(policy, place))
            || (grant.path().starts_with(place) && may_write(policy, grant.path()))
    })?;
    Some(Kind::HOST_RUNS.about(
        grant,
        &format!("lets an agent change {path:?}, which {what}"),
        format!("narrow the grant, make it a `cache`, or add {path:?} to `protect`"),
    ))
}

fn unprotected_repository(policy: &Policy, grant: &Rule) -> Option<Finding> {
    let holds_workspace = policy.workspace().starts_with(grant.path());
    let top = if holds_workspace { policy.workspace() } else { grant.path() };
    if !holds_workspace && !top.join(".git").is_dir() {
        return None;
    }
    let [hooks, config] = [".git/hooks", ".git/config"].map(|name| top.join(name));
    // A protect that is there, but lifted, has a finding of its own.
    let is_open = |path: &&PathBuf| {
        may_write(policy, path)
            && !policy.protects().iter().any(|protect| protect.covers(Target::file(path)))
    };
    let open = [&hooks, &config].into_iter().find(is_open)?;
    let fix = if holds_workspace {
        "extend \"workspace\", which protects git's hooks and settings".to_owned()
    } else {
        format!("add {hooks:?} and {config:?} to `protect`")
    };
    let does = format!("lets an agent change {open:?}, and so what the host's git runs");
    Some(Kind::GIT_UNPROTECTED.about(grant, &does, fix))
}

fn special_file(grant: &Rule) -> Option<Finding> {
    let path = grant.path();
    // The host that checks a policy may lack what the host that uses it has.
    let (is_socket, is_device) = match fs::metadata(path).map(|it| it.file_type()) {
        Ok(kind) => (
            kind.is_socket(),
            kind.is_char_device() || kind.is_block_device() || path == Path::new("/dev"),
        ),
        Err(_) => (
            path.extension().is_some_and(|it| it == "sock" || it == "socket"),
            path.starts_with("/dev"),
        ),
    };
    let fix = "remove the grant, or accept the finding with a reason";
    if is_socket {
        let does = "is a socket: commands can use all that its server offers, outside the sandbox";
        return Some(Kind::SOCKET.about(grant, does, fix));
    }
    is_device.then(|| Kind::DEVICE.about(grant, "opens a device and its driver to commands", fix))
}
