//! Sets of whole numbers, written as `0-39,42` in a status.

use std::fmt;

/// Sorted, and apart from each other. Both ends are in the set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranges(Vec<(u64, u64)>);

impl Ranges {
    /// A part that is not a number or a range is dropped.
    pub fn parse(text: &str) -> Self {
        let mut ranges = Self::default();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            if let (Ok(first), Ok(last)) = (first.parse::<u32>(), last.parse::<u32>()) {
                ranges.insert(first.into(), last.into());
            }
        }
        ranges
    }

    /// Returns how many of these numbers are new.
    pub fn insert(&mut self, first: u64, last: u64) -> u64 {
        if last < first {
            return 0;
        }
        let from = self.0.partition_point(|it| it.1 + 1 < first);
        let to = self.0.partition_point(|it| it.0 <= last + 1);
        let joined = &self.0[from..to];
        let known: u64 = joined.iter().map(|it| it.1 - it.0 + 1).sum();
        let whole = joined
            .iter()
            .fold((first, last), |all, it| (all.0.min(it.0), all.1.max(it.1)));
        self.0.splice(from..to, [whole]);
        whole.1 - whole.0 + 1 - known
    }

    pub fn contains(&self, number: u64) -> bool {
        let after = self.0.partition_point(|it| it.1 < number);
        self.0.get(after).is_some_and(|it| it.0 <= number)
    }

    pub fn count_below(&self, bound: u64) -> u64 {
        self.0
            .iter()
            .map(|it| (it.1 + 1).min(bound).saturating_sub(it.0))
            .sum()
    }

    /// The least number that is not in the set.
    pub fn first_absent(&self) -> u64 {
        self.0
            .first()
            .filter(|it| it.0 == 0)
            .map_or(0, |it| it.1 + 1)
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |&(first, last): &(u64, u64)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        };
        out.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::Ranges;
    use crate::engine::tests::seeded;

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_text_is_read_as_a_set_that_reads_back(text in "([0-9]{0,11}[-,+ é]){0,12}") {
            let ranges = Ranges::parse(&text);
            prop_assert!(!ranges.contains(ranges.first_absent()));
            prop_assert_eq!(Ranges::parse(&ranges.to_string()), ranges);
        }

        #[test]
        fn ranges_agree_with_a_plain_set(parts in prop::collection::vec((0..40u64, 0..40u64), 0..8)) {
            let (mut ranges, mut set) = (Ranges::default(), BTreeSet::new());
            for (first, last) in parts {
                let new = (first..=last).filter(|&it| set.insert(it)).count();
                prop_assert_eq!(ranges.insert(first, last), new as u64);
            }
            for number in 0..42 {
                prop_assert_eq!(ranges.contains(number), set.contains(&number));
                prop_assert_eq!(ranges.count_below(number), set.range(..number).count() as u64);
            }
        }
    }

    #[test]
    fn ranges_join_and_count_only_what_is_new() {
        let mut ranges = Ranges::parse("0-2,7,x,9-8");
        assert_eq!((ranges.insert(4, 4), ranges.insert(4, 4)), (1, 0));
        assert_eq!(ranges.to_string(), "0-2,4,7");
        assert_eq!((ranges.first_absent(), ranges.count_below(5)), (3, 4));
        assert_eq!(ranges.insert(2, 6), 3);
        assert_eq!(ranges.to_string(), "0-7");
        assert!(ranges.contains(7) && !ranges.contains(8));
    }
}
