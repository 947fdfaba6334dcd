//! Kubernetes quantities, such as `250m` and `1.5Gi`.

#[derive(Debug, thiserror::Error, PartialEq)]
#[error("{0:?} is not a Kubernetes quantity such as 0.25, 250m or 64Mi")]
pub struct QuantityError(String);

/// No amount in a trace, a fleet, a resource or a flag is larger.
pub const MOST: f64 = 1e18;

/// The size of a node or of a request.
pub fn size(text: &str) -> anyhow::Result<f64> {
    let size = parse(text)?;
    anyhow::ensure!((1e-3..=MOST).contains(&size), "{text} is not from 1m to 1E");
    Ok(size)
}

/// The value in base units: cores for CPU, bytes for memory. It is finite, and may be negative.
pub fn parse(text: &str) -> Result<f64, QuantityError> {
    value_of(text)
        .filter(|value| value.is_finite())
        .ok_or_else(|| QuantityError(text.chars().take(40).collect()))
}

fn value_of(text: &str) -> Option<f64> {
    let suffix_at = text
        .bytes()
        .position(|byte| !matches!(byte, b'0'..=b'9' | b'.' | b'+' | b'-'))
        .unwrap_or(text.len());
    let (number, suffix) = text.split_at(suffix_at);
    let number: f64 = number.parse().ok()?;
    let binary = |power: i32| number * 1024f64.powi(power);
    Some(match suffix {
        "" => number,
        // Dividing rounds once, so that 1500m and 1.5 are the same value.
        "n" => number / 1e9,
        "u" => number / 1e6,
        "m" => number / 1e3,
        "k" => number * 1e3,
        "M" => number * 1e6,
        "G" => number * 1e9,
        "T" => number * 1e12,
        "P" => number * 1e15,
        "E" => number * 1e18,
        "Ki" => binary(1),
        "Mi" => binary(2),
        "Gi" => binary(3),
        "Ti" => binary(4),
        "Pi" => binary(5),
        "Ei" => binary(6),
        _ if suffix.starts_with(['e', 'E']) => text.parse().ok()?,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn field_case_12_every_spelling_of_an_amount_is_one_value() {
        for cpu in ["1500000000n", "1500000u", "1500m", "1.5"] {
            assert_eq!(parse(cpu), Ok(1.5), "{cpu}");
        }
        for memory in ["2097152Ki", "2Gi", "2147483648"] {
            assert_eq!(parse(memory), Ok(2_147_483_648.0), "{memory}");
        }
        assert_eq!(parse("2G"), Ok(2e9));
    }

    #[test]
    fn accepts_what_the_api_server_accepts() {
        let cases = [
            (".5", 0.5),
            ("5.", 5.0),
            ("+1", 1.0),
            ("1e-3", 0.001),
            ("1E", 1e18),
            ("1E3", 1000.0),
            ("1.5Gi", 1_610_612_736.0),
            ("1Ei", 1_152_921_504_606_846_976.0),
            ("-2", -2.0),
        ];
        for (text, value) in cases {
            assert_eq!(parse(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in [
            "", "1K", "1ki", "1e1.5", "1e", "m", "NaN", "inf", "1e999", "1-2", "1 m", "1µ",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
