//! The optimum of a small case, by branch and bound.

use super::layout::Layout;
use super::{Rehousing, WATTS_UNHOUSED};

impl Rehousing {
    /// The least cost of any plan. Its time grows as hosts to the power of guests.
    pub fn optimum(&self) -> f64 {
        let mut least = f64::INFINITY;
        descend(
            &mut Layout::new(self),
            &self.largest_first(),
            0.0,
            &mut least,
        );
        least
    }
}

/// No guest has a negative price, so what is spent bounds the whole.
fn descend(layout: &mut Layout, guests: &[usize], spent: f64, least: &mut f64) {
    if spent >= *least {
        return;
    }
    let Some((&guest, rest)) = guests.split_first() else {
        return *least = spent;
    };
    for &host in &layout.problem.guests[guest].hosts {
        if let Some(price) = layout.price(guest, host) {
            layout.put(guest, host);
            descend(layout, rest, spent + price, least);
            layout.lift(guest);
        }
    }
    descend(layout, rest, spent + WATTS_UNHOUSED, least);
}
