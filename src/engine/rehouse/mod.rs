//! Where displaced pods should go, all chosen together, for least energy and overload risk.

mod exact;
mod instances;
mod layout;
mod rebuild;
#[cfg(test)]
mod tests;

use layout::Layout;
use rand::Rng;
use serde::Deserialize;

use super::model::{PowerModel, Resources};
use super::place::Ramp;
use super::search::{self, Budget, Method, Point};

/// Overload risk is priced so that waking a node of 100 W is worth 0.04 of it, as in consolidation.
const WATTS_A_RISK: f64 = 2500.0;
/// The weights of the penalty at the usual load, and with every pod at its peak.
const USUAL_WEIGHT: f64 = 0.3;
const PEAK_WEIGHT: f64 = 0.02;
/// More than any host costs.
const WATTS_UNHOUSED: f64 = 1e5;
const POPULATION: usize = 30;
/// A population search places this many guests in all, within the bounds on its evaluations.
const PLACINGS: usize = 1_000_000;
const EVALUATIONS: [usize; 2] = [300, 10_000];

#[derive(Clone, Copy, Debug, Default)]
pub struct Burden {
    pub request: Resources,
    pub usual: Resources,
    pub peak: Resources,
}

#[derive(Clone, Debug, Default)]
pub struct Guest {
    pub burden: Burden,
    /// The hosts that its rules allow, ascending.
    pub hosts: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Host {
    /// What it bears already.
    pub burden: Burden,
    pub allocatable: Resources,
    /// The load at which it is overloaded.
    pub limit: Resources,
    pub free_slots: usize,
    pub power: PowerModel,
    /// Whether it draws power without guests.
    pub is_on: bool,
}

/// Hosts are in order of efficiency, so that near coordinates of a search mean like hosts.
#[derive(Clone, Debug, Default)]
pub struct Rehousing {
    pub hosts: Vec<Host>,
    pub guests: Vec<Guest>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Each guest's host.
    pub hosts: Vec<Option<usize>>,
    /// In watts: the added draw, with the prices of the added risk and of guests left out.
    pub cost: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Planner {
    /// Best fit, then many small parts of the plan are rebuilt.
    #[default]
    Auto,
    /// QO-AFSA, with best fit as one of its fish.
    QoAfsa,
    /// Largest first, each where it costs least.
    BestFit,
}

impl Host {
    pub fn watts_per_core(&self) -> f64 {
        self.power.watts_to_fill(self.is_on) / self.allocatable.cpu
    }

    fn can_bear(&self, burden: &Burden) -> bool {
        burden.request.fits_in(self.allocatable) && burden.usual.fits_in(self.limit)
    }

    fn watts(&self, burden: &Burden, has_guests: bool) -> f64 {
        match self.is_on || has_guests {
            true => self.power.watts(burden.usual.cpu / self.allocatable.cpu),
            false => 0.0,
        }
    }

    fn cost(&self, burden: &Burden, has_guests: bool) -> f64 {
        let risks = Resources::from_fn(|it| {
            let ramp = Ramp::new(self.limit[it]);
            USUAL_WEIGHT * ramp.penalty(burden.usual[it])
                + PEAK_WEIGHT * ramp.penalty(burden.peak[it])
        });
        self.watts(burden, has_guests) + WATTS_A_RISK * (risks.cpu + risks.memory)
    }
}

impl Burden {
    fn plus(mut self, other: &Self) -> Self {
        self.request += other.request;
        self.usual += other.usual;
        self.peak += other.peak;
        self
    }
}

impl Rehousing {
    pub fn plan(&self, planner: Planner, rng: &mut impl Rng) -> Plan {
        let mut layout = Layout::new(self);
        for guest in self.largest_first() {
            layout.put_cheapest(guest, self.guests[guest].hosts.iter().copied());
        }
        match planner {
            Planner::BestFit => layout.plan(),
            Planner::Auto => rebuild::improve(layout, rng),
            Planner::QoAfsa => self.search(Method::QoAfsa, Some(&layout.plan()), rng),
        }
    }

    /// The same for every method.
    pub fn evaluations(&self) -> usize {
        (PLACINGS / self.guests.len().max(1)).clamp(EVALUATIONS[0], EVALUATIONS[1])
    }

    pub fn search(&self, method: Method, start: Option<&Plan>, rng: &mut impl Rng) -> Plan {
        let budget = Budget {
            evaluations: self.evaluations(),
            population: POPULATION,
        };
        let mut space = Space {
            layout: Layout::new(self),
            order: self.largest_first(),
            start,
        };
        let best = method.minimise(&mut space, budget, rng);
        space.lay_out(&best.point);
        space.layout.plan()
    }

    /// The added draw alone.
    pub fn watts(&self, plan: &Plan) -> f64 {
        let mut layout = Layout::new(self);
        for (guest, host) in plan.hosts.iter().enumerate() {
            host.iter().for_each(|&host| layout.put(guest, host));
        }
        layout.watts()
    }

    fn largest_first(&self) -> Vec<usize> {
        let hosts = self.hosts.iter().map(|it| it.allocatable);
        let room: Resources = hosts.sum();
        let size = |&guest: &usize| {
            let burden = &self.guests[guest].burden;
            let most = burden.request.max(burden.usual);
            (most.cpu / room.cpu).max(most.memory / room.memory)
        };
        let mut guests: Vec<_> = (0..self.guests.len()).collect();
        guests.sort_by(|a, b| size(b).total_cmp(&size(a)));
        guests
    }
}

/// A coordinate picks one of a guest's hosts. If that is full, the guest goes to the next with room.
struct Space<'a> {
    layout: Layout<'a>,
    order: Vec<usize>,
    start: Option<&'a Plan>,
}

impl Space<'_> {
    fn lay_out(&mut self, point: &[f64]) {
        self.layout.clear();
        for &guest in &self.order {
            let hosts = &self.layout.problem.guests[guest].hosts;
            let (before, from) = hosts.split_at(search::choice(point[guest], hosts.len()));
            let mut hosts = from.iter().chain(before).copied();
            if let Some(host) = hosts.find(|&host| self.layout.with(guest, host).is_some()) {
                self.layout.put(guest, host);
            }
        }
    }
}

impl search::Problem for Space<'_> {
    fn dimensions(&self) -> usize {
        self.order.len()
    }

    fn cost(&mut self, point: &[f64]) -> f64 {
        self.lay_out(point);
        self.layout.cost()
    }

    fn starting_points(&self) -> Vec<Point> {
        let coordinate = |(host, guest): (&Option<usize>, &Guest)| {
            let place = host.and_then(|it| guest.hosts.binary_search(&it).ok());
            place.map_or(0.0, |it| search::coordinate(it, guest.hosts.len()))
        };
        let guests = &self.layout.problem.guests;
        let point = |plan: &Plan| plan.hosts.iter().zip(guests).map(coordinate).collect();
        self.start.map(point).into_iter().collect()
    }
}
