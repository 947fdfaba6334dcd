//! The paper's greedy rule, PT-GSCRSA, and its random baseline.
//!
//! The paper admits every request. Here the greedy rule refuses one that would not pay for its
//! share of the periods that it uses.

use rand::Rng;
use rand::seq::SliceRandom;

use super::draft::Draft;
use super::need::{Chooser, Need, Offer};
use super::problem::Problem;
use super::profit::sort_by;
use super::slots::unit_price;

/// Offers by rising unit price, each priced at its share of a full period.
pub fn offers<'a>(draft: &'a Draft, need: &'a Need) -> impl Iterator<Item = (usize, Offer)> + 'a {
    let open = (0..draft.slots.len()).filter(|&slot| draft.may_serve(slot, need));
    open.filter_map(|slot| {
        let mut offer = draft.offer_in(slot, need)?;
        let work = need.task.shard_work() * f64::from(offer.room.shards);
        offer.price = offer
            .price
            .max(work * unit_price(&draft.problem.suppliers[offer.supplier]));
        Some((slot, offer))
    })
}

/// Takes workflows by falling payment a core-hour, and leaves the choice of slots to `chooser`.
pub fn by_payment<'a>(problem: &'a Problem, chooser: &mut dyn Chooser) -> Draft<'a> {
    let mut order: Vec<_> = (0..problem.workflows.len()).collect();
    sort_by(problem, &mut order, |it| -it.payment_per_core_hour());
    let mut draft = Draft::new(problem);
    order
        .into_iter()
        .for_each(|it| draft.insert_if_it_pays(it, chooser));
    draft
}

/// Fills the cheapest supplier, period by period, then spills to the next.
pub fn pt_gscrsa(problem: &Problem) -> Draft<'_> {
    by_payment(problem, &mut |draft: &Draft, need: &Need| {
        Some(offers(draft, need).next()?.1)
    })
}

/// Admits whatever fits, in any order and in any slots.
pub fn random<'a>(problem: &'a Problem, rng: &mut impl Rng) -> Draft<'a> {
    let mut draft = Draft::new(problem);
    let mut order: Vec<_> = (0..problem.workflows.len()).collect();
    order.shuffle(rng);
    sort_by(problem, &mut order, |_| 0.0);
    let mut slots: Vec<_> = (0..draft.slots.len()).collect();
    let mut any = |draft: &Draft, need: &Need| {
        (0..slots.len()).rev().find_map(|last| {
            let slot = slots[..=last].partial_shuffle(rng, 1).0[0];
            draft
                .may_serve(slot, need)
                .then(|| draft.offer_in(slot, need))?
        })
    };
    for index in order {
        draft.insert(index, &mut any);
    }
    draft
}
