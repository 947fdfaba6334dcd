//! Quantities and durations in custom resources.
//!
//! They stay text until they are used, so that one bad value costs only its own object.

use std::borrow::Cow;

use anyhow::{Context, anyhow, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::quantity;
use crate::engine::duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Amount(#[serde(deserialize_with = "text_or_number")] pub String);

impl Amount {
    /// In cores or bytes. `field` names it in an error.
    pub fn value(&self, field: &str) -> anyhow::Result<f64> {
        let value = quantity::parse(&self.0).with_context(|| field.to_owned())?;
        ensure!(value >= 0.0, "{field}: {} is negative", self.0);
        ensure!(value <= quantity::MOST, "{field}: {} is over 1E", self.0);
        Ok(value)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span(#[serde(deserialize_with = "text_or_number")] pub String);

impl Span {
    pub fn seconds(&self, field: &str) -> anyhow::Result<f64> {
        duration::seconds(&self.0).map_err(|cause| anyhow!("{field}: {cause}"))
    }
}

fn text_or_number<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    match Value::deserialize(input)? {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(de::Error::custom("expected a text or a number")),
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": r"^[0-9.]+([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]+)?$",
        })
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 64, "pattern": r"^([0-9.]+(ms|s|m|h|d))+$"})
    }
}

#[cfg(test)]
mod tests {
    use super::Span;

    #[test]
    fn durations_are_read_as_people_and_programs_write_them() {
        let seconds = |text: &str| Span(text.into()).seconds("deadline");
        for (text, expected) in [
            ("90s", 90.0),
            ("1h30m", 5400.0),
            ("1.5h", 5400.0),
            ("250ms", 0.25),
            ("1 hour 30 min", 5400.0),
            ("2d", 172_800.0),
            ("33.333333333333336s", 100.0 / 3.0),
        ] {
            assert_eq!(seconds(text).unwrap(), expected, "{text}");
        }
        for text in [
            "90",
            "",
            "-1s",
            "nans",
            "infh",
            "1e30s",
            "soon",
            "1h30",
            "18446744073709551615s1000ms",
        ] {
            let error = seconds(text).unwrap_err().to_string();
            assert!(error.starts_with("deadline: "), "{text}: {error}");
        }
    }
}
