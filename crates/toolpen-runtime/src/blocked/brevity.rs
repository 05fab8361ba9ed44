//! Keeps a model from reading a remedy twice. The audit log has the whole text.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

use parking_lot::Mutex;
use serde_json::Value;
use toolpen_protocol::Object;

const AS_BEFORE: &str = "as before";
/// Past this many, the model is told each anew.
const MAX_REMEMBERED: usize = 1024;

/// The entries of `blocked` that one session's model has had in full.
#[derive(Default)]
pub(crate) struct Brevity {
    told: Mutex<HashSet<u64>>,
    hasher: RandomState,
}

impl Brevity {
    /// Every key stays.
    pub(crate) fn shorten(&self, result: &mut Object) {
        let remedy = result.get("denied").and_then(|denied| denied["remedy"].as_str());
        let error = result.get("error").and_then(Value::as_str);
        if let Some(start) = error.zip(remedy).and_then(|(error, it)| error.strip_suffix(it)) {
            result["error"] = format!("{start}see denied.remedy").into();
        }
        let Some(Value::Array(blocked)) = result.get_mut("blocked") else { return };
        let mut told = self.told.lock();
        if told.len() > MAX_REMEMBERED {
            told.clear();
        }
        for entry in blocked.iter_mut().filter(|entry| entry.is_object()) {
            if !told.insert(self.hasher.hash_one(entry.to_string())) {
                (entry["rule"], entry["remedy"]) = (AS_BEFORE.into(), AS_BEFORE.into());
            }
        }
    }
}
