//! When many nodes look about to fail at once, the signal is likelier wrong than they are, and
//! the rest could not take their pods. So none is emptied until that has passed.

use crate::engine::Engine;
use crate::engine::model::Seconds;

impl Engine {
    /// Call it once every node has been judged.
    pub(in crate::engine) fn review_storm(&mut self, seen_at: &mut Option<Seconds>, now: Seconds) {
        let states = || self.nodes.listed().map(|(_, state)| state);
        // Someone has seen to a cordoned node.
        let failing = states().filter(|it| it.health.risk.is_failing && !it.node.cordoned);
        let most = self.settings.failures.most_failing(states().count());
        let is_raging = failing.filter(|it| !it.node.is_down).count() > most;
        let cool_down = self.settings.moves.cool_down;
        *seen_at = match is_raging {
            true => Some(now),
            false => seen_at
                .map(|at| at.min(now))
                .filter(|at| now < at + cool_down),
        };
        self.moves.is_evacuation_halted = seen_at.is_some();
    }

    pub fn is_evacuation_halted(&self) -> bool {
        self.moves.is_evacuation_halted
    }
}
