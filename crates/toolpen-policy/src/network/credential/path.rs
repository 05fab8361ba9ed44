//! Reads a request's path in each way that a server might.

use percent_encoding::percent_decode_str;
use url::Url;

type Segments = Vec<Vec<u8>>;

/// Servers differ on whether `%2F` separates segments. A request must pass under both readings.
pub(super) enum Reading {
    SplitFirst,
    DecodeFirst,
}

impl Reading {
    pub(super) const ALL: [Self; 2] = [Self::SplitFirst, Self::DecodeFirst];

    fn segments(&self, path: &str) -> Segments {
        let decode = |text| Vec::from_iter(percent_decode_str(text));
        let mut segments: Segments = match self {
            Self::SplitFirst => path.split('/').map(decode).collect(),
            Self::DecodeFirst => {
                decode(path).split(|it| b"/\\".contains(it)).map(Vec::from).collect()
            }
        };
        segments.retain(|segment| !segment.is_empty());
        segments
    }

    /// What `path` has past `base`, if it starts with it.
    pub(super) fn below(&self, base: &str, path: &str) -> Option<Segments> {
        self.segments(path).strip_prefix(&self.segments(base)[..]).map(Vec::from)
    }

    pub(super) fn matches(&self, pattern: &str, path: &[Vec<u8>]) -> bool {
        let pattern = self.segments(pattern);
        let is_open = pattern.last().is_some_and(|last| last == b"*");
        (path.len() == pattern.len() || (is_open && path.len() > pattern.len()))
            && pattern.iter().zip(path).all(|(wanted, given)| wanted == b"*" || wanted == given)
    }
}

/// `path` without dot segments and doubled slashes. `None` if a server might still find one in it.
pub(super) fn normalize(path: &str) -> Option<String> {
    if !path.starts_with('/') || path.contains(['?', '#']) {
        return None;
    }
    let url = Url::parse(&format!("http://host{path}")).ok()?;
    let mut path = url.path().to_owned();
    while path.contains("//") {
        path = path.replace("//", "/");
    }
    let is_plain = |segment: &Vec<u8>| {
        let Ok(segment) = str::from_utf8(segment) else { return false };
        // Some servers drop what follows a semicolon, or a final space, and some decode twice.
        let name = segment.split(';').next().unwrap_or_default().trim_end();
        !matches!(name, "" | "." | "..")
            && !segment.contains(|it: char| it.is_control() || matches!(it, '?' | '#'))
            && percent_decode_str(segment).eq(segment.bytes())
    };
    Reading::DecodeFirst.segments(&path).iter().all(is_plain).then_some(path)
}
