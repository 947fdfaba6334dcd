//! Tells operators of moves: events, logs, metrics and `status`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder};

use crate::cluster::Live;
use crate::cluster::eviction::timely;
use crate::engine::moves::{Move, Phase, Round, Stuck};

/// The API server refuses an event with a note over 1 kB.
const LONGEST_NOTE: usize = 1000;

pub struct Publisher {
    live: Arc<Live>,
    events: Recorder,
}

impl Publisher {
    pub fn new(client: Client, live: Arc<Live>) -> Self {
        let events = Recorder::new(client, "plimsoll".into());
        Self { live, events }
    }

    pub async fn change(&self, entry: &Move) {
        let Move {
            pod,
            source,
            destination,
            phase,
            reason,
            note,
            ..
        } = entry;
        let namespace = &entry.workload.namespace;
        tracing::info!(
            namespace,
            pod,
            source,
            destination,
            ?reason,
            ?phase,
            note,
            "move"
        );
        if !phase.is_open() {
            let labels = [reason.name(), phase.name()];
            self.live
                .metrics
                .moves
                .ended
                .with_label_values(&labels)
                .inc();
        }
        let (kind, event) = match phase {
            Phase::Shadow => (EventType::Normal, "WouldMove"),
            Phase::Evicted if entry.replacement.is_none() => (EventType::Normal, "Moving"),
            Phase::Succeeded => (EventType::Normal, "Moved"),
            Phase::Planned if entry.refusals == 1 => (EventType::Warning, "MoveRefused"),
            Phase::Returned | Phase::Failed => (EventType::Warning, "MoveFailed"),
            _ => return,
        };
        let note = format!(
            "{reason:?}: from {source} to {destination}, saving {:.2} of overload risk and adding {:.2}; {note}",
            entry.risk_saved, entry.risk_added
        );
        self.event([namespace, pod, &entry.uid], kind, event, note)
            .await;
    }

    pub async fn round(&self, round: Round) {
        let (metrics, savings) = (&self.live.metrics.moves, round.savings);
        metrics.hot_nodes.set(round.hot_nodes.len() as f64);
        metrics.emptied_nodes.set(round.emptied_nodes as f64);
        metrics.node_hours_saved.inc_by(savings.node_hours);
        metrics.kwh_saved.inc_by(savings.energy_kwh);
        let mut news = round.stuck.clone();
        {
            let mut report = self.live.moves.lock();
            report.emptied_nodes = round.emptied_nodes;
            report.savings.node_hours += savings.node_hours;
            report.savings.energy_kwh += savings.energy_kwh;
            news.retain(|it| !report.stuck.contains(it));
            let stands = |old: &Stuck| {
                (round.hot_nodes.iter().chain(&round.failing_nodes)).any(|it| *it == old.node)
                    && news.iter().all(|it| it.node != old.node)
            };
            report.stuck.retain(stands);
            report.stuck.extend(news.clone());
        }
        for stuck in news {
            let pod = [&stuck.namespace, &stuck.pod, &stuck.uid];
            tracing::info!("{stuck}");
            self.event(pod, EventType::Warning, "NotMoved", stuck.to_string())
                .await;
        }
    }

    async fn event(&self, pod: [&String; 3], type_: EventType, reason: &str, mut note: String) {
        let [namespace, name, uid] = pod.map(|it| Some(it.clone()));
        let regarding = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace,
            name,
            uid,
            ..ObjectReference::default()
        };
        note.truncate(note.floor_char_boundary(LONGEST_NOTE));
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(note),
            action: "Move".into(),
            secondary: None,
        };
        if let Err(error) = timely(self.events.publish(&event, &regarding)).await {
            tracing::warn!(error = format!("{error:#}"), "cannot write an event");
        }
    }
}
