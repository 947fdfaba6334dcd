//! The dashboard and the alerts, against a real Prometheus that scrapes Plimsoll.

use serde_json::{Value, json};

use crate::harness::chart::documents;
use crate::harness::cluster::{Cluster, flag};
use crate::harness::emulator::pool;
use crate::harness::http::{CLIENT, send, succeeds};
use crate::harness::objects::{Manifest, pod};
use crate::harness::sandbox::free_port;
use crate::harness::scheduler::{STOCK, plimsoll_config};
use crate::harness::serve::ServeOptions;
use crate::harness::tools::tool;
use crate::harness::wait_until;

const DASHBOARD: &str = include_str!("../charts/plimsoll/files/dashboard.json");
const ALERTS: &str = include_str!("../charts/plimsoll/files/alerts.yaml");

/// Every string under that key, at any depth.
fn strings<'a>(document: &'a Value, key: &str) -> Vec<&'a str> {
    let within = |child| strings(child, key);
    match document {
        Value::Array(items) => items.iter().flat_map(within).collect(),
        Value::Object(fields) => {
            let own = fields.get(key).and_then(Value::as_str);
            own.into_iter()
                .chain(fields.values().flat_map(within))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// The metric selectors in an expression, such as `plimsoll_nodes{usage="unknown"}`.
fn selectors(expression: &str) -> impl Iterator<Item = &str> {
    let words = expression.split(|c: char| c.is_whitespace() || "()[".contains(c));
    words.filter(|word| word.starts_with("plimsoll_"))
}

#[test]
fn every_dashboard_query_and_every_series_in_an_alert_has_data() {
    let cluster = Cluster::start();
    let _emulator = cluster.emulate(&[pool("n", 3)], &[]);
    let metrics = format!("127.0.0.1:{}", free_port());
    let plimsoll = cluster.serve(&ServeOptions {
        arguments: vec![format!("--metrics-listen={metrics}")],
        ..ServeOptions::default()
    });
    let _scheduler = cluster.scheduler(plimsoll_config(&plimsoll.url));

    let config = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": [cluster.sandbox.write("alerts.yaml", ALERTS)],
        "scrape_configs": [{"job_name": "plimsoll", "static_configs": [{"targets": [metrics]}]}],
    });
    let config = (cluster.sandbox).write("prometheus.yaml", config.to_string());
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = tool("prometheus");
    command
        .arg(flag("config.file", &config))
        .arg(flag("storage.tsdb.path", &cluster.sandbox.path("tsdb")))
        .args(["--web.listen-address", &address]);
    let mut prometheus = cluster.sandbox.spawn("prometheus", &mut command);
    prometheus.wait_ready(|_| succeeds(CLIENT.get(format!("http://{address}/-/ready"))));
    let values = |query: &str| -> Vec<f64> {
        let request = CLIENT.get(format!("http://{address}/api/v1/query"));
        let result = send(request.query(&[("query", query)])).json()["data"]["result"].take();
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        result.as_array().unwrap().iter().map(value).collect()
    };

    // Rates see only what happens after the first scrape.
    wait_until("a scrape", || values("up") == [1.0]);
    plimsoll.await_polls(2);
    cluster.api.place(&pod("ours").using("1", "1Gi"));
    let theirs = pod("theirs").with("spec.schedulerName", STOCK);
    let binding = json!({"metadata": {"name": "theirs"}, "target": {"name": "n-0"}});
    cluster.api.create(&theirs.using("1", "1Gi"));
    let path = "/api/v1/namespaces/default/pods/theirs/binding";
    cluster.api.post(path, &binding);
    for counter in ["placements", "shadow_placements"] {
        let total = format!("sum(plimsoll_{counter}_total)");
        wait_until(&total, || values(&total) == [1.0]);
    }

    let dashboard = (DASHBOARD.replace("$job", "plimsoll"))
        .replace("$__rate_interval", "10m")
        .replace("$__range", "1h");
    let dashboard = serde_json::from_str(&dashboard).unwrap();
    let alerts = &documents(ALERTS)[0];
    let mut queries = strings(&dashboard, "expr");
    queries.extend(strings(alerts, "expr").into_iter().flat_map(selectors));
    assert!(queries.len() > 40, "{queries:?}");
    for query in queries {
        let values = values(query);
        // A forecast's accuracy is NaN until an hour has passed to score it on.
        let may_be_unknown = query.contains("plimsoll_forecast_") && query.contains("_ratio");
        let has_data =
            !values.is_empty() && values.iter().all(|it| it.is_finite() || may_be_unknown);
        assert!(has_data, "{query} gave {values:?}");
    }
    for alert in strings(alerts, "expr") {
        assert_eq!(
            values(alert),
            [0.0; 0],
            "{alert} holds in a healthy cluster"
        );
    }
}

/// `make test-chart` has promtool run those tests.
#[test]
fn every_alert_has_a_test_that_fires_it() {
    let tests = &documents(include_str!("alerts.test.yaml"))[0]["tests"];
    let checks = tests.as_array().unwrap().iter();
    let checks = checks.flat_map(|test| test["alert_rule_test"].as_array().unwrap());
    let firing = checks.filter(|check| check["exp_alerts"][0].is_object());
    let fired: Vec<_> = firing.flat_map(|c| strings(c, "alertname")).collect();
    assert_eq!(fired, strings(&documents(ALERTS)[0], "alert"));
}
