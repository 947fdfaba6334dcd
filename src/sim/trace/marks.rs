//! Whether `1.200` is near one or over a thousand, judged by the rest of its file.

use std::cell::{Cell, OnceCell};

use super::cell::may_lead_thousands;

const MARKS: [u8; 2] = *b".,";
const POINT: usize = 0;
const COMMA: usize = 1;

#[derive(Default)]
pub struct Marks {
    /// For each mark, whether some number can only be read with it as the decimal mark.
    is_decimal: [Cell<bool>; 2],
    /// For each mark, the error for the first number in which it may group thousands.
    doubts: [OnceCell<anyhow::Error>; 2],
}

impl Marks {
    /// `fault` puts the number's place before a cause.
    pub fn note(&self, number: &str, fault: impl FnOnce(String) -> anyhow::Error) {
        let bytes = number.as_bytes();
        let Some(at) = bytes.iter().rposition(|byte| MARKS.contains(byte)) else {
            return;
        };
        let (mark, whole, rest) = (
            usize::from(bytes[at] == b','),
            &bytes[..at],
            &bytes[at + 1..],
        );
        let (fraction, unit) =
            rest.split_at(rest.iter().take_while(|it| it.is_ascii_digit()).count());
        let has_exponent = matches!(unit, [b'e' | b'E', b'0'..=b'9' | b'+' | b'-', ..]);
        if whole.contains(&MARKS[mark]) {
            self.is_decimal[1 - mark].set(true);
        } else if may_lead_thousands(whole) && fraction.len() == 3 && !has_exponent {
            self.doubts[mark].get_or_init(|| {
                let [decimal, grouped] = [".", ""].map(|it| number.replace(['.', ','], it));
                fault(format!(
                    "{number:?} could mean {decimal} or {grouped}; save the file without thousands separators, or with commas between cells and decimal points"
                ))
            });
        } else {
            self.is_decimal[mark].set(true);
        }
    }

    /// Fails for a number whose mark was read as decimal, if the file suggests the other one is.
    /// Spreadsheets put semicolons between cells where the comma is the decimal mark.
    pub fn settle(self, has_semicolons: bool) -> anyhow::Result<()> {
        let shown = self.is_decimal.map(Cell::into_inner);
        let [point, comma] = self.doubts.map(OnceCell::into_inner);
        let point = point.filter(|_| shown[COMMA] || (has_semicolons && !shown[POINT]));
        point.or(comma.filter(|_| shown[POINT])).map_or(Ok(()), Err)
    }
}
