//! Training on the earlier part of a log, and testing on the later.

use anyhow::{Context, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::baselines::Baselines;
use super::calibration::Judged;
use super::cases::{self, Case};
use super::company::Companies;
use super::log::Log;
use super::model::Model;
use super::rule::Rule;
use crate::engine::model::Seconds;

/// The share of the time that is trained on: for an evaluation, and for a model that is to act.
const EVALUATED_AFTER: f64 = 0.6;
const TRIED_AFTER: f64 = 0.7;
/// Fewer failures than this cannot be learned from, and fewer than that prove nothing.
const LEAST_TO_LEARN: usize = 3;
pub const LEAST_TO_PROVE: usize = 10;
/// A model must beat the rule, and guessing, by these factors.
const OVER_RULE: f64 = 1.1;
const OVER_GUESSING: f64 = 3.0;
/// Nearest neighbours take time for each pair of a known and a tested case.
const MOST_KNOWN: usize = 20_000;
const MOST_TESTED: usize = 50_000;
/// The shares of all cases that raise an alarm, and the edges of the bands of probability.
const ALARM_SHARES: [f64; 2] = [0.001, 0.005];
const BANDS: [f64; 6] = [0.0, 0.001, 0.01, 0.1, 0.3, f64::INFINITY];

/// How a model did against the plain rule, on time that it had not seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub failures: usize,
    pub base_rate: f64,
    pub pr_auc: f64,
    pub rule_pr_auc: f64,
}

impl Trial {
    pub fn is_won(&self) -> bool {
        self.pr_auc > (OVER_RULE * self.rule_pr_auc).max(OVER_GUESSING * self.base_rate)
    }
}

impl std::fmt::Display for Trial {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "PR-AUC {:.3} on {} held-out failures, against {:.3} for the warning signs and {:.4} for guessing",
            self.pr_auc, self.failures, self.rule_pr_auc, self.base_rate
        )
    }
}

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub horizon_seconds: Seconds,
    /// The times of the first and last row.
    pub trained_on: [Seconds; 2],
    pub tested_on: [Seconds; 2],
    pub rows: usize,
    pub failures: usize,
    pub base_rate: f64,
    pub models: Vec<Score>,
    /// Of the trees.
    pub calibration: Vec<Band>,
}

#[derive(Debug, Serialize)]
pub struct Score {
    pub name: &'static str,
    pub pr_auc: f64,
    pub alarms: [Alarms; 2],
}

/// What follows if the highest `share` of scores raise an alarm. Equal scores go together.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Alarms {
    pub share: f64,
    pub precision: f64,
    pub recall: f64,
    pub specificity: f64,
    pub accuracy: f64,
}

/// The rows whose probability is at least `from`, and below the next band's.
#[derive(Debug, Serialize)]
pub struct Band {
    pub from: f64,
    pub rows: usize,
    pub predicted: f64,
    pub observed: f64,
}

/// A model from the earlier part of the log, and how it did on the rest.
pub fn train(log: &Log, horizon: Seconds, seed: u64) -> anyhow::Result<(Model, Trial)> {
    let companies = Companies::of(log, horizon);
    let cases = Case::all(log, &companies, horizon);
    let (earlier, later) = split(&cases, horizon, TRIED_AFTER)?;
    require(&earlier, LEAST_TO_PROVE, "the earlier part, for training")?;
    require(&later, LEAST_TO_PROVE, "the later part, for testing")?;
    let model = Model::fit(log, &earlier, horizon, &mut Pcg64Mcg::seed_from_u64(seed))?;
    let trial = Trial {
        failures: cases::failures(&later),
        base_rate: base_rate(&later),
        pr_auc: score("gbdt", &later, &probabilities(&model, log, &later)?).pr_auc,
        rule_pr_auc: by_rule(log, &later, horizon).pr_auc,
    };
    Ok((model, trial))
}

/// With no `model`, it trains the trees and their baselines. `shuffles` deals all labels at random.
pub fn evaluate(
    log: &Log,
    model: Option<Model>,
    horizon: Seconds,
    shuffles: bool,
    seed: u64,
) -> anyhow::Result<Evaluation> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    let horizon = model.as_ref().map_or(horizon, |it| it.horizon_seconds);
    let companies = Companies::of(log, horizon);
    let mut cases = Case::all(log, &companies, horizon);
    if shuffles {
        let mut labels: Vec<_> = cases.iter().map(|it| it.failure).collect();
        labels.shuffle(&mut rng);
        (cases.iter_mut().zip(labels)).for_each(|(case, label)| case.failure = label);
    }
    let mut baselines = Vec::new();
    let model = match model {
        Some(model) => {
            let [first, last] = model.trained_on;
            cases.retain(|it| !(first - horizon..=last + horizon).contains(&it.time()));
            require(&cases, 1, "the time that the model was not trained on")?;
            model
        }
        None => {
            let earlier;
            (earlier, cases) = split(&cases, horizon, EVALUATED_AFTER)?;
            require(&earlier, LEAST_TO_LEARN, "the earlier part, for training")?;
            require(&cases, 1, "the later part, for testing")?;
            let model = Model::fit(log, &earlier, horizon, &mut rng)?;
            let signals = model.find_signals(&log.signals)?;
            let known = cases::thin(&earlier, MOST_KNOWN, &mut rng);
            let fitted = Baselines::fit(&known, &signals, horizon);
            let sample = cases::thin(&cases, MOST_TESTED, &mut rng);
            baselines.push(score("naive-bayes", &cases, &fitted.naive_bayes(&cases)));
            baselines.push(score("knn", &sample, &fitted.nearest_neighbours(&sample)));
            model
        }
    };
    let probabilities = probabilities(&model, log, &cases)?;
    let mut models = vec![score("gbdt", &cases, &probabilities)];
    models.extend(baselines.into_iter().chain([by_rule(log, &cases, horizon)]));
    Ok(Evaluation {
        horizon_seconds: horizon,
        trained_on: model.trained_on,
        tested_on: cases::span(&cases),
        rows: cases.len(),
        failures: cases::failures(&cases),
        base_rate: base_rate(&cases),
        models,
        calibration: bands(&cases, &probabilities),
    })
}

/// A horizon lies between the parts, or the labels of one would tell of the other.
fn split<'a>(
    cases: &[Case<'a>],
    horizon: Seconds,
    share: f64,
) -> anyhow::Result<(Vec<Case<'a>>, Vec<Case<'a>>)> {
    cases.first().context(
        "no row can be learned from: they cover less than one horizon (plain numbers are read as seconds), or every row is of a failure",
    )?;
    let [first, last] = cases::span(cases);
    let end = first + share * (last - first);
    ensure!(
        end + horizon < last,
        "the rows cover {:.1} horizons, and {:.1} are needed to test on a later part",
        (last - first) / horizon + 1.0,
        1.0 / (1.0 - share) + 1.1,
    );
    let part = |holds: &dyn Fn(Seconds) -> bool| {
        let within = cases.iter().filter(|it| holds(it.time()));
        within.copied().collect()
    };
    Ok((part(&|it| it <= end), part(&|it| it > end + horizon)))
}

fn require(cases: &[Case], least: usize, part: &str) -> anyhow::Result<()> {
    let found = cases::failures(cases);
    ensure!(
        found >= least,
        "{part}, has {found} failures and needs at least {least}"
    );
    ensure!(
        cases.iter().any(|it| !it.fails()),
        "{part}, has only rows that a failure follows; it needs sound ones too"
    );
    Ok(())
}

fn base_rate(cases: &[Case]) -> f64 {
    cases.iter().filter(|it| it.fails()).count() as f64 / cases.len() as f64
}

fn probabilities(model: &Model, log: &Log, cases: &[Case]) -> anyhow::Result<Vec<f64>> {
    let signals = model.find_signals(&log.signals)?;
    let judge = |case: &Case| model.probability(&case.features(&signals, model.horizon_seconds));
    Ok(cases.par_iter().map(judge).collect())
}

fn by_rule(log: &Log, cases: &[Case], horizon: Seconds) -> Score {
    let rule = Rule::on(&log.signals);
    let signs = |case: &Case| rule.signs(&case.moment(horizon)).count() as f64;
    let scores: Vec<_> = cases.par_iter().map(signs).collect();
    score("warning-signs", cases, &scores)
}

fn score(name: &'static str, cases: &[Case], scores: &[f64]) -> Score {
    let judged = cases.iter().zip(scores).map(|(case, &it)| case.judged(it));
    Score::of(name, judged.collect())
}

impl Score {
    /// PR-AUC is the average precision: no interpolation, which would flatter.
    pub(super) fn of(name: &'static str, mut cases: Vec<Judged>) -> Self {
        cases.par_sort_unstable_by(|a, b| b.score.total_cmp(&a.score));
        let weigh = |cases: &[Judged]| {
            let add = |(all, failing), it: &Judged| {
                (all + it.weight, failing + f64::from(it.fails) * it.weight)
            };
            cases.iter().fold((0.0, 0.0), add)
        };
        let (all, failing) = weigh(&cases);
        let (mut raised, mut caught, mut pr_auc) = (0.0, 0.0, 0.0);
        let mut alarms = [Alarms::default(); 2];
        for equals in cases.chunk_by(|a, b| a.score == b.score) {
            let (before, (more, hits)) = (raised, weigh(equals));
            (raised, caught) = (raised + more, caught + hits);
            pr_auc += hits / failing * caught / raised;
            for (alarms, share) in alarms.iter_mut().zip(ALARM_SHARES) {
                // Stops short of a tie that would go past the share, unless it is the first.
                if before == 0.0 || raised <= share * all {
                    *alarms = Alarms {
                        share: raised / all,
                        precision: caught / raised,
                        recall: caught / failing,
                        specificity: 1.0 - (raised - caught) / (all - failing),
                        accuracy: 1.0 - (raised - caught + failing - caught) / all,
                    };
                }
            }
        }
        Self {
            name,
            pr_auc,
            alarms,
        }
    }
}

fn bands(cases: &[Case], probabilities: &[f64]) -> Vec<Band> {
    let band = |edges: &[f64]| {
        let pairs = cases.iter().zip(probabilities);
        let within = pairs.filter(|(_, it)| (edges[0]..edges[1]).contains(it));
        let rows = Some(within.clone().count()).filter(|&it| it > 0)?;
        Some(Band {
            from: edges[0],
            rows,
            predicted: within.clone().map(|it| it.1).sum::<f64>() / rows as f64,
            observed: within.filter(|it| it.0.fails()).count() as f64 / rows as f64,
        })
    };
    BANDS.windows(2).filter_map(band).collect()
}
