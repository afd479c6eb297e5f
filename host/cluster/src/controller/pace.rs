//! Slows down a parent that never settles: its hook's output changes with every call, or another writer undoes it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use tokio::time::Instant;
use wasmcontroller_core::{
    hook::response::Event,
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Step},
        observed::Observed,
    },
};

/// How often one field is rewritten before the parent is slowed down.
const TOLERATED: u32 = 10;
/// A repair that lasts this long ends a fight.
const PEACE: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Fingerprints of what a sync starts from, or ends with.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Inputs {
    /// The versions of the parent and its children.
    versions: u64,
    /// What the parent's owner asks for.
    intent: u64,
    terminating: bool,
}

impl Inputs {
    pub fn of(rule: &ResolvedRule, observed: &Observed) -> Self {
        let parent = &observed.parent;
        let versions: Vec<&String> =
            observed.children(rule).chain([parent]).map(|object| &object.meta.resource_version).collect();
        // A kind with no generation has no status to speak of either.
        let spec = parent.meta.generation.ok_or(&parent.meta.resource_version);
        let intent = fingerprint((spec, &parent.meta.labels, &parent.meta.annotations));
        Self { versions: fingerprint(versions), intent, terminating: parent.is_terminating() }
    }

    pub fn has_the_intent_of(&self, other: &Self) -> bool {
        (self.intent, self.terminating) == (other.intent, other.terminating)
    }
}

fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub struct Pace {
    last: Inputs,
    streak: Option<Box<Streak>>,
}

struct Streak {
    /// The field and its object.
    place: String,
    step: Step,
    fought_over: bool,
    count: u32,
    /// When the next sync may run.
    until: Instant,
}

impl Pace {
    /// How long this sync must be put off. The owner's own edit never is.
    pub fn wait(&self, inputs: &Inputs, now: Instant) -> Option<Duration> {
        let streak = self.streak.as_ref().filter(|streak| streak.until > now)?;
        // In a fight over the parent itself, the other writer's edits look like the owner's.
        let edited = inputs.intent != self.last.intent && streak.step != Step::Patch;
        (!edited && inputs.terminating == self.last.terminating).then(|| streak.until - now)
    }

    /// Takes note of a sync's writes, and gives a warning while the parent is being slowed down.
    pub fn record(&mut self, before: &Inputs, after: Inputs, writes: &[Action], now: Instant) -> Option<Event> {
        let is_echo = std::mem::replace(&mut self.last, after).versions == before.versions;
        let rewrites = writes.iter().filter_map(|write| {
            let change = write.verb.change();
            let place = match (change.and_then(|change| change.field.as_ref()), write.verb.step()) {
                (Some(field), _) => format!("{field} of {}", write.address),
                (None, Step::Delete) => format!("the name of a {}", write.address.kind.kind),
                (None, _) => change.map(|_| write.address.to_string())?,
            };
            let fought_over = change.is_some_and(|change| change.drift);
            (fought_over || is_echo).then(|| Streak {
                place,
                step: write.verb.step(),
                fought_over,
                count: 1,
                until: now,
            })
        });
        let rewrites: Vec<Streak> = rewrites.collect();

        // A fight has quiet syncs between its rounds. A hook that loops has none.
        let earlier = self.streak.take().filter(|streak| now < streak.until + PEACE);
        let repeats = |streak: &Streak| rewrites.iter().any(|rewrite| rewrite.place == streak.place);
        let streak = self.streak.insert(match earlier {
            Some(mut streak) if repeats(&streak) => {
                streak.count += 1;
                let doublings = streak.count.checked_sub(TOLERATED);
                streak.until =
                    now + doublings.map_or(Duration::ZERO, |n| Duration::from_secs(1 << n.min(6)).min(LONGEST_WAIT));
                streak
            }
            Some(streak) if streak.fought_over && rewrites.is_empty() => streak,
            _ => Box::new(rewrites.into_iter().next()?),
        });
        let cause = if streak.fought_over { "another writer keeps changing" } else { "every call of the hook changes" };
        (streak.count >= TOLERATED)
            .then(|| Event::warning("NotSettling", format!("syncs are slowed down, because {cause} {}", streak.place)))
    }
}

#[cfg(test)]
mod tests {
    use wasmcontroller_core::{
        k8s::kind::{Address, Kind},
        sync::action::{Change, Verb},
    };

    use super::*;

    fn inputs(versions: u64) -> Inputs {
        Inputs { versions, ..Inputs::default() }
    }

    fn update(drift: bool) -> [Action; 1] {
        let verb = Verb::Update { body: ().into(), change: Change { field: Some("data.a".into()), drift } };
        [Action { address: Address::new(&Kind::config_map(), Some("n"), "c"), verb }]
    }

    #[test]
    fn a_hook_that_answers_its_own_write_is_slowed_until_the_owner_edits() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        let warnings: Vec<_> =
            (0..12).map(|round| pace.record(&inputs(round), inputs(round + 1), &update(false), now)).collect();
        assert!(warnings[8].is_none() && warnings[9].as_ref().unwrap().message.ends_with("data.a of ConfigMap n/c"));
        assert_eq!(pace.wait(&inputs(12), now), Some(Duration::from_secs(4)));
        assert_eq!(pace.wait(&Inputs { intent: 1, ..inputs(13) }, now), None);
    }

    #[test]
    fn following_changes_from_outside_is_never_slowed() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        assert!(
            (1..100).all(|round| pace.record(&inputs(2 * round), inputs(2 * round + 1), &update(false), now).is_none())
        );
    }

    #[test]
    fn repairs_are_a_fight_only_when_they_come_close_together() {
        let warns = |gap: u32| {
            let (mut pace, start) = (Pace::default(), Instant::now());
            (1..20).any(|round| {
                let now = start + Duration::from_secs((gap * round).into());
                pace.record(&inputs(1), inputs(2), &update(true), now);
                pace.record(&inputs(2), inputs(2), &[], now).is_some()
            })
        };
        assert!(warns(1) && !warns(30));
    }
}
