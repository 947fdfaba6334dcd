//! Amounts and times as people and spreadsheets spell them.

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use crate::api::quantity;
use crate::engine::model::Seconds;

/// As seconds this is the year 5138, so a larger time is in some other unit.
const MAX_TIME: Seconds = 1e11;

/// A Kubernetes quantity. `decimal_comma` settles whether `1,250` is near one or a thousand.
pub fn amount(text: &str, decimal_comma: bool) -> anyhow::Result<f64> {
    let value = number(text, decimal_comma)?;
    ensure!(value >= 0.0, "{text:?} is negative");
    ensure!(value <= quantity::MOST, "{text:?} is too large");
    Ok(value)
}

pub fn number(text: &str, decimal_comma: bool) -> anyhow::Result<f64> {
    let error = match quantity::parse(text) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    ensure!(!text.is_empty(), "the cell is empty");
    let unit_at = text.find(char::is_alphabetic).unwrap_or(text.len());
    let (digits, unit) = (text[..unit_at].trim_end(), &text[unit_at..]);
    let (whole, fraction) = match digits.rfind([',', '.']) {
        Some(at) if digits.matches(&digits[at..=at]).count() == 1 => {
            (&digits[..at], &digits[at + 1..])
        }
        _ => (digits, ""),
    };
    let groups: Vec<&str> = whole
        .split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}'])
        .collect();
    let leads_thousands = may_lead_thousands(groups[0].as_bytes());
    if groups.len() > 1 && !(leads_thousands && groups[1..].iter().all(|g| g.len() == 3)) {
        bail!(error);
    }
    let may_be_thousands = groups.len() == 1 && leads_thousands && fraction.len() == 3;
    ensure!(
        decimal_comma || !(may_be_thousands && digits.contains(',')),
        "{text:?} could mean {whole}.{fraction} or {whole}{fraction}; write it without the comma"
    );
    Ok(quantity::parse(&format!("{}.{fraction}{unit}", groups.concat())).or(Err(error))?)
}

pub fn may_lead_thousands(group: &[u8]) -> bool {
    matches!(group, [b'1'..=b'9', rest @ ..] if rest.len() < 3 && rest.iter().all(u8::is_ascii_digit))
}

/// Seconds, or a date and time. One without an offset is read as UTC.
pub fn time(text: &str, decimal_comma: bool) -> anyhow::Result<Seconds> {
    ensure!(!text.is_empty(), "the cell is empty");
    if is_seconds(text) {
        let seconds = number(text, decimal_comma)?;
        ensure!(
            seconds.abs() < MAX_TIME,
            "{text:?} is too large for seconds; is it in milliseconds?"
        );
        return Ok(seconds);
    }
    let instant = match text.parse::<Timestamp>() {
        Ok(instant) => instant,
        Err(_) => Offset::UTC.to_timestamp(civil(text)?)?,
    };
    Ok(instant.as_duration().as_secs_f64())
}

pub fn is_seconds(time: &str) -> bool {
    // As in `1.3.2025` and `1 Mar 2025`.
    let ends_in_year = time.rsplit_once(['.', ' ']).is_some_and(|(day, year)| {
        year.len() == 4
            && day.contains(|it: char| it == '.' || it.is_alphabetic())
            && year.bytes().all(|it| it.is_ascii_digit())
    });
    let is_dated = time.contains([':', '/']) || time.matches('-').count() > 1 || ends_in_year;
    !is_dated && time.ends_with(|c: char| c.is_ascii_digit())
}

fn civil(text: &str) -> anyhow::Result<DateTime> {
    let bare = text.trim_end_matches("UTC").trim_end();
    let spelled = || {
        let dates = [
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%d.%m.%Y",
            "%d %b %Y",
            "%d-%b-%Y",
            "%b %d, %Y",
        ];
        let clocks = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
        let mut formats = dates
            .iter()
            .flat_map(|d| clocks.map(|c| format!("{d} {c}")));
        let day = || dates.iter().find_map(|it| Date::strptime(it, bare).ok());
        formats
            .find_map(|format| DateTime::strptime(format, bare).ok())
            .or_else(|| day().map(DateTime::from))
    };
    let found = bare.parse().ok().or_else(spelled);
    // A two-digit year leaves the order of the fields in doubt.
    found
        .filter(|time: &DateTime| time.year() > 999)
        .with_context(|| {
            let cause = match text.contains('/') {
                true => "does not show which is the day and which the month",
                false => "is not a time",
            };
            let text: String = text.chars().take(40).collect();
            format!("{text:?} {cause}; write seconds, or RFC 3339 such as 2025-03-01T14:05:00Z")
        })
}
