//! Searches a peer's settings, with the same effort for each peer.

use rand::seq::{IndexedRandom, SliceRandom};
use rayon::prelude::*;

use crate::sim::policy::Choice;
use crate::sim::stream;

/// Settings tried at once while climbing. Fixed, so that the core count cannot change the result.
const BATCH: usize = 8;

/// The settings of lowest rank, and how many were tried.
///
/// It tries the shipped settings, spends a third of the budget at random, then changes one knob at
/// a time in the best settings that still have untried neighbours. So a budget as large as the
/// grid covers it.
pub fn search<R: Ord + Copy + Send>(
    shipped: Choice,
    budget: usize,
    rank: impl Fn(&Choice) -> R + Sync,
) -> (Choice, usize) {
    if budget == 1 {
        return (shipped, 0);
    }
    let mut rng = stream(0, shipped.kind.name);
    let mut batch = vec![shipped.clone()];
    for _ in 0..budget / 3 {
        let knobs = shipped.knobs().iter().enumerate();
        let random = knobs.fold(shipped.clone(), |choice, (index, knob)| {
            choice.with(
                index,
                knob.values.choose(&mut rng).expect("a knob has values"),
            )
        });
        if !batch.contains(&random) {
            batch.push(random);
        }
    }
    let mut tried: Vec<(R, Choice)> = Vec::new();
    while !batch.is_empty() {
        tried.par_extend(batch.into_par_iter().map(|choice| (rank(&choice), choice)));
        tried.sort_by_key(|(rank, _)| *rank);
        let untried_near = |(_, choice): &(R, Choice)| {
            let untried = neighbours(choice).filter(|near| tried.iter().all(|(_, c)| c != near));
            Some(untried.collect::<Vec<_>>()).filter(|untried| !untried.is_empty())
        };
        batch = tried.iter().find_map(untried_near).unwrap_or_default();
        batch.shuffle(&mut rng);
        batch.truncate(BATCH.min(budget - tried.len()));
    }
    (tried[0].1.clone(), tried.len())
}

fn neighbours(choice: &Choice) -> impl Iterator<Item = Choice> {
    let knobs = choice.knobs().iter().enumerate();
    knobs.flat_map(move |(index, knob)| {
        knob.values
            .iter()
            .map(move |v| choice.clone().with(index, v))
    })
}

#[cfg(test)]
mod tests {
    use super::search;
    use crate::sim::policy::Choice;

    fn shipped(name: &str) -> Choice {
        Choice::parse(name, &[""; 0]).unwrap()
    }

    #[test]
    fn a_large_budget_covers_the_grid_and_finds_a_needle() {
        let settings = ["cpu-weight=20", "memory-weight=2", "balanced=off"];
        let needle = Choice::parse("least-allocated", &settings).unwrap();
        let (best, tried) = search(shipped("least-allocated"), 1000, |choice| *choice != needle);
        assert!(best == needle);
        assert_eq!(tried, 5 * 5 * 3);
    }

    #[test]
    fn climbs_to_the_best_of_a_grid_far_larger_than_the_budget() {
        let distance = |choice: &Choice| {
            let wanted = [
                ("cpu-threshold", "off"),
                ("percentile", "99"),
                ("window-minutes", "720"),
                ("weight", "20"),
            ];
            wanted
                .iter()
                .filter(|(knob, value)| choice.word(knob) != *value)
                .count()
        };
        let (best, tried) = search(shipped("koordinator"), 150, distance);
        assert_eq!((distance(&best), tried), (0, 150));
    }
}
