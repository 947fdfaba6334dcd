//! What Plimsoll did, by the audit log alone.

use std::collections::{BTreeMap, BTreeSet};

use super::audit::Call;
use super::faults::Trouble;
use super::load::{BATCH, GUARDED};
use super::{Findings, HOUR, Plan};

/// In seconds. After the API server's restart, the scheduler alone may rest for a minute.
const LONGEST_WAIT: f64 = 120.0;

pub fn judge(calls: &[Call], plan: Plan, trouble: &Trouble, findings: &mut Findings) {
    waits(calls, findings);
    let evictions = evictions(calls);
    budgets(&evictions, calls, plan, findings);
    grounds(&evictions, trouble, findings);
    jobs(calls, findings);
    let outcomes = |phase| {
        calls
            .iter()
            .filter(move |it| it.is("patch", "podmoves/status") && it.phase == phase)
    };
    let counts =
        ["Succeeded", "Returned", "Cancelled"].map(|it| format!("{} {it}", outcomes(it).count()));
    findings.judge(
        "No move fails",
        counts.join(", "),
        outcomes("Failed").map(Call::to_string),
    );
}

fn waits(calls: &[Call], findings: &mut Findings) {
    let (mut waiting, mut waits) = (BTreeMap::new(), Vec::new());
    for call in calls {
        let pod = (&call.namespace, &call.name);
        if call.is("create", "pods") {
            waiting.insert(pod, call);
        } else if call.is("create", "pods/binding")
            || call.is("delete", "pods")
            || call.phase == "Running"
        {
            waits.extend(
                waiting
                    .remove(&pod)
                    .map(|created| (call.at - created.at, created)),
            );
        }
    }
    waits.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [median, p99, most] = [50, 99, 100].map(|rank| waits[(waits.len() - 1) * rank / 100].0);
    let long = waits.iter().filter(|it| it.0 > LONGEST_WAIT);
    findings.judge(
        "No pod waits long for a node",
        format!(
            "{} pods: median {median:.2} s, p99 {p99:.1} s, longest {most:.1} s",
            waits.len()
        ),
        long.map(|(wait, call)| format!("{wait:.0} s after {call}")),
    );
}

/// A request for one, and what its replica had done before.
struct Eviction<'a> {
    call: &'a Call,
    past: Past<'a>,
    holds_lease: bool,
}

#[derive(Clone, Copy, Default)]
struct Past<'a> {
    /// The pause labels are read just before each decision to evict.
    read_pause: f64,
    watched_nodes: f64,
    watched_pods: f64,
    last_record: Option<&'a Call>,
}

fn evictions(calls: &[Call]) -> Vec<Eviction<'_>> {
    let (mut pasts, mut holder, mut evictions) = (BTreeMap::<_, Past>::new(), None, Vec::new());
    for call in calls.iter().filter(|it| it.replica.is_some()) {
        let past = pasts.entry(&call.replica).or_default();
        let follows =
            |kind| (call.is("list", kind) || call.is("watch", kind)) && !call.is_filtered();
        if call.is("update", "leases") || call.is("create", "leases") {
            holder = call.replica.as_ref();
        } else if call.is("list", "namespaces") {
            past.read_pause = call.at;
        } else if follows("nodes") {
            past.watched_nodes = call.at;
        } else if follows("pods") {
            past.watched_pods = call.at;
        } else if call.is("patch", "podmoves/status") {
            past.last_record = Some(call);
        } else if call.is_eviction() {
            let (past, holds_lease) = (*past, holder == call.replica.as_ref());
            evictions.push(Eviction {
                call,
                past,
                holds_lease,
            });
        }
    }
    evictions
}

fn budgets(evictions: &[Eviction], calls: &[Call], plan: Plan, findings: &mut Findings) {
    let accepted: Vec<_> = evictions.iter().filter(|it| it.call.code == 201).collect();
    let refused = evictions.iter().filter(|it| it.call.code == 429).count();
    let guarded = accepted
        .iter()
        .map(|it| it.call)
        .filter(|it| it.namespace == GUARDED);
    let deletions = calls
        .iter()
        .filter(|it| it.replica.is_some() && it.resource == "pods" && it.verb == "delete");
    findings.judge(
        "No eviction past a disruption budget",
        format!("{} accepted, {refused} refused", accepted.len()),
        guarded.chain(deletions).map(Call::to_string),
    );

    let (cap, hour) = (plan.evictions_an_hour(), HOUR / plan.time_scale());
    let within_hour = |index: usize| {
        let (first, later) = (accepted[index], accepted[index..].iter());
        let count = later
            .take_while(|it| it.call.at < first.past.read_pause + hour)
            .count();
        (count, first.call)
    };
    let counts: Vec<_> = (0..accepted.len()).map(within_hour).collect();
    findings.judge(
        "No eviction past the hourly cap",
        format!(
            "at most {} of {cap}",
            counts.iter().map(|it| it.0).max().unwrap_or(0)
        ),
        (counts.iter().filter(|it| it.0 > cap)).map(|(count, call)| format!("{count} from {call}")),
    );
}

fn grounds(evictions: &[Eviction], trouble: &Trouble, findings: &mut Findings) {
    let mut judge = |promise, evidence: String, breaks: &dyn Fn(&Eviction) -> bool| {
        let breaches = evictions.iter().filter(|it| breaks(it));
        findings.judge(promise, evidence, breaches.map(|it| it.call.to_string()));
    };
    let blind_for: f64 = trouble.blind.iter().map(|it| it.end - it.start).sum();
    judge(
        "No eviction on stale usage",
        format!("{} spells, {blind_for:.0} s in all", trouble.blind.len()),
        &|it| {
            (trouble.blind.iter())
                .any(|spell| spell.contains(&it.past.read_pause) && spell.contains(&it.call.at))
        },
    );
    judge(
        "No eviction while a watch is broken",
        format!("{} cuts", trouble.cuts.len()),
        &|it| {
            let unwatched = it.past.watched_nodes.min(it.past.watched_pods)..it.past.read_pause;
            trouble.cuts.iter().any(|cut| unwatched.contains(cut))
        },
    );
    let replicas: BTreeSet<_> = evictions.iter().map(|it| &it.call.replica).collect();
    judge(
        "Only the leader evicts, and records it first",
        format!(
            "{} requests, from {} replicas",
            evictions.len(),
            replicas.len()
        ),
        &|it| {
            let is_its =
                |record: &Call| record.phase == "Evicting" && record.owner() == it.call.name;
            !(it.holds_lease && it.past.last_record.is_some_and(is_its))
        },
    );
}

/// A Job is named `WORKFLOW-TASK-HASH-SHARD-ATTEMPT`. No shard fails here, and no node is lost.
fn jobs(calls: &[Call], findings: &mut Findings) {
    let (mut jobs, mut runs, mut breaches) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
    for call in calls.iter().filter(|it| it.namespace == BATCH) {
        let is_second = if call.is("create", "jobs") {
            !jobs.insert(&call.name)
        } else if call.is("patch", "pods/status") && call.phase == "Running" {
            let (shard, _attempt) = call.owner().rsplit_once('-').unwrap();
            *runs.entry(shard).or_insert(&call.name) != &call.name
        } else {
            false
        };
        breaches.extend(is_second.then(|| call.to_string()));
    }
    assert!(!runs.is_empty(), "no shard has run");
    let evidence = format!("{} Jobs for {} shards", jobs.len(), runs.len());
    findings.judge("No shard runs twice", evidence, breaches);
}
