//! Lines apart from their endings, and which of them two texts share.

use similar::DiffOp;

#[derive(Clone, Copy, Default)]
pub(crate) struct Line<'a> {
    pub body: &'a str,
    /// `\n`, `\r\n`, or nothing for the last line.
    pub ending: &'static str,
}

/// One line more than `text` has line breaks: the last has no ending, and may be empty.
pub(crate) fn split_lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some((line, after)) = text.split_once('\n') else {
            return Some(Line { body: text, ending: "" });
        };
        rest = Some(after);
        Some(match line.strip_suffix('\r') {
            Some(body) => Line { body, ending: "\r\n" },
            None => Line { body: line, ending: "\n" },
        })
    })
}

/// The runs of kept and changed lines that turn `old` into `new`, whatever their endings.
pub(crate) fn line_changes<'a>(old: &[Line<'a>], new: &[Line<'a>]) -> Vec<DiffOp> {
    let bodies = |lines: &[Line<'a>]| lines.iter().map(|line| line.body).collect::<Vec<_>>();
    toolpen_git::compare_lines(&bodies(old), &bodies(new))
}
