//! The `auto` solver: several ways to build a plan, the best of which is then improved.
//!
//! The strongest treats work as divisible, chooses workflows and slots together (`select`) and
//! then fills them (`pour`). It also gives a bound, and the search stops once it is near.

mod improve;
mod knapsack;
mod pour;
mod select;

use rand::Rng;

use super::Refusal;
use super::choose::Cheapest;
use super::draft::Draft;
use super::problem::{Objective, Problem, Workflow};
use pour::Limit;

/// Within this share of the bound, a plan is good enough.
const NEAR: f64 = 0.004;
const MOST_SELECTIONS: usize = 5;
/// A small problem has few plans, so it gets no more tries than this for each workflow.
const TRIES_EACH: usize = 150;

/// `effort` is counted in looks for room, of which about 20 million take a second.
pub fn solve<'a>(problem: &'a Problem, effort: usize, rng: &mut impl Rng) -> Draft<'a> {
    let workflow = |index: &usize| &problem.workflows[*index];
    let possible =
        (0..problem.workflows.len()).filter(|&it| Refusal::foreseen(problem, it).is_none());
    let mut all: Vec<_> = possible.collect();
    sort_by(problem, &mut all, |it| -it.payment_per_core_hour());
    let (urgent, flexible): (Vec<_>, Vec<_>) = all.iter().partition(|it| workflow(it).is_urgent());

    let empty = Draft::new(problem);
    let mut base = empty.clone();
    for &index in &urgent {
        base.insert(index, &mut Cheapest::default());
    }
    let mut race = Race {
        best: base.clone(),
        spent: 0,
        goal: f64::INFINITY,
        mandatory: 0,
    };
    race.mandatory = all.iter().filter(|it| !workflow(it).is_optional()).count();

    let mut recipes = vec![Recipe {
        limit: Limit::Complaints,
        pours_graphs: true,
    }];
    if flexible.iter().any(|it| workflow(it).tasks.has_edges()) {
        recipes.push(Recipe {
            pours_graphs: false,
            ..recipes[0]
        });
    }
    if select::is_memory_scarce(problem) {
        recipes.push(Recipe {
            limit: Limit::Memory,
            ..recipes[0]
        });
    }
    let mut waste = 0.0;
    for round in 0..MOST_SELECTIONS {
        let selection = select::select(&base, &flexible, waste);
        if round == 0 {
            race.goal = base.score().profit + selection.bound - NEAR * selection.bound.abs();
        }
        let mut least_unplaced = f64::INFINITY;
        for &recipe in &recipes {
            if least_unplaced.is_infinite() || !(race.is_won() || race.spent > 4 * effort) {
                let mut draft = base.clone();
                least_unplaced = least_unplaced.min(build(&mut draft, &selection, recipe));
                race.enter(draft);
            }
        }
        if race.is_won() || least_unplaced == 0.0 || race.spent > 4 * effort {
            break;
        }
        waste += (least_unplaced / 2.0).max(0.001);
    }

    if problem.workflows.iter().any(|it| !it.previous.is_empty()) {
        let mut draft = empty.clone();
        let mut kept: Vec<_> = all
            .iter()
            .copied()
            .filter(|it| !workflow(it).previous.is_empty())
            .collect();
        sort_by(problem, &mut kept, |it| it.previous[0].start);
        for index in kept
            .into_iter()
            .filter(|it| workflow(it).deadline.is_finite() || !workflow(it).is_urgent())
        {
            draft.insert_as_before(index);
        }
        draft.settle(&all);
        race.enter(draft);
    }

    let mut by_deadline = all.clone();
    sort_by(problem, &mut by_deadline, |it| it.deadline);
    for (order, crowd) in [(&all, 1.0), (&by_deadline, 1.0), (&all, 0.0)] {
        if race.is_won() || ((race.spent > 4 * effort || flexible.is_empty()) && race.is_whole()) {
            break;
        }
        let mut draft = empty.clone();
        for &index in order {
            draft.insert_if_it_pays(
                index,
                &mut Cheapest {
                    crowd,
                    ..Cheapest::default()
                },
            );
        }
        race.enter(draft);
    }

    race.best.effort.set(0);
    for _ in 0..TRIES_EACH * flexible.len() {
        if race.is_won() || race.best.effort.get() > effort {
            break;
        }
        race.best.rearrange(&flexible, rng);
    }
    race.best.settle(&all);
    race.best
}

/// No plan without backlog earns more, if core-hours are free and the workflows have few
/// deadlines and security levels. Otherwise it is an estimate.
pub fn bound(problem: &Problem) -> f64 {
    let all: Vec<_> = (0..problem.workflows.len()).collect();
    select::select(&Draft::new(problem), &all, 0.0).bound
}

/// Those that may not be refused come first, and among them those with a deadline to keep.
pub fn sort_by(problem: &Problem, workflows: &mut [usize], key: impl Fn(&Workflow) -> f64) {
    let rank = |index: usize| {
        let it = &problem.workflows[index];
        let class = match it.is_optional() {
            true => 3,
            false if it.deadline.is_finite() => 0,
            false => 1 + u8::from(!it.is_urgent()),
        };
        (class, key(it), index)
    };
    let mut ranked: Vec<_> = workflows.iter().map(|&it| rank(it)).collect();
    ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    workflows
        .iter_mut()
        .zip(ranked)
        .for_each(|(it, rank)| *it = rank.2);
}

#[derive(Clone, Copy)]
struct Recipe {
    limit: Limit,
    /// Otherwise, workflows with dependencies are placed first, task by task.
    pours_graphs: bool,
}

/// Returns the share of the selected work that did not fit the selected slots.
fn build(draft: &mut Draft, selection: &select::Selection, recipe: Recipe) -> f64 {
    let problem = draft.problem;
    let bought: Vec<_> = selection.levels.iter().map(|&it| it > 0.0).collect();
    let thrifty = &mut Cheapest {
        crowd: 1.0,
        bought: &bought,
        ..Cheapest::default()
    };
    let is_loose = |index: &usize| {
        let workflow = &problem.workflows[*index];
        let mut inputs = workflow.tasks.iter().flat_map(|it| &it.inputs);
        let is_staged = recipe.pours_graphs && workflow.deadline.is_finite();
        inputs.all(|it| is_staged && it.bytes == 0.0)
            && workflow.spending_cap.is_infinite()
            && workflow.objective == Objective::Cheapest
    };
    let (loose, mut bound): (Vec<_>, Vec<_>) =
        selection.workflows.iter().copied().partition(is_loose);
    sort_by(problem, &mut bound, |it| it.deadline);
    let mut unplaced = 0.0;
    for &index in &bound {
        if draft.insert(index, thrifty).is_none() {
            unplaced += problem.workflows[index].work();
        }
    }
    unplaced += pour::pour(draft, &loose, &selection.levels, recipe.limit);
    thrifty.crowd = 0.0;
    for &index in &loose {
        if draft
            .place(index, problem.workflows[index].deadline, thrifty)
            .is_none()
            && !problem.workflows[index].is_optional()
        {
            draft.insert(index, thrifty);
        }
    }
    draft.settle(&selection.workflows);
    let selected: f64 = selection
        .workflows
        .iter()
        .map(|&it| problem.workflows[it].work())
        .sum();
    unplaced / selected.max(1e-12)
}

struct Race<'a> {
    best: Draft<'a>,
    spent: usize,
    goal: f64,
    mandatory: usize,
}

impl<'a> Race<'a> {
    fn enter(&mut self, draft: Draft<'a>) {
        self.spent += draft.effort.get();
        if draft.score().beats(&self.best.score()) {
            self.best = draft;
        }
    }

    fn is_whole(&self) -> bool {
        let score = self.best.score();
        score.admitted as usize == self.mandatory && score.late == 0
    }

    /// A goal of nothing is met by any plan, however slow, so it does not end the race.
    fn is_won(&self) -> bool {
        self.is_whole() && self.goal != 0.0 && self.best.score().profit >= self.goal
    }
}
