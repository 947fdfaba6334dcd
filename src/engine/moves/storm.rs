//! When many nodes look about to fail at once, the signal is likelier wrong than they are, and
//! the rest could not take their pods. So none is emptied until that has passed.

use crate::engine::Engine;
use crate::engine::model::Seconds;

impl Engine {
    /// Call it once every node has been judged.
    pub(in crate::engine) fn review_storm(&mut self, now: Seconds) {
        let states = || self.nodes.listed().map(|(_, state)| state);
        // Someone has seen to a cordoned node.
        let failing = states().filter(|it| it.health.risk.is_failing && !it.node.cordoned);
        let most = self.settings.failures.most_failing(states().count());
        let is_raging = failing.filter(|it| !it.node.is_down).count() > most;
        let cool_down = self.settings.moves.cool_down;
        let storm = &mut self.moves.storm_seen_at;
        *storm = match is_raging {
            true => Some(now),
            false => storm
                .map(|at| at.min(now))
                .filter(|at| now < at + cool_down),
        };
    }

    pub fn is_evacuation_halted(&self) -> bool {
        self.moves.storm_seen_at.is_some()
    }
}
