//! A policy with a value for each of its settings.

use std::fmt;

use anyhow::{Context, ensure};
use serde::{Serialize, Serializer};

use super::{Kind, PEERS, Policy, Setup, plimsoll};
use crate::sim::moves::{self, Moving};

pub struct Knob {
    pub name: &'static str,
    /// What `compare` tries, the value that the policy ships with first. A user may also give
    /// any number between the least and the greatest.
    pub values: &'static [&'static str],
}

impl Knob {
    pub const fn new(name: &'static str, values: &'static [&'static str]) -> Self {
        Self { name, values }
    }

    fn check(&self, value: &str) -> anyhow::Result<()> {
        let numbers = || self.values.iter().filter_map(|v| v.parse::<f64>().ok());
        let in_range = |x: f64| numbers().any(|n| n <= x) && numbers().any(|n| n >= x);
        ensure!(
            self.values.contains(&value) || value.parse().is_ok_and(in_range),
            "{} cannot be {value:?}; it takes {}{}",
            self.name,
            self.values.join(", "),
            if numbers().count() > 1 {
                " or a number between these"
            } else {
                ""
            }
        );
        Ok(())
    }
}

#[derive(Clone)]
pub struct Choice {
    pub kind: &'static Kind,
    pub moving: Moving,
    /// The kind's, and those that moving adds.
    knobs: Vec<&'static Knob>,
    /// One for each knob.
    values: Vec<String>,
}

impl Choice {
    pub fn shipped(kind: &'static Kind) -> Self {
        Self::shipped_for(kind, Moving::Never)
    }

    pub fn shipped_for(kind: &'static Kind, moving: Moving) -> Self {
        let added = match kind.name {
            _ if is_peer(kind) => moves::knobs(kind.name, moving),
            name if name == plimsoll::PLIMSOLL.name => plimsoll::move_knobs(moving),
            _ => Vec::new(),
        };
        let knobs: Vec<_> = kind.knobs.iter().chain(added).collect();
        Self {
            kind,
            moving,
            values: knobs.iter().map(|knob| knob.values[0].into()).collect(),
            knobs,
        }
    }

    pub fn knobs(&self) -> &[&'static Knob] {
        &self.knobs
    }

    /// The named policy, with each `name=value` applied.
    pub fn parse(policy: &str, settings: &[impl AsRef<str>]) -> anyhow::Result<Self> {
        Self::parse_for(policy, Moving::Never, settings)
    }

    pub fn parse_for(
        policy: &str,
        moving: Moving,
        settings: &[impl AsRef<str>],
    ) -> anyhow::Result<Self> {
        let kind = super::all()
            .find(|kind| kind.name == policy)
            .with_context(|| {
                let names: Vec<_> = super::all().map(|kind| kind.name).collect();
                format!(
                    "no policy is named {policy:?}; choose from {}",
                    names.join(", ")
                )
            })?;
        settings
            .iter()
            .try_fold(Self::shipped_for(kind, moving), |choice, setting| {
                let setting = setting.as_ref();
                let (name, value) = setting
                    .split_once('=')
                    .with_context(|| format!("{setting:?} is not NAME=VALUE"))?;
                let knob = choice
                    .knobs
                    .iter()
                    .position(|k| k.name == name)
                    .with_context(|| {
                        let names: Vec<_> = choice.knobs.iter().map(|knob| knob.name).collect();
                        format!(
                            "{policy} has no setting {name:?}; it has [{}]",
                            names.join(", ")
                        )
                    })?;
                choice.knobs[knob].check(value)?;
                Ok(choice.with(knob, value))
            })
    }

    pub fn with(mut self, knob: usize, value: &str) -> Self {
        self.values[knob] = value.into();
        self
    }

    pub fn build(&self, setup: &Setup) -> Box<dyn Policy> {
        let policy = (self.kind.build)(setup, self);
        match self.moving != Moving::Never && is_peer(self.kind) {
            true => moves::pair(policy, self),
            false => policy,
        }
    }

    fn settings(&self) -> impl Iterator<Item = (&Knob, &str)> {
        self.knobs
            .iter()
            .copied()
            .zip(self.values.iter().map(String::as_str))
    }

    pub fn word(&self, name: &str) -> &str {
        let setting = self.settings().find(|(knob, _)| knob.name == name);
        setting.expect("a policy reads only its own knobs").1
    }

    /// `None` for a word, such as `off`.
    pub fn optional(&self, name: &str) -> Option<f64> {
        self.word(name).parse().ok()
    }

    pub fn number(&self, name: &str) -> f64 {
        self.optional(name).expect("the knob lists only numbers")
    }
}

fn is_peer(kind: &Kind) -> bool {
    PEERS.iter().any(|peer| peer.name == kind.name)
}

impl PartialEq for Choice {
    fn eq(&self, other: &Self) -> bool {
        self.kind.name == other.kind.name && self.values == other.values
    }
}

/// The settings that differ from the shipped ones, as `--set` takes them.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let changed = self
            .settings()
            .filter(|(knob, value)| knob.values[0] != *value);
        let changed: Vec<_> = changed
            .map(|(knob, value)| format!("{}={value}", knob.name))
            .collect();
        match changed.is_empty() {
            true => f.write_str("defaults"),
            false => f.write_str(&changed.join(",")),
        }
    }
}

impl Serialize for Choice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.settings().map(|(knob, value)| (knob.name, value)))
    }
}
