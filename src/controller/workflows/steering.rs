//! Dyna-Q+ in a cluster: it is rewarded as Jobs end, and its values are kept in the suppliers' status.

use foldhash::HashMap;

use super::cache::Cache;
use super::sites::Sites;
use crate::engine::batch::dispatch::{Known, Learner, Offer, Rules, fitness};
use crate::engine::model::Seconds;

pub struct Steering {
    pub learner: Learner,
    /// By the supplier's name.
    ids: HashMap<String, usize>,
    /// By the name of its Job.
    taken: HashMap<String, Offer>,
    latest_offers: Vec<Offer>,
}

impl Default for Steering {
    fn default() -> Self {
        Self {
            learner: Learner::new(Rules::DYNA_Q_PLUS, 0),
            ids: HashMap::default(),
            taken: HashMap::default(),
            latest_offers: Vec::new(),
        }
    }
}

impl Steering {
    /// Learns from the Jobs that have ended, and says who the suppliers are to the learner.
    pub fn learn(&mut self, cache: &Cache, sites: &mut Sites, now: Seconds) -> Vec<Known> {
        let mut known = Vec::new();
        for (site, supplier) in sites.sites.iter().zip(&sites.suppliers) {
            let id = self
                .ids
                .entry(supplier.name.clone())
                .or_insert_with(|| self.learner.add_supplier(&site.status.action_values));
            known.push(Known {
                id: *id,
                reliability: site
                    .status
                    .learned
                    .map_or(1.0, |it| it.reliability.clamp(0.0, 1.0)),
            });
        }
        let usable = || sites.suppliers.iter().filter(|it| it.capacity.cpu > 0.0);
        let fastest = usable().fold(0.0, |most, it| it.speed.max(most));
        let cheapest = usable()
            .map(|it| it.per_core_hour / it.speed)
            .fold(f64::INFINITY, f64::min);
        let free = usable().filter(|it| it.running.is_empty()).count() as f64
            / usable().count().max(1) as f64;
        let mut taken = std::mem::take(&mut self.taken);
        for run in cache.runs.values() {
            let Some(offer) = taken.remove(&run.name) else {
                continue;
            };
            if run.is_active() {
                self.taken.insert(run.name.clone(), offer);
                continue;
            }
            let (least, terms) = (run.terms.duration / fastest, &run.terms);
            let reward =
                run.span(now)
                    .filter(|_| run.has_succeeded())
                    .map_or(0.0, |(start, end)| {
                        let cost =
                            terms.duration * cheapest / ((end - start) * terms.per_core_hour);
                        fitness(
                            least / (end - run.created),
                            least / (end - start),
                            cost,
                            free,
                        )
                    });
            self.learner
                .learn(offer, reward, self.latest_offers.clone(), &mut rand::rng());
        }
        for (site, known) in sites.sites.iter_mut().zip(&known) {
            site.status.action_values = self.learner.values(known.id);
        }
        known
    }

    pub fn note(&mut self, job: String, (taken, offers): &(Offer, Vec<Offer>)) {
        self.taken.insert(job, *taken);
        self.latest_offers.clone_from(offers);
    }
}
