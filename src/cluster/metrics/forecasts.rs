//! The metrics of forecasting.

use prometheus::{Counter, GaugeVec, IntCounterVec};

use super::{Builder, Label, OK_OR_FAILED, RESOURCE};
use crate::engine::forecast::{HostClass, Model, Standing};
use crate::engine::model::{PerResource, Resource};
use crate::engine::status::NodeStatus;

const MODEL: Label = ("model", &Model::NAMES);
const SIDES: [&str; 2] = ["predicted", "observed"];

pub struct ForecastMetrics {
    pub trainings: IntCounterVec,
    pub training_seconds: Counter,
    error: GaugeVec,
    coverage: GaugeVec,
    weight: GaugeVec,
    dropped: GaugeVec,
    peaks: PerResource<GaugeVec>,
    nodes: GaugeVec,
    overloads: GaugeVec,
}

impl ForecastMetrics {
    #[rustfmt::skip]
    pub(super) fn new(builder: &Builder) -> prometheus::Result<Self> {
        let by_model = |name, help| builder.family(GaugeVec::new, name, help, &[RESOURCE, MODEL]);
        let peak = |name| builder.family(GaugeVec::new, name, "The mean node's peak in the last hour, as forecast an hour ago and as it came.", &[("kind", &SIDES)]);
        Ok(Self {
            trainings: builder.family(IntCounterVec::new, "forecast_trainings_total", "Trainings of the networks.", &[OK_OR_FAILED])?,
            training_seconds: builder.one(Counter::new("forecast_training_seconds_total", "Time spent training, without its rests."))?,
            error: by_model("forecast_error_ratio", "Recent error of the next hour's peak, over the peak.")?,
            coverage: by_model("forecast_coverage_ratio", "Recent share of peaks under the 90% bound.")?,
            weight: by_model("forecast_weight", "A model's share in the champion.")?,
            dropped: by_model("forecast_model_dropped", "1 for a network that has drifted or diverged.")?,
            peaks: PerResource::new(peak("forecast_peak_cpu_cores")?, peak("forecast_peak_memory_bytes")?),
            nodes: builder.family(GaugeVec::new, "forecast_nodes", "Nodes with a forecast, by class.", &[("class", &HostClass::NAMES)])?,
            overloads: builder.family(GaugeVec::new, "forecast_overloads", "How many nodes are expected to be overloaded within an hour.", &[RESOURCE])?,
        })
    }

    pub fn show_standings(&self, standings: &PerResource<Standing>) {
        for resource in Resource::ALL {
            for model in &standings[resource].models {
                let labels = [resource.name(), model.name.name()];
                for (gauge, value) in [
                    (&self.error, model.error),
                    (&self.coverage, model.coverage_90),
                    (&self.weight, Some(model.weight)),
                    (&self.dropped, Some(model.is_dropped.into())),
                ] {
                    gauge
                        .with_label_values(&labels)
                        .set(value.unwrap_or(f64::NAN));
                }
            }
        }
    }

    pub fn show_peaks(&self, peaks: PerResource<[f64; 2]>) {
        for resource in Resource::ALL {
            for (side, peak) in SIDES.into_iter().zip(peaks[resource]) {
                self.peaks[resource].with_label_values(&[side]).set(peak);
            }
        }
    }

    pub(super) fn show_nodes(&self, nodes: &[NodeStatus]) {
        let forecasts = || nodes.iter().filter_map(|node| node.forecast);
        for class in HostClass::NAMES {
            let count = forecasts().filter(|it| it.class.name() == class).count();
            self.nodes.with_label_values(&[class]).set(count as f64);
        }
        for resource in Resource::ALL {
            let expected =
                forecasts().fold(0.0, |sum, it| sum + it.load[resource].overload_probability);
            self.overloads
                .with_label_values(&[resource.name()])
                .set(expected);
        }
    }
}
