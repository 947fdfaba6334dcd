//! Interval-valued Pythagorean fuzzy numbers (IVPFS), after Peng and Yang.
//!
//! A number says how well something suits a purpose when that is known only
//! within bounds, so a node with doubtful data ranks below an equal, measured one.

/// Membership `[a, b]` and non-membership `[c, d]`, with `b² + d² ≤ 1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ivpfs {
    pub membership: [f64; 2],
    pub non_membership: [f64; 2],
}

impl Ivpfs {
    /// As much for as against.
    pub const NEUTRAL: Self = Self {
        membership: [0.5; 2],
        non_membership: [0.5; 2],
    };

    /// The number for a suitability that lies between `low` and `high`, both in `[0, 1]`.
    pub fn between(low: f64, high: f64) -> Self {
        Self {
            membership: [low, high],
            non_membership: [1.0 - high, (1.0 - low).min((1.0 - high * high).sqrt())],
        }
    }

    /// From −1 to 1; higher is better.
    pub fn score(&self) -> f64 {
        (squares(self.membership) - squares(self.non_membership)) / 2.0
    }

    /// Breaks ties between equal scores; higher is better.
    pub fn accuracy(&self) -> f64 {
        (squares(self.membership) + squares(self.non_membership)) / 2.0
    }

    /// The weighted average. Weights are positive and need not sum to 1.
    pub fn average(weighted: impl IntoIterator<Item = (f64, Self)>) -> Self {
        let (mut total, mut lacking, mut against) = (0.0, [0.0; 2], [0.0; 2]);
        for (weight, number) in weighted {
            total += weight;
            for end in 0..2 {
                lacking[end] += weight * (1.0 - number.membership[end].powi(2)).ln();
                against[end] += weight * number.non_membership[end].ln();
            }
        }
        if total == 0.0 {
            return Self::NEUTRAL;
        }
        Self {
            membership: lacking.map(|log: f64| (1.0 - (log / total).exp()).sqrt()),
            non_membership: against.map(|log: f64| (log / total).exp()),
        }
    }
}

fn squares([low, high]: [f64; 2]) -> f64 {
    low * low + high * high
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Ivpfs;
    use crate::engine::tests::seeded;

    const P: Ivpfs = Ivpfs {
        membership: [0.5, 0.7],
        non_membership: [0.2, 0.4],
    };
    const Q: Ivpfs = Ivpfs {
        membership: [0.3, 0.6],
        non_membership: [0.5, 0.7],
    };

    #[test]
    fn matches_values_worked_by_hand() {
        let average = Ivpfs::average([(3.0, P), (2.0, Q)]);
        for (actual, expected) in [
            (P.score(), 0.27),
            (P.accuracy(), 0.47),
            (Q.score(), -0.145),
            (Q.accuracy(), 0.595),
            (average.membership[0], 0.435_530),
            (average.membership[1], 0.664_463),
            (average.non_membership[0], 0.288_540),
            (average.non_membership[1], 0.500_352),
        ] {
            assert!((actual - expected).abs() < 1e-6, "{actual} ≠ {expected}");
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn averages_stay_pythagorean(
            parts in prop::collection::vec((0.01..1.0, 0.0..=1.0f64, 0.0..=1.0f64), 1..7),
        ) {
            let numbers = parts.iter().map(|&(w, x, y)| (w, Ivpfs::between(x.min(y), x.max(y))));
            let Ivpfs { membership: [a, b], non_membership: [c, d] } = Ivpfs::average(numbers);
            prop_assert!(0.0 <= a && a <= b + 1e-12 && 0.0 <= c && c <= d + 1e-12);
            prop_assert!(b * b + d * d <= 1.0 + 1e-12);
        }
    }
}
