//! A preview's outcomes as text for people.

mod hunks;
mod secrets;

use std::collections::BTreeMap;

use wasmcontroller_cluster::preview::{Candidate, ParentPreview};
use wasmcontroller_core::model::change::{Effect, ObjectChange};

use self::secrets::Secrets;
use crate::terminal::{Palette, Tint};

/// The summary's nouns, and whether each is there when it counts nothing.
const TALLIES: [(&[Effect], &str, bool); 6] = [
    (&[Effect::Create], "create", false),
    (&[Effect::Adopt], "adoption", false),
    (&[Effect::Update], "update", true),
    (&[Effect::Replace], "replacement", false),
    (&[Effect::Delete], "delete", true),
    (&[Effect::Parent, Effect::Release], "parent change", false),
];

#[derive(Default)]
pub struct Account {
    palette: Palette,
    parents: usize,
    crds: usize,
    /// By effect, and whether it waits.
    changes: BTreeMap<(Effect, bool), usize>,
    failures: usize,
}

impl Account {
    pub fn new(palette: Palette) -> Self {
        Self { palette, ..Self::default() }
    }

    pub fn is_clean(&self) -> bool {
        self.crds == 0 && self.failures == 0 && self.changes.is_empty()
    }

    /// What concerns the rule as a whole.
    pub fn opening(&mut self, candidate: &Candidate) -> String {
        let mut text = String::new();
        if !candidate.crds.is_empty() {
            self.crds = candidate.crds.len();
            text += &self.line(0, Tint::Bold, "crd.yaml");
            text.extend(candidate.crds.iter().map(|crd| self.change(crd, None, &mut Secrets::default())));
        }
        text.extend(candidate.notes.iter().map(|note| self.line(0, Tint::Yellow, &format!("note: {note}"))));
        let missing = candidate.rule.missing_kinds();
        if !missing.is_empty() {
            self.failures += 1;
            let message = format!("failed: the rule would sync nothing until {} is served", missing.join(", "));
            text += &self.line(0, Tint::Red, &message);
        }
        if text.is_empty() { text } else { text + "\n" }
    }

    /// Empty if nothing would change or fail.
    pub fn parent(&mut self, outcome: &ParentPreview) -> String {
        self.parents += 1;
        if outcome.is_quiet() {
            return String::new();
        }
        self.failures += usize::from(!outcome.problems.is_empty());
        let (parent, mut secrets) = (&outcome.parent.address, Secrets::of(&outcome.secrets));
        let mut text = self.line(0, Tint::Bold, &parent.to_string());
        for change in &outcome.changes {
            *self.changes.entry((change.effect, change.waits)).or_default() += 1;
            text += &self.change(change, parent.namespace.as_deref(), &mut secrets);
        }
        for warning in &outcome.warnings {
            text += &self.line(2, Tint::Yellow, &format!("warning: {}", secrets.hide_copies(warning)));
        }
        for problem in &outcome.problems {
            let message = secrets.hide_copies(&problem.message);
            text += &self.line(2, Tint::Red, &format!("failed: {}: {message}", problem.reason));
        }
        text + "\n"
    }

    fn change(&self, change: &ObjectChange, home: Option<&str>, secrets: &mut Secrets) -> String {
        let (verb, tint) = match change.effect {
            Effect::Create => ("create", Tint::Green),
            Effect::Adopt => ("adopt", Tint::Yellow),
            Effect::Update | Effect::Parent => ("update", Tint::Yellow),
            Effect::Replace => ("replace", Tint::Red),
            Effect::Delete => ("delete", Tint::Red),
            Effect::Release => ("release", Tint::Red),
            Effect::ControllerRevision if change.after.is_null() => ("retire", Tint::Dim),
            Effect::ControllerRevision => ("record", Tint::Dim),
        };
        let is_shown = !matches!(change.effect, Effect::Delete | Effect::Release | Effect::ControllerRevision);
        let lines = if is_shown { hunks::of(change, secrets) } else { Vec::new() };

        let mut title = format!("{verb} {} {}", change.address.kind.kind, change.address.name_relative_to(home));
        if is_shown && lines.is_empty() && change.effect != Effect::Create {
            title += " (no value changes)";
        }
        if change.waits {
            title += " (waiting)";
        }
        let mut text = self.line(2, tint, &title);
        if let Some(why) = &change.unchecked {
            text += &self.line(4, Tint::Dim, &format!("not checked by the server: {}", secrets.hide_copies(why)));
        }
        text.extend(lines.iter().map(|(tint, line)| self.line(4, *tint, line)));
        text
    }

    pub fn closing(&self, unselected: usize) -> String {
        let mut parts = Vec::new();
        for (effects, noun, always) in TALLIES {
            let sum = |waits| effects.iter().filter_map(|effect| self.changes.get(&(*effect, waits))).sum::<usize>();
            match (sum(false), sum(true)) {
                (0, 0) if !always => {}
                (now, 0) => parts.push(count(now, noun)),
                (now, later) => parts.push(format!("{} ({later} waiting)", count(now + later, noun))),
            }
        }
        parts.extend((self.crds > 0).then(|| count(self.crds, "CRD change")));
        parts.push(count(self.failures, "failure"));
        let summary = self.line(0, Tint::Bold, &format!("{}: {}", count(self.parents, "parent"), parts.join(", ")));
        if unselected == 0 {
            return summary;
        }
        let note =
            format!("note: the children of {} that the rule does not select would stay", count(unselected, "parent"));
        self.line(0, Tint::Yellow, &note) + &summary
    }

    fn line(&self, indent: usize, tint: Tint, text: &str) -> String {
        format!("{:indent$}{}\n", "", self.palette.paint(tint, text))
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
