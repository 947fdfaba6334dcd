//! A plan in the making, with what it costs on each host.

use super::{Burden, Plan, Rehousing, WATTS_UNHOUSED};

pub struct Layout<'a> {
    pub problem: &'a Rehousing,
    pub homes: Vec<Option<usize>>,
    rooms: Vec<Room>,
}

struct Room {
    guests: Vec<usize>,
    burden: Burden,
    cost: f64,
    cost_before: f64,
}

impl<'a> Layout<'a> {
    pub fn new(problem: &'a Rehousing) -> Self {
        let rooms = problem.hosts.iter().map(|host| {
            let cost = host.cost(&host.burden, false);
            Room {
                guests: Vec::new(),
                burden: host.burden,
                cost,
                cost_before: cost,
            }
        });
        Self {
            problem,
            homes: vec![None; problem.guests.len()],
            rooms: rooms.collect(),
        }
    }

    pub fn guests_of(&self, host: usize) -> &[usize] {
        &self.rooms[host].guests
    }

    /// The host's burden with the guest, if it has room.
    pub fn with(&self, guest: usize, host: usize) -> Option<Burden> {
        let (room, host) = (&self.rooms[host], &self.problem.hosts[host]);
        let burden = room.burden.plus(&self.problem.guests[guest].burden);
        (room.guests.len() < host.free_slots && host.can_bear(&burden)).then_some(burden)
    }

    /// What the guest would add there. It is never negative.
    pub fn price(&self, guest: usize, host: usize) -> Option<f64> {
        let cost = self.problem.hosts[host].cost(&self.with(guest, host)?, true);
        Some(cost - self.rooms[host].cost)
    }

    pub fn put(&mut self, guest: usize, host: usize) {
        self.homes[guest] = Some(host);
        let room = &mut self.rooms[host];
        room.guests.push(guest);
        room.burden = room.burden.plus(&self.problem.guests[guest].burden);
        room.cost = self.problem.hosts[host].cost(&room.burden, true);
    }

    /// Returns the price that is paid.
    pub fn put_cheapest(&mut self, guest: usize, hosts: impl Iterator<Item = usize>) -> f64 {
        let offers = hosts.filter_map(|host| Some((self.price(guest, host)?, host)));
        let cheapest = offers.min_by(|a, b| a.0.total_cmp(&b.0));
        cheapest.iter().for_each(|&(_, host)| self.put(guest, host));
        cheapest.map_or(WATTS_UNHOUSED, |(price, _)| price)
    }

    /// Returns what is saved.
    pub fn lift(&mut self, guest: usize) -> f64 {
        let Some(at) = self.homes[guest].take() else {
            return WATTS_UNHOUSED;
        };
        let (room, host) = (&mut self.rooms[at], &self.problem.hosts[at]);
        room.guests.retain(|&it| it != guest);
        // From scratch, so that rounding does not build up.
        let add = |sum: Burden, &it: &usize| sum.plus(&self.problem.guests[it].burden);
        room.burden = room.guests.iter().fold(host.burden, add);
        let cost = host.cost(&room.burden, !room.guests.is_empty());
        std::mem::replace(&mut room.cost, cost) - cost
    }

    pub fn clear(&mut self) {
        self.homes.fill(None);
        for (room, host) in self.rooms.iter_mut().zip(&self.problem.hosts) {
            room.guests.clear();
            (room.burden, room.cost) = (host.burden, room.cost_before);
        }
    }

    pub fn cost(&self) -> f64 {
        let unhoused = self.homes.iter().filter(|it| it.is_none()).count();
        let added = self.rooms.iter().map(|it| it.cost - it.cost_before);
        added.sum::<f64>() + WATTS_UNHOUSED * unhoused as f64
    }

    pub fn watts(&self) -> f64 {
        let rooms = self.rooms.iter().zip(&self.problem.hosts);
        let added = rooms.map(|(room, host)| {
            host.watts(&room.burden, !room.guests.is_empty()) - host.watts(&host.burden, false)
        });
        added.sum()
    }

    pub fn plan(&self) -> Plan {
        Plan {
            hosts: self.homes.clone(),
            cost: self.cost(),
        }
    }
}
