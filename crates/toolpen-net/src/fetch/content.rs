//! From the bytes of a response to its text.

use std::io::Read;

use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;
use html5gum::{Token, Tokenizer};
use url::Url;

use super::{markdown, outline};

/// Both as it is sent, and decompressed.
pub(super) const MAX_PAGE_BYTES: usize = 5 << 20;
/// How far in a `<meta>` tag, or the NUL of a binary file, is looked for.
const HEAD_BYTES: usize = 16 << 10;
/// The ends of the names of types that are text, though they are not under `text/`.
const TEXT_SUBTYPES: [&str; 9] =
    ["json", "/xml", "+xml", "yaml", "toml", "javascript", "markdown", "/x-sh", "/sql"];

#[derive(PartialEq)]
enum Format {
    Html,
    Text,
    /// The content decides.
    Unnamed,
}

pub(super) struct Page {
    format: Format,
    charset: Option<&'static Encoding>,
    is_gzipped: bool,
    pub bytes: Vec<u8>,
}

impl Page {
    /// An empty page with this `Content-Type` and `Content-Encoding`, unless it is of no use.
    pub(super) fn announced(content_type: &str, coding: &str) -> Result<Self, String> {
        let name = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let format = match name.as_str() {
            "text/html" | "application/xhtml+xml" => Format::Html,
            "" | "application/octet-stream" => Format::Unnamed,
            _ if name.starts_with("text/") => Format::Text,
            _ if TEXT_SUBTYPES.iter().any(|end| name.ends_with(end)) => Format::Text,
            _ => return Err(format!("it is {}, not text; download it instead", shown(&name))),
        };
        let is_gzipped = match coding.trim().to_ascii_lowercase().as_str() {
            "" | "identity" => false,
            "gzip" | "x-gzip" => true,
            other => return Err(format!("it is compressed as {}, not gzip", shown(other))),
        };
        Ok(Self { format, charset: charset_in(content_type), is_gzipped, bytes: Vec::new() })
    }

    /// Links are resolved against `url`.
    pub(super) fn into_text(self, url: Url) -> Result<String, String> {
        let bytes = if self.is_gzipped { gunzip(&self.bytes)? } else { self.bytes };
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        let is_html =
            self.format == Format::Html || self.format == Format::Unnamed && looks_like_html(head);
        let text = match self.charset.or_else(|| is_html.then(|| charset_of_meta_tag(head))?) {
            // A BOM overrides the charset.
            Some(charset) => charset.decode(&bytes).0,
            None => toolpen_policy::text::decode_verbatim(&bytes).into(),
        };
        if !is_html && text[..text.floor_char_boundary(HEAD_BYTES)].contains('\0') {
            return Err("it is binary, not text; download it instead".to_owned());
        }
        let mut text =
            if is_html { markdown::convert(&outline::of(&text, url)?)? } else { text.into() };
        // A page must not drive the terminal that it is printed on.
        text.retain(|char| !char.is_control() || matches!(char, '\n' | '\t'));
        if text.trim().is_empty() {
            return Err("the page has no text; its scripts, if any, are not run".to_owned());
        }
        Ok(text)
    }
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    (MultiGzDecoder::new(packed).take(MAX_PAGE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|why| format!("its gzip data is broken: {why}"))?;
    if bytes.len() > MAX_PAGE_BYTES { Err(too_large()) } else { Ok(bytes) }
}

fn looks_like_html(head: &[u8]) -> bool {
    let head = head.trim_ascii_start().to_ascii_lowercase();
    head.starts_with(b"<!doctype html") || head.starts_with(b"<html")
}

fn charset_in(content_type: &str) -> Option<&'static Encoding> {
    let content_type = content_type.to_ascii_lowercase();
    let label = content_type.split_once("charset=")?.1.split(';').next()?;
    Encoding::for_label_no_replacement(label.trim_matches(['"', '\'', ' ']).as_bytes())
}

fn charset_of_meta_tag(head: &[u8]) -> Option<&'static Encoding> {
    let declared = Tokenizer::new(head).flatten().find_map(|token| match token {
        Token::StartTag(tag) if tag.name.as_slice() == b"meta" => {
            let value = |name| outline::attribute(&tag, name);
            match value("charset") {
                Some(label) => Encoding::for_label_no_replacement(label.as_bytes()),
                None => value("http-equiv").and_then(|_| charset_in(value("content")?)),
            }
        }
        _ => None,
    });
    // A tag that could be read as ASCII is not in UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

/// A server's words, made fit for a warning.
fn shown(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(80)])
}

pub(super) fn too_large() -> String {
    format!("the page is over {} MiB; download it, and attach a part", MAX_PAGE_BYTES >> 20)
}
