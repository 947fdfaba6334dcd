//! The artificial bee colony, the bat algorithm and their hybrid: the baselines of QO-AFSA.

use rand::{Rng, RngExt};

use super::{Scored, Spent, Trials};

const HIGHEST_FREQUENCY: f64 = 1.0;
/// A bat grows this much quieter with each catch.
const QUIETING: f64 = 0.9;
/// The chance that a bat flies on, and does not search beside the best place.
const PULSE_RATE: f64 = 0.5;
const LOCAL_STEP: f64 = 0.2;

pub struct Forager {
    place: Scored,
    /// A bee's tries since it last found better.
    misses: usize,
    velocity: Vec<f64>,
    loudness: f64,
}

impl Forager {
    fn at(place: Scored) -> Self {
        Self {
            misses: 0,
            velocity: vec![0.0; place.point.len()],
            loudness: 1.0,
            place,
        }
    }
}

pub type Round<R> = fn(&mut Trials, &mut [Forager], &mut R) -> Result<(), Spent>;

/// Takes the rounds in turn, on one population.
pub fn forage<R: Rng>(
    trials: &mut Trials,
    starts: Vec<Scored>,
    rounds: &[Round<R>],
    rng: &mut R,
) -> Result<(), Spent> {
    let mut foragers: Vec<_> = starts.into_iter().map(Forager::at).collect();
    (rounds.iter().cycle()).try_for_each(|round| round(trials, &mut foragers, rng))
}

/// Each bee tries a place beside its own, onlookers favour the better places, and scouts leave spent ones.
pub fn bees<R: Rng>(trials: &mut Trials, bees: &mut [Forager], rng: &mut R) -> Result<(), Spent> {
    let (count, dimensions) = (bees.len(), bees[0].place.point.len());
    for turn in 0..2 * count {
        let [one, other, partner] = [(); 3].map(|()| rng.random_range(0..count));
        let index = match turn < count {
            true => turn,
            false if bees[one].place.cost <= bees[other].place.cost => one,
            false => other,
        };
        let mut point = bees[index].place.point.clone();
        let axis = rng.random_range(0..dimensions.max(1));
        if let Some(x) = point.get_mut(axis) {
            *x += rng.random_range(-1.0..=1.0) * (*x - bees[partner].place.point[axis]);
        }
        let (tried, bee) = (trials.score(point)?, &mut bees[index]);
        let is_better = tried.cost < bee.place.cost;
        bee.misses = if is_better { 0 } else { bee.misses + 1 };
        if tried.cost <= bee.place.cost {
            bee.place = tried;
        }
        if bee.misses > count * dimensions {
            *bee = Forager::at(trials.score(trials.random_point(rng))?);
        }
    }
    Ok(())
}

pub fn bats<R: Rng>(trials: &mut Trials, bats: &mut [Forager], rng: &mut R) -> Result<(), Spent> {
    let loudness = bats.iter().map(|it| it.loudness).sum::<f64>() / bats.len() as f64;
    for bat in bats {
        let frequency = HIGHEST_FREQUENCY * rng.random::<f64>();
        let flies = rng.random_bool(PULSE_RATE);
        let axes = (bat.place.point.iter().zip(&mut bat.velocity)).zip(&trials.best().point);
        let point = axes.map(|((x, velocity), best)| {
            *velocity = (*velocity + frequency * (best - x)).clamp(-0.5, 0.5);
            match flies {
                true => x + *velocity,
                false => best + LOCAL_STEP * loudness * rng.random_range(-1.0..=1.0),
            }
        });
        let tried = trials.score(point.collect())?;
        if tried.cost < bat.place.cost && rng.random_bool(bat.loudness) {
            (bat.place, bat.loudness) = (tried, bat.loudness * QUIETING);
        }
    }
    Ok(())
}
