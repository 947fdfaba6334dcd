//! `--report` and `--plot`, which `simulate` and `compare` share.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish};

use crate::sim::compare::Contest;
use crate::sim::policy::{Choice, PEERS};
use crate::sim::report::Report;

#[derive(Args)]
pub struct ReportFiles {
    /// Run every policy on a few fleet sizes, and write a page with plots and a verdict
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Write the report's plot of overload against node count
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl ReportFiles {
    /// `None` if no file was asked for.
    pub fn write(&self, contest: &Contest, policy: &Choice) -> anyhow::Result<Option<Report>> {
        let renderers: [fn(&Report) -> String; 2] = [Report::html, Report::plot];
        let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
        // A bad path should fail before the long run, not after it.
        let mut files = Vec::new();
        for (path, render) in [&self.report, &self.plot].into_iter().zip(renderers) {
            if let Some(path) = path {
                files.push((
                    File::create(path).with_context(|| cannot_write(path))?,
                    path,
                    render,
                ));
            }
        }
        if files.is_empty() {
            return Ok(None);
        }
        let report = Report::run(contest, policy, &progress(contest));
        for (mut file, path, render) in files {
            file.write_all(render(&report).as_bytes())
                .with_context(|| cannot_write(path))?;
        }
        Ok(Some(report))
    }
}

/// A bar on a terminal, under a line that also reaches a log.
pub fn progress(contest: &Contest) -> ProgressBar {
    if contest.budget > 1 {
        eprintln!(
            "Trying up to {} settings for each of {} peers",
            contest.budget,
            PEERS.len()
        );
    }
    ProgressBar::new(contest.evaluations()).with_finish(ProgressFinish::AndClear)
}
