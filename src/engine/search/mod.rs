//! Population searches over one kind of problem, with budgets counted in evaluations,
//! so that the same seed gives the same answer on any machine.

mod fish;
mod foragers;
mod genetic;
mod particles;
#[cfg(test)]
mod tests;

use foragers::{bats, bees, forage};
use rand::{Rng, RngExt};

/// One coordinate a dimension, each from 0 to 1.
pub type Point = Vec<f64>;

/// Something to minimise over the unit cube.
pub trait Problem {
    fn dimensions(&self) -> usize;

    /// Lower is better. NaN counts as the worst.
    fn cost(&mut self, point: &[f64]) -> f64;

    /// Known good answers. They are tried first, so no search ends worse than they are.
    fn starting_points(&self) -> Vec<Point> {
        Vec::new()
    }
}

/// Which of `choices` options a coordinate stands for.
pub fn choice(coordinate: f64, choices: usize) -> usize {
    ((coordinate * choices as f64) as usize).min(choices.saturating_sub(1))
}

/// The coordinate that stands for option `index` of `choices`.
pub fn coordinate(index: usize, choices: usize) -> f64 {
    (index as f64 + 0.5) / choices as f64
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scored {
    pub point: Point,
    pub cost: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub evaluations: usize,
    pub population: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// A particle swarm whose worse half is bred anew after each step.
    PsoGa,
    Pso,
    Ga,
    Random,
    /// A fish swarm that starts from the better of each point and its quasi-opposite.
    QoAfsa,
    Afsa,
    BeeColony,
    Bat,
    BeeBat,
}

impl Method {
    pub const ALL: [Self; 9] = [
        Self::PsoGa,
        Self::Pso,
        Self::Ga,
        Self::Random,
        Self::QoAfsa,
        Self::Afsa,
        Self::BeeColony,
        Self::Bat,
        Self::BeeBat,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::PsoGa => "pso-ga",
            Self::Pso => "pso",
            Self::Ga => "ga",
            Self::Random => "random",
            Self::QoAfsa => "qo-afsa",
            Self::Afsa => "afsa",
            Self::BeeColony => "bee-colony",
            Self::Bat => "bat",
            Self::BeeBat => "bee-bat",
        }
    }

    /// The best point found. It spends the whole budget, and at least one evaluation.
    pub fn minimise(self, problem: &mut dyn Problem, budget: Budget, rng: &mut impl Rng) -> Scored {
        Trials::run(problem, budget.evaluations, |trials| {
            let population = trials.first_population(budget.population.max(2), rng)?;
            match self {
                Self::PsoGa => particles::fly_and_breed(trials, population, rng),
                Self::Pso => particles::fly(trials, population, rng),
                Self::Ga => genetic::evolve(trials, population, rng),
                Self::QoAfsa => {
                    let school = fish::oppose(trials, population, rng)?;
                    fish::swim(trials, school, rng)
                }
                Self::Afsa => fish::swim(trials, population, rng),
                Self::BeeColony => forage(trials, population, &[bees], rng),
                Self::Bat => forage(trials, population, &[bats], rng),
                Self::BeeBat => forage(trials, population, &[bees, bats], rng),
                Self::Random => loop {
                    trials.score(trials.random_point(rng))?;
                },
            }
        })
    }
}

/// The budget has run out. A search loops until `?` passes this up.
pub struct Spent;

/// A search's only way to the problem: it counts evaluations and remembers the best.
pub struct Trials<'a> {
    problem: &'a mut dyn Problem,
    allowed: usize,
    used: usize,
    best: Scored,
}

impl<'a> Trials<'a> {
    /// Runs `search`, and returns the best point that it scored.
    pub fn run(
        problem: &'a mut dyn Problem,
        evaluations: usize,
        search: impl FnOnce(&mut Self) -> Result<(), Spent>,
    ) -> Scored {
        let mut trials = Self {
            problem,
            allowed: evaluations.max(1),
            used: 0,
            best: Scored {
                point: Point::new(),
                cost: f64::INFINITY,
            },
        };
        let (Ok(()) | Err(Spent)) = search(&mut trials);
        trials.best
    }

    /// Brings the point inside the cube and evaluates it.
    pub fn score(&mut self, mut point: Point) -> Result<Scored, Spent> {
        if self.used == self.allowed {
            return Err(Spent);
        }
        point.iter_mut().for_each(|x| *x = x.clamp(0.0, 1.0));
        // `min` passes over NaN.
        let cost = self.problem.cost(&point).min(f64::INFINITY);
        let scored = Scored { point, cost };
        if self.used == 0 || cost < self.best.cost {
            self.best = scored.clone();
        }
        self.used += 1;
        Ok(scored)
    }

    pub fn best(&self) -> &Scored {
        &self.best
    }

    /// The share of the budget that is used.
    pub fn progress(&self) -> f64 {
        self.used as f64 / self.allowed as f64
    }

    pub fn random_point(&self, rng: &mut impl Rng) -> Point {
        (0..self.problem.dimensions())
            .map(|_| rng.random())
            .collect()
    }

    /// All the problem's starting points, then random ones up to `size`.
    pub fn first_population(
        &mut self,
        size: usize,
        rng: &mut impl Rng,
    ) -> Result<Vec<Scored>, Spent> {
        let mut points = self.problem.starting_points();
        points.resize_with(size.max(points.len()), || self.random_point(rng));
        points.into_iter().map(|point| self.score(point)).collect()
    }
}
