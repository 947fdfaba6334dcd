//! Prometheus as the source of usage, and the forecasts that its history makes possible.

use std::fs;
use std::process::Output;

use k8s_openapi::jiff::Timestamp;
use plimsoll::cluster::snapshot;
use plimsoll::engine::history::WEEK;
use plimsoll::engine::model::{GIB, Resource, Workload};
use plimsoll::engine::{Engine, Settings};
use serde_json::{Value, json};

use crate::harness::cluster::flag;
use crate::harness::http::{CLIENT, RUNTIME};
use crate::harness::objects::{Manifest, pod};
use crate::harness::prometheus::{Fault, Prometheus, Samples, scrapes};
use crate::harness::sandbox::Sandbox;
use crate::harness::serve::{Plimsoll, ServeOptions};
use crate::harness::tools::plimsoll;
use crate::harness::wait_until;
use crate::stage::Stage;

const HOUR: i64 = 3600;

fn unix_now() -> i64 {
    Timestamp::now().as_second()
}

/// With the labels of kube-prometheus, the pod's total and its pause container.
fn add_pod(
    samples: &mut Samples,
    name: &str,
    times: &[i64],
    cpu: impl Fn(i64) -> f64,
    memory: impl Fn(i64) -> f64,
) {
    for container in ["app", "POD", ""] {
        let labels =
            format!(r#"{{namespace="default",pod="{name}",node="n-0",container="{container}"}}"#);
        samples.counter(
            &format!("container_cpu_usage_seconds_total{labels}"),
            times,
            &cpu,
        );
        samples.gauge(
            &format!("container_memory_working_set_bytes{labels}"),
            times,
            &memory,
        );
    }
}

fn add_node(samples: &mut Samples, instance: &str, times: &[i64], cpu: impl Fn(i64) -> f64) {
    let series = |name, more| format!(r#"node_{name}{{instance="{instance}"{more}}}"#);
    samples.counter(
        &series("cpu_seconds_total", r#",cpu="0",mode="user""#),
        times,
        &cpu,
    );
    samples.counter(
        &series("cpu_seconds_total", r#",cpu="0",mode="idle""#),
        times,
        |it| 8.0 - cpu(it),
    );
    samples.gauge(&series("memory_MemTotal_bytes", ""), times, |_| 32.0 * GIB);
    samples.gauge(&series("memory_MemAvailable_bytes", ""), times, |_| {
        28.0 * GIB
    });
    for name in [
        "network_receive_bytes_total",
        "network_transmit_bytes_total",
    ] {
        samples.counter(&series(name, r#",device="eth0""#), times, |it| {
            1e6 * cpu(it)
        });
    }
}

/// Three cores in the first third of each hour.
fn web_cpu(time: i64) -> f64 {
    if time % HOUR < HOUR / 3 { 3.0 } else { 1.0 }
}

/// The twenty hours before `now`, and half an hour more. `web` was rolled out ten hours ago,
/// `db-0` has a gap and a spell of NaN, and `backup` ran once.
fn twenty_hours(now: i64) -> Samples {
    let (mut samples, hour) = (Samples::default(), now - now % HOUR);
    let during = |from: i64, to: i64| scrapes(hour + from * HOUR..hour + to * HOUR, 30);
    let all = scrapes(hour - 20 * HOUR..now + HOUR / 2, 30);
    let (old, new) = all.split_at(all.partition_point(|&it| it < hour - 10 * HOUR - HOUR / 3));
    let with_gap: Vec<_> = all
        .iter()
        .copied()
        .filter(|it| !during(-5, -4).contains(it))
        .collect();
    let db_memory = |time| {
        if (hour - time) / HOUR == 7 {
            f64::NAN
        } else {
            2.0 * GIB
        }
    };
    add_pod(&mut samples, "web-old-1", old, web_cpu, |_| GIB);
    add_pod(&mut samples, "web-new-1", new, web_cpu, |_| GIB);
    add_pod(&mut samples, "db-0", &with_gap, |_| 0.5, db_memory);
    add_pod(
        &mut samples,
        "backup-29981520-x",
        &during(-3, -2),
        |_| 2.0,
        |_| GIB,
    );
    for (name, kind, owner, times) in [
        ("web-old-1", "ReplicaSet", "web-old", old),
        ("web-new-1", "ReplicaSet", "web-new", new),
        ("db-0", "StatefulSet", "db", &all),
        (
            "backup-29981520-x",
            "Job",
            "backup-29981520",
            &during(-3, -2),
        ),
    ] {
        let pod = format!(r#"namespace="default",pod="{name}""#);
        for (series, value) in [
            (
                format!(
                    r#"pod_owner{{{pod},owner_kind="{kind}",owner_name="{owner}",owner_is_controller="true"}}"#
                ),
                1.0,
            ),
            (
                format!(
                    r#"replicaset_owner{{namespace="default",replicaset="{owner}",owner_kind="Deployment"}}"#
                ),
                1.0,
            ),
            (
                format!(
                    r#"pod_container_resource_requests{{{pod},container="app",resource="cpu"}}"#
                ),
                0.25,
            ),
            (
                format!(
                    r#"pod_container_resource_requests{{{pod},container="app",resource="memory"}}"#
                ),
                GIB,
            ),
        ] {
            samples.gauge(&format!("kube_{series}"), times, |_| value);
        }
    }
    for direction in ["receive", "transmit"] {
        let labels = r#"{namespace="default",pod="db-0",node="n-0",interface="eth0"}"#;
        samples.counter(
            &format!("container_network_{direction}_bytes_total{labels}"),
            &all,
            |_| 500.0,
        );
    }
    add_node(&mut samples, "n-0", &all, |it| web_cpu(it) + 0.5);
    add_node(&mut samples, "10.1.0.2:9100", &all, |_| 0.25);
    samples.gauge(
        r#"kube_node_info{node="n-1",internal_ip="10.1.0.2"}"#,
        &all,
        |_| 1.0,
    );
    samples
}

fn owned(name: &str, kind: &str, owner: &str) -> Value {
    let reference = json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": "1", "controller": true});
    let labels = json!({"pod-template-hash": "new"});
    pod(name)
        .with("metadata.ownerReferences", json!([reference]))
        .with("metadata.labels", labels)
        .on("n-0")
}

/// A workload's closed buckets, each with its number on the clock; NaN where it is unknown.
fn history(
    server: &Plimsoll,
    owner: &str,
    member: Option<&str>,
    resource: Resource,
) -> Vec<(i64, f64)> {
    let bytes = RUNTIME.block_on(async {
        CLIENT
            .get(format!("{}/history", server.url))
            .send()
            .await?
            .bytes()
            .await
    });
    let saved = snapshot::decode(&bytes.unwrap()).unwrap();
    let engine = Engine::resume(Settings::default(), saved.calendar, saved.workloads);
    let workload = Workload {
        member: member.map(String::from),
        ..Workload::new("default", owner)
    };
    let (id, mut slots) = (
        engine.workloads().find(&workload).expect(owner),
        [0.0; WEEK],
    );
    engine
        .workloads()
        .series(id, resource)
        .add_to(&mut slots, 0, f64::NAN);
    let buckets = engine.closed_buckets().zip(slots);
    buckets
        .map(|(bucket, value)| (bucket as i64, value.into()))
        .collect()
}

fn await_count(server: &Plimsoll, name: &str, outcome: &str) {
    wait_until(&format!("{name} {outcome}"), || {
        server.metric(name, &[outcome]) > 0.0
    });
}

#[test]
fn serve_starts_with_the_past_survives_faults_and_forecasts() {
    let mut stage = Stage::new(2);
    stage.run(&[
        owned("web-new-1", "ReplicaSet", "web-new"),
        owned("db-0", "StatefulSet", "db"),
    ]);
    let sandbox = &stage.cluster.sandbox;
    let prometheus = Prometheus::start(sandbox, twenty_hours(unix_now()), &[]);
    let ((gate, url), token, state) = (
        prometheus.gate("first"),
        sandbox.write("token", "first\n"),
        sandbox.path("state"),
    );
    let options = ServeOptions {
        config: json!({
            "prometheus": {"url": url, "bearerTokenFile": token, "headers": {"X-Scope-OrgID": "team"}},
            "forecasts": {"trainingCpu": 1},
        }),
        state_dir: Some(state.clone()),
        ..ServeOptions::default()
    };
    // The backfill outlasts an outage at start.
    gate.lock().fault = Some(Fault::Down);
    stage.plimsoll = stage.cluster.serve(&options);
    let server = &stage.plimsoll;
    await_count(server, "backfills_total", "failed");
    gate.lock().fault = Some(Fault::Partial);
    wait_until("the backfill to refuse a partial answer", || {
        let refuses =
            |it: &str| it.contains("cannot read the past") && it.contains("partial answer");
        server.process.log().lines().any(refuses)
    });
    gate.lock().fault = None;
    await_count(server, "backfills_total", "ok");
    stage.settle();
    assert_eq!(stage.used("memory"), [Some(4.0 * GIB); 2]);
    assert!((stage.used("cpu")[1].unwrap() - 0.25).abs() < 1e-6);

    let web = history(server, "Deployment/web", None, Resource::Cpu);
    assert!(web.len() >= 240);
    // A rate lags, which blurs the first bucket after each change.
    for (bucket, cores) in web.iter().filter(|it| ![0, 4].contains(&(it.0 % 12))) {
        assert!(
            (cores - web_cpu(bucket * 300)).abs() < 0.02,
            "{bucket} {web:?}"
        );
    }
    let backup = history(server, "CronJob/backup", None, Resource::Cpu);
    assert!(
        (12..=13).contains(&backup.iter().filter(|it| it.1 > 0.0).count()),
        "{backup:?}"
    );

    let has_logged = |text| wait_until(text, || server.process.log().contains(text));
    gate.lock().token = "second".into();
    has_logged("is the token expired");
    fs::write(&token, "second").unwrap();
    stage.settle();
    for fault in [Fault::Partial, Fault::Down] {
        gate.lock().fault = Some(fault);
        wait_until("usage to go stale", || stage.used("cpu") == [None, None]);
        gate.lock().fault = None;
        stage.settle();
    }
    has_logged("partial answer: a store is unreachable");
    has_logged("502 Bad Gateway; check that it is up");
    assert!(!server.process.log().contains("second"));
    // The gap and the NaNs are unknown, and nothing reads as low usage.
    for (resource, amount, unknown) in [
        (Resource::Cpu, 0.5, 11..=12),
        (Resource::Memory, 2.0 * GIB, 22..=24),
    ] {
        let db = history(server, "StatefulSet/db", Some("db-0"), resource);
        assert!(
            unknown.contains(&db.iter().filter(|it| it.1.is_nan()).count()),
            "{db:?}"
        );
        assert!(
            db.iter().all(|it| it.1.is_nan() || it.1 == amount),
            "{db:?}"
        );
    }

    let error = |server: &Plimsoll, model| server.metric("forecast_error_ratio", &["cpu", model]);
    wait_until("the champion to halve the last value's error", || {
        error(server, "cnn-lstm") > 0.0
            && error(server, "champion") < 0.5 * error(server, "last-value")
    });
    wait_until("forecasts", || server.metric("forecast_nodes", &[]) == 2.0);
    let forecast = &stage.statuses()[0]["forecast"];
    assert!(
        (3.2..4.0).contains(&forecast["cpu"]["peak"].as_f64().unwrap()),
        "{forecast}"
    );
    assert!(
        server
            .command(&["status"])
            .contains("Forecast of cpu: champion is off by")
    );

    // With training off, only the saved models can make the pinned network speak.
    assert!(stage.plimsoll.process.terminate().success());
    let config = options
        .config
        .clone()
        .with("forecasts", json!({"trainingCpu": 0, "model": "cnn-lstm"}));
    stage.plimsoll = stage.cluster.serve(&ServeOptions { config, ..options });
    wait_until("the pinned model to be used", || {
        stage.statuses()[0]["forecast"]["cpu"]["model"] == "cnn-lstm"
    });
}

#[test]
fn a_backfill_gives_the_history_that_polling_gave() {
    let mut stage = Stage::new(1);
    stage.run(&[owned("web-new-1", "ReplicaSet", "web-new")]);
    // Buckets last two seconds, and usage climbs by 5% in each.
    let (mut samples, times) = (
        Samples::default(),
        scrapes(unix_now() - 60..unix_now() + 600, 1),
    );
    let level = |time: i64| 1.05f64.powi((time / 2 % 30) as i32);
    add_pod(&mut samples, "web-new-1", &times, level, |it| {
        level(it) * GIB
    });
    add_node(&mut samples, "n-0", &times, level);
    let prometheus = Prometheus::start(&stage.cluster.sandbox, samples, &[]);
    let serve = |backfill| {
        stage.cluster.serve(&ServeOptions {
            config: json!({"prometheus": {"backfill": backfill}}),
            arguments: vec![format!("--prometheus={}", prometheus.url)],
            time_scale: 150.0,
            ..ServeOptions::default()
        })
    };
    let histories =
        |server: &Plimsoll| Resource::ALL.map(|it| history(server, "Deployment/web", None, it));
    stage.plimsoll.process.kill();
    let polling = serve("0s");
    wait_until("ten buckets", || {
        polling.metric("history_span_seconds", &[]) > 10.0 * 300.0
    });
    let polled = histories(&polling);
    let filling = serve("5m");
    await_count(&filling, "backfills_total", "ok");

    // A busy machine may miss or delay some polls. A shift by one bucket would spoil them all.
    for (polled, filled) in polled.iter().zip(histories(&filling)) {
        let agrees = |(bucket, value): &&(i64, f64)| {
            filled
                .iter()
                .any(|it| it.0 == *bucket && (it.1 / value - 1.0).abs() < 0.025)
        };
        assert!(
            3 * polled.iter().filter(agrees).count() >= 2 * polled.len(),
            "{polled:?} {filled:?}"
        );
    }
}

#[track_caller]
fn report(output: Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_recording_can_be_compared_and_forecast() {
    let sandbox = Sandbox::new();
    // So low a limit refuses a day's query, and passes shorter ones.
    let mut prometheus = Prometheus::start(
        &sandbox,
        twenty_hours(unix_now()),
        &["--query.max-samples=8000"],
    );
    let (url, trace) = (prometheus.url.clone(), sandbox.path("trace.csv"));
    let record = |url: &str, arguments: &[&str]| {
        let mut command = plimsoll();
        command.args([
            "record",
            "-o",
            "json",
            "--prometheus",
            url,
            &flag("out", &trace),
        ]);
        command.args(arguments).output().unwrap()
    };
    // Over Prometheus' limit of 11,000 points a series.
    let fine = report(record(&url, &["--last=16h", "--step=5s"]));
    assert_eq!(fine["seconds"], 16.0 * 3600.0);

    let recorded = report(record(&url, &["--last=2d"]));
    assert_eq!([&recorded["pods"], &recorded["pods_without_owner"]], [4, 0]);
    let text = fs::read_to_string(&trace).unwrap();
    for row in [
        "default/db-0,default/StatefulSet/db/db-0,0.500000,2147483648,0.250000,1073741824,1000,\n",
        "default/web-old-1,default/Deployment/web,3.000000,1073741824,0.250000,1073741824,,\n",
    ] {
        assert!(text.contains(row), "{row}");
    }
    let run = |arguments: &[&str]| {
        let mut command = plimsoll();
        report(
            command
                .args(arguments)
                .args(["-o", "json", &flag("trace", &trace)])
                .output()
                .unwrap(),
        )
    };
    assert_eq!(run(&["compare", "--nodes=2"])["nodes"], 2);
    let models = &run(&["forecast", "--evaluations=2"])["models"];
    let error = |index: usize| models[index]["hour_peak_mae"].as_f64().unwrap();
    assert_eq!(
        [&models[0]["name"], &models[7]["name"]],
        ["last-value", "champion"]
    );
    assert!(error(7) < 0.5 * error(0), "{models}");

    let (gate, guarded) = prometheus.gate("unknown");
    let settings = json!({"bearerTokenFile": sandbox.write("token", "known"), "headers": {"X-Scope-OrgID": "team"}});
    let config = flag(
        "config",
        &sandbox.write("config.json", json!({"prometheus": settings}).to_string()),
    );
    let fails_with = |url: &str, cause: &str| {
        let output = record(url, &[&config]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && errors.contains(cause),
            "{errors}"
        );
        assert_eq!(fs::read_to_string(&trace).unwrap(), text);
    };
    fails_with(&guarded, "refused the credentials");
    gate.lock().token = "known".into();
    gate.lock().fault = Some(Fault::Partial);
    fails_with(&guarded, "partial answer: a store is unreachable");
    fails_with(&format!("{url}/wrong"), "the URL's path");
    fails_with("prometheus:9090", "must look like http://");
    prometheus.process.kill();
    fails_with(&url, "cannot reach Prometheus");
}
