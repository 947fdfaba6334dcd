//! The six criteria that rank equally safe nodes, joined as interval-valued fuzzy numbers.

use serde::{Deserialize, Serialize};

use crate::engine::fuzzy::Ivpfs;
use crate::engine::model::Resource;
use crate::engine::settings::{Placement, Profile, Weight};
use crate::engine::state::NodeState;

/// How far a criterion suits a node: a low and a high bound, from 0 to 1.
pub type Suitability = [f64; 2];

const NEUTRAL: Suitability = [0.5, 0.5];
/// An average with a certain 0 or 1 in it ignores all its other parts, so both are kept off.
const INSET: f64 = 0.05;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Criterion {
    Workload,
    Traffic,
    Availability,
    Security,
    Price,
    Energy,
}

impl Criterion {
    const ALL: [Self; 6] = [
        Self::Workload,
        Self::Traffic,
        Self::Availability,
        Self::Security,
        Self::Price,
        Self::Energy,
    ];

    fn weight(self, placement: &Placement) -> f64 {
        let set = &placement.weights;
        let (chosen, balanced, pack) = match self {
            Self::Workload => (set.workload, 0.5, 0.4),
            Self::Traffic => (set.traffic, 0.1, 0.05),
            Self::Availability => (set.availability, 0.2, 0.15),
            Self::Security => (set.security, 0.05, 0.05),
            Self::Price => (set.price, 0.1, 0.15),
            Self::Energy => (set.energy, 0.05, 0.2),
        };
        match (chosen, placement.profile) {
            (Some(Weight(weight)), _) => weight,
            (None, Profile::Balanced) => balanced,
            (None, Profile::Pack) => pack,
        }
    }
}

/// The criteria as they stand for one set of offered nodes.
pub struct Criteria {
    /// Those with a weight, and with data on some node. The others cannot change the order.
    active: Vec<(Criterion, f64)>,
    profile: Profile,
    least_price: f64,
    least_watts: f64,
}

impl Criteria {
    pub fn among<'a>(nodes: impl Iterator<Item = &'a NodeState>, placement: &Placement) -> Self {
        let mut criteria = Self {
            active: Vec::new(),
            profile: placement.profile,
            least_price: f64::INFINITY,
            least_watts: f64::INFINITY,
        };
        let mut has_data = [false; Criterion::ALL.len()];
        for node in nodes {
            let traits = &node.node.traits;
            let (price, watts) = (price_per_core(node), criteria.watts_per_core(node));
            criteria.least_price = criteria.least_price.min(price.unwrap_or(f64::INFINITY));
            criteria.least_watts = criteria.least_watts.min(watts.unwrap_or(f64::INFINITY));
            has_data[Criterion::Workload as usize] = true;
            has_data[Criterion::Traffic as usize] |= traits.traffic.is_some();
            has_data[Criterion::Availability as usize] |=
                traits.availability.is_some() || traits.ailing || node.health.doubt > 0.0;
            has_data[Criterion::Security as usize] |= traits.security.is_some();
            has_data[Criterion::Price as usize] |= price.is_some();
            has_data[Criterion::Energy as usize] |= watts.is_some();
        }
        criteria.active = Criterion::ALL
            .into_iter()
            .map(|criterion| (criterion, criterion.weight(placement)))
            .filter(|&(criterion, weight)| has_data[criterion as usize] && weight > 0.0)
            .collect();
        criteria
    }

    /// `load` bounds the node's utilisation with the pod on it.
    pub fn rate(&self, node: &NodeState, load: [f64; 2]) -> Ivpfs {
        let number = |suitability: Suitability| {
            let [low, high] = suitability.map(|end| INSET + (1.0 - 2.0 * INSET) * end);
            Ivpfs::between(low, high)
        };
        match self.active[..] {
            [(only, _)] => number(self.suitability(only, node, load)),
            _ => Ivpfs::average(self.active.iter().map(|&(criterion, weight)| {
                (weight, number(self.suitability(criterion, node, load)))
            })),
        }
    }

    pub fn active(&self) -> impl Iterator<Item = Criterion> {
        self.active.iter().map(|&(criterion, _)| criterion)
    }

    pub fn suitability(
        &self,
        criterion: Criterion,
        node: &NodeState,
        [low, high]: [f64; 2],
    ) -> Suitability {
        let traits = &node.node.traits;
        let exactly = |value: Option<f64>| value.map_or(NEUTRAL, |value| [value; 2]);
        let against = |least: f64, own: f64| if own > 0.0 { least / own } else { 1.0 };
        // Falls smoothly from 1, and still tells overloaded nodes apart.
        let room = |load: f64| 1.0 / (1.0 + load);
        match criterion {
            Criterion::Workload => match self.profile {
                Profile::Balanced => [room(high), room(low)],
                Profile::Pack => [1.0 - room(low), 1.0 - room(high)],
            },
            Criterion::Traffic => exactly(traits.traffic.map(|traffic| 1.0 - traffic)),
            Criterion::Availability if traits.ailing => [0.0, 0.1],
            Criterion::Availability => {
                exactly(traits.availability).map(|it| it * (1.0 - node.health.doubt))
            }
            Criterion::Security => exactly(traits.security),
            Criterion::Price => {
                exactly(price_per_core(node).map(|own| against(self.least_price, own)))
            }
            Criterion::Energy => {
                let own = self.watts_per_core(node);
                exactly(own.map(|own| against(self.least_watts, own)))
            }
        }
    }

    /// A node that stays on anyway costs only its rise above idle. Packing lets the
    /// others be switched off, so then the whole draw counts.
    fn watts_per_core(&self, node: &NodeState) -> Option<f64> {
        let power = node.node.traits.power.as_ref()?;
        Some(power.watts_to_fill(self.profile == Profile::Balanced) / cores(node))
    }
}

fn price_per_core(node: &NodeState) -> Option<f64> {
    Some(node.node.traits.price_per_hour? / cores(node))
}

fn cores(node: &NodeState) -> f64 {
    node.outlook[Resource::Cpu].allocatable
}
