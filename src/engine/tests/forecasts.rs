//! Forecasts and backfills, as the engine uses them.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::engine::forecast::{Effort, FleetForecaster, Model};
use crate::engine::history::{BUCKET, DAY, Series, WEEK};
use crate::engine::model::{PerResource, Resource};

impl Story {
    fn past_of(&self, node: usize) -> Vec<f32> {
        let usage = self.engine.node_usage(node, self.now).unwrap().usage;
        usage.load.cpu.iter().map(|it| it.round()).collect()
    }
}

/// `bursty` fills up for ten minutes of each hour, and is calm at the end; `steady` is half full.
fn hours_of_bursts(places_by_forecast: bool, model: Model) -> Story {
    let mut story = Story::with(
        Settings {
            places_by_forecast,
            ..Settings::default()
        },
        &["bursty", "steady"],
    );
    story.load("bursty", 1.0, 1.0);
    story.load("steady", 1.0, 4.0);
    let mut forecaster = FleetForecaster::default();
    for bucket in 0..60 {
        story.uses("bursty", cores(if bucket % 12 < 2 { 8.5 } else { 1.0 }));
        story.pass(5);
        forecaster.keep_up(&mut story.engine, model, Effort::default(), story.now);
    }
    story.engine.refresh(story.now);
    story
}

#[test]
fn a_calm_node_that_bursts_each_hour_is_expected_to_overload() {
    // A pinned network that is not trained yet gives way to the champion.
    for pinned in [Model::Champion, Model::CnnLstm] {
        let story = hours_of_bursts(false, pinned);
        let [bursty, steady] = ["bursty", "steady"].map(|it| story.status(it).forecast.unwrap());
        assert_eq!(
            [bursty.class.name(), steady.class.name()],
            ["overloaded", "normal"]
        );
        assert_eq!(bursty.load.cpu.model, Model::Champion);
        assert!(bursty.overload_probability() > 0.8, "{bursty:?}");
        assert!(steady.overload_probability() < 0.1, "{steady:?}");
    }
}

#[test]
fn forecasts_count_in_the_risk_only_if_placement_goes_by_them() {
    let risk = |is_on, model| hours_of_bursts(is_on, model).status("bursty").risk();
    assert!(risk(true, Model::RecentMax) > risk(false, Model::RecentMax) + 0.1);
    assert_eq!(risk(false, Model::RecentMax), risk(false, Model::LastValue));
}

#[test]
fn a_node_without_fresh_usage_loses_its_forecast() {
    let mut story = hours_of_bursts(false, Model::RecentMax);
    story.pass_stamped(15, |node, now| (node == "steady").then_some(now));
    assert!(story.engine.node_usage(0, story.now).is_none());
    assert!(story.engine.node_usage(1, story.now).is_some());
}

#[test]
fn a_backfill_goes_before_what_was_measured_and_changes_none_of_it() {
    for reach in [3, 100, 2 * WEEK] {
        let mut story = Story::new(&["a"]);
        story.load("a", 1.0, 5.0);
        story.pass(10);
        let now = (story.now / BUCKET) as i64;
        let calendar = (story.engine).reach_back((now - reach as i64) as f64 * BUCKET, story.now);
        let mut series = PerResource::<Series>::default();
        for bucket in (now - reach as i64..now).filter_map(|it| calendar.bucket_at(it)) {
            series.cpu.record(Resource::Cpu, bucket, 2.0, true);
        }
        story.engine.absorb(&Workload::new("test", "a"), series);
        story.engine.resum(0, story.now);
        let mut expected = vec![2.0; reach.min(WEEK - 1) - 2];
        expected.extend([5.0; 2]);
        assert_eq!(story.past_of(0), expected);

        // Also once the ring has wrapped.
        story.uses("a", cores(7.0));
        story.pass(15);
        let past = story.past_of(0);
        assert_eq!(past[past.len() - 6..], [2.0, 5.0, 5.0, 7.0, 7.0, 7.0]);
    }
}

#[test]
fn a_young_workload_does_not_show_the_models_their_own_answers() {
    let mut story = Story::new(&["a", "empty"]);
    let since = story.now - 3.0 * DAY as f64 * BUCKET;
    story.engine.reach_back(since, story.now);
    story.load("a", 1.0, 3.0);
    let (mut forecaster, mut rng) = (FleetForecaster::default(), Pcg64Mcg::seed_from_u64(1));
    for _ in 0..70 {
        story.uses("a", cores(rng.random_range(1.0..6.0)));
        story.pass(5);
        let (engine, now) = (&mut story.engine, story.now);
        forecaster.keep_up(engine, Model::RecentMax, Effort::default(), now);
    }
    // History has lent today's buckets to yesterday, where they would be a perfect forecast.
    story.engine.resum(0, story.now);
    let past = story.past_of(0);
    assert_eq!(past[past.len() - 30..], past[past.len() - DAY - 30..][..30]);
    let models = forecaster.standing(Resource::Cpu, Model::Champion).models;
    let error = |model: Model| models[model as usize].error.unwrap();
    assert_eq!(error(Model::Yesterday), error(Model::RecentMax));
    assert!(story.engine.measured_usage(1, story.now).is_none());
}

#[test]
fn a_gap_in_what_is_scored_holds_the_value_before_it() {
    let mut story = Story::new(&["a"]);
    story.load("a", 1.0, 2.0);
    story.pass(15);
    story.pass_stamped(20, |_, _| None);
    story.uses("a", cores(6.0));
    story.pass(15);
    let usage = story.engine.measured_usage(0, story.now).unwrap();
    let mut cores: Vec<_> = usage.load.cpu.iter().map(|it| it.round()).collect();
    assert_eq!(cores[..7], [2.0; 7]);
    cores.dedup();
    assert_eq!(cores.last(), Some(&6.0));
}
