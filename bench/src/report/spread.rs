//! One figure over the rounds, and how numbers are written.

use std::fmt;

use crate::{
    contender::Contender,
    parts::{
        Part, Results,
        converge::Run,
        webhook::{self, Load, Server},
    },
};

#[derive(Clone, Copy)]
pub struct Spread {
    pub median: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let (least, most, count) = (*sorted.first()?, *sorted.last()?, sorted.len());
        Some(Self { median: sorted[(count - 1) / 2].midpoint(sorted[count / 2]), least, most })
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, least, most] = [self.median, self.least, self.most].map(figure);
        if least == most { f.write_str(&median) } else { write!(f, "{median} ({least}–{most})") }
    }
}

/// A figure that a run of the job may have.
pub type Measure = fn(&Run) -> Option<f64>;

/// One contender's figure in each round.
pub fn by_round(runs: &[Run], contender: Contender, measure: impl Fn(&Run) -> Option<f64>) -> Vec<f64> {
    runs.iter().filter(|run| run.contender == contender).filter_map(measure).collect()
}

/// The median of the rounds' own ratios. Figures of different rounds are never compared, as the machine's speed varies.
pub fn paired_ratio(figures: &[f64], others: &[f64]) -> Option<f64> {
    Some(Spread::of(figures.iter().zip(others).map(|(figure, other)| figure / other))?.median)
}

impl Results {
    /// Each form of the job, with its name.
    pub(super) fn jobs(&self) -> [(String, Part, &[Run]); 3] {
        let (small, large) = (count(self.sizes.small), count(self.sizes.large));
        [
            (format!("{small} parents"), Part::Small, &self.small),
            (format!("{small} with conditions"), Part::Conditions, &self.conditions),
            (format!("{large} parents"), Part::Large, &self.large),
        ]
    }

    /// The heading of a table of this part's figures.
    pub(super) fn title(&self, part: Part, subject: &str) -> String {
        match self.rounds.get(&part) {
            Some(rounds @ 2..) => format!("{subject} ({rounds} rounds)"),
            _ => format!("{subject} (one round)"),
        }
    }

    pub(super) fn webhook_spread(
        &self,
        server: Server,
        load: Load,
        measure: impl Fn(&webhook::Run) -> Option<f64>,
    ) -> Option<Spread> {
        Spread::of(self.webhook.iter().filter(|run| run.server == server && run.load == load).filter_map(measure))
    }
}

/// Whole numbers as they are, and others to three digits.
pub fn figure(value: f64) -> String {
    match value.abs() {
        size if size >= 99.95 || value.fract() == 0.0 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as usize))
        }
        9.995.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

pub fn count(value: usize) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", count(value / 1000), value % 1000) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spread_shows_its_range_unless_the_rounds_agree() {
        let shown = |samples: &[f64]| Spread::of(samples.iter().copied()).map(|spread| spread.to_string());
        assert_eq!(shown(&[12.34, 1.234, 1234.6]).unwrap(), "12.3 (1.23–1,235)");
        assert_eq!(shown(&[1.0, 2.0]).unwrap(), "1.50 (1–2)");
        assert_eq!(shown(&[40_000.0, 40_000.0]).unwrap(), "40,000");
        assert_eq!(shown(&[]), None);
    }
}
