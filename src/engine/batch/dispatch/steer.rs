//! The learner as a solver: it chooses for the workflows that want to end soon.

use foldhash::HashMap;
use rand::Rng;

use super::dyna::{Criteria, Learner, MOST_DELAY, Offer};
use crate::engine::batch::choose::Cheapest;
use crate::engine::batch::draft::Draft;
use crate::engine::batch::need::Need;
use crate::engine::batch::profit::sort_by;
use crate::engine::batch::slots::unit_price;
use crate::engine::batch::{Plan, Problem};

/// A supplier as the learner knows it.
#[derive(Clone, Copy)]
pub struct Known {
    pub id: usize,
    pub reliability: f64,
}

/// By workflow, task and supplier: the offer that was first taken there, and all that were made with it.
pub type Choices = HashMap<(usize, usize, usize), (Offer, Vec<Offer>)>;

/// `known` is in step with the problem's suppliers.
pub fn steer(
    problem: &Problem,
    learner: &Learner,
    known: &[Known],
    rng: &mut impl Rng,
) -> (Plan, Choices) {
    let durations = || {
        problem
            .workflows
            .iter()
            .flat_map(|it| it.tasks.iter())
            .map(|it| it.duration)
    };
    let usual = durations().sum::<f64>() / durations().count() as f64;
    let cheapest = problem
        .suppliers
        .iter()
        .map(unit_price)
        .fold(f64::INFINITY, f64::min);
    let mut choices = Choices::default();
    let mut choose = |draft: &Draft, need: &Need| {
        let mut rooms: Vec<_> = (0..known.len())
            .filter_map(|it| need.offer(draft, it, (0.0, f64::INFINITY)))
            .collect();
        rooms.sort_by(|a, b| a.room.end.total_cmp(&b.room.end));
        let soonest = rooms.first()?.room.end - need.ready;
        rooms.retain(|it| it.room.end - need.ready <= MOST_DELAY * soonest);
        let offers = rooms.iter().map(|it| {
            let (supplier, Known { id, reliability }) =
                (&problem.suppliers[it.supplier], known[it.supplier]);
            // `min` passes over the NaN of nothing over nothing.
            let prompt = (soonest / (it.room.end - need.ready)).min(1.0);
            let busy = supplier
                .running
                .iter()
                .map(|it| it.request.cpu)
                .sum::<f64>()
                / supplier.capacity.cpu;
            let criteria = Criteria {
                workload: [prompt * reliability, prompt],
                traffic: [1.0 - busy.min(1.0); 2],
                availability: [reliability, 1.0],
                security: [supplier.security; 2],
                price: [(cheapest / unit_price(supplier)).min(1.0); 2],
            };
            Offer {
                supplier: id,
                state: criteria.state(need.task.duration / usual),
            }
        });
        let offers: Vec<_> = offers.collect();
        let taken = learner.choose(&offers, rng)?;
        let room = rooms[offers.iter().position(|it| it.supplier == taken.supplier)?];
        choices
            .entry((need.indexes.0, need.indexes.1, room.supplier))
            .or_insert((taken, offers));
        Some(room)
    };
    let (mut draft, mut order) = (
        Draft::new(problem),
        (0..problem.workflows.len()).collect::<Vec<_>>(),
    );
    sort_by(problem, &mut order, |it| -it.payment_per_core_hour());
    for index in order {
        let workflow = &problem.workflows[index];
        if !workflow.is_urgent() || draft.place(index, workflow.deadline, &mut choose).is_none() {
            draft.insert_if_it_pays(index, &mut Cheapest::default());
        }
    }
    (draft.finish(), choices)
}
