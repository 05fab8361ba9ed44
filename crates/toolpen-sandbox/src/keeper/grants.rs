//! Carries out the host's orders for a grant. A new folder gets its masks before commands see it.

use std::{
    io,
    os::fd::{BorrowedFd, OwnedFd},
    path::Path,
};

use nix::unistd::getpid;
use rustix::fs::{FileType, fstat};
use toolpen_policy::{Policy, RuleKind};

use super::{classifier::Classifier, enforcer::Enforcer, fail_on_shortage};
use crate::{
    gate,
    orders::{Answer, Order},
    root::Root,
};

/// Reads one order and answers it. An error ends the session.
pub(super) fn carry_out(
    gate: BorrowedFd,
    root: &mut Root,
    enforcer: &mut Enforcer,
) -> io::Result<()> {
    // A host that has gone is noticed by the caller.
    let Ok((order, tree)) = gate::read_order(gate) else { return Ok(()) };
    let is_done = match (order, tree) {
        (Order::Consider { path, writable }, _) => {
            Ok(root.can_add(enforcer.classifier.layout, &path, writable))
        }
        (Order::CoverResolverFiles(policy), _) => root.cover_resolver_files(&policy).map(|()| true),
        // The enforcer's records point into each policy for as long as this process lives.
        (Order::Mount(policy), Some(tree)) => mount(root, enforcer, Box::leak(policy), tree)?,
        (Order::Mount(_), None) => Err(io::ErrorKind::InvalidInput.into()),
    };
    let answer: Answer =
        is_done.map(|it| it.then(|| getpid().as_raw())).map_err(|error| error.to_string());
    let _ = gate::answer_order(gate, &answer);
    Ok(())
}

/// The inner result is the host's answer.
fn mount(
    root: &mut Root,
    enforcer: &mut Enforcer,
    policy: &'static Policy,
    tree: OwnedFd,
) -> io::Result<io::Result<bool>> {
    let Some(grant) = policy.grants().last() else { return Ok(Ok(false)) };
    let (path, before): (&Path, _) = (grant.path(), enforcer.classifier);
    let kind = FileType::from_raw_mode(fstat(&tree)?.st_mode);
    if !kind.is_dir() && !kind.is_file() {
        return Ok(Ok(false));
    }
    let layout = before.layout.with_grant(path, kind, grant.kind == RuleKind::Write);
    let layout = &*Box::leak(Box::new(layout));
    fail_on_shortage(|| enforcer.catch_up())?;
    let way = root.make_way(before.layout, path, &tree, &grant.links);
    let stage = match way.and_then(|()| root.stage(layout, path, tree)) {
        Ok(stage) => stage,
        Err(error) => return Ok(Err(error)),
    };
    let widened = Classifier { policy, layout };
    let opened = match stage.within(|| fail_on_shortage(|| enforcer.add_grant(widened, path)))? {
        Ok(true) => stage.open(path).map(|()| true),
        refused => {
            drop(stage);
            refused
        }
    };
    match opened {
        Ok(true) => fail_on_shortage(|| enforcer.settle_grant())?,
        _ => fail_on_shortage(|| enforcer.take_grant_back(before, path))?,
    }
    Ok(opened)
}
