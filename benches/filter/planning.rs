//! A round of planning moves: how long it takes, and how long it keeps placements waiting.

use std::num::NonZeroUsize;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use plimsoll::engine::Engine;
use plimsoll::engine::moves::{self, Mode, Turns};

/// With no waits, so that the first round does all that a round can.
pub fn settings() -> moves::Settings {
    moves::Settings {
        rebalance: Mode::On,
        consolidate: true,
        hot_for: NonZeroUsize::MIN,
        cool_down: 0.0,
        ..moves::Settings::default()
    }
}

pub fn measure(engine: &mut Engine, now: f64) {
    let mut timed = Timed {
        engine,
        since: Instant::now(),
        turns: Vec::new(),
    };
    let round = moves::plan(&mut timed, now);
    timed.pause();
    let (mut turns, planned) = (timed.turns, engine.open_moves().count());
    turns.sort_unstable();
    let total: Duration = turns.iter().sum();
    let [median, p99, most] = [50, 99, 100].map(|rank| turns[(turns.len() - 1) * rank / 100]);
    println!(
        "  planning, {} hot nodes, {planned} moves: {total:.2?}; engine held for median {median:.2?}, p99 {p99:.2?}, max {most:.2?}",
        round.hot_nodes.len()
    );
}

struct Timed<'a> {
    engine: &'a mut Engine,
    since: Instant,
    turns: Vec<Duration>,
}

impl Turns for Timed<'_> {
    fn pause(&mut self) {
        self.turns.push(self.since.elapsed());
        self.since = Instant::now();
    }
}

impl Deref for Timed<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.engine
    }
}

impl DerefMut for Timed<'_> {
    fn deref_mut(&mut self) -> &mut Engine {
        self.engine
    }
}
