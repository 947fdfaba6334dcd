//! A knapsack with several dimensions, in which one option is chosen from each group.
//!
//! Prices for the dimensions come from the Lagrangian dual, by subgradient steps. At those prices
//! most choices are clear, and a small exhaustive search settles the close ones.

use std::ops::Range;

const PRICE_STEPS: usize = 200;
/// How many of the closest choices are tried in threes.
const CORE: usize = 48;
const MOST_CORE_ROUNDS: usize = 12;

/// Minimises the cost, while the chosen options' supply stays at zero or more in each row.
pub struct Knapsack {
    rows: usize,
    groups: Vec<Range<usize>>,
    group_of: Vec<usize>,
    costs: Vec<f64>,
    supplies: Vec<f64>,
}

pub struct Packing {
    /// By group, which of its options.
    pub choices: Vec<usize>,
    /// No packing costs less.
    pub bound: f64,
}

impl Knapsack {
    pub fn new(rows: usize) -> Self {
        Self {
            rows,
            groups: Vec::new(),
            group_of: Vec::new(),
            costs: Vec::new(),
            supplies: Vec::new(),
        }
    }

    pub fn begin_group(&mut self) {
        self.groups.push(self.costs.len()..self.costs.len());
    }

    /// Rows should be scaled so that their whole demand is about 1.
    pub fn add_option(&mut self, cost: f64, supply: impl IntoIterator<Item = f64>) {
        let group = self.groups.len() - 1;
        self.groups[group].end += 1;
        self.group_of.push(group);
        self.costs.push(cost);
        self.supplies.extend(supply);
        self.supplies.resize(self.costs.len() * self.rows, 0.0);
    }

    pub fn size(&self) -> usize {
        self.supplies.len()
    }

    fn supply(&self, option: usize) -> &[f64] {
        &self.supplies[option * self.rows..][..self.rows]
    }

    /// Every option's cost, less what its supply is worth.
    fn net_costs(&self, prices: &[f64]) -> Vec<f64> {
        let mut net = self.costs.clone();
        for (row, price) in prices.iter().enumerate().filter(|it| *it.1 > 0.0) {
            let column = self.supplies[row..].iter().step_by(self.rows);
            net.iter_mut()
                .zip(column)
                .for_each(|(net, supply)| *net -= price * supply);
        }
        net
    }

    /// Each group's best option, and the supply that they leave over.
    fn best_options(&self, net: &[f64]) -> (Vec<usize>, Vec<f64>) {
        let best = |group: &Range<usize>| {
            group.clone().fold(
                group.start,
                |best, it| if net[it] < net[best] { it } else { best },
            )
        };
        let chosen: Vec<_> = self.groups.iter().map(best).collect();
        let mut spare = vec![0.0; self.rows];
        for &option in &chosen {
            spare
                .iter_mut()
                .zip(self.supply(option))
                .for_each(|(sum, it)| *sum += it);
        }
        (chosen, spare)
    }

    fn prices(&self) -> (Vec<f64>, f64) {
        let total = |sign: f64| {
            self.costs
                .iter()
                .map(|it| (it * sign).max(0.0))
                .sum::<f64>()
        };
        let (gains, outlay) = (total(-1.0), total(1.0).max(1e-12));
        let mut step = gains.max(outlay) / 4.0;
        let last_step = 2e-4
            * if gains > 0.0 {
                gains.min(outlay)
            } else {
                outlay
            };
        let shrink = (last_step / step).powf(1.0 / PRICE_STEPS as f64);
        let mut prices = vec![0.0; self.rows];
        let mut best = (prices.clone(), f64::NEG_INFINITY);
        for _ in 0..PRICE_STEPS {
            let net = self.net_costs(&prices);
            let (chosen, mut spare) = self.best_options(&net);
            let bound = chosen.iter().map(|&it| net[it]).sum();
            if bound > best.1 {
                best = (prices.clone(), bound);
            }
            for (spare, _) in spare.iter_mut().zip(&prices).filter(|it| *it.1 == 0.0) {
                *spare = spare.min(0.0);
            }
            let length = spare.iter().map(|it| it * it).sum::<f64>().sqrt();
            if length == 0.0 {
                break;
            }
            for (price, spare) in prices.iter_mut().zip(spare) {
                *price = (*price - step * spare / length).max(0.0);
            }
            step *= shrink;
        }
        best
    }

    /// Where not every row can be met, it comes as close as it can.
    pub fn solve(&self) -> Packing {
        let (prices, bound) = self.prices();
        let net = self.net_costs(&prices);
        let (chosen, spare) = self.best_options(&net);
        let regret: Vec<_> = (0..net.len())
            .map(|it| net[it] - net[chosen[self.group_of[it]]])
            .collect();
        let mut closest: Vec<_> = (0..net.len()).collect();
        closest.sort_by(|&a, &b| regret[a].total_cmp(&regret[b]));

        let mut search = Search {
            knapsack: self,
            chosen,
            spare,
        };
        search.repair(&regret);
        for &option in &closest {
            search.try_switch(&[option]);
        }
        for _ in 0..MOST_CORE_ROUNDS {
            let others = closest
                .iter()
                .copied()
                .filter(|&it| search.current(it) != it);
            if !search.try_combinations(&others.take(CORE).collect::<Vec<_>>()) {
                break;
            }
        }
        let choices = search.chosen.iter().zip(&self.groups);
        Packing {
            choices: choices.map(|(it, group)| it - group.start).collect(),
            bound,
        }
    }
}

struct Search<'a> {
    knapsack: &'a Knapsack,
    chosen: Vec<usize>,
    spare: Vec<f64>,
}

impl Search<'_> {
    /// What is chosen in this option's group.
    fn current(&self, option: usize) -> usize {
        self.chosen[self.knapsack.group_of[option]]
    }

    fn change(&self, option: usize, row: usize) -> f64 {
        self.knapsack.supply(option)[row] - self.knapsack.supply(self.current(option))[row]
    }

    fn added_cost(&self, option: usize) -> f64 {
        self.knapsack.costs[option] - self.knapsack.costs[self.current(option)]
    }

    fn switch(&mut self, option: usize) {
        for row in 0..self.spare.len() {
            self.spare[row] += self.change(option, row);
        }
        self.chosen[self.knapsack.group_of[option]] = option;
    }

    /// Meets every row, by the options with the least regret for the shortfall that they end.
    fn repair(&mut self, regret: &[f64]) {
        let relief = |search: &Self, option| {
            let rows = search.spare.iter().enumerate();
            rows.map(|(row, it)| (it + search.change(option, row)).min(0.0) - it.min(0.0))
                .sum::<f64>()
        };
        loop {
            let reliefs = (0..regret.len())
                .map(|it| (it, relief(self, it)))
                .filter(|it| it.1 > 1e-12);
            let mut helpful: Vec<_> = reliefs
                .map(|(it, relief)| (regret[it] / relief, it))
                .collect();
            if helpful.is_empty() {
                break;
            }
            helpful.sort_by(|a, b| a.0.total_cmp(&b.0));
            for (_, option) in helpful {
                if relief(self, option) > 1e-12 {
                    self.switch(option);
                }
            }
        }
        self.spare.iter_mut().for_each(|it| *it = it.max(0.0));
    }

    fn allows(&self, options: &[usize]) -> bool {
        let after =
            |row| self.spare[row] + options.iter().map(|&it| self.change(it, row)).sum::<f64>();
        (0..self.spare.len()).all(|row| after(row) >= -1e-12)
    }

    fn try_switch(&mut self, options: &[usize]) {
        if options.iter().map(|&it| self.added_cost(it)).sum::<f64>() < 0.0 && self.allows(options)
        {
            options.iter().for_each(|&it| self.switch(it));
        }
    }

    /// Makes the best switch of one, two or three of these options, if any saves.
    fn try_combinations(&mut self, options: &[usize]) -> bool {
        let mut options: Vec<_> = options
            .iter()
            .map(|&it| (self.added_cost(it), it))
            .collect();
        options.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut best = (-1e-9, Vec::new());
        self.extend(&options, &mut Vec::new(), 0.0, &mut best);
        self.try_switch(&best.1);
        !best.1.is_empty()
    }

    fn extend(
        &self,
        options: &[(f64, usize)],
        taken: &mut Vec<usize>,
        cost: f64,
        best: &mut (f64, Vec<usize>),
    ) {
        let group_of = &self.knapsack.group_of;
        for (index, &(added, option)) in options.iter().enumerate() {
            // They rise in cost, so none after this one saves more.
            if cost + added + added.min(0.0) * (2 - taken.len()) as f64 >= best.0 {
                break;
            }
            if taken.iter().any(|&it| group_of[it] == group_of[option]) {
                continue;
            }
            taken.push(option);
            if cost + added < best.0 && self.allows(taken) {
                *best = (cost + added, taken.clone());
            }
            if taken.len() < 3 {
                self.extend(&options[index + 1..], taken, cost + added, best);
            }
            taken.pop();
        }
    }
}
