//! Splits a dotenv file into its entries.
//!
//! There is no standard, so this takes only what the common loaders and a shell split alike. A
//! loader's own parser would not do: it drops the text as written, and skips what it cannot read.

pub(super) struct Entry<'a> {
    pub key: &'a str,
    /// The assignment as written, without a comment after it.
    pub text: &'a str,
    /// Not so if its value has a part like another entry's, as after a forgotten quote.
    pub stands_alone: bool,
}

/// `None` if any part is not a blank line, a comment or an assignment.
pub(super) fn parse(text: &str) -> Option<Vec<Entry<'_>>> {
    let (mut entries, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        if !rest.starts_with('#') {
            let (key, value) = split_key(rest)?;
            let (value, after) = value.split_at(value_length(value)?);
            let comment = first_line(after).trim_start();
            if !comment.is_empty() && !comment.starts_with('#') {
                return None;
            }
            // Base64 ends in `=`, so a line needs a value to look like an entry.
            let is_entry = |line: &str| {
                split_key(line.trim_start()).is_some_and(|(_, value)| {
                    value.trim_end_matches(['"', '\'', '`']).contains(|it| it != '=')
                })
            };
            // A shell takes `A=x B=y` for two entries.
            let words = value.split(BLANKS).skip(1).filter(|_| !value.starts_with(['"', '\'']));
            let capitals =
                words.filter(|word| word.starts_with(|it: char| it.is_ascii_uppercase()));
            let stands_alone = !value.split(LINE_ENDS).skip(1).chain(capitals).any(is_entry);
            entries.push(Entry { key, text: &rest[..rest.len() - after.len()], stands_alone });
            rest = after;
        }
        rest = rest[first_line(rest).len()..].trim_start();
    }
    (!text.contains('\0')).then_some(entries)
}

const LINE_ENDS: [char; 2] = ['\n', '\r'];
const BLANKS: [char; 2] = [' ', '\t'];

fn first_line(text: &str) -> &str {
    text.split(LINE_ENDS).next().unwrap_or_default()
}

/// The key with which `text` starts, and all from its value on.
fn split_key(text: &str) -> Option<(&str, &str)> {
    let exported = text.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS));
    let text = exported.unwrap_or(text).trim_start_matches(BLANKS);
    let rest = text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || "_.-".contains(it));
    let key = Some(&text[..text.len() - rest.len()]).filter(|key| !key.is_empty())?;
    let value = rest.trim_start_matches(BLANKS).strip_prefix('=')?;
    let quoted =
        Some(value.trim_start_matches(BLANKS)).filter(|it| it.starts_with(['"', '\'', '`']));
    Some((key, quoted.unwrap_or(value)))
}

fn value_length(text: &str) -> Option<usize> {
    let Some(quote) = text.chars().next().filter(|it| "\"'`".contains(*it)) else {
        let line = first_line(text);
        let comment = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
        let value = line[..comment.unwrap_or(line.len())].trim_end();
        // A shell would go on in the next line.
        return (!value.ends_with('\\')).then_some(value.len());
    };
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' if quote == '"' => drop(characters.next()),
            // Loaders differ on whether this ends the value.
            '\\' if text[at + 1..].starts_with(quote) => return None,
            _ if character == quote => return Some(at + 1),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_is_kept_as_written_without_its_comment() {
        let text =
            "# old=1\n\nexport A = 'x y' # was z\r\nB=a#b # c\rC=\"1\\\"\nAB==\"\nD=\nE= # f";
        let entries = parse(text).unwrap();
        let found: Vec<_> = entries.iter().map(|it| (it.key, it.text, it.stands_alone)).collect();
        let expected = [
            ("A", "export A = 'x y'", true),
            ("B", "B=a#b", true),
            ("C", "C=\"1\\\"\nAB==\"", true),
            ("D", "D=", true),
            ("E", "E=", true),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn what_could_be_split_two_ways_is_refused() {
        for text in [
            "A=\"x\nSECRET=y",
            "A=\"x\nSECRET=\"y\"",
            "SECRET='x\\'\nA=y'",
            "SECRET=x\\\nA=y",
            "A=x\nsecret",
            "A: x",
            "A=x\0",
        ] {
            assert!(parse(text).is_none(), "{text}");
        }
        for text in ["A=\"x\nSECRET=y\nB=z\"", "A=x SECRET=y"] {
            assert!(!parse(text).unwrap()[0].stands_alone, "{text}");
        }
    }
}
