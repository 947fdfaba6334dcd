//! Everything on, under one fault after another.
//!
//! Two replicas (`rig`) serve a busy cluster (`load`) while things break (`faults`). What they did
//! is then read from the API server's log (`audit`, `conduct`), and what they left from the
//! cluster and their folders (`aftermath`).

mod aftermath;
mod audit;
mod conduct;
mod faults;
mod load;
mod rig;

use std::env;
use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use crate::harness::wait_until;
use faults::Trouble;
use load::Load;
use rig::Rig;

const HOUR: f64 = 3600.0;

#[derive(Clone, Copy)]
struct Plan {
    nodes: usize,
    /// Rounds of faults go on for this long. There is always one.
    length: Duration,
    seed: u64,
}

impl Plan {
    fn usage_interval(self) -> Duration {
        Duration::from_millis((2 * self.nodes as u64).max(500))
    }

    /// Two rounds of usage fill a bucket, unless history would then expire within the run.
    fn time_scale(self) -> f64 {
        let fastest = 150.0 / self.usage_interval().as_secs_f64();
        fastest.min(5.0 * 24.0 * HOUR / self.length.as_secs_f64())
    }

    /// Between two faults.
    fn calm(self) -> Duration {
        self.length / 60
    }

    /// How long Plimsoll must write nothing, once nothing changes.
    fn quiet(self) -> Duration {
        (self.length / 30).clamp(Duration::from_secs(10), Duration::from_secs(60))
    }

    fn evictions_an_hour(self) -> usize {
        8 + self.nodes / 20
    }
}

/// What a run has shown, and where it broke a promise.
#[derive(Default)]
struct Findings(Vec<String>);

impl Findings {
    /// Prints the evidence for a promise, and keeps the first few breaches of it.
    fn judge(
        &mut self,
        promise: &str,
        evidence: String,
        breaches: impl IntoIterator<Item = String>,
    ) {
        let breaches: Vec<_> = breaches.into_iter().collect();
        let verdict = match breaches.len() {
            0 => "kept".to_owned(),
            count => format!("BROKEN {count} times"),
        };
        println!("{promise}: {verdict} ({evidence})");
        let first = breaches.iter().take(5);
        self.0.extend(first.map(|it| format!("{promise}: {it}")));
    }
}

/// Unix time in seconds.
fn now() -> f64 {
    Timestamp::now().as_duration().as_secs_f64()
}

fn soak(plan: Plan) {
    let mut rig = Rig::start(plan);
    let load = Load::start(&rig);
    let start = Instant::now();
    wait_until("moves of each kind before any fault", || {
        rig.assert_running();
        aftermath::has_moved_for_every_reason(&rig.cluster.api)
    });

    let (mut rng, mut trouble) = (Pcg64Mcg::seed_from_u64(plan.seed), Trouble::default());
    let round = faults::round(&mut rng);
    let (least, mut episodes) = (round.len(), round);
    for count in 1.. {
        let episode = episodes.pop().unwrap();
        println!("{:4}s {episode:?}", start.elapsed().as_secs());
        trouble.inflict(episode, &mut rig);
        sleep(plan.calm());
        rig.assert_running();
        if count >= least && start.elapsed() >= plan.length {
            break;
        }
        if episodes.is_empty() {
            episodes = faults::round(&mut rng);
        }
    }

    println!("{:4}s The load stops", start.elapsed().as_secs());
    let memory = load.stop();
    let mut findings = Findings::default();
    aftermath::judge(&mut rig, &memory, &mut findings);
    conduct::judge(rig.audit.read(), plan, &trouble, &mut findings);
    assert!(findings.0.is_empty(), "{}", findings.0.join("\n"));
}

#[test]
fn one_round_of_faults_breaks_no_promise() {
    soak(Plan {
        nodes: 24,
        length: Duration::from_secs(60),
        seed: 1,
    });
}

#[test]
#[ignore = "takes over half an hour: make soak"]
fn long() {
    fn setting<T: FromStr + PartialOrd + std::fmt::Display>(name: &str, default: T, least: T) -> T {
        let value = env::var(name).map_or(Some(default), |it| it.parse().ok());
        (value.filter(|it| *it >= least))
            .unwrap_or_else(|| panic!("{name} must be a whole number from {least} up"))
    }
    soak(Plan {
        nodes: setting("NODES", 1000, 24),
        length: Duration::from_secs(60 * setting("MINUTES", 30, 1)),
        seed: setting("SEED", 1, 0),
    });
}
