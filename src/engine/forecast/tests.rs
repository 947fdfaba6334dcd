use std::f32::consts::TAU;

use candle_core::{DType, Device, Tensor, Var};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::calibration::Calibration;
use super::inputs::Inputs;
use super::network::{Batch, Forward, Weights};
use super::*;
use crate::engine::history::{DAY, WEEK};
use crate::engine::model::{PerResource, Resource, Resources};

const QUICK: Effort = Effort {
    steps: 150,
    search: crate::engine::search::Method::PsoGa,
    evaluations: 1,
    seed: 1,
};

/// `value` gets the series' number, the bucket and a standard normal draw.
fn fleet(
    count: usize,
    buckets: usize,
    mut value: impl FnMut(usize, usize, f32) -> f32,
) -> Vec<Usage> {
    let mut rng = Pcg64Mcg::seed_from_u64(1);
    let usage = |series| {
        let mut channel = || {
            (0..buckets)
                .map(|it| value(series, it, rng.sample(StandardNormal)))
                .collect()
        };
        Usage {
            start: 0,
            load: PerResource::new(channel(), channel()),
            network: channel(),
            disk: Vec::new(),
        }
    };
    (0..count).map(usage).collect()
}

fn waves(count: usize, buckets: usize) -> Vec<Usage> {
    fleet(count, buckets, |series, bucket, noise| {
        let wave = (TAU * bucket as f32 / 36.0 + series as f32).sin();
        (1 + series) as f32 * (2.0 + wave + 0.05 * noise)
    })
}

fn backtest(series: &[Usage], split: usize) -> Backtest {
    Backtest::run(series, Resource::Cpu, split, QUICK, &mut || ()).unwrap()
}

fn tensor<const N: usize>(values: [f64; N]) -> Tensor {
    Tensor::new(&[values], &Device::Cpu).unwrap()
}

#[track_caller]
fn assert_near(actual: &Tensor, expected: &[f64]) {
    let actual: Vec<f64> = actual.flatten_all().unwrap().to_vec1().unwrap();
    let is_near = actual
        .iter()
        .zip(expected)
        .all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(is_near && actual.len() == expected.len(), "{actual:?}");
}

#[test]
fn the_layers_give_the_values_worked_out_by_hand() {
    let corners = [0.2, 0.4, 0.7, 0.9].map(|corner| tensor([corner]));
    let memberships = granular::trapezoid(&tensor([0.1, 0.3, 0.5, 0.85]), corners.each_ref());
    assert_near(&memberships.unwrap(), &[0.0, 0.5, 1.0, 0.25]);
    let answers = tensor([0.5, 0.9]).unsqueeze(2).unwrap();
    assert_near(
        &granular::weighted_mean(&tensor([0.2, 0.6]), &answers).unwrap(),
        &[0.8],
    );

    // All gates at 0.5, and a candidate of 0.8.
    let sums = tensor([0.0, 0.0, 0.0, 0.8f64.atanh()]);
    let (hidden, cell) = cnn_lstm::lstm_step(&sums, &tensor([1.0])).unwrap();
    assert_near(&cell, &[0.9]);
    assert_near(&hidden, &[0.358149]);
}

#[test]
fn gradients_match_finite_differences() {
    let mut rng = Pcg64Mcg::seed_from_u64(1);
    let noise = fleet(24, 40, |_, _, noise| 5.0 + noise);
    let rows: Vec<_> = noise
        .iter()
        .map(|it| Inputs::new(it, Resource::Cpu, 40))
        .collect();
    let precise = |tensor: &Tensor| tensor.to_dtype(DType::F64).unwrap();
    let Batch {
        lags,
        context,
        levels,
    } = Batch::new(&rows).unwrap();
    let [lags, context, levels] = [lags, context, levels].each_ref().map(precise);
    let batch = Batch {
        lags,
        context,
        levels,
    };
    let networks: [(Weights, Forward); 2] = [
        (granular::start(&rows).unwrap(), granular::forward),
        (Shape::untuned().start(&mut rng), cnn_lstm::forward),
    ];
    for (mut weights, forward) in networks {
        let values = weights.0.iter_mut().flat_map(|matrix| &mut matrix.values);
        values.for_each(|value| *value += rng.random_range(-0.05..0.05));
        let variable = |it: &Tensor| Var::from_tensor(&precise(it)).unwrap().into_inner();
        let tensors: Vec<_> = weights.tensors().unwrap().iter().map(variable).collect();
        let loss = |weights: &[Tensor]| {
            forward(weights, &batch)
                .unwrap()
                .sqr()
                .unwrap()
                .sum_all()
                .unwrap()
        };
        let gradients = loss(&tensors).backward().unwrap();
        for (index, tensor) in tensors.iter().enumerate() {
            let nudge = (0..tensor.elem_count()).map(|_| rng.random_range(-1e-7..1e-7f64));
            let nudge = Tensor::from_vec(nudge.collect(), tensor.shape(), &Device::Cpu).unwrap();
            let nudged = |sign: f64| {
                let mut nudged = tensors.clone();
                nudged[index] = (tensor + (&nudge * sign).unwrap()).unwrap();
                loss(&nudged).to_scalar::<f64>().unwrap()
            };
            let measured = (nudged(1.0) - nudged(-1.0)) / 2.0;
            let derived = (gradients.get(tensor).unwrap() * &nudge)
                .unwrap()
                .sum_all()
                .unwrap();
            let ratio = derived.to_scalar::<f64>().unwrap() / measured;
            assert!((ratio - 1.0).abs() < 1e-4, "matrix {index}: {ratio}");
        }
    }
}

#[test]
fn the_plain_rules_look_at_the_right_buckets() {
    let ramp = &fleet(1, 2 * WEEK, |_, bucket, _| bucket as f32)[0];
    let rules = |origin| {
        Inputs::new(ramp, Resource::Cpu, origin)
            .rules
            .map(|it| [it.next, it.peak])
    };
    let expected = [
        [2999.0; 2],
        [2993.5; 2],
        [2999.0; 2],
        [2712.0, 2723.0],
        [985.0, 995.0],
    ];
    assert_eq!(rules(3000), expected);
    assert_eq!(rules(1), [[0.0; 2]; 5]);
}

#[test]
fn forecasts_ignore_the_future_and_the_unit() {
    let series = waves(4, DAY + 100);
    let forecaster = Forecaster::train(&series, Resource::Cpu, 0..DAY, QUICK, &mut || ()).unwrap();
    let origin = DAY + 50;
    let forecast = |change: fn(bool, f32) -> f32| {
        let mut usage = series[0].clone();
        for channel in [
            &mut usage.load.cpu,
            &mut usage.load.memory,
            &mut usage.network,
        ] {
            let values = channel.iter_mut().enumerate();
            values.for_each(|(bucket, value)| *value = change(bucket >= origin, *value));
        }
        forecaster.forecast(&[&usage], Resource::Cpu, origin)[0]
            .by_model
            .map(|it| it.peak)
    };
    let plain = forecast(|_, value| value);
    assert_eq!(
        forecast(|is_future, value| if is_future { 99.0 } else { value }),
        plain
    );
    assert_eq!(
        forecast(|_, value| value * 4096.0),
        plain.map(|peak| peak * 4096.0)
    );
}

#[test]
fn on_white_noise_no_model_beats_the_mean_and_the_bounds_hold() {
    let series = fleet(24, 600, |_, _, noise| 10.0 + noise);
    let later = series.iter().flat_map(|it| &it.load.cpu[400..=600 - HOUR]);
    let by_the_mean = later
        .clone()
        .map(|it| f64::from(it - 10.0).abs())
        .sum::<f64>()
        / later.count() as f64;
    for score in backtest(&series, 400).models {
        assert!(score.next_step_mae > 0.995 * by_the_mean, "{score:?}");
        assert!((0.87..0.94).contains(&score.coverage_90), "{score:?}");
    }
}

#[test]
fn the_networks_learn_a_wave_that_no_plain_rule_knows() {
    let backtest = backtest(&waves(8, 280), 200);
    let error = |model| backtest.score(model).hour_peak_mae;
    for model in [Model::Granular, Model::CnnLstm, Model::Champion] {
        assert!(error(model) < 0.5 * error(Model::LastValue), "{backtest:?}");
    }
    let shares: f64 = backtest.rules.iter().map(|rule| rule.generality).sum();
    assert!((shares - 1.0).abs() < 1e-9);
    let high = "if CPU is high and memory is high and network is high, then CPU will be high";
    assert!(
        backtest
            .rules
            .iter()
            .any(|it| it.words == high && it.support > 0.8),
        "{:?}",
        backtest.rules
    );
}

#[test]
fn on_a_random_walk_or_a_flat_line_the_champion_keeps_to_the_last_value() {
    let mut level = 1000.0;
    let walks = fleet(24, 300, |_, _, noise| {
        level += noise;
        level
    });
    for series in [walks, fleet(2, 300, |series, _, _| series as f32)] {
        let backtest = backtest(&series, 250);
        let error = |model| backtest.score(model).next_step_mae;
        assert!(
            error(Model::Champion) <= error(Model::LastValue),
            "{backtest:?}"
        );
    }
}

#[test]
fn a_network_that_diverges_or_drifts_is_dropped() {
    let series = waves(4, 400);
    let trained = Forecaster::train(&series, Resource::Cpu, 0..200, QUICK, &mut || ()).unwrap();
    assert!(!trained.scoreboard.is_dropped(Model::CnnLstm));
    for damage in [f32::NAN, 5.0] {
        let mut forecaster = trained.clone();
        let (_, weights) = forecaster.cnn_lstm.as_mut().unwrap();
        weights.0.last_mut().unwrap().values.fill(damage);
        for now in 201..=200 + HOUR {
            let scored = forecaster.score(&series, Resource::Cpu, now);
            assert!(
                scored
                    .iter()
                    .all(|(made, _)| made.by_model[Model::Champion as usize].is_finite())
            );
        }
        assert!(forecaster.scoreboard.is_dropped(Model::CnnLstm));
        assert_eq!(
            forecaster.scoreboard.blend().peak[Model::CnnLstm as usize],
            0.0
        );
    }
}

#[test]
fn calibration_finds_the_quantiles_of_the_normal_distribution() {
    let (mut calibration, mut rng) = (Calibration::default(), Pcg64Mcg::seed_from_u64(1));
    (0..100_000).for_each(|_| calibration.add(rng.sample(StandardNormal)));
    let tail = calibration.tail();
    assert!((tail.quantile(0.9) - 1.2816).abs() < 0.02);
    for (miss, share) in [(-1e9, 1.0), (0.0, 0.5), (1.96, 0.025), (1e9, 0.0)] {
        assert!((tail.beyond(miss) - share).abs() < 0.005, "{miss}");
    }
}

#[test]
fn the_fuller_resource_gives_the_class() {
    for (pods, cpu, memory, class) in [
        (0, 0.1, 0.1, "free"),
        (3, 0.01, 0.1, "idle"),
        (3, 0.2, 0.1, "underloaded"),
        (3, 0.01, 0.5, "normal"),
        (3, 0.01, 0.85, "overloaded"),
    ] {
        assert_eq!(
            HostClass::of(pods, Resources::new(cpu, memory)).name(),
            class
        );
    }
}
