//! Lays the report out as a page that needs no other file, and runs no script.

use serde_json::Value;
use toolpen_policy::{Guarantee, Origin};

use super::{
    contents::{Counts, Report, Tests},
    html::{Cell, Html, Tone, row},
    probes::probes,
    verdicts::{AccessRow, NetworkRow, Section},
};
use crate::{
    check::{Finding, Severity},
    diff::{Change, Comparison, Side},
    inspect::{Outcome, Setting, ShownFloor},
};

const HEAD: &str = r#"<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>toolpen policy report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin: 1.8rem 0 .4rem }
table { border-collapse: collapse; width: 100%; font-size: 14px }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid #e2e6ec }
th { color: #586174 } td:nth-child(2) { min-width: 8rem } td { overflow-wrap: break-word; max-width: 26rem } summary { cursor: pointer; margin: .5rem 0; color: #586174 }
.good, .fair, .bad { padding: .05rem .45rem; border-radius: .3rem; white-space: nowrap }
.good { background: #dcf3e2 } .fair { background: #fdf0c9 } .bad { background: #fcdcda }
p.good, p.fair, p.bad { padding: .6rem .8rem; white-space: normal; margin: .6rem 0 } p.good, p.bad { font-weight: 600 }
dl { display: grid; grid-template-columns: 6rem 1fr; gap: .15rem .8rem; font-size: 14px } dt { color: #586174; font-weight: 700 } dd { margin: 0; overflow-wrap: anywhere }
</style>
"#;

impl Report {
    /// One page that needs no other file.
    pub fn to_html(&self) -> String {
        let mut page = Html::new(&self.workspace, &self.home);
        page.markup(HEAD);
        summary(&mut page, self);
        self.against.iter().for_each(|it| difference(&mut page, it));
        findings(&mut page, &self.findings);
        tests(&mut page, &self.tests);
        access(&mut page, &self.access);
        network(&mut page, &self.network);
        settings(&mut page, &self.settings);
        self.floor.iter().for_each(|it| floor(&mut page, it));
        page.markup("<h2>Tools and backends</h2>");
        let tools = self.tools.iter().map(|it| row![it.name, it.sandbox, it.local]);
        page.table(&["Tool", "sandbox", "local"], tools);
        guarantees(&mut page, &self.host, &self.optional);
        probes(&mut page, self);
        page.markup("</html>");
        page.page
    }
}

fn summary(page: &mut Html, report: &Report) {
    page.markup("<h1>Policy report: ").text(&report.policy).markup("</h1>");
    let open = report.findings.iter().filter(|finding| finding.accepted.is_none()).count();
    let kernel = if report.verify.passed() { "passed" } else { "FAILED" };
    page.markup(if report.passed { "<p class=good>" } else { "<p class=bad>" });
    let (accepted, Tests { passed, failed, .. }) = (report.findings.len() - open, &report.tests);
    page.text(&format!(
        "Findings: {open} open, {accepted} accepted. Tests: {passed} passed, {failed} failed. "
    ));
    if let Some(Comparison { widened, narrowed, .. }) = &report.against {
        let (widened, narrowed) = (widened.len(), narrowed.len());
        page.text(&format!("Since the approved policy: {widened} widened, {narrowed} narrowed. "));
    }
    let Counts { enforced, watched, untested, mismatched } = report.counts;
    page.markup("<br>").text(&format!(
        "Verification on this host: {kernel}, with {enforced} enforced, {watched} watched, \
         {untested} untested, {mismatched} mismatched."
    ));
    page.markup("</p>");
    if !report.optional.is_empty() {
        let names: Vec<_> = report.optional.iter().map(|it| it.name()).collect();
        page.markup("<p class=fair>On another host, this policy lets a sandbox start without: ");
        page.text(&names.join(", ")).markup(".</p>");
    }
    let commit =
        report.commit.as_ref().map_or("none".to_owned(), |commit| match &commit.differing[..] {
            [] => commit.id.clone(),
            files => {
                format!("{}, which does NOT hold this text of {}", commit.id, files.join(", "))
            }
        });
    let floor = report.floor.as_ref().map(|it| format!("{} ({})", it.hash, it.files.join(", ")));
    page.markup("<dl>");
    for (name, value) in [
        ("Date", &report.date),
        ("SHA-256", &report.hash),
        ("Commit", &commit),
        ("Floor", &floor.unwrap_or("none".to_owned())),
        ("Made by", &format!("toolpen {}, for the backend {}", report.toolpen, report.backend)),
    ] {
        page.markup("<dt>").markup(name).markup("<dd>").text(value);
    }
    page.markup("<dt>Workspace<dd>").verbatim(&report.workspace);
    page.markup(", where relative paths start</dl>");
}

fn difference(page: &mut Html, Comparison { old, widened, narrowed, shared, .. }: &Comparison) {
    page.markup("<h2>Difference from the approved policy</h2><p>");
    page.text(&format!("That is {}, with the SHA-256 {}.", old.name, old.hash)).markup("</p>");
    if !shared.is_empty() {
        page.markup("<p class=fair>No change can show in what both sides read: ");
        page.text(&shared.join(", ")).markup(".</p>");
    }
    let row = |label, it: &Change| {
        let example = it.example.as_deref().unwrap_or("(possible: no example was found)");
        let side = if it.side == Side::Old { "old" } else { "new" };
        let (what, place) = (format!("{} {example}", it.access), format!("{side}: {}", it.origin));
        row![label, it.area, &what, &it.rule, &place]
    };
    let widened = widened.iter().map(|it| row(Tone::Bad.label("widened"), it));
    let rows: Vec<_> =
        widened.chain(narrowed.iter().map(|it| row(Tone::Good.label("narrowed"), it))).collect();
    if rows.is_empty() {
        page.markup("<p>Nothing is widened or narrowed.</p>");
    } else {
        page.table(&["Change", "Area", "Example", "Rule", "Where"], rows.into_iter());
    }
}

fn floor(page: &mut Html, floor: &ShownFloor) {
    page.markup("<h2>The floor</h2><p>No policy goes past these. Its denies and protects are in the access map.</p>");
    let rows = floor.settings.iter().map(|it| row![&it.name, &it.value, &it.origin]);
    page.table(&["Setting", "Value", "Where"], rows);
    for said in &floor.overrides {
        page.markup("<p>Here, ").text(said).markup(".</p>");
    }
}

fn findings(page: &mut Html, findings: &[Finding]) {
    page.markup("<h2>Findings</h2>");
    let row = |it: &Finding| {
        let outcome = match &it.accepted {
            Some(reason) => format!("Accepted: {reason}"),
            None => format!("Fix: {}", it.fix),
        };
        let tone = match it.severity {
            Severity::High => Tone::Bad,
            Severity::Medium => Tone::Fair,
            Severity::Low => Tone::Plain,
        };
        row![tone.label(it.severity.name()), it.id, &it.message, &outcome, place(&it.file, it.line)]
    };
    if findings.is_empty() {
        page.markup("<p>None.</p>");
    } else {
        page.table(&["Severity", "Id", "Finding", "Outcome", "Where"], findings.iter().map(row));
    }
}

fn tests(page: &mut Html, tests: &Tests) {
    const HEADINGS: [&str; 6] = ["Result", "Access", "Target", "Expected", "Decided by", "Where"];
    let row = |it: &Outcome| {
        let result = if it.passed { Tone::Good.label("passed") } else { Tone::Bad.label("failed") };
        row![result, it.access, &it.target, it.expect, &it.rule, place(&it.file, it.line)]
    };
    let rows = |passed| tests.cases.iter().filter(move |case| case.passed == passed).map(row);
    page.markup("<h2>The policy's own tests</h2>");
    if tests.cases.is_empty() {
        page.markup("<p>It has no [[test]] cases.</p>");
    } else if tests.failed != 0 {
        page.table(&HEADINGS, rows(false));
    }
    page.folded("Passed", &HEADINGS, rows(true).collect());
}

fn access(page: &mut Html, rules: &[AccessRow]) {
    const HEADINGS: [&str; 4] = ["Path", "An agent has", "Rule", "Where"];
    let row = |AccessRow { rule, verdict, .. }: &AccessRow| {
        row![&rule.text, *verdict, &rule.list(), place(&rule.file, rule.line)]
    };
    let rows = |wanted| -> Vec<_> {
        rules.iter().filter(|it| it.section == Some(wanted)).map(row).collect()
    };
    page.markup("<h2>Access map</h2><p>What is not listed here is denied.</p>");
    page.table(&HEADINGS, rows(Section::Chosen).into_iter());
    page.folded("The system, toolchains and caches", &HEADINGS, rows(Section::System));
    let run_by_the_host = rows(Section::RunByTheHost);
    page.folded("What the host would run, and toolpen's own files", &HEADINGS, run_by_the_host);
    page.folded("The blocklist", &HEADINGS, rows(Section::Blocklist));
}

fn network(page: &mut Html, rules: &[NetworkRow]) {
    page.markup("<h2>Network</h2><p>What is not listed here is refused. The local backend enforces none of it for commands.</p>");
    let row = |NetworkRow { setting: it, meaning }: &NetworkRow| {
        row![it.name, &it.value, *meaning, place(&it.file, it.line)]
    };
    page.table(&["Setting", "Value", "An agent has", "Where"], rules.iter().map(row));
}

fn settings(page: &mut Html, settings: &[Setting]) {
    const HEADINGS: [&str; 3] = ["Setting", "Value", "Where"];
    let row = |it: &Setting| row![it.name, &it.value, place(&it.file, it.line)];
    // The shipped lists of variables and guarantees are long, and the same in every report.
    let is_routine = |it: &&Setting| it.file == "read-only.toml" || it.file == "blocklist.toml";
    let others = settings
        .iter()
        .filter(|it| !it.name.starts_with("network.") && !it.name.starts_with("credential."));
    let (routine, chosen): (Vec<_>, Vec<_>) = others.partition(is_routine);
    page.markup("<h2>Variables, limits and other settings</h2>");
    if !chosen.is_empty() {
        page.table(&HEADINGS, chosen.into_iter().map(row));
    }
    page.folded("As shipped", &HEADINGS, routine.into_iter().map(row).collect());
}

fn guarantees(page: &mut Html, host: &Value, optional: &[Guarantee]) {
    fn text(value: &Value) -> &str {
        value.as_str().unwrap_or_default()
    }
    let landlock = host["landlock_abi"]
        .as_u64()
        .map_or("no Landlock".to_owned(), |abi| format!("Landlock ABI {abi}"));
    page.markup("<h2>Guarantees</h2><p>");
    page.text(&format!("Linux {}, {landlock}. {}", text(&host["kernel"]), text(&host["failure"])))
        .markup("</p>");
    let row = |it: &Value| {
        let (status, detail) = match it["met_by"].as_str() {
            Some(mechanism) => (Tone::Good.label("met"), mechanism),
            None => (Tone::Fair.label("missing"), text(&it["missing"]["leaves_open"])),
        };
        let elsewhere = match optional.iter().any(|optional| it["name"] == optional.name()) {
            true => Tone::Fair.label("may be missing"),
            false => Tone::Good.label("required"),
        };
        row![text(&it["name"]), status, detail, elsewhere]
    };
    page.table(
        &["Guarantee", "On this host", "By what, or what is left open", "On another host"],
        host["guarantees"].as_array().into_iter().flatten().map(row),
    );
}

fn place(file: &str, line: usize) -> Cell {
    Cell::from(&Origin::at(file, line))
}
