//! Label selectors, with Kubernetes' meaning.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            operator: Operator::In,
            values: vec![value.to_owned()],
        }
    }

    fn holds_for(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let order = || {
            let bound: i64 = self.values.first()?.parse().ok()?;
            Some(value?.parse::<i64>().ok()?.cmp(&bound))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|rule| rule.holds_for(labels))
    }
}

/// The pods that an affinity or anti-affinity term is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodMatcher {
    /// `None` stands for any namespace.
    pub namespace: Option<String>,
    pub selector: Selector,
    /// Whether the term forbids nodes, rather than ranks them.
    pub forbids: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_follow_kubernetes() {
        let labels = Labels::from([("disk".into(), "ssd".into()), ("gen".into(), "5".into())]);
        let cases = [
            ("disk", Operator::In, "ssd", true),
            ("disk", Operator::In, "hdd", false),
            ("rack", Operator::In, "a", false),
            ("disk", Operator::NotIn, "ssd", false),
            ("rack", Operator::NotIn, "a", true),
            ("disk", Operator::Exists, "", true),
            ("disk", Operator::DoesNotExist, "", false),
            ("gen", Operator::Gt, "4", true),
            ("gen", Operator::Gt, "5", false),
            ("gen", Operator::Lt, "10", true),
            ("disk", Operator::Lt, "10", false),
        ];
        for (key, operator, value, expected) in cases {
            let rule = Requirement {
                operator,
                ..Requirement::equals(key, value)
            };
            assert_eq!(rule.holds_for(&labels), expected, "{rule:?}");
        }
    }
}
