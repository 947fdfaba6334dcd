//! The artificial fish swarm (AFSA), and its quasi-oppositional start (QO-AFSA).

use rand::{Rng, RngExt};

use super::{Point, Scored, Spent, Trials};

/// How many points a hunting fish looks at before it moves at random.
const TRIES: usize = 5;
/// A place with more than this share of the school in sight is too crowded to join.
const CROWDING: f64 = 0.6;
/// How far a fish sees along each coordinate. It shrinks over the budget, or none would settle.
const FIRST_SIGHT: f64 = 0.4;
const LAST_SIGHT: f64 = 0.05;

/// The point at `share` of the way from the middle of the range to the mirror image of `x`.
pub fn quasi_opposite(x: f64, share: f64) -> f64 {
    0.5 + share * (0.5 - x)
}

/// The better half of the school and its quasi-opposites.
pub fn oppose(
    trials: &mut Trials,
    mut school: Vec<Scored>,
    rng: &mut impl Rng,
) -> Result<Vec<Scored>, Spent> {
    let size = school.len();
    for index in 0..size {
        let point = school[index].point.iter();
        let opposite = point.map(|&x| quasi_opposite(x, rng.random())).collect();
        school.push(trials.score(opposite)?);
    }
    school.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    school.truncate(size);
    Ok(school)
}

pub fn swim(trials: &mut Trials, mut school: Vec<Scored>, rng: &mut impl Rng) -> Result<(), Spent> {
    loop {
        for index in 0..school.len() {
            school[index] = next_place(trials, &school, index, rng)?;
        }
    }
}

/// The better of swarming and following. A fish that can do neither hunts.
fn next_place(
    trials: &mut Trials,
    school: &[Scored],
    index: usize,
    rng: &mut impl Rng,
) -> Result<Scored, Spent> {
    let sight = FIRST_SIGHT + (LAST_SIGHT - FIRST_SIGHT) * trials.progress();
    let fish = &school[index];
    let in_sight = |&(at, other): &(usize, &Scored)| {
        at != index && distance(&fish.point, &other.point) <= sight
    };
    let neighbours = school.iter().enumerate().filter(in_sight);
    let neighbours: Vec<_> = neighbours.map(|(_, other)| other).collect();
    let has_room = neighbours.len() as f64 <= CROWDING * school.len() as f64;
    let mut places = Vec::new();
    if let Some(leader) = best(neighbours.iter().copied()).filter(|_| has_room) {
        let centre = trials.score(centre(&neighbours))?;
        for goal in [&centre, leader] {
            if goal.cost < fish.cost {
                places.push(trials.score(toward(&fish.point, &goal.point, sight, rng))?);
            }
        }
    }
    match best(places.iter()) {
        Some(place) => Ok(place.clone()),
        None => hunt(trials, fish, sight, rng),
    }
}

fn hunt(
    trials: &mut Trials,
    fish: &Scored,
    sight: f64,
    rng: &mut impl Rng,
) -> Result<Scored, Spent> {
    for _ in 0..TRIES {
        let prey = trials.score(near(&fish.point, sight, rng))?;
        if prey.cost < fish.cost {
            return trials.score(toward(&fish.point, &prey.point, sight, rng));
        }
    }
    trials.score(near(&fish.point, sight, rng))
}

fn best<'a>(places: impl Iterator<Item = &'a Scored>) -> Option<&'a Scored> {
    places.min_by(|a, b| a.cost.total_cmp(&b.cost))
}

/// The root mean square, so that sight means the same in any number of dimensions.
fn distance(a: &[f64], b: &[f64]) -> f64 {
    let squares = a.iter().zip(b).map(|(a, b)| (a - b) * (a - b));
    (squares.sum::<f64>() / a.len().max(1) as f64).sqrt()
}

fn centre(school: &[&Scored]) -> Point {
    let mean = |axis| school.iter().map(|it| it.point[axis]).sum::<f64>() / school.len() as f64;
    (0..school[0].point.len()).map(mean).collect()
}

fn near(point: &[f64], sight: f64, rng: &mut impl Rng) -> Point {
    let shift = |x: &f64| x + rng.random_range(-sight..=sight);
    point.iter().map(shift).collect()
}

fn toward(from: &[f64], goal: &[f64], step: f64, rng: &mut impl Rng) -> Point {
    let share = (step * rng.random::<f64>() / distance(from, goal)).min(1.0);
    let pairs = from.iter().zip(goal);
    pairs.map(|(x, goal)| x + share * (goal - x)).collect()
}
