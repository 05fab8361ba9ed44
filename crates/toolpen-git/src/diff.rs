//! Compares two texts line by line, and writes the result as the hunks of a unified diff.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use similar::{
    DiffOp, DiffTag,
    algorithms::{Capture, Compact, Replace, myers},
    group_diff_ops,
};

/// After this long a comparison settles for a coarser answer, which is still a true one.
const PATIENCE: Duration = Duration::from_secs(1);
const CONTEXT_LINES: usize = 3;

/// The runs of kept and changed lines that turn `old` into `new`.
pub fn compare_lines(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    // `similar`'s short forms compile all of its algorithms for each caller, a megabyte in all.
    let mut runs = Compact::new(Replace::new(Capture::new()), old, new);
    let deadline = Some(Instant::now() + PATIENCE);
    let Ok(()) = myers::diff_deadline(&mut runs, old, 0..old.len(), new, 0..new.len(), deadline);
    runs.into_inner().into_inner().into_ops()
}

/// All of a unified diff but the two lines that name the files. Only a line feed ends a line.
pub fn hunks(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let mut text = String::new();
    for runs in group_diff_ops(compare_lines(&old, &new), CONTEXT_LINES) {
        let Some((first, last)) = runs.first().zip(runs.last()) else { continue };
        let from = span(first.old_range().start..last.old_range().end);
        let to = span(first.new_range().start..last.new_range().end);
        text += &format!("@@ -{from} +{to} @@\n");
        for (tag, from, to) in runs.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                push_lines(&mut text, " ", &old[from]);
            } else {
                push_lines(&mut text, "-", &old[from]);
                push_lines(&mut text, "+", &new[to]);
            }
        }
    }
    text
}

/// Lines count from 1, and an empty span names the line before it.
fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn push_lines(text: &mut String, sign: &str, lines: &[&str]) {
    for line in lines {
        let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
        text.extend([sign, line, end]);
    }
}

#[cfg(test)]
mod tests {
    use super::hunks;

    #[test]
    fn hunks_are_those_that_git_writes() {
        let unended = "@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+b\n";
        let apart = "@@ -1,4 +1,3 @@\n-1\n 2\n 3\n 4\n@@ -7,3 +6,4 @@\n 7\n 8\n 9\n+x\n";
        for (old, new, expected) in [
            ("a\n", "a\n", ""),
            ("", "a\n", "@@ -0,0 +1 @@\n+a\n"),
            ("a\nb\n", "", "@@ -1,2 +0,0 @@\n-a\n-b\n"),
            ("a\rb\n", "a\rc\n", "@@ -1 +1 @@\n-a\rb\n+a\rc\n"),
            ("a\nb", "a\nb\n", unended),
            ("1\n2\n3\n4\n5\n6\n7\n8\n9\n", "2\n3\n4\n5\n6\n7\n8\n9\nx\n", apart),
        ] {
            assert_eq!(hunks(old, new), expected, "{old:?}");
        }
    }
}
