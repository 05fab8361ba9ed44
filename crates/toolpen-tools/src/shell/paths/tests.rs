//! Commands, and the paths that they name.

use std::fs;

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

/// In order, relative to the starting folder, and with `>` before those that are written.
fn named(command: &str) -> String {
    let root = tempfile::tempdir().unwrap();
    for file in ["a/x.py", "a/b/y.py", "c/x.py"].map(|name| root.path().join(name)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    let context = Context::new(root.path().into(), [("HOME".into(), "/h".into())].into());
    let mut touches = Touches::default();
    add_command_paths(command, &context, &mut touches);
    let show = |(path, how): (PathBuf, Use)| {
        let path = path.strip_prefix(&root).unwrap_or(&path).display();
        format!("{}{path}", if how == Use::Written { ">" } else { "" })
    };
    let mut shown: Vec<_> = touches.into_uses().map(show).filter(|path| !path.is_empty()).collect();
    shown.sort();
    shown.join("|")
}

#[test]
fn commands_name_their_paths() {
    let cases = [
        ("ls a v1.2", "a|v1.2"),
        (r#"cat 'p q'/x "r s" t\ u $'v w'"#, "p q/x|r s|t u|v w"),
        ("cat <i >o 2>>e &>b 2>&1 >&d <<<text", ">b|>d|>e|>o|i"),
        ("cd a && cat f; cd b; cat g; cd ../..; cat h", "a|a/b|a/b/g|a/f|h"),
        ("pushd a; cat f; popd; cat g", "a|a/f|g"),
        ("cd a; cd -; cat f", "a|f"),
        ("(cd a; cat f); cd c | cat g; cd a & cat h", "a|a/f|c|g|h"),
        ("cd no && cat f; cat g", "g|no|no/f"),
        ("mkdir n; cd n; cat f", ">n|n/f"),
        ("tool --dir=a/b -C c -Id", "a/b|c|d"),
        ("git -C a add f", "a|a/add|a/f"),
        ("PYTHONPATH=a:c tool of=d/f", "a|c|d/f|of=d/f"),
        ("cat ~/f $HOME/g ${PWD}/h $(pwd)/i '~'", "/h/f|/h/g|h|i|~"),
        ("d=a; export e=$d/b; cat \"$e/f\" ${no:-c}/g", "a/b|a/b/f|c/g"),
        ("cat $no/f >a/$no", "a"),
        ("cat */x.py a/b/*.rs '*'", "*|a/b/*.rs|a/x.py|c/x.py"),
        ("cat */*.rs a/*/no", "a"),
        ("cat {a,c}/f", "a/f|c/f"),
        ("echo \"$(cd a; cat f)\" `cat g`; diff <(cat h) i", "a|a/f|g|h|i"),
        ("if [[ -f f && x =~ (y) ]]; then cat g; else cat h; fi >o", ">o|f|g|h"),
        ("for d in a c; do (cd $d; cat f); done", "a|a/f|c|c/f"),
        ("while read x; do cat f; done <g; case x in y) cat h;; esac", "f|g|h"),
        ("while read x; do cat f; done < <(cat g); tee >(cat >o) h", ">h|>o|f|g"),
        ("if a; then cd a; elif b; then cat f; else cat g; fi; cat h", "a|a/h|f|g"),
        ("case $x in (y|z) cd a;& *) cat f\nesac; ! time (cd c; cat g)", "a|c|c/g|f"),
        ("function f\n{ cd a; }; for ((;;)); do f; done; cat g", "a|a/g"),
        ("f() { cat $1/g; f; }; cd a; f b", "a|a/b/g"),
        ("bash -lc 'cd a && cat f'; cat g", "a|a/f|g"),
        ("timeout 5 env X=1 ./a/run", "1|a/run"),
        ("pytest a/t.py::test c/t.py:12 -k slow", "a/t.py|c/t.py"),
        ("cat <<'E' >o # a/f\nc/f ((( '\nE\ncat g", ">o|g"),
        ("echo \"$(cat <<E\na/f )\nE\n)\"; cat g", "g"),
        ("curl https://example.com/a --url=http://example.com/c", ""),
        ("echo a; printf %s c; git commit -m a", "commit"),
        ("grep -r a c", "c"),
        ("cd a; cat f >o; if ) cat 'g", ">a/o|a|a/f|a/g"),
    ];
    let wrong: Vec<_> = cases
        .iter()
        .map(|(command, expected)| (command, expected, named(command)))
        .filter(|(_, expected, found)| **expected != found)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn huge_and_deep_commands_keep_their_first_paths() {
    let units = [
        "(",
        "( ",
        "$(",
        "\"$(",
        "${",
        "{ ",
        "{a,b}",
        "`",
        "! ",
        "[[ ( ",
        "if ",
        "coproc ",
        "<(",
        "case x in x) ",
        "eval ",
        "x=$x$x.;",
        "f() ",
        "<<'' ",
        "*/",
        "cd a;",
        "w ",
        "a[",
        "for x in 1 2 3 4 5 6 7 8; do ",
    ];
    for (unit, times) in units.into_iter().flat_map(|unit| [(unit, 6), (unit, 40), (unit, 60_000)])
    {
        let found = named(&format!("cat first\n{}", unit.repeat(times)));
        assert!(found.split('|').any(|path| path == "first"), "{unit} {times}");
    }
}

#[test]
fn a_busy_folder_crowds_out_no_other() {
    let files: String = (0..5000).map(|number| format!("a/{number} ")).collect();
    let found = named(&format!("cat {files} z/f"));
    assert!(found.ends_with("|z") && found.split('|').count() < 1100);
}

const PARTS: &[&str] = &[
    " ", "\n", ";", "(", ")", "{", "}", ",", "$", "'", "\"", "`", "\\", "<", ">", "|", "&", "é",
    "*", "[", "]", "=", "~", "/", "-", "-C", ":", "cd ", "eval ", "if ", "case ", "in ", "f",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn later_text_never_hides_an_earlier_path(parts in prop::collection::vec(select(PARTS), 0..40)) {
        let found = named(&format!("cat first\n{}", parts.concat()));
        prop_assert!(found.split('|').any(|path| path == "first"));
    }
}
