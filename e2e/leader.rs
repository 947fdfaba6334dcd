//! Leadership where no scheduler's Lease is configured.

use nix::sys::signal::Signal;

use crate::harness::cluster::Cluster;
use crate::harness::serve::{Plimsoll, ServeOptions};
use crate::harness::wait_until;

#[test]
fn one_process_leads_at_once_even_after_a_crash_and_a_second_waits_its_turn() {
    let cluster = Cluster::start();
    let leads = |plimsoll: &Plimsoll| plimsoll.metric("leader", &[]) == 1.0;
    let mut first = cluster.serve(&ServeOptions::default());
    assert!(leads(&first));

    first.process.kill();
    let restarted = cluster.serve(&ServeOptions::default());
    assert!(leads(&restarted));

    let standby = cluster.serve(&ServeOptions::default());
    assert!(leads(&restarted) && !leads(&standby));
    restarted.process.signal(Signal::SIGSTOP);
    wait_until("the standby to lead", || leads(&standby));
    // It cannot learn what it has missed, and must not take itself for the leader meanwhile.
    cluster.signal_api_server(Signal::SIGSTOP);
    restarted.process.signal(Signal::SIGCONT);
    assert_eq!(restarted.get("/status").json()["leader"], false);
}
