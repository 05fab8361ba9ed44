//! Findings as a SARIF 2.1.0 log, which code-scanning services read.

use std::path::Path;

use serde_json::{Value, json};

use super::{Finding, Kind, Severity};

/// Files under `root` get relative URIs.
pub fn log(findings: &[Finding], root: &Path) -> Value {
    let rules = Kind::ALL.iter().map(|kind| {
        json!({
            "id": kind.id,
            "shortDescription": { "text": kind.summary },
            "defaultConfiguration": { "level": level(kind.severity) },
        })
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "toolpen",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.collect::<Value>(),
            }},
            "columnKind": "unicodeCodePoints",
            "results": findings.iter().map(|finding| result(finding, root)).collect::<Value>(),
        }],
    })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low => "note",
    }
}

fn result(finding: &Finding, root: &Path) -> Value {
    let mut place = json!({ "artifactLocation": { "uri": uri(&finding.file, root) } });
    if finding.line > 0 {
        place["region"] = json!({ "startLine": finding.line });
        if !finding.columns.is_empty() {
            place["region"]["startColumn"] = finding.columns.start.into();
            place["region"]["endColumn"] = finding.columns.end.into();
        }
    }
    // A flag is no file.
    let location = match finding.file.starts_with("--") {
        true => json!({ "logicalLocations": [{ "name": finding.file }] }),
        false => json!({ "physicalLocation": place }),
    };
    // Square brackets would make a link of a policy's text.
    let text = format!("{}. Fix: {}.", finding.message, finding.fix);
    let text = text.replace('[', "\\[").replace(']', "\\]");
    let suppressions = finding
        .accepted
        .iter()
        .map(|reason| json!({ "kind": "inSource", "status": "accepted", "justification": reason }));
    json!({
        "ruleId": finding.id,
        "level": level(finding.severity),
        "message": { "text": text },
        "locations": [location],
        "suppressions": suppressions.collect::<Value>(),
    })
}

fn uri(file: &str, root: &Path) -> String {
    let path = Path::new(file);
    let path = path.strip_prefix(root).unwrap_or(path);
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    let escaped: String = path.to_string_lossy().bytes().map(escape).collect();
    if path.is_absolute() { format!("file://{escaped}") } else { escaped }
}
