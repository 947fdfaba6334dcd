//! Prometheus metrics. Every label set is fixed, and present from the start.

mod failures;
mod forecasts;

use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec,
    IntGauge, Opts, Registry, TextEncoder, exponential_buckets,
};

use crate::api::reports::{ShadowTotals, Status};
use crate::api::workflow::Phase;
use crate::engine::model::{PerResource, Resource};
use crate::engine::moves::{self, Reason};
use crate::engine::place::{AT_RISK, Shadow};
use crate::engine::status::Load;

/// A node's use is capped by its size, so this close to it counts as overloaded.
const SATURATED: f64 = 0.98;
const RANKS: [(&str, f64); 4] = [("min", 0.0), ("median", 0.5), ("p90", 0.9), ("max", 1.0)];

/// A label and all its values.
type Label<'a> = (&'a str, &'a [&'a str]);
const VERB: Label = ("verb", &["filter", "prioritize"]);
const RESOURCE: Label = ("resource", &["cpu", "memory"]);
const KIND: Label = ("kind", &["allocatable", "requested", "used"]);
const OK_OR_FAILED: Label = ("outcome", &["ok", "failed"]);

pub struct Metrics {
    registry: Registry,
    pub ready: IntGauge,
    pub leader: IntGauge,
    pub requests: IntCounterVec,
    pub request_seconds: HistogramVec,
    pub placements: IntCounterVec,
    pub usage_polls: IntCounterVec,
    pub discarded_samples: IntCounter,
    pub watch_errors: IntCounter,
    pub checkpoints: IntCounterVec,
    pub workflows: GaugeVec,
    pub workflow_jobs: IntCounterVec,
    pub workflow_earnings: Gauge,
    pub supplier_cost: Gauge,
    pub plans: IntCounterVec,
    pub round_seconds: Gauge,
    pub moves: MoveMetrics,
    pub backfills: IntCounterVec,
    pub forecasts: forecasts::ForecastMetrics,
    failures: failures::FailureMetrics,
    shadow_placements: IntCounterVec,
    shadow_risk: CounterVec,
    in_flight: Gauge,
    nodes: GaugeVec,
    nodes_overloaded: GaugeVec,
    nodes_at_risk: Gauge,
    utilization: GaugeVec,
    cluster: PerResource<GaugeVec>,
    workloads: Gauge,
    history_span: Gauge,
}

pub struct MoveMetrics {
    pub ended: IntCounterVec,
    pub evictions: IntCounterVec,
    pub open: Gauge,
    pub errors: IntCounter,
    pub hot_nodes: Gauge,
    pub emptied_nodes: Gauge,
    pub node_hours_saved: Counter,
    pub kwh_saved: Counter,
}

impl Metrics {
    #[rustfmt::skip]
    pub fn new() -> prometheus::Result<Self> {
        let builder = Builder(Registry::new_custom(Some("plimsoll".into()), None)?);
        let version = env!("CARGO_PKG_VERSION");
        let build = builder.family(GaugeVec::new, "build_info", "The running version.", &[("version", &[version])])?;
        build.with_label_values(&[version]).set(1.0);
        let histogram = |opts: Opts, labels: &[&str]| {
            HistogramVec::new(HistogramOpts::from(opts).buckets(exponential_buckets(0.000_125, 2.0, 14)?), labels)
        };
        let phases = Phase::ALL.map(|it| format!("{it:?}"));
        Ok(Self {
            ready: builder.one(IntGauge::new("ready", "1 once nodes and pods have been listed."))?,
            leader: builder.one(IntGauge::new("leader", "1 on the replica whose scheduler is placing pods."))?,
            requests: builder.family(IntCounterVec::new, "extender_requests_total", "Calls from the scheduler.", &[VERB, ("outcome", &["ok", "refused"])])?,
            request_seconds: builder.family(histogram, "extender_request_duration_seconds", "Time to answer a call.", &[VERB])?,
            placements: builder.family(IntCounterVec::new, "placements_total", "Answers to filter calls.", &[("outcome", &["safe", "least_risky", "nominated", "passed_through"])])?,
            usage_polls: builder.family(IntCounterVec::new, "usage_polls_total", "Rounds of reading usage.", &[OK_OR_FAILED])?,
            discarded_samples: builder.one(IntCounter::new("usage_samples_discarded_total", "Usage values that were unreadable, negative or absurd."))?,
            watch_errors: builder.one(IntCounter::new("watch_errors_total", "Failures to list or watch nodes and pods."))?,
            checkpoints: builder.family(IntCounterVec::new, "checkpoints_total", "Writes of history to the state folder.", &[OK_OR_FAILED])?,
            workflows: builder.family(GaugeVec::new, "workflows", "Workflows, by phase.", &[("phase", &phases.each_ref().map(String::as_str))])?,
            workflow_jobs: builder.family(IntCounterVec::new, "workflow_jobs_total", "Jobs created for shards.", &[OK_OR_FAILED])?,
            workflow_earnings: builder.one(Gauge::new("workflow_earnings", "The payments that the existing Workflows have earned."))?,
            supplier_cost: builder.one(Gauge::new("supplier_cost", "The sum of the EdgeSuppliers' bills."))?,
            plans: builder.family(IntCounterVec::new, "workflow_plans_total", "Plans made for Workflows.", &[OK_OR_FAILED])?,
            round_seconds: builder.one(Gauge::new("workflow_round_seconds", "How long the last round of planning took."))?,
            moves: MoveMetrics {
                ended: builder.family(IntCounterVec::new, "moves_total", "Moves that have ended.", &[("reason", &Reason::ALL.map(Reason::name)), ("outcome", &moves::Phase::ENDS.map(moves::Phase::name))])?,
                evictions: builder.family(IntCounterVec::new, "evictions_total", "Tries to evict a pod.", &[("outcome", &["accepted", "refused", "failed"])])?,
                open: builder.one(Gauge::new("moves_open", "Moves that are planned or under way."))?,
                errors: builder.one(IntCounter::new("move_errors_total", "Times that moves were held up by the API server."))?,
                hot_nodes: builder.one(Gauge::new("nodes_hot", "Nodes that have been hot for long enough to be relieved."))?,
                emptied_nodes: builder.one(Gauge::new("nodes_emptied", "Nodes that consolidation has emptied and keeps empty."))?,
                node_hours_saved: builder.one(Counter::new("saved_node_hours_total", "Hours for which emptied nodes were not needed."))?,
                kwh_saved: builder.one(Counter::new("saved_energy_kwh_total", "Their modelled idle draw over those hours."))?,
            },
            backfills: builder.family(IntCounterVec::new, "backfills_total", "Tries to read the past from Prometheus.", &[OK_OR_FAILED])?,
            forecasts: forecasts::ForecastMetrics::new(&builder)?,
            failures: failures::FailureMetrics::new(&builder)?,
            shadow_placements: builder.family(IntCounterVec::new, "shadow_placements_total", "Pods that other schedulers placed.", &[("verdict", &["as_safe", "safer_node", "skipped"])])?,
            shadow_risk: builder.family(CounterVec::new, "shadow_risk_total", "Overload risk that those pods added, from 0 to 1 each.", &[("choice", &["actual", "plimsoll"])])?,
            in_flight: builder.one(Gauge::new("pods_in_flight", "Pods that count by an estimate until they are measured."))?,
            nodes: builder.family(GaugeVec::new, "nodes", "Nodes, by whether their usage is known.", &[("usage", &["fresh", "unknown"])])?,
            nodes_overloaded: builder.family(GaugeVec::new, "nodes_overloaded", "Nodes that use 98% of their capacity or more.", &[RESOURCE])?,
            nodes_at_risk: builder.one(Gauge::new("nodes_at_risk", "Nodes with an overload risk of 0.05 or more."))?,
            utilization: builder.family(GaugeVec::new, "node_utilization_ratio", "Use over capacity, across the measured nodes.", &[RESOURCE, ("rank", &RANKS.map(|(name, _)| name))])?,
            cluster: PerResource::new(
                builder.family(GaugeVec::new, "cluster_cpu_cores", "CPU over all nodes.", &[KIND])?,
                builder.family(GaugeVec::new, "cluster_memory_bytes", "Memory over all nodes.", &[KIND])?,
            ),
            workloads: builder.one(Gauge::new("workloads", "Workloads with a history."))?,
            history_span: builder.one(Gauge::new("history_span_seconds", "How far back history goes."))?,
            registry: builder.0,
        })
    }

    pub fn encode(&self) -> prometheus::Result<String> {
        TextEncoder.encode_to_string(&self.registry.gather())
    }

    /// Sets the gauges. This runs each round, so a scrape never takes the engine.
    pub fn show(&self, status: &Status) {
        let nodes = &status.nodes;
        let measured = nodes.iter().filter(|node| node.is_measured()).count();
        let at_risk = nodes.iter().filter(|node| node.risk() >= AT_RISK).count();
        self.nodes
            .with_label_values(&["fresh"])
            .set(measured as f64);
        self.nodes
            .with_label_values(&["unknown"])
            .set((nodes.len() - measured) as f64);
        self.nodes_at_risk.set(at_risk as f64);
        self.in_flight
            .set(nodes.iter().map(|node| node.in_flight).sum::<usize>() as f64);
        self.forecasts.show_nodes(nodes);
        self.failures.show(status);
        self.workloads.set(status.workloads as f64);
        self.history_span.set(status.history_seconds);
        for resource in Resource::ALL {
            let loads: Vec<_> = nodes.iter().map(|node| node.load[resource]).collect();
            self.show_loads(resource, &loads);
        }
    }

    fn show_loads(&self, resource: Resource, loads: &[Load]) {
        let total = |kind, amount: fn(&Load) -> f64| {
            let sum = loads.iter().map(amount).fold(0.0, |sum, it| sum + it);
            self.cluster[resource].with_label_values(&[kind]).set(sum);
        };
        total("allocatable", |load| load.allocatable);
        total("requested", |load| load.requested);
        total("used", |load| load.used.unwrap_or(0.0));

        let shares = loads.iter().filter_map(|it| Some(it.used? / it.capacity));
        let mut shares: Vec<_> = shares.filter(|share| share.is_finite()).collect();
        shares.sort_unstable_by(f64::total_cmp);
        let overloaded = shares.iter().filter(|&&share| share >= SATURATED).count();
        self.nodes_overloaded
            .with_label_values(&[resource.name()])
            .set(overloaded as f64);
        for (name, rank) in RANKS {
            let at = (rank * (shares.len() as f64 - 1.0)).round() as usize;
            let share = shares.get(at).copied().unwrap_or(f64::NAN);
            self.utilization
                .with_label_values(&[resource.name(), name])
                .set(share);
        }
    }

    /// Counts a pod that another scheduler placed; `None` if it could not be judged.
    pub fn count_shadow(&self, shadow: Option<&Shadow>) {
        let verdict = match shadow {
            None => "skipped",
            Some(shadow) if shadow.had_safer_node => "safer_node",
            Some(_) => "as_safe",
        };
        self.shadow_placements.with_label_values(&[verdict]).inc();
        if let Some(shadow) = shadow {
            let own = shadow.explanation.nodes[0].added_risk;
            for (choice, risk) in [("actual", shadow.actual_risk), ("plimsoll", own)] {
                self.shadow_risk
                    .with_label_values(&[choice])
                    .inc_by(risk.clamp(0.0, 1.0));
            }
        }
    }

    pub fn shadow_totals(&self) -> ShadowTotals {
        let pods = |verdict| self.shadow_placements.with_label_values(&[verdict]).get();
        let risk = |choice| self.shadow_risk.with_label_values(&[choice]).get();
        ShadowTotals {
            as_safe: pods("as_safe"),
            safer_node: pods("safer_node"),
            skipped: pods("skipped"),
            actual_risk: risk("actual"),
            plimsoll_risk: risk("plimsoll"),
        }
    }
}

/// Counts a success or a failure.
pub fn count<T, E>(counter: &IntCounterVec, result: &Result<T, E>) {
    let outcome = if result.is_ok() { "ok" } else { "failed" };
    counter.with_label_values(&[outcome]).inc();
}

struct Builder(Registry);

impl Builder {
    fn one<M: Collector + Clone + 'static>(
        &self,
        metric: prometheus::Result<M>,
    ) -> prometheus::Result<M> {
        let metric = metric?;
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    fn family<B: MetricVecBuilder + 'static>(
        &self,
        new: impl FnOnce(Opts, &[&str]) -> prometheus::Result<MetricVec<B>>,
        name: &str,
        help: &str,
        labels: &[Label],
    ) -> prometheus::Result<MetricVec<B>> {
        let names: Vec<_> = labels.iter().map(|(name, _)| *name).collect();
        let family = self.one(new(Opts::new(name, help), &names))?;
        let mut sets = vec![Vec::new()];
        for (_, values) in labels {
            let extend = |set: &Vec<_>| {
                values
                    .iter()
                    .map(|it| [&set[..], &[*it]].concat())
                    .collect::<Vec<_>>()
            };
            sets = sets.iter().flat_map(extend).collect();
        }
        sets.iter()
            .for_each(|set| drop(family.with_label_values(set)));
        Ok(family)
    }
}
