//! Particle swarm optimisation, and the PSO-GA hybrid of Simaiya et al. (Scientific
//! Reports 14:1337, 2024). The paper gives no constants; these are the customary ones.

use rand::{Rng, RngExt};

use super::genetic::breed;
use super::{Point, Scored, Spent, Trials};

/// Inertia falls from the first to the last over the budget: explore, then settle.
const FIRST_INERTIA: f64 = 0.9;
const LAST_INERTIA: f64 = 0.4;
/// The pull of a particle's own best point, and of the swarm's.
const PULL: f64 = 1.5;

struct Particle {
    position: Point,
    velocity: Vec<f64>,
    best: Scored,
}

impl Particle {
    fn at_rest(start: Scored) -> Self {
        Self {
            position: start.point.clone(),
            velocity: vec![0.0; start.point.len()],
            best: start,
        }
    }

    fn step(&mut self, trials: &mut Trials, rng: &mut impl Rng) -> Result<(), Spent> {
        let inertia = FIRST_INERTIA + (LAST_INERTIA - FIRST_INERTIA) * trials.progress();
        let goals = self.best.point.iter().zip(&trials.best().point);
        let motion = self.position.iter_mut().zip(&mut self.velocity);
        for ((x, velocity), (own, common)) in motion.zip(goals) {
            let pull = rng.random::<f64>() * (own - *x) + rng.random::<f64>() * (common - *x);
            *velocity = inertia * *velocity + PULL * pull;
            *x += *velocity;
            // A particle that kept its speed would stick to the wall.
            if !(0.0..=1.0).contains(x) {
                (*x, *velocity) = (x.clamp(0.0, 1.0), -0.5 * *velocity);
            }
        }
        let scored = trials.score(self.position.clone())?;
        if scored.cost <= self.best.cost {
            self.best = scored;
        }
        Ok(())
    }
}

pub fn fly(trials: &mut Trials, starts: Vec<Scored>, rng: &mut impl Rng) -> Result<(), Spent> {
    let mut swarm: Vec<_> = starts.into_iter().map(Particle::at_rest).collect();
    loop {
        swarm.iter_mut().try_for_each(|it| it.step(trials, rng))?;
    }
}

/// Each round the better half flies, and the worse half gives way to its children.
pub fn fly_and_breed(
    trials: &mut Trials,
    starts: Vec<Scored>,
    rng: &mut impl Rng,
) -> Result<(), Spent> {
    let mut swarm: Vec<_> = starts.into_iter().map(Particle::at_rest).collect();
    loop {
        swarm.sort_by(|a, b| a.best.cost.total_cmp(&b.best.cost));
        let half = swarm.len().div_ceil(2);
        let (better, worse) = swarm.split_at_mut(half);
        better.iter_mut().try_for_each(|it| it.step(trials, rng))?;
        for particle in worse {
            let child = breed(better, |parent| &parent.best, rng);
            *particle = Particle::at_rest(trials.score(child)?);
        }
    }
}
