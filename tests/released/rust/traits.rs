//! The traits that each type had. These checks are the compiler's.

use std::{
    error::Error as StdError,
    fmt::{Debug, Display},
    panic::{RefUnwindSafe, UnwindSafe},
    str::FromStr,
};

use serde::{Serialize, de::DeserializeOwned};
use toolpen_policy::{
    Access, Author, Decision, Denial, Guarantee, Limit, Limits, Link, NetworkMode, Origin, Places,
    Policy, PolicyError, Reason, Rule, RuleKind, Target,
    network::{AddressClass, Endpoint, Host, HostRule, Network, Port},
};
use toolpen_runtime::{
    Backend, Config, Diagnosis, Entry, Error, Gap, GuaranteeReport, Notice, Options, Profile,
    Profiles, SavedCaches, Session, Sourced, StartupContext, Status, TodoList, ToolSpec,
    audit::{Ending, Verdict},
    verify::{self, Probe, Verification},
};

macro_rules! all {
    ([$($type:ty),+ $(,)?] are $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

/// What every type but `Session` is.
trait Plain: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

all!([Session] are Send + Sync + Unpin);
all!([Decision<'static>, Reason<'static>, Target<'static>] are Plain + Copy);
all!([Access, AddressClass, Author, Guarantee, NetworkMode, RuleKind] are Plain + Copy + Eq);
all!([Backend, Ending, Entry, verify::Status] are Plain + Copy + Eq);
all!([Denial, Endpoint, Host] are Plain + Clone + Eq);
all!([HostRule, Limit, Limits, Link, Network, Origin, Places, Policy, Port, Rule] are Plain + Clone);
all!([Config, Gap, Notice, Options, Profile, Profiles, SavedCaches] are Plain + Clone);
all!([Sourced<u64>, StartupContext, Status, TodoList, ToolSpec] are Plain + Clone);
all!([Diagnosis, GuaranteeReport, Probe, Verdict, Verification] are Plain + Serialize);
all!([Denial, Error, PolicyError] are Plain + StdError + 'static);
all!([Error] are From<PolicyError>);
all!([Limits, Network, NetworkMode, Policy] are Default);
all!([Backend, Entry, Options, StartupContext, TodoList] are Default);
all!([Access, AddressClass, Endpoint, HostRule, NetworkMode, Origin, Rule] are Display);
all!([Backend, Entry, Guarantee, Host] are Display + FromStr<Err = String>);
all!([Author, Denial, Guarantee, Host, HostRule, Limit, Limits, Link] are Serialize + DeserializeOwned);
all!([Network, NetworkMode, Notice, Origin, Policy, Port] are Serialize + DeserializeOwned);
all!([Rule, RuleKind] are Serialize + DeserializeOwned);
all!([Ending, Gap, Profile, SavedCaches, Sourced<u64>, StartupContext] are Serialize);
all!([Status, verify::Status] are Serialize);
