//! Second-order boosted trees. forust grows them; they are kept in a form that is ours to store.

use forust_ml::{GradientBooster, Matrix};
use serde::{Deserialize, Serialize};

const TREES: usize = 150;
const DEPTH: usize = 5;
const SHRINKAGE: f32 = 0.05;
const LAMBDA: f32 = 2.0;
const LEAST_LEAF_HESSIAN: f32 = 0.5;
/// Each tree sees this share of the features, but not fewer than so many.
const FEATURE_SHARE: f64 = 0.4;
const LEAST_FEATURES: f64 = 12.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trees(Vec<Vec<Branch>>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Branch {
    /// In log-odds, were this a leaf.
    weight: f32,
    split: Option<Split>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Split {
    feature: u16,
    below: f32,
    /// Where a value goes that is below, that is not, and that is missing.
    next: [u16; 3],
}

pub fn booster(features: usize) -> GradientBooster {
    GradientBooster::default()
        .set_iterations(TREES)
        .set_max_depth(DEPTH)
        .set_learning_rate(SHRINKAGE)
        .set_l2(LAMBDA)
        .set_min_leaf_weight(LEAST_LEAF_HESSIAN)
        .set_colsample_bytree((LEAST_FEATURES / features as f64).clamp(FEATURE_SHARE, 1.0))
        .set_parallel(false)
}

impl Trees {
    /// Each row comes with whether it fails. Both classes must occur.
    pub fn fit(mut booster: GradientBooster, rows: &[(&[f32], bool)]) -> anyhow::Result<Self> {
        let width = rows[0].0.len();
        let column = |feature| rows.iter().map(move |(row, _)| f64::from(row[feature]));
        let columns: Vec<_> = (0..width).flat_map(column).collect();
        let labels: Vec<_> = rows.iter().map(|&(_, fails)| f64::from(fails)).collect();
        booster.fit_unweighted(&Matrix::new(&columns, rows.len(), width), &labels, None)?;
        let trees = booster.trees.iter().map(|tree| {
            let branches = tree.nodes.iter().map(|node| Branch {
                weight: node.weight_value,
                split: (!node.is_leaf).then(|| Split {
                    feature: node.split_feature as u16,
                    // JSON has no infinity.
                    below: (node.split_value as f32).clamp(f32::MIN, f32::MAX),
                    next: [node.left_child, node.right_child, node.missing_node]
                        .map(|it| it as u16),
                }),
            });
            branches.collect()
        });
        Ok(Self(trees.collect()))
    }

    /// Whether every walk ends at a leaf, and reads only features that exist.
    pub fn are_sound(&self, features: usize) -> bool {
        let is_sound = |tree: &Vec<Branch>| {
            let mut splits = (tree.iter().enumerate()).filter_map(|(at, it)| Some((at, it.split?)));
            let leads_on = |at: usize, next: u16| (at + 1..tree.len()).contains(&next.into());
            !tree.is_empty()
                && splits.all(|(at, split)| {
                    usize::from(split.feature) < features
                        && split.next.iter().all(|&next| leads_on(at, next))
                })
        };
        self.0.iter().all(is_sound)
    }

    /// Log-odds, but for a constant. `credit` is told what each feature adds to them.
    pub fn score(&self, features: &[f32], mut credit: impl FnMut(usize, f32)) -> f64 {
        let leaf = |tree: &Vec<Branch>| {
            let mut branch = &tree[0];
            while let Some(split) = &branch.split {
                let value = features[usize::from(split.feature)];
                let way = usize::from(value >= split.below) + 2 * usize::from(value.is_nan());
                let next = &tree[usize::from(split.next[way])];
                credit(split.feature.into(), next.weight - branch.weight);
                branch = next;
            }
            f64::from(branch.weight)
        };
        self.0.iter().map(leaf).sum()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// From p = 0.5, a failing row has g = −0.5 and a sound one 0.5, and each has h = 0.25.
    #[test]
    fn leaf_weights_are_minus_g_over_h_plus_lambda() {
        let mut rows = vec![(&[0.0][..], true); 4];
        rows.extend([(&[1.0][..], false); 7]);
        rows.push((&[1.0], true));
        let one_tree = (booster(1).set_iterations(1).set_learning_rate(1.0))
            .set_l2(1.0)
            .set_base_score(0.0)
            .set_initialize_base_score(false);
        let trees = Trees::fit(one_tree, &rows).unwrap();
        // G = −2 and H = 1 on the left; G = 3 and H = 2 on the right.
        assert_eq!(
            [0.0, 1.0].map(|x| trees.score(&[x], |_, _| ())),
            [1.0, -1.0]
        );
    }

    #[test]
    fn stored_trees_score_as_forust_does_and_credit_adds_up() {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let mut value = || {
            Some(rng.random::<f32>())
                .filter(|&it| it > 0.1)
                .unwrap_or(f32::NAN)
        };
        let table: Vec<_> = (0..400).map(|_| [value(), value()]).collect();
        let fails = |[a, b]: [f32; 2]| a.is_nan() || a * b > 0.4;
        let rows: Vec<_> = table.iter().map(|it| (&it[..], fails(*it))).collect();
        let trees = Trees::fit(booster(2), &rows).unwrap();
        assert!(trees.are_sound(2) && !trees.are_sound(1));

        let columns = [0, 1].map(|at| table.iter().map(move |it| f64::from(it[at])));
        let columns: Vec<_> = columns.into_iter().flatten().collect();
        let labels: Vec<_> = rows.iter().map(|it| f64::from(it.1)).collect();
        let (mut theirs, matrix) = (booster(2), Matrix::new(&columns, 400, 2));
        theirs.fit_unweighted(&matrix, &labels, None).unwrap();
        let roots: f32 = trees.0.iter().map(|tree| tree[0].weight).sum();
        for (row, expected) in table.iter().zip(theirs.predict(&matrix, false)) {
            let mut credit = roots;
            let score = trees.score(row, |_, part| credit += part);
            assert!((score + theirs.base_score - expected).abs() < 1e-6);
            assert!((f64::from(credit) - score).abs() < 1e-3);
        }
    }
}
