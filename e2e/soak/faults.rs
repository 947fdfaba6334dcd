//! The faults. Each waits for proof that it has struck, and is then undone.

use std::fs;
use std::ops::Range;
use std::process::Command;
use std::thread::{self, sleep};
use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use super::rig::{LEASE, Rig, VETERAN, port_of};
use super::{HOUR, Plan, now};
use crate::harness::api::name_of;
use crate::harness::chart::output_of;
use crate::harness::emulator::MetricsScript;
use crate::harness::wait_until;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    RestartApiServer,
    ExpireWatches,
    KillLeader,
    FreezeLeader,
    FillDisk,
    StepClock,
}

#[derive(Clone, Copy, Debug)]
pub enum BadUsage {
    Stalled,
    Frozen,
    Garbled,
}

pub type Episode = (Fault, Option<BadUsage>);

/// Every fault once. Half of them come with bad usage.
pub fn round(rng: &mut Pcg64Mcg) -> Vec<Episode> {
    use {BadUsage::*, Fault::*};
    let mut faults = [
        RestartApiServer,
        ExpireWatches,
        KillLeader,
        FreezeLeader,
        FillDisk,
        StepClock,
    ];
    let mut usage = [Some(Stalled), Some(Frozen), Some(Garbled), None, None, None];
    faults.shuffle(rng);
    usage.shuffle(rng);
    faults.into_iter().zip(usage).collect()
}

/// When the replicas had cause not to evict, in Unix time.
#[derive(Default)]
pub struct Trouble {
    /// No usage that they had was fresh.
    pub blind: Vec<Range<f64>>,
    /// Their watches had just been broken.
    pub cuts: Vec<f64>,
}

impl Trouble {
    pub fn inflict(&mut self, (fault, usage): Episode, rig: &mut Rig) {
        let (script, plan) = (rig.metrics.clone(), rig.plan);
        let blind = thread::scope(|scope| {
            let spell = usage.map(|it| scope.spawn(move || spoil_usage(it, &script, plan)));
            match fault {
                Fault::RestartApiServer => {
                    rig.cluster.kill_api_server();
                    self.cuts.push(now());
                    rig.cluster.restart_api_server();
                }
                Fault::ExpireWatches => self.cuts.push(expire_watches(rig)),
                Fault::KillLeader => kill_leader(rig),
                Fault::FreezeLeader => freeze_leader(rig),
                Fault::FillDisk => fill_disk(rig),
                Fault::StepClock => step_clock(rig),
            }
            spell.map(|it| it.join().unwrap())
        });
        self.blind.extend(blind);
    }
}

/// Returns the time in which even the last good sample was stale.
fn spoil_usage(how: BadUsage, script: &MetricsScript, plan: Plan) -> Range<f64> {
    /// For a good sample to reach the engine on a busy machine.
    const DELIVERY: Duration = Duration::from_secs(6);
    let shelf_life = 10 * plan.usage_interval();
    match how {
        BadUsage::Stalled => script.set_stalled(true),
        BadUsage::Frozen => {
            let stamp = Timestamp::now() - SignedDuration::try_from(2 * shelf_life).unwrap();
            script.edit(move |item| item["timestamp"] = json!(stamp));
        }
        BadUsage::Garbled => script.edit(garble),
    }
    sleep(DELIVERY + shelf_life);
    let start = now();
    sleep(shelf_life);
    let end = now();
    script.set_stalled(false);
    script.edit(|_| ());
    start..end
}

fn garble(item: &mut Value) {
    let choice = crc32fast::hash(name_of(item).as_bytes());
    let usage = match item.get_mut("containers") {
        Some(containers) => &mut containers[0]["usage"],
        None => &mut item["usage"],
    };
    match choice % 6 {
        0 => usage["cpu"] = json!("-1"),
        1 => usage["cpu"] = json!("1000000"),
        2 => usage["memory"] = json!("lots"),
        3 => usage["memory"] = json!({"bytes": [1]}),
        4 => *usage = json!({}),
        _ => item["timestamp"] = json!("yesterday"),
    }
}

/// The cut is too short to cost the Lease, so the same leader goes on. Returns when it began.
fn expire_watches(rig: &mut Rig) -> f64 {
    rig.uplink.lead_to(None);
    let cut = now();
    sleep(Duration::from_secs(4));
    rig.cluster.compact();
    rig.uplink.lead_to(Some(port_of(&rig.cluster.api)));
    wait_until("both replicas to list the pods anew", || {
        let calls = rig.audit.read().iter().rev().take_while(|it| it.at > cut);
        let lists = calls.filter(|it| it.is("list", "pods") && !it.is_filtered());
        let mut replicas: Vec<_> = lists.filter_map(|it| it.replica.as_ref()).collect();
        replicas.dedup();
        replicas.len() > 1
    });
    cut
}

fn await_other_leader(rig: &Rig, old: usize) {
    wait_until("the standby to take over", || rig.leader() != old);
}

/// It stays frozen until it has lost the Lease, and wakes with no news of that.
fn freeze_leader(rig: &Rig) {
    let leader = rig.leader();
    let process = &rig.replicas[leader].plimsoll.process;
    process.signal(Signal::SIGSTOP);
    await_other_leader(rig, leader);
    process.signal(Signal::SIGCONT);
}

fn kill_leader(rig: &mut Rig) {
    if rig.leader() == VETERAN {
        freeze_leader(rig);
        sleep(rig.plan.calm());
    }
    let victim = 1 - VETERAN;
    let process = &mut rig.replicas[victim].plimsoll.process;
    process.kill();
    rig.old_logs.push(process.log());
    await_other_leader(rig, victim);
    rig.replicas[victim].plimsoll = rig.cluster.serve(&rig.replicas[victim].options);
}

fn fill_disk(rig: &Rig) {
    let limit_files = |bytes: &str, outcome| {
        for replica in &rig.replicas {
            let id = replica.plimsoll.process.id();
            output_of(
                Command::new("prlimit").args([format!("--pid={id}"), format!("--fsize={bytes}:")]),
            );
        }
        let checkpoints = |at: usize| {
            rig.replicas[at]
                .plimsoll
                .metric("checkpoints_total", &[outcome])
        };
        let before = [0, 1].map(checkpoints);
        wait_until(&format!("checkpoints to be {outcome}"), || {
            checkpoints(0) > before[0] && checkpoints(1) > before[1]
        });
    };
    limit_files("4096", "failed");
    for replica in &rig.replicas {
        replica.stored_history();
    }
    limit_files("unlimited", "ok");
}

/// The clocks of both replicas leap ahead, then fall behind and stay there.
fn step_clock(rig: &Rig) {
    let Some(file) = &rig.clock_file else {
        return println!("      Left out, as faketime is not installed");
    };
    for hours in [2.0, -1.0] {
        let draft = file.with_extension("draft");
        fs::write(&draft, format!("{hours:+}h\n")).unwrap();
        fs::rename(draft, file).unwrap();
        wait_until("the leader's clock to show it", || {
            let renewed = rig.cluster.api.get(LEASE)["spec"]["renewTime"].take();
            let renewed: Timestamp = serde_json::from_value(renewed).unwrap();
            (renewed.as_second() as f64 - now() - hours * HOUR).abs() < 60.0
        });
        sleep(10 * rig.plan.usage_interval());
    }
}
