//! A genetic algorithm: tournaments, uniform crossover and mutation.

use rand::{Rng, RngExt};

use super::{Point, Scored, Spent, Trials};

/// The largest step of a mutation that nudges a coordinate instead of redrawing it.
const NUDGE: f64 = 0.1;

/// Each generation breeds as many children as there are parents; the better half of all survive.
pub fn evolve(
    trials: &mut Trials,
    mut population: Vec<Scored>,
    rng: &mut impl Rng,
) -> Result<(), Spent> {
    let size = population.len();
    loop {
        for _ in 0..size {
            let child = breed(&population[..size], |it| it, rng);
            population.push(trials.score(child)?);
        }
        // Children come first among equals, so that the search crosses plateaus.
        population.reverse();
        population.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        population.truncate(size);
    }
}

/// A child of two tournament winners. Mostly one or two coordinates mutate; now and then
/// many do, which gets a population that has converged out of a local minimum.
pub fn breed<T>(parents: &[T], genes: impl Fn(&T) -> &Scored, rng: &mut impl Rng) -> Point {
    let mut draw = || genes(&parents[rng.random_range(0..parents.len())]);
    let [mother, father] = [(); 2].map(|()| {
        let (first, second) = (draw(), draw());
        &if first.cost <= second.cost {
            first
        } else {
            second
        }
        .point
    });
    let mutations = 1.0 / (1.0 - rng.random::<f64>());
    let mutation_rate = (mutations / mother.len() as f64).min(1.0);
    let inherit = |(&maternal, &paternal): (&f64, &f64)| {
        let gene = if rng.random() { maternal } else { paternal };
        match rng.random::<f64>() / mutation_rate {
            ..0.75 => rng.random(),
            ..1.0 => gene + rng.random_range(-NUDGE..NUDGE),
            _ => gene,
        }
    };
    mother.iter().zip(father).map(inherit).collect()
}
