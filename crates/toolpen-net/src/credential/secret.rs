//! A credential's secret, on the host side.

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolpen_policy::network::{Credential, MIN_SECRET_BYTES};

const MAX_BYTES: usize = 8 << 10;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// It cannot be printed or serialised.
pub struct Secret {
    name: HeaderName,
    value: HeaderValue,
    /// The ways in which a server might repeat it.
    spellings: Vec<String>,
}

impl Secret {
    /// `text` is what the variable or the file holds. An error says what is wrong with it.
    pub fn new(credential: &Credential, text: &str) -> Result<Self, &'static str> {
        Self::in_header(&credential.header_name, &credential.header_value, text)
    }

    fn in_header(name: &str, template: &str, text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.is_empty() {
            return Err("is empty");
        } else if !text.bytes().all(is_printable) {
            return Err("holds more than one line of ASCII");
        } else if !(MIN_SECRET_BYTES..=MAX_BYTES).contains(&text.len()) {
            return Err("holds fewer than 8 characters, or more than 8,192");
        }
        let (mut value, mut spellings) = (template.replace("{}", text), Vec::new());
        // Base64 has no colon, so this login is not encoded yet.
        if let Some(login) = value.strip_prefix("Basic ").filter(|it| it.contains(':')) {
            let encoded = BASE64_STANDARD.encode(login);
            value = format!("Basic {encoded}");
            spellings.push(encoded.trim_end_matches('=').to_owned());
        }
        spellings.push(text.to_owned());
        let mut spellings = Vec::from_iter(spellings.iter().flat_map(|it| with_escapes(it)));
        spellings.dedup();
        let unfit = "does not fit in a header";
        let mut value = HeaderValue::try_from(value).map_err(|_| unfit)?;
        value.set_sensitive(true);
        Ok(Self { name: name.parse().map_err(|_| unfit)?, value, spellings })
    }

    pub(super) fn add_to(&self, headers: &mut HeaderMap) {
        headers.insert(&self.name, self.value.clone());
    }

    /// Each spelling, with a mask of its length, so that a `Content-Length` stays true.
    pub(super) fn masks(&self) -> impl Iterator<Item = (String, String)> {
        self.spellings.iter().map(|it| (it.clone(), "*".repeat(it.len())))
    }
}

pub(super) fn is_printable(byte: u8) -> bool {
    byte == b' ' || byte.is_ascii_graphic()
}

/// As it is, as JSON may have it, and as in a URL.
fn with_escapes(text: &str) -> [String; 4] {
    let json = text.replace('\\', r"\\").replace('"', "\\\"");
    let with_slashes = json.replace('/', r"\/");
    [text.to_owned(), json, with_slashes, utf8_percent_encode(text, RESERVED).to_string()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_encoded_once_and_each_spelling_is_masked() {
        for (template, text, value, spellings) in [
            ("Bearer {}", " made-up-key\r\n", "Bearer made-up-key", "made-up-key"),
            ("{}", "made/up+key", "made/up+key", r"made/up+key made\/up+key made%2Fup%2Bkey"),
            ("Basic me:{}", "made-up-1", "Basic bWU6bWFkZS11cC0x", "bWU6bWFkZS11cC0x made-up-1"),
            ("Basic {}", "bWU6bWFkZS11cC0x", "Basic bWU6bWFkZS11cC0x", "bWU6bWFkZS11cC0x"),
        ] {
            let secret = Secret::in_header("a", template, text).unwrap();
            assert_eq!(
                (secret.value.to_str().unwrap(), &*secret.spellings.join(" ")),
                (value, spellings)
            );
        }
    }

    #[test]
    fn what_could_not_be_sent_or_masked_is_refused() {
        for text in ["", "\n", "short", "made-up-key\r\nHost: a", "made-up-kéy", &"a".repeat(9000)]
        {
            assert!(Secret::in_header("a", "{}", text).is_err(), "{text}");
        }
    }
}
