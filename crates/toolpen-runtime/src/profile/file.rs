//! A profile's `config.yaml`: the keys that toolpen reads, each with its line.

use std::{collections::BTreeMap, fmt, io, path::Path, str::FromStr};

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};
use toolpen_policy::text;

use crate::{Error, Sourced};

const VERSION: u32 = 1;
/// Under `terminal:` or `toolpen:`.
const OUR_KEYS: [&str; 10] = [
    "version",
    "backend",
    "cwd",
    "workspace",
    "policy",
    "timeout",
    "audit_keep_days",
    "audit_keep_mb",
    "checkpoints",
    "checkpoint_keep_mb",
];

/// The parsed file. Keys that belong to Hermes alone are never looked at.
pub(crate) struct ProfileFile {
    name: String,
    top: Map,
    /// Hermes wrote it, so `terminal.backend` is Hermes' choice and not ours.
    is_shared: bool,
}

/// Each key with all of its values, of which Hermes' reader lets the last win.
type Map = BTreeMap<String, Vec<Spanned<Node>>>;

enum Node {
    Null,
    Scalar(String),
    List,
    Map(Map),
}

impl ProfileFile {
    /// An absent file has no settings.
    pub(crate) fn read(profile: &Path, from_hermes: bool) -> Result<Self, Error> {
        let path = profile.join("config.yaml");
        let name = path.display().to_string();
        let text = read_setting_file(&path)?.unwrap_or_default();
        let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::PassThrough, with_snippet: false, non_finite_float_policy: NonFiniteFloatPolicy::AsString };
        let top = match serde_saphyr::from_str_with_options::<Option<Node>>(&text, options) {
            Ok(Some(Node::Map(top))) => top,
            Ok(None | Some(Node::Null)) => Map::new(),
            Ok(Some(_)) => {
                let remedy = "write `key: value` lines, under a section such as `terminal:`";
                return Err(Error::Config(format!("{name}:1: it holds no settings; {remedy}")));
            }
            Err(error) => {
                let line = error.location().map_or(1, |place| place.line());
                let remedy =
                    "correct the YAML: indent with spaces, and quote a value that holds `:` or `#`";
                return Err(Error::Config(format!("{name}:{line}: {error}; {remedy}")));
            }
        };
        let file =
            Self { is_shared: from_hermes || top.contains_key("_config_version"), name, top };
        file.check_our_section()?;
        Ok(file)
    }

    /// `toolpen.<key>`, else `terminal.<key>`.
    pub(crate) fn setting<T>(&self, key: &str) -> Result<Option<Sourced<T>>, Error>
    where
        T: FromStr<Err: fmt::Display>,
    {
        match self.get(&["toolpen", key])? {
            None if !(self.is_shared && key == "backend") => self.get(&["terminal", key]),
            found => Ok(found),
        }
    }

    /// The value at a path of keys. An empty one counts as absent.
    pub(crate) fn get<T>(&self, keys: &[&str]) -> Result<Option<Sourced<T>>, Error>
    where
        T: FromStr<Err: fmt::Display>,
    {
        let Some(node) = self.find(keys)? else { return Ok(None) };
        let source = self.source(node, &keys.join("."));
        match &node.value {
            Node::Null => Ok(None),
            Node::Scalar(text) if text.trim().is_empty() => Ok(None),
            Node::Scalar(text) => match text.trim().parse() {
                Ok(value) => Ok(Some(Sourced::new(value, source))),
                Err(error) => Err(Error::Config(format!("{source}: {error}"))),
            },
            _ => Err(Error::Config(format!("{source}: it holds several values; write just one"))),
        }
    }

    fn find(&self, keys: &[&str]) -> Result<Option<&Spanned<Node>>, Error> {
        let (section, key) = match keys {
            [key] if self.is_shared => return Ok(self.top.get(*key).and_then(|it| it.last())),
            [key] => return self.only(&self.top, key, key),
            [section, key] => (section, key),
            _ => return Ok(None),
        };
        // The last block wins, which must not take a setting out of force in silence.
        let mut earlier = self.top.get(*section).into_iter().flatten().rev().skip(1);
        let holds_it =
            |node: &Spanned<Node>| matches!(&node.value, Node::Map(map) if map.contains_key(*key));
        // Of Hermes' own settings in its own file, the same value must win here as there.
        let is_for_hermes =
            self.is_shared && *section != "toolpen" && !matches!(*key, "policy" | "workspace");
        if !is_for_hermes && earlier.any(holds_it) {
            self.only(&self.top, section, section)?;
        }
        match self.section(section)? {
            Some(map) if is_for_hermes => Ok(map.get(*key).and_then(|values| values.last())),
            Some(map) => self.only(map, key, &keys.join(".")),
            None => Ok(None),
        }
    }

    /// The value of a key that may stand only once.
    fn only<'m>(
        &self,
        map: &'m Map,
        key: &str,
        name: &str,
    ) -> Result<Option<&'m Spanned<Node>>, Error> {
        match map.get(key).map_or(&[][..], Vec::as_slice) {
            [first, .., last] => Err(Error::Config(format!(
                "{}: it is given again on line {}; merge the two",
                self.source(first, name),
                last.referenced.line()
            ))),
            values => Ok(values.first()),
        }
    }

    fn section(&self, name: &str) -> Result<Option<&Map>, Error> {
        match self.top.get(name).and_then(|blocks| blocks.last()) {
            Some(Spanned { value: Node::Map(map), .. }) => Ok(Some(map)),
            None | Some(Spanned { value: Node::Null, .. }) => Ok(None),
            Some(node) => Err(Error::Config(format!(
                "{}: it must be a section; put indented `key: value` lines under it",
                self.source(node, name)
            ))),
        }
    }

    /// A misspelt or misplaced `policy` would quietly leave the default one in force.
    fn check_our_section(&self) -> Result<(), Error> {
        self.only(&self.top, "toolpen", "toolpen")?;
        let version = self.get::<String>(&["toolpen", "version"])?;
        if let Some(version) = version.filter(|version| version.value != VERSION.to_string()) {
            let problem = format!("this toolpen reads version {VERSION} only; upgrade toolpen");
            return Err(Error::Config(format!("{}: {problem}", version.source)));
        }
        let is_ours = |key: &str| OUR_KEYS.contains(&key);
        let mut ours = self.section("toolpen")?.into_iter().flatten();
        if let Some((key, nodes)) = ours.find(|(key, _)| !is_ours(key)) {
            let source = self.source(&nodes[0], &format!("toolpen.{key}"));
            return Err(Error::Config(format!(
                "{source}: unknown key; use one of: {}",
                OUR_KEYS.join(", ")
            )));
        }
        let is_astray = |key: &str| {
            let is_misspelt = |section: &str| key != section && key.starts_with(&section[..5]);
            key == "policy" || is_misspelt("toolpen") || is_misspelt("terminal")
        };
        match self.top.iter().find(|(key, _)| is_astray(key)) {
            Some((key, nodes)) => Err(Error::Config(format!(
                "{}: this key would be ignored; write `toolpen:`, and indent each setting under it",
                self.source(&nodes[0], key)
            ))),
            None => Ok(()),
        }
    }

    fn source(&self, node: &Spanned<Node>, key: &str) -> String {
        format!("{}:{} ({key})", self.name, node.referenced.line())
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut map = Map::new();
        while let Some((key, value)) = entries.next_entry()? {
            if let Node::Scalar(key) = key {
                map.entry(key.trim().to_lowercase()).or_default().push(value);
            }
        }
        Ok(Node::Map(map))
    }
}

/// `None` only if nothing is there: a dangling link must not pass for "use the defaults".
pub(super) fn read_setting_file(path: &Path) -> Result<Option<String>, Error> {
    match text::read(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) => Err(Error::Config(format!(
            "{}: cannot be read: {error}; repair or remove it",
            path.display()
        ))),
    }
}
