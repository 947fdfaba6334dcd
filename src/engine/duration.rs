//! Durations as people and programs write them, such as `90s`, `1.5h` and `1h30m`.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, de};

use super::model::Seconds;

const TEN_YEARS: Seconds = 3652.5 * 86_400.0;

pub fn seconds(text: &str) -> anyhow::Result<Seconds> {
    // Term by term, as humantime panics on a sum that overflows.
    let is_numeric = |it: &u8| it.is_ascii_digit() || *it == b'.';
    let terms = (text.trim().as_bytes()).chunk_by(|a, b| is_numeric(a) || !is_numeric(b));
    let seconds = terms.map(|it| term(str::from_utf8(it).ok()?));
    let seconds = (seconds.reduce(|sum, it| Some(sum? + it?)).flatten())
        .with_context(|| format!("{text:?} is not a duration such as 90s or 1h30m"))?;
    ensure!(
        (0.0..=TEN_YEARS).contains(&seconds),
        "{text} is not from 0 to 10 years"
    );
    Ok(seconds)
}

fn term(text: &str) -> Option<Seconds> {
    // humantime refuses fractions that are finer than a nanosecond, as programs print them.
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let scaled = |(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale);
    (units.into_iter().find_map(scaled))
        .or_else(|| Some(humantime::parse_duration(text).ok()?.as_secs_f64()))
}

pub fn parse(text: &str) -> anyhow::Result<Duration> {
    seconds(text).map(Duration::from_secs_f64)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    parse(&String::deserialize(input)?).map_err(de::Error::custom)
}
