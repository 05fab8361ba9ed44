//! Why one access is allowed or denied, and how far that holds.

use std::path::Path;

use super::{
    Explanation, ShownRule,
    commands::for_commands,
    connection::explain_connection,
    question::{FileAccess, Question},
    request::explain_request,
};
use toolpen_policy::{
    Access, Origin, Policy, PolicyError, Reason, Rule, RuleKind, internals::Roots,
};

/// Explains `access` to `target`, which may be relative to `cwd`.
pub fn explain(
    policy: &Policy,
    access: &str,
    target: &str,
    cwd: &Path,
) -> Result<Explanation, PolicyError> {
    let roots = Roots { workspace: policy.workspace(), home: policy.home(), relative: cwd };
    let origin = Origin::whole("policy explain");
    if access == "request" {
        return explain_request(policy, target, &origin);
    }
    let question = Question::parse(access, target, &roots, &origin)?;
    Ok(answer(policy, &question))
}

pub(super) fn answer(policy: &Policy, question: &Question) -> Explanation {
    match question {
        Question::File(file) => explain_file(policy, file),
        Question::Connect(to) => explain_connection(policy, to),
    }
}

fn explain_file(policy: &Policy, file: &FileAccess) -> Explanation {
    let (access, target) = (file.access, file.deciding_target(policy));
    let reason = policy.decide(access, target).reason;
    let denial = policy.check(access, target).err();
    let (mut overrode, mut lifts) = (Vec::new(), Vec::<&Rule>::new());
    let mut is_template = false;
    let applies = |rule: &&Rule| {
        (access == Access::Write || rule.kind == RuleKind::Deny) && rule.covers(target)
    };
    for rule in policy.restrictions().filter(applies) {
        is_template |= rule.goes_by_name() && policy.is_template(target.path());
        for lift in policy.lifts_of(rule).filter(|lift| lift.covers(target)) {
            if !lifts.iter().any(|known| std::ptr::eq(*known, lift)) {
                lifts.push(lift);
            }
        }
        if !matches!(reason, Reason::Restricted(decider) if std::ptr::eq(decider, rule)) {
            overrode.push(rule);
        }
    }
    if matches!(reason, Reason::Restricted(_)) {
        let real = file.target(&file.real);
        overrode.extend(policy.grants().iter().filter(|grant| {
            (access == Access::Read || grant.kind != RuleKind::Read)
                && grant.covers(real)
                && !policy.is_shadowed(grant, real.path())
        }));
    }
    let rule = match (&denial, reason) {
        (Some(denial), _) => denial.rule.clone(),
        (_, Reason::Granted(grant)) if is_template => {
            format!("{grant}; the blocklist leaves templates alone")
        }
        (_, Reason::Granted(grant)) => grant.to_string(),
        (_, Reason::Unconfined) => "the local backend".to_owned(),
        _ => "the sandbox's private /tmp".to_owned(),
    };
    let is_name_restricted =
        matches!(policy.decide(access, file.target(&file.name)).reason, Reason::Restricted(_));
    let local = match reason {
        _ if is_name_restricted || matches!(reason, Reason::Restricted(_)) => {
            "the file tools refuse it, but commands are not confined"
        }
        Reason::NotGranted => "not enforced: grants do not apply, to file tools or to commands",
        _ => "allowed, on the host's own files",
    };
    Explanation {
        access: access.to_string(),
        target: file.name.display().to_string(),
        real_path: (file.real != file.name).then(|| file.real.display().to_string()),
        allowed: denial.is_none(),
        rule,
        overrode: overrode.into_iter().map(ShownRule::from).collect(),
        lifts: lifts.into_iter().map(ShownRule::from).collect(),
        routes: Vec::new(),
        remedy: denial.map(|denial| denial.remedy),
        commands: for_commands(policy, file),
        local,
        without_namespaces: None,
    }
}
