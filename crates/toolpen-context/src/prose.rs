//! Where a path starts and ends in running text: in any script, and inside Markdown.

/// No longer path can be opened.
pub(crate) const MAX_PATH_BYTES: usize = 4096;
/// How many ways to read one word are tried.
const MAX_READINGS: usize = 64;
const BRACKETS: [(char, char); 3] = [('(', ')'), ('[', ']'), ('{', '}')];

/// Whether an `@` after `before` can open a reference, and is not part of an address or a path.
pub(crate) fn may_start_after(before: &str) -> bool {
    // Underscores alone are Markdown's emphasis.
    let before = before.strip_suffix("__").or(before.strip_suffix('_')).unwrap_or(before);
    !before.ends_with(|last| is_spaced_letter(last) || last == '/' || last == '_')
}

/// Whether it is a letter or digit of a script that ends each word with a space.
pub(crate) fn is_spaced_letter(character: char) -> bool {
    character.is_alphanumeric() && !is_unspaced(character)
}

/// Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese; and Korean, for its particles.
pub(crate) fn is_unspaced(character: char) -> bool {
    matches!(u32::from(character),
        0xe00..=0x109f | 0x1100..=0x11ff | 0x1780..=0x17ff | 0x3005..=0x3007 | 0x3041..=0x9fff
        | 0xac00..=0xd7ff | 0xf900..=0xfaff | 0xff66..=0xffdc | 0x20000..=0x3ffff)
}

/// Punctuation that few names hold: Markdown's, HTML's, and that of other scripts.
fn is_stop(character: char) -> bool {
    "\"`|<>*¡«·»¿،؛؟۔।॥։።".contains(character)
        || matches!(u32::from(character),
            0x2012..=0x2027 | 0x2039..=0x203a | 0x3001..=0x3003 | 0x3008..=0x301f
            | 0xff01..=0xff0f | 0xff1a..=0xff1f | 0xff3b..=0xff3d | 0xff5b..=0xff64)
}

/// Where a reader sees the name at the start of `word` end, without a look at the disk.
pub(crate) fn plain_end(word: &str) -> usize {
    let (mut open, mut end, mut in_extension) = ([0_usize; 3], word.len(), false);
    for (at, character) in word.char_indices() {
        let mut stops = is_stop(character) || (in_extension && is_unspaced(character));
        for (count, (opening, closing)) in open.iter_mut().zip(BRACKETS) {
            stops |= character == closing && *count == 0;
            *count = (*count + usize::from(character == opening))
                .saturating_sub(usize::from(character == closing));
        }
        if stops || word[at..].starts_with("~~") {
            end = at;
            break;
        }
        in_extension = match character {
            ':' | '-' => in_extension,
            _ => character.is_ascii_alphanumeric() && (in_extension || word[..at].ends_with('.')),
        };
    }
    let mut name = &word[..end];
    while name.ends_with([',', '.', ';', ':', '!', '?'])
        && !(matches!(name, "." | "..") || name.ends_with("/.."))
    {
        name = &name[..name.len() - 1];
    }
    name.len()
}

/// Each length that the name at the start of `word` may have, the likeliest first.
///
/// A name is never cut where what follows could be more of it, as in `a.py.bak` or `src/new`.
pub(crate) fn path_ends(word: &str) -> Vec<usize> {
    let word = &word[..word.floor_char_boundary(MAX_PATH_BYTES)];
    let plain = plain_end(word);
    let may_end_before = |&(at, next): &(usize, char)| {
        let (name, rest) = word.split_at(at);
        match next {
            _ if name.is_empty() => false,
            // Only a Japanese particle can be told from the name of a file in that folder.
            _ if is_unspaced(next) && name.ends_with('/') => ('ぁ'..='ゖ').contains(&next),
            ',' | ';' | '\'' | '!' | '?' | ')' | ']' | '}' => true,
            '(' | '[' => name.contains('.'),
            '.' | ':' | '_' | '~' => !rest.contains(char::is_alphanumeric),
            _ => is_stop(next) || is_unspaced(next),
        }
    };
    let ends = word.char_indices().filter(may_end_before).map(|(at, _)| at).take(MAX_READINGS);
    let mut ends: Vec<_> = ends.chain([word.len(), plain]).filter(|end| *end > 0).collect();
    // A longer reading goes before the plain one only if it has more than punctuation to add.
    let letters = |end: usize| word[..end].chars().filter(|it| it.is_alphanumeric()).count();
    ends.sort_by_cached_key(|&end| (std::cmp::Reverse(letters(end)), end != plain, end));
    ends.dedup();
    ends
}
