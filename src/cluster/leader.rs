//! Which replica leads: the one whose scheduler holds the scheduler's Lease or, where none is
//! configured, the one that holds Plimsoll's own.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time;

use super::Live;
use crate::api::config::Replicas;

const OWN_LEASE: &str = "plimsoll-leader";
const LEASE_SECONDS: i32 = 15;
const POLL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
/// Well short of the Lease, so that a write that was on its way lands before another leads.
const LEADS_UNRENEWED: Duration = Duration::from_secs(8);

enum Claim {
    /// The Lease is only read: the scheduler in this pod competes for it.
    Scheduler {
        own_pod: String,
    },
    Own(Candidate),
}

pub struct Election {
    leases: Api<Lease>,
    name: String,
    claim: Claim,
    /// The Lease as last seen. It is timed from then, so that no other machine's clock matters.
    held: LeaseSpec,
    seen_at: Instant,
    is_failing: bool,
}

impl Election {
    /// `listening` is an address that this process keeps bound for as long as it acts.
    pub fn new(
        client: &Client,
        replicas: Option<&Replicas>,
        own_pod: String,
        listening: SocketAddr,
    ) -> anyhow::Result<Self> {
        let namespace = replicas.map_or(client.default_namespace(), |it| &it.namespace);
        let (name, claim) = match replicas.and_then(|it| it.scheduler_lease.clone()) {
            Some(name) => (name, Claim::Scheduler { own_pod }),
            None => {
                let host = hostname::get()?.to_string_lossy().into_owned();
                (
                    OWN_LEASE.into(),
                    Claim::Own(Candidate::new(host, listening)),
                )
            }
        };
        Ok(Self {
            leases: Api::namespaced(client.clone(), namespace),
            name,
            claim,
            held: LeaseSpec::default(),
            seen_at: Instant::now(),
            is_failing: false,
        })
    }

    pub async fn run(mut self, live: Arc<Live>) -> anyhow::Result<()> {
        loop {
            time::sleep(POLL).await;
            self.round(&live).await;
        }
    }

    pub async fn round(&mut self, live: &Live) {
        let result = async { time::timeout(TIMEOUT, self.visit_lease()).await? }.await;
        if let (Err(error), false) = (&result, self.is_failing) {
            tracing::warn!(
                lease = self.name,
                error = format!("{error:#}"),
                "cannot use the lease; pods are still placed, but only a leader changes anything"
            );
        }
        self.is_failing = result.is_err();
        let term = match &self.claim {
            Claim::Scheduler { own_pod } => term_of(own_pod, &self.held),
            Claim::Own(own) if own.holds(&self.held) => LEADS_UNRENEWED,
            Claim::Own(_) => Duration::ZERO,
        };
        *live.leads_until.lock() = self.seen_at + term;
        let leads = live.is_leader();
        if live.metrics.leader.get() != i64::from(leads) {
            live.metrics.leader.set(leads.into());
            tracing::info!(leads, "leadership changed");
        }
    }

    async fn visit_lease(&mut self) -> anyhow::Result<()> {
        let mut lease = self.leases.get_opt(&self.name).await?.unwrap_or_default();
        let spec = lease.spec.take().unwrap_or_default();
        if spec != self.held {
            (self.held, self.seen_at) = (spec, Instant::now());
        }
        let Claim::Own(own) = &mut self.claim else {
            return Ok(());
        };
        if !own.may_take(&self.held, self.seen_at.elapsed()) {
            return Ok(());
        }
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(own.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        // Of two that write at once, the resource version lets one through.
        let (sent_at, params) = (Instant::now(), PostParams::default());
        let written = match lease.metadata.resource_version {
            Some(_) => self.leases.replace(&self.name, &params, &lease).await?,
            None => self.leases.create(&params, &lease).await?,
        };
        (self.held, self.seen_at) = (written.spec.unwrap_or_default(), sent_at);
        Ok(())
    }
}

/// This process, as `HOST_ADDRESS_RANDOM`.
struct Candidate {
    host: String,
    listening: SocketAddr,
    identity: String,
    has_looked: bool,
}

impl Candidate {
    fn new(host: String, listening: SocketAddr) -> Self {
        Self {
            identity: format!("{host}_{listening}_{:08x}", rand::random::<u32>()),
            host,
            listening,
            has_looked: false,
        }
    }

    fn holds(&self, lease: &LeaseSpec) -> bool {
        lease.holder_identity.as_ref() == Some(&self.identity)
    }

    fn may_take(&mut self, lease: &LeaseSpec, since_renewal: Duration) -> bool {
        // Only at the start, so that two machines of one name do not take turns.
        let is_first_look = !std::mem::replace(&mut self.has_looked, true);
        self.holds(lease)
            || since_renewal >= duration(lease)
            || (is_first_look && self.has_outlived(lease).unwrap_or(false))
    }

    /// A holder on this host is dead if its address is now free, or ours.
    fn has_outlived(&self, lease: &LeaseSpec) -> Option<bool> {
        let rest = lease.holder_identity.as_ref()?.strip_prefix(&self.host)?;
        let address: SocketAddr = rest.split('_').nth(1)?.parse().ok()?;
        Some(
            rest.starts_with('_')
                && (address == self.listening || TcpListener::bind(address).is_ok()),
        )
    }
}

fn duration(lease: &LeaseSpec) -> Duration {
    Duration::from_secs(lease.lease_duration_seconds.unwrap_or(0).max(0) as u64)
}

/// How long after a renewal the pod leads. kube-scheduler names itself by its host name, an
/// underscore and a random id.
fn term_of(pod: &str, lease: &LeaseSpec) -> Duration {
    let holder = lease.holder_identity.as_deref();
    match holder.and_then(|it| it.split('_').next()) == Some(pod) {
        true => duration(lease),
        false => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held_by(holder: &str) -> LeaseSpec {
        LeaseSpec {
            holder_identity: Some(holder.into()),
            lease_duration_seconds: Some(15),
            ..LeaseSpec::default()
        }
    }

    #[test]
    fn only_the_named_pod_leads_and_only_until_the_lease_runs_out() {
        let lease = held_by("plimsoll-10_3f2a");
        let terms = ["plimsoll-10", "plimsoll-1"].map(|pod| term_of(pod, &lease).as_secs());
        assert_eq!(terms, [15, 0]);
    }

    #[test]
    fn a_lease_is_taken_early_only_from_a_dead_process_on_this_host() {
        let sockets = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [own, alive] = sockets.each_ref().map(|it| it.local_addr().unwrap());
        let takes = |holder: String, seconds| {
            Candidate::new("a".into(), own)
                .may_take(&held_by(&holder), Duration::from_secs(seconds))
        };
        assert!(takes(format!("a_{own}_1"), 0));
        assert!(!takes(format!("a_{alive}_1"), 14) && takes(format!("a_{alive}_1"), 15));
        assert!(!takes(format!("ab_{own}_1"), 0) && !takes(format!("b_{own}_1"), 0));
    }
}
