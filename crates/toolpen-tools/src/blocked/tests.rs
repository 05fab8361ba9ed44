use std::path::Path;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use toolpen_policy::{Denial, Guarantee, Places, Policy};

use super::{Attempt, from_output::explain_under, judge::MAX_DENIALS};
use crate::shell::{Context, Touches};

const WITHOUT_NAMESPACES: [Guarantee; 3] =
    [Guarantee::PrivateRoot, Guarantee::PrivateStorage, Guarantee::Loopback];

fn explained(output: &str, missing: &[Guarantee]) -> Vec<Denial> {
    let places = Places::new("/srv/shop", "/home/dev");
    let mut policy = Policy::load("workspace", Path::new("/"), &places).unwrap();
    if !missing.is_empty() {
        policy = policy.without_namespaces("/tmp/private".into());
    }
    let context = &Context::new("/srv/shop".into(), [].into());
    let attempt = Attempt {
        source: "",
        context,
        touches: &Touches::default(),
        output,
        failed: true,
        refusals: None,
    };
    explain_under(&attempt, &policy, missing)
}

#[test]
fn what_a_host_without_namespaces_breaks_points_to_the_doctor() {
    for (output, guarantee) in [
        ("Error: listen EPERM: operation not permitted 127.0.0.1:3000", "`loopback`"),
        ("  s = socket.socket()\nPermissionError: [Errno 13] Permission denied", "`loopback`"),
        ("curl: (7) Failed to connect to localhost port 80", "`loopback`"),
        ("bash: line 1: /tmp/x: Permission denied", "`private-storage`"),
        ("touch: cannot touch '/dev/shm/x': Permission denied", "`private-storage`"),
        ("touch: cannot touch '/home/dev/x': Permission denied", "`private-storage`"),
    ] {
        let [denial] = &explained(output, &WITHOUT_NAMESPACES)[..] else { panic!("{output}") };
        assert!(denial.rule.contains(guarantee) && denial.remedy.contains("toolpen doctor"));
        assert_eq!(explained(output, &[]), [], "{output}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_output_gets_a_short_answer(
        pieces in prop::collection::vec(select(&[
            "‘", "’", "'", "\"", "`", "é", "\n", "\0", ": ", " ", "/", "..", "/srv/", "://", "[", "@",
            "Permission denied", "No such file", "Could not resolve host: ", ": not found",
        ][..]), 0..200),
    ) {
        prop_assert!(explained(&pieces.concat(), &WITHOUT_NAMESPACES).len() <= MAX_DENIALS);
    }
}
