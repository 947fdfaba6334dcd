//! `plimsoll record`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::{ProgressBar, ProgressFinish};
use tempfile::NamedTempFile;

use super::output::Output;
use super::process;
use crate::api::config::Config;
use crate::api::yaml;
use crate::cluster::prometheus::{self, Prometheus, Recorded};
use crate::engine::duration;
use crate::engine::model::Seconds;

/// As many as a trace may have.
const MOST_STEPS: f64 = 2e6;

#[derive(Args)]
pub struct Record {
    /// The server, with any path prefix [default: prometheus.url in the configuration]
    #[arg(long, value_name = "URL", required_unless_present = "config")]
    prometheus: Option<String>,
    /// A configuration file, for its `prometheus` section: credentials and queries
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How far back to read
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = duration::seconds)]
    last: Seconds,
    /// The time between a pod's rows
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::seconds)]
    step: Seconds,
    /// The trace to write; a name that ends in .gz is compressed
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Record {
    pub fn run(self) -> anyhow::Result<()> {
        ensure!(
            self.step >= 1.0 && self.step.fract() == 0.0,
            "--step must be whole seconds, and at least 1s"
        );
        ensure!(
            (1.0..MOST_STEPS).contains(&(self.last / self.step)),
            "--last must be at least one --step, and under {MOST_STEPS} of them"
        );
        let config: Option<Config> = self.config.as_deref().map(yaml::read).transpose()?;
        let server = Prometheus::new(
            self.prometheus.as_deref(),
            &config.unwrap_or_default().prometheus,
        )?;
        let server = server.context("name the server with --prometheus or prometheus.url")?;

        // The file appears only once it is whole.
        let cannot_write = || format!("cannot write {}", self.out.display());
        let mut draft = NamedTempFile::new_in(self.out.parent().unwrap_or(Path::new(".")))
            .with_context(cannot_write)?;
        let recorded = if self
            .out
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("gz"))
        {
            let mut compressed = GzEncoder::new(&mut draft, Compression::fast());
            let recorded = self.write(&server, &mut compressed)?;
            compressed.finish().with_context(cannot_write)?;
            recorded
        } else {
            self.write(&server, &mut draft)?
        };
        draft.persist(&self.out).with_context(cannot_write)?;
        self.output.print(&recorded, describe)
    }

    fn write(&self, server: &Prometheus, file: impl Write) -> anyhow::Result<Recorded> {
        let progress = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        process::block_on(async {
            tokio::select! {
                recorded = prometheus::record(server, (self.last, self.step), file, &progress) => recorded,
                () = process::stop_signal()? => bail!("interrupted; nothing was written"),
            }
        })
    }
}

fn describe(recorded: &Recorded) -> String {
    let span = humantime::format_duration(Duration::from_secs_f64(recorded.seconds));
    let mut lines = vec![format!(
        "Wrote {} rows: {} pods over {span}.",
        recorded.rows, recorded.pods
    )];
    for (count, lack) in [
        (
            recorded.pods_without_owner,
            "no known owner, so each stands as a workload",
        ),
        (recorded.pods_without_requests, "no known requests"),
    ] {
        lines.extend((count > 0).then(|| format!("{count} pods have {lack}.")));
    }
    if recorded.pods_without_owner == recorded.pods {
        lines.push(
            "Owners and requests come from kube-state-metrics; does this Prometheus scrape it?"
                .into(),
        );
    }
    lines.join("\n")
}
