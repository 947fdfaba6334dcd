//! `plimsoll explain`

use std::time::Duration;

use clap::Args;

use super::output::{Output, percent, table};
use super::process;
use super::target::Target;
use crate::api::reports::{PodReport, Source};
use crate::engine::history::BUCKET;
use crate::engine::model::{MIB, Resource};
use crate::engine::place::{Explanation, NodeVerdict, Outcome, Verdict};

#[derive(Args)]
pub struct Explain {
    /// The pod's name
    pod: String,
    /// The pod's namespace [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

impl Explain {
    pub fn run(self) -> anyhow::Result<()> {
        let report = process::block_on(async {
            let (server, usual_namespace) = self.target.find().await?;
            let namespace = self.namespace.as_ref().unwrap_or(&usual_namespace);
            let pod = self.pod.strip_prefix("pod/").unwrap_or(&self.pod);
            server
                .get("explain", &[("namespace", namespace), ("pod", pod)])
                .await
        })?;
        self.output.print(&report, describe)
    }
}

fn describe(report: &PodReport) -> String {
    let explanation = &report.explanation;
    let chosen = explanation.nodes.first().map_or("", |node| &node.name);
    let place = report
        .node
        .as_ref()
        .map_or("is not on a node".into(), |node| format!("is on {node}"));
    let choice = match report.source {
        Source::Placement if explanation.is_shortlist => format!(
            "Plimsoll passed {} nodes for the scheduler to score, and expected {chosen}",
            explanation.safe
        ),
        Source::Placement => format!("Plimsoll chose {chosen}"),
        Source::Shadow => {
            format!("Another scheduler placed it. Plimsoll would have chosen {chosen}")
        }
        Source::Preview => format!(
            "There is no record of its placement. By requests, selectors and taints, Plimsoll would now choose {chosen}"
        ),
    };
    let reason = match explanation.outcome {
        Outcome::Safe => format!(
            "{} of {} nodes were safe",
            explanation.safe, explanation.offered
        ),
        Outcome::LeastRisky => format!(
            "none of {} nodes was free of risk, and it adds the least there",
            explanation.offered
        ),
        Outcome::Nominated => "the scheduler had preempted pods there for it".into(),
    };
    let header = [
        "NODE",
        "CPU PEAK",
        "MEMORY PEAK",
        "RISK",
        "ADDED",
        "OVERLOAD IN 1H",
        "REPLICAS HOST/ZONE",
        "SCORE",
        "CRITERIA",
        "VERDICT",
    ];
    let mut lines = vec![
        format!("{}/{} {place}.", report.namespace, report.pod),
        format!("{choice}: {reason}.\n"),
        format!("Workload {}", explanation.workload),
        expectation(explanation, Resource::Cpu),
        expectation(explanation, Resource::Memory),
        String::new(),
        table(&header, explanation.nodes.iter().map(row)),
    ];
    let unlisted = explanation.offered.saturating_sub(explanation.nodes.len());
    if unlisted > 0 {
        lines.push(format!(
            "\n{unlisted} more nodes were riskier or ranked lower."
        ));
    }
    lines.join("\n")
}

fn expectation(explanation: &Explanation, resource: Resource) -> String {
    let amount = |value: f64| match resource {
        Resource::Cpu => format!("{:.0}m", value * 1000.0),
        Resource::Memory => format!("{:.0}Mi", value / MIB),
    };
    let expected = explanation.expected[resource];
    let span = Duration::from_secs_f64(f64::from(expected.history_buckets) * BUCKET);
    let source = match expected.history_buckets {
        0 => "its request and similar workloads".into(),
        _ => format!("{} of history", humantime::format_duration(span)),
    };
    format!(
        "  {}: requests {}; expected mean {} and peak {}, from {source}",
        resource.name(),
        amount(explanation.request[resource]),
        amount(expected.mean),
        amount(expected.peak),
    )
}

fn row(node: &NodeVerdict) -> Vec<String> {
    let criteria = node.criteria.iter().map(|rating| {
        format!(
            "{:?} {:.2}-{:.2}",
            rating.criterion, rating.low, rating.high
        )
        .to_lowercase()
    });
    let verdict = match node.verdict {
        Verdict::Chosen => "chosen",
        Verdict::Shortlisted => "passed too",
        Verdict::NotNominated => "not the nominated node",
        Verdict::Failing => "is failing",
        Verdict::FailsToStartPods => "pods have failed to start there",
        Verdict::Riskier => "adds more overload risk",
        Verdict::Tainted => "has a PreferNoSchedule taint",
        Verdict::MoreReplicas => "is nearer to other replicas",
        Verdict::LessSlack => "would be left with less slack",
        Verdict::LowerScore => "as safe, but scores no higher",
    };
    vec![
        node.name.clone(),
        percent(node.peak.cpu),
        percent(node.peak.memory),
        format!("{:.3}", node.risk),
        format!("{:.4}", node.added_risk),
        node.overload_probability.map_or("-".into(), percent),
        format!("{}/{}", node.replicas_on_host, node.replicas_in_zone),
        format!("{:.3}", node.score),
        criteria.collect::<Vec<_>>().join(", "),
        [verdict.into()]
            .into_iter()
            .chain(super::failures::note(&node.failure))
            .collect::<Vec<String>>()
            .join("; "),
    ]
}
