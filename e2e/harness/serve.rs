//! `plimsoll serve`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::api::name_of;
use super::cluster::{Cluster, flag};
use super::http::{CLIENT, Reply, send, succeeds};
use super::objects::Manifest;
use super::sandbox::{Process, Sandbox, free_port};
use super::tools::{isolated, plimsoll};
use super::wait_until;

#[derive(Clone)]
pub struct ServeOptions {
    pub port: u16,
    /// The contents of the configuration file.
    pub config: Value,
    pub state_dir: Option<PathBuf>,
    pub usage_interval: Duration,
    pub time_scale: f64,
    pub arguments: Vec<String>,
    /// In place of that of the chart's account.
    pub kubeconfig: Option<PathBuf>,
    /// A line of bash that ends by running the command, which is `"$@"`.
    pub wrapper: Option<String>,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            port: free_port(),
            config: json!({}),
            state_dir: None,
            usage_interval: Duration::from_millis(300),
            time_scale: 1.0,
            arguments: Vec::new(),
            kubeconfig: None,
            wrapper: None,
        }
    }
}

pub struct Plimsoll {
    pub url: String,
    pub process: Process,
}

impl Cluster {
    /// Starts `plimsoll serve` and waits until it is ready.
    pub fn serve(&self, options: &ServeOptions) -> Plimsoll {
        let mut plimsoll = self.spawn_serve(options);
        plimsoll.await_ready();
        plimsoll
    }

    pub fn spawn_serve(&self, options: &ServeOptions) -> Plimsoll {
        let kubeconfig = options.kubeconfig.as_ref();
        let kubeconfig = kubeconfig.unwrap_or(&self.accounts().plimsoll);
        Plimsoll::spawn(&self.sandbox, kubeconfig, options)
    }
}

impl Plimsoll {
    pub fn spawn(sandbox: &Sandbox, kubeconfig: &Path, options: &ServeOptions) -> Self {
        let address = format!("127.0.0.1:{}", options.port);
        let config = sandbox.write("plimsoll.yaml", options.config.to_string());
        let mut command = plimsoll();
        if let Some(line) = &options.wrapper {
            let inner = std::mem::replace(&mut command, isolated(Path::new("bash")));
            command.args(["-c", line, "bash"]).arg(inner.get_program());
        }
        command
            .args(["serve", "--listen", &address])
            .args([flag("kubeconfig", kubeconfig), flag("config", &config)])
            .args(options.state_dir.iter().map(|dir| flag("state-dir", dir)))
            .arg(format!("--time-scale={}", options.time_scale))
            .args(&options.arguments)
            .arg("--usage-interval")
            .arg(format!("{}ms", options.usage_interval.as_millis()));
        Self {
            url: format!("http://{address}"),
            process: sandbox.spawn("plimsoll-serve", &mut command),
        }
    }

    pub fn await_ready(&mut self) {
        let readyz = format!("{}/readyz", self.url);
        self.process.wait_ready(|_| succeeds(CLIENT.get(&readyz)));
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        send(CLIENT.get(format!("{}{path}", self.url)))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        let request = CLIENT.post(format!("{}{path}", self.url));
        send(
            request
                .header("content-type", "application/json")
                .body(body),
        )
    }

    /// The nodes that pass the filter.
    #[track_caller]
    pub fn filter(&self, pod: &Value, offered: &[&str]) -> Vec<String> {
        let pod = pod.clone().with("metadata.uid", name_of(pod));
        let request = json!({"Pod": pod, "NodeNames": offered});
        let mut answer = self.post("/filter", request.to_string()).json();
        serde_json::from_value(answer["NodeNames"].take()).unwrap()
    }

    /// What `plimsoll ARGS` prints when pointed at this server.
    #[track_caller]
    pub fn command(&self, args: &[&str]) -> String {
        let output = plimsoll().args(args).args(["--url", &self.url]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn metric(&self, name: &str, label_values: &[&str]) -> f64 {
        metric_at(&self.url, name, label_values)
    }

    /// Waits for a counter to grow by `count`.
    #[track_caller]
    pub fn await_more(&self, count: u32, name: &str, label_values: &[&str]) {
        let target = self.metric(name, label_values) + f64::from(count);
        wait_until(&format!("{count} more {name} {label_values:?}"), || {
            self.metric(name, label_values) >= target
        });
    }

    /// Waits for that many more successful polls of the metrics API.
    #[track_caller]
    pub fn await_polls(&self, count: u32) {
        self.await_more(count, "usage_polls_total", &["ok"]);
    }
}

/// The sum of the series that are named `plimsoll_<name>` and have all these label values.
#[track_caller]
pub fn metric_at(url: &str, name: &str, label_values: &[&str]) -> f64 {
    let page = send(CLIENT.get(format!("{url}/metrics"))).body;
    let values = page.lines().filter_map(|line| {
        let (series, value) = line.strip_prefix("plimsoll_")?.rsplit_once(' ')?;
        let (found, labels) = series.split_once('{').unwrap_or((series, ""));
        let has = |value| labels.contains(&format!("=\"{value}\""));
        (found == name && label_values.iter().all(has)).then(|| value.parse::<f64>().unwrap())
    });
    values
        .reduce(|sum, value| sum + value)
        .unwrap_or_else(|| panic!("no metric plimsoll_{name} {label_values:?}"))
}
