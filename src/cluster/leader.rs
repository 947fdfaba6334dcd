//! Which replica leads: the one whose scheduler holds the scheduler's Lease.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Api, Client};
use tokio::time;

use super::Live;

const POLL: Duration = Duration::from_secs(1);

/// Follows the Lease for ever. It is only read: the scheduler beside this process competes for it.
pub async fn follow(
    client: Client,
    live: Arc<Live>,
    namespace: String,
    lease: String,
    own_pod: String,
) -> anyhow::Result<()> {
    let leases = Api::<Lease>::namespaced(client, &namespace);
    // Timed from when a renewal is seen, so that no other machine's clock matters.
    let (mut held, mut seen_at) = (LeaseSpec::default(), Instant::now());
    let mut is_failing = false;
    loop {
        let read =
            async { anyhow::Ok(time::timeout(POLL * 5, leases.get_opt(&lease)).await??) }.await;
        if let (Err(error), false) = (&read, is_failing) {
            tracing::warn!(
                lease,
                error = format!("{error:#}"),
                "cannot read the scheduler's lease"
            );
        }
        is_failing = read.is_err();
        if let Ok(spec) = read.map(|lease| lease.and_then(|it| it.spec).unwrap_or_default())
            && spec != held
        {
            (held, seen_at) = (spec, Instant::now());
        }
        let leads = is_held_by(&held, &own_pod, seen_at.elapsed());
        if leads != live.is_leader() {
            live.metrics.leader.set(leads.into());
            tracing::info!(leads, "leadership changed");
        }
        time::sleep(POLL).await;
    }
}

/// kube-scheduler names itself by its host name, an underscore and a random id.
fn is_held_by(lease: &LeaseSpec, pod: &str, since_renewal: Duration) -> bool {
    let holder = lease
        .holder_identity
        .as_deref()
        .and_then(|it| it.split('_').next());
    let duration = f64::from(lease.lease_duration_seconds.unwrap_or(0));
    holder == Some(pod) && since_renewal.as_secs_f64() < duration
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_pod_leads_and_only_until_the_lease_runs_out() {
        let lease = LeaseSpec {
            holder_identity: Some("plimsoll-10_3f2a".into()),
            lease_duration_seconds: Some(15),
            ..LeaseSpec::default()
        };
        let leads = |pod, seconds| is_held_by(&lease, pod, Duration::from_secs(seconds));
        assert!(leads("plimsoll-10", 14));
        assert!(!leads("plimsoll-10", 15) && !leads("plimsoll-1", 0));
    }
}
