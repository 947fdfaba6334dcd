//! What must hold in any cluster.

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

/// A cluster whose pods have each had a few hours of random load.
fn random_story(seed: u64, nodes: usize, busiest: f64) -> Story {
    let mut rng = Pcg64::seed_from_u64(seed);
    let names: Vec<_> = (0..nodes).map(|node| format!("n{node}")).collect();
    let mut story = Story::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for index in 0..3 * nodes {
        let name = format!("p{index}");
        story.start(
            &pod(&name, &name, 0.5),
            &names[index % nodes],
            HOUR,
            cores(0.0),
        );
    }
    for _ in 0..8 {
        for (_, _, usage) in &mut story.running {
            *usage = Resources::new(
                rng.random_range(0.0..busiest),
                rng.random_range(0.0..8.0) * GIB,
            );
        }
        story.pass(5);
    }
    story
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn every_pod_gets_an_offered_node_and_scores_stay_in_range(
        seed: u64, nodes in 1..70usize, busiest in 0.1..5.0, request in 0.0..20.0, soft: bool,
    ) {
        let mut story = random_story(seed, nodes, busiest);
        let mut pod = pod("new", "new", request);
        pod.constraints.has_preferences = soft;
        let (decision, _) = story.decide(&pod);
        let mut passed: Vec<_> = decision.passed().collect();
        let count = passed.len();
        passed.sort_unstable();
        passed.dedup();
        prop_assert!(count >= 1 && passed.len() == count && passed[count - 1] < nodes);
        prop_assert!(soft || count == 1);
        prop_assert_eq!(decision.scores().filter(|&(_, score)| score <= 10).count(), nodes);
    }

    #[test]
    fn screening_finds_a_node_about_as_safe_as_trying_each(seed: u64, busiest in 2.0..5.0) {
        let mut story = random_story(seed, 120, busiest);
        let pod = pod("new", "p0", 0.5);
        let found = story.decide(&pod).0.bar.cost;
        let least = (0..120).map(|node| {
            let offered = [story.id(&format!("n{node}"))];
            story.engine.place(&pod, &offered, story.now).unwrap().bar.cost
        }).fold(f64::INFINITY, f64::min);
        prop_assert!(found <= 1.05 * least + 0.01, "{found} against {least}");
    }

    #[test]
    fn pods_that_come_and_go_leave_no_trace(seed: u64, busiest in 0.1..5.0) {
        let mut story = random_story(seed, 4, busiest);
        let risks = |story: &Story| story.nodes.iter().map(|it| story.status(it).risk()).collect();
        let before: Vec<f64> = risks(&story);
        story.burst(9, &pod("visitor", "p1", 1.0));
        (0..9).for_each(|visitor| story.end(&format!("visitor-{visitor}")));
        let after: Vec<f64> = risks(&story);
        prop_assert!(before.iter().zip(&after).all(|(a, b)| (a - b).abs() < 1e-4));
    }
}
