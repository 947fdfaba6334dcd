use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::calibration::Judged;
use super::cases::Case;
use super::company::{Companies, NO_COMPANY};
use super::features::Moment;
use super::*;

const DAY: f64 = 86_400.0;
const WEEK: f64 = 7.0 * DAY;

/// A third of 300 machines fail once. With `warns`, their `wear` climbs for the week before.
fn fleet(warns: bool, seed: u64) -> Log {
    let (mut log, mut rng) = (Log::default(), Pcg64Mcg::seed_from_u64(seed));
    let signals = ["wear", "noise_errors"].map(|it| log.signal(it));
    for number in 0..300 {
        let machine = log.machines.entry(format!("m{number}")).or_default();
        let end = if number % 3 == 0 {
            rng.random_range(10..100)
        } else {
            100
        };
        let mut values = [0.0; 2];
        for day in 0..end {
            let is_doomed = warns && end < 100 && day + 7 >= end;
            values[0] += f32::from(rng.random_bool(if is_doomed { 0.7 } else { 0.01 }));
            values[1] += f32::from(rng.random_bool(0.05));
            machine.push(f64::from(day) * DAY, signals.into_iter().zip(values));
        }
        machine
            .failures
            .extend((end < 100).then_some(f64::from(end) * DAY));
    }
    log
}

fn machine(values: &[f32]) -> Machine {
    let mut machine = Machine::default();
    for (day, &value) in values.iter().enumerate() {
        machine.push(day as f64 * DAY, [(0, value)]);
    }
    machine
}

#[test]
fn average_precision_is_right_with_ties_and_weights() {
    let pr_auc = |cases: &[(f64, bool, f64)]| {
        let cases = cases.iter().map(|&(score, fails, weight)| Judged {
            score,
            fails,
            weight,
        });
        Score::of("", cases.collect()).pr_auc
    };
    // Half the failures are found at a precision of 1, and half at 2/3.
    let mixed = [
        (0.1, false, 1.0),
        (0.4, false, 1.0),
        (0.35, true, 1.0),
        (0.8, true, 1.0),
    ];
    assert!((pr_auc(&mixed) - 5.0 / 6.0).abs() < 1e-12);
    assert_eq!(pr_auc(&[(1.0, true, 1.0), (1.0, false, 9.0)]), 0.1);
}

#[test]
fn features_read_only_the_past() {
    let values = [0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 3.0, 7.0, 99.0];
    let features = |values: &[f32], row| {
        Moment::new(&machine(values), row, WEEK).features(&[0], &NO_COMPANY)[..6].to_vec()
    };
    assert_eq!(
        features(&values, 8),
        [7.0, 4.0, 6.0, 7.0, 3.0 / 7.0, 3.0 / 8.0]
    );
    assert_eq!(features(&values[..9], 8), features(&values, 8));
    assert!(features(&values, 0)[1..].iter().all(|it| it.is_nan()));
}

#[test]
fn company_is_the_share_that_has_been_still_as_long_by_then() {
    let mut log = Log::default();
    log.signal("hours");
    for (name, hours) in [
        ("a", [1.0, 2.0, 2.0]),
        ("b", [5.0, 6.0, 6.0]),
        ("c", [1.0, 1.0, 1.0]),
        ("d", [1.0, 2.0, 3.0]),
    ] {
        log.machines.insert(name.into(), machine(&hours));
    }
    let companies = Companies::of(&log, WEEK);
    let shares = |day: f64| [0, 1, 2].map(|it| companies.at(day * DAY).share(0, it).unwrap());
    assert_eq!(shares(2.0), [0.25, 0.5, 0.25]);
    assert_eq!(shares(1.9), [0.75, 0.25, 0.0]);
}

#[test]
fn a_row_is_labelled_by_the_horizon_after_it() {
    let mut failed = machine(&[0.0; 21]);
    failed.failures.push(10.0 * DAY);
    let mut log = Log::default();
    log.machines.insert("a".into(), failed);
    let companies = Companies::of(&log, WEEK);
    let cases = Case::all(&log, &companies, WEEK);
    let days = |fails| {
        let class = cases.iter().filter(|it| it.fails() == fails);
        class.map(|it| it.row).collect::<Vec<_>>()
    };
    assert_eq!(days(true), [3, 4, 5, 6, 7, 8, 9]);
    assert_eq!(days(false), [0, 1, 2, 11, 12, 13]);
}

#[test]
fn trees_learn_a_signal_and_name_it() {
    let log = fleet(true, 1);
    let (model, trial) = train(&log, WEEK, 1).unwrap();
    assert!(trial.is_won() && trial.pr_auc > 0.6, "{trial}");
    let doomed = log
        .machines
        .values()
        .find(|it| it.failures.len() == 1)
        .unwrap();
    let (moment, signals) = (Moment::new(doomed, doomed.times.len() - 1, WEEK), [1, 0]);
    let features = moment.features(
        &signals,
        Companies::of(&log, WEEK).at(doomed.failures[0] - DAY),
    );
    assert!(model.probability(&features) > 0.5);
    assert_eq!(model.causes(&features)[0], "wear");

    let lacking = machine(&[0.0, 1.0]);
    assert!(
        model.can_judge(&moment, &signals)
            && !model.can_judge(&Moment::new(&lacking, 1, WEEK), &signals)
    );

    let evaluation = evaluate(&log, None, WEEK, false, 1).unwrap();
    assert!(evaluation.tested_on[0] > evaluation.trained_on[1] + WEEK);
    let total = |of: fn(&evaluate::Band) -> f64| {
        let bands = evaluation.calibration.iter();
        bands.map(|it| of(it) * it.rows as f64).sum::<f64>()
    };
    let ratio = total(|it| it.predicted) / total(|it| it.observed);
    assert!((0.7..1.4).contains(&ratio), "{ratio}");
    for baseline in &evaluation.models[1..3] {
        assert!(baseline.pr_auc > 0.3, "{baseline:?}");
    }
}

#[test]
fn with_no_signal_or_shuffled_labels_nothing_beats_guessing() {
    for seed in 0..3 {
        assert!(!train(&fleet(false, seed), WEEK, seed).unwrap().1.is_won());
    }
    let shuffled = evaluate(&fleet(true, 1), None, WEEK, true, 1).unwrap();
    for model in &shuffled.models {
        assert!(model.pr_auc < 1.6 * shuffled.base_rate, "{model:?}");
    }
    assert!(shuffled.calibration.iter().all(|it| it.from < 0.1));
}
