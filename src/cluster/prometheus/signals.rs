//! The series that an operator has named as signals of failure.

use std::collections::BTreeMap;
use std::time::Duration;

use super::client::Prometheus;
use super::names::Addresses;
use crate::cluster::clock;
use crate::engine::failure::Readings;

/// What was answered, and the first error. A node with several series has their greatest value.
pub async fn read_signals(
    prometheus: &Prometheus,
    queries: &BTreeMap<String, String>,
    interval: Duration,
) -> (Readings, Option<String>) {
    let (settings, time) = (&prometheus.settings, clock::time());
    let ask = |(key, query)| prometheus.in_time(key, query, time, interval);
    let answers = queries.iter().map(|(key, query)| ask((&**key, &**query)));
    let (addresses, answers) = tokio::join!(
        ask(("nodeAddresses", &settings.queries.node_addresses)),
        futures::future::join_all(answers)
    );
    let names = Addresses::new(addresses.as_deref().unwrap_or_default());
    let mut readings = Readings::default();
    for (signal, answer) in queries.keys().zip(&answers) {
        for series in answer.iter().flatten() {
            let node = names.node(series.label(&settings.node_label));
            let values = readings.entry(node.to_owned()).or_default();
            let value = values.entry(signal.clone()).or_insert(f32::NAN);
            *value = series.points().map(|it| it.1 as f32).fold(*value, f32::max);
        }
    }
    let error = answers.into_iter().chain([addresses]).find_map(Result::err);
    (readings, error.map(|it| format!("{it:#}")))
}
